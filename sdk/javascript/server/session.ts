// The client's side of MCP, for the one server that a call starts.

import { progress } from "../src/call.ts";
import { Failure, failureOf } from "../src/failure.ts";
import { finishBackground, pause } from "./background.ts";
import { lifetime, stdin, stdout } from "./process.ts";

/** Both major versions of the SDK take this version of the protocol. */
export const HELLO = {
  protocolVersion: "2025-11-25",
  capabilities: {},
  clientInfo: { name: "toolcell", version: "1" },
};
/** Shorter than the host's limit for `describe`. */
const START_MS = 8000;
const METHOD_NOT_FOUND = -32601;
const FAILURE_CODES: Record<number, string> = { [-32602]: "invalid_input", [-32002]: "not_found" };
/** How many of the server's last lines explain an exit. */
const LAST_LINES = 3;

interface Message {
  id?: number | string;
  method?: string;
  params?: { progress: number; total?: number; message?: string; level?: string; data?: unknown };
  result?: unknown;
  error?: { code: number; message: string };
}

export interface Greeting {
  serverInfo: { name: string; title?: string; description?: string };
  instructions?: string;
  capabilities: Record<string, object | undefined>;
}

const printed: string[] = [];

// Stderr is the only log that a server on stdio has, so its lines are not errors.
console.error = (...values: unknown[]) => {
  const line = values.map((value) => (value instanceof Error ? String(value) : value));
  printed.push(line.filter((value) => typeof value === "string").join(" "));
  console.log(...line);
};

export class Session {
  readonly #waiting = new Map<Message["id"], (reply: Message) => void>();
  readonly #ended: Promise<never>;
  #end: (reason: unknown) => void = () => {};
  #lastId = 0;

  constructor() {
    this.#ended = new Promise((_, reject) => (this.#end = reject));
    this.#ended.catch(() => {});
    stdout.onLine = (line) => this.#receive(line);
    lifetime.once("exit", (status) => {
      const why = printed.slice(-LAST_LINES).join("\n") || "it printed nothing";
      this.#end(new Failure("exited", `the server exited with status ${status}: ${why}`));
    });
  }

  /** Runs the server's program until it listens, and greets it. */
  async start(program: () => Promise<void>): Promise<Greeting> {
    const listening = new Promise<void>((resolve) => {
      stdin.on("newListener", (event) => event === "data" && resolve());
    });
    const silence = "the server did not listen on stdin; if it has several transports, choose stdio in its arguments";
    const tooLate = pause(START_MS).then(() => new Failure("exited", silence));
    const running = program().catch((error: unknown) => {
      this.#end(failureOf(error) ?? new Failure("exited", `the server failed to start: ${String(error)}`));
    });
    const late = await Promise.race([listening, this.#ended, tooLate]);
    if (late) throw late;
    // A program may register more after it has connected. One that then waits for ever gets a turn.
    await Promise.race([running, pause(0)]);
    const greeting = await this.ask<Greeting>("initialize", HELLO);
    this.#send({ method: "notifications/initialized" });
    return greeting;
  }

  async ask<Result>(method: string, params: object = {}): Promise<Result> {
    const { result, error } = await this.#request(method, params);
    if (error) throw new Failure(FAILURE_CODES[error.code] ?? "error", error.message);
    return result as Result;
  }

  /** Waits for the work that the server put off, and fails if that ends it. */
  finish(): Promise<void> {
    return Promise.race([finishBackground(), this.#ended]);
  }

  /** Every page of a list. A server without that list has none of its items. */
  async list<Item>(method: string, key: string): Promise<Item[]> {
    const items: Item[] = [];
    let cursor: unknown;
    do {
      const { result, error } = await this.#request(method, { cursor });
      if (error?.code === METHOD_NOT_FOUND) break;
      if (error) throw new Failure("error", `${method} failed: ${error.message}`);
      const page = result as Record<string, unknown>;
      items.push(...(page[key] as Item[]));
      cursor = page.nextCursor;
    } while (cursor);
    return items;
  }

  #request(method: string, params: object): Promise<Message> {
    const id = ++this.#lastId;
    const reply = new Promise<Message>((resolve) => this.#waiting.set(id, resolve));
    this.#send({ id, method, params });
    return Promise.race([reply, this.#ended]);
  }

  #send(message: object): void {
    stdin.deliver(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  #receive(line: string): void {
    let message: Message;
    try {
      message = JSON.parse(line) as Message;
    } catch {
      return console.log(line);
    }
    const { id, method, params } = message ?? {};
    if (method === undefined) {
      this.#waiting.get(id)?.(message);
    } else if (id !== undefined) {
      const error = { code: METHOD_NOT_FOUND, message: `a component cannot ask its client for ${method}` };
      queueMicrotask(() => this.#send(method === "ping" ? { id, result: {} } : { id, error }));
    } else if (method === "notifications/progress" && params) {
      progress(params.progress, params.total, params.message);
    } else if (method === "notifications/message" && params) {
      console.log(
        params.level?.toUpperCase(),
        typeof params.data === "string" ? params.data : JSON.stringify(params.data),
      );
    }
  }
}
