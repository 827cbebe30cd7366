// Toolcell signs in to a remote server on the official SDK, whose issuer is oidc-provider.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import Provider from "oidc-provider";

import { assertFailure, SDK_1, until } from "../support/harness.mjs";
import { UpstreamHost } from "../support/upstream-host.mjs";
import { listening, newKey } from "./oauth-harness.mjs";

const KEY = newKey("RS256");
const ADVICE = /`toolcell upstream login tracker`/;

/** A refresh token works once, and a second use revokes the grant. `life` is that of the next access token, in seconds. */
async function startIssuer(t, life) {
  const server = http.createServer();
  const issuer = { url: await listening(t, server), life, tokens: [], refreshes: 0, refusals: 0 };
  const provider = new Provider(issuer.url, {
    jwks: { keys: [{ ...KEY.privateKey.export({ format: "jwk" }), kid: KEY.kid }] },
    cookies: { keys: ["for tests"] },
    scopes: ["openid", "tools"],
    pkce: { required: () => true },
    clockTolerance: 0,
    ttl: { AccessToken: () => issuer.life, Grant: 600, Interaction: 600, Session: 600, RefreshToken: 600 },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
    expiresWithSession: () => false,
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      resourceIndicators: { getResourceServerInfo: (_, audience) => ({ audience, scope: "tools", accessTokenFormat: "opaque" }) },
    },
  });
  provider.on("grant.success", ({ body, oidc }) => {
    issuer.tokens.push(body.access_token, body.refresh_token);
    issuer.latest = body.access_token;
    if (oidc.params.grant_type === "refresh_token") issuer.refreshes++;
  });
  provider.on("grant.error", () => issuer.refusals++);
  const answer = provider.callback();
  server.on("request", async (request, response) => {
    if (issuer.isDown) return response.writeHead(503).end();
    // Slow enough for renewals to overlap.
    if (request.url === "/token") await delay(200);
    if (!request.url.startsWith("/interaction/")) return answer(request, response);
    const { params } = await provider.interactionDetails(request, response);
    issuer.grant = new provider.Grant({ accountId: "alice", clientId: params.client_id });
    issuer.grant.addOIDCScope(params.scope);
    issuer.grant.addResourceScope(params.resource, params.scope);
    const consent = { grantId: await issuer.grant.save() };
    await provider.interactionFinished(request, response, { login: { accountId: "alice" }, consent });
  });
  issuer.find = (token) => provider.AccessToken.find(token);
  issuer.voidAccessToken = async () => (await issuer.find(issuer.latest)).destroy();
  return issuer;
}

/** Its tools tell who has signed in, and quote their token in an answer or an error. */
async function startTracker(t, issuer) {
  const server = http.createServer();
  const origin = await listening(t, server);
  const [resource, metadata] = [`${origin}/mcp`, "/.well-known/oauth-protected-resource/mcp"];
  server.on("request", async (request, response) => {
    if (request.url === metadata) {
      const about = { resource, authorization_servers: [issuer.url], scopes_supported: ["tools"] };
      return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(about));
    }
    if (request.url !== "/mcp") return response.writeHead(404).end();
    const token = request.headers.authorization?.replace("Bearer ", "");
    const found = token && (await issuer.find(token));
    if (found?.aud !== resource) {
      return response.writeHead(401, { "www-authenticate": `Bearer resource_metadata="${origin}${metadata}"` }).end();
    }
    if (request.method !== "POST") return response.writeHead(405).end();
    const mcp = new McpServer({ name: "tracker", version: "1.0.0" });
    for (const [name, text] of Object.entries({ whoami: found.accountId, quote: `got ${token}`, fail: `got ${token}` })) {
      mcp.registerTool(name, { description: `The tool ${name}.` }, () => ({ content: [{ type: "text", text }], isError: name === "fail" }));
    }
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await mcp.connect(transport);
    await transport.handleRequest(request, response);
  });
  return resource;
}

/** Runs a command that must succeed. The promise has its `child`, and gives its stdout and stderr. */
function run(t, host, ...words) {
  const running = promisify(execFile)(...host.commandFor(...words));
  t.after(() => running.child.kill());
  return running;
}

