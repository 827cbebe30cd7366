// The official stdio clients, joined through `bridge` to an HTTP server that restarts under them.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, describe, it } from "node:test";

import { createTaskSessionFromClient, resultFromTaskOutcome } from "@modelcontextprotocol/ext-tasks/client";
import { CallToolResultSchema, CreateTaskResultSchema } from "@modelcontextprotocol/sdk/types.js";

import { start } from "../servers/loopback.mjs";
import {
  BINARY,
  CACHE,
  CLIENT_INFO,
  CLIENTS,
  Host,
  MODERN_2,
  ONE_ENDLESS_CALL,
  policy,
  SDK_1,
  until,
} from "../support/harness.mjs";

/** Runs a job as a task of 2025-11-25. */
async function handshakeTask(client, name, input) {
  const request = { method: "tools/call", params: { name, arguments: input, task: {} } };
  const { task } = await client.request(request, CreateTaskResultSchema);
  return client.experimental.tasks.getTaskResult(task.taskId, CallToolResultSchema);
}

/** Runs a job as a task of the extension, whose package leaves it to its user to carry its requests. */
async function extensionTask(client, name, input) {
  const { transport } = client;
  const [waiting, deliver] = [new Map(), transport.onmessage];
  transport.onmessage = (message, extra) => (waiting.get(message.id) ?? deliver)(message, extra);
  const tasks = createTaskSessionFromClient(client, {
    endpointId: "toolcell",
    v2RequestFraming: { protocolVersion: MODERN_2.version, clientInfo: CLIENT_INFO, clientCapabilities: {} },
    async rawDispatch(request) {
      const id = randomUUID();
      const reply = new Promise((resolve) => waiting.set(id, resolve));
      await transport.send({ ...request, jsonrpc: "2.0", id });
      const { result, error } = await reply;
      return error ? { kind: "error", error } : { kind: "result", result };
    },
  });
  const execution = await tasks.callTool(name, input);
  assert.equal(execution.kind, "task");
  const outcome = await execution.result();
  await tasks.close();
  return resultFromTaskOutcome(outcome);
}

const TASKS = new Map([
  [SDK_1, handshakeTask],
  [MODERN_2, extensionTask],
]);

function suite(kind) {
  let host, server, origin, client, announced;
  const received = [];
  const call = (name, input, options) => kind.callTool(client, { name, arguments: input }, options);
  const echo = async (name, text) => assert.deepEqual((await call(name, { text })).content, [{ type: "text", text }]);
  const hears = (name) => until(`${name} to be announced`, () => announced?.some((tool) => tool.name === name));

  function serve(port) {
    const args = ["--home", host.home, "serve", "--http", "--port", port];
    server = start({ command: BINARY, args, env: { TOOLCELL_CACHE: CACHE } });
    return server.origin;
  }

  before(async () => {
    host = new Host("http");
    host.add("probe", "probe", policy(ONE_ENDLESS_CALL));
    const token = (await host.run("token", "create", "--account", "alice")).trim();
    origin = await serve("0");
    const args = ["--home", host.home, "bridge", "--url", origin];
    const transport = new kind.classes.Stdio({ command: BINARY, args, env: { TOOLCELL_TOKEN: token } });
    const listChanged = { tools: { debounceMs: 0, onChanged: (_, tools) => (announced = tools) } };
    client = new kind.classes.Client(CLIENT_INFO, { ...kind.options, listChanged });
    await client.connect(transport);
    assert.equal(client.getProtocolEra?.(), kind.era);
    const deliver = transport.onmessage;
    transport.onmessage = (message, extra) => {
      received.push(message);
      deliver(message, extra);
    };
  });
  after(async () => {
    await client?.close();
    await server?.stop();
    await host.stop({ crash: true });
  });

  /** `stage` names the capability that this round adds. */
  function checks(stage) {
    it("lists tools", async () => {
      const names = (await client.listTools()).tools.map((tool) => tool.name);
      assert.deepEqual(
        names.filter((name) => name.startsWith("probe_")),
        ["action", "destroy", "echo", "job", "picture", "query"].map((tool) => `probe_${tool}`),
      );
    });

    it("calls as the token's account", async () => {
      const result = await call("probe_query", { steps: ["caller"] });
      assert.deepEqual(result.structuredContent, { value: ["alice", null, [], null] });
      await echo("probe_echo", 'a "line"\nand \u2028 another, żółć 🦀');
    });

    it("gets progress in order, before the result", async () => {
      const first = received.length;
      await call("probe_query", { steps: [{ progress: [3, 150] }] }, { onprogress() {} });
      // Read from the transport: the clients drop progress that arrives in one chunk with the result.
      const reports = received.slice(first).filter(({ method }) => method === "notifications/progress");
      assert.deepEqual(
        reports.map(({ params }) => [params.progress, params.total]),
        [1, 2, 3].map((done) => [done, 3]),
      );
    });

    it("cancels a call on the server", async () => {
      const cancelled = async () => (await host.calls()).filter(({ status }) => status === "cancelled").length;
      const [earlier, cancel] = [await cancelled(), new AbortController()];
      const options = { signal: cancel.signal, onprogress: () => cancel.abort("no longer wanted") };
      const steps = [{ progress: [1, 0] }, { sleep: 3_600_000 }];
      await assert.rejects(call("probe_action", { steps }, options), /no longer wanted/);
      await until("the cancellation to be audited", async () => (await cancelled()) > earlier);
      await echo("probe_echo", "next");
    });

    if (TASKS.has(kind)) {
      it("runs a task", async () => {
        const result = await TASKS.get(kind)(client, "probe_job", { steps: ["caller"] });
        assert.deepEqual(result.structuredContent, { value: ["alice", null, [], null] });
      });
    }

    it("is told of a tool added on the server", async () => {
      host.add(stage, "probe", policy());
      await hears(`${stage}_echo`);
      await echo(`${stage}_echo`, "new");
    });
  }

  describe("at first", () => checks("first"));

  for (const [stage, signal] of [
    ["restart", "SIGTERM"],
    ["crash", "SIGKILL"],
  ]) {
    describe(`after a ${stage} of the server`, () => {
      before(async () => {
        await server.stop(signal);
        host.add(`during${stage}`, "probe", policy());
        await serve(new URL(origin).port);
      });

      it("is told of a tool added while the server was away", () => hears(`during${stage}_echo`));
      checks(stage);
    });
  }
}

for (const kind of CLIENTS) describe(`${kind.name}, through the bridge`, () => suite(kind));
