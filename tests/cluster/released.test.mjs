// What a release stored works in every later one. Never change a file in tests/fixtures.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";

import { nodeFor, postgres } from "./cluster-harness.mjs";
import { hostFor, REPOSITORY, until } from "../support/harness.mjs";
import { start } from "../operations/operations-harness.mjs";

function unpack(fixture, folder, ...members) {
  const archive = path.join(REPOSITORY, "tests/fixtures", fixture);
  execFileSync("tar", ["-xzf", archive, "--no-same-owner", "-C", folder, ...members]);
}

const madeIn = (home) => JSON.parse(fs.readFileSync(path.join(home, "made.json"), "utf8"));

// The home has the ticket desk, where opening a ticket costs 2 credits. `alice` of `acme` was given 10 credits,
// opened a ticket, replied to it under a request id, ran a task, paired a client, and asked to delete the ticket.
// `made.json` has her tokens, those ids and the audit's head. A request id lasts a day, so the reply was made
// with the clock set to 2096; the task and the approval last 30,000 days by the home's settings.
async function assertOpensWhole(t, format, day) {
  const host = hostFor(t, "http");
  unpack(`work-format-${format}.tar.gz`, path.dirname(host.home));
  const { token, paired, task, approval, head } = madeIn(host.home);
  const json = async (...words) => JSON.parse(await host.run(...words, "--json"));
  assert.match(await host.run("audit", "verify", "--head", head), /records verify/);
  assert.deepEqual(await json("account", "list"), [{ account: "alice", credits: 8, entitlements: ["pro"] }]);
  assert.deepEqual(await json("usage"), [{ day, account: "alice", tool: "tickets_open", calls: 1, credits: 2 }]);

  const server = await start(t, host);
  const finished = (await server.send(`/tasks/${task}`, { token })).json();
  assert.deepEqual([finished.task.status, finished.result.result], ["completed", []]);

  const reply = (text) => server.call(token, "tickets_reply", { id: 1, text }, { "idempotency-key": "reply-1" });
  const texts = (ticket) => ticket.messages.map(({ text }) => text);
  const tickets = async () => (await server.call(paired, "tickets_list", {})).json().result.result.map(texts);
  assert.equal((await reply("Other words")).json().error.code, "conflict");
  assert.deepEqual(texts((await reply("Once")).json().result), ["Grüße", "Once"]);
  assert.deepEqual(await tickets(), [["Grüße", "Once"]]);

  const outcome = async () => (await server.send(`/approvals/${approval}`, { token })).status;
  assert.equal(await outcome(), 202);
  const [, code] = (await host.run("console", "--print")).trim().split("#code=");
  const { session } = (await server.send("/console/api/sign-in", { body: { code } })).json();
  const decision = { headers: { "x-toolcell-session": session }, body: { approve: true } };
  assert.equal((await server.send(`/console/api/approvals/${approval}`, decision)).status, 200);
  await until("the approved call to run", async () => (await outcome()) !== 202);
  assert.deepEqual([await outcome(), await tickets()], [200, []]);

  assert.equal((await server.call(token, "tickets_open", { subject: "Next", text: "" })).json().result.id, 2);
  assert.equal(await server.stop(), 0);
  assert.equal((await json("account", "list"))[0].credits, 6);
  assert.match(await host.run("audit", "verify", "--head", head), /records verify/);
}

test("a home of format 1 with work in progress opens whole", (t) => assertOpensWhole(t, 1, "2026-12-25"));
test("a home of format 2 with work in progress opens whole", (t) => assertOpensWhole(t, 2, "2026-12-31"));

// `alice` was given 10 credits and began four tasks at 3 each. One completed, one failed, one was cancelled, and one
// still ran when `backup.jsonl` was exported and the server was killed. `bob`'s token was revoked.
async function assertRecovers(node) {
  const { token, revoked, tasks, rejected, head } = madeIn(node.home);
  node.add("paid", `expose = ["http"]\n[access]\npublic = true\n[keyvalue]\n`);
  await node.start();
  const task = (name) => node.as(token).get(`/tasks/${tasks[name]}`);
  await until("the running task to be ended", async () => (await task("running")).error);
  assert.equal((await task("running")).error.code, "interrupted");
  assert.equal((await task("completed")).result.value[0], "alice");
  assert.equal((await task("failed")).error.tool_code, "sold_out");
  assert.equal((await task("cancelled")).task.status, "cancelled");
  assert.equal(await node.credits("alice"), 7);
  assert.equal((await node.as(revoked).get("/tools")).status, 401);
  assert.equal((await node.as(token).call("paid_query", [{ get: "Schlüssel\0" }])).result.value, "grün");
  const rejection = (await node.records()).find(({ event }) => event === "rejected");
  assert.deepEqual([rejection.approval, rejection.reason], [rejected, "Not today"]);
  await node.run("audit", "verify", "--head", head);
}

test("a store of format 1 whose server was killed is recovered", async (t) => {
  const node = nodeFor(t);
  unpack("crash-format-1.tar.gz", node.home, "state", "made.json");
  await assertRecovers(node);
});

for (const store of ["the embedded store", "PostgreSQL"]) {
  test(`a backup of format 1 loads whole into ${store}`, async (t) => {
    const node = nodeFor(t, store === "PostgreSQL" ? (await postgres(t)).url : undefined);
    unpack("crash-format-1.tar.gz", node.home, "backup.jsonl", "made.json");
    await node.run("import", path.join(node.home, "backup.jsonl"));
    await assertRecovers(node);
  });
}
