// The cards of the calls that wait for the user, and what became of them.

import { holdButtons } from "./clicks.js";
import { clock, fill, find, fromTemplate, showExactly } from "./dom.js";
import { attempt, note } from "./notices.js";

/**
 * @typedef {import("../../../sdk/page/toolcell-page.js").LivePage} LivePage
 * @typedef {import("../../../sdk/page/toolcell-page.js").Approval} Approval
 * @typedef {import("../../../sdk/page/toolcell-page.js").Outcome} Outcome
 */

/** @type {Partial<Record<Outcome["state"], string>>} A card that ends as its user decided leaves only a note. */
const AS_DECIDED = { done: "Approved", rejected: "Rejected" };
const MISSED = "This call no longer waits. The page was not connected, and does not know how it ended.";
const CUT_OFF = "The connection to Toolcell was lost while this call ran. It may have taken effect.";

/** @type {Map<string, HTMLElement>} Each card's `data-state` is `waiting`, or that of its outcome. */
const cards = new Map();
/** @type {WeakSet<Element>} */
const outOfView = new WeakSet();
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) outOfView[isIntersecting ? "delete" : "add"](target);
    pointToUnseen();
  },
  // The notices cover the foot of the window.
  { rootMargin: "0px 0px -64px" },
);

/** @param {string} state */
const cardsThatAre = (state) => [...cards].filter(([, card]) => card.dataset.state === state);

/**
 * A card is drawn once and outlasts a lost connection, so that nothing disturbs a half-typed reason.
 * @param {LivePage} page
 * @param {Approval[]} approvals
 */
export function showApprovals(page, approvals) {
  if (page.status.state !== "ready") return;
  for (const [id] of cardsThatAre("waiting")) {
    if (!approvals.some((approval) => approval.id === id)) showOutcome({ id, state: "unknown", text: MISSED });
  }
  for (const approval of approvals) {
    if (cards.has(approval.id)) continue;
    const card = find("#approvals").appendChild(drawCard(page, approval));
    cards.set(approval.id, card);
    watcher.observe(find("h2", card));
    cardsChanged();
  }
}

/** @param {Outcome} outcome */
export function showOutcome({ id, state, text }) {
  const card = cards.get(id);
  if (!card) return;
  if (AS_DECIDED[state]) {
    note(`${AS_DECIDED[state]}: ${find("h2", card).textContent}`);
    return removeCard(id, card);
  }
  card.dataset.state = state;
  showExactly(find(".outcome p", card), text);
  cardsChanged();
}

/** @param {boolean} connected */
export function showConnected(connected) {
  const list = find("#approvals");
  list.classList.toggle("disconnected", !connected);
  for (const button of list.querySelectorAll(".asking button")) button.toggleAttribute("disabled", !connected);
  if (!connected) for (const [id] of cardsThatAre("running")) showOutcome({ id, state: "unknown", text: CUT_OFF });
}

/**
 * @param {string} id
 * @param {HTMLElement} card
 */
function removeCard(id, card) {
  watcher.unobserve(find("h2", card));
  card.remove();
  cards.delete(id);
  cardsChanged();
}

function cardsChanged() {
  const waiting = cardsThatAre("waiting").length;
  document.title = waiting ? `(${waiting}) Support desk` : "Support desk";
  find("#approvals").hidden = cards.size === 0;
  holdButtons();
  pointToUnseen();
}

/** Offers the way to a card that the user should look at, and has scrolled away from. */
function pointToUnseen() {
  const unseen = [...cards.values()].filter(
    (card) => card.dataset.state !== "running" && outOfView.has(find("h2", card)),
  );
  const waiting = unseen.find((card) => card.dataset.state === "waiting");
  const card = waiting ?? unseen[0];
  const notice = find("#unseen");
  notice.hidden = !card;
  if (!card) return;
  fill(notice, { text: waiting ? "A call waits for your approval." : "A call needs your attention." });
  find("button", notice).onclick = () => {
    card.scrollIntoView();
    holdButtons();
  };
}

/**
 * @param {LivePage} page
 * @param {Approval} approval
 */
function drawCard(page, { id, tool, summary, description, destructive, expires, arguments: text }) {
  const card = fill(fromTemplate("#approval"), { tool, description, expires: clock(expires) });
  card.dataset.id = id;
  card.dataset.state = "waiting";
  showExactly(find("h2", card), summary ?? tool);
  showExactly(find("pre", card), text);
  find(".destructive", card).hidden = !destructive;
  find(".concealed", card).hidden = !card.querySelector("mark");
  const reason = /** @type {HTMLInputElement} */ (find("input", card));
  find(".approve", card).onclick = () => attempt(() => page.approve(id));
  find(".reject", card).onclick = () => attempt(() => page.reject(id, reason.value.trim() || undefined));
  find(".dismiss", card).onclick = () => removeCard(id, card);
  return card;
}
