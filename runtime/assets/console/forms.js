// Fields, and the dialogs in which changes are made. A dialog stands outside the lists, so polling never disturbs it.

import { reasonOf } from "./api.js";
import { button, el, find, notify, prose } from "./dom.js";
import { write } from "./text.js";

/** @typedef {import("./dom.js").Child} Child */

let fields = 0;

/** @param {Partial<HTMLInputElement>} properties */
export function input(properties = {}) {
  return el("input", { autocomplete: "off", autocapitalize: "off", spellcheck: false, ...properties });
}

/**
 * @param {Child} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  control.id = `field-${++fields}`;
  const help = prose(hint, "hint");
  if (help) control.setAttribute("aria-describedby", (help.id = `${control.id}-hint`));
  return el("div", "field", el("label", { htmlFor: control.id }, label), control, help);
}

/** @param {HTMLInputElement} box Holds names that commas separate. */
export function namesIn(box) {
  return box.value.split(",").map((name) => name.trim()).filter(Boolean);
}

/**
 * Makes the buttons in an element deaf to the second click of a double-click, and to the repeats of a held Enter.
 * Either would act twice, or press what the first has just put in its place.
 * @template {HTMLElement} Within
 * @param {Within} element
 */
export function singleClicks(element) {
  /** @param {Event} event */
  const drop = (event) => {
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  /** @param {Event} event @param {string} selector */
  const isIn = ({ target }, selector) => target instanceof Element && target.closest(selector);
  element.addEventListener("click", (event) => event.detail > 1 && isIn(event, "button") && drop(event), true);
  element.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && !isIn(event, "textarea") && drop(event), true);
  return element;
}

/**
 * A box that narrows a list. `matches` tells whether any of the texts holds what was typed.
 * @param {string} label
 * @param {() => void} oninput
 */
export function search(label, oninput) {
  const element = input({ type: "search", placeholder: label, ariaLabel: label, oninput });
  /** @param {(string | null)[]} texts */
  const matches = (...texts) => {
    const sought = element.value.trim().toLowerCase();
    return texts.some((text) => text?.toLowerCase().includes(sought));
  };
  return { element, matches };
}

/**
 * Buttons of which one is pressed.
 * @param {string} label
 * @param {string[]} choices
 * @param {(index: number) => void} choose
 */
export function segments(label, choices, choose, first = 0) {
  /** @param {number} chosen */
  const press = (chosen) => buttons.forEach((each, index) => (each.ariaPressed = String(index === chosen)));
  const buttons = choices.map((choice, index) => {
    const pick = () => {
      press(index);
      choose(index);
    };
    return button(choice, pick, "small");
  });
  press(first);
  return el("div", { className: "segments", role: "group", ariaLabel: label }, ...buttons);
}

/**
 * Opens a dialog, which leaves nothing in the page once it is closed. With `submit` it stays open until that
 * succeeds, and shows why it did not.
 * @param {string} title
 * @param {Child[]} content
 * @param {{ label: string, grave?: boolean, run: () => Promise<unknown>, done: (answer: any) => void }} [submit]
 */
export function openDialog(title, content, submit) {
  const dialog = singleClicks(el("dialog"));
  const problem = el("p", { className: "callout danger", role: "alert" });
  const confirm = submit && el("button", submit.grave ? "grave" : "primary", submit.label);
  const buttons = el("div", "buttons", button(submit ? "Back" : "Close", () => dialog.close()), confirm);
  const caption = el("h2", "", title);
  const form = el("form", "", caption, ...content, problem, buttons);
  dialog.ariaLabel = caption.textContent;
  dialog.onclose = () => dialog.remove();
  dialog.append(form);
  if (!submit) Object.assign(caption, { tabIndex: -1, autofocus: true });

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (!submit || !confirm || confirm.ariaDisabled) return;
    confirm.ariaDisabled = "true";
    try {
      const answer = await submit.run();
      dialog.close();
      submit.done(answer);
    } catch (error) {
      if (dialog.open) write(problem, reasonOf(error), { lines: true });
      else notify(reasonOf(error));
      confirm.ariaDisabled = null;
    }
  };
  find("main").append(dialog);
  dialog.showModal();
}
