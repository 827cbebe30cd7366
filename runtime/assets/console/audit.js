// The audit log, newest first. It is not polled, so that rows hold still while they are read.

import { request } from "./api.js";
import { absent, button, callerOf, el, heading, identifier, notify, output, prose, tag } from "./dom.js";
import { latency, second } from "./format.js";
import { field, input, openDialog } from "./forms.js";
import { table } from "./lists.js";
import { spell } from "./text.js";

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
 * @property {string} [actor]
 * @property {string} [arguments]
 * @property {number} [duration_us]
 * @property {{ action: string, target: string, granted: boolean }[]} [accesses]
 *
 * @typedef {{ records: Entry[], next: number | null }} Listing `next` is null once the whole log has been searched.
 */

const DENIALS_IN_A_ROW = 3;
/** A date is the whole of that day where the reader is, as the times in the table are. */
const DAY_EDGES = { since: "00:00", until: "24:00" };
const [FIRST_DAY, LAST_DAY] = ["2000-01-01", "2999-12-31"];

/** @param {Entry} record */
function subjectOf({ event, tool, summary, reason, approver, actor, accesses = [] }) {
  const person = approver ?? actor;
  const denied = accesses.filter(({ granted }) => !granted);
  const happening = event.charAt(0).toUpperCase() + event.slice(1).replaceAll("_", " ");
  return [
    el("div", "tags", event !== "call" && el("span", "", happening), tool && identifier(tool), person && absent(`by ${person}`)),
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
  { title: "What", wide: true, cell: subjectOf },
  { title: "Status", rem: 11.5, wide: true, cell: outcomeOf },
  { title: "Account", rem: 8.5, cell: callerOf },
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
 * The form that narrows the log. Its values have the names that they have in the page's address.
 * @param {() => void} search
 */
function filterForm(search) {
  const submit = () => element.requestSubmit();
  const any = () => input({ placeholder: "Any" });
  const date = () => input({ type: "date", min: FIRST_DAY, max: LAST_DAY, oninput: orderDates });
  const status = el("select", "", el("option", { value: "" }, "Any"));
  const boxes = { tool: any(), account: any(), tenant: any(), status, since: date(), until: date() };
  const denied = input({ type: "checkbox", onchange: submit });
  const element = el(
    "form",
    "filters",
    field("Tool", boxes.tool),
    field("Account", boxes.account),
    field("Tenant", boxes.tenant),
    field("Status", boxes.status),
    field("From", boxes.since),
    field("To", boxes.until),
    el("label", "check", denied, "Denied only"),
    el("button", "primary", "Search"),
  );
  element.onsubmit = (event) => {
    event.preventDefault();
    search();
  };

  function orderDates() {
    boxes.until.min = boxes.since.value || FIRST_DAY;
  }

  /** @param {string[]} statuses */
  function offer(statuses) {
    const offered = [...status.options].map(({ value }) => value);
    status.append(...statuses.filter((value) => !offered.includes(value)).map((value) => el("option", { value }, spell(value))));
  }

  return {
    element,
    offer,
    names: [...Object.keys(boxes), "denied"],
    read() {
      const filled = Object.entries(boxes).map(([name, box]) => [name, box.value.trim()]);
      const filters = new URLSearchParams(filled.filter(([, value]) => value));
      if (denied.checked) filters.set("denied", "true");
      return filters;
    },
    /** @param {URLSearchParams} filters */
    write(filters) {
      offer(filters.getAll("status"));
      for (const [name, box] of Object.entries(boxes)) box.value = filters.get(name) ?? "";
      denied.checked = filters.get("denied") === "true";
      orderDates();
    },
  };
}

/**
 * The route that gives the newest records that match.
 * @param {URLSearchParams} filters
 */
function routeFor(filters) {
  const query = new URLSearchParams(filters);
  for (const [name, time] of Object.entries(DAY_EDGES)) {
    const day = filters.get(name);
    // What is no date is left for the server to refuse.
    if (day) query.set(name, new Date(`${day}T${time}`).toJSON() ?? day);
  }
  return `audit?${query}`;
}

/**
 * @param {import("./console.js").Refresh} refresh
 * @returns {import("./console.js").Page}
 */
export function auditPage(refresh) {
  /** The filters in force, which the form may have moved on from. */
  let filters = new URLSearchParams();
  /** Null until those filters have an answer. @type {Listing | null} */
  let listing = null;

  const form = filterForm(() => {
    applyFilters();
    history.replaceState(null, "", `#${new URLSearchParams([["page", "audit"], ...filters])}`);
    refresh();
  });
  const rows = table({ label: "Records", key: ({ seq }) => String(seq), columns: COLUMNS, step: Infinity });
  const older = Object.assign(button("Look further back", readOlder, "further"), { hidden: true });

  function applyFilters() {
    const wanted = form.read();
    if (String(wanted) === String(filters)) return;
    filters = wanted;
    listing = null;
    older.hidden = true;
    rows.show([], "Searching…");
  }

  /** @param {Listing} found */
  function showListing(found) {
    listing = found;
    rows.show(found.records, found.next === null ? "No record matches." : "None of the latest records matches.");
    older.hidden = found.next === null;
  }

  /** Reads on until a record matches or the log ends, since one request searches only a part of it. */
  async function readOlder() {
    if (!listing) return;
    const from = listing;
    const { status, body } = await request(`${routeFor(filters)}&before=${from.next}`);
    if (listing !== from) return;
    if (status !== 200 || !body) return notify(body?.error?.message ?? "Toolcell did not answer, so older records were not searched.");
    showListing({ records: [...from.records, ...body.records], next: body.next });
    goOnAfter(body);
  }

  /** @param {Listing} answer */
  function goOnAfter({ records, next }) {
    if (records.length === 0 && next !== null && older.isConnected) readOlder();
  }

  const lead = "Every call, refusal and decision, newest first. Filters match exactly.";
  const records = el("div", "panel", form.element, rows.element, older);
  return {
    element: el("section", "audit", heading("Audit log", lead, button("Refresh", refresh)), records),
    path: () => routeFor(filters),
    /** @param {Listing & { statuses: string[] }} answer */
    show(answer) {
      form.offer(answer.statuses);
      showListing(answer);
      goOnAfter(answer);
    },
    enter(address) {
      if (!form.names.some((name) => address.has(name))) return;
      form.write(address);
      applyFilters();
    },
  };
}
