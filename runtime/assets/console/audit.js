// The audit log, newest first. It is not polled, so that rows hold still while they are read.

import { ask, reasonOf } from "./api.js";
import { absent, button, callerOf, el, heading, identifier, notify, output, prose, tag } from "./dom.js";
import { latency, second } from "./format.js";
import { field, input, openDialog } from "./forms.js";
import { table } from "./lists.js";

/**
 * The fields that the table reads. A record's dialog shows all that it has.
 * @typedef {object} Entry
 * @property {number} seq
 * @property {string} time
 * @property {string} event
 * @property {string} [account]
 * @property {string} [tenant]
 * @property {string} [tool]
 * @property {string} [decision]
 * @property {string} [status]
 * @property {string} [reason]
 * @property {string} [summary]
 * @property {string} [approver]
 * @property {string} [arguments]
 * @property {number} [duration_us]
 * @property {{ action: string, target: string, granted: boolean }[]} [accesses]
 *
 * @typedef {{ records: Entry[], next: number | null }} Listing
 */

const DENIALS_IN_A_ROW = 3;

/** @param {Entry} record */
function subjectOf({ event, tool, summary, reason, approver, accesses = [] }) {
  const denied = accesses.filter(({ granted }) => !granted);
  const happening = event.charAt(0).toUpperCase() + event.slice(1).replaceAll("_", " ");
  return [
    el("div", "tags", event !== "call" && el("span", "", happening), tool && identifier(tool), approver && absent(`by ${approver}`)),
    prose(summary),
    prose(reason),
    ...denied.slice(0, DENIALS_IN_A_ROW).map(({ action, target }) => el("p", "denial", `Denied: ${action} `, identifier(target))),
    denied.length > DENIALS_IN_A_ROW && el("p", "denial", `and ${denied.length - DENIALS_IN_A_ROW} more`),
  ];
}

/** @param {Entry} record */
function outcomeOf({ status, decision }) {
  if (!status) return absent();
  const tone = status === "ok" ? "good" : decision === "pending" ? "warning" : "danger";
  return el("div", "tags", tag(status, tone), (decision === "refused" || decision === "replayed") && el("span", "hint", decision));
}

/** @param {Entry} record */
function openRecord({ arguments: given, accesses = [], ...rest }) {
  const facts = Object.entries(rest).flatMap(([name, value]) => [
    el("dt", "", name),
    el("dd", "name", typeof value === "string" ? value : JSON.stringify(value)),
  ]);
  const touched = accesses.flatMap(({ action, target, granted }) => [
    el("dt", "", granted ? tag("Granted", "good") : tag("Denied", "danger")),
    el("dd", "name", `${action} ${target}`),
  ]);
  openDialog(`Record ${rest.seq}`, [
    el("dl", "record", ...facts),
    ...(touched.length ? [el("h3", "", "Accesses"), el("dl", "record", ...touched)] : []),
    ...(given ? [el("h3", "", "Arguments"), output("Arguments", given)] : []),
  ]);
}

/** @type {import("./lists.js").Column<Entry>[]} */
const COLUMNS = [
  { title: "Time", rem: 11.5, cell: ({ time }) => absent(second(time)) },
  { title: "What", cell: subjectOf },
  { title: "Account", rem: 8.5, cell: callerOf },
  { title: "Status", rem: 9.5, cell: outcomeOf },
  { title: "Took", rem: 5.5, end: true, cell: ({ duration_us }) => absent(latency(duration_us === undefined ? null : duration_us / 1000)) },
  {
    title: "Actions",
    untitled: true,
    rem: 6.25,
    end: true,
    cell: (record) => button("Details", () => openRecord(record), "small", `record ${record.seq}`),
  },
];

/**
 * @param {import("./console.js").Refresh} refresh
 * @returns {import("./console.js").Page}
 */
export function auditPage(refresh) {
  /** The filters in force, which the boxes may have moved on from. */
  let query = new URLSearchParams();
  /** @type {Listing} */
  let listing = { records: [], next: null };

  const any = () => input({ placeholder: "Any" });
  const boxes = { tool: any(), account: any(), tenant: any(), status: input({ placeholder: "ok, or an error code" }) };
  const denied = input({ type: "checkbox", onchange: () => form.requestSubmit() });
  const form = el(
    "form",
    "filters",
    field("Tool", boxes.tool),
    field("Account", boxes.account),
    field("Tenant", boxes.tenant),
    field("Status", boxes.status),
    el("label", "check", denied, "Denied only"),
    el("button", "primary", "Search"),
  );
  const rows = table({ label: "Records", key: ({ seq }) => String(seq), columns: COLUMNS, step: Infinity });
  const older = Object.assign(button("Look further back", readOlder, "further"), { hidden: true });

  function readBoxes() {
    const filled = Object.entries(boxes).map(([name, box]) => [name, box.value.trim()]);
    query = new URLSearchParams(filled.filter(([, value]) => value));
    if (denied.checked) query.set("denied", "true");
    older.hidden = true;
  }

  /** @param {Listing} next */
  function show(next) {
    listing = next;
    rows.show(listing.records, listing.next === null ? "No record matches." : "None of the latest records matches.");
    older.hidden = listing.next === null;
  }

  async function readOlder() {
    const from = listing;
    try {
      const { records, next } = await ask(`audit?${new URLSearchParams([...query, ["before", String(from.next)]])}`);
      if (listing === from) show({ records: [...from.records, ...records], next });
    } catch (error) {
      notify(reasonOf(error));
    }
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    readBoxes();
    history.replaceState(null, "", `#${new URLSearchParams([["page", "audit"], ...query])}`);
    refresh();
  };

  const lead = "Every call, refusal and decision, newest first. Filters match exactly.";
  return {
    element: el("section", "", heading("Audit log", lead, button("Refresh", refresh)), el("div", "panel", form, rows.element, older)),
    path: () => `audit?${query}`,
    show,
    enter(address) {
      if (![...Object.keys(boxes), "denied"].some((name) => address.has(name))) return;
      for (const [name, box] of Object.entries(boxes)) box.value = address.get(name) ?? "";
      denied.checked = address.get("denied") === "true";
      readBoxes();
    },
  };
}
