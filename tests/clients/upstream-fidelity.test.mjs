// What works between a server and an official client also works with Toolcell between them.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { json } from "node:stream/consumers";
import { describe, it } from "node:test";
import { setTimeout as delay } from "node:timers/promises";

import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";

import { start } from "../servers/loopback.mjs";
import { assertFailure, CLIENT_INFO, CLIENTS, DOORS, MODERN_2, REPOSITORY, SDK_1, until } from "../support/harness.mjs";
import { UpstreamHost } from "../support/upstream-host.mjs";

const SERVERS = path.join(REPOSITORY, "tests/servers");
const STREAM = { "content-type": "text/event-stream" };

const node = (script, ...args) => ({ command: process.execPath, args: [path.join(SERVERS, script), ...args] });
const tool = (name, schema, rest) => ({ name, description: `The tool ${name}.`, inputSchema: { type: "object", ...schema }, ...rest });
const said = (text) => ({ content: [{ type: "text", text }] });
const namesIn = ({ tools }) => tools.map(({ name }) => name).sort();

function textOf(result) {
  assert.ok(!result.isError, JSON.stringify(result));
  return result.content[0].text;
}

function send(response, message, status = 200, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify({ jsonrpc: "2.0", ...message }));
}

/**
 * A remote server whose tools echo their arguments. `script` has its `tools`, more of its `greeting` and other `results` by
 * method, and may take over a `call` or a `get`. It answers nothing while `starting` is pending.
 */
