// Many callers who change one key at once, and a backup made among them.

import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";

import { hostFor, temporaryFolder } from "../support/harness.mjs";
import { start, tokenFor } from "./operations-harness.mjs";

const [CALLERS, ROUNDS, CREDITS] = [16, 4, 1_000_000];

/** A ticket desk that `processes` servers share. `callers(work)` runs `work(open)` for every caller at once. */
async function deskFor(t, processes, price) {
  const host = hostFor(t, "http");
  const priced = price ? `[tools.open]\nprice = ${price}\n` : "";
  host.add("desk", "tickets", `expose = ["http"]\napproval = "never"\n[access]\naccounts = ["alice"]\n[keyvalue]\n${priced}`);
  await host.run("account", "credit", "alice", `${CREDITS}`);
  const [token, servers] = [await tokenFor(host, "alice"), []];
  while (servers.length < processes) servers.push(await start(t, host));
  const open = (server) => server.call(token, "desk_open", { subject: "Printer", text: "It is on fire." });
  const callers = (work) => Promise.all(Array.from({ length: CALLERS }, (_, n) => work(() => open(servers[n % processes]))));
  return { host, callers };
}

const statusesIn = async (host, ...filters) =>
  (await host.run("audit", "export", "--tool", "desk_open", ...filters)).trim().split("\n").map((line) => JSON.parse(line).status);
const creditsIn = async (host) => JSON.parse(await host.run("account", "list", "--json"))[0].credits;

for (const [processes, where] of [[1, "one server"], [2, "two servers of one home"]]) {
  for (const price of [0, 3]) {
    test(`${CALLERS} callers at once each open a ${price ? "priced" : "free"} ticket of their own on ${where}`, async (t) => {
      const [{ host, callers }, answers] = [await deskFor(t, processes, price), []];
      for (let round = 0; round < ROUNDS; round++) answers.push(...(await callers((open) => open())));

      assert.deepEqual(answers.filter(({ status }) => status !== 200).map(({ text }) => text), []);
      const ids = answers.map((answer) => answer.json().result.id).sort((a, b) => a - b);
      assert.deepEqual(ids, answers.map((_, n) => n + 1));
      assert.deepEqual(await statusesIn(host), ids.map(() => "ok"));
      assert.equal(await creditsIn(host), CREDITS - price * ids.length);
    });
  }
}

test("a backup made while calls run verifies, and its tickets, charges and records agree", async (t) => {
  const [{ host, callers }, restored] = [await deskFor(t, 1, 1), hostFor(t, "http")];
  const backup = path.join(temporaryFolder(), "backup.jsonl");
  await callers((open) => open());
  let exporting = true;
  const load = callers(async (open) => {
    while (exporting) await open();
  });
  await Promise.all([load, host.run("export", backup).finally(() => (exporting = false))]);

  await restored.run("import", backup);
  await restored.run("audit", "verify");
  const { length: tickets } = await statusesIn(restored, "--status", "ok");
  restored.add("desk", "tickets", 'expose = ["http"]\napproval = "never"\n[access]\npublic = true\n[keyvalue]\n');
  const next = JSON.parse(await restored.run("call", "desk_open", '{"subject": "Next", "text": ""}'));
  assert.equal(next.id, tickets + 1);
  const reserved = CREDITS - tickets - (await creditsIn(restored));
  assert.ok(reserved >= 0 && reserved <= CALLERS, `${reserved} credits are held for calls that were running`);
});
