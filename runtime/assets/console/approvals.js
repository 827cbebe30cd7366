// The calls that wait for a person.

import { request } from "./api.js";
import { find, fromTemplate, notify, say } from "./dom.js";
import { duration } from "./format.js";
import { write } from "./text.js";

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} account
 * @property {string | null} tenant
 * @property {string} door
 * @property {string} tool
 * @property {string} description
 * @property {string} kind
 * @property {boolean} destructive
 * @property {boolean} sandboxed
 * @property {string | null} summary
 * @property {string} arguments JSON text. It is never parsed, because that would round numbers.
 * @property {string[]} may_touch
 * @property {{ origin: string, read_from: string[], for_good: boolean }} [held] If only a request of the call waits.
 * @property {string} created
 * @property {string} expires
 *
 * @typedef {{ waiting: number, approvals: Approval[] }} Listing
 */

/** How long a card ignores its buttons after it appears or moves: a click that soon was meant for something else. */
const STEADY_MS = 600;
/** How long a card shows its outcome. */
const LINGER_MS = 4000;

/** One call. It is drawn once, so that polling disturbs neither focus, selection nor a half-typed reason. */
class Card {
  element = fromTemplate("#card");
  #approval;
  #deciding = false;
  #steady = false;
  #steadyTimer = 0;
  #settledAt = Infinity;

  /** @param {Approval} approval */
  constructor(approval) {
    this.#approval = approval;
    this.element.dataset.id = approval.id;
    for (const field of /** @type {const} */ (["tool", "kind", "account", "tenant", "door", "summary"])) {
      write(this.#part(field), approval[field] ?? "");
    }
    write(this.#part("description"), approval.description ?? "", { lines: true });
    write(this.#part("arguments"), approval.arguments, { lines: true });
    const unlisted = approval.sandboxed ? "Nothing is granted to it." : "Toolcell cannot limit what it touches.";
    const touched = approval.may_touch.length ? approval.may_touch : [unlisted];
    this.#part("may-touch").append(...touched.map((sentence) => write(document.createElement("li"), sentence)));
    if (approval.held) {
      write(this.#part("origin"), approval.held.origin);
      write(this.#part("read-from"), approval.held.read_from.join(", "));
      say(this.#part("shown"), "The request");
      if (!approval.held.for_good) this.#part("always").remove();
      this.#part("held").hidden = false;
    }
    this.#part("has-tenant").hidden = !approval.tenant;
    this.#part("destructive").hidden = !approval.destructive;
    this.#part("unsandboxed").hidden = approval.sandboxed;
    this.#part("authored").hidden = !approval.summary && !approval.description;
    this.#part("concealed").hidden = !this.element.querySelector(".unseen");
    this.#part("created").textContent = new Date(approval.created).toLocaleTimeString([], { timeStyle: "short" });
    this.#part("created").title = new Date(approval.created).toLocaleString();
    this.#part("expires").title = new Date(approval.expires).toLocaleString();
    this.element.ariaLabel = `${this.#part("tool").textContent}, asked by ${this.#part("account").textContent}`;

    this.#part("approve").addEventListener("click", () => this.#decide(true));
    this.#part("reject").addEventListener("click", () => this.#decide(false));
    this.#part("expand").addEventListener("click", () => {
      this.#part("arguments").classList.toggle("whole");
      this.#offerRest();
    });
    this.moved();
  }

  /** @param {string} name */
  #part(name) {
    return find(`.${name}`, this.element);
  }

  get #settled() {
    return this.#settledAt !== Infinity;
  }

  /** Whether its outcome has been shown for long enough, and nobody is copying from it. */
  get spent() {
    const selection = getSelection();
    const selected = selection && !selection.isCollapsed && selection.containsNode(this.element, true);
    return performance.now() - this.#settledAt > LINGER_MS && !selected;
  }

  /** Arguments that overflow their box say so, since a scroll bar is easily missed. */
  #offerRest() {
    const [box, button] = [this.#part("arguments"), this.#part("expand")];
    const whole = box.classList.contains("whole");
    button.hidden = !whole && box.scrollHeight <= box.clientHeight;
    button.ariaExpanded = String(whole);
    const length = this.#approval.arguments.length.toLocaleString();
    say(button, whole ? "Show less" : `There is more. Show all ${length} characters`);
  }

  #updateButtons() {
    for (const name of ["approve", "reject"]) this.#part(name).ariaDisabled = String(this.#deciding || !this.#steady);
  }

  moved() {
    this.#steady = false;
    this.#updateButtons();
    clearTimeout(this.#steadyTimer);
    this.#steadyTimer = setTimeout(() => {
      this.#steady = true;
      this.#updateButtons();
    }, STEADY_MS);
  }

