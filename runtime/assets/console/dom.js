// Making elements. Every string that is given as a child is treated as hostile text.

import { spell, visible, write } from "./text.js";

/** @typedef {Node | string | false | null | undefined} Child */

const NOTICE_MS = 8000;
/** Laying out megabytes of text stalls the page, so the rest waits to be asked for. */
const FIRST_CHARACTERS = 100_000;

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
export function find(selector, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @param {string} selector */
export function fromTemplate(selector) {
  const { content } = /** @type {HTMLTemplateElement} */ (find(selector));
  return document.importNode(find("*", content), true);
}

/**
 * Sets the page's own words, leaving them alone if they are already there.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => (child ? [typeof child === "string" ? visible(child) : child] : []));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} name
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties A string is the class.
 * @param {Child[]} children
 */
export function el(name, properties = {}, ...children) {
  const element = document.createElement(name);
  if (properties) Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...nodes(children));
  return element;
}

/**
 * Sets an element's children, leaving them alone if they would look the same, which keeps selection and focus.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const next = /** @type {HTMLElement} */ (element.cloneNode());
  next.append(...nodes(children));
  if (!next.isEqualNode(element)) element.replaceChildren(...next.childNodes);
}

/**
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {string} [about] Tells apart, for a screen reader, buttons that share a label.
 */
export function button(label, onclick, className = "", about) {
  const ariaLabel = about === undefined ? null : `${label}: ${spell(about)}`;
  return el("button", { type: "button", className, onclick, ariaLabel }, label);
}

/**
 * @param {string} text
 * @param {"" | "good" | "warning" | "danger" | "kind"} tone
 */
export const tag = (text, tone = "") => el("span", `tag ${tone}`, text);

/** @param {string} text An identifier, such as a tool's name. */
export const identifier = (text) => el("bdi", "name", text);

/** @param {string | null | undefined} text Shown with its line breaks. */
export const prose = (text, className = "prose") => (text ? el("p", className, visible(text, { lines: true })) : null);

export const absent = (text = "–") => el("span", "muted", text);

/**
 * An account, with its tenant below it.
 * @param {{ account?: string | null, tenant?: string | null }} caller
 */
export function callerOf({ account, tenant }) {
  return el("div", "", account ? el("div", "", account) : absent(), tenant && el("p", "prose", tenant));
}

/**
 * A box of exact text, which the keyboard can scroll.
 * @param {string} label
 * @param {string} text
 */
export function output(label, text) {
  const box = el("pre", { className: "output", tabIndex: 0, role: "group", ariaLabel: label });
  write(box, text.slice(0, FIRST_CHARACTERS), { lines: true });
  if (text.length <= FIRST_CHARACTERS) return box;
  const showAll = () => {
    write(box, text, { lines: true }).focus();
    rest.remove();
  };
  const rest = button(`There is more. Show all ${text.length} characters`, showAll, "link");
  return el("div", "", box, rest);
}

/**
 * @param {string} title
 * @param {string} lead
 * @param {Child[]} controls
 */
export function heading(title, lead, ...controls) {
  const row = el("div", "heading", el("h1", { tabIndex: -1 }, title), el("div", "buttons", ...controls));
  return el("header", "", row, el("p", "lead", lead));
}

/**
 * @param {string} title
 * @param {Child} content
 * @param {Child[]} controls
 */
export function panel(title, content, ...controls) {
  return el("section", { className: "panel", ariaLabel: title }, el("header", "", el("h2", "", title), ...controls), content);
}

let noticeTimer = 0;

/** @param {string} text */
export function notify(text) {
  write(find("#notice"), text, { lines: true });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => say(find("#notice"), ""), NOTICE_MS);
}