/** Starts a sign-in and follows it as a browser does, up to the `callback`, which is not yet requested. */
async function beginLogin(t, host) {
  const ended = run(t, host, "upstream", "login", "tracker", "--print");
  let printed = "";
  let failure;
  ended.child.stdout.on("data", (chunk) => (printed += chunk));
  ended.catch((error) => (failure = error));
  const address = new URL(await until("the address", () => assert.ifError(failure) ?? printed));
  const cookies = new Map();
  let url = address;
  while (url.origin === address.origin) {
    const response = await fetch(url, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
    assert.equal(response.status, 303, await response.text());
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    url = new URL(response.headers.get("location"), url);
  }
  assert.ok(url.searchParams.has("code"), url.href);
  return { address, callback: url, ended };
}

async function logIn(t, host) {
  const { callback, ended } = await beginLogin(t, host);
  assert.equal((await fetch(callback)).status, 200);
  return ended;
}

async function setUp(t, life = 600) {
  const host = new UpstreamHost(t, "stdio");
  const issuer = await startIssuer(t, life);
  return { host, issuer, url: await startTracker(t, issuer) };
}

async function signedIn(t, life) {
  const { host, issuer, url } = await setUp(t, life);
  host.addUpstream("tracker", { url });
  const { stdout, stderr } = await logIn(t, host);
  return { host, issuer, printed: stdout + stderr + (await host.pin("tracker")) };
}

async function assertWorks({ call }) {
  assert.deepEqual((await call("tracker_whoami", {})).content, [{ type: "text", text: "alice" }]);
}

async function assertWantsLogin({ call }) {
  assert.match(assertFailure(await call("tracker_whoami", {}), "unavailable").text, ADVICE);
}

test("a sign-in outlasts its access tokens", async (t) => {
  const { host, issuer } = await signedIn(t, 3);
  const connection = await host.connect(SDK_1);
  await assertWorks(connection);
  for (let round = 0; round < 2; round++) {
    const { latest } = issuer;
    await until("the token to expire", async () => !(await issuer.find(latest)));
    await assertWorks(connection);
  }
  assert.ok(issuer.refreshes >= 2);
  assert.equal(issuer.refusals, 0);
});

test("processes that share a home refresh once", async (t) => {
  const { host, issuer } = await signedIn(t);
  const connections = [];
  while (connections.length < 3) connections.push(await host.connect(SDK_1));
  await Promise.all(connections.map(assertWorks));
  await issuer.voidAccessToken();
  await Promise.all([...connections, ...connections].map(assertWorks));
  assert.deepEqual([issuer.refreshes, issuer.refusals], [1, 0]);
});

test("tokens are in no result, log or audit record, and in one private file", async (t) => {
  const { host, issuer, printed } = await signedIn(t);
  const connection = await host.connect(SDK_1);
  assert.match((await connection.call("tracker_quote", {})).content[0].text, /^got /);
  await issuer.voidAccessToken();
  assert.match(assertFailure(await connection.call("tracker_fail", {}), "tool_error").text, /got /);
  await host.stop();

  const holdsToken = (text) => issuer.tokens.some((token) => text.includes(token));
  const audit = await host.run("audit", "list", "--json");
  assert.match(audit, /quote/);
  for (const [where, text] of Object.entries({ printed, audit, log: host.log, results: JSON.stringify(connection.received) })) {
    assert.deepEqual(text.split("\n").filter(holdsToken), [], where);
  }
  const files = fs.readdirSync(host.home, { recursive: true }).map((name) => path.join(host.home, name));
  const holders = files.filter((file) => fs.statSync(file).isFile() && holdsToken(fs.readFileSync(file)));
  assert.deepEqual(holders.map((file) => fs.statSync(file).mode & 0o777), [0o600], holders.join());
});

test("a callback with a wrong or no state is refused, and the right one still signs in", async (t) => {
  const { host, issuer, url } = await setUp(t);
  host.addUpstream("tracker", { url });
  const { address, callback, ended } = await beginLogin(t, host);
  assert.deepEqual(["code_challenge_method", "resource"].map((name) => address.searchParams.get(name)), ["S256", url]);
  const wrong = new URL(callback);
  wrong.searchParams.set("state", "another");
  assert.equal((await fetch(wrong)).status, 400);
  wrong.searchParams.delete("state");
  assert.equal((await fetch(wrong)).status, 400);
  await assert.rejects(host.pin("tracker"), ADVICE);
  assert.deepEqual(issuer.tokens, []);

  assert.equal((await fetch(callback)).status, 200);
  await ended;
  await host.pin("tracker");
});

test("after a logout the error names the command, which mends a running server", async (t) => {
  const { host } = await signedIn(t);
  const running = await host.connect(SDK_1);
  await assertWorks(running);
  await host.run("upstream", "logout", "tracker");
  await assertWantsLogin(running);
  const fresh = await host.connect(SDK_1);
  await assertWantsLogin(fresh);

  await logIn(t, host);
  await assertWorks(running);
  await until("the server that never got in to try again", async () => !(await fresh.call("tracker_whoami", {})).isError);
});

test("after a revoked grant the error names the command, and the issuer is asked once", async (t) => {
  const { host, issuer } = await signedIn(t);
  const connection = await host.connect(SDK_1);
  await assertWorks(connection);
  await issuer.grant.destroy();
  await issuer.voidAccessToken();
  await assertWantsLogin(connection);
  await assertWantsLogin(connection);
  assert.equal(issuer.refusals, 1);
});

test("a sign-in survives an issuer that is down for a while", async (t) => {
  const { host, issuer } = await signedIn(t);
  const connection = await host.connect(SDK_1);
  await assertWorks(connection);
  await issuer.voidAccessToken();
  issuer.isDown = true;
  assert.match(assertFailure(await connection.call("tracker_whoami", {}), "unavailable").text, /issuer/);
  issuer.isDown = false;
  await assertWorks(connection);
});

test("adopt leaves a server that wants a sign-in, and moves it after one", async (t) => {
  const { host, url } = await setUp(t);
  const file = path.join(host.user, "mcp.json");
  const written = JSON.stringify({ mcpServers: { tracker: { url } } });
  fs.writeFileSync(file, written);
  const adopt = () => run(t, host, "adopt", "cursor", "--file", file, "--yes");

  assert.match((await adopt()).stderr, ADVICE);
  assert.match((await adopt()).stderr, ADVICE);
  assert.equal(fs.readFileSync(file, "utf8"), written);

  await logIn(t, host);
  const { stderr } = await adopt();
  assert.deepEqual(Object.keys(JSON.parse(fs.readFileSync(file, "utf8")).mcpServers), ["toolcell"], stderr);
  assert.match(host.policyOf("tracker"), /\[tools\.whoami\]/);
});
