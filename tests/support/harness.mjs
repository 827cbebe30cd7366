// Throwaway homes, the real binary, and the official clients connected to it.

import assert from "node:assert/strict";
import { execFile, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { Client as Client2, StreamableHTTPClientTransport as Http2 } from "@modelcontextprotocol/client";
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

export const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
export const BINARY = path.resolve(process.env.TOOLCELL_BIN ?? path.join(REPOSITORY, "target/debug/toolcell"));
const GUESTS = path.join(REPOSITORY, "target/guests/wasm32-wasip2/release");
export const CACHE = path.join(REPOSITORY, "target/tmp/cache");

/** Long enough for a cold compile on a busy machine. Only a failing test waits it out. */
const PATIENCE_MS = 60_000;

export const CLIENT_INFO = { name: "toolcell-tests", version: "1.0.0" };
export const DOORS = ["stdio", "http"];

export const SDK_1 = {
  name: "sdk 1.x",
  version: "2025-11-25",
  classes: { Client: Client1, Stdio: Stdio1, Http: Http1 },
  callTool: (client, params, options) => client.callTool(params, undefined, options),
};
export const HANDSHAKE_2 = {
  name: "client 2.x, handshake era",
  version: "2025-11-25",
  era: "legacy",
  classes: { Client: Client2, Stdio: Stdio2, Http: Http2 },
  callTool: (client, params, options) => client.callTool(params, options),
};
export const MODERN_2 = {
  ...HANDSHAKE_2,
  name: "client 2.x, 2026-07-28",
  version: "2026-07-28",
  era: "modern",
  options: { versionNegotiation: { mode: "auto" } },
};
export const CLIENTS = [SDK_1, HANDSHAKE_2, MODERN_2];

/** Polls until `look` returns something truthy, and returns that. */
export async function until(what, look) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const found = await look();
    if (found) return found;
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
    await delay(25);
  }
}

/** Checks that a result is a failure as the contract has it, and returns its details and text. */
export function assertFailure(result, code) {
  assert.equal(result.isError, true, JSON.stringify(result));
  assert.equal(result.structuredContent, undefined);
  assert.equal(result._meta["toolcell/error"].code, code);
  return { ...result._meta["toolcell/error"], text: result.content[0].text };
}

/** A policy that admits `alice` and `bob` over MCP, followed by `rest`. */
export function policy(rest = "") {
  return `expose = ["mcp"]\napproval = "never"\n[access]\naccounts = ["alice", "bob"]\n${rest}`;
}

/** One call at a time, which no limit ends: the next can only run once this one has really stopped. */
export const ONE_ENDLESS_CALL = `[limits]\nconcurrency = 1\ntimeout = "1h"\nfuel = 1_000_000_000_000_000\n`;

/** A home, and the processes that serve it through one door. */
export class Host {
  /** The environment of every host's processes. */
  static variables = { TOOLCELL_CACHE: CACHE };

  #folder = temporaryFolder();
  #home = path.join(this.#folder, "home");
  #door;
  #binary;
  #tokens = new Map();
  #connections = [];
  #server;
  #address;

