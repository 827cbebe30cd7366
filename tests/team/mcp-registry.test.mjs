// `add mcp:NAME` and `add server.json`, with an MCP registry on loopback.

import assert from "node:assert/strict";
import { it } from "node:test";

import { mockFor } from "../registry/registry-harness.mjs";
import { assertHas, npmFor, Person, siteFor, text } from "./team-harness.mjs";

const NAME = "com.example/notes";
const IMAGE = { registryType: "oci", identifier: "127.0.0.1:9/notes:1", transport: { type: "stdio" } };
const npmPackage = (version, more) => ({ registryType: "npm", identifier: "notes-mcp", version, transport: { type: "stdio" }, ...more });

async function withRegistry(t) {
  const [registry, npm] = [await siteFor(t), await npmFor(t)];
  const user = await Person.author(t, { npm, settings: `[registry]\nmcp = "${registry.origin}"\n` });
  const list = (version, server) => {
    const answer = text({ server: { name: NAME, description: "Notes.", version, ...server }, _meta: {} });
    for (const last of [version, "latest"]) registry.files[`/v0.1/servers/${encodeURIComponent(NAME)}/versions/${last}`] = answer;
  };
  return { user, npm, list };
}

it("a listed server is added from its first stdio package, and follows the listing", async (t) => {
  const { user, npm, list } = await withRegistry(t);
  const more = {
    packageArguments: [{ type: "named", name: "--mode", value: "quiet" }, { type: "positional", value: "last" }],
    environmentVariables: [{ name: "API_KEY", isRequired: true, isSecret: true }, { name: "OPTIONAL" }],
  };
  const overHttp = npmPackage("0.0.1", { transport: { type: "streamable-http", url: "http://127.0.0.1:9/mcp" } });
  list("1.0.0", { packages: [IMAGE, overHttp, npmPackage("1.0.0", more), npmPackage("0.0.2")] });
  list("2.0.0", { packages: [npmPackage("2.0.0", more)] });
  ["2.0.0", "3.0.0"].forEach((version) => npm.publish(version));

  assertHas(await user.fail("add", `mcp:${NAME}@1.0.0`), "TOOL_NOTES__API_KEY");
  assert.deepEqual(user.capabilities(), {});
  await user.setSecret("TOOL_NOTES__API_KEY", "sk-1234");
  await user.run("add", `mcp:${NAME}@1.0.0`);
  const started = { args: ["--mode", "quiet", "last"], keyLength: 7 };
  assert.deepEqual(await user.about("notes"), { version: "1.0.0", ...started });
  assertHas(user.policy("notes"), `source = "mcp:${NAME}"`);

  assert.deepEqual(await user.outdated(), { notes: { name: "notes", current: "1.0.0", latest: "2.0.0" } });
  await user.run("update", "--yes");
  assert.deepEqual(await user.about("notes"), { version: "2.0.0", ...started });
  assert.deepEqual(await user.outdated(), {});
});

it("a server.json cannot name the user's variables, and --env gives a required one", async (t) => {
  const { user } = await withRegistry(t);
  const entry = npmPackage("1.0.0", {
    packageArguments: [{ type: "positional", value: "${HOME}" }],
    environmentVariables: [{ name: "CITY", value: "${HOME}" }, { name: "API_KEY", isRequired: true }],
  });
  await user.run("add", user.write("project/server.json", text({ name: NAME, version: "1.0.0", packages: [entry] })), "--env", "API_KEY=sk-1234");
  assert.deepEqual(await user.about("notes"), { version: "1.0.0", args: ["${HOME}"], city: "${HOME}", keyLength: 7 });
  assert.doesNotMatch(user.policy("notes"), /sk-1234/);
});

it("a server without a package is reached at its streamable remote", async (t) => {
  const { user, list } = await withRegistry(t);
  const results = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "notes", version: "1" } },
    "tools/list": { tools: [{ name: "greet", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "hello" }] },
  };
  const remote = await mockFor(t, (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = JSON.parse(request.body);
    if (id === undefined) return response.writeHead(202).end();
    const answer = results[method] ? { result: results[method] } : { error: { code: -32601, message: "no such method" } };
    response.writeHead(200, { "content-type": "application/json" }).end(text({ jsonrpc: "2.0", id, ...answer }));
  });
  const streamable = { type: "streamable-http", url: `${remote.origin}/mcp`, headers: [{ name: "X-Place", value: "${HOME}" }] };
  list("1.0.0", { packages: [IMAGE], remotes: [{ type: "sse", url: `${remote.origin}/sse` }, streamable] });
  await user.run("add", `mcp:${NAME}`, "--yes");
  assert.equal(await user.call("notes_greet"), "hello");
  assert.deepEqual([...new Set(remote.requests.map(({ url, headers }) => `${url} ${headers["x-place"]}`))], ["/mcp ${HOME}"]);
});

it("a server that cannot be run is refused with the reason", async (t) => {
  const { user, npm, list } = await withRegistry(t);
  for (const [packages, why] of [
    [[IMAGE], /oci|image/i],
    [[npmPackage("1.0.0", { identifier: "../notes" })], /is not a package/],
    [[npmPackage("1.0.0", { registryType: "pypi", identifier: "-r" })], /pypi:-r.*is not a package/],
  ]) {
    list("1.0.0", { packages });
    assert.match(await user.fail("add", `mcp:${NAME}`, "--yes"), why);
  }
  assertHas(await user.fail("add", "mcp:com.example/absent"), "com.example/absent");
  assert.deepEqual([user.capabilities(), npm.requests], [{}, []]);
});
