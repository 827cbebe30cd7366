// Calls a tool through the whole gate, as any caller.

import { ask, reasonOf } from "./api.js";
import { traitsOf } from "./capabilities.js";
import { button, el, fill, heading, output, panel, prose, tag } from "./dom.js";
import { counted, latency } from "./format.js";
import { field, input, namesIn, segments } from "./forms.js";
import { jsonBox, schemaForm } from "./schema-form.js";
import { spell } from "./text.js";

/**
 * @typedef {import("./capabilities.js").Tool} Tool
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

/**
 * What has been typed for one tool, in the form and as JSON.
 * @param {import("./schema-form.js").Schema} schema
 */
function draftFor(schema) {
  const form = schemaForm(schema);
  const raw = jsonBox({ ariaLabel: "Arguments as JSON" });
  const editor = el("div", "fields", form.element);
  let copied = "";
  /** @param {number} mode */
  const choose = (mode) => {
    // JSON that was edited by hand is never overwritten.
    if (raw.value === copied || !raw.value.trim()) raw.value = copied = form.json();
    editor.replaceChildren(mode ? raw : form.element);
  };
  const modes = el("div", "rule", el("h3", "", "Arguments"), segments("Editor", ["Form", "JSON"], choose));
  return {
    element: el("div", "fields", modes, editor),
    json: () => (editor.contains(raw) ? raw.value.trim() || "{}" : form.json()),
  };
}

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

/** The panel that makes calls and shows the latest answer. */
function answerPanel() {
  const status = el("div", { className: "tags", role: "status" });
  const body = el("div", "padded answer", el("p", "nothing", "Run a tool to see what an agent would get."));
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
    fill(status, tag("Running…"));
    if (call !== followUp) {
      followUp = null;
      fill(body, el("div", "nothing", stop));
    }
    try {
      fill(body, ...viewOf(call, await ask("call", call, signal)));
    } catch (error) {
      fill(status, tag("No result", "warning"));
      const reason = signal.aborted ? "You stopped waiting. The audit log tells how the call ended." : reasonOf(error);
      fill(body, prose(reason, "callout"), followUp && el("div", "buttons", check));
    } finally {
      running = null;
    }
  }

  function checkOutcome() {
    if (followUp) run(followUp);
  }

  return { element: panel("Answer", body, status), run, checkOutcome };
}

/** @returns {import("./console.js").Page} */
export function tryPage() {
  /** @type {Map<string, Tool>} */
  let tools = new Map();
  /** By tool and schema. @type {Map<string, ReturnType<typeof draftFor>>} */
  const drafts = new Map();
  /** @type {ReturnType<typeof draftFor> | undefined} */
  let draft;
  let wanted = "";

  const picker = el("select", { required: true });
  const [about, editor] = [el("div", "field"), el("div")];
  const [account, tenant, scopes] = [input({ placeholder: "local" }), input({ placeholder: "None" }), input({ placeholder: "read, write" })];
  const answer = answerPanel();
  const form = el(
    "form",
    "padded",
    field("Tool", picker),
    about,
    editor,
    el("div", "rule", el("h3", "", "Call as")),
    el("div", "caller", field("Account", account), field("Tenant", tenant), field("Scopes", scopes)),
    el("div", "buttons", el("p", "hint", "A real call: it takes effect, and is charged and audited."), el("button", "primary", "Run")),
  );

  function choose() {
    const tool = tools.get(picker.value);
    if (!tool?.input_schema) {
      draft = undefined;
      fill(about, prose(wanted ? `${wanted} is not served, or cannot be tried here.` : ""));
      return editor.replaceChildren();
    }
    const key = JSON.stringify([tool.name, tool.input_schema]);
    draft = drafts.get(key) ?? draftFor(tool.input_schema);
    drafts.set(key, draft);
    const terms = [tool.price > 0 && tag(counted(tool.price, "credit")), tool.entitlement && tag(`Needs ${tool.entitlement}`)];
    fill(about, el("div", "tags", tool.title && el("strong", "", tool.title), ...traitsOf(tool), ...terms), prose(tool.description));
    if (!editor.contains(draft.element)) editor.replaceChildren(draft.element);
  }

  picker.onchange = () => {
    wanted = picker.value;
    history.replaceState(null, "", `#${new URLSearchParams({ page: "try", tool: wanted })}`);
    choose();
  };
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!draft) return;
    const caller = { account: account.value.trim() || "local", tenant: tenant.value.trim() || undefined, scopes: namesIn(scopes) };
    answer.run({ name: picker.value, arguments: draft.json(), ...caller });
  };

  const lead = "Call a tool as any account. The call passes the same access rules, limits and approvals as an agent’s.";
  return {
    element: el("section", "", heading("Try a tool", lead), el("div", "bench", panel("Call", form), answer.element)),
    path: () => "capabilities",
    enter(address) {
      wanted = address.get("tool") ?? wanted;
      picker.value = wanted;
      if (tools.size) choose();
      answer.checkOutcome();
    },
    /** @param {{ capabilities: import("./capabilities.js").Capability[] }} listing */
    show({ capabilities }) {
      tools = new Map(capabilities.flatMap(({ tools }) => tools).map((tool) => [tool.name, tool]));
      const groups = capabilities.map(({ name, tools }) => {
        const options = tools.filter((tool) => tool.input_schema).map((tool) => new Option(spell(tool.name), tool.name));
        return options.length > 0 && el("optgroup", { label: spell(name) }, ...options);
      });
      fill(picker, new Option(groups.some(Boolean) ? "Choose a tool" : "No tool is served", ""), ...groups);
      picker.value = wanted;
      if (picker.selectedIndex < 0) picker.selectedIndex = 0;
      choose();
    },
  };
}
