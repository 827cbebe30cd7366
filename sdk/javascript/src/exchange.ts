// One HTTP request and its response, on wasi:http.

import { handle } from "wasi:http/outgoing-handler@0.2.10";
import { Fields, type IncomingResponse, OutgoingBody, OutgoingRequest } from "wasi:http/types@0.2.10";
import { Failure } from "./failure.ts";
import { drop, payloadOf, using } from "./resources.ts";
import { wait } from "./wait.ts";

export interface Outgoing {
  method: string;
  url: URL;
  headers: Headers;
  body: Uint8Array | undefined;
  signal: AbortSignal | undefined;
}

export interface Incoming {
  status: number;
  headers: [string, string][];
  body: ReadableStream<Uint8Array>;
}

/** Bytes in one read of a body. */
const CHUNK = 1n << 16n;

/** For an error of WASI: the failure's code, its message, and whether to try again. */
const ERRORS: Record<string, [string, string, boolean?]> = {
  "HTTP-request-denied": ["denied", "this tool was not granted that request"],
  "destination-IP-prohibited": ["denied", "the host is at a private address, which this tool was not granted"],
  "DNS-error": ["network", "the host's name is not known", true],
  "connection-refused": ["network", "the server cannot be reached", true],
  "connection-timeout": ["network", "the server cannot be reached", true],
};

/** The `TypeError` that `fetch` rejects with, which ends the call as a failure if nothing catches it. */
export function fetchError(target: string, code: string, message: string, retryable = false): TypeError {
  const cause = new Failure(code, `${target}: ${message}`, { retryable });
  return new TypeError(cause.message, { cause });
}

export async function exchange(outgoing: Outgoing): Promise<Incoming> {
  const { method, url, signal } = outgoing;
  const target = `${method} ${url.href}`;
  const failed = ({ tag }: { tag: string }) => fetchError(target, ...(ERRORS[tag] ?? ["network", tag]));
  const request = head(outgoing, target);
  const body = request.body();
  let pending;
  try {
    pending = handle(request, undefined);
  } catch (thrown) {
    drop(body);
    throw failed(payloadOf(thrown));
  }
  try {
    await send(body, outgoing);
    await wait(pending.subscribe(), signal);
    const answer = pending.get().val;
    if (answer.tag === "err") throw failed(answer.val);
    return using(answer.val, (response) => ({
      status: response.status(),
      headers: using(response.headers(), (fields) => fields.entries().map(([name, value]) => [name, latin1(value)])),
      body: receive(response, target, signal),
    }));
  } finally {
    drop(pending);
  }
}

const latin1 = (bytes: Uint8Array) => String.fromCharCode(...bytes);

function head({ method, url, headers }: Outgoing, target: string): OutgoingRequest {
  if (!["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    throw fetchError(target, "invalid_request", "it is not an http or https URL, or it holds a user name");
  }
  const fields = new Fields();
  for (const [name, value] of headers) {
    try {
      fields.append(name, Uint8Array.from(value, (character) => character.charCodeAt(0)));
    } catch (thrown) {
      // As in a browser, a header that only the host may set is left out.
      if (payloadOf(thrown).tag === "forbidden") continue;
      drop(fields);
      throw fetchError(target, "invalid_request", `the header ${name} is not allowed`);
    }
  }
  const request = new OutgoingRequest(fields);
  try {
    request.setMethod({ tag: "other", val: method });
    request.setScheme({ tag: url.protocol === "http:" ? "HTTP" : "HTTPS" });
    request.setAuthority(url.host);
    request.setPathWithQuery(url.pathname + url.search);
  } catch {
    drop(request);
    throw fetchError(target, "invalid_request", "the method or the URL is not valid");
  }
  return request;
}

/** If the request was refused, writing fails, and the response says why. */
async function send(body: OutgoingBody, { body: bytes, signal }: Outgoing): Promise<void> {
  const stream = body.write();
  try {
    for (let done = 0; bytes && done < bytes.length; ) {
      await wait(stream.subscribe(), signal);
      const chunk = bytes.subarray(done, done + Number(stream.checkWrite()));
      stream.write(chunk);
      done += chunk.length;
    }
  } catch {
    drop(stream);
    drop(body);
    return;
  }
  drop(stream);
  try {
    OutgoingBody.finish(body, undefined);
  } catch (thrown) {
    payloadOf(thrown);
  }
}

function receive(response: IncomingResponse, target: string, signal: AbortSignal | undefined): Incoming["body"] {
  const body = response.consume();
  const stream = body.stream();
  let reading: Promise<void> | undefined;
  let open = true;
  const close = () => {
    if (open) [stream, body].forEach(drop);
    open = false;
  };
  const stop = new AbortController();
  const abort = () => stop.abort(signal?.reason);
  signal?.addEventListener("abort", abort);

  async function read(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    try {
      for (;;) {
        await wait(stream.subscribe(), stop.signal);
        const chunk = stream.read(CHUNK);
        if (chunk.length > 0) return controller.enqueue(new Uint8Array(chunk));
      }
    } catch (thrown) {
      close();
      signal?.removeEventListener("abort", abort);
      stop.signal.throwIfAborted();
      if (payloadOf(thrown).tag !== "closed") throw fetchError(target, "network", "the response was cut short");
      controller.close();
    }
  }

  return new ReadableStream<Uint8Array>(
    {
      pull: (controller) => (reading = read(controller)),
      async cancel() {
        // A stream cannot be dropped while a read still waits on it.
        stop.abort();
        await reading?.catch(() => {});
        close();
      },
    },
    // Reading ahead finishes a short body that nobody reads, and so frees its handles.
    { highWaterMark: 4 },
  );
}
