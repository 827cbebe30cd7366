// Calls a tool through the whole gate, as any caller.

import { answerPanel } from "./answer.js";
import { traitsOf } from "./capabilities.js";
import { el, fill, heading, panel, prose, tag } from "./dom.js";
import { counted } from "./format.js";
import { field, input, namesIn, segments, singleClicks } from "./forms.js";
import { jsonBox, schemaForm } from "./schema-form.js";
import { spell } from "./text.js";

/** @typedef {import("./capabilities.js").Tool} Tool */

const REAL_CALL = "A real call: it takes effect, and is charged and audited.";

/**
 * What has been typed for one tool, in the form and as JSON.
 * @param {string} schema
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
  const [note, run] = [el("p", "hint", REAL_CALL), el("button", "primary", "Run")];
  const answer = answerPanel((running) => {
    run.ariaDisabled = running && "true";
    fill(note, running ? `${running} is still running. Wait for it, or stop waiting.` : REAL_CALL);
  });
  const form = el(
    "form",
    "padded",
    field("Tool", picker),
    about,
    editor,
    el("div", "rule", el("h3", "", "Call as")),
    el("div", "caller", field("Account", account), field("Tenant", tenant), field("Scopes", scopes)),
    el("div", "buttons", note, run),
  );

  function choose() {
    const tool = tools.get(picker.value);
    if (!tool?.input_schema) {
      draft = undefined;
      fill(about, prose(wanted ? `${wanted} is not served, or cannot be tried here.` : ""));
      return editor.replaceChildren();
    }
    const key = JSON.stringify([tool.name, tool.input_schema_text]);
    draft = drafts.get(key) ?? draftFor(tool.input_schema_text);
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
    if (!event.repeat) form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!draft) return;
    const caller = { account: account.value.trim() || "local", tenant: tenant.value.trim() || undefined, scopes: namesIn(scopes) };
    answer.run({ name: picker.value, arguments: draft.json(), ...caller });
  };

  const lead = "Call a tool as any account. The call passes the same access rules, limits and approvals as an agent’s.";
  return {
    element: el("section", "", heading("Try a tool", lead), singleClicks(el("div", "bench", panel("Call", form), answer.element))),
    path: () => "capabilities",
    pollMs: 5000,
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
      if (picker.value !== wanted) picker.value = wanted;
      if (picker.selectedIndex < 0) picker.selectedIndex = 0;
      choose();
    },
  };
}
