// Offers a page's own functions as tools through Toolcell, for the user who is signed in there.

/**
 * The type of the values that a literal JSON Schema admits, as far as `enum`, `type`, `items`, `properties` and
 * `required` tell it.
 * @template S
 * @typedef {S extends { enum: readonly (infer Choice)[] } ? Choice
 *   : S extends { type: "string" } ? string
 *   : S extends { type: "number" | "integer" } ? number
 *   : S extends { type: "boolean" } ? boolean
 *   : S extends { type: "array", items: infer Item } ? Admitted<Item>[]
 *   : S extends { type: "object", properties: infer Fields }
 *     ? { [Name in keyof Fields]?: Admitted<Fields[Name]> }
 *       & { [Name in keyof Fields & RequiredBy<S>]: Admitted<Fields[Name]> }
 *   : unknown} Admitted
 */

/**
 * @template S
 * @typedef {S extends { required: readonly (infer Name)[] } ? Name : never} RequiredBy
 */

/**
 * @typedef {object} Call
 * @property {AbortSignal} signal Fires when the call is cancelled or times out, or the connection ends.
 * @property {string | null} requestId The agent's request id, if it gave one.
 * @property {string} account Whose call this is: `<capability>:<user>`.
 */

/**
 * @template [Schema=object]
 * @template [Input=never]
 * @typedef {object} Tool
 * @property {string} description
 * @property {Schema} inputSchema The host checks every call against it.
 * @property {object} [outputSchema]
 * @property {string} [title]
 * @property {string} [record] The call in a person's words, such as "Delete ticket {id}".
 * @property {(input: Input, call: Call) => unknown} run Returns any JSON value, or throws a `ToolFailure`.
 */

/**
 * A call that waits for the user. Treat `arguments` and `summary` as hostile text: the agent wrote them.
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} tool The served name.
 * @property {string} arguments JSON text. Show it as it is, because parsing would round numbers.
 * @property {string | null} summary
 * @property {string} description
 * @property {boolean} destructive
 * @property {string} created
 * @property {string} expires
 */

/**
 * What became of a call that no longer waits. Only `running` is followed by another.
 * @typedef {object} Outcome
 * @property {string} id The approval's.
 * @property {"running" | "done" | "failed" | "rejected" | "expired" | "void" | "withdrawn" | "allowed"
 *   | "unknown"} state
 * @property {string} text A sentence for the user. Treat it as hostile text: it may quote the agent.
 */

/**
 * @typedef {object} Agents
 * @property {number} paired How many tokens are paired to this user's page.
 * @property {boolean} active Whether their calls come here, and not to a page that the user opened later.
 */

/**
 * @typedef {{ code: string, message: string }} Reason
 * @typedef {{ state: "ready", account: string, tools: string[], ignored: { name: string, reason: string }[] }} Ready
 * @typedef {Ready | { state: "connecting" | "closed", reason: Reason | null }} Status `closed` is final.
 * @typedef {{ code: string, expires: string, command: string }} Pairing
 */

/**
 * @typedef {object} Options
 * @property {string | URL} url Toolcell's origin, or the full URL of its `/pages`.
 * @property {string} capability
 * @property {(signal: AbortSignal) => Promise<string | null>} voucher Asks the back end for a fresh voucher. `null`
 *   says that the user has signed out, and closes the page. After an exception it is asked again.
 * @property {Record<string, Tool>} tools
 * @property {(status: Status) => void} [onStatus]
 * @property {(approvals: Approval[]) => void} [onApprovals] Gets the whole list, which is empty while disconnected.
 * @property {(outcome: Outcome) => void} [onOutcome] Comes before the `onApprovals` that drops the call.
 * @property {(agents: Agents | null) => void} [onAgents] Gets `null` when the connection ends.
 */

/**
 * @typedef {{ type: "call", id: number, tool: string, arguments: unknown, request_id: string | null }} CallMessage
 * @typedef {CallMessage
 *   | { type: "ready", expires_ms: number } & Omit<Ready, "state">
 *   | { type: "refused" } & Reason
 *   | { type: "cancel", id: number }
 *   | { type: "reply", id: number, value?: unknown, error?: Reason }
 *   | { type: "status" } & Agents
 *   | { type: "approvals", approvals: Approval[], ended?: Outcome[] }} HostMessage
 */

