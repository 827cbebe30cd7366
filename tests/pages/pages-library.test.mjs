// The library of sdk/page/ and the protocol under it, from a bare page in a real browser.

/* global window -- in the functions that run in the page */

import assert from "node:assert/strict";
import { createHash, createHmac } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { it } from "node:test";

import { nginx } from "../cluster/cluster-harness.mjs";
import { assertFailure, REPOSITORY, until } from "../support/harness.mjs";
import { SECRET, Stage, valueOf } from "./pages-harness.mjs";

const LIBRARY = fs.readFileSync(path.join(REPOSITORY, "sdk/page/toolcell-page.js"));
const digest = (schema) => createHash("sha256").update(JSON.stringify(schema)).digest("hex");
const inSeconds = (seconds) => Math.floor(Date.now() / 1000) + seconds;

const policyFor = (origins) => `expose = ["mcp"]
[access]
public = true
[page]
origins = ${JSON.stringify(origins)}
secret = "\${TICKET_PAGE_SECRET}"
[tools.echo]
schema_sha256 = "${digest({ type: "object" })}"
[tools.changed]
schema_sha256 = "${digest({ required: ["id"], type: "object" })}"
[tools.who]
[tools.fail]
[tools.crash]
[tools.hang]
[tools.late]
limits = { timeout = "1s" }
[tools.flood]
limits = { output = "1 KiB" }
[tools.risky]
destructive = true
`;

