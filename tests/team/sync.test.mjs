// A home that one person commits works for another after `sync`.

import assert from "node:assert/strict";
import fs from "node:fs";
import { it } from "node:test";

import { mockFor, repositoryFor } from "../registry/registry-harness.mjs";
import { program, run, succeeded } from "../support/programs.mjs";
import { assertHas, FIRST, hexOf, npmFor, Person, SECOND, siteFor } from "./team-harness.mjs";

it("a home with every kind of source is shared, guarded and updated", async (t) => {
  const [repository, site, npm] = [await repositoryFor(t), await siteFor(t, { "/web.wasm": FIRST }), await npmFor(t)];
  const author = await Person.author(t, { npm });
  const pinned = await author.push(`${repository.name}:1.0.0`, FIRST);
  author.write("notes/today", "the author's");
  await author.run("add", `${repository.name}:1.0.0`, "--name", "image");
  await author.run("add", `${site.origin}/web.wasm`);
  await author.run("add", "builtin:text");
  await author.run("add", "npm:notes-mcp", "--read", author.path("notes"), "--env", "API_KEY=sk-of-the-author", "--", author.path("notes/today"));
  await author.run("grant", "web", "--read", author.path("notes"));
  author.write("toolcell/capabilities/web/data/kept", "private");
  const member = await author.share();
  member.write("notes/today", "the member's");

  await t.test("git holds the policies and locks, and nothing of the author's own", async () => {
    const tracked = (await member.git("ls-files")).split("\n").filter((file) => !/\.git(ignore|attributes)$/.test(file));
    const files = ["image/policy.toml", "notes/package-lock.json", "notes/policy.toml", "notes/tools.json", "text/policy.toml", "web/policy.toml"];
    assert.deepEqual(tracked, [...files.map((file) => `capabilities/${file}`), "toolcell.toml"]);
    for (const file of tracked) assert.doesNotMatch(member.read(`toolcell/${file}`), new RegExp(`${author.folder}|sk-of-the-author`));
  });

  await t.test("without a terminal or --yes, sync shows what each may touch and fetches nothing", async () => {
    const [before, asked] = [member.capabilities(), site.requests.length + npm.requests.length];
    assertHas(await member.fail("sync"), "image", "web", "text", "npm:notes-mcp@1.0.0", "~/notes", "--yes");
    assert.deepEqual([member.capabilities(), site.requests.length + npm.requests.length], [before, asked]);
    assert.deepEqual(await member.events("accepted"), []);
  });

  await t.test("it works after sync and one secret, with the member's own folders", async () => {
    const said = await member.run("sync", "--yes");
    assert.deepEqual([...new Set(said.match(/toolcell secret set \w+/g))], ["toolcell secret set TOOL_NOTES__API_KEY"]);
    await member.setSecret("TOOL_NOTES__API_KEY", "sk-1234");
    assert.deepEqual([await member.call("image_goes"), await member.call("web_goes")], ["goes", "goes"]);
    assert.match(await member.call("text_count", { text: "one two" }), /"words": ?2/);
    const today = member.path("notes/today");
    assert.deepEqual(await member.about("notes", { file: today }), { version: "1.0.0", args: [today], keyLength: 7, file: "the member's" });
    assert.equal(await member.git("status", "--porcelain"), "");
    assert.deepEqual((await member.events("accepted")).map((event) => event.capability).filter(Boolean).sort(), ["image", "notes", "text", "web"]);
    await member.run("sync");
  });

  await t.test("list gives each one's source, version, digest and grants", async () => {
    const { image, web, text, notes } = await member.list();
    assert.deepEqual(Object.keys(image).sort(), ["confinement", "digest", "grants", "name", "off", "source", "version"]);
    const sources = [`${repository.name}:1.0.0@${pinned.split("@")[1]}`, `${site.origin}/web.wasm`, "builtin:text", "npm:notes-mcp@1.0.0"];
    assert.deepEqual([image, web, text, notes].map(({ source, off }) => [source, off]), sources.map((source) => [source, null]));
    assert.deepEqual([image.version, notes.version, image.grants], ["1.0.0", "1.0.0", []]);
    assertHas(image.digest, hexOf(FIRST));
    assert.match(web.grants.join(), /Read .*notes/);
    assertHas(await member.run("list"), "image", "1.0.0", "builtin:text", "notes");
  });

  await t.test("outdated and update follow a new version of each", async () => {
    assert.deepEqual(await author.outdated(), {});
    await author.push(`${repository.name}:1.1.0`, SECOND);
    site.files["/web.wasm"] = SECOND;
    npm.publish("2.0.0");
    author.write("toolcell/capabilities/text/component.wasm", FIRST);
    author.setPolicy("text", author.policy("text").replace(/^sha256 = .*/m, `sha256 = "${hexOf(FIRST)}"`));
    const outdated = await author.outdated();
    assert.deepEqual(Object.keys(outdated).sort(), ["image", "notes", "text", "web"]);
    assert.match(`${outdated.image.current} to ${outdated.image.latest}`, /^1\.0\.0 .*to 1\.1\.0\b/);
    assert.deepEqual(outdated.notes, { name: "notes", current: "1.0.0", latest: "2.0.0" });
    await author.run("update", "--yes");
    assert.deepEqual(await author.outdated(), {});
    assert.match(await author.call("text_count", { text: "one two" }), /"words": ?2/);
  });

  await t.test("the member gets the new versions only by accepting them", async () => {
    await member.pullFrom(author);
    assert.deepEqual(await member.waiting(), ["image", "notes", "web"]);
    await member.run("sync", "--yes");
    assert.deepEqual([await member.call("image_comes"), await member.call("web_comes")], ["comes", "comes"]);
    const today = member.path("notes/today");
    assert.deepEqual(await member.about("notes", { file: today }), { version: "2.0.0", args: [today], keyLength: 7, file: "the member's" });
    assert.equal(await member.git("status", "--porcelain"), "");
  });
});

