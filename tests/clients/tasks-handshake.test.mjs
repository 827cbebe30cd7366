// The tasks of 2025-11-25, through the 1.x client's task API.

import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";

import { CallToolResultSchema, CreateTaskResultSchema } from "@modelcontextprotocol/sdk/types.js";

import { assertFailure, DOORS, Host, hostFor, ONE_ENDLESS_CALL, policy, SDK_1, until } from "../support/harness.mjs";

const FOR_EVER = { sleep: 3_600_000 };

async function connect(host, account) {
  const connection = await host.connect(SDK_1, { account });
  const { client } = connection;
  const { tasks } = client.experimental;
  return {
    ...connection,
    tasks,
    async start(steps, params = { task: {} }, options = {}) {
      const request = { method: "tools/call", params: { name: "probe_job", arguments: { steps }, ...params } };
      return (await client.request(request, CreateTaskResultSchema, options)).task;
    },
    result: (taskId) => tasks.getTaskResult(taskId, CallToolResultSchema),
    reaches: (taskId, field, value) =>
      until(`the task's ${field} to be ${value}`, async () => (await tasks.getTask(taskId))[field] === value),
    listed: async () => (await tasks.listTasks()).tasks.map((task) => task.taskId),
  };
}

function suite(door) {
  let host, alice;

  before(async () => {
    host = new Host(door);
    host.add("probe", "probe", policy(ONE_ENDLESS_CALL));
    alice = await connect(host);
  });
  after(() => host.stop({ crash: true }));

  it("offers tasks for jobs, and not for other tools", async () => {
    assert.deepEqual(alice.client.getServerCapabilities().tasks, {
      list: {},
      cancel: {},
      requests: { tools: { call: {} } },
    });
    const offered = (await alice.client.listTools()).tools.filter((tool) => tool.execution);
    assert.deepEqual(
      offered.map((tool) => [tool.name, tool.execution.taskSupport]),
      [["probe_job", "optional"]],
    );
    await assert.rejects(alice.start([], { name: "probe_query", task: {} }), { code: -32601 });
  });

  it("streams a job from its creation to its result", async () => {
    const params = { name: "probe_job", arguments: { steps: [{ repeat: 3 }] } };
    const events = [];
    for await (const event of alice.tasks.callToolStream(params, undefined, { task: {} })) events.push(event);
    assert.deepEqual([events[0].type, events[0].task.status], ["taskCreated", "working"]);
    assert.equal(events.at(-2).task.status, "completed");
    assert.deepEqual(events.at(-1).result.structuredContent, { value: "xxx" });
  });

  for (const [place, params] of [
    ["task", { task: { ttl: 600_000 } }],
    ["_meta.taskMetadata", { _meta: { taskMetadata: { ttl: 600_000 } } }],
  ]) {
    it(`starts a task when asked in \`${place}\`, and waits for its result`, async () => {
      const { taskId, status, ttl } = await alice.start([{ sleep: 200 }, { repeat: 2 }], params);
      assert.deepEqual([status, ttl], ["working", 600_000]);
      const result = await alice.result(taskId);
      assert.deepEqual(result.structuredContent, { value: "xx" });
      assert.deepEqual(result._meta["io.modelcontextprotocol/related-task"], { taskId });
      assert.equal((await alice.tasks.getTask(taskId)).status, "completed");
      assert.ok((await alice.listed()).includes(taskId));
    });
  }

  it("answers inline when no task is asked for", async () => {
    const earlier = await alice.listed();
    assert.deepEqual((await alice.call("probe_job", { steps: [{ repeat: 1 }] })).structuredContent, { value: "x" });
    assert.deepEqual(await alice.listed(), earlier);
  });

  it("fails a task whose tool fails", async () => {
    const { taskId } = await alice.start([{ fail: "sold_out" }]);
    assert.equal(assertFailure(await alice.result(taskId), "tool_error").tool_code, "sold_out");
    assert.equal((await alice.tasks.getTask(taskId)).status, "failed");
  });

  it("sends a notification when a task completes", async () => {
    const { taskId } = await alice.start([{ sleep: 200 }]);
    const completed = (task) => task.taskId === taskId && task.status === "completed";
    await until("the status notification", () => alice.notifications("notifications/tasks/status").some(completed));
  });

  it("reports progress after the task has been handed out", async (test) => {
    let latest;
    const onprogress = (progress) => (latest = progress);
    const { taskId } = await alice.start([{ progress: [2, 200] }, FOR_EVER], { task: {} }, { onprogress });
    test.after(() => alice.tasks.cancelTask(taskId));
    await alice.reaches(taskId, "statusMessage", "working (2 of 2)");
    await until("the progress notification", () => latest?.progress === 2);
    assert.deepEqual([latest.total, latest.message], [2, "working"]);
    const current = (task) => task.taskId === taskId && task.statusMessage === "working (2 of 2)";
    await until("the status notification", () => alice.notifications("notifications/tasks/status").some(current));
  });

  it("cancels a task from another connection, and stops its guest", async () => {
    const { taskId } = await alice.start([{ progress: [1, 0] }, FOR_EVER]);
    await alice.reaches(taskId, "statusMessage", "working (1 of 1)");
    const elsewhere = await connect(host);
    assert.equal((await elsewhere.tasks.cancelTask(taskId)).status, "cancelled");
    await host.audited({ id: taskId, task: true, status: "cancelled" });
    assertFailure(await alice.result(taskId), "cancelled");
    await assert.rejects(alice.tasks.cancelTask(taskId), { code: -32602 });
    assert.equal((await alice.call("probe_echo", { text: "next" })).content[0].text, "next");
  });

  it("hides a task from another account", async (test) => {
    const { taskId } = await alice.start([FOR_EVER]);
    test.after(() => alice.tasks.cancelTask(taskId));
    const bob = await connect(host, "bob");
    const { message } = await bob.tasks.getTask("never-made").catch((error) => error);
    assert.match(message, /no such task/);
    await assert.rejects(bob.tasks.getTask(taskId), { code: -32602, message });
    await assert.rejects(bob.result(taskId), { code: -32602, message });
    await assert.rejects(bob.tasks.cancelTask(taskId), { code: -32602, message });
    assert.deepEqual(await bob.listed(), []);
    assert.equal((await alice.tasks.getTask(taskId)).status, "working");
  });

  it("keeps a result across a crash, and fails the task that was running", async (test) => {
    const crashing = hostFor(test, door);
    crashing.add("probe", "probe", policy(ONE_ENDLESS_CALL));
    const first = await connect(crashing);
    const finished = await first.start(["random"]);
    const result = await first.result(finished.taskId);
    assert.match(result.structuredContent.value, /^\d+$/);
    const running = await first.start([FOR_EVER]);

    await crashing.stop({ crash: true });
    const second = await connect(crashing);
    assert.deepEqual(await second.result(finished.taskId), result);
    await second.reaches(running.taskId, "status", "failed");
    assertFailure(await second.result(running.taskId), "interrupted");
  });
}

for (const door of DOORS) describe(`tasks of 2025-11-25, over ${door}`, () => suite(door));
