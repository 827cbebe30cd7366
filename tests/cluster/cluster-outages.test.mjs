// A database that goes silent, and a node that vanishes in the middle of its work.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import path from "node:path";
import { before, describe, it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { nodeFor, owner, postgres, psql, route } from "./cluster-harness.mjs";
import { until } from "../support/harness.mjs";

const POLICY = `expose = ["http"]
approval = "never"
[access]
public = true
[keyvalue]
quota = "64 MiB"
[tools.action]
price = 1
[tools.query]
rate = "1000/h"
`;

describe("an outage", { concurrency: 3, timeout: 300_000 }, () => {
  const suite = owner();
  let database;

  before(async () => {
    database = await postgres(suite);
  });

  /** A serving node behind a route that can be cut, and a home that reaches the database directly. */
  async function scene(t, server = database, policy = POLICY) {
    const url = await server.create();
    const link = await route(t, url);
    const [far, near] = [nodeFor(t, link.url), nodeFor(t, url)];
    for (const node of [far, near]) node.add("p", policy);
    await near.run("account", "credit", "ada", "100");
    const [token] = await Promise.all([near.token("ada"), far.start()]);
    return { link, far, near, token };
  }

  it("costs no call when the old connections are dead and new ones work", async (t) => {
    const { link, far, near, token } = await scene(t);
    const act = () => far.as(token).call("p_action", []);
    await Promise.all(Array.from({ length: 8 }, act));
    link.cut();
    for (let n = 0; n < 4; n++) assert.equal((await act()).status, 200);
    assert.equal(await near.credits("ada"), 88);
  });

  it("stores once a commit whose answer is lost, and says so if it cannot know", async (t) => {
    const { link, far, near } = await scene(t);
    await far.stop();
    // The first commit opens the store.
    link.cutAfter("COMMIT", 2);
    await far.run("account", "credit", "ada", "5");
    link.cutAfter("COMMIT", 2).then(() => (link.down = true));
    assert.match((await far.attempt(["account", "credit", "ada", "20"])).output, /may have been stored/);
    assert.equal(await near.credits("ada"), 125);
  });

  it("is not seen in a database that is only slow", async (t) => {
    const url = await database.create();
    const node = nodeFor(t, url);
    await node.token("ada");
    const slow = "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(6); RETURN NULL; END'";
    await psql(url, "--command", `${slow}; CREATE TRIGGER slow AFTER INSERT ON toolcell_rows EXECUTE FUNCTION slow()`);
    await node.run("account", "credit", "ada", "5");
    assert.equal(await node.credits("ada"), 5);
  });

  it("is not seen in a large write that is slow to arrive", async (t) => {
    const { link, far, token } = await scene(t);
    link.delay = ["large-value", 4_500];
    assert.equal((await far.as(token).call("p_action", [{ set: ["key", "large-value".repeat(20_000)] }])).status, 200);
  });

  it("refuses calls that wait for one rate together, not one after another", async (t) => {
    const { link, far } = await scene(t);
    link.down = true;
    link.cut();
    const calls = Array.from({ length: 6 }, () => far.as().call("p_query", []));
    // Calls whose wait began only now would find the database back.
    await Promise.race(calls);
    link.down = false;
    const refused = (await Promise.all(calls)).filter(({ status }) => status === 503);
    assert.ok(refused.length > 2, `${refused.length} were refused`);
  });

  it("frees the keys of a node that vanishes while the database writes to it", async (t) => {
    const { link, far, near, token } = await scene(t);
    await near.start();
    const keys = Array.from({ length: 14 }, (_, n) => `large-${n}.`);
    for (const key of keys) assert.equal((await near.as(token).call("p_action", [{ set: [key, "x".repeat(900_000)] }])).status, 200);
    const cut = link.cutAfter(keys.at(-1), 2);
    far.as(token).call("p_action", [...keys.map((get) => ({ get })), { set: ["small", "x"] }]).catch(() => {});
    await cut;
    await far.stop();
    await until("the account's next call", async () => (await near.as(token).call("p_action", [])).status === 200);
  });

  it("leaves the log unlocked when an export vanishes", async (t) => {
    const { link, far, near } = await scene(t);
    await far.stop();
    const cut = link.cutAfter("FETCH");
    const exporting = far.attempt(["export", path.join(far.home, "backup.jsonl")]);
    await cut;
    await near.token("bob");
    await near.run("audit", "verify");
    link.close();
    await exporting;
  });

  it("leaves a backlog of records that is chained in steps of a bounded size", async (t) => {
    const url = await database.create();
    const node = nodeFor(t, url);
    await node.token("ada");
    const record = `json_build_object('event', 'call', 'summary', repeat('x', 16384))::text`;
    const batches = `SELECT array_fill(${record}, ARRAY[40]) FROM generate_series(1, 12)`;
    await psql(url, "--command", `INSERT INTO toolcell_inbox (records) ${batches}`);
    await node.run("audit", "verify");
    const steps = "SELECT count(*) FROM toolcell_log WHERE line LIKE '%xxx%' GROUP BY xmin::text";
    assert.deepEqual((await psql(url, "--command", steps)).trim().split("\n"), Array(6).fill("80"));
  });

  it("keeps the outcome of a task, and of a call that wrote keys, through a slow restart", async (t) => {
    const own = await postgres(t);
    const held = [];
    const holder = http.createServer((_, response) => held.push(response)).listen(0, "127.0.0.1");
    t.after(() => holder.close());
    await once(holder, "listening");
    const url = `http://127.0.0.1:${holder.address().port}/`;
    const { far, token } = await scene(t, own, `${POLICY}[[network]]\nurl = "${url}"\n`);
    const wait = { http: ["GET", url, []] };
    const { task } = await far.as(token).call("p_job", [wait], { task: {} });
    const acting = far.as(token).call("p_action", [{ increment: "n" }, wait]);
    await until("both calls to run", () => held.length === 2);
    await own.order("fsync = off", "stop");
    for (const response of held) response.writeHead(200, { connection: "close" }).end();
    await sleep(4_000);
    await own.order("start");
    assert.equal((await acting).status, 200);
    const ended = async () => (await far.as(token).get(`/tasks/${task.id}`)).task?.status;
    await until("the task to end", async () => !["working", undefined].includes(await ended()));
    assert.equal(await ended(), "completed");
  });
});
