// Drawing. Whatever a customer or an agent wrote reaches the page as text, never as markup.

/** Characters that draw nothing, pass for a space, or reorder their neighbours. */
const UNSEEN = /((?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc])/u;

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
  return /** @type {HTMLElement} */ (find("*", content).cloneNode(true));
}

/**
 * Puts each value in the element whose `data-field` names it.
 * @param {HTMLElement} element
 * @param {Record<string, string | number>} values
 */
export function fill(element, values) {
  for (const [name, value] of Object.entries(values)) find(`[data-field=${name}]`, element).textContent = `${value}`;
  return element;
}

/**
 * Shows text with each unseen character as its code. The class `exact` keeps the rest in its stored order.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function showExactly(element, text) {
  element.classList.add("exact");
  element.replaceChildren();
  for (const [index, part] of text.split(UNSEEN).entries()) {
    if (index % 2 === 0) {
      element.append(part);
    } else {
      const mark = element.appendChild(document.createElement("mark"));
      mark.textContent = `U+${(part.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
    }
  }
}

/** @param {string | number} time */
export function clock(time) {
  return new Date(time).toLocaleTimeString([], { timeStyle: "short" });
}