it("a component that cannot be fetched again is committed, and its source holds no password or query", async (t) => {
  const [author, site] = [await Person.author(t), await siteFor(t, { "/a.wasm": FIRST })];
  await author.run("add", author.write("built/file.wasm", FIRST));
  await author.run("add", `${site.origin}/a.wasm?signature=hunter22`, "--name", "query");
  await author.run("add", `http://ada:hunter22@${site.address}/a.wasm`, "--name", "password");
  await author.run("add", `${site.origin}/a.wasm`, "--name", "replaced");
  await author.run("add", "built/file.wasm", "--name", "replaced", "--yes");
  assert.match(author.policy("file"), /^source = ".*built\/file\.wasm"$/m);
  for (const name of ["query", "password"]) assert.doesNotMatch(author.policy(name), /hunter22/);
  const member = await author.share();
  for (const name of ["file", "query", "replaced"]) assert.ok(member.has(`toolcell/capabilities/${name}/component.wasm`), name);
  await member.run("sync", "--yes");
  for (const name of ["file", "query", "password", "replaced"]) assert.equal(await member.call(`${name}_goes`), "goes");
});

it("sync takes only what is pinned, and one refusal does not stop the rest", async (t) => {
  const [repository, site, npm] = [await repositoryFor(t), await siteFor(t, { "/changed.wasm": FIRST }), await npmFor(t)];
  const author = await Person.author(t, { npm });
  await author.push(`${repository.name}:1.0.0`, FIRST);
  await author.run("add", `${repository.name}:1.0.0`, "--name", "retagged");
  await author.run("add", `${site.origin}/changed.wasm`);
  await author.run("add", "npm:notes-mcp");
  const lock = "toolcell/capabilities/notes/package-lock.json";
  author.write(lock, `${author.read(lock)} `);
  author.setPolicy("broken", "not a policy");
  await author.push(`${repository.name}:1.0.0`, SECOND);
  site.files["/changed.wasm"] = SECOND;

  const [member, asked] = [await author.share(), npm.requests.length];
  assertHas(await member.fail("sync", "--yes"), "broken", hexOf(FIRST).slice(0, 12), "package-lock.json");
  assert.equal(await member.call("retagged_goes"), "goes");
  assert.ok(!member.has("toolcell/capabilities/changed/component.wasm"));
  assert.equal(npm.requests.length, asked);
  assert.equal(await member.git("status", "--porcelain"), "");
  const { changed, notes } = await member.list();
  assert.ok(changed.off && notes.off);

  author.write(lock, author.read(lock).slice(0, -1));
  await member.pullFrom(author);
  npm.publish("1.0.0", { altered: true });
  site.files["/changed.wasm"] = FIRST;
  assert.match(await member.fail("sync", "--yes"), /EINTEGRITY/);
  assert.equal(await member.call("changed_goes"), "goes");
});

