// What a release stored works in every later one. Never change a file in tests/fixtures.
//
// The home has the ticket desk, where opening a ticket costs 2 credits. `alice` of `acme` was given 10 credits,
// opened a ticket, replied to it under a request id, ran a task, paired a client, and asked to delete the ticket.
// `made.json` has her tokens, those ids and the audit's head. A request id lasts a day, so the reply was made
// with the clock set to 2096; the task and the approval last 30,000 days by the home's settings.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";

import { hostFor, REPOSITORY, until } from "./harness.mjs";
import { start } from "./operations-harness.mjs";

test("a home of format 1 with work in progress opens whole", async (t) => {
  const host = hostFor(t, "http");
  const archive = path.join(REPOSITORY, "tests/fixtures/work-format-1.tar.gz");
  execFileSync("tar", ["-xzf", archive, "--no-same-owner", "-C", path.dirname(host.home)]);
  const { token, paired, task, approval, head } = JSON.parse(fs.readFileSync(path.join(host.home, "made.json"), "utf8"));
  const json = async (...words) => JSON.parse(await host.run(...words, "--json"));
  assert.match(await host.run("audit", "verify", "--head", head), /records verify/);
  assert.deepEqual(await json("account", "list"), [{ account: "alice", credits: 8, entitlements: ["pro"] }]);
  assert.deepEqual(await json("usage"), [{ day: "2026-12-25", account: "alice", tool: "tickets_open", calls: 1, credits: 2 }]);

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
});
