// Reading a JSON Schema far enough to offer fields for it. The server validates; what is not understood here is typed as JSON.

/**
 * @typedef {object} Schema
 * @property {string | string[]} [type]
 * @property {string} [title]
 * @property {string} [description]
 * @property {unknown} [default]
 * @property {unknown} [const]
 * @property {unknown[]} [enum]
 * @property {Record<string, Schema>} [properties]
 * @property {string[]} [required]
 * @property {Schema} [items]
 * @property {string} [$ref]
 * @property {Schema[]} [allOf]
 * @property {Schema[]} [anyOf]
 * @property {Schema[]} [oneOf]
 */

/** References can lead in a circle. */
const MOST_HOPS = 8;
/** A string, with the colon that makes it a key; or a number. */
const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|-?\d[\d.eE+-]*/g;

/** A number as it was written. */
class Digits extends String {}

/**
 * Parses JSON without rounding its numbers. Each string and number passes `JSON.parse` as a string that says which it was.
 * @param {string} text
 * @returns {Schema}
 */
export function parseSchema(text) {
  const marked = text.replace(TOKEN, (token, string, colon) => {
    if (colon) return token;
    return string ? `"s${string.slice(1)}` : `"n${token}"`;
  });
  return JSON.parse(marked, (_, value) => {
    if (typeof value !== "string") return value;
    return value.startsWith("n") ? new Digits(value.slice(1)) : value.slice(1);
  });
}

/**
 * The JSON of a value in a parsed schema.
 * @param {unknown} value
 * @returns {string}
 */
export function jsonOf(value) {
  if (value instanceof Digits) return String(value);
  if (Array.isArray(value)) return `[${value.map(jsonOf).join(", ")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, member]) => `${JSON.stringify(key)}: ${jsonOf(member)}`).join(", ")}}`;
}

/**
 * @param {Schema} base
 * @param {Schema} over
 * @returns {Schema}
 */
function merged(base, over) {
  const required = [base.required, over.required].filter(Array.isArray).flat();
  return { ...base, ...over, properties: { ...base.properties, ...over.properties }, required };
}

/**
 * @param {Schema} root
 * @param {string} reference
 * @returns {Schema | undefined}
 */
function target(root, reference) {
  const [start, ...steps] = reference.split("/");
  if (start !== "#") return undefined;
  return steps.reduce((/** @type {any} */ place, step) => place?.[step.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}

/**
 * A schema with what it refers to, by `$ref` or by an `allOf` of one, put in its place.
 * @param {Schema | undefined} schema
 * @param {Schema} root
 * @returns {Schema}
 */
export function resolved(schema, root, hops = 0) {
  const { $ref, allOf, ...own } = schema ?? {};
  const referred = $ref ? target(root, $ref) : allOf?.length === 1 && allOf[0];
  return referred && hops < MOST_HOPS ? merged(resolved(referred, root, hops + 1), own) : own;
}

/**
 * The values that a schema lists, if it allows only those.
 * @param {Schema} schema
 */
export function choicesOf(schema) {
  if ("const" in schema) return [schema.const];
  if (Array.isArray(schema.enum)) return schema.enum;
  return schema.type === "boolean" ? [true, false] : null;
}

/**
 * The members of a union, with null last, or else the schema alone.
 * @param {Schema} schema
 * @param {Schema} root
 * @returns {Schema[]}
 */
export function alternativesOf(schema, root) {
  if (choicesOf(schema)) return [schema];
  const { anyOf, oneOf, ...shared } = schema;
  const listed = anyOf ?? oneOf ?? (Array.isArray(schema.type) ? schema.type.map((type) => ({ type })) : []);
  if (listed.length === 0) return [shared];
  const base = { ...shared, title: undefined, description: undefined };
  const members = listed.map((member) => merged(base, resolved(member, root)));
  if (members.every(choicesOf)) return [{ ...shared, enum: members.flatMap(choicesOf) }];
  return members.sort((a, b) => Number(a.type === "null") - Number(b.type === "null"));
}

/** @param {Schema} schema */
export const hasFields = ({ type = "object", properties = {} }) => type === "object" && Object.keys(properties).length > 0;

/**
 * A schema's type in a few words.
 * @param {Schema} schema
 */
export function typeOf(schema) {
  const { type, items } = schema;
  if (type === "array" && typeof items?.type === "string") return `array of ${items.type}`;
  if (type) return [type].flat().join(" or ");
  if (choicesOf(schema)) return "choice";
  if (schema.anyOf ?? schema.oneOf) return "union";
  return hasFields(schema) ? "object" : "any JSON";
}
