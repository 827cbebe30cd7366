// The global `fetch`. The engine's own gives one error for every cause, so that a tool could not
// tell a denial from a server that is down.

import { type Incoming, type Outgoing, exchange, fetchError } from "./exchange.ts";

const MAX_REDIRECTS = 20;
const REDIRECTS = [301, 302, 303, 307, 308];
const WITHOUT_BODY = [204, 205, 304];
const CREDENTIAL_HEADERS = ["authorization", "cookie", "proxy-authorization"];
const BODY_HEADERS = ["content-encoding", "content-language", "content-length", "content-location", "content-type"];

/** The host checks every request against the policy, each redirect included. */
export async function fetch(input: RequestInfo | URL, init?: RequestInit): Promise<Response> {
  let outgoing = await prepare(input, init);
  const redirect = init?.redirect ?? "follow";
  for (let redirects = 0; ; redirects++) {
    outgoing.signal?.throwIfAborted();
    const incoming = await exchange(outgoing);
    const location = incoming.headers.find(([name]) => name === "location")?.[1];
    if (redirect === "manual" || !REDIRECTS.includes(incoming.status) || location === undefined) {
      return toResponse(incoming, outgoing.url, redirects > 0);
    }
    await incoming.body.cancel();
    if (redirect === "error" || redirects === MAX_REDIRECTS) {
      const why = redirect === "error" ? "the server redirected it" : "there are too many redirects";
      throw fetchError(`${outgoing.method} ${outgoing.url.href}`, "network", why);
    }
    outgoing = follow(outgoing, incoming.status, parseUrl(location, outgoing.url));
  }
}

function parseUrl(text: string, base?: URL): URL {
  try {
    const url = base ? new URL(text, base.href) : new URL(text);
    url.hash = "";
    return url;
  } catch {
    throw fetchError(text, "invalid_request", "it is not an http or https URL");
  }
}

async function prepare(input: RequestInfo | URL, init: RequestInit | undefined): Promise<Outgoing> {
  const url = parseUrl(input instanceof Request ? input.url : String(input));
  const request = new Request(input instanceof Request ? input : url.href, init);
  const headers = new Headers(request.headers);
  const body = request.body ? new Uint8Array(await request.arrayBuffer()) : undefined;
  return { method: request.method, url, headers, body, signal: init?.signal ?? request.signal };
}

function follow(previous: Outgoing, status: number, url: URL): Outgoing {
  const { method } = previous;
  const headers = new Headers(previous.headers);
  if (url.origin !== previous.url.origin) CREDENTIAL_HEADERS.forEach((name) => headers.delete(name));
  const becomesGet = status === 303 ? method !== "HEAD" : status < 303 && method === "POST";
  if (!becomesGet) return { ...previous, url, headers };
  BODY_HEADERS.forEach((name) => headers.delete(name));
  return { ...previous, url, headers, method: "GET", body: undefined };
}

function toResponse({ status, headers, body }: Incoming, url: URL, redirected: boolean): Response {
  const response = new Response(WITHOUT_BODY.includes(status) ? null : body, { status, headers });
  return Object.defineProperties(response, {
    url: { value: url.href },
    redirected: { value: redirected },
    // A constructed response hides `set-cookie`.
    headers: { value: new Headers(headers) },
  });
}