/** The host ends a connection that sends more than these. */
const MOST_FRAME_BYTES = 8 * 1024 * 1024;
const MOST_CONTEXT_BYTES = 4096;
/** The pause before reconnecting doubles from the first to the last, less up to half so that pages spread out. */
const FIRST_PAUSE_MS = 500;
const LAST_PAUSE_MS = 30_000;
/** A browser hides WebSocket pings from scripts, so a late answer is the only sign of a dead connection. */
const PATIENCE_MS = 15_000;

const SIGNED_OUT = { code: "unauthenticated", message: "The user has signed out." };

/** A failure that the agent should read, such as a closed ticket. It arrives as `tool_error` with this `code`. */
export class ToolFailure extends Error {
  /**
   * @param {string} code
   * @param {string} message
   * @param {unknown} [details] Any JSON value.
   */
  constructor(code, message, details) {
    super(message);
    this.name = "ToolFailure";
    this.code = code;
    this.details = details;
  }
}

/** Why the host did not do what the page asked. `code` is `unavailable` if the page is not connected. */
export class HostError extends Error {
  /**
   * @param {Reason} reason
   * @param {ErrorOptions} [options]
   */
  constructor({ code, message }, options) {
    super(message, options);
    this.name = "HostError";
    this.code = code;
  }
}

/**
 * Returns its argument. It is here to give `run` the type that `inputSchema` describes.
 * @template {object} const Schema
 * @param {Tool<Schema, Admitted<Schema>>} definition
 */
export function tool(definition) {
  return definition;
}

/**
 * JSON that the host can read: half a surrogate pair, as `slice` leaves of an emoji, becomes U+FFFD.
 * @param {unknown} value
 */
function encode(value) {
  return JSON.stringify(value).replace(/\\(?:(ud[89a-f]..)|.)/g, (escape, half) => (half ? "\ufffd" : escape));
}

/**
 * @param {string} text
 * @param {number} bytes
 */
function fits(text, bytes) {
  return text.length * 3 <= bytes || new TextEncoder().encode(text).length <= bytes;
}

/** @param {string} message */
function unavailable(message) {
  return { code: "unavailable", message };
}

/**
 * Runs a call, and returns the frame that answers it.
 * @param {Tool | undefined} called
 * @param {CallMessage} message
 * @param {Call} call
 */
async function answer(called, message, call) {
  /** @param {{ value: unknown } | { error: Reason & { details?: unknown } }} outcome */
  const result = (outcome) => encode({ type: "result", id: message.id, ...outcome });
  let frame;
  try {
    try {
      if (!called) throw new ToolFailure("not_found", "The page has no such tool.");
      frame = result({ value: (await called.run(/** @type {never} */ (message.arguments), call)) ?? null });
    } catch (error) {
      if (!(error instanceof ToolFailure)) throw error;
      frame = result({ error: { code: String(error.code), message: error.message, details: error.details } });
    }
  } catch (error) {
    // Its text may hold anything that the page knows, so it goes to the browser's console and not to the agent.
    if (!call.signal.aborted) console.error(`The tool ${message.tool} threw`, error);
    return result({ error: { code: "exception", message: "The page failed while it ran this tool." } });
  }
  if (fits(frame, MOST_FRAME_BYTES)) return frame;
  return result({ error: { code: "too_large", message: "The tool ran, but its result is over 8 MiB." } });
}

