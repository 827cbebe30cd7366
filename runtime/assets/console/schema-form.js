// A form for a tool's arguments. Values stay JSON text from the box to the server, because parsing would round numbers.

import { button, el, identifier, prose } from "./dom.js";
import { field, input } from "./forms.js";
import { alternativesOf, choicesOf, hasFields, jsonOf, parseSchema, resolved, typeOf } from "./schema.js";
import { spell } from "./text.js";

/**
 * @typedef {import("./schema.js").Schema} Schema
 *
 * @typedef {object} Control
 * @property {HTMLElement} element
 * @property {() => string} json Empty while nothing is to be sent.
 *
 * @typedef {object} Place Where a value stands in the arguments.
 * @property {string} name
 * @property {boolean} required
 * @property {number} depth
 * @property {{ root: Schema, fields: number }} form Its whole schema, and how many fields it has been given.
 */

/** Past either, a nested value is typed as JSON, since a schema can refer to itself. */
const DEEPEST = 8;
const MOST_FIELDS = 2000;

/** @type {Record<string, string>} */
const EXAMPLES = { array: "[ ]", object: "{ }" };

/** @param {unknown} value */
const shown = (value) => spell(typeof value === "string" && value ? value : jsonOf(value));

/** @param {HTMLElement} element */
const isBox = (element) => element.matches("input, select, textarea");

/**
 * @param {"{}" | "[]"} brackets
 * @param {string[]} members
 */
function enclosed(brackets, members) {
  if (members.length === 0) return brackets;
  return `${brackets[0]}\n  ${members.join(",\n").replaceAll("\n", "\n  ")}\n${brackets[1]}`;
}

/**
 * A box that cannot be submitted unless it is empty or holds JSON.
 * @param {Partial<HTMLTextAreaElement>} properties
 */
export function jsonBox(properties) {
  const box = el("textarea", { className: "code", spellcheck: false, ...properties });
  box.addEventListener("input", () => {
    try {
      if (box.value.trim()) JSON.parse(box.value);
      box.setCustomValidity("");
    } catch {
      box.setCustomValidity("This is not valid JSON. Text goes in double quotes.");
    }
  });
  return box;
}

/**
 * A value that is typed or chosen in one box.
 * @param {Schema} schema
 * @param {Place} place
 * @returns {Control}
 */
function boxFor(schema, { required }) {
  const placeholder = schema.default === undefined || schema.default === null ? "" : `Default: ${shown(schema.default)}`;
  const choices = choicesOf(schema);
  if (choices) {
    const element = el("select", { required });
    if (!required || choices.length !== 1) element.add(new Option(placeholder || "Not set", ""));
    const alike = new Set(choices.map(shown)).size < choices.length;
    for (const choice of choices) element.add(new Option(shown(alike ? jsonOf(choice) : choice), jsonOf(choice)));
    return { element, json: () => element.value };
  }
  if (schema.type === "string") {
    const element = el("textarea", { rows: 1, spellcheck: false, placeholder, required });
    return { element, json: () => element.value && JSON.stringify(element.value) };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const whole = schema.type === "integer";
    const pattern = String.raw`\s*-?(0|[1-9]\d*)${whole ? "" : String.raw`(\.\d+)?([eE][+\-]?\d+)?`}\s*`;
    const element = input({ pattern, placeholder, required, title: whole ? "A whole number" : "A number" });
    return { element, json: () => element.value.trim() };
  }
  const element = jsonBox({ placeholder: placeholder || (EXAMPLES[String(schema.type)] ?? '42, "text", true, [ ] or { }'), required });
  return { element, json: () => element.value.trim() };
}

/**
 * A field for each property, the required ones first. One that is left empty is not sent.
 * @param {Schema} schema
 * @param {Place} place
 * @returns {Control}
 */
function objectFor({ properties = {}, required }, place) {
  const needed = new Set(Array.isArray(required) ? required : []);
  place.form.fields += Object.keys(properties).length;
  const members = Object.entries(properties)
    .sort(([a], [b]) => Number(needed.has(b)) - Number(needed.has(a)))
    .map(([name, property]) => ({ name, ...labelled(property, { ...place, name, required: needed.has(name) }) }));
  const none = members.length === 0 && el("p", "hint", "Its schema names no arguments.");
  const written = () => members.map(({ name, json }) => [JSON.stringify(name), json()]).filter(([, value]) => value);
  return {
    element: el("div", "fields", none, ...members.map(({ element }) => element)),
    json: () => enclosed("{}", written().map((member) => member.join(": "))),
  };
}

/**
 * Objects that are added and removed: an array's items, or with `single` one optional object.
 * @param {Schema} schema
 * @param {Place} place
 * @param {boolean} single
 * @returns {Control}
 */
