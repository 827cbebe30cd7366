// What a capability may touch, who may call it, and what it was denied.

import { ask } from "./api.js";
import { button, el, fill, identifier, prose } from "./dom.js";
import { second } from "./format.js";
import { openDialog } from "./forms.js";
import { List } from "./lists.js";

/**
 * @typedef {{ id: string, text: string }} Grant
 * @typedef {{ time: string, tool: string | null, action: string, target: string, allow: string | null }} Denial
 *
 * @typedef {object} Owner The capability that grants and denials belong to.
 * @property {string} name
 * @property {string} route
 * @property {import("./console.js").Refresh} refresh
 */

const UNASKED = "It can then send that host anything that it has been given, private data too, without asking.";
const CONSEQUENCE = "This edits policy.toml, which voids this capability’s calls that wait for approval.";

/**
 * @param {Owner} owner
 * @param {Grant} grant
 */
function revoke({ name, route, refresh }, { id, text }) {
  const content = [el("p", "", identifier(name), " loses this grant:"), prose(text, "callout"), el("p", "hint", CONSEQUENCE)];
  const run = () => ask(route, { revoke: id });
  openDialog("Revoke this grant?", content, { label: "Revoke", grave: true, run, done: refresh });
}

/**
 * @param {Owner} owner
 * @param {string} url
 */
function allow({ name, route, refresh }, url) {
  const what = el("p", "", identifier(name), " may then send GET, HEAD and POST requests to this address, until you revoke the grant:");
  const run = () => ask(route, { allow: url });
  openDialog("Allow this host?", [what, prose(url, "callout"), el("p", "hint", `${UNASKED} ${CONSEQUENCE}`)], { label: "Allow", run, done: refresh });
}

/**
 * A list whose entries are made anew only when they change.
 * @template Item
 * @param {number} step
 * @param {(item: Item) => import("./dom.js").Child[]} content
 */
function entries(step, content) {
  const element = el("ul", "entries");
  /** @param {Item} item */
  const view = (item) => ({ element: el("li", "", ...content(item)), update() {} });
  return { element, list: new List(element, { key: (item) => JSON.stringify(item), view, step }) };
}

/**
 * @param {Owner} owner
 * @returns {import("./lists.js").View<import("./capabilities.js").Capability>}
 */
export function reachView(owner) {
  const grants = entries(20, (/** @type {Grant} */ grant) => [
    el("div", "", grant.text),
    button("Revoke", () => revoke(owner, grant), "small reject", grant.text),
  ]);
  const denied = entries(5, (/** @type {Denial} */ { time, tool, action, target, allow: url }) => [
    el("div", "", el("p", "target", identifier(action), " ", identifier(target)), el("p", "hint", second(time), tool && " · ", tool)),
    url && button("Allow", () => allow(owner, url), "small", url),
  ]);
  const [sentences, callers] = [el("ul", "entries"), el("p")];
  const denials = el("section", "denials", el("h3", "", "Latest denials"), denied.element, denied.list.more);
  return {
    element: el(
      "div",
      "terms",
      el("section", "", el("h3", "", "What it may touch"), grants.element, grants.list.more, sentences),
      el("section", "", el("h3", "", "Who may call it"), callers),
      denials,
    ),
    update(capability) {
      const { revocable, not_enforced, access, tools } = capability;
      const gaps = not_enforced.map((gap) => el("li", "callout", `On this machine, ${gap}.`));
      grants.list.show(revocable);
      fill(sentences, ...(revocable.length ? [] : capability.grants).map((sentence) => el("li", "", el("div", "", sentence))), ...gaps);
      fill(callers, access ?? (tools.length ? "It differs by tool. Each says so below." : "It has no tools to call."));
      denied.list.show(capability.denials);
      denials.hidden = capability.denials.length === 0;
    },
  };
}
