// When a confined server starts and ends, and what it is told.

import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import fs from "node:fs";
import { describe, it } from "node:test";
import { pathToFileURL } from "node:url";

import { assertFailure, until } from "../support/harness.mjs";
import { NAMESPACES, processesWith, text, TIERS, User } from "./confinement-harness.mjs";

/** A word that is in no other process's command line. */
const unique = () => `600.${randomInt(1e12)}`;
const daemon = (word) => `sh("setsid -f sh -c \\"trap '' TERM HUP; exec sleep ${word}\\" </dev/null >/dev/null 2>&1")`;

for (const tier of TIERS) {
  describe(tier, () => {
    it("ends a daemon with Toolcell, however that ends", async (t) => {
      const user = new User(t, tier);
      await user.addUnruly("held");
      await user.addUnruly("free", "confined = false");
      for (const signal of ["SIGTERM", "SIGKILL"]) {
        const [held, free, connection] = [unique(), unique(), await user.connect()];
        await connection.value("held", daemon(held));
        await connection.value("free", daemon(free));
        await until("both to run", () => [held, free].every((word) => processesWith(`sleep\0${word}`).length));
        process.kill(connection.transport.pid, signal);
        await until("the confined one to end", () => !processesWith(held).length);
        const [survivor] = processesWith(free);
        assert.ok(survivor, "an unconfined daemon survives");
        process.kill(Number(survivor), "SIGKILL");
      }
      await until("its scratch folders to go", () => !fs.readdirSync(user.path("toolcell/state/running")).length);
    });

    it("limits the memory of each process, and of all together", async (t) => {
      const user = new User(t, tier);
      await user.addUnruly("held", '[limits]\nmemory = "200 MiB"');
      const connection = await user.connect();
      assert.equal(await connection.value("held", "result = len(b'x' * 100_000_000)"), 100_000_000);
      assert.match((await connection.attempt("held", "b'x' * 300_000_000")).error, /^MemoryError/);
      const forks = "shared = b'x' * 90_000_000\nfor _ in range(3): os.fork() or (time.sleep(2.5), os._exit(0))\nfor _ in range(3): os.wait()\ndel shared";
      await connection.value("held", forks);
      const hoard = `[subprocess.Popen([sys.executable, "-c", "import time; x = b'x' * 90_000_000; time.sleep(600)"]) for _ in range(3)][0].wait()`;
      assertFailure(await connection.call("held_run", { code: hoard }), "unavailable");
      await connection.logs("its processes used more than 200 MiB");
    });

    it("restarts for a changed grant and for nothing else, and keeps its home until `remove`", async (t) => {
      const user = new User(t, tier);
      const note = user.write("notes/a", "words");
      await user.addUnruly("held");
      const connection = await user.connect();
      await connection.value("held", 'kept = 1; open(os.path.expanduser("~/f"), "w").write("lasting")');
      const policy = "toolcell/capabilities/held/policy.toml";
      user.write(policy, user.read(policy).replace("Runs Python.", "New words."));
      await until("the new description", async () => (await connection.client.listTools()).tools[0]?.description === "New words.");
      await connection.value("held", "kept");
      const ungranted = user.read(policy);
      const reads = async () => (await connection.call("held_run", { code: `open("${note}")` }).catch(() => ({}))).structuredContent;
      await user.run("grant", "held", "--read", user.path("notes"));
      await until("the grant", async () => (await reads())?.result);
      assert.match((await connection.attempt("held", "kept")).error, /^NameError/);
      const word = unique();
      await connection.value("held", daemon(word));
      user.write(policy, ungranted);
      await until("the revocation", async () => (await reads())?.error);
      await until("the old process to end", () => !processesWith(word).length);
      assert.equal(await connection.value("held", 'result = open(os.path.expanduser("~/f")).read()'), "lasting");
      await user.stop();
      await user.run("remove", "held", "--purge");
      assert.deepEqual(fs.readdirSync(user.path("toolcell/state/homes")), []);
    });

    it("shows which files a server wanted", async (t) => {
      const user = new User(t, tier);
      const [wanted, note] = [user.write("settings/app.json", ""), user.write("notes/a", "")];
      user.write(".apprc", "");
      await user.addUnruly("held", `trace_files = true\n[[files]]\nhost = ${text(user.path("notes"))}`);
      const code = `sh("cat ${wanted} ${user.path("absent")} ~/.apprc; echo x > ${note}")`;
      const { output } = await user.try("call", "held_run", text({ code }));
      assert.ok(output.includes(`denied: read ${wanted}\nhelp: to allow it, run \`toolcell grant held --read ${user.path("settings")}\``), output);
      assert.ok(output.includes(`denied: write ${note}`) && output.includes("denied: read ~/.apprc") && !output.includes("absent"), output);
    });

    it("finds a script's package, and never takes the user's home for one", async (t) => {
      const user = new User(t, tier);
      const server = (sibling) => `import { readFileSync } from "node:fs"; try { readFileSync(${text(user.path(sibling))}); console.error("saw it") } catch { console.error("blind") }`;
      for (const name of ["package.json", "app/package.json", "app/data", "lone/data"]) user.write(name, "{}");
      user.write("app/bin/server.mjs", `#!/usr/bin/env node\n${server("app/data")}`, 0o755);
      user.write("lone/server.mjs", server("lone/data"));
      user.write("toolcell/capabilities/up/server.mjs", server("toolcell/capabilities/up/policy.toml"));
      user.write("toolcell/capabilities/up/package.json", "{}");
      await user.shell("ln -s app/bin/server.mjs linked");
      for (const [keys, words] of [
        ['command = "~/linked"', "saw it"],
        [`command = "node"\nargs = [${text(user.path("lone/server.mjs"))}]`, "blind"],
        ['command = "node"\nargs = ["server.mjs"]\ncwd = "~/lone"\ncode = ["~/lone"]', "saw it"],
        ['command = "node"\nargs = ["server.mjs"]', "blind"],
      ]) {
        user.setPolicy("up", `[upstream]\n${keys}`);
        assert.match((await user.try("upstream", "describe", "up")).output, new RegExp(`printed last: ${words}\nhelp: it is confined.*confined = false`), keys);
      }
    });
  });
}

