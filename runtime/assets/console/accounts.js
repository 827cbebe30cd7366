// Accounts with their credits and entitlements, and the tokens that act as them.

import { ask } from "./api.js";
import { absent, button, callerOf, el, heading, identifier, panel, prose, say, tag } from "./dom.js";
import { clock, day, minute, number } from "./format.js";
import { field, input, namesIn, openDialog, search } from "./forms.js";
import { table } from "./lists.js";
import { spell } from "./text.js";

/**
 * @typedef {{ account: string, credits: number, entitlements: string[] }} Account
 *
 * @typedef {object} Token
 * @property {string} id
 * @property {string | null} label
 * @property {string} account
 * @property {string | null} tenant
 * @property {string[]} scopes
 * @property {"active" | "revoked" | "expired"} status
 * @property {string} created
 * @property {string | null} expires
 * @property {string | null} last_used
 * @property {string | null} page
 *
 * @typedef {import("./console.js").Refresh} Refresh
 */

const STATUSES = /** @type {const} */ ({ active: ["Active", "good"], revoked: ["Revoked", "danger"], expired: ["Expired", ""] });
const LIFETIMES = { "1d": "In a day", "7d": "In 7 days", "30d": "In 30 days", "90d": "In 90 days", "365d": "In a year", "": "Never" };

/** `crypto.randomUUID` is missing from pages that are neither HTTPS nor loopback. */
const randomId = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/**
 * @param {Refresh} refresh
 * @param {string} name
 */
function changeCredits(refresh, name = "") {
  const account = input({ required: true, value: name });
  const credits = input({ type: "number", required: true, autofocus: name !== "" });
  const content = [field("Account", account), field("Credits to add", credits, "A negative number takes credits away.")];
  /** An id for each change that was tried, so that trying it again after a lost answer makes it once. @type {Map<string, string>} */
  const ids = new Map();
  function run() {
    const change = { account: account.value.trim(), credits: credits.valueAsNumber };
    const once = ids.get(JSON.stringify(change)) ?? randomId();
    ids.set(JSON.stringify(change), once);
    return ask("accounts", { ...change, once });
  }
  openDialog("Change credits", content, { label: "Apply", run, done: refresh });
}

/**
 * @param {Refresh} refresh
 * @param {string} name
 */
function entitle(refresh, name = "") {
  const account = input({ required: true, value: name });
  const entitlement = input({ required: true, autofocus: name !== "" });
  const content = [field("Account", account), field("Entitlement", entitlement, "The name that a tool’s terms ask for.")];
  const run = () => ask("accounts", { account: account.value.trim(), entitlement: entitlement.value.trim(), entitled: true });
  openDialog("Give an entitlement", content, { label: "Give", run, done: refresh });
}

/**
 * @param {Refresh} refresh
 * @param {string} account
 * @param {string} entitlement
 */
function entitlementChip(refresh, account, entitlement) {
  const onclick = () => {
    const what = el("p", "", identifier(account), " will be refused by tools that need ", identifier(entitlement), ".");
    const run = () => ask("accounts", { account, entitlement, entitled: false });
    openDialog("Take this entitlement away?", [what], { label: "Take away", grave: true, run, done: refresh });
  };
  const ariaLabel = `Take away ${spell(entitlement)}`;
  return el("button", { className: "tag chip", ariaLabel, onclick }, el("bdi", "", entitlement), absent(" ×"));
}

/**
 * @param {Refresh} refresh
 * @param {Token} token
 */
function revoke(refresh, { id, label, account }) {
  const which = [identifier(id), label && el("span", "", " (", el("bdi", "", label), ")"), " of ", identifier(account)];
  const what = el("p", "", ...which, " stops working for good, also in calls that are running.");
  const run = () => ask(`tokens/${encodeURIComponent(id)}/revoke`, {});
  openDialog("Revoke this token?", [what], { label: "Revoke", grave: true, run, done: refresh });
}

/** @param {string} text */
function copyable(text) {
  const box = el("pre", "output secret", text);
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      say(copy, "Copied");
    } catch {
      // Browsers keep the clipboard from pages that are neither HTTPS nor loopback.
      getSelection()?.selectAllChildren(box);
      say(copy, "Selected: copy it with the keyboard");
    }
  });
  copy.className = "link";
  return el("div", "", box, copy);
}

/** @param {{ token: string }} created */
function showToken({ token }) {
  openDialog("Your new token", [el("p", "muted", "Copy it now. Toolcell keeps only its hash, and cannot show it again."), copyable(token)]);
}

/** @param {{ code: string, expires: string, command: string }} pairing */
function showPairing({ code, expires, command }) {
  const how = `Run this on the other machine before ${clock(expires)}. It trades the code for a token, once.`;
  openDialog("Your pairing code", [el("p", "pairing-code", code), el("p", "muted", how), copyable(command)]);
}

/**
 * Asks whom a token is for. A pairing code is a token that has yet to be collected.
 * @param {string} title
 * @param {"tokens" | "pairings"} route
 * @param {(answer: any) => void} done
 */
