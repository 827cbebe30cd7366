// One call that waits for a person, and the decision on it.

import { request } from "./api.js";
import { el, fill, find, fromTemplate, identifier, notify, say } from "./dom.js";
import { excerpt } from "./excerpt.js";
import { counted, duration, secondsUntil } from "./format.js";
import { previewOf } from "./preview.js";
import { standingOffer } from "./standing.js";
import { conceals, write } from "./text.js";

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} account
 * @property {string | null} tenant
 * @property {string} door
 * @property {string} tool
 * @property {string} [capability]
 * @property {number} [price] In credits.
 * @property {string} description
 * @property {string} kind
 * @property {boolean} destructive
 * @property {boolean} sandboxed
 * @property {string | null} summary
 * @property {string} arguments JSON text. It is never parsed, because that would round numbers.
 * @property {{ name: string, text: string }[]} [texts] The long strings of the arguments, each named by a JSON pointer.
 * @property {string} [other_arguments] JSON text, with pointers in the place of `texts`.
 * @property {import("./preview.js").Preview} [preview]
 * @property {string[]} may_touch
 * @property {{ origin: string, read_from: string[], for_good: boolean }} [held] If only a request of the call waits.
 * @property {string} created
 * @property {string} expires
 *
 * @typedef {object} Outcome What became of a call that no longer waits. Only `running` can still change.
 * @property {"running" | "done" | "failed" | "rejected" | "expired" | "void" | "withdrawn" | "allowed" | "unknown"} state
 * @property {string} text
 */

/** How long a card ignores its buttons after it appears or moves: a click that soon was meant for something else. */
const STEADY_MS = 600;
/** How long a card shows its outcome. */
const LINGER_MS = 6000;

/** What a card says between the answer to its decision and the server's word on the outcome. */
const RECEIPTS = { approved: "Approved.", rejected: "Rejected.", late: "It was no longer waiting." };

/** One call. It is drawn once, so that polling disturbs neither focus, selection nor a half-typed reason. */
export class Card {
  element = fromTemplate("#card");
  #approval;
  #refresh;
  /** @type {ReturnType<typeof standingOffer> | undefined} */
  #offer;
  #deciding = false;
  #steady = false;
  #steadyTimer = 0;
  /** @type {keyof typeof RECEIPTS | undefined} */
  #receipt;
  /** @type {Outcome | undefined} */
  #outcome;
  #endedAt = Infinity;
  /** Whether an approval was sent from this card, even if no answer came. */
  #approvedHere = false;
  #dismissed = false;