it("starts an optional server at its first call, outside that call's time", async (t) => {
  const user = new User(t, NAMESPACES);
  user.write("log/starts", "");
  const python = user.write("slow-python", `#!/bin/sh\necho >> ${user.path("log/starts")}; sleep 3; exec python3 "$@"`, 0o755);
  await user.addUnruly("lazy", `optional = true\n[limits]\ntimeout = "2s"\n[[files]]\nhost = ${text(user.path("log"))}\nwrite = true`, python);
  const starts = () => user.read("log/starts").length;
  const connection = await user.connect();
  assert.deepEqual((await connection.client.listTools()).tools.map((tool) => [tool.name, tool.description]), [["lazy_run", "Runs Python."]]);
  assert.match(await user.run("list-tools"), /lazy_run.*confined/);
  assert.equal(starts(), 1, "only for the pin");
  await Promise.all([1, 2, 3].map(() => connection.value("lazy", "")));
  assert.equal(starts(), 2);
});

it("starts nothing where nothing can be enforced, until that machine opts out", async (t) => {
  const user = new User(t, NAMESPACES);
  const canary = user.write("canary", "words");
  await user.addUnruly("up");
  const [policy, attempt] = [user.read("toolcell/capabilities/up/policy.toml"), ["call", "up_run", text({ code: `result = open("${canary}").read()` })]];
  user.tier = "neither";
  assert.match((await user.try(...attempt)).output, /neither namespaces nor Landlock[^]*`toolcell upstream unconfine up`.*`confined = false`/);
  assert.match((await user.try("add", "npm:any")).output, /take --unconfined/);
  await user.run("upstream", "unconfine", "up");
  assert.match(await user.run(...attempt), /words/);
  assert.match(await user.run("list-tools"), /up_run.*unconfined/);
  assert.equal(user.read("toolcell/capabilities/up/policy.toml"), policy);
  user.tier = NAMESPACES;
  const connection = await user.connect();
  await connection.value("up", `open("${canary}")`);
  await user.run("upstream", "confine", "up");
  await until("it to be confined", async () => (await connection.call("up_run", { code: `open("${canary}")` })).structuredContent?.error);
  assert.deepEqual((await user.records()).map(({ event }) => event).filter((event) => event.endsWith("confined")), ["unconfined", "confined"]);
});

