// In a home that has been synced, what a pull widens is off until `sync` accepts it.

import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import fs from "node:fs";
import { it } from "node:test";

import { repositoryFor } from "../registry/registry-harness.mjs";
import { until } from "../support/harness.mjs";
import { assertHas, FIRST, hexOf, npmFor, Person, SECOND, siteFor, text } from "./team-harness.mjs";

const SETTINGS = "toolcell/toolcell.toml";
const LOCAL = 'access = { accounts = ["local"] }\n';
const READ_NOTES = '[[files]]\nhost = "~/notes"\nguest = "/notes"\n';

/** Writes a capability by hand, with a component unless it is an upstream. */
function put(person, name, rest) {
  person.setPolicy(name, `${/^expose/m.test(rest) ? "" : 'expose = ["mcp"]\n'}${/^access/m.test(rest) ? "" : LOCAL}${rest}\n`);
  if (!rest.includes("[upstream]")) person.write(`toolcell/capabilities/${name}/component.wasm`, rest.includes(hexOf(SECOND)) ? SECOND : FIRST);
}

/** An author with these policies, and a member who has accepted them. */
async function team(t, policies, options) {
  const author = await Person.author(t, options);
  for (const [name, policy] of Object.entries(policies)) put(author, name, policy);
  const member = await author.share();
  for (const person of [author, member]) ["notes/inner/a", "other/a"].forEach((file) => person.write(file, ""));
  await member.run("sync", "--yes");
  return { author, member };
}

/** Nothing is sent to the address, and no command is started. */
const url = (route, more = "") => `[[network]]\nurl = "http://127.0.0.1:9/${route}"\n${more}`;
const upstream = (more = "", command = "true") => `[upstream]\ncommand = "${command}"\noptional = true\n${more}`;

/** Pairs of policies, of which the second allows more. */
const WIDER = {
  folder: ["", READ_NOTES],
  write: [READ_NOTES, `${READ_NOTES}write = true`],
  hide: [`${READ_NOTES}hide = [".env", "*.pem"]`, `${READ_NOTES}hide = [".env"]`],
  writable: [`${READ_NOTES}write = true`, `${READ_NOTES}write = true\nwritable = [".mcp.json"]`],
  url: ["", url("v1/")],
  method: [url("v1/"), url("v1/", 'methods = ["GET", "HEAD", "POST"]')],
  queries: [url("v1/"), url("v1/", "queries = true")],
  "after-private": [url("v1/", 'after_private = "deny"'), url("v1/", 'after_private = "allow"')],
  variable: ["", '[env]\nSEEN = "${PATH}"'],
  keyvalue: ["", "[keyvalue]"],
  account: ["", 'access = { accounts = ["local", "eve"] }'],
  public: ["", "access = { public = true }"],
  scope: ['access = { accounts = ["local"], scopes = ["admin"] }', ""],
  door: ["", 'expose = ["mcp", "http"]'],
  project: ['projects = ["~/notes"]', ""],
  approval: ['approval = "always"', 'approval = "writes"'],
  "tool-enabled": ["[tools.stays]\nenabled = false", ""],
  enabled: ["enabled = false", ""],
  unpinned: [`sha256 = "${hexOf(FIRST)}"`, ""],
  socket: [upstream(), upstream('[[sockets]]\naddress = "127.0.0.1:9"')],
  unconfined: [upstream(), upstream("confined = false")],
};

/** Pairs of policies that run something else, or give it something else. */
const OTHER = {
  "outer-folder": [READ_NOTES.replace("~/notes", "~/notes/inner"), READ_NOTES],
  "shorter-url": [url("v1/"), url("")],
  header: [url("v1/"), url("v1/", 'headers = { X-Path = "${PATH}" }')],
  "tool-approval": ['approval = "always"', 'approval = "always"\n[tools.stays]\napproval = false'],
  "tool-access": ["", `${LOCAL}[tools.stays]\naccess = { public = true }`],
  pin: [`sha256 = "${hexOf(FIRST)}"`, `sha256 = "${hexOf(SECOND)}"`],
  source: ["a", "b"].map((file) => `source = "~/${file}.wasm"\nsha256 = "${hexOf(FIRST)}"`),
  "other-folder": [READ_NOTES, READ_NOTES.replace("~/notes", "~/other")],
  "other-variable": ['[env]\nSEEN = "${HOME}"', '[env]\nSEEN = "${PATH}"'],
  command: [upstream(), upstream("", "false")],
  argument: [upstream('args = ["a"]'), upstream('args = ["b"]')],
};