function sign(claims, { secret = SECRET, alg = "HS256" } = {}) {
  const signed = [{ alg }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${alg === "none" ? "" : createHmac("sha256", secret).update(signed).digest("base64url")}`;
}

/** Serves an empty page and the library, and returns its origin. */
async function site(test) {
  const server = http.createServer((request, response) => {
    const [type, body] = request.url === "/library.js" ? ["text/javascript", LIBRARY] : ["text/html", ""];
    response.writeHead(200, { "Content-Type": type }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Runs in the page. `seen` gathers what the library tells the application. */
async function offer(url) {
  const { LivePage, ToolFailure } = await import("/library.js");
  const seen = (window.seen = { statuses: [], started: 0, aborted: 0, risked: 0 });
  const hang = (_, { signal }) => {
    seen.started++;
    signal.onabort = () => seen.aborted++;
    return new Promise(() => {});
  };
  const echo = ({ value }) => value;
  const handlers = {
    ...{ echo, changed: echo, unlisted: echo, hang, late: hang },
    who: (_, { requestId, account }) => ({ requestId, account, half: "🦀".slice(0, 1), escaped: "\\ud83e" }),
    fail: () => Promise.reject(new ToolFailure("sold_out", "None are left.", { left: 0 })),
    crash: ({ unwritable }) => (unwritable ? 1n : Promise.reject(new Error("the page's own secret"))),
    flood: ({ bytes }) => "x".repeat(bytes),
    risky: () => ++seen.risked,
  };
  const tools = Object.entries(handlers).map(([name, run]) => {
    return [name, { description: name, inputSchema: { type: "object" }, run }];
  });
  window.live = new LivePage({
    ...{ url, capability: "bare", tools: Object.fromEntries(tools) },
    voucher: () => window.voucher(),
    onStatus: (status) => seen.statuses.push(status),
  });
}

/** A capability that lists two origins. `backEnd.voucher` answers the pages, and a test may replace it. */
async function scene(test) {
  const stage = await Stage.open(test);
  const [origin, sibling] = [await site(test), await site(test)];
  await stage.add("bare", policyFor([origin, sibling]));
  const voucher = (claims, options) =>
    sign({ sub: "one", aud: "bare", origin, exp: inSeconds(600), ...claims }, options);
  const backEnd = { voucher };

  async function visit(claims = {}) {
    const page = await stage.newPage();
    await page.exposeFunction("voucher", () => backEnd.voucher(claims));
    await page.goto(claims.origin ?? origin);
    const status = (state) =>
      until(`the page to be ${state}`, async () => {
        const now = await page.evaluate(() => window.live.status);
        return now.state === state && now;
      });
    return {
      ...{ page, status },
      seen: () => page.evaluate(() => window.seen),
      connect: () => page.evaluate(offer, stage.url).then(() => status("ready")),
      pair: async () => stage.pair((await page.evaluate(() => window.live.pair())).code),
      dial: (text, tools) => dial(page, stage.url, text, tools),
    };
  }
  return { stage, sibling, voucher, backEnd, visit, ...(await visit()) };
}

/** Sends a hello without the library. `first` is the host's first message, if it sent one before it hung up. */
async function dial(page, url, voucher, tools = [{ name: "echo", description: "echo", input_schema: { type: "object" } }]) {
  const hello = JSON.stringify({ type: "hello", version: 1, capability: "bare", voucher, tools });
  const socket = await page.evaluateHandle(
    ([address, text]) => {
      const opened = Object.assign(new WebSocket(address), { heard: [] });
      opened.onopen = () => opened.send(text);
      opened.onmessage = ({ data }) => opened.heard.push(JSON.parse(data));
      return opened;
    },
    [`${url.replace("http", "ws")}/pages`, hello],
  );
  const state = () => socket.evaluate(({ heard, readyState }) => ({ heard, closed: readyState === WebSocket.CLOSED }));
  const when = (what, holds) => until(what, () => state().then((now) => holds(now) && now));
  return {
    first: (await when("an answer", ({ heard, closed }) => heard.length || closed)).heard[0],
    closed: () => when("the socket to close", ({ closed }) => closed),
    async ask(message) {
      await socket.evaluate((opened, text) => opened.send(text), JSON.stringify(message));
      const answers = ({ type, id }) => type === "reply" && id === message.id;
      return (await when("a reply", ({ heard, closed }) => closed || heard.some(answers))).heard.find(answers);
    },
  };
}

it("refuses a bad voucher, and an origin that the policy does not list", async (test) => {
  const { sibling, voucher, visit, dial } = await scene(test);
  for (const [what, code, text] of [
    ["forged", "unauthenticated", voucher({}, { secret: SECRET.toUpperCase() })],
    ["unsigned", "unauthenticated", voucher({}, { alg: "none" })],
    ["expired", "unauthenticated", voucher({ exp: inSeconds(-1) })],
    ["lasting two hours", "unauthenticated", voucher({ exp: inSeconds(7200) })],
    ["endless", "unauthenticated", voucher({ exp: undefined })],
    ["for nobody", "unauthenticated", voucher({ sub: undefined })],
    ["for another capability", "unauthenticated", voucher({ aud: "other" })],
    ["for another origin", "unauthenticated", voucher({ origin: sibling })],
    ["not text", "invalid_input", 7],
  ]) {
    const { first, closed } = await dial(text);
    assert.deepEqual([what, first?.type, first?.code], [what, "refused", code]);
    await closed();
  }
  assert.equal((await dial(voucher())).first.account, "bare:one");

  const foreign = { origin: await site(test) };
  assert.equal((await (await visit(foreign)).dial(voucher(foreign))).first, undefined);
});

it("admits a page through nginx", async (test) => {
  const { stage, page, voucher } = await scene(test);
  const node = { address: () => new URL(stage.url).host };
  assert.equal((await dial(page, (await nginx(test, [node, node])).origin, voucher())).first?.account, "bare:one");
});

it("admits a page while silent sockets hold every place for strangers", async (test) => {
  const { stage, page, voucher, dial } = await scene(test);
  await page.evaluate(async (address) => {
    window.silent = Array.from({ length: 64 }, () => new WebSocket(address));
    await Promise.all(window.silent.map((socket) => new Promise((opened) => (socket.onopen = opened))));
  }, `${stage.url.replace("http", "ws")}/pages`);
  assert.equal((await dial(voucher())).first?.type, "ready");
  const closed = () => page.evaluate(() => window.silent.filter(({ readyState }) => readyState === WebSocket.CLOSED).length);
  assert.equal(await until("one to make room", closed), 1);
});

it("shares one budget among all of a page's patterns", async (test) => {
  const { voucher, dial } = await scene(test);
  const offering = async (count) => {
    const properties = Object.fromEntries(Array.from({ length: count }, (_, n) => [n, { pattern: `^${n}.{1,500}$` }]));
    return (await dial(voucher(), [{ name: "who", input_schema: { type: "object", properties } }])).first;
  };
  assert.equal((await offering(2)).type, "ready");
  assert.match((await offering(100)).message, /input schema of "who" cannot be used/);
});

it("closes a socket when its voucher ends, unless the same user's has renewed it", async (test) => {
  const { voucher, dial } = await scene(test);
  const short = voucher({ exp: inSeconds(4) });
  const [renewed, lapsing] = [await dial(short), await dial(short)];
  const exp = inSeconds(600);
  const reply = await renewed.ask({ type: "vouch", id: 1, voucher: voucher({ exp }) });
  assert.deepEqual(reply.value, { expires_ms: exp * 1000 });
  assert.ok((await lapsing.ask({ type: "vouch", id: 1, voucher: voucher({ sub: "two" }) })).error);
  await lapsing.closed();
  assert.ok((await renewed.ask({ type: "pair", id: 2 })).value.code);
});

it("serves only the tools that the policy lists, with the schemas that it pins", async (test) => {
  const { connect, pair } = await scene(test);
  const { ignored } = await connect();
  assert.deepEqual(ignored.map(({ name }) => name).sort(), ["changed", "unlisted"]);
  const agent = await pair();
  const served = ["crash", "echo", "fail", "flood", "hang", "late", "risky", "who"].map((name) => `bare_${name}`);
  assert.deepEqual(await agent.described(), served);
  for (const { name } of ignored) assertFailure(await agent.invoke(`bare_${name}`, { value: 1 }), "not_found");
});

it("gives nothing to a token once the application has taken one of its scopes away", async (test) => {
  const { visit } = await scene(test);
  const admin = await visit({ scopes: ["admin"] });
  await admin.connect();
  const agent = await admin.pair();
  assert.equal(valueOf(await agent.invoke("bare_who")).account, "bare:one");
  await (await visit()).connect();
  assertFailure(await agent.invoke("bare_who"), "unavailable");
});

it("lets no voucher's scope open the metrics", async (test) => {
  const { stage, visit } = await scene(test);
  const user = await visit({ scopes: ["toolcell:metrics"] });
  await user.connect();
  const headers = { authorization: `Bearer ${(await user.pair()).token}` };
  assert.equal((await fetch(`${stage.url}/metrics`, { headers })).status, 403);
});

it("passes values and failures on, and keeps exceptions in the page", async (test) => {
  const { page, connect, pair } = await scene(test);
  await connect();
  const agent = await pair();
  for (const [value, text] of [
    ["żółć 🦀", "żółć 🦀"],
    [[1], "[1]"],
    [undefined, "null"],
  ]) {
    assert.deepEqual((await agent.invoke("bare_echo", { value })).content, [{ type: "text", text }]);
  }
  const who = valueOf(await agent.invoke("bare_who", {}, { requestId: "first" }));
  assert.deepEqual(who, { requestId: "first", account: "bare:one", half: "\ufffd", escaped: "\\ud83e" });

  const { tool_code: code, details } = assertFailure(await agent.invoke("bare_fail"), "tool_error");
  assert.deepEqual([code, details], ["sold_out", { left: 0 }]);
  for (const unwritable of [false, true]) {
    const result = await agent.invoke("bare_crash", { unwritable });
    assert.equal(assertFailure(result, "tool_error").tool_code, "exception");
    assert.doesNotMatch(JSON.stringify(result), /secret|BigInt|library\.js/);
  }
  await assert.rejects(
    page.evaluate(() => window.live.setContext("ż".repeat(2048))),
    /at most 4 KiB/,
  );
});

it("ends a call that answers too much, never answers, is cancelled or loses its page", async (test) => {
  const { page, connect, pair, seen } = await scene(test);
  await connect();
  const agent = await pair();
  const counted = (name, count) => until(`${count} calls ${name}`, async () => (await seen())[name] === count);
  assertFailure(await agent.invoke("bare_flood", { bytes: 2000 }), "output_too_large");
  assert.equal(assertFailure(await agent.invoke("bare_flood", { bytes: 9e6 }), "tool_error").tool_code, "too_large");
  assertFailure(await agent.invoke("bare_late"), "timeout");
  await counted("aborted", 1);

  const cancel = new AbortController();
  const cancelled = assert.rejects(agent.invoke("bare_hang", {}, { signal: cancel.signal }), /not wanted/);
  await counted("started", 2);
  cancel.abort("not wanted");
  await Promise.all([cancelled, counted("aborted", 2)]);
  assert.equal((await seen()).statuses.length, 1);

  const orphan = agent.invoke("bare_hang");
  await counted("started", 3);
  await page.evaluate(() => window.live.close());
  assertFailure(await orphan, "unavailable");
  assert.equal((await seen()).aborted, 3);
  assert.equal(await page.evaluate(() => window.live.pair().catch(({ code }) => code)), "unavailable");
});

it("lets no other user, tenant or origin take a page's calls or decide them", async (test) => {
  const { sibling, visit, page, connect, pair, seen } = await scene(test);
  await connect();
  const agent = await pair();
  const { approval_id: id } = assertFailure(await agent.invoke("bare_risky"), "pending_approval");
  for (const claims of [{ sub: "two" }, { tenant: "other" }, { origin: sibling }]) {
    const other = await visit(claims);
    await other.connect();
    await assert.rejects(other.page.evaluate((approval) => window.live.approve(approval), id));
    assert.deepEqual(await other.page.evaluate(() => window.live.approvals), []);
  }
  assertFailure(await agent.outcome(id, 0), "pending_approval");
  await page.evaluate((approval) => window.live.approve(approval), id);
  valueOf(await agent.outcome(id));
  assert.equal((await seen()).risked, 1);
});

it("renews its voucher, outlasts a failing back end, and closes when the user has signed out", async (test) => {
  const { page, voucher, backEnd, connect, pair, seen, status } = await scene(test);
  await page.clock.install();
  await connect();
  const agent = await pair();
  /** Moves the page's clock on until it asks for a voucher. The host's clock stays. */
  const asks = (answer) => {
    let asked = false;
    backEnd.voucher = () => {
      asked = true;
      return answer();
    };
    return until("the page to ask", async () => asked || page.clock.fastForward(60_000));
  };
  await asks(() => Promise.reject(new Error("the back end is down")));
  await asks(() => voucher({ exp: inSeconds(3000) }));
  await until("the host to have answered", () => page.evaluate(() => window.live.pair()));
  assert.deepEqual(valueOf(await agent.invoke("bare_echo", { value: { still: "here" } })), { still: "here" });
  assert.ok((await page.evaluate(() => Date.now())) < inSeconds(600) * 1000, "it asked after the voucher's end");
  assert.equal((await seen()).statuses.length, 1);

  await asks(() => null);
  assert.equal((await status("closed")).reason.code, "unauthenticated");
  await until("the tools to be withdrawn", async () => (await agent.described()).length === 0);
});

it("pairs only a user whom the back end still vouches for", async (test) => {
  const { page, backEnd, connect, status } = await scene(test);
  await connect();
  const refusal = () => page.evaluate(() => window.live.pair().catch(({ name, code }) => [name, code]));
  backEnd.voucher = () => Promise.reject(new Error("the back end is down"));
  assert.deepEqual(await refusal(), ["HostError", "unavailable"]);
  await status("ready");
  backEnd.voucher = () => null;
  assert.deepEqual(await refusal(), ["HostError", "unauthenticated"]);
  await status("closed");
});

it("comes back with its context after Toolcell has crashed", async (test) => {
  const { stage, page, connect, pair, status } = await scene(test);
  await connect();
  const agent = await pair();
  await page.evaluate(() => window.live.setContext({ view: "inbox" }));
  await stage.stop();
  assert.equal((await status("connecting")).reason.code, "unavailable");
  await stage.serve();
  await until("the context to be back", async () => (await agent.describe()).context?.view === "inbox");
  assert.deepEqual(valueOf(await agent.invoke("bare_echo", { value: { back: true } })), { back: true });
});
