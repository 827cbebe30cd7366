// The tasks extension of 2026-07-28, through the 2.x client and the official tasks package.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, describe, it } from "node:test";

import { createTaskSessionFromClient, resultFromTaskOutcome } from "@modelcontextprotocol/ext-tasks/client";

import {
  assertFailure,
  CLIENT_INFO,
  DOORS,
  Host,
  hostFor,
  MODERN_2,
  ONE_ENDLESS_CALL,
  policy,
  until,
} from "../support/harness.mjs";

const FOR_EVER = { sleep: 3_600_000 };

/** The tasks package leaves it to its user to carry its requests over the client's transport. */
function dispatchOver(transport) {
  const [waiting, deliver] = [new Map(), transport.onmessage];
  transport.onmessage = (message, extra) => (waiting.get(message.id) ?? deliver)(message, extra);
  return async (request) => {
    const id = randomUUID();
    const reply = new Promise((resolve) => waiting.set(id, resolve));
    await transport.send({ ...request, jsonrpc: "2.0", id });
    const { result, error } = await reply;
    return error ? { kind: "error", error } : { kind: "result", result };
  };
}

async function connect(host, account) {
  const connection = await host.connect(MODERN_2, { account });
  const tasks = createTaskSessionFromClient(connection.client, {
    endpointId: "toolcell",
    rawDispatch: dispatchOver(connection.transport),
    v2RequestFraming: { protocolVersion: MODERN_2.version, clientInfo: CLIENT_INFO, clientCapabilities: {} },
  });
  return {
    ...connection,
    tasks,
    /** Starts a job as a task, and leaves it running without polling it. */
    async start(steps) {
      const execution = await tasks.callTool("probe_job", { steps });
      assert.equal(execution.kind, "task");
      await execution.detach();
      return tasks.task(execution.handle.taskId);
    },
  };
}

const reaches = (task, field, value) =>
  until(`the task's ${field} to be ${value}`, async () => (await task.snapshot())[field] === value);

function suite(door) {
  let host, alice;

  before(async () => {
    host = new Host(door);
    host.add("probe", "probe", policy(ONE_ENDLESS_CALL));
    alice = await connect(host);
  });
  after(() => host.stop({ crash: true }));

  it("offers the extension, and not the tasks of 2025-11-25", () => {
    const { extensions, tasks } = alice.client.getServerCapabilities();
    assert.deepEqual(extensions["io.modelcontextprotocol/tasks"], {});
    assert.equal(tasks, undefined);
  });

  it("follows a job from its creation to its result", async () => {
    const execution = await alice.tasks.callTool("probe_job", { steps: [{ repeat: 3 }] });
    assert.equal(execution.kind, "task");
    const { outcome, lastTask } = await execution.settle();
    assert.equal(lastTask.status, "completed");
    assert.deepEqual(resultFromTaskOutcome(outcome).structuredContent, { value: "xxx" });
    await host.audited({ id: execution.handle.taskId, task: true, status: "ok" });
  });

  it("answers inline when the client does not declare the extension", async () => {
    assert.deepEqual((await alice.call("probe_job", { steps: [{ repeat: 1 }] })).structuredContent, { value: "x" });
  });

  it("answers inline when the tool is no job", async () => {
    const execution = await alice.tasks.callTool("probe_query", { steps: [{ repeat: 2 }] });
    assert.equal(execution.kind, "immediate");
    assert.deepEqual(resultFromTaskOutcome(await execution.result()).structuredContent, { value: "xx" });
  });

  it("completes a task whose tool fails, with the failure as its result", async () => {
    const outcome = await (await alice.start([{ fail: "sold_out" }])).result();
    assert.equal(outcome.status, "completed");
    assert.equal(assertFailure(outcome.result, "tool_error").tool_code, "sold_out");
  });

  it("reports progress", async (test) => {
    const task = await alice.start([{ progress: [2, 200] }, FOR_EVER]);
    test.after(() => task.cancel());
    await reaches(task, "statusMessage", "working (2 of 2)");
    assert.equal((await task.snapshot()).status, "working");
  });

  it("cancels a task from another connection, and stops its guest", async () => {
    const task = await alice.start([{ progress: [1, 0] }, FOR_EVER]);
    await reaches(task, "statusMessage", "working (1 of 1)");
    await (await connect(host)).tasks.cancelTask(task.taskId);
    assert.equal((await task.result()).status, "cancelled");
    await host.audited({ id: task.taskId, task: true, status: "cancelled" });
    await assert.doesNotReject(task.cancel());
    assert.equal((await alice.call("probe_echo", { text: "next" })).content[0].text, "next");
  });

  it("hides a task from another account", async (test) => {
    const task = await alice.start([FOR_EVER]);
    test.after(() => task.cancel());
    const { tasks } = await connect(host, "bob");
    const [foreign, unknown] = [tasks.task(task.taskId), tasks.task("never-made")];
    const { message } = await unknown.snapshot().catch((error) => error);
    assert.match(message, /no such task/);
    await assert.rejects(foreign.snapshot(), { code: -32602, message });
    await assert.rejects(foreign.update({}), { code: -32602, message });
    await assert.rejects(foreign.cancel(), { code: -32602, message });
    assert.equal((await task.snapshot()).status, "working");
  });

  it("keeps a result across a crash, and fails the task that was running", async (test) => {
    const crashing = hostFor(test, door);
    crashing.add("probe", "probe", policy(ONE_ENDLESS_CALL));
    const first = await connect(crashing);
    const finished = await first.start(["random"]);
    const result = resultFromTaskOutcome(await finished.result());
    assert.match(result.structuredContent.value, /^\d+$/);
    const running = await first.start([FOR_EVER]);

    await crashing.stop({ crash: true });
    const { tasks } = await connect(crashing);
    assert.deepEqual(resultFromTaskOutcome(await tasks.task(finished.taskId).result()), result);
    const cutOff = tasks.task(running.taskId);
    await reaches(cutOff, "status", "failed");
    assert.equal((await cutOff.result()).error.data["toolcell/error"].code, "interrupted");
  });
}

for (const door of DOORS) describe(`the tasks extension, over ${door}`, () => suite(door));
