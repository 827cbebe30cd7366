// A form for a tool's arguments. Values stay JSON text from the box to the server, because parsing would round numbers.

import { el, identifier } from "./dom.js";
import { field, input } from "./forms.js";
import { spell } from "./text.js";

/**
 * @typedef {object} Schema
 * @property {string} [type]
 * @property {string} [title]
 * @property {string} [description]
 * @property {unknown} [default]
 * @property {unknown[]} [enum]
 * @property {Record<string, Schema>} [properties]
 * @property {string[]} [required]
 *
 * @typedef {object} Control
 * @property {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} box
 * @property {() => string} json Empty while the box is.
 */

/** @param {unknown} value */
const shown = (value) => spell(typeof value === "string" && value ? value : JSON.stringify(value));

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
      box.setCustomValidity("This is not valid JSON.");
    }
  });
  return box;
}

/**
 * @param {Schema} schema
 * @returns {Control}
 */
function controlFor(schema) {
  const placeholder = schema.default === undefined || schema.default === null ? "" : `Default: ${shown(schema.default)}`;
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  if (Array.isArray(choices)) {
    const box = el("select", "", new Option(placeholder || "Not set", ""));
    for (const choice of choices) box.add(new Option(shown(choice), JSON.stringify(choice)));
    return { box, json: () => box.value };
  }
  if (schema.type === "string") {
    const box = el("textarea", { rows: 1, spellcheck: false, placeholder });
    return { box, json: () => box.value && JSON.stringify(box.value) };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const whole = schema.type === "integer";
    const pattern = String.raw`\s*-?(0|[1-9]\d*)${whole ? "" : String.raw`(\.\d+)?([eE][+\-]?\d+)?`}\s*`;
    const box = input({ pattern, placeholder, title: whole ? "A whole number" : "A number" });
    return { box, json: () => box.value.trim() };
  }
  const box = jsonBox({ placeholder: placeholder || (schema.type === "array" ? "[ ]" : "{ }") });
  return { box, json: () => box.value.trim() };
}

/**
 * A field for each property, the required ones first. One that is left empty is not sent.
 * @param {Schema} schema
 */
export function schemaForm({ properties = {}, required = [] }) {
  const controls = Object.entries(properties)
    .sort(([a], [b]) => Number(required.includes(b)) - Number(required.includes(a)))
    .map(([name, property]) => {
      const { box, json } = controlFor(property);
      box.required = required.includes(name);
      const traits = [property.type ?? "JSON", box.required && "required"].filter(Boolean).join(", ");
      const label = el("span", "", identifier(name), " ", el("span", "hint", traits));
      return { name, json, element: field(label, box, property.description ?? property.title) };
    });
  const none = controls.length === 0 && el("p", "hint", "Its schema names no arguments.");
  return {
    element: el("div", "fields", none, ...controls.map(({ element }) => element)),
    json() {
      const members = controls.filter(({ json }) => json()).map(({ name, json }) => `  ${JSON.stringify(name)}: ${json()}`);
      return members.length ? `{\n${members.join(",\n")}\n}` : "{}";
    },
  };
}