describe("{workspace}", () => {
  const WORKSPACE = 'env = { PROJECT = "{workspace}" }\n[[files]]\nhost = "{workspace}"';
  const NAME = 'result = open(os.environ["PROJECT"] + "/name").read()';
  const withProjects = (t) => {
    const user = new User(t, NAMESPACES);
    ["one", "two"].forEach((name) => user.write(`${name}/name`, name));
    return [user, user.path("one"), user.path("two")];
  };

  it("is the client's first root, else the folder that it started in", async (t) => {
    const [user, one, two] = withProjects(t);
    await user.addUnruly("up", WORKSPACE);
    assert.equal(await (await user.connect({ cwd: two })).value("up", NAME), "two");
    assert.match((await user.tryIn(one, "call", "up_run", text({ code: NAME }))).stdout, /one/);
    const roots = [one, two];
    const connection = await user.connect({ cwd: two, roots });
    assert.equal(await connection.value("up", NAME), "one");
    assert.ok((await connection.attempt("up", `open("${two}/name")`)).error);
    const repeat = () => connection.call("up_run", { code: NAME }, { "toolcell/requestId": "r" });
    assert.equal((await repeat()).structuredContent.result, "one");
    roots.reverse();
    await connection.client.sendRootsListChanged();
    assert.equal(await connection.value("up", NAME), "two");
    assertFailure(await repeat(), "conflict");
  });

  it("is never the user's home, nor Toolcell's, nor anything over HTTP", async (t) => {
    const [user] = withProjects(t);
    await user.addUnruly("up", WORKSPACE);
    for (const [root, why] of [["/", /whole home/], [user.folder, /whole home/], [user.path("toolcell/state"), /no tool may touch/]]) {
      const connection = await user.connect({ roots: [root] });
      assert.match(assertFailure(await connection.call("up_run", { code: "" }), "forbidden").text, why);
    }
    const [token, call] = [await user.run("token", "create", "--account", "local"), await user.serve()];
    assert.equal((await call(token, "up_run", { code: "" })).error.code, "not_found");
  });

  it("does not keep a broken server from being noticed", async (t) => {
    const [user] = withProjects(t);
    await user.addUnruly("up", WORKSPACE, user.write("launch", '#!/bin/sh\nexec python3 "$@"', 0o755));
    user.write("launch", "#!/bin/sh\n");
    for (const command of [["doctor"], ["serve", "--http", "--port", "0"]]) assert.match((await user.try(...command)).output, /up is down/);
  });

  it("tells a server its folders as roots, narrowed to the client's", async (t) => {
    const [user, one, two] = withProjects(t);
    user.write("one/inner/name", "");
    await user.addUnruly("up", `[[files]]\nhost = ${text(one)}\nguest = "/data"\n[[files]]\nhost = ${text(two)}`);
    const told = async (roots) => (await user.connect({ roots })).value("up", "result = roots()");
    assert.deepEqual(await told(), ["file:///data", pathToFileURL(two).href]);
    const roots = [`${one}/inner`, "/elsewhere"];
    const connection = await user.connect({ roots });
    assert.deepEqual(await connection.value("up", "kept = 1; result = roots()"), ["file:///data/inner"]);
    roots.splice(0, 2, two);
    await connection.client.sendRootsListChanged();
    assert.deepEqual(await connection.value("up", "kept; result = roots()"), [pathToFileURL(two).href]);
  });
});
