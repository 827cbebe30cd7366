// The agent's side of the page: the connection to Toolcell, pairing and approvals.

import { LivePage } from "../../../sdk/page/toolcell-page.js";
import { Refusal } from "./api.js";
import { attempt, clock, fill, find, fromTemplate, showExactly } from "./dom.js";
import { toolsFor } from "./tools.js";

/** How long the cards ignore their buttons after the list changes: a click that soon was meant for something else. */
const STEADY_MS = 600;
const MOST_ACTIVITY = 8;
const STATES = { connecting: "Connecting…", ready: "Connected", closed: "Disconnected" };

/** @type {Map<string, HTMLElement>} */
const cards = new Map();
let steadyTimer = 0;
let codeTimer = 0;

/**
 * @param {import("./api.js").Session} session
 * @param {import("./api.js").Desk} desk
 * @param {() => void} refresh Draws the tickets again.
 */
export function connectAgent({ toolcell, capability }, desk, refresh) {
  /** @type {LivePage} */
  const page = new LivePage({
    url: toolcell,
    capability,
    async voucher(signal) {
      try {
        return (await desk.voucher(signal)).voucher;
      } catch (error) {
        if (error instanceof Refusal && error.code === "signed_out") return null;
        throw error;
      }
    },
    tools: toolsFor(desk, (what) => {
      note(what);
      refresh();
    }),
    onStatus: showStatus,
    onApprovals: (approvals) => showApprovals(page, approvals),
  });

  find("#pair").onclick = () => attempt(async () => showCode(await page.pair()));
  find("#copy").onclick = () => attempt(() => navigator.clipboard.writeText(find("#pairing code").innerText));
  find("#unpair").onclick = () =>
    attempt(async () => {
      await page.unpair();
      find("#pairing").hidden = true;
      note("Unpaired every agent");
    });
  return page;
}

/** @param {import("../../../sdk/page/toolcell-page.js").Status} status */
function showStatus(status) {
  const detail =
    status.state === "ready"
      ? `An agent that you pair can use ${status.tools.length} tools as you, while this page is open.`
      : (status.reason?.message ?? "");
  fill(find("#agent"), { state: STATES[status.state], detail }).dataset.state = status.state;
  find("#pairing-buttons").toggleAttribute("disabled", status.state !== "ready");
}

/** @param {import("../../../sdk/page/toolcell-page.js").Pairing} pairing */
function showCode({ code, command, expires }) {
  const panel = fill(find("#pairing"), { code, command, expires: clock(expires) });
  panel.hidden = false;
  clearTimeout(codeTimer);
  codeTimer = setTimeout(() => (panel.hidden = true), Math.max(new Date(expires).getTime() - Date.now(), 60_000));
}

/** @param {string} what */
function note(what) {
  const list = find("#activity");
  list.prepend(fill(fromTemplate("#note"), { what, time: clock(Date.now()) }));
  list.children[MOST_ACTIVITY]?.remove();
}

/**
 * A card is drawn once, so that a change to the list disturbs no half-typed reason.
 * @param {LivePage} page
 * @param {import("../../../sdk/page/toolcell-page.js").Approval[]} approvals
 */
function showApprovals(page, approvals) {
  const list = find("#approvals");
  for (const [id, card] of cards) {
    if (approvals.some((approval) => approval.id === id)) continue;
    card.remove();
    cards.delete(id);
  }
  for (const approval of approvals) {
    if (!cards.has(approval.id)) cards.set(approval.id, list.appendChild(drawCard(page, approval)));
  }
  list.hidden = cards.size === 0;
  document.title = cards.size ? `(${cards.size}) Support desk` : "Support desk";

  /** @param {boolean} held */
  const hold = (held) => list.querySelectorAll("button").forEach((button) => (button.disabled = held));
  hold(true);
  clearTimeout(steadyTimer);
  steadyTimer = setTimeout(() => hold(false), STEADY_MS);
}

/**
 * @param {LivePage} page
 * @param {import("../../../sdk/page/toolcell-page.js").Approval} approval
 */
function drawCard(page, { id, tool, summary, description, destructive, expires, arguments: text }) {
  const card = fill(fromTemplate("#approval"), { tool, description, expires: clock(expires) });
  card.dataset.id = id;
  showExactly(find("h2", card), summary ?? tool);
  showExactly(find("pre", card), text);
  find(".destructive", card).hidden = !destructive;
  find(".concealed", card).hidden = !card.querySelector("mark");
  const reason = /** @type {HTMLInputElement} */ (find("input", card));
  find(".approve", card).onclick = () => attempt(() => page.approve(id));
  find(".reject", card).onclick = () => attempt(() => page.reject(id, reason.value.trim() || undefined));
  return card;
}
