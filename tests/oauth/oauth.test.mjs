// Which access tokens are accepted, who their callers are, and where a token never goes.

import assert from "node:assert/strict";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import path from "node:path";
import { describe, it } from "node:test";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";

import { CLIENT_INFO, CLIENTS, hostFor, until } from "../support/harness.mjs";
import {
  assertRefused, certify, identity, listening, mockIssuer, newKey, OPEN, probe, probeHost, PUBLIC_URL, refusal, request, seconds, serving,
} from "./oauth-harness.mjs";

const RSA = newKey("RS256");
const METADATA = "/.well-known/oauth-protected-resource";
const ENDPOINTS = ["/mcp", "/mcp/facade", "/mcp/sites/probe"];

async function setUp(t, settings, { keys, policy } = {}) {
  const issuer = await mockIssuer(t, keys);
  return { issuer, server: await serving(t, probeHost(t, issuer.settings(settings), policy)) };
}

describe("OAuth", { concurrency: 3 }, () => {
  it("tells a client without a token where to sign in", async (t) => {
    const { issuer, server } = await setUp(t, `scopes = ["read", "write"]`);
    for (const route of ENDPOINTS) {
      const { status, challenge } = await request(server, route);
      const expected = `Bearer realm="toolcell", resource_metadata="${PUBLIC_URL}${METADATA}${route}", scope="read write"`;
      assert.deepEqual([status, challenge], [401, expected]);
    }
    for (const route of ["", ...ENDPOINTS]) {
      assert.deepEqual((await request(server, METADATA + route)).body, {
        resource: PUBLIC_URL + (route || "/mcp"),
        resource_name: "Toolcell",
        authorization_servers: [issuer.url],
        bearer_methods_supported: ["header"],
        scopes_supported: ["read", "write"],
      });
    }
    assert.equal((await request(server, `/mcp?access_token=${issuer.token()}`)).status, 401);
    assert.deepEqual(await identity(server), [null, null, []]);
  });

  it("takes a token for /mcp at every endpoint, and one for another endpoint only there", async (t) => {
    const { issuer, server } = await setUp(t);
    const routes = [...ENDPOINTS, "/mcp/sites/other", "/tools"];
    for (const audience of ENDPOINTS) {
      const [token, admitted] = [issuer.token({ aud: PUBLIC_URL + audience }), []];
      for (const route of routes) if ((await request(server, route, token)).status !== 401) admitted.push(route);
      assert.deepEqual(admitted, audience === "/mcp" ? routes : [audience]);
    }
  });

  it("reads scopes from `scp` where there is no `scope`, as in Entra ID's tokens", async (t) => {
    const aud = "6e74172b-be56-4843-9ff4-e66a39bb12e3";
    const { issuer, server } = await setUp(t, `audience = "${aud}"`, { policy: OPEN.replace("public = true", 'scopes = ["read"]') });
    const scopes = async (claims) => (await identity(server, issuer.token({ aud, ...claims }, { typ: "JWT" })))[2];
    assert.deepEqual(await scopes({ scp: "read write" }), ["read", "write"]);
    assert.deepEqual(await scopes({ scp: "read write", scope: "read" }), ["read"]);
  });

  it("warns of a refused token and of one without scopes, and quotes neither", async (t) => {
    const { issuer, server } = await setUp(t);
    const [foreign, bare] = [issuer.token({ aud: "other" }), issuer.token({ roles: ["read"] })];
    await assertRefused(server, foreign, /another audience/);
    await identity(server, bare);
    await server.stop();
    assert.match(server.log, /warning: .*another audience/);
    assert.match(server.log, /warning: .*scope_claim/);
    for (const part of `${foreign}.${bare}`.split(".")) assert.ok(!server.log.includes(part), server.log);
  });

  it("admits an anonymous caller to MCP if allowed, but never takes a wrong token for none", async (t) => {
    const { issuer, server } = await setUp(t, "allow_anonymous = true");
    assert.equal((await request(server, "/mcp")).status, 200);
    await assertRefused(server, issuer.token({ aud: "other" }), /another audience/);
  });

  it("refuses a wrong audience, issuer, time or signature", async (t) => {
    const { issuer, server } = await setUp(t);
    for (const claims of [{}, { aud: ["other", `${PUBLIC_URL}/mcp`] }, { nbf: seconds(20) }]) {
      assert.deepEqual(await identity(server, issuer.token(claims)), ["oauth:alice", null, []]);
    }
    for (const [claims, why] of [
      [{ aud: PUBLIC_URL }, /another audience/],
      [{ aud: [] }, /another audience/],
      [{ iss: `${issuer.url}/` }, /another issuer/],
      [{ iss: [issuer.url, "other"] }, /another issuer/],
      [{ nbf: "soon" }, /malformed claim/],
      [{ exp: seconds(-1) }, /has expired/],
      [{ exp: seconds(-3600) }, /has expired/],
      [{ nbf: seconds(300) }, /not valid yet/],
      [{ aud: undefined }, /lacks one of the claims/],
      [{ iss: undefined }, /lacks one of the claims/],
      [{ exp: undefined }, /lacks one of the claims/],
      [{ cnf: { jkt: "thumbprint" } }, /bound to a key/],
      [{ scope: Array.from({ length: 1001 }, (_, n) => n).join(" ") }, /too many scopes/],
    ]) {
      await assertRefused(server, issuer.token(claims), why);
    }
    const stranger = newKey();
    await assertRefused(server, issuer.token({}, { kid: issuer.keys[0].kid }, stranger), /not signed with a key/);
    await assertRefused(server, issuer.token({}, { kid: undefined, jwk: stranger.jwk }, stranger), /not signed with a key/);
    const changed = issuer.token().split(".").with(1, issuer.token({ sub: "bob" }).split(".")[1]);
    await assertRefused(server, changed.join("."), /not signed with a key/);
  });

  it("accepts the listed algorithms, and no other", async (t) => {
    const [ec, ed] = [newKey(), newKey("EdDSA")];
    const { issuer, server } = await setUp(t, "", { keys: [RSA, ec, ed] });
    for (const [header, key] of [[{}, RSA], [{ alg: "PS256" }, RSA], [{}, ec], [{}, ed], [{ kid: undefined }, ec]]) {
      assert.equal((await identity(server, issuer.token({}, header, key)))[0], "oauth:alice");
    }
    const secrets = [["spki", "pem"], ["pkcs1", "der"]].map(([type, format]) => RSA.publicKey.export({ type, format }));
    const keyedWithPublicKey = secrets.map((secret) => ({ alg: "HS256", secret }));
    for (const header of [{ alg: "none" }, ...keyedWithPublicKey, { alg: "RS512" }, { crit: ["unknown"] }]) {
      await assertRefused(server, issuer.token({}, header), /accepted algorithm/);
    }
    await assertRefused(server, "not.a.token", /not a JWT/);
  });

  it("takes `algorithms`, `audience` and `jwks_url` in place of their defaults", async (t) => {
    const issuer = await mockIssuer(t, [RSA]);
    issuer.metadataPath = "/nowhere";
    const settings = `algorithms = ["RS512"]\naudience = "api://tools"\njwks_url = "${issuer.metadata.jwks_uri}"`;
    const server = await serving(t, probeHost(t, issuer.settings(settings)));
    assert.equal((await identity(server, issuer.token({ aud: "api://tools" }, { alg: "RS512" })))[0], "oauth:alice");
    await assertRefused(server, issuer.token({ aud: "api://tools" }), /accepted algorithm/);
    await assertRefused(server, issuer.token({}, { alg: "RS512" }), /another audience/);
  });

  it("maps claims to the account, tenant and scopes that policies and the audit see", async (t) => {
    const settings = `account_claim = "email"\nscope_claim = "realm.roles"\ntenant_claim = "https://example.test/org"`;
    const policy = `expose = ["http"]\n[access]\naccounts = ["oauth:a@example.test"]\nscopes = ["read"]\n`;
    const { issuer, server } = await setUp(t, settings, { policy });
    const claims = { email: "a@example.test", realm: { roles: ["read", "write"] }, "https://example.test/org": 7 };
    assert.deepEqual(await identity(server, issuer.token(claims)), ["oauth:a@example.test", "7", ["read", "write"]]);
    await server.host.audited({ account: "oauth:a@example.test", tenant: "7" });
    for (const other of [{ email: "b@example.test" }, { realm: { roles: ["write"] }, scope: "read" }]) {
      assert.equal((await probe(server, issuer.token({ ...claims, ...other }), "caller")).status, 404);
    }
    for (const value of [undefined, "", ["a"], "a\nb"]) {
      await assertRefused(server, issuer.token({ ...claims, email: value }), /names no user/);
      await assertRefused(server, issuer.token({ ...claims, "https://example.test/org": value }), /names no tenant/);
    }
  });

  it("makes no outside identity `local`", async (t) => {
    const { issuer, server } = await setUp(t);
    assert.equal((await identity(server, issuer.token({ sub: "local" })))[0], "oauth:local");
    for (const [prefix, sub] of [["", "local"], ["", "local "], ["lo", "cal"]]) {
      const bare = await serving(t, probeHost(t, issuer.settings(`account_prefix = "${prefix}"`)));
      assert.equal((await identity(bare, issuer.token()))[0], `${prefix}alice`);
      await assertRefused(bare, issuer.token({ sub }), /names no user/);
    }
  });

  it("keeps Toolcell's own tokens working, and the metrics for them alone", async (t) => {
    const { issuer, server } = await setUp(t);
    const own = (await server.host.run("token", "create", "--account", "alice")).trim();
    assert.equal((await identity(server, own))[0], "alice");
    assert.equal((await request(server, "/metrics", issuer.token({ scope: "toolcell:metrics" }))).status, 403);
  });

  it("follows a rotation of keys, and does not fetch them for every unknown one", async (t) => {
    const { issuer, server } = await setUp(t);
    const old = issuer.token();
    for (let n = 0; n < 3; n++) await identity(server, old);
    assert.equal(issuer.fetches, 1);

    issuer.keys = [newKey()];
    await until("the new key to be believed", async () => (await probe(server, issuer.token(), "caller")).status === 200);
    assert.equal(issuer.fetches, 2);
    const start = Date.now();
    await assertRefused(server, old, /not signed with a key/);
    for (let n = 0; n < 10; n++) await assertRefused(server, issuer.token({}, { kid: `${n}` }), /not signed with a key/);
    assert.ok(issuer.fetches <= 3 + (Date.now() - start) / 2000, `${issuer.fetches} fetches`);
  });

  it("fails closed while the issuer was never reached, recovers, and then outlasts its absence", async (t) => {
    const { issuer, server } = await setUp(t);
    Object.assign(issuer, { down: true, metadataPath: "/.well-known/oauth-authorization-server/realm" });
    const { status, body } = await probe(server, issuer.token(), "caller");
    assert.deepEqual([status, body.error.code], [503, "unavailable"]);
    issuer.down = false;
    await until("the issuer to be reached", async () => (await probe(server, issuer.token(), "caller")).status === 200);

    issuer.down = true;
    await until("another fetch to fail", async () => {
      const { status } = await probe(server, issuer.token({}, { kid: "unknown" }), "caller");
      assert.notEqual(status, 200);
      return status === 503;
    });
    assert.equal((await identity(server, issuer.token()))[0], "oauth:alice");
  });

  it("follows a key that changes and keeps its id", async (t) => {
    const { issuer, server } = await setUp(t);
    await identity(server, issuer.token());
    const [{ kid }, next] = [issuer.keys[0], newKey()];
    issuer.keys = [{ ...next, kid, jwk: { ...next.jwk, kid } }];
    await until("the new key to be believed", async () => (await probe(server, issuer.token(), "caller")).status === 200);
  });

  it("gets the keys though the caller who first needed them hangs up", async (t) => {
    const { issuer, server } = await setUp(t);
    issuer.delay = 500;
    const hangUp = new AbortController();
    const first = fetch(`${server.origin}/tools`, { headers: { authorization: `Bearer ${issuer.token()}` }, signal: hangUp.signal });
    await until("the fetch to begin", () => issuer.fetches);
    hangUp.abort();
    await first.catch(() => {});
    await identity(server, issuer.token());
    assert.equal(issuer.fetches, 1);
  });

  it("logs no secret of `jwks_url`", async (t) => {
    const issuer = await mockIssuer(t);
    const server = await serving(t, probeHost(t, issuer.settings(`jwks_url = "${issuer.url}/hush?key=hush"`)));
    assert.equal((await probe(server, issuer.token(), "caller")).status, 503);
    await until("the reason in the log", () => server.log.includes("answered 404"));
    assert.doesNotMatch(server.log, /hush/);
  });

  it("has doctor name a page whose users could be the issuer's, and ask for no token of Toolcell's", async (t) => {
    const host = probeHost(t, (await mockIssuer(t)).settings(), OPEN.replace("public = true", 'scopes = ["tools"]'));
    const policy = `expose = ["mcp"]\n[access]\npublic = true\n[page]\norigins = ["https://app.test"]\nsecret = "\${UNSET:${"s".repeat(40)}}"\n`;
    for (const name of ["oauth", "desk"]) {
      fs.mkdirSync(path.join(host.home, "capabilities", name));
      fs.writeFileSync(path.join(host.home, "capabilities", name, "policy.toml"), policy);
    }
    const { findings } = JSON.parse(await host.run("doctor", "--json").catch(({ stdout }) => stdout));
    assert.deepEqual(findings.filter(({ fix }) => /rename the capability|token create/.test(fix)).map(({ subject }) => subject), ["oauth"]);
  });

  it("takes no keys from metadata that names another issuer", async (t) => {
    const { issuer, server } = await setUp(t);
    issuer.metadata.issuer += "/other";
    assert.equal((await probe(server, issuer.token(), "caller")).status, 503);
    await until("the reason in the log", () => server.log.includes("its metadata names the issuer"));
    assert.equal(issuer.fetches, 0);
  });

  it("takes keys over https only with a trusted certificate", async (t) => {
    const issuer = await mockIssuer(t);
    const host = probeHost(t);
    const options = { cert: await certify(host), key: fs.readFileSync(path.join(host.home, "key.pem")) };
    const web = https.createServer(options, (_, response) => response.end(JSON.stringify({ keys: [issuer.keys[0].jwk] })));
    const origin = (await listening(t, web)).replace("http:", "https:");
    fs.writeFileSync(path.join(host.home, "toolcell.toml"), issuer.settings(`jwks_url = "${origin}"`));

    const wary = await serving(t, host);
    assert.equal((await probe(wary, issuer.token(), "caller")).status, 503);
    await wary.stop();
    assert.match(wary.log, /cannot get the keys.*certificate/);
    const trusting = await serving(t, host, { SSL_CERT_FILE: path.join(host.home, "cert.pem") });
    assert.equal((await identity(trusting, issuer.token()))[0], "oauth:alice");
  });

  it("ends a running call when its token expires", async (t) => {
    const { issuer, server } = await setUp(t);
    await identity(server, issuer.token());
    const exp = seconds(3);
    const { status, body } = await probe(server, issuer.token({ exp }), { sleep: 25_000 });
    assert.deepEqual([status, body.error.code, seconds(0) >= exp], [401, "unauthenticated", true]);
  });

  it("voids an approval when its token expires", async (t) => {
    const issuer = await mockIssuer(t);
    const host = probeHost(t, issuer.settings());
    fs.writeFileSync(path.join(host.home, "capabilities/probe/policy.toml"), OPEN.replace("never", "writes"));
    const server = await serving(t, host);
    const send = (route, headers, body) => fetch(server.origin + route, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
    const code = (await host.run("console")).trim().split("#code=")[1];
    const { session } = await (await send("/console/api/sign-in", {}, { code })).json();
    await identity(server, issuer.token());
    const exp = seconds(3);
    const asked = await send("/tool", { authorization: `Bearer ${issuer.token({ exp })}` }, { name: "probe_action", arguments: { steps: [] } });
    const id = (await asked.json()).error.approval_id;
    await until("the token to expire", () => seconds(0) > exp);
    await send(`/console/api/approvals/${id}`, { "x-toolcell-session": session }, { approve: true });
    const outcome = () => send(`/approvals/${id}`, { authorization: `Bearer ${issuer.token()}` });
    await until("the approval to end", async () => (await outcome()).status !== 202);
    assert.match((await (await outcome()).json()).error.message, /approval is void/);
  });

  it("binds a session to its user, and keeps its quiet stream until the token expires", async (t) => {
    const issuer = await mockIssuer(t);
    const server = await serving(t, probeHost(t, issuer.settings().replace("[oauth]", `idle_timeout = "1s"\n[oauth]`)));
    const send = (token, session, message) => {
      const headers = { authorization: `Bearer ${token}`, accept: "application/json, text/event-stream", "content-type": "application/json" };
      if (session) headers["mcp-session-id"] = session;
      const body = message && JSON.stringify({ jsonrpc: "2.0", ...message });
      return fetch(`${server.origin}/mcp`, { method: body ? "POST" : "GET", headers, body, signal: AbortSignal.timeout(30_000) });
    };
    const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: CLIENT_INFO };
    const session = (await send(issuer.token(), undefined, { id: 1, method: "initialize", params })).headers.get("mcp-session-id");
    await send(issuer.token({ exp: seconds(2) }), session, { method: "notifications/initialized" });
    assert.equal((await send(issuer.token({ sub: "bob" }), session, { id: 2, method: "ping" })).status, 404);

    const exp = seconds(3);
    const stream = await send(issuer.token({ exp }), session);
    assert.equal(stream.status, 200);
    await stream.text();
    assert.ok(seconds(0) >= exp, "the stream ended early");

    // With its next token it hears of changes again, and is told that it may have missed some.
    const events = (await send(issuer.token(), session)).body.pipeThrough(new TextDecoderStream()).getReader();
    await send(issuer.token(), session, { id: 3, method: "tools/list" });
    while (!(await events.read()).value.includes("tools/list_changed"));
    await events.cancel();
  });

  it("passes a caller's token to no guest, upstream, log or file", async (t) => {
    const issuer = await mockIssuer(t);
    const upstream = toNodeHandler(
      createMcpHandler(() => {
        const server = new McpServer(CLIENT_INFO);
        server.registerTool("hello", { description: "Greets." }, () => ({ content: [{ type: "text", text: "hello" }] }));
        return server;
      }),
    );
    let heard = "";
    const web = http.createServer((request, response) => (request.url === "/mcp" ? upstream(request, response) : response.end("page")));
    web.on("connection", (socket) => socket.on("data", (bytes) => (heard += bytes)));
    const origin = await listening(t, web);
    const host = probeHost(t, issuer.settings(), `${OPEN}[[network]]\nurl = "${origin}"\n`);
    fs.mkdirSync(path.join(host.home, "capabilities/up"));
    fs.writeFileSync(path.join(host.home, "capabilities/up/policy.toml"), `${OPEN}[upstream]\nurl = "${origin}/mcp"\n`);
    await host.run("upstream", "pin", "up", "--all", "--yes");
    const server = await serving(t, host, { TOOLCELL_LOG: "trace" });

    const [good, bad] = [issuer.token(), issuer.token({ aud: "other" })];
    const answers = [];
    for (const kind of CLIENTS) {
      const client = new kind.classes.Client(CLIENT_INFO, kind.options);
      await client.connect(new kind.classes.Http(new URL("/mcp", server.origin), { requestInit: { headers: { Authorization: `Bearer ${good}` } } }));
      const steps = ["caller", "env", { http: ["GET", `${origin}/page`, []] }];
      for (const step of steps) answers.push(await kind.callTool(client, { name: "probe_action", arguments: { steps: [step] } }));
      answers.push(await kind.callTool(client, { name: "up_hello", arguments: {} }));
      await client.close();
    }
    assert.deepEqual(answers.filter((answer) => answer.isError), []);
    await assertRefused(server, bad, /another audience/);
    await server.stop();

    const audit = await host.run("audit", "list", "--json");
    const files = fs.readdirSync(host.home, { recursive: true }).map((name) => path.join(host.home, name));
    const stored = files.filter((file) => fs.statSync(file).isFile()).map((file) => fs.readFileSync(file, "latin1")).join();
    assert.match(heard, /GET \/page[^]*tools\/call/);
    assert.doesNotMatch(heard, /^authorization:/im);
    assert.match(audit, /oauth:alice/);
    for (const [place, text] of Object.entries({ answers: JSON.stringify(answers), heard, log: server.log, audit, stored })) {
      for (const part of [good, bad].flatMap((token) => token.split("."))) assert.ok(!text.includes(part), `a token is in: ${place}`);
    }
  });

  it("does not start with settings that would be unsafe", async (t) => {
    const settings = (rest) => `[http]\npublic_url = "${PUBLIC_URL}"\n[oauth]\n${rest}`;
    const issuer = `issuer = "https://127.0.0.1"\n`;
    for (const [text, why] of [
      [`[oauth]\n${issuer}`, /needs `public_url`/],
      [settings(""), /`issuer`.* must be https/],
      [settings(`issuer = "http://login.example.test"`), /must be https/],
      [settings(`${issuer}jwks_url = "http://login.example.test/keys"`), /must be https/],
      [settings(`${issuer}algorithms = ["RS256", "HS256"]`), /only those with public keys/],
      [settings(`${issuer}algorithms = ["none"]`), /none/],
      [settings(`${issuer}scopes = ["read write"]`), /has a space or a quote/],
    ]) {
      assert.match(await refusal(hostFor(t, "http", text)), why);
    }
  });
});
