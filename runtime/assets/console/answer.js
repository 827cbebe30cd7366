// The panel that makes a tried call and shows its answer.

import { ask, reasonOf } from "./api.js";
import { button, el, fill, identifier, output, panel, prose, tag } from "./dom.js";
import { latency, second } from "./format.js";

/**
 * @typedef {{ name: string, arguments: string, account: string, tenant?: string, scopes: string[] }} Call
 * @typedef {{ type: string, mimeType?: string, data?: string, text?: string }} Block
 *
 * @typedef {object} Answer
 * @property {number} duration_ms
 * @property {string} [result]
 * @property {Block[]} [content]
 * @property {{ code: string, message: string, tool_code?: string, approval_id?: string }} [error]
 * @property {string} [hidden]
 */

/** Formats that hold only pixels. SVG is a document, and is shown as text. */
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** @param {Block} block */
function blockView(block) {
  if (block.type === "image" && PICTURES.includes(block.mimeType ?? "")) {
    return el("div", "", el("img", { src: `data:${block.mimeType};base64,${block.data}`, alt: "An image that the tool returned" }));
  }
  return output("Content block", block.type === "text" ? (block.text ?? "") : JSON.stringify(block, null, 2));
}

/** @param {Answer} answer */
function successView({ result = "", content = [] }) {
  const blocks = content.filter(({ type, text }) => type !== "text" || !result.includes(text ?? ""));
  return [output("Result", result), ...blocks.map(blockView)];
}

/**
 * Names a call, which the form may have moved on from.
 * @param {Call} call
 */
function captionOf({ name, account, tenant, arguments: json }) {
  const who = [identifier(account), tenant && " of ", tenant && identifier(tenant)];
  const summary = el("summary", "", identifier(name), " as ", ...who, `, ${second(new Date().toISOString())}`);
  return el("details", "", summary, output("What was sent", json));
}

/**
 * Makes one call at a time, and shows the latest answer.
 * @param {(name: string | null) => void} onRunning Told which tool runs, and when none does any more.
 */
export function answerPanel(onRunning) {
  const status = el("div", { className: "tags", role: "status" });
  const caption = el("div", { className: "caption", hidden: true });
  const body = el("div", "fields", el("p", "nothing", "Run a tool to see what an agent would get."));
  /** @type {AbortController | null} */
  let running = null;
  /** The call that reads the outcome, while one waits for approval. @type {Call | null} */
  let followUp = null;
  const stop = button("Stop waiting", () => running?.abort(), "small");
  const check = button("Check the outcome", checkOutcome, "small");

  /**
   * @param {Call} call
   * @param {Answer} answer
   */
  function viewOf(call, answer) {
    const { error, hidden } = answer;
    const took = el("span", "hint", latency(answer.duration_ms));
    followUp = null;
    if (!error) {
      fill(status, took, tag("Succeeded", "good"));
      return successView(answer);
    }
    if (error.code === "pending_approval" && error.approval_id) {
      followUp = { ...call, name: "toolcell_approval_status", arguments: JSON.stringify({ approval_id: error.approval_id }) };
      fill(status, tag("Waits for approval", "warning"));
      const link = el("a", { href: `#${new URLSearchParams({ approval: error.approval_id })}` }, "Review it in Approvals");
      return [prose("This call does not run until a person approves it.", "callout"), el("div", "buttons", link, check)];
    }
    fill(status, took, tag(error.code, "danger"), error.tool_code && tag(error.tool_code));
    return [prose(error.message, "callout danger"), prose(hidden && `Hidden from this caller: ${hidden}`, "callout")];
  }

  /** @param {Call} call */
  async function run(call) {
    if (running) return;
    const { signal } = (running = new AbortController());
    onRunning(call.name);
    fill(status, tag("Running…"));
    if (call !== followUp) {
      followUp = null;
      caption.hidden = false;
      caption.replaceChildren(captionOf(call));
      fill(body, el("div", "nothing", stop));
      caption.scrollIntoView({ block: "nearest" });
    }
    try {
      fill(body, ...viewOf(call, await ask("call", call, signal)));
    } catch (error) {
      fill(status, tag("No result", "warning"));
      const reason = signal.aborted ? "You stopped waiting. The audit log tells how the call ended." : reasonOf(error);
      fill(body, prose(reason, "callout"), followUp && el("div", "buttons", check));
    } finally {
      running = null;
      onRunning(null);
    }
  }

  function checkOutcome() {
    if (followUp) run(followUp);
  }

  return { element: panel("Answer", el("div", "padded answer", caption, body), status), run, checkOutcome };
}
