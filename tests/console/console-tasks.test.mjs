// The console's page for tasks: their true states and times, and cancelling them.

import assert from "node:assert/strict";
import { it } from "node:test";
import { setTimeout as delay } from "node:timers/promises";

import { CreateTaskResultSchema } from "@modelcontextprotocol/sdk/types.js";

import { button, eventually, OPEN, operatorScene, refreshed, row, submitDialog } from "./console-harness.mjs";
import { assertFailure, ONE_ENDLESS_CALL, SDK_1, until } from "../support/harness.mjs";

const ENDLESS = { steps: [{ progress: [100_000, 50] }] };
const NEEDS_APPROVAL = `[tools.job]\napproval = true\n`;

async function scene(test, rest = "") {
  const scene = await operatorScene(test, (host) => host.add("probe", "probe", OPEN + ONE_ENDLESS_CALL + rest));
  const { host, page, open } = scene;
  await open("tasks");
  const job = row(page.getByRole("table", { name: "Tasks" }), "probe_job");
  return {
    ...{ ...scene, job },
    async startTask(input) {
      const { client } = await host.connect(SDK_1);
      await client.request({ method: "tools/call", params: { name: "probe_job", arguments: input, task: {} } }, CreateTaskResultSchema);
    },
    state: () => job.locator(".tag").innerText(),
    async approve() {
      await job.getByRole("link", { name: "Review the call" }).click();
      await button(page.locator(".card.linked"), "Approve").click();
      await open("tasks");
    },
    async cancel() {
      await button(job, "Cancel: probe_job").click();
      await submitDialog(page, "Cancel the task");
    },
  };
}

/** The whole seconds that a row says its job ran for. */
const secondsRun = async (job) => Number((await job.innerText()).match(/(?:Ran|Running) for (?:at least )?(\d+) s/)?.[1] ?? 0);

it("shows an approved job that is no task, stops it, and names who did", async (test) => {
  const { agent, page, open, job, state, approve, cancel } = await scene(test, NEEDS_APPROVAL);
  const { approval_id } = assertFailure(await agent.call("probe_job", ENDLESS), "pending_approval");
  await approve();
  await eventually(state, "Working");
  await job.getByRole("progressbar").waitFor();

  await cancel();
  await eventually(state, "Cancelled");
  assert.equal(await job.getByRole("button").count(), 0);
  assertFailure(await agent.call("toolcell_approval_status", { approval_id, wait_seconds: 50 }), "cancelled");
  await until("the only slot to be free", async () => !(await agent.call("probe_echo", {})).isError);

  await open("audit");
  assert.match(await row(page, "Task cancelled").innerText(), /probe_job\s+by console:operator/);
});

it("shows a task that waits for approval as not started, and leaves the wait out of its time", async (test) => {
  const { job, state, startTask, approve } = await scene(test, NEEDS_APPROVAL);
  await startTask({ steps: [] });
  await eventually(state, "Needs approval");
  assert.match(await job.innerText(), /Not started/);

  await delay(2000);
  const approving = Date.now();
  await approve();
  await eventually(state, "Completed");
  assert.match(await job.innerText(), /Ran for/);
  assert.ok((await secondsRun(job)) * 1000 <= Date.now() - approving, await job.innerText());
});

it("cancels a task that waits for approval, which then never starts", async (test) => {
  const { page, open, job, state, startTask, cancel } = await scene(test, NEEDS_APPROVAL);
  await startTask(ENDLESS);
  await cancel();
  await eventually(state, "Cancelled");
  assert.match(await job.innerText(), /Never started/);
  await open("approvals");
  await page.getByText("Nothing is waiting for you").waitFor();
});

it("shows a task that a restart cut off as interrupted, without the downtime", async (test) => {
  const { host, page, job, state, startTask } = await scene(test);
  const started = Date.now();
  await startTask(ENDLESS);
  await until("the task to have run for a second", () => secondsRun(job));
  await host.stop({ crash: true });
  const lived = Date.now() - started;
  await page.getByText("Lost the connection").waitFor();
  await delay(2000);
  await host.resume();
  await page.goto((await host.run("console", "--print")).trim());

  await eventually(state, "Interrupted");
  assert.match(await job.innerText(), /Ran for (at least|an unknown time)/);
  assert.ok((await secondsRun(job)) * 1000 <= lived, await job.innerText());
  assert.equal(await job.getByRole("button").count(), 0);
});

it("times a task by the server's clock, whatever the browser's says", async (test) => {
  const { page, job, state, startTask } = await scene(test);
  await page.clock.setFixedTime(Date.now() + 3 * 3_600_000);
  await startTask(ENDLESS);
  await eventually(state, "Working");
  await refreshed(page, "tasks");
  assert.match(await job.innerText(), /Running for (under 1|\d+) s/);
});
