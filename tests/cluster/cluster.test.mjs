// Two nodes on one PostgreSQL, behind nginx with deploy/nginx.conf.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import https from "node:https";
import path from "node:path";
import { before, describe, it } from "node:test";

import { certify, nginx, nodeFor, owner, postgres, psql } from "./cluster-harness.mjs";
import { CLIENT_INFO, CLIENTS, ONE_ENDLESS_CALL, REPOSITORY, SDK_1, temporaryFolder, until } from "../support/harness.mjs";

const PRICE = 3;
const FOR_EVER = { sleep: 3_600_000 };
const SETTINGS = `[http]\npublic_url = "https://tools.example.com"\n[mcp]\nstateless = true\n`;

const policy = (rest) => `expose = ["mcp", "http"]\napproval = "never"\n[access]\npublic = true\n${rest}`;
const PAID = policy(`[keyvalue]\n[tools.action]\nprice = ${PRICE}\n[tools.job]\nprice = ${PRICE}\n`);
const FREE = policy(`${ONE_ENDLESS_CALL}[keyvalue]\n[tools.action]\nrate = "3/h"\n[tools.destroy]\napproval = true\n`);

const ended = (client, id) =>
  until("the task to end", async () => {
    const answer = await client.get(`/tasks/${id}`);
    return answer.task.status !== "working" && answer;
  });

const answersWith = (client, route, status) =>
  until(`${route} to answer ${status}`, async () => (await client.get(route)).status === status);

async function connect(t, kind, origin, token) {
  const client = new kind.classes.Client(CLIENT_INFO, kind.options);
  t.after(() => client.close());
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(new kind.classes.Http(new URL("/mcp", origin), { requestInit }));
  return async () => {
    const result = await kind.callTool(client, { name: "paid_query", arguments: { steps: ["caller"] } });
    return result.structuredContent.value[0];
  };
}