  /**
   * @param {Approval} approval
   * @param {import("./console.js").Refresh} refresh
   */
  constructor(approval, refresh) {
    this.#approval = approval;
    this.#refresh = refresh;
    const { held, preview, price, texts = [] } = approval;
    const changes = preview?.changes;
    this.element.dataset.id = approval.id;
    for (const field of /** @type {const} */ (["tool", "kind", "account", "tenant", "door", "summary"])) {
      write(this.#part(field), approval[field] ?? "");
    }
    write(this.#part("description"), approval.description ?? "", { lines: true });
    this.#drawArguments();
    const unlisted = approval.sandboxed ? "Nothing is granted to it." : "Toolcell cannot limit what it touches.";
    const touched = approval.may_touch.length ? approval.may_touch : [unlisted];
    this.#part("may-touch").append(...touched.map((sentence) => write(document.createElement("li"), sentence)));
    if (held) {
      write(this.#part("origin"), held.origin);
      write(this.#part("read-from"), held.read_from.join(", "));
      say(this.#part("shown"), "The request");
      if (!held.for_good) this.#part("always").remove();
      this.#part("held").hidden = false;
    } else {
      fill(this.#part("preview"), ...previewOf(preview));
      this.#offer = standingOffer(approval);
      this.#part("actions").before(this.#offer.element);
    }
    if (changes?.length) {
      this.#part("request").removeAttribute("open");
      this.#part("request > summary").hidden = false;
    }
    say(this.#part("price"), price ? `${counted(price, "credit")}, if it succeeds` : "Free");
    this.#part("has-price").hidden = typeof price !== "number";
    this.#part("has-tenant").hidden = !approval.tenant;
    this.#part("destructive").hidden = !approval.destructive;
    this.#part("unsandboxed").hidden = approval.sandboxed;
    this.#part("authored").hidden = !approval.summary && !approval.description;
    const excerpted = [...texts.map(({ text }) => text), ...(changes ?? []).map(({ diff }) => diff ?? "")];
    this.#part("concealed").hidden = !this.element.querySelector(".unseen") && !excerpted.some(conceals);
    this.#part("created").textContent = new Date(approval.created).toLocaleTimeString([], { timeStyle: "short" });
    this.#part("created").title = new Date(approval.created).toLocaleString();
    this.#part("expires").title = new Date(approval.expires).toLocaleString();
    this.element.ariaLabel = `${this.#part("tool").textContent}, asked by ${this.#part("account").textContent}`;

    this.#part("approve").addEventListener("click", () => this.#decide(true));
    this.#part("reject").addEventListener("click", () => this.#decide(false));
    this.#part("dismiss").addEventListener("click", () => this.#dismiss());
    this.#part("expand").addEventListener("click", () => {
      this.#part("arguments").classList.toggle("whole");
      this.#offerRest();
    });
    for (const name of ["request", "exact"]) this.#part(name).addEventListener("toggle", () => this.#offerRest());
    this.moved();
  }

  /** Long strings are shown as text, and the exact JSON is then folded away. */
  #drawArguments() {
    const { arguments: exact, texts, other_arguments: others } = this.#approval;
    write(this.#part("arguments"), exact, { lines: true });
    if (!texts?.length || !others) return;
    const room = { lines: 60, characters: 8000 };
    this.#part("readable").append(
      el("h3", "", "Arguments"),
      excerpt("Arguments", others, { ...room }),
      ...texts.flatMap(({ name, text }) => [el("h3", "", "The text of ", identifier(name)), excerpt(`The text of ${name}`, text, room)]),
    );
    this.#part("exact").removeAttribute("open");
  }

  /** @param {string} name */
  #part(name) {
    return find(`.${name}`, this.element);
  }

  get waiting() {
    return !this.#receipt && !this.#outcome;
  }

  /** Whether the server has said its last word on it. */
  get ended() {
    return this.#endedAt !== Infinity;
  }

  /** Whoever approved a call must not miss its failure, which can come long after. */
  get #needsDismissing() {
    return this.#approvedHere && this.#outcome?.state === "failed";
  }

  get dismissed() {
    return this.#dismissed;
  }

  /** Whether its outcome has been shown for long enough, and nobody is copying from it. */
  get spent() {
    if (this.#needsDismissing) return this.#dismissed;
    const selection = getSelection();
    const selected = selection && !selection.isCollapsed && selection.containsNode(this.element, true);
    return performance.now() - this.#endedAt > LINGER_MS && !selected;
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
    for (const name of ["approve", "reject", "dismiss"]) this.#part(name).ariaDisabled = String(this.#deciding || !this.#steady);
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

  /**
   * @param {string} now The server's clock.
   * @param {Outcome} [outcome]
   */
  update(now, outcome) {
    const seconds = secondsUntil(this.#approval.expires, now);
    say(this.#part("expires"), `Expires in ${duration(seconds)}`);
    this.#part("expires").classList.toggle("soon", seconds < 60);
    this.#offerRest();
    if (!outcome || this.ended) return;
    this.#outcome = outcome;
    if (outcome.state !== "running") this.#endedAt = performance.now();
    // Dismiss appears where Approve was.
    if (this.#needsDismissing) this.moved();
    this.#drawOutcome();
  }

  #drawOutcome() {
    const focused = this.#part("controls").contains(document.activeElement);
    const receipt = this.#receipt && (!this.#outcome || this.#receipt === "late") && RECEIPTS[this.#receipt];
    this.element.dataset.outcome = this.#outcome?.state ?? this.#receipt;
    fill(this.#part("outcome"), [receipt, this.#outcome?.text].filter(Boolean).join(" "));
    this.#part("dismiss").hidden = !this.#needsDismissing;
    if (focused) this.#part("outcome").focus({ preventScroll: true });
  }

  #dismiss() {
    if (!this.#steady) return;
    this.#dismissed = true;
    this.#refresh();
  }

  /** @param {boolean} approve */
  async #decide(approve) {
    if (this.#deciding || !this.#steady || !this.waiting) return;
    this.#approvedHere ||= approve;
    this.#deciding = true;
    this.#updateButtons();
    const reason = /** @type {HTMLInputElement} */ (this.#part("reason")).value.trim();
    const { held } = this.#approval;
    const lasting = held && /** @type {HTMLSelectElement} */ (this.#part("lasting")).value;
    const decision = approve ? { approve, lasting, standing: this.#offer?.chosen() } : { approve, reason: reason || undefined };
    const { status, body } = await request(`approvals/${encodeURIComponent(this.#approval.id)}`, decision);
    this.#deciding = false;
    this.#updateButtons();
    if (status === 401) return;
    if (status !== 200 && status !== 404) {
      return notify(body?.error?.message ?? "Toolcell did not answer, so your decision may not have arrived.");
    }
    if (status === 404) this.#receipt = "late";
    else this.#receipt = approve ? "approved" : "rejected";
    this.#drawOutcome();
    await this.#refresh();
  }
}
