// The desk's own API. The page's buttons and its tools both go through it, with the user's cookie.

/**
 * @typedef {{ id: number, subject: string, customer: string, priority: string, status: string }} Heading
 * @typedef {Heading & { messages: { from: string, text: string }[] }} Ticket
 * @typedef {{ text: string, close?: boolean, replyId?: string }} Reply
 * @typedef {{ open: number, unanswered: number, closed: number, replies: number }} Statistics
 * @typedef {{ user: string | null, users: string[], toolcell: string, capability: string }} Session
 * @typedef {ReturnType<typeof deskOf>} Desk
 */

const PATIENCE_MS = 10_000;

/** The back end turned a request down, in words that are meant for its user. */
export class Refusal extends Error {
  /** @param {{ code: string, message: string }} answer */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/**
 * Any failure but a `Refusal` leaves it unknown whether the request took effect.
 * @param {string} method
 * @param {string} path
 * @param {{ body?: object, signal?: AbortSignal }} options
 */
export async function request(method, path, { body, signal } = {}) {
  const headers = { "Content-Type": "application/json" };
  const stop = AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...(signal ? [signal] : [])]);
  try {
    const response = await fetch(`/api${path}`, { method, headers, body: JSON.stringify(body), signal: stop });
    if (!response.ok) throw new Refusal(await response.json());
    return await response.json();
  } catch (error) {
    throw error instanceof Refusal ? error : new Error("The desk did not answer.", { cause: error });
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 */
export function isRefusal(error, code) {
  return error instanceof Refusal && error.code === code;
}

/** @param {string} user */
export function deskOf(user) {
  const base = `/users/${user}`;
  return {
    /** @type {(signal?: AbortSignal) => Promise<{ tickets: (Heading & { replies: number })[] }>} */
    list: (signal) => request("GET", `${base}/tickets`, { signal }),
    /** @type {(id: number, signal?: AbortSignal) => Promise<Ticket>} */
    read: (id, signal) => request("GET", `${base}/tickets/${id}`, { signal }),
    /** @type {(id: number, body: Reply, signal?: AbortSignal) => Promise<Ticket>} */
    reply: (id, body, signal) => request("POST", `${base}/tickets/${id}/replies`, { body, signal }),
    /** @type {(id: number, signal?: AbortSignal) => Promise<{ deleted: number }>} */
    remove: (id, signal) => request("DELETE", `${base}/tickets/${id}`, { signal }),
    /** @type {(signal?: AbortSignal) => Promise<Statistics>} */
    statistics: (signal) => request("GET", `${base}/statistics`, { signal }),
    /** @type {(signal?: AbortSignal) => Promise<{ voucher: string }>} */
    voucher: (signal) => request("POST", `${base}/voucher`, { signal }),
  };
}