describe("two nodes", () => {
  const suite = owner();
  let database, a, b, front, alice;

  before(async () => {
    database = await postgres(suite);
    [a, b] = [nodeFor(suite, database.url, SETTINGS), nodeFor(suite, database.url, SETTINGS)];
    for (const node of [a, b]) {
      node.add("paid", PAID);
      node.add("free", FREE);
    }
    await Promise.all([a.start(), b.start()]);
    [front, alice] = await Promise.all([nginx(suite, [a, b]), a.token("alice")]);
  });

  async function customer(account, credits) {
    await a.run("account", "credit", account, String(credits));
    return a.token(account);
  }

  /** Checks that exactly these request ids were charged, each once, in the log, the usage and the balance. */
  async function assertCharged(account, credits, ids) {
    const charged = (await b.records("--account", account)).filter(({ event, credits }) => event === "call" && credits);
    assert.deepEqual(charged.map((record) => record.request_id).sort(), ids.toSorted());
    const usage = await b.json("usage", "--account", account);
    const used = usage.reduce((sum, row) => sum + row.credits, 0);
    assert.deepEqual([used, await b.credits(account)], [PRICE * ids.length, credits - PRICE * ids.length]);
    await b.run("audit", "verify");
  }

  it("reads and cancels on one a task that began on the other", async () => {
    const { task } = await a.as(alice).call("free_job", [{ progress: [1, 0] }, FOR_EVER], { task: {} });
    const route = `/tasks/${task.id}`;
    await until("its progress", async () => (await b.as(alice).get(route)).task.progress);
    for (const client of [front.as(alice), front.as(alice)]) {
      assert.equal((await client.get(route)).task.status, "working");
    }
    assert.equal((await b.as(await b.token("bob")).send("DELETE", route)).status, 404);
    assert.equal((await b.as(alice).send("DELETE", route)).task.status, "cancelled");
    assert.equal((await a.as(alice).get(route)).task.status, "cancelled");
    // The first node has one slot, so this runs only if the guest has really stopped.
    const next = await a.as(alice).call("free_job", ["caller"], { task: {} });
    assert.equal((await ended(front.as(alice), next.task.id)).result.value[0], "alice");
  });

  it("serves every official client through nginx, which takes the nodes in turn", async (t) => {
    for (const kind of CLIENTS) {
      const whoAmI = await connect(t, kind, front.origin, alice);
      assert.deepEqual([await whoAmI(), await whoAmI(), await whoAmI()], ["alice", "alice", "alice"], kind.name);
    }
    const [response] = await once(https.get({ ...front.tls, path: "/ready", agent: false }), "response");
    assert.equal(response.resume().statusCode, 200);
  });

  it("keeps a session to its node with ip_hash, and loses it without", async (t) => {
    const url = await database.create();
    const nodes = [nodeFor(t, url), nodeFor(t, url)];
    for (const node of nodes) node.add("paid", PAID);
    const [token] = await Promise.all([nodes[0].token("alice"), ...nodes.map((node) => node.start())]);
    const [sticky, inTurn] = [await nginx(t, nodes, { sticky: true }), await nginx(t, nodes)];
    const whoAmI = await connect(t, SDK_1, sticky.origin, token);
    assert.deepEqual([await whoAmI(), await whoAmI()], ["alice", "alice"]);
    await assert.rejects(connect(t, SDK_1, inTurn.origin, token), { code: 404 });
  });

  it("refuses on both a token that was revoked on one, and stops its task", async () => {
    const token = await a.token("carol");
    const { task } = await b.as(token).call("free_job", [FOR_EVER], { task: {} });
    await a.run("token", "revoke", token);
    for (const node of [a, b]) await answersWith(node.as(token), "/tools", 401);
    assert.ok((await ended(a.as(await a.token("carol")), task.id)).error);
  });

  it("runs once a call that asked on one and was approved on the other", async () => {
    const { error } = await a.as(alice).call("free_destroy", [{ increment: "approved" }]);
    assert.equal(error.code, "pending_approval");
    const code = (await a.run("console", "--print")).split("#code=")[1];
    const { session } = await a.as().send("POST", "/console/api/sign-in", { code });
    const [route, headers] = [`/approvals/${error.approval_id}`, { "x-toolcell-session": session }];
    assert.equal((await b.as().send("POST", `/console/api${route}`, { approve: true }, headers)).status, 200);
    await until("the outcome", async () => (await front.as(alice).get(route)).status !== 202);
    assert.deepEqual((await b.as(alice).get(route)).result, { value: 1 });
    assert.deepEqual((await b.as(alice).call("free_query", [{ get: "approved" }])).result, { value: 1 });
  });

  it("counts a rate over both", async () => {
    const statuses = [];
    for (const node of [a, b, a, b, a]) statuses.push((await node.as(alice).call("free_action", [])).status);
    assert.deepEqual(statuses, [200, 200, 200, 429, 429]);
  });

  it("loses no write when both race for a key", async () => {
    const steps = [{ increment: "n" }, { sleep: 50 }, { get: "n" }];
    const answers = await Promise.all([a, b, a, b, a, b].map((node) => node.as(alice).call("paid_destroy", steps)));
    const won = answers.filter((answer) => answer.error?.code !== "conflict").map((answer) => answer.result.value);
    assert.deepEqual(
      won.toSorted(),
      won.map((_, index) => index + 1),
    );
    assert.equal((await front.as(alice).call("paid_query", [{ get: "n" }])).result.value, won.length);
  });

  it("runs a request id once, and spends a credit once, when both are asked together", async () => {
    const token = await customer("dave", 3 * PRICE);
    const ask = (node, id) => node.as(token).call("paid_action", [{ sleep: 100 }, "random"], { id });
    const [first, second] = await Promise.all([ask(a, "same"), ask(b, "same")]);
    assert.equal(first.status, 200);
    assert.deepEqual(second, first);
    const answers = await Promise.all([a, b, a, b, a, b].map((node, index) => ask(node, `race-${index}`)));
    assert.deepEqual(answers.map((answer) => answer.status).sort(), [200, 200, 402, 402, 402, 402]);
    const paid = answers.flatMap((answer, index) => (answer.result ? [`race-${index}`] : []));
    await assertCharged("dave", 3 * PRICE, ["same", ...paid]);
  });

  it("loses no answered action and charges nothing twice when one is killed under load", async () => {
    const token = await customer("erin", 10_000);
    const act = (client, id) => client.call("paid_action", [{ increment: id }, { sleep: 40 }, "random"], { id });
    const { task } = await a.as(token).call("paid_job", [FOR_EVER], { task: {} });
    const answers = new Map();
    let enough = Infinity;
    async function load(worker) {
      for (let n = 0; answers.size < enough; n++) {
        const id = `load-${worker}-${n}`;
        // A call that nginx lost is sent again under its id, as a client would.
        const answer = await until(`an answer to ${id}`, async () => {
          const answer = await act(front.as(token), id);
          return answer.status !== 502 && answer;
        });
        answers.set(id, answer);
      }
    }
    const loading = Promise.all(Array.from({ length: 8 }, (_, worker) => load(worker)));
    try {
      await until("some load", () => answers.size >= 30);
      await a.stop("SIGKILL");
    } finally {
      enough = answers.size + 30;
      await loading;
    }
    assert.equal((await ended(front.as(token), task.id)).error.code, "interrupted");

    await a.start();
    const done = [];
    for (const [id, answer] of answers) {
      if (answer.result) done.push(id);
      else assert.equal(answer.error.code, "interrupted", JSON.stringify(answer));
      const [repeat, count] = await Promise.all([act(a.as(token), id), b.as(token).call("paid_query", [{ get: id }])]);
      assert.deepEqual([repeat, count.result.value], [answer, answer.result ? 1 : null], id);
    }
    assert.ok(answers.size - done.length <= 8, "only calls in flight are interrupted");
    await assertCharged("erin", 10_000, done);
  });

  it("fails closed while PostgreSQL is down, and recovers by itself", async () => {
    const token = await customer("frank", 100);
    const act = (client, id) => client.call("paid_action", [{ increment: id }], { id });
    const earlier = await act(front.as(token), "before");
    const { task } = await a.as(token).call("free_job", [FOR_EVER], { task: {} });
    const ending = await b.as(token).call("paid_job", [{ sleep: 1_500 }, "caller"], { task: {}, id: "across" });

    // Recovery would otherwise flush every file, which on a busy disk takes longer than a call waits to end.
    await database.order("fsync = off", "stop");
    try {
      const refused = await Promise.all([a, b, front].map((at) => act(at.as(token), "during")));
      for (const node of [a, b]) await answersWith(node.as(), "/ready", 503);
      refused.push(await front.as().call("paid_query", []));
      for (const answer of refused) assert.deepEqual([answer.status, answer.error.code], [503, "unavailable"]);
    } finally {
      await database.order("start");
    }

    await Promise.all([a.ready(), b.ready()]);
    for (const at of [a, b, front]) {
      assert.deepEqual(await act(at.as(token), "before"), earlier);
      assert.deepEqual((await act(at.as(token), "during")).result, { value: 1 });
    }
    assert.equal((await ended(a.as(token), ending.task.id)).result.value[0], "frank");
    assert.equal((await b.as(token).get(`/tasks/${task.id}`)).task.status, "working");
    await assertCharged("frank", 100, ["before", "across", "during"]);
  });
});

