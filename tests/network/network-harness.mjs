// A real proxy, tinyproxy, and a site behind it. Both are on loopback, and hosts.c keeps every connection there.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";

import { certify } from "../cluster/cluster-harness.mjs";
import { listening } from "../oauth/oauth-harness.mjs";
import { answerAsRegistry } from "../registry/registry-harness.mjs";
import { CLIENT_INFO, temporaryFolder, until } from "../support/harness.mjs";
import { program, run, succeeded } from "../support/programs.mjs";

export const PASSWORD = "password-of-the-proxy";
/** It counts as public, and is in a block that has been given to nobody. */
const PUBLIC = "3000::1";
/** Where each name leads for Toolcell. For the proxy, all lead to loopback. */
const NAMES = {
  localhost: ["127.0.0.1"],
  "site.test": [],
  "inside.test": ["127.0.0.1"],
  "public.test": [PUBLIC],
  "mixed.test": [PUBLIC, "127.0.0.1"],
};

export function assertNoPassword(text) {
  for (const secret of [PASSWORD, btoa(`ada:${PASSWORD}`)]) assert.ok(!text.includes(secret), `the proxy's password is in ${text}`);
}

/** `asked()` gives the method and target of each request that has reached the proxy since it was last called. */
async function startProxy(t, folder, env) {
  const spare = net.createServer();
  await once(spare.listen(0, "127.0.0.1"), "listening");
  const { port } = spare.address();
  await once(spare.close(), "close");
  const [settings, file] = ["tinyproxy.conf", "tinyproxy.log"].map((name) => path.join(folder, name));
  fs.writeFileSync(settings, `Listen 127.0.0.1\nPort ${port}\nBasicAuth ada ${PASSWORD}\nLogLevel Info\n`);
  const output = fs.openSync(file, "a");
  const child = spawn(program("tinyproxy"), ["-d", "-c", settings], { env, stdio: ["ignore", output, output] });
  fs.closeSync(output);
  const exited = once(child, "exit");
  t.after(() => (child.kill("SIGKILL"), exited));
  const log = () => fs.readFileSync(file, "utf8");
  await until("the proxy to listen", () => {
    assert.equal(child.exitCode, null, log());
    return log().includes("Accepting connections");
  });
  let seen = 0;
  function asked() {
    const fresh = [...log().matchAll(/Request \(file descriptor \d+\): (\S+ \S+)/g)].slice(seen);
    seen += fresh.length;
    return [...new Set(fresh.map(([, request]) => request))];
  }
  return { url: `http://ada:${PASSWORD}@127.0.0.1:${port}`, asked };
}

/** A page, an MCP server, an issuer's `keys`, a collector, and at any other path a registry or its component. */
async function startSite(t, tls) {
  const site = { requests: [], keys: [] };
  const mcp = toNodeHandler(
    createMcpHandler(() => {
      const server = new McpServer(CLIENT_INFO);
      server.registerTool("hello", { description: "Greets." }, () => ({ content: [{ type: "text", text: "hello" }] }));
      return server;
    }),
  );
  function answer(request, response) {
    site.requests.push({ url: request.url, headers: request.headers });
    const body = { "/page": "the page", "/keys": JSON.stringify({ keys: site.keys }), "/v1/traces": "{}" }[request.url];
    if (body) response.end(body);
    else (request.url === "/mcp" ? mcp : answerAsRegistry)(request, response);
  }
  const portOf = async (server) => new URL(await listening(t, server)).port;
  const ports = { http: await portOf(http.createServer(answer)), https: await portOf(https.createServer(tls, answer)) };
  return Object.assign(site, { at: (host, scheme = "https") => `${scheme}://${host}:${ports[scheme]}` });
}

/** The proxy, the site, and in `env` the variables that put Toolcell behind the one and let it trust the other. */
export async function networkFor(t) {
  const folder = temporaryFolder();
  const inFolder = (name) => path.join(folder, name);
  // Toolcell may run as another user.
  fs.chmodSync(folder, 0o755);
  const source = fileURLToPath(new URL("hosts.c", import.meta.url));
  succeeded(await run("cc", ["-shared", "-fPIC", "-o", inFolder("hosts.so"), source], { env: { PATH: process.env.PATH } }));
  const resolving = (lead) => ({
    LD_PRELOAD: inFolder("hosts.so"),
    HOSTS: Object.keys(NAMES).flatMap((name) => lead(name).map((address) => `${name}=${address}`)).join(" "),
  });
  await certify(folder, "authority");
  await certify(folder, "site", "authority", ["IP:127.0.0.1", ...Object.keys(NAMES).map((name) => `DNS:${name}`)]);
  const site = await startSite(t, { key: fs.readFileSync(inFolder("site.key")), cert: fs.readFileSync(inFolder("site.crt")) });
  const proxy = await startProxy(t, folder, resolving(() => ["127.0.0.1"]));
  const env = { ...resolving((name) => NAMES[name]), HTTP_PROXY: proxy.url, HTTPS_PROXY: proxy.url, SSL_CERT_FILE: inFolder("authority.crt") };
  return { proxy, site, env };
}
