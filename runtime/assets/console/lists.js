// Lists that can be long, and can be shown again without disturbing focus, selection or a click under way.

import { button, el, say } from "./dom.js";
import { number } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @template Item
 * @typedef {{ element: HTMLElement, update: (item: Item) => void }} View
 */

/**
 * Keeps a view for each of the first items, and offers the rest a step at a time.
 * @template Item
 */
export class List {
  /** @type {Map<string, View<Item>>} */
  #views = new Map();
  /** @type {Item[]} */
  #items = [];
  #parent;
  #options;
  #limit;
  more = button("", () => this.#extend(), "further");

  /**
   * @param {HTMLElement} parent
   * @param {{ key: (item: Item) => string, view: (item: Item) => View<Item>, step: number }} options
   */
  constructor(parent, options) {
    this.#parent = parent;
    this.#options = options;
    this.#limit = options.step;
    this.more.hidden = true;
  }

  #extend() {
    const first = this.#limit;
    this.#limit += this.#options.step;
    this.show(this.#items);
    this.#parent.children[first]?.querySelector("button")?.focus();
  }

  /** @param {Item[]} items */
  show(items) {
    this.#items = items;
    const shown = new Map(items.slice(0, this.#limit).map((item) => [this.#options.key(item), item]));
    for (const [key, { element }] of this.#views) {
      if (shown.has(key)) continue;
      element.remove();
      this.#views.delete(key);
    }
    const focused = document.activeElement;
    let place = this.#parent.firstElementChild;
    for (const [key, item] of shown) {
      const view = this.#views.get(key) ?? this.#options.view(item);
      this.#views.set(key, view);
      view.update(item);
      if (view.element === place) place = place.nextElementSibling;
      else this.#parent.insertBefore(view.element, place);
    }
    // Moving an element takes the focus from it.
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
    const rest = items.length - this.#limit;
    this.more.hidden = rest <= 0;
    if (rest > 0) say(this.more, `Show more (${number(rest)} left)`);
  }
}

/**
 * @template Item
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: Item, latest: () => Item) => Child | Child[]} cell A cell that looks the same is kept with its
 *   listeners, so those read `latest`.
 * @property {number} [rem] Its width. Columns without one share what is left.
 * @property {boolean} [end] Aligns it to the right.
 * @property {boolean} [wide] Gives it a line of its own where the columns do not fit, as the first always has.
 * @property {boolean} [untitled] Leaves the title to screen readers.
 */

/**
 * @template Item
 * @param {Column<Item>[]} columns
 * @returns {View<Item>}
 */
function row(columns) {
  const element = el("tr");
  /** @type {Item} */
  let latest;
  /** @param {Item} item */
  function update(item) {
    latest = item;
    columns.forEach(({ title, cell, end, wide, untitled }, index) => {
      const [old, next] = [element.cells[index], el("td", end ? "end" : "", ...[cell(item, () => latest)].flat())];
      // Where the columns do not fit, the style sheet shows each cell under its title.
      if (!untitled) next.dataset.title = title;
      if (wide) next.classList.add("wide");
      if (!old) return element.append(next);
      if (old.isEqualNode(next)) return;
      const focused = old.contains(document.activeElement);
      old.replaceWith(next);
      if (!focused) return;
      element.tabIndex = -1;
      (next.querySelector("button") ?? element).focus({ preventScroll: true });
    });
  }
  return { element, update };
}

/**
 * @template Item
 * @param {{ label: string, key: (item: Item) => string, columns: Column<Item>[], step?: number }} options
 */
export function table({ label, key, columns, step = 50 }) {
  const titles = columns.map(({ title, rem, end, untitled }) => {
    const cell = el("th", { scope: "col", className: end ? "end" : "" }, el("span", untitled ? "spoken" : "", title));
    if (rem) cell.style.width = `${rem}rem`;
    return cell;
  });
  const [body, nothing] = [el("tbody"), el("p", "nothing", "Loading…")];
  const grid = el("table", { ariaLabel: label, hidden: true }, el("thead", "", el("tr", "", ...titles)), body);
  const list = new List(body, { key, view: () => row(columns), step });
  return {
    element: el("div", "table", grid, nothing, list.more),
    /**
     * @param {Item[]} items
     * @param {string} ifNone
     */
    show(items, ifNone) {
      list.show(items);
      grid.hidden = items.length === 0;
      nothing.hidden = items.length > 0;
      say(nothing, ifNone);
    },
  };
}
