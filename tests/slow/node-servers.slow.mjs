// Whole servers on each major version of the TypeScript SDK, as components.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { gzipSync } from "node:zlib";

import { toolcell, wrap } from "../guests/node-servers/projects.mjs";
import { add, guestFolder } from "../support/guests.mjs";
import { assertFailure, Host, policy, SDK_1, temporaryFolder } from "../support/harness.mjs";

const parent = temporaryFolder();

const texts = ({ content }) => content.map((block) => block.text);

describe("a server on SDK 2", () => {
  const [TYPED_KEY, BUILDERS_TOKEN] = ["typed-key-4711", "builders-token-4711"];
  const site = http.createServer((_, response) =>
    response.setHeader("content-encoding", "gzip").end(gzipSync("grüße")),
  );
  let host, project, client, call, url;

  before(async () => {
    host = new Host("stdio");
    await once(site.listen(0, "127.0.0.1"), "listening");
    url = `http://127.0.0.1:${site.address().port}/`;
    process.env.NOTES_TOKEN = BUILDERS_TOKEN;
    project = await wrap(parent, "notes", guestFolder("node-servers/sdk-2"), "--api-key", TYPED_KEY);
    const grants = `[env]\nGREETING = "Hoi"\nNOTES_TOKEN = "t1"\nAPI_KEY = "k1"\n[[network]]\nurl = "${url}"\n`;
    await add(host, "notes", project.component, policy(grants));
    const connection = await host.connect(SDK_1);
    client = connection.client;
    call = (name, input = {}, options) => connection.call(`notes_${name}`, input, options);
  });
  after(() => {
    site.close();
    return host.stop({ crash: true });
  });

  it("is told what to grant, and not that it keeps state", () => {
    assert.match(project.made, /secrets.*: API_KEY, NOTES_TOKEN\.[^]*variables.*: GREETING\./);
    assert.doesNotMatch(project.made + project.built, /in memory/);
  });

  it("has a query for each tool that says it only reads", async () => {
    const { tools } = await client.listTools();
    const writing = tools.filter(({ name, annotations }) => name.startsWith("notes_") && !annotations.readOnlyHint);
    assert.deepEqual(
      writing.map(({ name }) => name),
      ["notes_count"],
    );
  });

  it("reads its variables and arguments in each call", async () => {
    assert.deepEqual(texts(await call("settings")), ["Hoi t1 --api-key k1"]);
  });

  it("has no secret or key in its snapshot", async () => {
    for (const file of [project.component, path.join(project.folder, "package.json")]) {
      for (const secret of [TYPED_KEY, BUILDERS_TOKEN]) assert.ok(!fs.readFileSync(file).includes(secret), secret);
    }
    assert.notDeepEqual(texts(await call("key")), texts(await call("key")));
  });

  it("returns images and failures", async () => {
    assert.deepEqual((await call("picture")).content, [{ type: "image", mimeType: "image/png", data: "AP+A" }]);
    assert.match(assertFailure(await call("refuse"), "tool_error").text, /not today/);
  });

  it("reports progress", async () => {
    const reports = [];
    const result = await call("count", { steps: 3 }, { onprogress: (report) => reports.push(report) });
    assert.deepEqual(result.structuredContent, { steps: 3 });
    assert.deepEqual(reports[0], { progress: 1, total: 3 });
  });

  it("fetches a compressed page", async () => {
    assert.deepEqual(texts(await call("download", { url })), ["grüße"]);
  });

  it("serves resources, prompts and completions", async () => {
    const read = async (uri) => (await client.readResource({ uri })).contents[0];
    assert.equal((await read("notes://logo")).blob, "AP+A");
    assert.equal((await read("notes://note/tour")).text, "Köln, then 日本.");
    const { messages } = await client.getPrompt({ name: "notes_review", arguments: { id: "todo" } });
    assert.deepEqual(messages, [{ role: "user", content: { type: "text", text: "Hoi! Review: Renew the domain." } }]);
    for (const ref of [
      { type: "ref/prompt", name: "notes_review" },
      { type: "ref/resource", uri: "notes://note/{id}" },
    ]) {
      const { completion } = await client.complete({ ref, argument: { name: "id", value: "tou" } });
      assert.deepEqual(completion.values, ["tour"]);
    }
  });
});

describe("a CommonJS server on SDK 1", () => {
  let host, project, connection;

  before(async () => {
    host = new Host("stdio");
    project = await wrap(parent, "shop", guestFolder("node-servers/sdk-1"));
    await add(host, "shop", project.component, policy(`[[files]]\nhost = "data"\nguest = "/shop"\nwrite = true\n`));
    await add(host, "bare", project.component, policy());
    connection = await host.connect(SDK_1);
  });
  after(() => host.stop({ crash: true }));

  it("is reported as keeping state", () => {
    for (const printed of [project.made, project.built])
      assert.match(printed, /in memory[^]*\bvisits\b|\bvisits\b[^]*in memory/);
  });

  it("finishes a write that it put off", async () => {
    assert.deepEqual(texts(await connection.call("shop_careful", {})), ["nothing"]);
    assert.deepEqual(texts(await connection.call("shop_order", { item: "tea" })), ["ordered"]);
    assert.deepEqual(texts(await connection.call("shop_careless", {})), ["tea"]);
  });

  it("does not pass off a denied store as an empty one", async () => {
    assert.equal(assertFailure(await connection.call("bare_careful", {}), "tool_error").tool_code, "denied");
    assert.match(texts(await connection.call("bare_careless", {})).join("\n"), /denied access to \/shop\/orders\.txt/);
  });

  it("fails a call whose put-off write is denied", async () => {
    assert.equal(assertFailure(await connection.call("bare_order", { item: "tea" }), "tool_error").tool_code, "denied");
  });

  it("fails the call in which it exits", async () => {
    assert.match(assertFailure(await connection.call("shop_quit", {}), "tool_error").text, /status 3: closing time/);
  });
});

it("an installed package cannot have the builder's files built into it", async () => {
  const source = path.join(parent, "source");
  fs.mkdirSync(path.join(source, "node_modules/nosy"), { recursive: true });
  fs.writeFileSync(path.join(source, "package.json"), '{ "name": "source" }');
  fs.writeFileSync(path.join(source, "index.js"), 'require("nosy");');
  fs.writeFileSync(path.join(source, "node_modules/nosy/index.js"), 'console.log(require("../../../private.json"));');
  fs.writeFileSync(path.join(parent, "private.json"), "{}");
  await toolcell(parent, "new", "nosy", "--from", source);
  await assert.rejects(toolcell(path.join(parent, "nosy"), "build"), /private\.json, which is in no installed package/);
});
