// `revoke` takes back what `grant` gave.

import assert from "node:assert/strict";
import fs from "node:fs";
import { it } from "node:test";

import { assertHas, FIRST, Person } from "./team-harness.mjs";

/** Nothing is sent there. */
const API = "https://api.shop.test/v1/";

async function withTool(t) {
  const user = await Person.author(t);
  ["notes/a", "other/a"].forEach((file) => user.write(file, ""));
  await user.run("add", user.write("tool.wasm", FIRST));
  user.setPolicy("tool", `# A note.\n${user.policy("tool")}`);
  return user;
}

it("each grant is taken back alone, once, and audited", async (t) => {
  const user = await withTool(t);
  user.setPolicy("server", '[upstream]\ncommand = "true"\noptional = true\n');
  for (const kept of [["--read", "~/other"], ["--url", `${API}kept/`], ["--env", "KEPT=1"]]) await user.run("grant", "tool", ...kept);
  const cases = [
    ["tool", "--read", "~/notes"],
    ["tool", "--write", "~/notes"],
    ["tool", "--url", API],
    ["tool", "--env", "HOME"],
    ["tool", "--keyvalue"],
    ["server", "--socket", "db.shop.test:5432"],
    ["server", "--env", "HOME"],
  ];
  const grants = async (name) => (await user.list())[name].grants;
  const before = { tool: await grants("tool"), server: await grants("server") };
  for (const words of cases) {
    const [name] = words;
    await user.run("grant", ...words);
    assert.notDeepEqual(await grants(name), before[name], words.join(" "));
    await user.run("revoke", ...words);
    assert.deepEqual(await grants(name), before[name], words.join(" "));
    await user.fail("revoke", ...words);
  }
  assertHas(user.policy("tool"), "# A note.");
  assert.deepEqual((await user.events("revoked")).map((event) => event.capability), cases.map(([name]) => name));
});

it("a folder is revoked however its path is spelled, and after it is gone", async (t) => {
  const user = await withTool(t);
  fs.symlinkSync("notes", user.path("link"));
  for (const spelling of [user.path("notes"), "notes/", "other/../notes", "link"]) {
    await user.run("grant", "tool", "--read", "~/notes");
    await user.run("revoke", "tool", "--read", spelling);
    assert.doesNotMatch(user.policy("tool"), /notes/, spelling);
  }
  await user.run("grant", "tool", "--read", "~/notes");
  fs.rmSync(user.path("notes"), { recursive: true });
  await user.run("revoke", "tool", "--read", "notes");
  assert.equal(await user.call("tool_stays"), "stays");
});

it("a part of a URL's grant is revoked, and the rest stays", async (t) => {
  const user = await withTool(t);
  await user.run("grant", "tool", "--url", API, "--method", "GET", "--method", "POST", "--header", "X-One=1", "--header", "X-Two=2", "--private", "--queries");
  const left = ["POST", "X-One", "private", "queries", "GET", "X-Two", API];
  for (const flags of [["--method", "post"], ["--header", "X-One"], ["--private"], ["--queries"]]) {
    await user.run("revoke", "tool", "--url", API, ...flags);
    assert.ok(!user.policy("tool").includes(left.shift()), user.policy("tool"));
    assertHas(user.policy("tool"), ...left);
    await user.fail("revoke", "tool", "--url", API, ...flags);
  }
});

it("revoking a default method, or the last, does not bring the defaults back", async (t) => {
  const user = await withTool(t);
  await user.run("grant", "tool", "--url", API);
  await user.run("revoke", "tool", "--url", API, "--method", "HEAD");
  assert.match(user.policy("tool"), /methods = \["GET"\]/);
  await user.run("revoke", "tool", "--url", API, "--method", "GET");
  const { grants, off } = (await user.list()).tool;
  assert.deepEqual([grants, off], [[], null]);
});
