// Node's modules and the usual libraries in a JavaScript tool, against Node itself.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";

import { beyondTheEngine, probes } from "../guests/libraries-javascript/src/probes.js";
import { toolcell } from "../guests/node-servers/projects.mjs";
import { add, guestFolder } from "../support/guests.mjs";
import { assertFailure, Host, policy, REPOSITORY, SDK_1, temporaryFolder } from "../support/harness.mjs";

describe("a JavaScript tool", () => {
  let host, connection, built;
  const call = (name, input) => connection.call(`libraries_${name}`, input);

  before(async () => {
    const folder = guestFolder("libraries-javascript");
    host = new Host("stdio");
    built = await toolcell(folder, "build");
    await add(host, "libraries", path.join(folder, "component.wasm"), policy());
    connection = await host.connect(SDK_1);
  });
  after(() => host.stop({ crash: true }));

  for (const [name, probe] of Object.entries(probes)) {
    it(`answers as Node does: ${name}`, async () => {
      const { isError, content } = await call("probe", { name });
      assert.ok(!isError, content[0].text);
      assert.deepEqual(JSON.parse(content[0].text), JSON.parse(JSON.stringify(await probe())));
    });
  }

  for (const name of Object.keys(beyondTheEngine)) {
    it(`fails, rather than guesses: ${name}`, async () => {
      assert.equal(assertFailure(await call("probe", { name }), "tool_error").tool_code, "unsupported");
    });
  }

  it("is warned of a time zone as it is built", () => {
    assert.match(built, /needs Intl.*\n +--> src\/probes\.js:\d+/);
  });

  it("tells a denied file from a missing one", async () => {
    assert.equal((await call("exists", { path: "/tmp/none" })).content[0].text, "false");
    assert.equal(assertFailure(await call("exists", { path: "/notes/none" }), "tool_error").tool_code, "denied");
  });

  it("fails by returning isError", async () => {
    assert.match(assertFailure(await call("refuse", {}), "tool_error").text, /out of stock/);
  });

  it("takes schemas of zod 3", async () => {
    const { inputSchema } = (await connection.client.listTools()).tools.find(({ name }) => name === "libraries_move");
    assert.deepEqual(inputSchema.required, ["from"]);
    assert.equal(inputSchema.properties.from.description, "A point.");
    assert.deepEqual((await call("move", { from: [1, 2] })).structuredContent, { to: [2, 3] });
    assertFailure(await call("move", { from: [1, "2"] }), "invalid_input");
    assert.match(assertFailure(await call("move", { from: [1, 2], by: 0 }), "tool_error").text, /it must move/);
  });
});

for (const line of ['import { exec } from "node:child_process";', 'import { createSign as exec } from "crypto";']) {
  it(`the build says what to do about ${line}`, async () => {
    const folder = temporaryFolder();
    const sdk = JSON.stringify(path.join(REPOSITORY, "sdk/javascript"));
    fs.writeFileSync(path.join(folder, "capability.toml"), `name = "lacking"\nlang = "javascript"\nsdk = ${sdk}\n`);
    fs.writeFileSync(path.join(folder, "package.json"), '{ "main": "index.js" }');
    fs.writeFileSync(path.join(folder, "index.js"), `${line}\nexport default exec;\n`);
    await assert.rejects(toolcell(folder, "build"), /--> index\.js:1[^]*help: a component has only part of Node/);
  });
}
