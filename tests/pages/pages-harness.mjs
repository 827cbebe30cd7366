// A real browser, a server that pages connect to, and official clients paired with them.

/* global document, reportError -- in the functions that run in the page */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { after, before } from "node:test";
import { promisify } from "node:util";

import { chromium } from "playwright-core";

import { start } from "../servers/loopback.mjs";
import { BINARY, CACHE, CLIENT_INFO, Host, MODERN_2, until } from "../support/harness.mjs";

export const SECRET = "a secret for tests, of more than 32 bytes";

let browser;

before(async () => {
  const name = process.env.CHROMIUM || "chromium";
  const places = (process.env.PATH ?? "").split(path.delimiter).map((folder) => path.resolve(folder, name));
  const executablePath = places.find(fs.existsSync) ?? assert.fail(`${name} is missing; run scripts/browser`);
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser?.close());

/** A Toolcell that serves HTTP, with the browser profiles and agents around it. All end with the test. */
export class Stage {
  host = new Host("http");
  /** The errors, dialogs and CSP violations of every page. */
  faults = [];
  url;
  #server;
  #endings = [];
  #homes = 0;

  static async open(test) {
    const stage = new Stage();
    test.after(async () => {
      for (const end of stage.#endings.reverse()) await end();
      await stage.stop();
      await stage.host.stop({ crash: true });
      assert.deepEqual(stage.faults, []);
    });
    await stage.serve();
    return stage;
  }

  /** Starts the server, on its earlier port if it had one. */
  async serve() {
    const args = ["--home", this.host.home, "serve", "--http", "--port", this.url ? new URL(this.url).port : "0"];
    this.#server = start({ command: BINARY, args, env: { TOOLCELL_CACHE: CACHE, TICKET_PAGE_SECRET: SECRET } });
    this.url = await this.#server.origin;
  }

  stop() {
    return this.#server.stop();
  }

  /** Adds a capability in one step, and waits until it is served. */
  async add(name, policy) {
    const [staged, capabilities] = [name, "capabilities"].map((folder) => path.join(this.host.home, folder));
    fs.mkdirSync(staged);
    fs.writeFileSync(path.join(staged, "policy.toml"), policy);
    fs.renameSync(staged, path.join(capabilities, name));
    await this.loaded();
  }

  loaded() {
    return until("every capability to load", async () => {
      const { capabilities } = await (await fetch(`${this.url}/health`)).json();
      assert.ok(!capabilities?.broken, "a policy does not load");
      const entries = fs.readdirSync(path.join(this.host.home, "capabilities"), { withFileTypes: true });
      return capabilities?.serving === entries.filter((entry) => entry.isDirectory()).length;
    });
  }

  /** A page in a browser profile of its own. */
  async newPage() {
    const context = await browser.newContext();
    this.#endings.push(() => context.close());
    context.setDefaultTimeout(60_000);
    context.on("weberror", (fault) => this.faults.push(fault.error().message));
    context.on("dialog", (dialog) => this.faults.push(dialog.message()) && dialog.dismiss());
    await context.addInitScript(() =>
      document.addEventListener("securitypolicyviolation", (event) => reportError(new Error(event.violatedDirective))),
    );
    return context.newPage();
  }

  /** Runs `pair` in a home that does not exist yet, and joins an official client to `bridge` there. */
  async pair(code, kind = MODERN_2) {
    const home = path.join(this.host.home, `../agent-${++this.#homes}`);
    const command = (...words) => ["--home", home, ...words, "--url", this.url];
    const { stdout, stderr } = await promisify(execFile)(BINARY, command("pair", code), { env: {} });
    const saved = path.join(home, "state/paired");
    const file = path.join(saved, fs.readdirSync(saved)[0]);
    const { token } = JSON.parse(fs.readFileSync(file, "utf8"));
    const transport = new kind.classes.Stdio({ command: BINARY, args: command("bridge"), stderr: "pipe" });
    transport.stderr.resume();
    return { token, file, printed: stdout + stderr, ...(await this.#agent(kind, transport)) };
  }

  /** An official client at an MCP route, with a token or with none. */
  connect(route, token) {
    const requestInit = { headers: bearer(token) };
    return this.#agent(MODERN_2, new MODERN_2.classes.Http(new URL(route, this.url), { requestInit }));
  }

  async #agent(kind, transport) {
    const client = new kind.classes.Client(CLIENT_INFO, kind.options);
    this.#endings.push(() => client.close());
    await client.connect(transport);
    const call = (name, input, options) => kind.callTool(client, { name, arguments: input }, options);
    const describe = async () => valueOf(await call("toolcell_describe", {}));
    return {
      ...{ client, call, describe },
      listed: async () => (await client.listTools()).tools.map(({ name }) => name).sort(),
      described: async () => (await describe()).tools.map(({ id }) => id).sort(),
      invoke: (id, input = {}, { requestId, ...options } = {}) =>
        call("toolcell_invoke", { id, arguments: input, request_id: requestId }, options),
      outcome: (id, wait = 50) => call("toolcell_approval_status", { approval_id: id, wait_seconds: wait }),
    };
  }

  /** The HTTP status that the facade gives a token. */
  async statusFor(token) {
    const response = await fetch(`${this.url}/mcp/facade`, {
      method: "POST",
      headers: { ...bearer(token), "Content-Type": "application/json", Accept: "application/json, text/event-stream" },
      body: JSON.stringify({
        ...{ jsonrpc: "2.0", id: 1, method: "initialize" },
        params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: CLIENT_INFO },
      }),
    });
    await response.body?.cancel();
    return response.status;
  }

  /** `POST /pair`, as its status and its answer's fields. */
  async trade(code) {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ code }) };
    const response = await fetch(`${this.url}/pair`, request);
    return { status: response.status, ...(await response.json()) };
  }
}

function bearer(token) {
  return token ? { Authorization: `Bearer ${token}` } : {};
}

/** Checks that a call succeeded, and returns its structured output. */
export function valueOf(result) {
  assert.ok(!result.isError, JSON.stringify(result));
  return result.structuredContent;
}
