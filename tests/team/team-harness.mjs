// People who share a home through git, and the places on loopback that its capabilities come from.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";

import { digestOf, mockFor } from "../registry/registry-harness.mjs";
import { BINARY, CACHE, CLIENT_INFO, REPOSITORY, SDK_1, temporaryFolder, until } from "../support/harness.mjs";
import { run, succeeded } from "../support/programs.mjs";

export const text = JSON.stringify;
export const hexOf = (bytes) => digestOf(bytes).slice("sha256:".length);

const MIMIC = fs.readFileSync(path.join(REPOSITORY, "target/guests/wasm32-wasip2/release/mimic.wasm"));
const MANIFEST_ROOM = "@".repeat(1 << 16);

function mimic(tools, needs = []) {
  const wasm = Buffer.from(MIMIC);
  wasm.write(text({ tools: tools.map((name) => ({ name })), extras: { needs } }).padEnd(MANIFEST_ROOM.length), wasm.indexOf(MANIFEST_ROOM));
  return wasm;
}

/** Two versions of a component. Each tool answers with its own name. */
export const FIRST = mimic(["stays", "goes"]);
export const SECOND = mimic(["stays", "comes"], [{ kind: "keyvalue", reason: "to count" }]);

const TERMINAL = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

/** An account with nothing in it. Only the compile cache is shared. */
export class Person {
  folder = temporaryFolder();
  home = this.path("toolcell");
  env = { PATH: process.env.PATH, HOME: this.folder, TOOLCELL_HOME: this.home, TOOLCELL_CACHE: CACHE, GIT_CONFIG_NOSYSTEM: "1" };
  #t;
  #stops = [];

  constructor(t) {
    this.#t = t;
    this.write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n[pull]\nff = only\n");
    t.after(async () => {
      for (const stop of this.#stops) await stop();
    });
  }

  /** Someone with an empty home that is a git repository. With `npm`, that is their registry. */
  static async author(t, { npm, settings } = {}) {
    const author = new Person(t);
    if (npm) author.write(".npmrc", `registry=${npm.origin}/\n`);
    await author.run("init", "--empty");
    if (settings) author.write("toolcell/toolcell.toml", settings);
    await author.git("init");
    return author;
  }

  /** Commits the home, and returns someone else who has cloned it. */
  async share() {
    await this.commit();
    const member = new Person(this.#t);
    if (this.has(".npmrc")) member.write(".npmrc", this.read(".npmrc"));
    await this.git("clone", this.home, member.home);
    return member;
  }

  async commit() {
    await this.git("add", "-A");
    await this.git("commit", "--allow-empty", "-m", "Change the tools");
  }

  async pullFrom(author) {
    await author.commit();
    await this.git("pull");
  }

  async git(...words) {
    return succeeded(await run("git", words, { env: this.env, cwd: this.home }));
  }

  /** A path in the account's own folder. */
  path(name) {
    return path.join(this.folder, name);
  }

  has(name) {
    return fs.existsSync(this.path(name));
  }

  read(name) {
    return fs.readFileSync(this.path(name), "utf8");
  }

  write(name, contents) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), contents);
    return this.path(name);
  }

  policy(name) {
    return this.read(`toolcell/capabilities/${name}/policy.toml`);
  }

  setPolicy(name, policy) {
    this.write(`toolcell/capabilities/${name}/policy.toml`, policy);
  }

  /** The digest of each file in a capability's folder. */
  capabilities() {
    const folder = path.join(this.home, "capabilities");
    const files = fs.readdirSync(folder, { recursive: true }).filter((name) => name.includes("/") && fs.statSync(path.join(folder, name)).isFile());
    return Object.fromEntries(files.map((name) => [name, hexOf(fs.readFileSync(path.join(folder, name)))]));
  }

  /** Runs a command of Toolcell's with no terminal, and returns how it ended. */
  try(...words) {
    return run(BINARY, words, { env: this.env, cwd: this.folder });
  }

  /** All that a command prints, which must succeed. */
  async run(...words) {
    const ended = await this.try(...words);
    succeeded(ended);
    return ended.output;
  }

  /** All that a command prints, which must fail. */
  async fail(...words) {
    const { status, output } = await this.try(...words);
    assert.equal(status, 1, `${words.join(" ")}\n${output}`);
    return output;
  }

  /** Runs a command at a terminal, and types what `answer(output)` returns at each question. */
  async atTerminal(words, answer) {
    const child = spawn("python3", ["-c", TERMINAL, BINARY, ...words], { env: this.env, cwd: this.folder });
    const closed = once(child, "close");
    this.#stops.push(() => (child.kill(), closed));
    let output = "";
    for await (const chunk of child.stdout) {
      output += chunk;
      if (/\[y\/n\]\W*$/i.test(output)) child.stdin.write(`${await answer(output)}\n`);
    }
    return { status: (await closed)[0], output };
  }

  async setSecret(name, value) {
    succeeded(await run("sh", ["-c", 'echo "$2" | "$0" secret set "$1"', BINARY, name, value], { env: this.env }));
  }

  async call(tool, input = {}) {
    return succeeded(await this.try("call", tool, text(input)));
  }

  /** What the package's server says of itself. */
  async about(name, input) {
    return JSON.parse(await this.call(`${name}_about`, input));
  }

  async #byName(command) {
    return Object.fromEntries(JSON.parse(succeeded(await this.try(command, "--json"))).map((entry) => [entry.name, entry]));
  }

  list() {
    return this.#byName("list");
  }

  outdated() {
    return this.#byName("outdated");
  }

  /** The capabilities that are off until `sync` accepts them. */
  async waiting() {
    const waiting = Object.values(await this.list()).filter(({ off }) => off?.includes("toolcell sync"));
    return waiting.map(({ name }) => name).sort();
  }

  async events(event) {
    const lines = succeeded(await this.try("audit", "export")).split("\n").filter(Boolean);
    return lines.map((line) => JSON.parse(line)).filter((record) => record.event === event);
  }

  async push(reference, wasm) {
    return succeeded(await this.try("push", this.write("pushed.wasm", wasm), reference));
  }

  /** The official client, on a server that runs until the test ends. */
  async connect() {
    const transport = new SDK_1.classes.Stdio({ command: BINARY, args: ["serve", "--stdio"], env: this.env, cwd: this.folder, stderr: "ignore" });
    const client = new SDK_1.classes.Client(CLIENT_INFO);
    this.#stops.push(() => client.close());
    await client.connect(transport);
    const find = async (name) => (await client.listTools()).tools.find((tool) => tool.name === name);
    return {
      find,
      call: (name, input = {}) => client.callTool({ name, arguments: input }),
      serves: (name) => until(`${name} to be served`, () => find(name)),
      drops: (name) => until(`${name} to be off`, async () => !(await find(name))),
    };
  }

  /** Serves HTTP, and returns the log up to the address. */
  async serve() {
    const child = spawn(BINARY, ["serve", "--http", "--port", "0"], { env: this.env, stdio: ["ignore", "ignore", "pipe"] });
    const exited = once(child, "exit");
    this.#stops.push(() => (child.kill(), exited));
    let log = "";
    child.stderr.on("data", (chunk) => (log += chunk));
    return until("the server to listen", () => {
      assert.equal(child.exitCode, null, log);
      return /listening on http:\S+:\d+\s/.test(log) && log;
    });
  }
}