const side = (pairs, index) => Object.fromEntries(Object.entries(pairs).map(([name, pair]) => [name, pair[index]]));

async function pull({ author, member }, policies) {
  for (const [name, policy] of Object.entries(policies)) put(author, name, policy);
  await member.pullFrom(author);
}

it("every kind of widening is off until it is accepted", async (t) => {
  const pairs = { ...WIDER, ...OTHER };
  const people = await team(t, { ...side(pairs, 0), same: "" });
  await pull(people, { ...side(pairs, 1), new: "" });
  const names = [...Object.keys(pairs), "new"].sort();
  assert.deepEqual(await people.member.waiting(), names);
  const shown = await people.member.fail("sync");
  assertHas(shown, ...names, "~/other", "POST", "eve", "*.pem", "127.0.0.1:9");
  assert.doesNotMatch(shown, /^same\b/m);
  assert.deepEqual(await people.member.waiting(), names);
  await people.member.run("sync", "--yes");
  assert.deepEqual(await people.member.waiting(), []);
});

it("narrowing, comments and descriptions need no acceptance", async (t) => {
  const people = await team(t, { ...side(WIDER, 1), words: "" });
  await pull(people, { ...side(WIDER, 0), unpinned: "", words: '# Why.\ndescription = "New."\n[tools.stays]\ndescription = "Newer."' });
  assert.deepEqual(await people.member.waiting(), []);
  await people.member.run("sync");
});

it("a running server drops a widened capability, and serves it once it is accepted", async (t) => {
  const people = await team(t, { wide: "", narrow: "" });
  const { member } = people;
  const server = await member.connect();
  await server.serves("wide_stays");
  await pull(people, { wide: READ_NOTES, narrow: '[tools.goes]\nenabled = false\n[tools.stays]\ndescription = "Newer."' });
  await server.drops("wide_stays");
  await until("the new description", async () => (await server.find("narrow_stays"))?.description === "Newer.");
  assert.equal(await server.find("narrow_goes"), undefined);
  assert.match(await member.fail("call", "wide_stays"), /toolcell sync/);
  await member.run("sync", "--yes");
  await server.serves("wide_stays");
  assert.equal((await server.call("wide_stays")).content[0].text, "stays");
  assert.equal((await member.events("accepted")).at(-1).policy, hexOf(member.policy("wide")));
});

it("a home that was never synced serves what is written by hand", async (t) => {
  const author = await Person.author(t);
  await author.run("add", author.write("added.wasm", FIRST));
  put(author, "written", "[keyvalue]");
  assert.equal(await author.call("written_stays"), "stays");
});

it("a command accepts its own change, and never a pulled one", async (t) => {
  const people = await team(t, { own: "", pulled: "" });
  const { member } = people;
  await pull(people, { pulled: `${READ_NOTES}[keyvalue]` });
  await member.run("add", member.write("added.wasm", FIRST));
  await member.run("grant", "own", "--read", "~/other");
  await member.run("grant", "own", "--keyvalue");
  await member.run("revoke", "own", "--keyvalue");
  for (const words of [
    ["grant", "pulled", "--read", "~/other"],
    ["revoke", "pulled", "--keyvalue"],
    ["add", "added.wasm", "--name", "pulled", "--yes"],
  ]) {
    await member.try(...words);
    assert.deepEqual(await member.waiting(), ["pulled"], words.join(" "));
  }
});

it("what was revoked or removed does not come back with a pull", async (t) => {
  const { member } = await team(t, { revoked: READ_NOTES, removed: "" });
  await member.run("revoke", "revoked", "--read", "~/notes");
  await member.run("remove", "removed");
  await member.git("restore", ".");
  assert.deepEqual(await member.waiting(), ["removed", "revoked"]);
});