  constructor(door, settings = "", binary = BINARY) {
    this.#door = door;
    this.#binary = binary;
    fs.mkdirSync(path.join(this.#home, "capabilities"), { recursive: true });
    fs.writeFileSync(path.join(this.#home, "toolcell.toml"), settings);
  }

  get home() {
    return this.#home;
  }

  /** Adds a capability's folder in one step, so that a running server never sees half of it. */
  add(name, guest, policyText) {
    const staged = path.join(this.#folder, name);
    fs.mkdirSync(staged);
    fs.copyFileSync(path.join(GUESTS, `${guest}.wasm`), path.join(staged, "component.wasm"));
    fs.writeFileSync(path.join(staged, "policy.toml"), policyText);
    fs.renameSync(staged, path.join(this.#home, "capabilities", name));
  }

  #command(args, env = {}) {
    return { command: this.#binary, args: ["--home", this.#home, ...args], env: { ...Host.variables, ...env } };
  }

  /** Runs a command that must succeed, and returns its stdout. */
  async run(...words) {
    const { command, args, env } = this.#command(words);
    return (await promisify(execFile)(command, args, { env, timeout: PATIENCE_MS })).stdout;
  }

  /** The audit log's calls. */
  async calls() {
    const lines = (await this.run("audit", "list", "--json")).split("\n").filter(Boolean);
    return lines.map((line) => JSON.parse(line)).filter((record) => record.event === "call");
  }

  /** Waits for a call with these fields to be in the audit log. */
  audited(fields) {
    const matches = (record) => Object.entries(fields).every(([key, value]) => record[key] === value);
    return until(`the audit record ${JSON.stringify(fields)}`, async () => (await this.calls()).find(matches));
  }

  async #token(account) {
    if (!this.#tokens.has(account)) {
      this.#tokens.set(account, (await this.run("token", "create", "--account", account)).trim());
    }
    return this.#tokens.get(account);
  }

  async #listen(port = "0") {
    const { command, args, env } = this.#command(["serve", "--http", "--port", port]);
    const child = spawn(command, args, { env, stdio: ["ignore", "ignore", "pipe"] });
    this.#server = { child, exited: once(child, "exit") };
    let log = "";
    child.stderr.on("data", (chunk) => (log += chunk));
    const [, address] = await until("the server to listen", () => {
      assert.equal(child.exitCode, null, log);
      return log.match(/listening on (https?:\S+:\d+)\s/);
    });
    this.#address = new URL("/mcp", address);
  }

  async #transport({ Stdio, Http }, token) {
    if (this.#door === "stdio") {
      const command = this.#command(["serve", "--stdio"], { TOOLCELL_TOKEN: token });
      const transport = new Stdio({ ...command, stderr: "pipe" });
      transport.stderr.resume();
      return transport;
    }
    if (!this.#server) await this.#listen();
    return new Http(this.#address, { requestInit: { headers: { Authorization: `Bearer ${token}` } } });
  }

  /**
   * Connects one of `CLIENTS`. Over stdio each connection has a server of its own, and over HTTP all
   * share one. `received` holds the messages that arrive from then on, in order.
   */
  async connect(kind, { account = "alice", ...options } = {}) {
    const transport = await this.#transport(kind.classes, await this.#token(account));
    const client = new kind.classes.Client(CLIENT_INFO, { ...kind.options, ...options });
    const connection = {
      client,
      transport,
      received: [],
      call: (name, input, callOptions) => kind.callTool(client, { name, arguments: input }, callOptions),
      notifications: (method) => connection.received.filter((got) => got.method === method).map((got) => got.params),
    };
    this.#connections.push(connection);
    await client.connect(transport);
    assert.equal(client.getProtocolEra?.(), kind.era);
    const deliver = transport.onmessage;
    transport.onmessage = (message, extra) => {
      connection.received.push(message);
      deliver(message, extra);
    };
    return connection;
  }

  /** Ends every client and server, cleanly or as a crash would. The next `connect` starts afresh. */
  async stop({ crash = false } = {}) {
    const [connections, server] = [this.#connections.splice(0), this.#server];
    this.#server = undefined;
    for (const { client, transport } of connections) {
      if (crash && transport.pid) process.kill(transport.pid, "SIGKILL");
      await client.close();
    }
    server?.child.kill(crash ? "SIGKILL" : "SIGTERM");
    await server?.exited;
  }

  /** Serves HTTP again after `stop`, at the address that it had. */
  resume() {
    return this.#listen(this.#address.port);
  }
}

const temporaryFolders = [];
process.once("exit", () => {
  for (const folder of temporaryFolders) {
    spawnSync("chmod", ["-R", "u+rwX", folder]);
    fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
});

/**
 * A folder that is removed when the process ends. A test's hook would come before those that stop the servers
 * in it, and by failing would skip them.
 */
export function temporaryFolder() {
  temporaryFolders.push(fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "toolcell-"))));
  return temporaryFolders.at(-1);
}

/** A host that is stopped when the test ends. */
export function hostFor(test, door, settings) {
  const host = new Host(door, settings);
  test.after(() => host.stop({ crash: true }));
  return host;
}