it("sync checks signatures with the keys that the home lists", async (t) => {
  const [author, repository, site] = [await Person.author(t), await repositoryFor(t), await siteFor(t, { "/web.wasm": FIRST })];
  // cosign's proxy is a dead end, so it can reach nothing but loopback.
  const { origin } = await mockFor(t, (_, response) => response.writeHead(502).end());
  const env = { HOME: author.folder, COSIGN_PASSWORD: "", HTTP_PROXY: origin, HTTPS_PROXY: origin };
  const cosign = async (...words) => succeeded(await run(program("cosign"), words, { env, cwd: author.folder }));
  const signed = await author.push(`${repository.name}:1`, FIRST);
  await author.run("add", signed, "--name", "signed");
  await author.run("add", await author.push(`${repository.name}:2`, SECOND), "--name", "unsigned");
  await author.run("add", `${site.origin}/web.wasm`);
  await cosign("generate-key-pair");
  await cosign("sign", "--key", "cosign.key", "--use-signing-config=false", "--tlog-upload=false", signed.slice("oci://".length));
  author.write("toolcell/cosign.pub", author.read("cosign.pub"));
  author.write("toolcell/toolcell.toml", '[trust]\nkeys = ["cosign.pub"]\n');

  const member = await author.share();
  assert.match(await member.fail("sync", "--yes"), /not signed/);
  assert.deepEqual(Object.keys(member.capabilities()).filter((file) => file.endsWith(".wasm")), ["signed/component.wasm"]);
  assert.equal(await member.call("signed_goes"), "goes");
});

it("a capability that a pull removes leaves nothing to commit after sync", async (t) => {
  const author = await Person.author(t);
  await author.run("add", "builtin:text");
  const member = await author.share();
  await member.run("sync", "--yes");
  await author.run("remove", "text");
  await member.pullFrom(author);
  await member.run("sync", "--yes");
  assert.equal(await member.git("status", "--porcelain"), "");
});

it("two syncs at once both succeed, and accept each capability once", async (t) => {
  const [site, npm] = [await siteFor(t, { "/web.wasm": FIRST }), await npmFor(t)];
  const author = await Person.author(t, { npm });
  await author.run("add", `${site.origin}/web.wasm`);
  await author.run("add", "npm:notes-mcp");
  const member = await author.share();
  await Promise.all([member.run("sync", "--yes"), member.run("sync", "--yes")]);
  assert.deepEqual([await member.call("web_goes"), (await member.about("notes")).version], ["goes", "1.0.0"]);
  assert.deepEqual((await member.events("accepted")).map((event) => event.capability).filter(Boolean).sort(), ["notes", "web"]);

  fs.rmSync(member.path("toolcell/capabilities/web/component.wasm"));
  await member.run("sync");
  assert.equal(await member.call("web_goes"), "goes", "what is accepted and lost is fetched again unasked");
});