function objectsFor(schema, place, single) {
  /** @type {Set<Control>} */
  const items = new Set();
  const add = button(single ? "Fill in" : "Add an item", addItem, "small", place.name);

  function addItem() {
    const item = controlFor(schema, { ...place, required: true });
    const remove = () => {
      items.delete(item);
      entry.remove();
      add.hidden = false;
      add.focus();
    };
    const entry = el("div", "item", item.element, button(single ? "Leave out" : "Remove the item", remove, "small", place.name));
    items.add(item);
    add.before(entry);
    add.hidden = single;
    /** @type {HTMLElement | null} */ (entry.querySelector("input, select, textarea, button"))?.focus();
  }

  function json() {
    const values = [...items].map((item) => item.json());
    if (single) return values[0] ?? "";
    return values.length || place.required ? enclosed("[]", values) : "";
  }
  return { element: el("div", "items", add), json };
}

/**
 * What tells one member of a union from the others: its title, the value of a constant property, or its type.
 * @param {Schema} member
 */
function titleOf(member) {
  const choices = Object.values(member.properties ?? {}).map((property) => choicesOf({ ...property }));
  const constant = choices.find((values) => values?.length === 1);
  return shown(member.title ?? constant?.[0] ?? typeOf(member));
}

/**
 * A choice of type, and a control for the chosen one. Each keeps what was typed in it.
 * @param {Schema[]} members
 * @param {Place} place
 * @returns {Control}
 */
function unionFor(members, place) {
  const titles = members.map(titleOf);
  const alike = new Set(titles).size < titles.length;
  const options = titles.map((title, index) => new Option(alike ? `${index + 1}: ${title}` : title));
  const types = el("select", { ariaLabel: `Type of ${spell(place.name)}` }, ...options);
  /** @type {Control[]} */
  const controls = [];

  function chosen() {
    const control = (controls[types.selectedIndex] ??= controlFor(members[types.selectedIndex] ?? {}, place));
    if (isBox(control.element)) control.element.ariaLabel = spell(place.name);
    return control;
  }

  types.onchange = () => types.nextSibling?.replaceWith(chosen().element);
  return { element: el("div", "union", types, chosen().element), json: () => chosen().json() };
}

/**
 * The forms that a value may take. An optional value is left out rather than set to null, unless it needs a choice anyway.
 * @param {Schema} schema
 * @param {Place} place
 */
function formsOf(schema, { required, form }) {
  const members = alternativesOf(schema, form.root);
  return !required && members.length === 2 && members[1]?.type === "null" ? members.slice(0, 1) : members;
}

/**
 * @param {Schema} union
 * @param {Place} outer
 * @returns {Control}
 */
function controlFor(union, outer) {
  const place = { ...outer, depth: outer.depth + 1 };
  const { root, fields } = place.form;
  const members = formsOf(union, place);
  if (place.depth > DEEPEST || fields > MOST_FIELDS) return boxFor(union, place);
  if (members.length > 1) return unionFor(members, place);
  const [schema = {}] = members;
  if (schema.type === "null") return { element: el("div"), json: () => "null" };
  if (choicesOf(schema)) return boxFor(schema, place);
  if (hasFields(schema)) return place.required ? objectFor(schema, place) : objectsFor(schema, outer, true);
  const item = resolved(schema.items, root);
  const holdsObjects = schema.type === "array" && alternativesOf(item, root).every(hasFields);
  return holdsObjects ? objectsFor(item, place, false) : boxFor(schema, place);
}

/**
 * A property's control, under its name, type and description.
 * @param {Schema} property
 * @param {Place} place
 * @returns {Control}
 */
function labelled(property, place) {
  const schema = resolved(property, place.form.root);
  const { element, json } = controlFor(schema, place);
  const types = [...new Set(formsOf(schema, place).map(typeOf))].join(" or ");
  const label = el("span", "", identifier(place.name), " ", el("span", "hint", place.required ? `${types}, required` : types));
  const about = schema.description ?? schema.title;
  if (isBox(element)) return { element: field(label, element, about), json };
  return { element: el("fieldset", "field", el("legend", "", label), prose(about, "hint"), element), json };
}

/**
 * @param {string} text The JSON of a tool's input schema.
 * @returns {Control}
 */
export function schemaForm(text) {
  const root = parseSchema(text);
  const place = { name: "the arguments", required: true, depth: 0, form: { root, fields: 0 } };
  const members = alternativesOf(resolved(root, root), root);
  return members.length > 1 ? unionFor(members, place) : objectFor(members[0] ?? {}, place);
}
