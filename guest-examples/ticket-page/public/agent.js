// The agent's side of the page: the connection to Toolcell, and pairing.

import { LivePage } from "../../../sdk/page/toolcell-page.js";
import { isRefusal } from "./api.js";
import { showApprovals, showConnected, showOutcome } from "./approvals.js";
import { clock, fill, find } from "./dom.js";
import { attempt, note } from "./notices.js";
import { toolsFor } from "./tools.js";

/** Tells the other tabs that the code they show no longer works. */
const codeEnded = new BroadcastChannel("code-ended");
let codeTimer = 0;
/** @type {number | undefined} How many agents were paired when Toolcell last said. */
let lastPaired;

/**
 * @param {import("./api.js").Session} session
 * @param {import("./api.js").Desk} desk
 * @param {{ changed(): void, signedOut(): Promise<void> }} events
 */
export function connectAgent({ toolcell, capability }, desk, { changed, signedOut }) {
  /** @type {LivePage} */
  const page = new LivePage({
    url: toolcell,
    capability,
    async voucher(signal) {
      try {
        return (await desk.voucher(signal)).voucher;
      } catch (error) {
        if (!isRefusal(error, "signed_out")) throw error;
        await signedOut();
        return null;
      }
    },
    tools: toolsFor(desk, (what) => {
      note(what);
      changed();
    }),
    onStatus({ state }) {
      showConnected(state === "ready");
      showStatus(page);
    },
    onAgents(agents) {
      if (agents) noteNewAgent(agents.paired);
      showStatus(page);
    },
    onApprovals: (approvals) => showApprovals(page, approvals),
    onOutcome: showOutcome,
  });
  showStatus(page);

  codeEnded.onmessage = hideCode;
  find("#pair").onclick = () =>
    attempt(async () => {
      showCode(await page.pair());
      codeEnded.postMessage(null);
    });
  find("#copy").onclick = () => attempt(() => navigator.clipboard.writeText(find("#pairing code").innerText));
  find("#unpair").onclick = () =>
    attempt(async () => {
      await page.unpair();
      hideCode();
      codeEnded.postMessage(null);
      note("Unpaired every agent");
    });
  return page;
}

/**
 * @param {LivePage} page
 * @returns {{ label: string, detail: string, tone?: "good" | "bad" }}
 */
function describe({ status, agents }) {
  if (status.state !== "ready" && status.reason) {
    return { label: "Disconnected", detail: status.reason.message, tone: "bad" };
  }
  if (status.state !== "ready" || !agents) return { label: "Connecting…", detail: "" };
  const use = `can use ${status.tools.length} tools as you, while this page is open.`;
  if (agents.paired === 0) return { label: "No agent paired", detail: `An agent that you pair ${use}` };
  const paired = agents.paired === 1 ? "1 agent" : `${agents.paired} agents`;
  if (agents.active) return { label: `${paired} paired`, detail: `${paired} ${use}`, tone: "good" };
  return { label: `${paired} in another tab`, detail: "Calls go to the tab that connected last." };
}

/** @param {LivePage} page */
function showStatus(page) {
  const { label, detail, tone = "" } = describe(page);
  const tag = find("#agent-state");
  tag.textContent = label;
  tag.dataset.tone = tone;
  tag.hidden = false;
  fill(find("#agent"), { detail }).dataset.state = page.status.state;
  find("#pairing-buttons").toggleAttribute("disabled", page.status.state !== "ready");
}

/** @param {number} paired */
function noteNewAgent(paired) {
  if (paired > (lastPaired ?? paired)) {
    hideCode();
    note("An agent was paired");
  }
  lastPaired = paired;
}

/** @param {import("../../../sdk/page/toolcell-page.js").Pairing} pairing */
function showCode({ code, command, expires }) {
  const panel = fill(find("#pairing"), { code, command, expires: clock(expires) });
  panel.hidden = false;
  panel.scrollIntoView({ block: "nearest" });
  clearTimeout(codeTimer);
  codeTimer = setTimeout(hideCode, Math.max(new Date(expires).getTime() - Date.now(), 60_000));
}

function hideCode() {
  find("#pairing").hidden = true;
}