/** A page's link to Toolcell. It connects at once, and again whenever the connection is lost, until `close`. */
export class LivePage {
  #options;
  #url;
  /** @type {Status} */
  #status = { state: "connecting", reason: null };
  /** @type {Approval[]} */
  #approvals = [];
  /** @type {Agents | null} */
  #agents = null;
  /** @type {unknown} */
  #context = null;
  #failures = 0;
  #lastId = 0;
  /** Aborted when the present connection ends, which stops its listeners, timers, calls and requests. */
  #connection = new AbortController();
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<number, AbortController>} */
  #calls = new Map();
  /** @type {Map<number, { resolve(value: unknown): void, reject(error: HostError): void }>} */
  #requests = new Map();

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
    this.#url = new URL(options.url, location.href);
    this.#url.protocol = this.#url.protocol.replace("http", "ws");
    if (this.#url.pathname === "/") this.#url.pathname = "/pages";
    // Not at once: `voucher` may name the variable that this object is about to be given to.
    this.#after(0, () => this.#connect());
  }

  get status() {
    return this.#status;
  }

  get approvals() {
    return this.#approvals;
  }

  /** `null` until the host has said, and while disconnected. */
  get agents() {
    return this.#agents;
  }

  /**
   * Gets a single-use code for the user to give to `toolcell pair`. It replaces the user's last code.
   * The back end vouches anew first, since the user may have signed out in another tab.
   * @returns {Promise<Pairing>}
   */
  async pair() {
    this.#requireReady();
    try {
      await this.#renew();
    } catch (error) {
      if (error instanceof HostError) throw error;
      throw new HostError(unavailable("The application could not confirm who is signed in."), { cause: error });
    }
    return this.#request({ type: "pair" });
  }

  /**
   * Revokes every token and code that is paired to this user's page.
   * @returns {Promise<{ revoked: number }>}
   */
  unpair() {
    return this.#request({ type: "unpair" });
  }

  /** @param {string} id */
  async approve(id) {
    await this.#request({ type: "decide", approval_id: id, approve: true });
  }

  /**
   * @param {string} id
   * @param {string} [reason] The agent reads it.
   */
  async reject(id, reason) {
    await this.#request({ type: "decide", approval_id: id, approve: false, reason });
  }

  /**
   * Tells agents what the user is looking at.
   * @param {unknown} value At most 4 KiB of JSON, or `null` for nothing.
   */
  setContext(value) {
    const text = encode(value ?? null);
    if (!fits(text, MOST_CONTEXT_BYTES)) throw new RangeError("A page's context is at most 4 KiB of JSON.");
    this.#context = JSON.parse(text);
    if (this.#status.state === "ready") this.#send({ type: "context", value: this.#context });
  }

  /** Withdraws the tools for good, as when the user signs out. Paired tokens stay valid: see `unpair`. */
  close() {
    this.#end("closed", null);
  }

  async #connect() {
    const { signal } = this.#connection;
    const { capability, tools } = this.#options;
    this.#after(PATIENCE_MS, () => {
      if (this.#status.state !== "ready") this.#end("connecting", unavailable("Connecting took too long."));
    });
    try {
      const voucher = await this.#voucher();
      const offered = Object.entries(tools).map(([name, { title, description, inputSchema, outputSchema, record }]) => {
        return { name, title, description, input_schema: inputSchema, output_schema: outputSchema, record };
      });
      const hello = { type: "hello", version: 1, capability, voucher, tools: offered };
      // A browser does not tell a script why a WebSocket failed to open.
      const lost = unavailable("Toolcell cannot be reached, or no policy lists this origin.");
      this.#socket = new WebSocket(this.#url);
      this.#socket.addEventListener("open", () => this.#send(hello), { signal });
      this.#socket.addEventListener("message", ({ data }) => this.#receive(JSON.parse(data)), { signal });
      this.#socket.addEventListener("close", () => this.#end("connecting", lost), { signal });
    } catch (error) {
      if (!signal.aborted) this.#end("connecting", unavailable(String(error)));
    }
  }

  /** A fresh voucher. Throws a `HostError` if this connection has ended meanwhile or the user has signed out. */
  async #voucher() {
    const { signal } = this.#connection;
    const voucher = await this.#options.voucher(AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]));
    if (signal.aborted) throw new HostError(unavailable("The connection ended."));
    if (voucher !== null) return voucher;
    this.#end("closed", SIGNED_OUT);
    throw new HostError(SIGNED_OUT);
  }

  /** Gives the host a fresh voucher, and returns when that expires. If the host refuses it, the page connects anew. */
  async #renew() {
    const { signal } = this.#connection;
    try {
      /** @type {{ expires_ms: number }} */
      const renewed = await this.#request({ type: "vouch", voucher: await this.#voucher() });
      return renewed.expires_ms;
    } catch (error) {
      if (error instanceof HostError && !signal.aborted) {
        this.#end("connecting", { code: error.code, message: error.message });
      }
      throw error;
    }
  }

  /**
   * Renews when half of the time is left, and after a failure when half of the rest is.
   * @param {number} expires
   */
  #renewBefore(expires) {
    const { signal } = this.#connection;
    const left = expires - Date.now();
    // A voucher that seems to have ended on an open connection means that this computer's clock is ahead.
    this.#after(left > 0 ? Math.max(left / 2, FIRST_PAUSE_MS) : LAST_PAUSE_MS, async () => {
      try {
        this.#renewBefore(await this.#renew());
      } catch {
        if (!signal.aborted) this.#renewBefore(expires);
      }
    });
  }

  /** @param {HostMessage} message */
  #receive(message) {
    switch (message.type) {
      case "ready": {
        const { account, tools, ignored } = message;
        this.#failures = 0;
        this.#renewBefore(message.expires_ms);
        if (this.#context !== null) this.#send({ type: "context", value: this.#context });
        this.#status = { state: "ready", account, tools, ignored };
        return this.#options.onStatus?.(this.#status);
      }
      case "refused": {
        const reason = { code: message.code, message: message.message };
        return this.#end(reason.code === "invalid_input" ? "closed" : "connecting", reason);
      }
      case "call":
        return this.#run(message);
      case "cancel":
        this.#calls.get(message.id)?.abort();
        return this.#calls.delete(message.id);
      case "reply": {
        const request = this.#requests.get(message.id);
        this.#requests.delete(message.id);
        return message.error ? request?.reject(new HostError(message.error)) : request?.resolve(message.value);
      }
      case "status":
        this.#agents = { paired: message.paired, active: message.active };
        return this.#options.onAgents?.(this.#agents);
      case "approvals":
        return this.#takeApprovals(message.approvals, message.ended ?? []);
    }
  }

  /**
   * A call that has left the list and has not ended is running.
   * @param {Approval[]} approvals
   * @param {Outcome[]} ended
   */
  #takeApprovals(approvals, ended) {
    const named = new Set([...approvals, ...ended].map(({ id }) => id));
    const running = this.#approvals.filter(({ id }) => !named.has(id));
    this.#approvals = approvals;
    for (const { id } of running) this.#options.onOutcome?.({ id, state: "running", text: "Approved, and running." });
    for (const outcome of ended) this.#options.onOutcome?.(outcome);
    this.#options.onApprovals?.(this.#approvals);
  }

  /** @param {CallMessage} message */
  async #run(message) {
    if (this.#status.state !== "ready") return;
    const [{ tools }, stop] = [this.#options, new AbortController()];
    const call = { signal: stop.signal, requestId: message.request_id, account: this.#status.account };
    this.#calls.set(message.id, stop);
    const frame = await answer(Object.hasOwn(tools, message.tool) ? tools[message.tool] : undefined, message, call);
    // By now the same id may be another call's, on a later connection.
    if (stop.signal.aborted) return;
    this.#calls.delete(message.id);
    this.#socket?.send(frame);
  }

  /**
   * @template Value
   * @param {object} message
   * @returns {Promise<Value>}
   */
  #request(message) {
    return new Promise((resolve, reject) => {
      this.#requireReady();
      const id = ++this.#lastId;
      this.#send({ ...message, id });
      this.#requests.set(id, { resolve, reject });
      this.#after(PATIENCE_MS, () => {
        if (this.#requests.has(id)) this.#end("connecting", unavailable("Toolcell does not answer."));
      });
    });
  }

  #requireReady() {
    if (this.#status.state !== "ready") throw new HostError(unavailable("The page is not connected to Toolcell."));
  }

  /** @param {object} message */
  #send(message) {
    this.#socket?.send(encode(message));
  }

  /**
   * Acts after a delay, unless the present connection has ended by then.
   * @param {number} delay
   * @param {() => unknown} act
   */
  #after(delay, act) {
    const { signal } = this.#connection;
    setTimeout(() => signal.aborted || act(), delay);
  }

  /**
   * Ends the present connection. The application hears of it last, so that it may throw or call `close`.
   * @param {"connecting" | "closed"} state
   * @param {Reason | null} reason
   */
  #end(state, reason) {
    if (this.#status.state === "closed") return;
    const stopped = [this.#connection, ...this.#calls.values()];
    const hadApprovals = this.#approvals.length > 0;
    const hadAgents = this.#agents !== null;
    this.#status = { state, reason };
    this.#approvals = [];
    this.#agents = null;
    this.#connection = new AbortController();
    this.#socket?.close();
    this.#socket = undefined;
    for (const { reject } of this.#requests.values()) reject(new HostError(unavailable("The connection ended.")));
    this.#requests.clear();
    this.#calls.clear();
    if (state === "connecting") {
      const pause = Math.min(FIRST_PAUSE_MS * 2 ** this.#failures++, LAST_PAUSE_MS);
      this.#after(pause * (1 - Math.random() / 2), () => this.#connect());
    }
    for (const controller of stopped) controller.abort();
    if (hadApprovals) this.#options.onApprovals?.(this.#approvals);
    if (hadAgents) this.#options.onAgents?.(null);
    this.#options.onStatus?.(this.#status);
  }
}
