// The session, and requests made with it.

const SESSION_KEY = "toolcell.session";
const PATIENCE_MS = 15_000;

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
 * @param {string} path
 * @param {object} [payload]
 * @returns {Promise<{ status: number, body: any }>}
 */
export async function request(path, payload, signal = AbortSignal.timeout(PATIENCE_MS)) {
  const askedAs = session;
  try {
    const response = await fetch(`/console/api/${path}`, {
      method: payload ? "POST" : "GET",
      headers: {
        ...(session && { "X-Toolcell-Session": session }),
        ...(payload && { "Content-Type": "application/json" }),
      },
      body: payload && JSON.stringify(payload),
      cache: "no-store",
      signal,
    });
    const body = response.headers.get("Content-Type")?.includes("json") ? await response.json() : null;
    // What one session asked for is never shown to the next.
    if (askedAs !== session) return { status: 401, body: null };
    if (response.status === 401 && session && path !== "sign-in") keepSession(null, "Your session has ended.");
    return { status: response.status, body };
  } catch {
    return { status: 0, body: null };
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