function issue(title, route, done) {
  const [account, tenant, scopes] = [input({ required: true }), input({ placeholder: "None" }), input({ placeholder: "None" })];
  const label = input({ placeholder: route === "pairings" ? "The machine’s name" : "None" });
  const expires = el("select", "", ...Object.entries(LIFETIMES).map(([value, label]) => new Option(label, value)));
  expires.value = "30d";
  const content = [
    field("Account", account, "The name that policies admit and prices charge. It need not exist yet."),
    field("Tenant", tenant),
    field("Scopes", scopes, "Separated by commas."),
    field("Label", label, "Tells this token from the account’s others."),
    field("The token expires", expires),
  ];
  const run = () =>
    ask(route, {
      account: account.value.trim(),
      tenant: tenant.value.trim() || undefined,
      scopes: namesIn(scopes),
      label: label.value.trim() || undefined,
      expires: expires.value || undefined,
    });
  openDialog(title, content, { label: "Create", run, done });
}

/**
 * @param {Refresh} refresh
 * @returns {import("./lists.js").Column<Account>[]}
 */
function accountColumns(refresh) {
  return [
    { title: "Account", cell: ({ account }) => account },
    { title: "Credits", rem: 10, cell: ({ credits }) => number(credits) },
    {
      title: "Entitlements",
      cell: ({ account, entitlements }) =>
        entitlements.length ? el("div", "tags", ...entitlements.map((name) => entitlementChip(refresh, account, name))) : absent(),
    },
    {
      title: "Actions",
      untitled: true,
      rem: 12,
      cell: ({ account }) => {
        const credit = button("Credit", () => changeCredits(refresh, account), "small", account);
        return el("div", "buttons", credit, button("Entitle", () => entitle(refresh, account), "small", account));
      },
    },
  ];
}

/**
 * @param {Refresh} refresh
 * @returns {import("./lists.js").Column<Token>[]}
 */
function tokenColumns(refresh) {
  return [
    { title: "Token", cell: ({ id, label, page }) => [label && el("div", "label", label), identifier(id), prose(page && `For the page of ${page}`)] },
    { title: "Account", cell: callerOf },
    { title: "Scopes", cell: ({ scopes }) => (scopes.length ? el("div", "tags", ...scopes.map((scope) => tag(scope))) : absent()) },
    { title: "Status", rem: 6, cell: ({ status }) => tag(STATUSES[status][0], STATUSES[status][1]) },
    { title: "Last use", rem: 9, cell: ({ last_used }) => absent(last_used ? minute(last_used) : "None recorded") },
    { title: "Created", rem: 7.5, cell: ({ created }) => absent(day(created)) },
    { title: "Expires", rem: 7.5, cell: ({ expires }) => absent(expires ? day(expires) : "Never") },
    {
      title: "Actions",
      untitled: true,
      rem: 6.5,
      end: true,
      cell: (token) => token.status === "active" && button("Revoke", () => revoke(refresh, token), "small reject", token.id),
    },
  ];
}

/**
 * @param {Refresh} refresh
 * @returns {import("./console.js").Page}
 */
export function accountsPage(refresh) {
  /** @type {{ accounts: Account[], tokens: Token[] }} */
  let all = { accounts: [], tokens: [] };
  const filter = search("Find an account or token", draw);
  const accounts = table({ label: "Balances", key: ({ account }) => account, columns: accountColumns(refresh), step: 20 });
  const tokens = table({ label: "Tokens", key: ({ id }) => id, columns: tokenColumns(refresh) });

  function draw() {
    accounts.show(
      all.accounts.filter(({ account, entitlements }) => filter.matches(account, ...entitlements)),
      all.accounts.length ? "No account matches." : "No account has credits or entitlements yet.",
    );
    tokens.show(
      all.tokens.filter(({ id, label, account, tenant, scopes, status }) => filter.matches(id, label, account, tenant, status, ...scopes)),
      all.tokens.length ? "No token matches." : "There are no tokens yet. Callers over HTTP need one.",
    );
  }

  /** @param {{ token: string }} answer */
  function created(answer) {
    showToken(answer);
    refresh();
  }

  return {
    element: el(
      "section",
      "accounts",
      heading("Accounts", "Who may call, and what they can pay with.", filter.element),
      panel(
        "Balances",
        accounts.element,
        button("Give an entitlement", () => entitle(refresh), "small"),
        button("Add credits", () => changeCredits(refresh), "small"),
      ),
      panel(
        "Tokens",
        tokens.element,
        button("Pair a machine", () => issue("Pair a machine", "pairings", showPairing), "small"),
        button("New token", () => issue("New token", "tokens", created), "small primary"),
      ),
    ),
    path: () => "accounts",
    pollMs: 5000,
    /** @param {typeof all} listing */
    show(listing) {
      all = { ...listing, tokens: listing.tokens.toSorted((a, b) => Date.parse(b.created) - Date.parse(a.created)) };
      draw();
    },
  };
}
