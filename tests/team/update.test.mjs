// `outdated`, `update` and `update --undo`.

import assert from "node:assert/strict";
import { it } from "node:test";

import { repositoryFor } from "../registry/registry-harness.mjs";
import { assertHas, FIRST, npmFor, Person, SECOND, siteFor } from "./team-harness.mjs";

/** A synced home whose component `tool` may read a folder, and whose file now holds the second version. */
async function behind(t) {
  const user = await Person.author(t);
  user.write("notes/a", "");
  await user.run("add", user.write("tool.wasm", FIRST));
  await user.run("grant", "tool", "--read", "~/notes");
  await user.run("sync", "--yes");
  user.write("tool.wasm", SECOND);
  return user;
}

it("a numbered tag is followed to the highest of its form, and another tag to where it has moved", async (t) => {
  const [user, repository] = [await Person.author(t), await repositoryFor(t)];
  for (const [name, tag] of Object.entries({ numbered: "1.2.0", named: "stable" })) {
    await user.push(`${repository.name}:${tag}`, FIRST);
    await user.run("add", `${repository.name}:${tag}`, "--name", name);
  }
  await user.push(`${repository.name}:1.1.0`, SECOND);
  const manifest = await repository.json("manifests/1.1.0");
  const retag = (tag) => repository.putManifest(tag, manifest);
  for (const tag of ["2.0.0-rc.1", "v3.0.0", "4.0", "20270101", "latest"]) await retag(tag);
  assert.deepEqual(await user.outdated(), {});
  for (const tag of ["1.9.0", "1.10.0"]) await retag(tag);
  const { digest } = await retag("stable");
  const { numbered, named } = await user.outdated();
  assert.match(numbered.latest, /^1\.10\.0( |$)/);
  assert.notEqual(named.latest, named.current);

  await user.run("update", "named", "--yes");
  assert.deepEqual(Object.keys(await user.outdated()), ["numbered"]);
  await user.run("update", "--yes");
  assertHas(user.policy("named"), `source = "${repository.name}:stable@${digest}"`);
  assertHas(user.policy("numbered"), `source = "${repository.name}:1.10.0@${digest}"`);
});

it("a source that cannot be asked fails outdated and update, which go on with the others", async (t) => {
  const [user, site] = [await behind(t), await siteFor(t, { "/lost.wasm": FIRST })];
  await user.run("add", `${site.origin}/lost.wasm`);
  delete site.files["/lost.wasm"];
  const { status, stdout, output } = await user.try("outdated", "--json");
  assert.deepEqual([status, JSON.parse(stdout).map(({ name }) => name)], [1, ["tool"]]);
  assert.match(output, /lost[^]*404/);
  assert.match(await user.fail("update", "--yes"), /lost[^]*404/);
  assert.deepEqual([await user.call("lost_goes"), await user.call("tool_comes")], ["goes", "comes"]);
  assertHas(await user.fail("update", "absent", "--yes"), "absent");
});

it("update shows the changes and asks, keeps the grants, and grants no new need", async (t) => {
  const user = await behind(t);
  const [before, { grants }] = [user.capabilities(), (await user.list()).tool];
  assertHas(await user.fail("update"), "- tool goes", "+ tool comes", "+ need: keep data", "--yes");
  await user.atTerminal(["update"], () => "");
  assert.deepEqual(user.capabilities(), before);
  const { status, output } = await user.atTerminal(["update", "tool"], (shown) => (shown.includes("Allow it to") ? "" : "y"));
  assert.equal(status, 0, output);
  assert.equal(await user.call("tool_comes"), "comes");
  assert.deepEqual((await user.list()).tool.grants, grants);
  await user.run("update");
});

it("undo brings back a component and its policy, unless that was edited since", async (t) => {
  const user = await behind(t);
  const before = user.capabilities();
  await user.fail("update", "tool", "--undo");
  await user.run("update", "--yes");
  const updated = user.policy("tool");
  assert.doesNotMatch(updated, /keyvalue/);
  user.setPolicy("tool", `${updated}# A note.\n`);
  assert.match(await user.fail("update", "tool", "--undo"), /edited|changed/);
  assert.equal(await user.call("tool_comes"), "comes");
  user.setPolicy("tool", updated);
  await user.run("update", "tool", "--undo");
  assert.deepEqual(user.capabilities(), before);
  assert.equal(await user.call("tool_goes"), "goes");
});

it("a component that does not load leaves the old one, and the way back from it", async (t) => {
  const user = await behind(t);
  await user.run("update", "--yes");
  const before = user.capabilities();
  user.write("tool.wasm", FIRST.subarray(0, FIRST.length / 2));
  await user.fail("update", "--yes");
  assert.deepEqual(user.capabilities(), before);
  await user.run("update", "tool", "--undo");
  assert.equal(await user.call("tool_goes"), "goes");
});

it("a package's update", async (t) => {
  const npm = await npmFor(t);
  const user = await Person.author(t, { npm });
  await user.run("add", "npm:notes-mcp", "--env", "CITY=Bonn", "--", "--flag");
  await user.run("sync", "--yes");
  const before = user.capabilities();
  const assertRuns = async (version) => assert.deepEqual(await user.about("notes"), { version, args: ["--flag"], city: "Bonn" });

  await t.test("changes nothing if the new version installs and does not start", async () => {
    npm.publish("1.1.0", { broken: true });
    await user.fail("update", "--yes");
    assert.deepEqual(user.capabilities(), before);
    await assertRuns("1.0.0");
  });

  await t.test("changes nothing without a yes", async () => {
    npm.publish("2.0.0", { tools: ["about", "erase"] });
    assertHas(await user.fail("update"), "1.0.0", "2.0.0", "--yes");
    assert.deepEqual(user.capabilities(), before);
    await assertRuns("1.0.0");
  });

  await t.test("keeps its arguments and variables, and serves no new tool", async () => {
    assertHas(await user.run("update", "notes", "--yes"), "erase");
    await assertRuns("2.0.0");
    await user.fail("call", "notes_erase");
  });

  await t.test("is undone with its lock file and tools", async () => {
    await user.run("update", "notes", "--undo");
    assert.deepEqual(user.capabilities(), before);
    await assertRuns("1.0.0");
  });
});