  /** @param {boolean} waiting Whether the server still lists it. */
  update(waiting) {
    const seconds = Math.max(0, Math.round((Date.parse(this.#approval.expires) - Date.now()) / 1000));
    say(this.#part("expires"), `Expires in ${duration(seconds)}`);
    this.#part("expires").classList.toggle("soon", seconds < 60);
    this.#offerRest();
    const expired = this.#approval.held ? "Expired. It was not sent." : "Expired. It did not run.";
    if (!waiting && !this.#deciding) this.#settle("gone", seconds > 1 ? "No longer waiting." : expired);
  }

  /**
   * @param {"approved" | "rejected" | "gone"} outcome
   * @param {string} text
   */
  #settle(outcome, text) {
    if (this.#settled) return;
    const focused = this.#part("actions").contains(document.activeElement);
    this.#settledAt = performance.now();
    this.element.dataset.outcome = outcome;
    say(this.#part("outcome"), text);
    if (focused) this.#part("outcome").focus({ preventScroll: true });
  }

  /** @param {boolean} approve */
  async #decide(approve) {
    if (this.#deciding || !this.#steady || this.#settled) return;
    this.#deciding = true;
    this.#updateButtons();
    const reason = /** @type {HTMLInputElement} */ (this.#part("reason")).value.trim();
    const { held } = this.#approval;
    const lasting = held && /** @type {HTMLSelectElement} */ (this.#part("lasting")).value;
    const decision = approve ? { approve, lasting } : { approve, reason: reason || undefined };
    const { status, body } = await request(`approvals/${encodeURIComponent(this.#approval.id)}`, decision);
    this.#deciding = false;
    this.#updateButtons();
    if (status === 200 && approve) this.#settle("approved", held ? "Allowed. The agent can call again." : "Approved. It runs once.");
    else if (status === 200) this.#settle("rejected", held ? "Rejected. It was not sent." : "Rejected. It will not run.");
    else if (status === 404) this.#settle("gone", "Too late: it was already decided, or has expired.");
    else if (status !== 401) notify(body?.error?.message ?? "Toolcell did not answer, so your decision may not have arrived.");
  }
}

/** @returns {import("./console.js").Page} */
export function approvalsPage() {
  const element = fromTemplate("#approvals");
  const pile = find("#cards", element);
  /** @type {Map<string, Card>} */
  const cards = new Map();
  /** The approval that the address names, until a listing has been searched for it. @type {string | null} */
  let sought = null;

  /** Takes away the cards that are done with, unless the mouse is among the cards. */
  function sweep() {
    if (matchMedia("(hover: hover)").matches && pile.matches(":hover")) return;
    for (const [id, card] of cards) {
      if (!card.spent) continue;
      if (card.element.contains(document.activeElement)) {
        // Never a button: a second press of the key must not decide the next call.
        const heir = card.element.nextElementSibling ?? find("h1", element);
        /** @type {HTMLElement} */ (heir).focus({ preventScroll: true });
      }
      card.element.remove();
      cards.delete(id);
      for (const other of cards.values()) other.moved();
    }
  }

  /** Highlights the card that the address names. */
  function reveal() {
    if (sought === null) return;
    const found = cards.get(sought);
    sought = null;
    for (const card of cards.values()) card.element.classList.toggle("linked", card === found);
    if (!found) return notify("The call in that link is not in this list. It may have been decided, or have expired.");
    found.element.scrollIntoView({ block: "nearest" });
    found.element.focus({ preventScroll: true });
    for (const card of cards.values()) card.moved();
  }

  /** @param {Listing} listing */
  function show({ waiting, approvals }) {
    // New cards only ever go last, where they move nothing.
    for (const approval of approvals.filter(({ id }) => !cards.has(id))) {
      const card = new Card(approval);
      cards.set(approval.id, card);
      pile.append(card.element);
    }
    const listed = new Set(approvals.map(({ id }) => id));
    for (const [id, card] of cards) card.update(listed.has(id));
    sweep();

    const unlisted = waiting - approvals.length;
    say(find("#count", element), waiting ? `${waiting} waiting` : "");
    say(find("#more", element), unlisted > 0 ? `${unlisted} more will appear as you decide these.` : "");
    find("#empty", element).hidden = cards.size > 0;
    document.title = `${waiting ? `(${waiting}) ` : ""}Approvals · Toolcell`;
    reveal();
  }

  return {
    element,
    path: () => "approvals",
    pollMs: 1000,
    // The tab's title counts the waiting calls.
    pollsOutOfSight: true,
    show,
    enter(address) {
      sought = address.get("approval");
      for (const card of cards.values()) card.moved();
    },
  };
}