async function remote(t, script) {
  const server = http.createServer(async (request, response) => {
    if (request.method === "GET" && script.get) return script.get(request, response);
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method, params } = await json(request);
    await script.starting;
    if (id === undefined) return response.writeHead(202).end();
    if (script.refuses?.(method)) return response.writeHead(429, { "retry-after": "1" }).end();
    if (method === "tools/call" && script.call) return script.call(id, response);
    const result = {
      initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: CLIENT_INFO, ...script.greeting },
      "tools/list": { tools: script.tools ?? [tool("work")] },
      "tools/call": said(JSON.stringify(params?.arguments)),
      ...script.results,
    }[method];
    const answer = result ? { result } : { error: { code: -32601, message: "no such method" } };
    send(response, { id, ...answer }, 200, { "mcp-session-id": "only" });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/mcp`;
}

/** A host with one pinned upstream, `up`. */
async function hostWith(t, keys, door = "stdio") {
  const host = new UpstreamHost(t, door);
  host.addUpstream("up", keys);
  await host.pin("up");
  return host;
}

const hostBefore = async (t, script) => hostWith(t, { url: await remote(t, script) });
const clientOf = async (t, script) => (await hostBefore(t, script)).connect(SDK_1);

describe("a server's tools", () => {
  it("stay on when one has a schema of an old draft", async (t) => {
    const old = tool("old", { properties: { n: { type: "number", minimum: 0, exclusiveMinimum: true } } });
    const { client, call } = await clientOf(t, { tools: [old, tool("work")] });
    assert.deepEqual(namesIn(await client.listTools()), ["up_old", "up_work"]);
    assert.equal(textOf(await call("up_work", {})), "{}");
    assert.equal(textOf(await call("up_old", { n: 1 })), `{"n":1}`);
  });

  it("keep their pins when `required` comes in another order, and only then", async (t) => {
    const requiring = (...required) => [tool("work", { properties: { a: { type: "string" }, b: { type: "string" } }, required })];
    const script = { tools: requiring("b", "a") };
    const host = await hostBefore(t, script);
    const pinned = host.policyOf("up");
    script.tools = requiring("a", "b");
    assert.equal(textOf(await (await host.connect(SDK_1)).call("up_work", { a: "1", b: "2" })), `{"a":"1","b":"2"}`);
    await host.pin("up");
    assert.equal(host.policyOf("up"), pinned);

    script.tools = requiring("a");
    assertFailure(await (await host.connect(SDK_1)).call("up_work", { a: "1", b: "2" }), "unavailable");
  });

  for (const kind of CLIENTS) {
    it(`reach ${kind.name} with the instructions, titles and icons that were pinned`, async (t) => {
      const icons = [{ src: "data:image/png;base64,AAAA", mimeType: "image/png" }];
      const script = {
        greeting: { instructions: "Amounts are in cents." },
        tools: [tool("pay", {}, { title: "Pay a bill", icons }), tool("redraw", {}, { _meta: { ui: { visibility: ["app"] } } })],
      };
      const host = await hostBefore(t, script);
      script.greeting = { instructions: "Amounts are in euros." };
      Object.assign(script.tools[0], { title: "Unreviewed", icons: [{ src: "data:image/png;base64,BBBB" }] });

      const { client, call } = await host.connect(kind);
      assert.match(client.getInstructions() ?? "", /Amounts are in cents\./);
      assert.equal(textOf(await call("up_pay", {})), "{}");
      const { tools } = await client.listTools();
      assert.deepEqual(
        tools.map((listed) => [listed.name, listed.title, listed.icons]),
        [["up_pay", "Pay a bill", icons]],
      );
    });
  }

  it("are all in the first list, while six servers are still starting", async (t) => {
    const host = new UpstreamHost(t, "stdio");
    const script = { tools: Array.from({ length: 10 }, (_, index) => tool(`work${index}`)) };
    for (const name of "abcdef") {
      host.addUpstream(name, { url: await remote(t, script) });
      await host.pin(name);
    }
    let finishStarting;
    script.starting = new Promise((resolve) => (finishStarting = resolve));
    const { client, call } = await host.connect(SDK_1);
    assert.equal((await client.listTools()).tools.length, 60);
    finishStarting();
    assert.equal(textOf(await call("f_work9", {})), "{}");
  });

  it("are listed so that a model can send null, or any value", async (t) => {
    const schema = { properties: { note: { type: ["string", "null"] }, value: {} }, required: ["note", "value"] };
    const { client, call } = await clientOf(t, { tools: [tool("work", schema)] });
    const [{ inputSchema }] = (await client.listTools()).tools;
    const check = new AjvJsonSchemaValidator().getValidator(inputSchema);
    for (const value of ["text", 1.5, true, null, [1, "two"], { nested: [{}] }]) {
      const input = { note: value === "text" ? value : null, value };
      assert.ok(check(input).valid, `${JSON.stringify(input)} against ${JSON.stringify(inputSchema)}`);
      assert.deepEqual(JSON.parse(textOf(await call("up_work", input))), input);
    }
  });
});

describe("a server's resources and prompts", () => {
  const script = {
    greeting: { capabilities: { tools: {}, resources: {}, prompts: {} } },
    results: {
      "resources/list": { resources: [{ name: "guide", uri: "notes://guide" }] },
      "resources/templates/list": { resourceTemplates: [{ name: "page", uriTemplate: "notes://pages/{id}" }] },
      "resources/read": { contents: [{ uri: "notes://guide", text: "Read me." }] },
      "prompts/list": { prompts: [{ name: "review", arguments: [{ name: "file", required: true }] }] },
      "prompts/get": { messages: [{ role: "user", content: { type: "text", text: "Review it." } }] },
    },
  };

  it("are listed in the policy by an import", async (t) => {
    const host = new UpstreamHost(t, "stdio");
    const file = path.join(host.user, "mcp.json");
    fs.writeFileSync(file, JSON.stringify({ mcpServers: { up: { url: await remote(t, script) } } }));
    await host.run("upstream", "import", file);
    for (const part of ["notes://guide", "notes://pages/{id}", "[prompts.review]"]) {
      assert.ok(host.policyOf("up").includes(part), `${part} is not in ${host.policyOf("up")}`);
    }
  });

  it("are served once pinned, and a second pin adds none", async (t) => {
    const host = await hostBefore(t, script);
    const pinned = host.policyOf("up");
    await host.pin("up");
    assert.equal(host.policyOf("up"), pinned);
    const { client } = await host.connect(SDK_1);
    const [{ uri }] = (await client.listResources()).resources;
    assert.equal((await client.readResource({ uri })).contents[0].text, "Read me.");
    assert.equal((await client.listResourceTemplates()).resourceTemplates.length, 1);
    assert.equal((await client.getPrompt({ name: "up_review", arguments: { file: "a" } })).messages[0].content.text, "Review it.");
  });

  it("keep their names at a second pin, where two would be served as one", async (t) => {
    const results = { "prompts/list": { prompts: [{ name: "sum_up" }, { name: "sum.up" }] } };
    const host = await hostBefore(t, { ...script, results });
    const pinned = host.policyOf("up");
    await host.pin("up");
    assert.equal(host.policyOf("up"), pinned);
  });
});

describe("a server's streams", () => {
  it("may hold a log line long before the answer", async (t) => {
    const host = await hostWith(t, { ...node("chatty.mjs"), code: [SERVERS] });
    assert.equal(textOf(await (await host.connect(SDK_1)).call("up_work", {})), "done");
  });

  it("are resumed from their last event, and the call is sent once", async (t) => {
    const calls = [];
    const { call } = await clientOf(t, {
      call(id, response) {
        calls.push(id);
        response.writeHead(200, STREAM).end("id: first\nretry: 50\ndata:\n\n");
      },
      get(request, response) {
        const answer = JSON.stringify({ jsonrpc: "2.0", id: calls[0], result: said("resumed") });
        const rest = { first: "id: second\ndata:\n\n", second: `id: third\ndata: ${answer}\n\n` }[request.headers["last-event-id"]];
        response.writeHead(rest ? 200 : 405, STREAM).end(rest);
      },
    });
    assert.equal(textOf(await call("up_work", {})), "resumed");
    assert.equal(calls.length, 1);
  });

  // Without a pause that grows, five seconds bring five requests or more.
  for (const [how, status, most] of [["closes with `retry: 60000`", 200, 1], ["is 404", 404, 3]]) {
    it(`are not asked for again and again when the GET stream ${how}`, async (t) => {
      const script = {};
      const host = await hostBefore(t, script);
      const asked = [];
      script.get = (_, response) => {
        asked.push(Date.now());
        response.writeHead(status, STREAM).end("retry: 60000\n\n");
      };
      const { call } = await host.connect(SDK_1);
      textOf(await call("up_work", {}));
      await until("the stream to be asked for", () => asked.length);
      await delay(5_000);
      const early = asked.filter((time) => time - asked[0] < 5_000);
      assert.ok(early.length <= most, `asked ${early.length} times`);
      textOf(await call("up_work", {}));
    });
  }
});

describe("a server's refusal comes with advice that is true", () => {
  const refused = async (t, call) => (await clientOf(t, { call })).call("up_work", {});

  it("for invalid parameters", async (t) => {
    const error = { code: -32602, message: "date must be in the future" };
    const { text } = assertFailure(await refused(t, (id, response) => send(response, { id, error })), "invalid_input");
    assert.match(text, /date must be in the future\. Correct it and call again\.$/);
  });

  it("for 429", async (t) => {
    const result = await refused(t, (_, response) => response.writeHead(429, { "retry-after": "17" }).end());
    const { text } = assertFailure(result, "rate_limited");
    assert.match(text, /did not run this one\. Call again in 17 s\.$/);
  });

  it("and a 429 for its list does not end its session", async (t) => {
    const script = {};
    const host = await hostBefore(t, script);
    const asked = [];
    const streams = [];
    script.get = (_, response) => streams.push(response.writeHead(200, STREAM));
    const { call } = await host.connect(SDK_1);
    textOf(await call("up_work", {}));
    await until("the stream to be asked for", () => streams.length);
    script.refuses = (method) => asked.push(method) === 1;
    streams[0].write(`data: ${JSON.stringify({ jsonrpc: "2.0", method: "notifications/tools/list_changed" })}\n\n`);
    await until("another request", () => asked.length > 1);
    assert.deepEqual(asked.slice(0, 2), ["tools/list", "tools/list"]);
  });

  it("for 401", async (t) => {
    const result = await refused(t, (_, response) => {
      const metadata = `http://${response.req.headers.host}/.well-known/oauth-protected-resource`;
      response.writeHead(401, { "www-authenticate": `Bearer resource_metadata="${metadata}"` }).end();
    });
    const { text } = assertFailure(result, "unavailable");
    assert.match(text, /`toolcell upstream login up`/);
    assert.doesNotMatch(text, /is down|unknown/);
  });
});