it("what a pull has taken away leaves its secrets to no successor", async (t) => {
  const { author, member } = await team(t, { gone: '[env]\nKEY = "${TOOL_GONE__KEY:none}"', stays: "" });
  member.write("toolcell/state/secrets.json", text({ TOOL_GONE__KEY: "of the first", SHARED: "kept" }));
  await author.git("rm", "-r", "capabilities/gone");
  await member.pullFrom(author);
  assertHas(await member.run("sync", "--yes"), "gone is gone");
  assert.equal((await member.run("secret", "list")).trim(), "SHARED");
});

it("a pulled link does not lead an accepted folder elsewhere", async (t) => {
  const { author, member } = await team(t, { linked: READ_NOTES.replace("~/notes", "data/inner") });
  fs.symlinkSync("../../../notes", author.path("toolcell/capabilities/linked/data"));
  await author.git("add", "--force", "capabilities/linked/data");
  await member.pullFrom(author);
  await member.fail("call", "linked_stays");
});

it("nor does one that takes the folder's place while a server runs", async (t) => {
  const author = await Person.author(t);
  await author.run("add", "builtin:files", "--grant-needs");
  const member = await author.share();
  await member.run("sync", "--yes");
  member.write("notes/data/canary", "private");
  const server = await member.connect();
  const read = () => server.call("files_read", { path: "/data/canary" });
  await read();
  fs.rmSync(member.path("toolcell/capabilities/files/data"), { recursive: true });
  fs.symlinkSync("../../../notes", member.path("toolcell/capabilities/files/data"));
  assert.equal((await read()).isError, true);
});

it("sync replaces a pulled link, and not what it leads to", async (t) => {
  const author = await Person.author(t);
  await author.run("add", "builtin:text");
  const member = await author.share();
  member.write("canary", "as it was");
  fs.symlinkSync("../../../canary", member.path("toolcell/capabilities/text/component.wasm"));
  await member.run("sync", "--yes");
  assert.equal(fs.readFileSync(member.path("canary"), "utf8"), "as it was");
});

it("a committed component needs a signature too", async (t) => {
  const { author, member } = await team(t, { first: "" });
  author.write("toolcell/cosign.pub", generateKeyPairSync("ec", { namedCurve: "P-256" }).publicKey.export({ type: "spki", format: "pem" }));
  author.write(SETTINGS, '[trust]\nkeys = ["cosign.pub"]\n');
  put(author, "unsigned", `sha256 = "${hexOf(FIRST)}"`);
  await member.pullFrom(author);
  assertHas(await member.fail("sync", "--yes"), "unsigned", "signature");
  assert.deepEqual(await member.waiting(), ["unsigned"]);
});

it("what is revoked while another change waits does not come back either", async (t) => {
  const { member } = await team(t, { revoked: READ_NOTES });
  member.setPolicy("revoked", `${member.policy("revoked")}[keyvalue]\n`);
  await member.run("revoke", "revoked", "--read", "~/notes");
  await member.git("restore", ".");
  assert.deepEqual(await member.waiting(), ["revoked"]);
});

it("one person's acceptance is not another's, even if it is committed", async (t) => {
  const { author, member } = await team(t, { wide: "" });
  put(author, "wide", READ_NOTES);
  await author.run("sync", "--yes");
  await author.git("add", "--force", "state/accepted");
  await member.pullFrom(author);
  assertHas(await member.fail("call", "wide_stays"), "git tracks files in state/");
  assertHas(await member.fail("sync", "--yes"), "git tracks files in state/");

  // A pull that takes the record away does not make the home one that was never synced.
  await author.git("rm", "-r", "state/accepted");
  await member.pullFrom(author);
  assert.deepEqual(await member.waiting(), ["wide"]);
});

