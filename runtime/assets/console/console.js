// The approvals page. Whatever the server sends is hostile text, and reaches the page only through `write`.

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} account
 * @property {string | null} tenant
 * @property {string} door
 * @property {string} tool
 * @property {string} description
 * @property {string} kind
 * @property {boolean} destructive
 * @property {boolean} sandboxed
 * @property {string | null} summary
 * @property {string} arguments JSON text. It is never parsed, because that would round numbers.
 * @property {string[]} may_touch
 * @property {string} created
 * @property {string} expires
 *
 * @typedef {{ approver: { name: string, tenant: string | null }, waiting: number, approvals: Approval[] }} Listing
 */

const SESSION_KEY = "toolcell.session";
const POLL_MS = 1000;
const PATIENCE_MS = 10_000;
/** How long a card ignores its buttons after it appears or moves: a click that soon was meant for something else. */
const STEADY_MS = 600;
/** How long a card shows its outcome, and how long a notice stays. */
const LINGER_MS = 4000;
const NOTICE_MS = 8000;
/** Past this many elements in one field, codes are written as plain text, so that no field can stall the page. */
const MOST_MARKS = 1000;

/** Characters that draw nothing, pass for a space, or reorder their neighbours. */
const UNSEEN = String.raw`(?:(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]){1,64}`;
/** Right-to-left words, which would otherwise take the punctuation and the values between them along. */
const RIGHT_TO_LEFT = String.raw`(?:(?![\p{C}\p{Default_Ignorable_Code_Point}])[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}])`;
const SPECIAL = new RegExp(`(${UNSEEN})|(\n)|${RIGHT_TO_LEFT}(?: ?${RIGHT_TO_LEFT}){0,500}`, "gu");

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
function find(selector, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * Sets the page's own words, leaving them alone if they are already there.
 * @param {HTMLElement} element
 * @param {string} text
 */
function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {string} character */
function codeOf(character) {
  return `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/**
 * Shows hostile text, with a badge in the place of each run of characters that could not be seen.
 * @param {HTMLElement} element
 * @param {string} text
 */
function write(element, text, { lines = false } = {}) {
  element.replaceChildren();
  let [plain, from, marks] = ["", 0, 0];
  for (const { 0: run, 1: unseen, 2: newline, index } of text.matchAll(SPECIAL)) {
    if (newline && lines) continue;
    plain += text.slice(from, index);
    from = index + run.length;
    const codes = (unseen ?? newline) && [...run].map(codeOf).join(" ");
    if (++marks > MOST_MARKS) {
      // U+2068 and U+2069 isolate as <bdi> does.
      plain += codes ? `[${codes}]` : `\u2068${run}\u2069`;
      continue;
    }
    const mark = document.createElement("bdi");
    if (codes) mark.className = "unseen";
    mark.textContent = codes || run;
    element.append(plain, mark);
    plain = "";
  }
  element.append(plain + text.slice(from));
  return element;
}

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 2 * 86_400 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** @type {Map<string, Card>} */
const cards = new Map();
/** @type {string | null} */
let session = null;
/** The approval that the address names, until a listing has been searched for it. @type {string | null} */
let sought = null;
let noticeTimer = 0;

/** One call. It is drawn once, so that polling disturbs neither focus, selection nor a half-typed reason. */
class Card {
  element = /** @type {HTMLElement} */ (
    find(".card", /** @type {HTMLTemplateElement} */ (find("#card")).content).cloneNode(true)
  );
  #approval;
  #deciding = false;
  #steady = false;
  #steadyTimer = 0;
  #settledAt = Infinity;

  /** @param {Approval} approval */
  constructor(approval) {
    this.#approval = approval;
    this.element.dataset.id = approval.id;
    for (const field of /** @type {const} */ (["tool", "kind", "account", "tenant", "door", "summary"])) {
      write(this.#part(field), approval[field] ?? "");
    }
    write(this.#part("description"), approval.description ?? "", { lines: true });
    write(this.#part("arguments"), approval.arguments, { lines: true });
    const unlisted = approval.sandboxed ? "Nothing is granted to it." : "Toolcell cannot limit what it touches.";
    const touched = approval.may_touch.length ? approval.may_touch : [unlisted];
    this.#part("may-touch").append(...touched.map((sentence) => write(document.createElement("li"), sentence)));
    this.#part("has-tenant").hidden = !approval.tenant;
    this.#part("destructive").hidden = !approval.destructive;
    this.#part("unsandboxed").hidden = approval.sandboxed;
    this.#part("authored").hidden = !approval.summary && !approval.description;
    this.#part("concealed").hidden = !this.element.querySelector(".unseen");
    this.#part("created").textContent = new Date(approval.created).toLocaleTimeString([], { timeStyle: "short" });
    this.#part("created").title = new Date(approval.created).toLocaleString();
    this.#part("expires").title = new Date(approval.expires).toLocaleString();
    this.element.ariaLabel = `${this.#part("tool").textContent}, asked by ${this.#part("account").textContent}`;

    this.#part("approve").addEventListener("click", () => this.#decide(true));
    this.#part("reject").addEventListener("click", () => this.#decide(false));
    this.#part("expand").addEventListener("click", () => {
      this.#part("arguments").classList.toggle("whole");
      this.#offerRest();
    });
    this.moved();
  }

  /** @param {string} name */
  #part(name) {
    return find(`.${name}`, this.element);
  }

  get #settled() {
    return this.#settledAt !== Infinity;
  }

  /** Whether its outcome has been shown for long enough, and nobody is copying from it. */
  get spent() {
    const selection = getSelection();
    const selected = selection && !selection.isCollapsed && selection.containsNode(this.element, true);
    return performance.now() - this.#settledAt > LINGER_MS && !selected;
  }

  /** Arguments that overflow their box say so, since a scroll bar is easily missed. */
  #offerRest() {
    const [box, button] = [this.#part("arguments"), this.#part("expand")];
    const whole = box.classList.contains("whole");
    button.hidden = !whole && box.scrollHeight <= box.clientHeight;
    button.ariaExpanded = String(whole);
    const length = this.#approval.arguments.length.toLocaleString();
    say(button, whole ? "Show less" : `There is more. Show all ${length} characters`);
  }

  #updateButtons() {
    for (const name of ["approve", "reject"]) this.#part(name).ariaDisabled = String(this.#deciding || !this.#steady);
  }

  moved() {
    this.#steady = false;
    this.#updateButtons();
    clearTimeout(this.#steadyTimer);
    this.#steadyTimer = setTimeout(() => {
      this.#steady = true;
      this.#updateButtons();
    }, STEADY_MS);
  }

  /** @param {boolean} waiting Whether the server still lists it. */
  update(waiting) {
    const seconds = Math.max(0, Math.round((Date.parse(this.#approval.expires) - Date.now()) / 1000));
    say(this.#part("expires"), `Expires in ${duration(seconds)}`);
    this.#part("expires").classList.toggle("soon", seconds < 60);
    this.#offerRest();
    if (!waiting && !this.#deciding) this.#settle("gone", seconds > 1 ? "No longer waiting." : "Expired. It did not run.");
  }

  /**
   * @param {"approved" | "rejected" | "gone"} outcome
   * @param {string} text
   */
  #settle(outcome, text) {
    if (this.#settled) return;
    const focused = this.#part("actions").contains(document.activeElement);
    this.#settledAt = performance.now();
    this.element.dataset.outcome = outcome;
    say(this.#part("outcome"), text);
    if (focused) this.#part("outcome").focus({ preventScroll: true });
  }

  /** @param {boolean} approve */
  async #decide(approve) {
    if (this.#deciding || !this.#steady || this.#settled) return;
    this.#deciding = true;
    this.#updateButtons();
    const reason = /** @type {HTMLInputElement} */ (this.#part("reason")).value.trim();
    const decision = approve || !reason ? { approve } : { approve, reason };
    const { status, body } = await request(`approvals/${encodeURIComponent(this.#approval.id)}`, decision);
    this.#deciding = false;
    this.#updateButtons();
    if (status === 200 && approve) this.#settle("approved", "Approved. It runs once.");
    else if (status === 200) this.#settle("rejected", "Rejected. It will not run.");
    else if (status === 404) this.#settle("gone", "Too late: it was already decided, or has expired.");
    else if (status !== 401) notify(body?.error?.message ?? "Toolcell did not answer, so your decision may not have arrived.");
  }
}

/**
 * Posts `payload`, or gets if there is none. The status is 0 when no whole answer came.
 * @param {string} path
 * @param {object} [payload]
 */
async function request(path, payload) {
  try {
    const response = await fetch(`/console/api/${path}`, {
      method: payload ? "POST" : "GET",
      headers: {
        ...(session && { "X-Toolcell-Session": session }),
        ...(payload && { "Content-Type": "application/json" }),
      },
      body: payload && JSON.stringify(payload),
      cache: "no-store",
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const json = response.headers.get("Content-Type")?.includes("json");
    return { status: response.status, body: json ? await response.json() : null };
  } catch {
    return { status: 0, body: null };
  }
}

/** @param {string} text */
function notify(text) {
  write(find("#notice"), text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => say(find("#notice"), ""), NOTICE_MS);
}

/**
 * Forgets all that the last session showed.
 * @param {string | null} next
 */
function useSession(next, problem = "") {
  session = next;
  cards.clear();
  for (const id of ["#cards", "#approver", "#offline"]) find(id).replaceChildren();
  find("#approvals").hidden = find("#who").hidden = true;
  find("#signed-out").hidden = next !== null;
  say(find("#sign-in-problem"), problem);
  document.title = next ? "Approvals · Toolcell" : "Sign in · Toolcell";
}

/** @param {string | null} next */
function keepSession(next, problem = "") {
  useSession(next, problem);
  try {
    if (next) localStorage.setItem(SESSION_KEY, next);
    else localStorage.removeItem(SESSION_KEY);
  } catch {
    // Where storage is turned off, the session lasts as long as the page.
  }
}

function keptSession() {
  try {
    return localStorage.getItem(SESSION_KEY);
  } catch {
    return null;
  }
}

/** Takes away the cards that are done with, unless the mouse is among the cards. */
function sweep() {
  if (matchMedia("(hover: hover)").matches && find("#cards").matches(":hover")) return;
  for (const [id, card] of cards) {
    if (!card.spent) continue;
    if (card.element.contains(document.activeElement)) {
      // Never a button: a second press of the key must not decide the next call.
      const heir = card.element.nextElementSibling ?? find("#approvals h1");
      /** @type {HTMLElement} */ (heir).focus({ preventScroll: true });
    }
    card.element.remove();
    cards.delete(id);
    for (const other of cards.values()) other.moved();
  }
}

/** Highlights the card that the address names. */
function reveal() {
  if (sought === null) return;
  const found = cards.get(sought);
  sought = null;
  for (const card of cards.values()) card.element.classList.toggle("linked", card === found);
  if (!found) return notify("The call in that link is not in this list. It may have been decided, or have expired.");
  found.element.scrollIntoView({ block: "nearest" });
  found.element.focus({ preventScroll: true });
  for (const card of cards.values()) card.moved();
}

/** @param {Listing} listing */
function show({ approver, waiting, approvals }) {
  if (find("#approvals").hidden) {
    write(find("#approver"), approver.tenant ? `${approver.name} · ${approver.tenant}` : approver.name);
    find("#approvals").hidden = find("#who").hidden = false;
  }
  // New cards only ever go last, where they move nothing.
  for (const approval of approvals.filter(({ id }) => !cards.has(id))) {
    const card = new Card(approval);
    cards.set(approval.id, card);
    find("#cards").append(card.element);
  }
  const listed = new Set(approvals.map(({ id }) => id));
  for (const [id, card] of cards) card.update(listed.has(id));
  sweep();

  const unlisted = waiting - approvals.length;
  say(find("#count"), waiting ? `${waiting} waiting` : "");
  say(find("#more"), unlisted > 0 ? `${unlisted} more will appear as you decide these.` : "");
  find("#empty").hidden = cards.size > 0;
  document.title = `${waiting ? `(${waiting}) ` : ""}Approvals · Toolcell`;
  reveal();
}

/** Counts requests for the listing, so that a slow answer never replaces a later one. */
let asked = 0;

async function refresh() {
  if (!session) return;
  const [turn, askedAs] = [++asked, session];
  const { status, body } = await request("approvals");
  if (turn !== asked || askedAs !== session) return;
  if (status === 401) return keepSession(null, "Your session has ended.");
  const answered = status === 200 && body;
  say(find("#offline"), answered ? "" : "Lost the connection to Toolcell, so this page may be out of date. Trying again…");
  if (answered) show(body);
}

async function followAddress() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const code = fragment.get("code");
  sought = fragment.get("approval") ?? sought;
  if (code === null) return;
  history.replaceState(null, "", location.pathname);
  find("#signed-out").hidden = true;
  const { status, body } = await request("sign-in", { code });
  if (status === 200 && body) return keepSession(body.session);
  const problem = status === 401 ? "That sign-in link was already used, or has expired." : "Toolcell could not sign you in.";
  if (session) notify(problem);
  else useSession(null, problem);
}

async function poll() {
  try {
    await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

find("#sign-out").addEventListener("click", () => {
  request("sign-out", {});
  keepSession(null);
  find("#signed-out h1").focus();
});
addEventListener("hashchange", () => followAddress().then(refresh));
// Browsers slow the timers of a tab that is out of sight.
document.addEventListener("visibilitychange", () => document.hidden || refresh());
// Signing in or out in one tab does so in all.
addEventListener("storage", () => {
  if (keptSession() !== session) useSession(keptSession());
});

useSession(keptSession());
followAddress().then(poll);