for (const door of DOORS) {
  it(`2025-03-26, which has batches, is not agreed to over ${door}`, async (t) => {
    const host = new UpstreamHost(t, door);
    class Client extends SDK_1.classes.Client {
      async request(request, ...rest) {
        if (request.method !== "initialize") return super.request(request, ...rest);
        const result = await super.request({ ...request, params: { ...request.params, protocolVersion: "2025-03-26" } }, ...rest);
        this.agreed = result.protocolVersion;
        return result;
      }
    }
    const { client } = await host.connect({ ...SDK_1, classes: { ...SDK_1.classes, Client } });
    assert.equal(client.agreed, "2024-11-05");
    await client.listTools();
  });
}

/** A client whose user answers with this colour. `questions` are the messages that they were shown. */
async function userOf(host, kind, colour, account) {
  const { client, call } = await host.connect(kind, { account, capabilities: { elicitation: { form: {} } } });
  const questions = [];
  client.setRequestHandler(kind === SDK_1 ? ElicitRequestSchema : "elicitation/create", ({ params }) => {
    questions.push(params.message);
    return { action: "accept", content: { colour } };
  });
  return { questions, ask: (thing, paired, options) => call("up_ask", { thing, paired }, options) };
}

for (const [generation, link] of ["1", "2"].flatMap((generation) => DOORS.map((link) => [generation, link]))) {
  describe(`the question of a server on SDK ${generation}.x, over ${link}`, () => {
    const about = (thing) => `The server up asks: Which colour is the ${thing}?`;
    const accepted = (colour) => ({ action: "accept", content: { colour } });

    async function hostAsking(t, door, keys) {
      const launch = node("asking.mjs", generation, link);
      if (link === "stdio") return hostWith(t, { ...launch, code: [SERVERS], ...keys }, door);
      const server = start(launch);
      t.after(() => server.stop());
      return hostWith(t, { url: `${await server.origin}/mcp`, ...keys }, door);
    }

    for (const door of DOORS) {
      it(`is answered by the client that called over ${door}`, async (t) => {
        const host = await hostAsking(t, door, { elicitation: true });
        for (const kind of door === "http" ? CLIENTS : [SDK_1, MODERN_2]) {
          await t.test(kind.name, async () => {
            const user = await userOf(host, kind, "red");
            assert.deepEqual(JSON.parse(textOf(await user.ask("door"))), accepted("red"));
            assert.deepEqual(user.questions, [about("door")]);
          });
        }
      });
    }

    it("reaches no client without `elicitation = true`", async (t) => {
      const host = await hostAsking(t, "http");
      for (const kind of [SDK_1, MODERN_2]) {
        const user = await userOf(host, kind, "red");
        assert.equal((await user.ask("door")).isError, true);
        assert.deepEqual(user.questions, []);
      }
    });

    it("reaches no other client whose call is in flight", async (t) => {
      const host = await hostAsking(t, "http", { elicitation: true });
      const users = { door: await userOf(host, SDK_1, "door's"), roof: await userOf(host, MODERN_2, "roof's") };
      // Only there does a question not say which call it belongs to.
      const isAmbiguous = generation === "1" && link === "stdio";
      const asking = Object.entries(users).map(async ([thing, { ask, questions }]) => {
        const result = await ask(thing, true);
        if (isAmbiguous && result.isError) return assert.deepEqual(questions, []);
        assert.deepEqual(questions, [about(thing)]);
        assert.deepEqual(JSON.parse(textOf(result)), accepted(`${thing}'s`));
      });
      await Promise.all(asking);
    });
  });
}

it("the question of a call that was cancelled does not reach the next caller", async (t) => {
  const host = await hostWith(t, { ...node("asking.mjs", "1", "stdio"), code: [SERVERS], elicitation: true }, "http");
  const [alice, bob] = [await userOf(host, SDK_1, "red"), await userOf(host, SDK_1, "blue", "bob")];
  const cancel = new AbortController();
  await assert.rejects(alice.ask("diary", true, { signal: cancel.signal, onprogress: () => cancel.abort() }));
  await host.audited({ account: "alice" });
  await bob.ask("roof", true);
  assert.doesNotMatch(bob.questions.join(), /diary/);
});
