// The reply form. Each ticket has its own draft, which outlasts a reload of the tab.

import { Refusal } from "./api.js";
import { find } from "./dom.js";
import { attempt } from "./notices.js";

/** @typedef {Required<import("./api.js").Reply>} Draft Its id changes with every edit, and not with a retry. */

const UNANSWERED = "The desk did not answer, so the reply may have been sent. Sending it again will not repeat it.";

/** @param {string} user */
const draftsOf = (user) => `draft ${user} `;

/** @param {string} user */
export function forgetDrafts(user) {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(draftsOf(user))) sessionStorage.removeItem(key);
}

export class ReplyForm {
  #form = /** @type {HTMLFormElement} */ (find("#reply"));
  #text = /** @type {HTMLTextAreaElement} */ (find("[name=text]", this.#form));
  #close = /** @type {HTMLInputElement} */ (find("[name=close]", this.#form));
  #desk;
  #user;
  #ticketId = 0;
  /** @type {Set<number>} The tickets that have a reply on its way. */
  #sending = new Set();

  /**
   * @param {import("./api.js").Desk} desk
   * @param {string} user
   * @param {() => Promise<void>} sent
   */
  constructor(desk, user, sent) {
    this.#desk = desk;
    this.#user = user;
    this.#form.oninput = () => this.#save(this.#ticketId, this.#text.value, this.#close.checked);
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      attempt(() => this.#send(this.#ticketId).then(sent));
    };
  }

  get hasDraft() {
    return this.#text.value !== "";
  }

  /**
   * A ticket that takes no more replies still shows its draft, for the user to copy.
   * @param {import("./api.js").Ticket} ticket
   */
  show({ id, status }) {
    if (id !== this.#ticketId) this.#open(id);
    this.#form.hidden = status !== "open" && !this.hasDraft;
    find("#send").toggleAttribute("disabled", status !== "open");
  }

  /** @param {number} id */
  async #send(id) {
    const draft = this.#load(id);
    if (!draft || this.#sending.has(id)) return;
    this.#sending.add(id);
    try {
      await this.#desk.reply(id, draft);
    } catch (error) {
      throw error instanceof Refusal ? error : new Error(UNANSWERED, { cause: error });
    } finally {
      this.#sending.delete(id);
    }
    // What was typed while the reply was on its way begins the next one.
    const { text } = this.#load(id) ?? draft;
    this.#save(id, text.startsWith(draft.text) ? text.slice(draft.text.length) : text, false);
    if (id === this.#ticketId) this.#open(id);
  }

  /** @param {number} id */
  #open(id) {
    const draft = this.#load(id);
    this.#ticketId = id;
    this.#text.value = draft?.text ?? "";
    this.#close.checked = draft?.close ?? false;
  }

  /**
   * @param {number} id
   * @returns {Draft | null}
   */
  #load(id) {
    return JSON.parse(sessionStorage.getItem(draftsOf(this.#user) + id) ?? "null");
  }

  /**
   * @param {number} id
   * @param {string} text
   * @param {boolean} close
   */
  #save(id, text, close) {
    sessionStorage.setItem(draftsOf(this.#user) + id, JSON.stringify({ text, close, replyId: crypto.randomUUID() }));
  }
}
