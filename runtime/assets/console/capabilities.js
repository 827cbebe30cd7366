// Capabilities: what each may touch, its switch, and the terms of its tools.

import { ask, reasonOf } from "./api.js";
import { absent, button, el, fill, heading, identifier, notify, prose, tag } from "./dom.js";
import { counted } from "./format.js";
import { search, singleClicks } from "./forms.js";
import { List, table } from "./lists.js";
import { reachView } from "./reach.js";
import { editTerms } from "./terms.js";
import { spell } from "./text.js";

/**
 * @typedef {object} Tool
 * @property {string} name As it is served.
 * @property {string} own_name
 * @property {string | null} title
 * @property {string} description
 * @property {string} kind
 * @property {boolean} destructive
 * @property {boolean} approval
 * @property {number} price
 * @property {string | null} entitlement
 * @property {string | null} access Null in a row whose capability says the same of all its tools.
 * @property {boolean} public
 * @property {object | null} input_schema Null if the tool cannot be tried.
 * @property {string} input_schema_text
 *
 * @typedef {object} Capability
 * @property {string} name
 * @property {string} description
 * @property {"serving" | "disabled" | "broken"} state
 * @property {string[]} problems
 * @property {keyof typeof CONFINEMENTS | null} confinement
 * @property {string[]} not_enforced
 * @property {string | null} digest
 * @property {string[]} grants
 * @property {import("./reach.js").Grant[]} revocable
 * @property {import("./reach.js").Denial[]} denials
 * @property {string | null} access Null if its tools differ.
 * @property {Tool[]} tools
 *
 * @typedef {import("./console.js").Refresh} Refresh
 */

const STATES = /** @type {const} */ ({
  serving: ["Serving", "good"],
  disabled: ["Disabled", ""],
  broken: ["Broken", "danger"],
});
const CONFINEMENTS = /** @type {const} */ ({
  component: ["Sandboxed component", ""],
  confined: ["Confined process", ""],
  unconfined: ["Unconfined process, not sandboxed", "warning"],
  remote: ["Remote server, not sandboxed", "warning"],
  page: ["Web page, not sandboxed", "warning"],
});

/** @param {Tool} tool */
export function traitsOf(tool) {
  return [
    tag(tool.kind, "kind"),
    tool.destructive && tag("Destructive", "danger"),
    tool.approval && tag("Needs approval", "warning"),
    tool.public && tag("Public", "warning"),
  ];
}

/**
 * @param {string} route
 * @param {Refresh} refresh
 * @returns {import("./lists.js").Column<Tool>[]}
 */
function toolColumns(route, refresh) {
  return [
    {
      title: "Tool",
      cell: (tool) => [
        el("div", "tags", identifier(tool.name), tool.title && el("bdi", "muted", tool.title), ...traitsOf(tool)),
        prose(tool.description),
        tool.access && el("p", "callers", el("span", "muted", "Who may call it: "), tool.access),
      ],
    },
    { title: "Price", rem: 7, cell: ({ price }) => (price ? counted(price, "credit") : absent("Free")) },
    { title: "Entitlement", rem: 8, cell: ({ entitlement }) => (entitlement ? tag(entitlement) : absent()) },
    {
      title: "Actions",
      untitled: true,
      rem: 10.5,
      cell: ({ name, input_schema }, latest) => {
        const tryIt = () => (location.hash = String(new URLSearchParams({ page: "try", tool: name })));
        const edit = () => editTerms(route, latest, refresh);
        return el("div", "buttons", input_schema && button("Try", tryIt, "small", name), button("Edit terms", edit, "small", name));
      },
    },
  ];
}

/**
 * @param {string} name
 * @param {Refresh} refresh
 * @returns {import("./lists.js").View<Capability>}
 */
function capabilityView(name, refresh) {
  const route = `capabilities/${encodeURIComponent(name)}`;
  const [tags, about] = [el("div", "tags state"), el("div", "about")];
  const reach = reachView({ name, route, refresh });
  const toggle = el("button", { className: "switch", role: "switch", ariaLabel: `Enable ${spell(name)}` });
  const tools = table({ label: `Tools of ${spell(name)}`, key: (tool) => tool.name, columns: toolColumns(route, refresh), step: 25 });
  const header = el("header", "", el("h2", "", name), tags, singleClicks(toggle));
  const body = el("div", "padded", about, reach.element);

  toggle.onclick = async () => {
    if (toggle.ariaDisabled) return;
    toggle.ariaDisabled = "true";
    await ask(route, { enabled: toggle.ariaChecked !== "true" }).catch((error) => notify(reasonOf(error)));
    await refresh();
    toggle.ariaDisabled = null;
  };

  return {
    element: el("article", { className: "panel capability", ariaLabel: spell(name) }, header, body, tools.element),
    update(capability) {
      const { state, confinement, digest, description, problems } = capability;
      toggle.ariaChecked = String(state !== "disabled");
      fill(
        tags,
        tag(STATES[state][0], STATES[state][1]),
        confinement && tag(CONFINEMENTS[confinement][0], CONFINEMENTS[confinement][1]),
        digest && el("span", { className: "name muted", title: `SHA-256 ${spell(digest)}` }, digest.slice(0, 12)),
      );
      fill(
        about,
        prose(description),
        ...problems.map((problem) => prose(problem, "callout danger")),
        state === "disabled" && !description && prose("Its tools are not served."),
      );
      reach.update(capability);
      reach.element.hidden = tools.element.hidden = state !== "serving";
      const rows = capability.access ? capability.tools.map((tool) => ({ ...tool, access: null })) : capability.tools;
      tools.show(rows, "It has no tools at the moment.");
    },
  };
}

/**
 * @param {Refresh} refresh
 * @returns {import("./console.js").Page}
 */
export function capabilitiesPage(refresh) {
  /** @type {Capability[]} */
  let all = [];
  const [cards, nothing] = [el("div"), el("p", "panel nothing", "Loading…")];
  const filter = search("Find a capability or tool", draw);
  /** @type {List<Capability>} */
  const list = new List(cards, { key: ({ name }) => name, view: ({ name }) => capabilityView(name, refresh), step: 20 });

  function draw() {
    const found = all.flatMap((capability) => {
      if (filter.matches(capability.name)) return [capability];
      const tools = capability.tools.filter((tool) => filter.matches(tool.name, tool.title, tool.description));
      return tools.length ? [{ ...capability, tools }] : [];
    });
    list.show(found);
    nothing.hidden = found.length > 0;
    fill(nothing, all.length ? "Nothing matches." : "There are no capabilities yet. Add one with “toolcell add builtin:text”.");
  }

  const lead = "What agents can call, and what each may touch. Changes are written to policy.toml and apply at once.";
  return {
    element: el("section", "", heading("Capabilities", lead, filter.element), cards, nothing, list.more),
    path: () => "capabilities",
    pollMs: 5000,
    show({ capabilities }) {
      all = capabilities;
      draw();
    },
  };
}
