// Listing and calling tools, with every client over every transport.

import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";

import { assertFailure, CLIENTS, DOORS, Host, hostFor, ONE_ENDLESS_CALL, policy, until } from "../support/harness.mjs";

const TOOLS = ["action", "destroy", "echo", "job", "picture", "query"];
const served = (capability) => TOOLS.map((tool) => `${capability}_${tool}`);
const names = (tools) => tools.map((tool) => tool.name);

function suite(kind, door) {
  let host, connection;

  before(async () => {
    host = new Host(door);
    host.add("probe", "probe", policy(ONE_ENDLESS_CALL));
    connection = await host.connect(kind);
  });
  after(() => host.stop({ crash: true }));

  it("negotiates the era", () => {
    const { client, transport } = connection;
    assert.equal(client.getServerVersion().name, "toolcell");
    assert.equal(client.getServerCapabilities().tools.listChanged, true);
    // 1.x tells only an HTTP transport which version was agreed.
    if (kind.era) assert.equal(client.getNegotiatedProtocolVersion(), kind.version);
    if (door === "http") assert.equal(transport.protocolVersion, kind.version);
  });

  it("lists tools with their annotations and schemas", async () => {
    const { tools } = await connection.client.listTools();
    assert.deepEqual(names(tools), served("probe"));
    const [action, destroy, echo, , picture, query] = tools;
    assert.deepEqual(query.annotations, { readOnlyHint: true, destructiveHint: false, openWorldHint: false });
    assert.deepEqual(action.annotations, { readOnlyHint: false, destructiveHint: false, openWorldHint: false });
    assert.deepEqual(destroy.annotations, { readOnlyHint: false, destructiveHint: true, openWorldHint: false });
    assert.deepEqual([echo.title, echo.description], ["Echo", "Returns its text."]);
    assert.deepEqual(query.inputSchema.required, ["steps"]);
    assert.deepEqual(query.outputSchema.required, ["value"]);
    assert.equal(picture.outputSchema, undefined);
  });

  it("pages through a long list", async (test) => {
    const paged = hostFor(test, door, "[mcp]\npage_size = 4\n");
    paged.add("probe", "probe", policy());
    const { client, received } = await paged.connect(kind);
    // 2.x follows the cursors by itself, and 1.x leaves that to its user.
    let page = await client.listTools();
    const tools = [...page.tools];
    while (page.nextCursor) {
      page = await client.listTools({ cursor: page.nextCursor });
      tools.push(...page.tools);
    }
    assert.deepEqual(names(tools), served("probe"));
    const sizes = received.flatMap((message) => message.result?.tools?.length ?? []);
    assert.deepEqual(sizes, [4, 2]);
    await assert.rejects(client.listTools({ cursor: "made up" }), { code: -32602 });
  });

  it("gets structured output, and the same as text", async () => {
    // The clients check results against the output schemas that they have listed.
    await connection.client.listTools();
    const result = await connection.call("probe_query", { steps: ["caller"] });
    assert.equal(result.isError, false);
    assert.deepEqual(result.structuredContent, { value: ["alice", null, [], null] });
    assert.deepEqual(JSON.parse(result.content[0].text), result.structuredContent);
  });

  it("gets text back unchanged", async () => {
    const text = 'a "line"\nand \u2028 another, żółć 🦀';
    assert.deepEqual((await connection.call("probe_echo", { text })).content, [{ type: "text", text }]);
  });

  it("gets an image and a link", async () => {
    assert.deepEqual((await connection.call("probe_picture", {})).content, [
      { type: "text", text: "a dot" },
      { type: "image", mimeType: "image/png", data: Buffer.from("\x89PNG", "latin1").toString("base64") },
      { type: "resource_link", uri: "file:///dot.png", name: "dot" },
    ]);
  });

  it("gets a tool's failure as a result", async () => {
    const result = await connection.call("probe_query", { steps: [{ fail: "sold_out" }] });
    const failure = assertFailure(result, "tool_error");
    assert.equal(failure.tool_code, "sold_out");
    assert.match(failure.text, /it failed on request/);
  });

  it("is told where its input is invalid", async () => {
    const failure = assertFailure(await connection.call("probe_query", { steps: 7 }), "invalid_input");
    assert.match(failure.text, /steps/);
  });

  it("gets a protocol error for an unknown tool", async () => {
    await assert.rejects(connection.call("probe_missing", {}), { code: -32602, message: /probe_missing/ });
  });

  it("gets progress in order, before the result", async () => {
    const start = connection.received.length;
    await connection.call("probe_query", { steps: [{ progress: [3, 150] }] }, { onprogress() {} });
    // Read from the transport: the clients drop progress that arrives in one chunk with the result.
    const messages = connection.received.slice(start);
    assert.deepEqual(messages.pop().result.structuredContent, { value: null });
    assert.deepEqual(
      messages.map(({ method, params }) => [method, params.progress, params.total, params.message]),
      [1, 2, 3].map((done) => ["notifications/progress", done, 3, "working"]),
    );
  });

  for (const [tool, state, step] of [
    ["probe_query", "spinning", "spin"],
    ["probe_action", "sleeping", { sleep: 3_600_000 }],
  ]) {
    it(`cancels a ${state} guest`, async () => {
      const cancel = new AbortController();
      const options = { signal: cancel.signal, onprogress: () => cancel.abort("no longer wanted") };
      await assert.rejects(connection.call(tool, { steps: [{ progress: [1, 0] }, step] }, options), /no longer wanted/);
      await host.audited({ tool, decision: "allowed", status: "cancelled" });
      assert.equal((await connection.call("probe_echo", { text: "next" })).content[0].text, "next");
    });
  }

  it("is told when a capability is added", async (test) => {
    const growing = hostFor(test, door);
    growing.add("first", "probe", policy());
    let latest;
    const listChanged = { tools: { debounceMs: 0, onChanged: (error, tools) => (latest = { error, tools }) } };
    const { client, call } = await growing.connect(kind, { listChanged });
    assert.deepEqual(names((await client.listTools()).tools), served("first"));

    growing.add("second", "probe", policy());
    const { error, tools } = await until("the list to change", () => latest);
    assert.ifError(error);
    assert.deepEqual(names(tools), [...served("first"), ...served("second")]);
    assert.equal((await call("second_echo", { text: "new" })).content[0].text, "new");
  });
}

for (const kind of CLIENTS) {
  for (const door of DOORS) describe(`${kind.name}, over ${door}`, () => suite(kind, door));
}
