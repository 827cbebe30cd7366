// The frame of the console: signing in, choosing the page from the address, and keeping that page fresh.

import { accountsPage } from "./accounts.js";
import { activityPage } from "./activity.js";
import { endSession, keepSession, onSessionChange, request, RETRY_MS, signedIn } from "./api.js";
import { approvalsPage } from "./approvals.js";
import { auditPage } from "./audit.js";
import { capabilitiesPage } from "./capabilities.js";
import { fill, find, notify, say } from "./dom.js";
import { tasksPage } from "./tasks.js";
import { write } from "./text.js";
import { tryPage } from "./try.js";

/**
 * A page is made on its first visit and kept until the session ends, so that leaving it loses nothing.
 * @typedef {object} Page
 * @property {HTMLElement} element
 * @property {() => string} path The route whose answer it shows.
 * @property {(answer: any) => void} show
 * @property {number} [pollMs] Without it, the route is read only on entering and on request.
 * @property {boolean} [pollsOutOfSight]
 * @property {(address: URLSearchParams) => void} [enter]
 *
 * @typedef {() => Promise<void>} Refresh
 */

const PAGES = new Map(
  /** @type {[string, (refresh: Refresh) => Page][]} */ ([
    ["approvals", approvalsPage],
    ["capabilities", capabilitiesPage],
    ["try", tryPage],
    ["tasks", tasksPage],
    ["audit", auditPage],
    ["activity", activityPage],
    ["accounts", accountsPage],
  ]),
);

/** @type {Map<string, Page>} */
const visited = new Map();
/** Null until the server has said who is signed in. @type {Page | null} */
let page = null;
let operator = false;
let address = new URLSearchParams();
/** Counts requests, so that a slow answer never replaces a later one. */
let asked = 0;
let timer = 0;

/** Shows the page that the address names, if this person may see it. */
function enter() {
  const wanted = address.get("page") ?? "";
  const name = operator && PAGES.has(wanted) ? wanted : "approvals";
  const next = visited.get(name) ?? (PAGES.get(name) ?? approvalsPage)(refresh);
  visited.set(name, next);
  if (next !== page) {
    closeDialogs();
    find("#page").replaceChildren(next.element);
    document.title = `${find("h1", next.element).textContent} · Toolcell`;
    for (const link of find("#pages").querySelectorAll("a")) link.ariaCurrent = link.hash === `#page=${name}` ? "page" : null;
    scrollTo(0, 0);
    if (page) find("h1", next.element).focus({ preventScroll: true });
  }
  page = next;
  page.enter?.(address);
}

function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @param {{ name: string, tenant: string | null, operator: boolean }} approver */
function greet(approver) {
  operator = approver.operator;
  const { name, tenant } = approver;
  write(find("#approver"), tenant && name !== `approver for ${tenant}` ? `${name} · ${tenant}` : name);
  find("#who").hidden = false;
  find("#pages").hidden = !operator;
  enter();
}

/** @param {number | undefined} ms */
function refreshIn(ms) {
  if (ms) timer = setTimeout(() => (!document.hidden || page?.pollsOutOfSight) && refresh(), ms);
}

/** @type {Refresh} */
async function refresh() {
  clearTimeout(timer);
  const turn = ++asked;
  if (!signedIn()) return;
  const path = page?.path() ?? "approvals";
  const { status, body } = await request(path);
  if (turn !== asked) return;
  if (status !== 200 || !body) {
    const lost = "Lost the connection to Toolcell, so this page may be out of date. Trying again…";
    fill(find("#offline"), body?.error?.message ?? lost);
    // Asking again cannot mend a request that was refused.
    return refreshIn(status >= 400 && status < 500 ? page?.pollMs : RETRY_MS);
  }
  say(find("#offline"), "");
  if (!page) greet(body.approver);
  if (page?.path() !== path) return refresh();
  refreshIn(page.pollMs);
  page.show(body);
}

/** Forgets all that the last session showed. */
function reset(problem = "") {
  page = null;
  visited.clear();
  closeDialogs();
  for (const id of ["#page", "#approver", "#offline", "#notice"]) find(id).replaceChildren();
  find("#pages").hidden = find("#who").hidden = true;
  find("#signed-out").hidden = signedIn();
  say(find("#sign-in-problem"), problem);
  document.title = signedIn() ? "Toolcell" : "Sign in · Toolcell";
}

/** @param {string} code */
async function signIn(code) {
  find("#signed-out").hidden = true;
  const { status, body } = await request("sign-in", { code });
  if (status === 200 && body) return keepSession(body.session);
  const problem = status === 401 ? "That sign-in link was already used, or has expired." : "Toolcell could not sign you in. Open the link again.";
  if (!signedIn()) return reset(problem);
  notify(problem);
  refresh();
}

async function signOut() {
  const unconfirmed =
    "This browser has forgotten your session, but Toolcell did not answer, so it may not have ended. " +
    "Leave this tab open to keep trying, or run “toolcell console --sign-out-all”.";
  const ended = endSession(() => say(find("#sign-in-problem"), unconfirmed));
  find("#signed-out h1").focus();
  await ended;
  say(find("#sign-in-problem"), "Your session has ended.");
}

function followAddress() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const code = fragment.get("code");
  fragment.delete("code");
  // A bare sign-in link leads on to where the person was going.
  if (code === null || String(fragment)) address = fragment;
  if (code !== null) {
    history.replaceState(null, "", String(address) ? `#${address}` : location.pathname);
    return signIn(code);
  }
  if (page) enter();
  return refresh();
}

find("#sign-out").addEventListener("click", signOut);
onSessionChange((problem) => {
  reset(problem);
  refresh();
});
addEventListener("hashchange", followAddress);
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && (!page || page.pollMs || find("#offline").textContent)) refresh();
});

reset();
followAddress();