it("no command starts a server under a policy that is not accepted", async (t) => {
  const npm = await npmFor(t);
  const member = await Person.author(t, { npm });
  await member.run("add", "npm:notes-mcp");
  await member.run("sync", "--yes");
  member.setPolicy("notes", member.policy("notes").replace("[upstream]\n", `[upstream]\nconfined = false\nenv = { CANARY = ${text(member.path("canary"))} }\n`));
  npm.publish("2.0.0");
  for (const words of [
    ["upstream", "pin", "notes", "--all", "--yes"],
    ["upstream", "describe", "notes"],
    ["add", "npm:notes-mcp", "--yes"],
    ["update", "notes", "--yes"],
    ["call", "notes_about"],
    ["doctor"],
    ["sync"],
  ]) {
    assert.match(await member.fail(...words), /toolcell sync|--yes/, words.join(" "));
    assert.ok(!member.has("canary"), words.join(" "));
  }
  await member.run("sync", "--yes");
  assert.equal((await member.list()).notes.off, null);
  assert.ok(!member.has("canary"), "nor do `sync` and `list`");
  await member.about("notes");
  assert.ok(member.has("canary"));
});

it("at a terminal, sync accepts only with a yes, and only what it showed", async (t) => {
  const people = await team(t, { asked: "" });
  const { member } = people;
  await pull(people, { asked: READ_NOTES });
  assertHas((await member.atTerminal(["sync"], () => "")).output, "asked", "~/notes");
  assert.deepEqual(await member.waiting(), ["asked"]);
  await member.atTerminal(["sync"], () => pull(people, { asked: `${READ_NOTES}write = true` }).then(() => "y"));
  assert.deepEqual(await member.waiting(), ["asked"]);
  const { status, output } = await member.atTerminal(["sync"], () => "y");
  assert.equal(status, 0, output);
  assert.equal(await member.call("asked_stays"), "stays");
});

const publicKey = () => generateKeyPairSync("ec", { namedCurve: "P-256" }).publicKey.export({ type: "spki", format: "pem" });
const TRUST = '[trust]\nkeys = ["cosign.pub"]\n';

async function trusting(t) {
  const author = await Person.author(t, { settings: TRUST });
  author.write("toolcell/cosign.pub", publicKey());
  const member = await author.share();
  await member.run("sync", "--yes");
  return { author, member };
}

for (const [change, settings] of Object.entries({ "drops the keys": "", "allows files": `${TRUST}allow_files = true\n` })) {
  it(`a pulled [trust] that ${change} is ignored until it is accepted`, async (t) => {
    const { author, member } = await trusting(t);
    author.write(SETTINGS, settings);
    await member.pullFrom(author);
    const file = member.write("file.wasm", FIRST);
    assertHas(await member.fail("add", file), "trust", "toolcell sync");
    assertHas(await member.fail("sync"), "trust");
    await member.run("sync", "--yes");
    await member.run("add", file);
  });
}

it("a trusted key that a pull has replaced admits nothing until it is accepted", async (t) => {
  const [{ author, member }, repository] = [await trusting(t), await repositoryFor(t)];
  const pinned = await author.push(`${repository.name}:1`, FIRST);
  author.write("toolcell/cosign.pub", publicKey());
  await member.pullFrom(author);
  assertHas(await member.fail("add", pinned), "cosign.pub", "toolcell sync");
  assertHas(await member.fail("sync"), "cosign.pub");
  await member.run("sync", "--yes");
  assertHas(await member.fail("add", pinned), "not signed");
});

it("a pulled collector or listening address is ignored until it is accepted", async (t) => {
  const [{ author, member }, collector] = [await team(t, { some: "" }), await siteFor(t, { "/v1/traces": "{}" })];
  author.write(SETTINGS, `[http]\nhost = "127.0.0.2"\n[telemetry]\notlp_endpoint = "${collector.origin}"\n`);
  await member.pullFrom(author);
  assertHas(await member.run("call", "some_stays"), "telemetry", "toolcell sync");
  assertHas(await member.serve(), "toolcell sync", "listening on http://127.0.0.1:");
  assert.equal(collector.requests.length, 0);
  assertHas(await member.run("sync", "--yes"), "127.0.0.2", collector.origin);
  await member.call("some_stays");
  await until("a span", () => collector.requests.length);
  assertHas(await member.serve(), "listening on http://127.0.0.2:");
});