/** A web server for `files`, by their paths. */
export async function siteFor(t, files = {}) {
  const site = await mockFor(t, ({ url }, response) => {
    const body = files[url.split("?")[0]];
    response.writeHead(body ? 200 : 404, { "content-type": typeof body === "string" ? "application/json" : "application/octet-stream" }).end(body);
  });
  return { ...site, files };
}

/** An npm registry with version 1.0.0 of `notes-mcp`, which is `server.mjs`. */
export async function npmFor(t) {
  const [site, folder, versions] = [await siteFor(t), temporaryFolder(), {}];
  fs.mkdirSync(path.join(folder, "package"));
  fs.copyFileSync(new URL("server.mjs", import.meta.url), path.join(folder, "package/server.mjs"));
  const publish = (version, more) => {
    const manifest = { name: "notes-mcp", version, bin: { notes: "server.mjs" }, tools: ["about"], ...more };
    fs.writeFileSync(path.join(folder, "package/package.json"), text(manifest));
    const archive = execFileSync("tar", ["-czf", "-", "-C", folder, "package"]);
    const route = `/notes-mcp/-/notes-mcp-${version}.tgz`;
    versions[version] = { ...manifest, dist: { tarball: site.origin + route, integrity: `sha512-${createHash("sha512").update(archive).digest("base64")}` } };
    site.files[route] = archive;
    site.files["/notes-mcp"] = text({ name: "notes-mcp", "dist-tags": { latest: version }, versions });
  };
  publish("1.0.0");
  return { ...site, publish };
}

export function assertHas(output, ...parts) {
  for (const part of parts) assert.ok(output.includes(part), `${text(part)} is not in:\n${output}`);
}
