// A real PostgreSQL, nodes with a home each, and nginx in front of them.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import readline from "node:readline";
import { after } from "node:test";

import { BINARY, CACHE, Host, REPOSITORY, temporaryFolder, until } from "../support/harness.mjs";
import { program, run, succeeded } from "../support/programs.mjs";

const PATH = [path.join(REPOSITORY, ".local/postgres/bin"), process.env.PATH].join(path.delimiter);

/** Ends what it is given when its suite does. */
export function owner() {
  const endings = [];
  after(async () => {
    for (const end of endings.reverse()) await end();
  });
  return { after: (end) => endings.push(end) };
}

/** Runs a program that ends with its owner, which is a test or anything else with an `after`. */
function start(owner, command, args, env, signal) {
  const child = spawn(command, args, { env, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "close");
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  const stop = (how = signal) => {
    child.kill(how);
    return exited;
  };
  owner.after(() => stop());
  const wait = (what, look) =>
    until(what, () => {
      assert.equal(child.exitCode, null, log);
      return look();
    });
  return { stop, wait, log: () => log };
}

/** `order` takes the lines that scripts/postgres does. */
export async function postgres(owner) {
  const child = spawn(path.join(REPOSITORY, "scripts/postgres"), { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  owner.after(() => {
    child.stdin.end();
    return exited;
  });
  const lines = readline.createInterface(child.stdout)[Symbol.asyncIterator]();
  const next = async () => (await lines.next()).value ?? assert.fail("scripts/postgres has ended");
  const server = await next();
  let databases = 0;
  return {
    url: server,
    async order(...orders) {
      for (const order of orders) {
        child.stdin.write(`${order}\n`);
        assert.equal(await next(), order);
      }
    },
    /** The URL of a new, empty database. */
    async create() {
      const name = `store_${++databases}`;
      await psql(server, "--command", `CREATE DATABASE ${name}`);
      return new URL(name, server).href;
    },
  };
}

export async function psql(url, ...args) {
  const flags = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"];
  return succeeded(await run("psql", [...flags, ...args, url], { env: { PATH } }));
}

/**
 * A way to the database that a test can break. `cut()` silences the connections that exist, as a lost route does, and
 * `cutAfter(text)` does so once a node has sent that. While `down` is set, new ones are silent too.
 * `delay` is a text, and how long the statement that holds it takes to arrive.
 */
export async function route(owner, url) {
  const [target, pairs] = [new URL(url), []];
  let awaited;
  const link = {
    down: false,
    cut: () => pairs.flat().forEach((socket) => socket.removeAllListeners("data").removeAllListeners("close").pause()),
    close: () => pairs.flat().forEach((socket) => socket.destroy()),
    cutAfter: (text, count = 1) => new Promise((done) => (awaited = { text, count, done })),
  };
  const server = net.createServer({ noDelay: true }, (near) => {
    const far = net.connect({ port: target.port, host: target.hostname, noDelay: true });
    pairs.push([near, far].map((socket) => socket.on("error", () => {})));
    if (link.down) return;
    let delayed;
    far.on("data", (bytes) => near.write(bytes)).on("close", () => near.destroy());
    near.on("close", () => far.destroy()).on("data", (bytes) => {
      far.write(bytes);
      if (link.delay && !delayed && bytes.includes(link.delay[0])) {
        delayed = near.pause();
        setTimeout(() => near.resume(), link.delay[1]);
      }
      if (!awaited || !bytes.includes(awaited.text) || --awaited.count) return;
      link.cut();
      awaited = void awaited.done();
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  owner.after(() => {
    link.close();
    server.close();
  });
  return Object.assign(link, { url: url.replace(`:${target.port}`, `:${server.address().port}`) });
}

/** Writes `NAME.crt` and `NAME.key` for `names`, signed by `issuer`, or else those of an authority. */
export async function certify(folder, name, issuer, names = ["IP:127.0.0.1"]) {
  const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
  const extensions = `${names.length ? `-addext subjectAltName=${names} ` : ""}-addext basicConstraints=CA:FALSE`;
  const signed = issuer ? ` -CA ${issuer}.crt -CAkey ${issuer}.key ${extensions}` : "";
  const words = `req -x509 -days 2 -subj /CN=${name} ${key} -out ${name}.crt${signed}`;
  succeeded(await run("openssl", words.split(" "), { cwd: folder, env: { PATH } }));
}

/** A client of the plain HTTP routes. An answer is the fields of its body, and `status`. */
export function clientOf(origin, token) {
  async function send(method, route, body, headers = {}) {
    const response = await fetch(new URL(route, origin), {
      method,
      headers: { ...(token && { Authorization: `Bearer ${token}` }), ...headers },
      body: body && JSON.stringify(body),
    });
    const text = await response.text();
    const isJson = response.headers.get("content-type")?.includes("json");
    return { ...(isJson ? JSON.parse(text) : { text }), status: response.status };
  }
  return {
    send,
    get: (route) => send("GET", route),
    call: (name, steps, { id, task } = {}) =>
      send("POST", "/tool", { name, arguments: { steps }, task }, id ? { "Idempotency-Key": id } : {}),
  };
}

/** A home on the database at `url`, or without one on the embedded store. */
export function nodeFor(owner, url, settings = "") {
  const host = new Host("http", `${settings}\n${url ? `[store]\nurl = "${url}"\nconnections = 4\n` : ""}`);
  let server, address;
  owner.after(async () => {
    await server?.stop();
    await host.stop({ crash: true });
  });
  const env = { TOOLCELL_CACHE: CACHE, TOOLCELL_LOG: "trace" };
  const attempt = (args, variables) => run(BINARY, ["--home", host.home, ...args], { env: { ...env, ...variables } });
  const command = async (...args) => succeeded(await attempt(args));
  const node = {
    home: host.home,
    add: (name, policy) => host.add(name, "probe", policy),
    attempt,
    run: command,
    json: async (...args) => JSON.parse(await command(...args, "--json")),
    token: (account) => command("token", "create", "--account", account),
    async credits(name) {
      return (await node.json("account", "list")).find(({ account }) => account === name)?.credits ?? 0;
    },
    async records(...filters) {
      const lines = (await command("audit", "export", ...filters)).split("\n").filter(Boolean);
      return lines.map((line) => JSON.parse(line));
    },
    /** Serves on the port that it had before, if any. */
    async start() {
      const args = ["--home", host.home, "serve", "--http", "--port", address?.split(":")[1] ?? "0"];
      server = start(owner, BINARY, args, env, "SIGKILL");
      [, address] = await server.wait("a node to listen", () => server.log().match(/listening on http:\/\/(\S+)\s/));
      await node.ready();
    },
    ready: () => server.wait("a node to be ready", async () => (await node.as().get("/ready")).status === 200),
    stop: (signal) => server.stop(signal),
    log: () => server.log(),
    address: () => address,
    as: (token) => clientOf(`http://${address}`, token),
  };
  return node;
}

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => net.createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** Runs deploy/nginx.conf with these nodes, and with a plain port beside its own, since `fetch` takes no authority. */
export async function nginx(owner, nodes, { sticky = false } = {}) {
  const folder = temporaryFolder();
  // Started by root, the workers run as nobody.
  fs.chmodSync(folder, 0o755);
  await certify(folder, "authority");
  await certify(folder, "server", "authority");
  const [plain, secure] = await freePorts(2);
  let site = fs.readFileSync(path.join(REPOSITORY, "deploy/nginx.conf"), "utf8");
  for (const [written, used] of [
    ["10.0.0.11:8750", nodes[0].address()],
    ["10.0.0.12:8750", nodes[1].address()],
    ["listen 443 ssl;", `listen 127.0.0.1:${secure} ssl; listen 127.0.0.1:${plain};`],
    ["/etc/ssl/toolcell", folder],
    ["# ip_hash;", sticky ? "ip_hash;" : ""],
  ]) {
    assert.ok(site.includes(written), `deploy/nginx.conf has no ${written}`);
    site = site.replaceAll(written, used);
  }
  const temporary = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const [file, http] = [path.join(folder, "nginx.conf"), `access_log off; ${temporary.join(" ")}\n${site}`];
  const user = process.getuid() === 0 ? "user nobody nogroup;" : "";
  fs.writeFileSync(file, `${user} daemon off; pid nginx.pid; error_log stderr; events {} http { ${http} }`);
  const server = start(owner, program("nginx"), ["-p", folder, "-c", file, "-e", "stderr"], {}, "SIGTERM");
  await server.wait("nginx to listen", () => fs.existsSync(path.join(folder, "nginx.pid")));
  return {
    origin: `http://127.0.0.1:${plain}`,
    tls: { host: "127.0.0.1", port: secure, ca: fs.readFileSync(path.join(folder, "authority.crt")) },
    as: (token) => clientOf(`http://127.0.0.1:${plain}`, token),
  };
}