describe("a store on PostgreSQL", () => {
  const suite = owner();
  let database;

  before(async () => {
    database = await postgres(suite);
  });

  // The fixture is never rewritten. It is a plain pg_dump without owners, and without the lines `\restrict` and
  // `\unrestrict`, which an older psql refuses.
  it("opens whole as format 1 wrote it", async (t) => {
    const token = "tc_6f939412f2b643bf28c43f49701acf240190a0b02712a69976a283f9a740c415";
    const task = "01a2ae0e538da7c7221e78c27590e19b";
    const head = "5:826ef58126a25e525414f03179d22d4a1a53245aed2d263105ded9d62e1b3e1c";
    const url = await database.create();
    await psql(url, "--file", path.join(REPOSITORY, "tests/fixtures/postgres-format-1.sql"));
    const node = nodeFor(t, url);
    node.add("paid", PAID);
    await node.start();
    const alice = node.as(token);

    const events = (await node.records()).map((record) => record.event);
    assert.deepEqual(events, ["token_created", "credited", "entitled", "call", "call"]);
    assert.deepEqual(await node.json("account", "list"), [{ account: "alice", credits: 94, entitlements: ["pro"] }]);
    const usage = (await node.json("usage")).map((row) => `${row.tool} ${row.credits}`);
    assert.deepEqual(usage, ["paid_action 3", "paid_job 3"]);
    const kept = await alice.get(`/tasks/${task}`);
    assert.deepEqual([kept.task.status, kept.result.value[0]], ["completed", "alice"]);
    assert.deepEqual((await alice.call("paid_action", [{ get: "colour" }])).result, { value: "green" });
    assert.equal(await node.credits("alice"), 94 - PRICE);
    await node.run("audit", "verify", "--head", head);
  });

  it("takes the embedded store's backup, and gives the same back", async (t) => {
    const [first, shared, last] = [nodeFor(t), nodeFor(t, await database.create()), nodeFor(t)];
    for (const node of [first, shared, last]) node.add("paid", PAID);
    const token = await first.token("alice");
    await first.run("account", "credit", "alice", "10");
    const args = ["call", "paid_action", `{"steps": [{"increment": "n"}, "random"]}`, "--request-id", "once"];
    const call = (node) => node.attempt(args, { TOOLCELL_TOKEN: token });
    const answer = await call(first);
    assert.equal(answer.status, 0, answer.output);

    const folder = temporaryFolder();
    const files = ["first", "shared", "last"].map((name) => path.join(folder, name));
    await first.run("export", files[0]);
    await shared.run("import", files[0]);
    await shared.run("export", files[1]);
    await last.run("import", files[1]);
    await last.run("export", files[2]);
    // Each import adds its own record, which the last line covers.
    const lines = (file) => fs.readFileSync(file, "utf8").trimEnd().split("\n").slice(0, -1).filter((line) => !line.includes('"event":"imported"'));
    for (const file of files.slice(1)) assert.deepEqual(lines(file), lines(files[0]));
    for (const node of [shared, last]) {
      assert.equal((await call(node)).stdout, answer.stdout);
      assert.equal(await node.credits("alice"), 10 - PRICE);
      await node.run("audit", "verify");
    }
    assert.equal((await shared.attempt(["import", files[0]])).status, 1, "a store with state takes no import");
  });

  it("takes a backup after it was set up, and keeps the records of both", async (t) => {
    const [old, shared] = [nodeFor(t), nodeFor(t, await database.create())];
    await old.token("alice");
    const backup = path.join(old.home, "backup.jsonl");
    await old.run("export", backup);
    await shared.run("add", "builtin:text");
    await shared.run("import", backup);
    const records = (await shared.run("audit", "export")).trim().split("\n");
    assert.deepEqual(records.map((line) => JSON.parse(line).event), ["token_created", "capability_added", "imported"]);
    await shared.run("audit", "verify", "--head", (await old.run("audit", "head")).trim());
  });

  it("keeps a capability's keys when another node adds it, and drops them when one removes it", async (t) => {
    const url = await database.create();
    const [first, second] = [nodeFor(t, url), nodeFor(t, url)];
    first.add("paid", PAID);
    const count = async (node) => (await node.json("call", "paid_query", `{"steps": [{"get": "n"}]}`)).result.value;
    await first.run("call", "paid_destroy", `{"steps": [{"increment": "n"}]}`);
    const source = (file) => path.join(first.home, "capabilities/paid", file);
    await second.run("add", source("component.wasm"), "--name", "paid", "--policy", source("policy.toml"));
    assert.equal(await count(second), 1);
    await second.run("remove", "paid");
    assert.equal(await count(first), null);
  });

  it("is refused if its encoding cannot hold every record", async (t) => {
    await psql(database.url, "--command", "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    const { status, output } = await nodeFor(t, new URL("latin", database.url).href).attempt(["token", "list"]);
    assert.equal(status, 1);
    assert.match(output, /encoding is LATIN1.*UTF8/);
  });

  it("is refused if a newer release has written it", async (t) => {
    const url = await database.create();
    const node = nodeFor(t, url);
    await node.token("alice");
    await psql(url, "--command", "INSERT INTO toolcell_format VALUES (99, 'toolcell 99.0.0')");
    const { status, output } = await node.attempt(["token", "list"]);
    assert.equal(status, 1);
    assert.match(output, /format 99, written by toolcell 99\.0\.0.*upgrade Toolcell/);
  });

  it("is reached over TLS only with the right authority and name, and its password is never shown", async (t) => {
    const [own, folder, password] = [await postgres(t), temporaryFolder(), "correct-horse-battery"];
    await Promise.all([certify(folder, "authority"), certify(folder, "stranger")]);
    await certify(folder, "server", "authority");
    await psql(own.url, "--command", `ALTER ROLE toolcell PASSWORD '${password}'`);
    const data = await psql(own.url, "--command", "SHOW data_directory");
    const { uid, gid } = fs.statSync(data);
    for (const name of ["server.crt", "server.key"]) {
      fs.writeFileSync(path.join(data, name), fs.readFileSync(path.join(folder, name)), { mode: 0o600 });
      fs.chownSync(path.join(data, name), uid, gid);
    }

    const node = nodeFor(t, "${DATABASE_URL}");
    for (const name of ["authority.crt", "stranger.crt"]) {
      fs.copyFileSync(path.join(folder, name), path.join(node.home, name));
    }
    const good = `${own.url.replace("@", `:${password}@`)}?sslrootcert=authority.crt`;
    async function assertRefused(url, why) {
      const { status, output } = await node.attempt(["token", "list"], { DATABASE_URL: url });
      assert.equal(status, 1, url);
      assert.match(output, why);
      assert.ok(!output.includes(password), output);
    }
    await assertRefused(good, /does not support TLS/);
    fs.writeFileSync(path.join(data, "pg_hba.conf"), "hostssl all all 127.0.0.1/32 scram-sha-256\n");
    await own.order("ssl = on", "fsync = off", "stop", "start");
    await assertRefused(good.replace("authority", "stranger"), /certificate/);
    await assertRefused(good.replace("authority", "stranger") + "&sslmode=require", /certificate/);
    await assertRefused(good.replace("127.0.0.1", "localhost"), /not valid for name/);
    await assertRefused(good.replace("authority", "missing"), /root certificates cannot be read/);
    await assertRefused(`${good}&sslmode=disable`, /no encryption/);
    await assertRefused(good.replace(password, `${password}-not`), /password authentication failed/);
    await assertRefused(`${good}&colour=red`, /unknown parameter/);

    const secrets = path.join(node.home, "state/secrets.json");
    fs.writeFileSync(secrets, JSON.stringify({ DATABASE_URL: good }), { mode: 0o600 });
    await node.start();
    const token = await node.token("alice");
    assert.equal((await node.as(token).get("/tools")).status, 200);
    const shown = [await node.run("export"), (await node.attempt(["doctor"])).output];
    await own.order("stop");
    const [tasks, doctor] = await Promise.all([node.as(token).get("/tasks"), node.attempt(["doctor"])]);
    assert.equal(tasks.status, 503);
    await until("a warning", () => node.log().includes("the database is away"));
    await assertRefused(good, /cannot be used/);
    for (const text of [...shown, JSON.stringify(tasks), doctor.output, node.log()]) {
      assert.ok(!text.includes(password), text);
    }
  });
});
