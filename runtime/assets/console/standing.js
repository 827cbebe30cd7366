// Standing approvals: making one along with a decision, and the list in which they are revoked.

import { request } from "./api.js";
import { button, el, fill, find, identifier, notify, say } from "./dom.js";
import { duration, minute, secondsUntil } from "./format.js";
import { List } from "./lists.js";
import { spell } from "./text.js";

/**
 * @typedef {object} Standing
 * @property {string} id
 * @property {string} account
 * @property {string | null} tenant
 * @property {string} capability
 * @property {string | null} tool Null for all of the capability's.
 * @property {string | null} folder
 * @property {string | null} host If it allows a host after private data, and no tool.
 * @property {string | null} workspace
 * @property {string | null} by
 * @property {string} expires
 */

/**
 * @param {string} label
 * @param {string[][]} choices Each a value and its words.
 */
function select(label, choices) {
  return el("select", { ariaLabel: label }, ...choices.map(([value, words = ""]) => el("option", { value, text: spell(words) })));
}

/**
 * The control on a card. `chosen` gives the decision's `standing`, if it is turned on.
 * @param {import("./card.js").Approval} approval
 */
export function standingOffer({ account, tool, capability, preview }) {
  const folders = preview?.folders ?? [];
  const on = el("input", { type: "checkbox" });
  const tools = select("Which tools", [["this", "this tool"], ...(capability ? [["all", `every tool of ${capability}`]] : [])]);
  const lasting = select("For how long", [["hour", "for an hour"], ["day", "for a day"]]);
  const where = select("Where", [...folders.map((folder, index) => [String(index), `in ${folder}`]), ["", "anywhere it may write"]]);
  const folder = () => folders[where.selectedIndex];
  // A select cuts off a long name, so the choice is also spelt out.
  const meaning = el("p", "meaning");
  const terms = el("div", { className: "scope", hidden: true }, tools, lasting, folders.length > 0 && where, meaning);

  function explain() {
    const [within, all] = [folder(), tools.value === "all"];
    const called = [all && "every tool of ", identifier(all ? (capability ?? "") : tool)];
    const limit = within ? ["as long as all of a call’s changes are in ", identifier(within)] : ["with any arguments"];
    const time = lasting.value === "day" ? "a day" : "an hour";
    fill(meaning, `For ${time}, `, identifier(account), " may call ", ...called, " without asking, ", ...limit, ". Calls that already wait still need a decision.");
    terms.hidden = !on.checked;
  }

  return {
    element: el("div", { className: "offer", onchange: explain }, el("label", "check", on, "Also allow later calls"), terms),
    chosen: () => (on.checked ? { tools: tools.value, lasting: lasting.value, folder: folder() } : undefined),
  };
}

/** @param {Standing} standing */
function allowed({ capability, tool, folder, host }) {
  if (host) return [identifier(capability), " may send private data to ", identifier(host)];
  return [!tool && "Every tool of ", identifier(tool ?? capability), ...(folder ? [" in ", identifier(folder)] : [", with any arguments"])];
}

/** @param {Standing} standing */
function holder({ account, tenant, workspace, by }) {
  const part = (/** @type {string} */ words, /** @type {string | null} */ name) => (name ? [words, el("bdi", "", name)] : []);
  return [...part("For ", account), ...part(" of ", tenant), ...part(" · Workspace ", workspace), ...part(" · Allowed by ", by)];
}

/** @param {import("./console.js").Refresh} refresh */
export function standingList(refresh) {
  let now = "";

  /** @param {Standing} standing */
  function view(standing) {
    /** @param {MouseEvent} click */
    async function revoke(click) {
      // The second half of a double click lands on the row that has moved up.
      if (control.ariaDisabled || click.detail > 1) return;
      control.ariaDisabled = "true";
      const { status, body } = await request(`standing/${encodeURIComponent(standing.id)}/revoke`, {});
      if (status === 401) return;
      if (status !== 200 && status !== 404) {
        control.ariaDisabled = null;
        return notify(body?.error?.message ?? "Toolcell did not answer, so this may not have been revoked.");
      }
      notify(status === 200 ? "Revoked." : "That had already ended.");
      // Never a button: a second press of the key must not revoke the next one.
      if (document.activeElement === control) find("#page h1").focus({ preventScroll: true });
      await refresh();
    }

    const what = el("p", "", ...allowed(standing));
    const ends = el("time", { dateTime: standing.expires, title: minute(standing.expires) });
    const control = button("Revoke", revoke, "small reject", what.textContent);
    const element = el("li", "", el("div", "", what, el("p", "muted", ...holder(standing), " · ", ends)), control);
    element.dataset.id = standing.id;
    return { element, update: (/** @type {Standing} */ { expires }) => say(ends, `Ends in ${duration(secondsUntil(expires, now))}`) };
  }

  const rows = el("ul");
  const list = new List(rows, { key: ({ id }) => id, view, step: 50 });
  const title = "Standing approvals";
  const element = el("section", { className: "panel standing", ariaLabel: title, hidden: true }, el("header", "", el("h2", "", title)), rows, list.more);
  return {
    element,
    /**
     * @param {Standing[]} standing
     * @param {string} time The server's clock.
     */
    show(standing, time) {
      now = time;
      list.show(standing);
      element.hidden = standing.length === 0;
    },
  };
}
