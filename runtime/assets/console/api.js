// The session, and requests made with it.

const SESSION_KEY = "toolcell.session";
const PATIENCE_MS = 15_000;
export const RETRY_MS = 2000;

function stored() {
  try {
    return localStorage.getItem(SESSION_KEY);
  } catch {
    return null;
  }
}

let session = stored();
/** @type {(problem: string) => void} */
let changed = () => {};

export const signedIn = () => session !== null;

/** @param {typeof changed} listener Told of each sign-in and sign-out, with the reason if there is one. */
export function onSessionChange(listener) {
  changed = listener;
}

/** @param {string | null} next */
export function keepSession(next, problem = "") {
  session = next;
  try {
    if (next) localStorage.setItem(SESSION_KEY, next);
    else localStorage.removeItem(SESSION_KEY);
  } catch {
    // Where storage is turned off, the session lasts as long as the page.
  }
  changed(problem);
}

// Signing in or out in one tab does so in all.
addEventListener("storage", () => {
  if (stored() === session) return;
  session = stored();
  changed("");
});

/**
 * Posts `payload`, or gets if there is none. The status is 0 when no whole answer came.
 * @param {string | null} as A session.
 * @param {string} path
 * @param {object | undefined} payload
 * @param {RequestInit} options
 * @returns {Promise<{ status: number, body: any }>}
 */
async function send(as, path, payload, options) {
  try {
    const response = await fetch(`/console/api/${path}`, {
      method: payload ? "POST" : "GET",
      headers: {
        ...(as && { "X-Toolcell-Session": as }),
        ...(payload && { "Content-Type": "application/json" }),
      },
      body: payload && JSON.stringify(payload),
      cache: "no-store",
      ...options,
    });
    const body = response.headers.get("Content-Type")?.includes("json") ? await response.json() : null;
    return { status: response.status, body };
  } catch {
    return { status: 0, body: null };
  }
}

/**
 * As `send`, in the current session.
 * @param {string} path
 * @param {object} [payload]
 */
export async function request(path, payload, signal = AbortSignal.timeout(PATIENCE_MS)) {
  const askedAs = session;
  const answer = await send(askedAs, path, payload, { signal });
  // What one session asked for is never shown to the next.
  if (askedAs !== session) return { status: 401, body: null };
  if (answer.status === 401 && session && path !== "sign-in") keepSession(null, "Your session has ended.");
  return answer;
}

/**
 * Forgets the session at once, and asks the server to end it until the server says that it has.
 * @param {() => void} unconfirmed Told of each attempt that fails.
 */
export async function endSession(unconfirmed) {
  const ending = session;
  keepSession(null, "Signing out…");
  for (;;) {
    // With `keepalive`, closing the tab does not cut the request off.
    const { status } = await send(ending, "sign-out", {}, { keepalive: true, signal: AbortSignal.timeout(PATIENCE_MS) });
    if (status === 200 || status === 401) return;
    unconfirmed();
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

/** A failure whose message is for the person. */
export class Refusal extends Error {}

/**
 * The body of a successful answer. Anything else is thrown as a `Refusal`.
 * @param {Parameters<typeof request>} parameters
 */
export async function ask(...parameters) {
  const { status, body } = await request(...parameters);
  if (status === 200 && body) return body;
  throw new Refusal(body?.error?.message ?? "Toolcell did not answer, so this may or may not have taken effect.");
}

/**
 * The message of a `Refusal`. Any other error is a fault in the page, and is thrown again.
 * @param {unknown} error
 */
export function reasonOf(error) {
  if (error instanceof Refusal) return error.message;
  throw error;
}
