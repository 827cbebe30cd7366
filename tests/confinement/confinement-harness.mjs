// A user who is not root, on a machine with or without namespaces.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";

import { ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { BINARY, CLIENT_INFO, REPOSITORY, SDK_1, temporaryFolder, until } from "../support/harness.mjs";
import { run, succeeded } from "../support/programs.mjs";

export const NAMESPACES = "namespaces";
export const LANDLOCK = "landlock";
export const TIERS = [NAMESPACES, LANDLOCK];

const IS_ROOT = process.getuid() === 0;
const NOBODY = "65534";
const AS_USER = IS_ROOT ? ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"] : [];
/** Root's own programs may lie where no other user can run them. */
const PATH = IS_ROOT ? `/usr/bin:/bin:/usr/local/bin:${path.dirname(process.execPath)}` : process.env.PATH;
/** What the installers need to reach this machine's registries. */
const PASSED = Object.entries(process.env).filter(([name]) => /^(SSL_CERT_|PIP_INDEX_URL|PIP_CERT|npm_config_registry)/.test(name));

/** The checkout may not be open to that user either. */
const PROGRAMS = temporaryFolder();
fs.chmodSync(PROGRAMS, 0o755);
const [TOOLCELL, UNRULY, WITHOUT_NAMESPACES] = [
  BINARY,
  ...["unruly.py", "without_namespaces.py"].map((name) => path.join(REPOSITORY, "tests/servers", name)),
].map((file) => {
  const copy = path.join(PROGRAMS, path.basename(file));
  fs.copyFileSync(file, copy, fs.constants.COPYFILE_FICLONE);
  return copy;
});

export const text = JSON.stringify;

/** Listens on loopback until `t` ends, and returns the port. */
export async function listen(t, server, address = { host: "127.0.0.1", port: 0 }) {
  await once(server.listen(address), "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections?.();
  });
  server.unref();
  return server.address().port;
}

export class User {
  folder = temporaryFolder();
  env = { ...Object.fromEntries(PASSED), PATH, HOME: this.folder, TOOLCELL_HOME: this.path("toolcell") };
  #stops = [];

  /** `tier` may also be "neither", and may be changed later. */
  constructor(t, tier) {
    this.tier = tier;
    this.write("toolcell/toolcell.toml", "");
    t.after(() => this.stop());
  }

  /** A path in the user's home. */
  path(name) {
    return path.join(this.folder, name);
  }

  /** Makes everything that the test has put in the user's home the user's. */
  own() {
    if (IS_ROOT) execFileSync("chown", ["-hR", "--from=0", `${NOBODY}:${NOBODY}`, this.folder]);
  }

  write(name, contents, mode) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), contents, { mode });
    this.own();
    return this.path(name);
  }

  read(name) {
    return fs.readFileSync(this.path(name), "utf8");
  }

  command(words) {
    const machine = { [NAMESPACES]: [], [LANDLOCK]: ["python3", WITHOUT_NAMESPACES] }[this.tier];
    const [command, ...args] = [...AS_USER, ...(machine ?? ["python3", WITHOUT_NAMESPACES, "--nor-landlock"]), TOOLCELL, ...words];
    return { command, args };
  }

  /** Runs a command of Toolcell's, and returns how it ended. */
  try(...words) {
    return this.tryIn(this.folder, ...words);
  }

  tryIn(cwd, ...words) {
    const { command, args } = this.command(words);
    return run(command, args, { env: this.env, cwd });
  }

  async run(...words) {
    return succeeded(await this.try(...words));
  }

  async shell(line) {
    const [command, ...args] = [...AS_USER, "sh", "-ec", line];
    return succeeded(await run(command, args, { env: this.env, cwd: this.folder }));
  }

  setPolicy(name, policy) {
    this.write(`toolcell/capabilities/${name}/policy.toml`, `expose = ["mcp", "http"]\naccess = { public = true }\n${policy}\n`);
  }

  /** Adds the unruly server. `more` follows the keys of its `[upstream]`. */
  async addUnruly(name, more = "", python = "python3") {
    this.setPolicy(name, `[upstream]\ncommand = ${text(python)}\nargs = [${text(UNRULY)}]\n${more}`);
    await this.run("upstream", "pin", name, "--all", "--yes");
  }

  async records() {
    return (await this.run("audit", "export")).split("\n").filter(Boolean).map(JSON.parse);
  }

  /** Waits for the audit to hold an access, and returns its record. */
  audited(action, target, granted) {
    const matches = (access) => access.action === action && access.target === target && access.granted === granted;
    return until(`${action} ${target} in the audit`, async () => (await this.records()).find((record) => record.accesses?.some(matches)));
  }

  /** The official client on stdio. With `roots`, it names those folders, as they are whenever it is asked. */
  async connect({ cwd = this.folder, roots, words = ["serve", "--stdio"] } = {}) {
    const transport = new SDK_1.classes.Stdio({ ...this.command(words), env: this.env, cwd, stderr: "pipe" });
    const client = new SDK_1.classes.Client(CLIENT_INFO, { capabilities: roots ? { roots: { listChanged: true } } : {} });
    if (roots) client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: roots.map((root) => ({ uri: pathToFileURL(root).href })) }));
    const connection = {
      client,
      transport,
      log: "",
      call: (name, input = {}, _meta) => client.callTool({ name, arguments: input, _meta }),
      /** What the unruly server `name` made of some Python. */
      async attempt(name, code) {
        const answer = await connection.call(`${name}_run`, { code });
        assert.ok(answer.structuredContent, `${text(answer)}\n${connection.log}`);
        return answer.structuredContent;
      },
      async value(name, code) {
        const { result, error } = await connection.attempt(name, code);
        assert.equal(error, undefined, `${code}\n${error}\n${connection.log}`);
        return result;
      },
      logs: (words) => until(`${words} in the log`, () => connection.log.includes(words)),
    };
    transport.stderr.on("data", (chunk) => (connection.log += chunk));
    this.#stops.push(() => client.close());
    await client.connect(transport);
    return connection;
  }

  /** Serves HTTP, and returns a function that calls a tool there. */
  async serve() {
    const { command, args } = this.command(["serve", "--http", "--port", "0"]);
    const child = spawn(command, args, { env: this.env, cwd: this.folder, stdio: ["ignore", "ignore", "pipe"] });
    const exited = once(child, "exit");
    this.#stops.push(() => (child.kill(), exited));
    let log = "";
    child.stderr.on("data", (chunk) => (log += chunk));
    const [, origin] = await until("the server to listen", () => {
      assert.equal(child.exitCode, null, log);
      return log.match(/listening on (http:\S+:\d+)\s/);
    });
    return async (token, name, input) => {
      const request = { method: "POST", headers: { Authorization: `Bearer ${token}` }, body: text({ name, arguments: input }) };
      return (await fetch(`${origin}/tool`, request)).json();
    };
  }

  async stop() {
    for (const stop of this.#stops.splice(0)) await stop();
  }
}

/** The ids of the processes whose command line holds this word. */
export function processesWith(word) {
  const has = (id) => {
    try {
      return fs.readFileSync(`/proc/${id}/cmdline`, "utf8").includes(word);
    } catch {
      return false;
    }
  };
  return fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name) && has(name));
}
