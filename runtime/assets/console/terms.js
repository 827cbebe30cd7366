// The dialog that edits a tool's price and entitlement.

import { ask, reasonOf, Refusal } from "./api.js";
import { el } from "./dom.js";
import { counted } from "./format.js";
import { field, input, openDialog } from "./forms.js";

/**
 * @typedef {import("./capabilities.js").Tool} Tool
 * @typedef {"price" | "entitlement"} Term
 */

/** @type {Term[]} */
const TERMS = ["price", "entitlement"];

/**
 * @param {Tool} tool
 * @param {Term} term
 */
function inWords({ price, entitlement }, term) {
  if (term === "price") return `The price is now ${counted(price, "credit")}.`;
  return entitlement ? `The entitlement is now “${entitlement}”.` : "It now needs no entitlement.";
}

/**
 * Sends only the terms that were edited, each with the value that it replaces.
 * @param {string} route
 * @param {() => Tool} latest
 * @param {import("./console.js").Refresh} refresh
 */
export function editTerms(route, latest, refresh) {
  let seen = latest();
  const boxes = { price: input({ type: "number", min: "0", required: true }), entitlement: input({ placeholder: "None" }) };
  /** @param {Term} term */
  const showSeen = (term) => (boxes[term].value = String(seen[term] ?? ""));
  const typed = () => ({ price: boxes.price.valueAsNumber, entitlement: boxes.entitlement.value.trim() || null });
  const edited = () => TERMS.filter((term) => typed()[term] !== seen[term]);
  /** @param {Pick<Tool, Term>} terms */
  const editedOf = (terms) => Object.fromEntries(edited().map((term) => [term, terms[term]]));

  /**
   * Tells what the tool's terms have become, so that saving again replaces values that the person has seen.
   * @param {string} reason
   */
  async function catchUp(reason) {
    await refresh();
    const [mine, before] = [edited(), seen];
    seen = latest();
    TERMS.filter((term) => !mine.includes(term)).forEach(showSeen);
    // The edit was made and its answer lost, or someone else made the same one.
    if (mine.length > 0 && edited().length === 0) return;
    const news = edited().filter((term) => seen[term] !== before[term]).map((term) => inWords(seen, term));
    if (news.length === 0) throw new Refusal(reason);
    throw new Refusal(`Someone else has changed this tool. ${news.join(" ")} Save again to replace that.`);
  }

  async function run() {
    if (edited().length === 0) return;
    await ask(route, { tool: seen.own_name, ...editedOf(typed()), was: editedOf(seen) }).catch((error) => catchUp(reasonOf(error)));
  }

  TERMS.forEach(showSeen);
  const content = [
    field("Price", boxes.price, "Credits for each successful call. 0 is free."),
    field("Entitlement", boxes.entitlement, "Only accounts that hold it can call the tool."),
    el("p", "hint", "Saving edits policy.toml, which voids this capability’s calls that wait for approval."),
  ];
  openDialog(`Terms of ${seen.name}`, content, { label: "Save", run, done: refresh });
}
