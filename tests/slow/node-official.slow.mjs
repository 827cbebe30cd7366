// The official servers, unchanged: the same calls under Node and as a component get the same answers.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { it } from "node:test";

import { toolcell, wrap } from "../guests/node-servers/projects.mjs";
import { add } from "../support/guests.mjs";
import { CLIENT_INFO, hostFor, policy, SDK_1, temporaryFolder } from "../support/harness.mjs";

const official = (name) => `npm:@modelcontextprotocol/server-${name}@2026.8.31`;

const parent = temporaryFolder();

function filesIn(folder) {
  const contents = (file) => fs.lstatSync(file).isFile() && [fs.statSync(file).mode, fs.readFileSync(file, "hex")];
  return Object.fromEntries(
    fs.readdirSync(folder, { recursive: true }).map((name) => [name, contents(path.join(folder, name))]),
  );
}

/** Toolcell puts words of its own around a failure's text, and the two runs make their files at different times. */
function comparable(result) {
  const timeless = JSON.stringify(result).replace(/(created|modified|accessed): [^\\]+/g, "$1");
  const { isError = false, content, structuredContent } = JSON.parse(timeless);
  return isError ? { failure: content[0].text } : { content, structuredContent };
}

/**
 * Makes the calls of the server under Node, then of its component, each time in a fresh `data`.
 * Returns the component's client.
 */
async function assertSameAnswers(test, { name, data, args = [], env = {}, prepare = () => {}, calls }) {
  const project = await wrap(parent, name, official(name), ...args);
  assert.doesNotMatch(project.made + project.built, /in memory/);

  async function transcript(connect, prefix) {
    fs.rmSync(data, { recursive: true, force: true });
    fs.mkdirSync(data);
    prepare();
    const client = await connect();
    const listed = (await client.listTools()).tools.filter((tool) => tool.name.startsWith(prefix));
    const tools = listed.map((tool) => [tool.name.slice(prefix.length), tool.description, tool.inputSchema.properties]);
    const answers = [];
    for (const [tool, input] of calls)
      answers.push(comparable(await client.callTool({ name: prefix + tool, arguments: input })));
    return { client, tools: tools.sort(), answers, files: filesIn(data) };
  }

  const native = await transcript(async () => {
    const { server } = JSON.parse(fs.readFileSync(path.join(project.folder, "package.json"))).toolcell;
    const client = new SDK_1.classes.Client(CLIENT_INFO);
    test.after(() => client.close());
    const command = { command: process.execPath, args: [server, ...args], cwd: project.folder, env, stderr: "ignore" };
    await client.connect(new SDK_1.classes.Stdio(command));
    return client;
  }, "");
  const host = hostFor(test, "stdio");
  const component = await transcript(async () => {
    const variables = Object.entries(env).map(([key, value]) => `${key} = "${value}"\n`);
    await add(
      host,
      name,
      project.component,
      policy(`[[files]]\nhost = "${data}"\nwrite = true\n[env]\n${variables.join("")}`),
    );
    return (await host.connect(SDK_1)).client;
  }, `${name}_`);

  assert.deepEqual(component.tools, native.tools);
  assert.deepEqual([...new Set(calls.map(([tool]) => tool))].sort(), native.tools.map(([tool]) => tool).sort());
  for (const [index, [tool, , fails = false]] of calls.entries()) {
    const [expected, got] = [native.answers[index], component.answers[index]];
    assert.equal("failure" in expected, fails, `${tool}: ${expected.failure}`);
    if (fails) assert.ok(got.failure?.includes(expected.failure), `${tool}: ${JSON.stringify({ expected, got })}`);
    else assert.deepEqual(got, expected);
  }
  assert.deepEqual(component.files, native.files);
  return { native: native.client, component: component.client, host, project };
}

const FAILS = true;

it("the memory server answers as it does under Node", async (test) => {
  const data = path.join(parent, "graph");
  const person = (name, ...observations) => ({ name, entityType: "person", observations });
  const knows = { from: "Ada", to: "Zoë", relationType: "knows" };
  const { native, component, host, project } = await assertSameAnswers(test, {
    name: "memory",
    data,
    env: { MEMORY_FILE_PATH: path.join(data, "memory.jsonl") },
    calls: [
      ["read_graph", {}],
      ["create_entities", { entities: [person("Ada", "counts"), person("Zoë", "lives in Köln 🦀"), person("Bo")] }],
      ["create_relations", { relations: [knows, { ...knows, to: "Bo" }] }],
      ["add_observations", { observations: [{ entityName: "Ada", contents: ["counts", "writes"] }] }],
      ["add_observations", { observations: [{ entityName: "Nobody", contents: ["x"] }] }, FAILS],
      ["search_nodes", { query: "KÖLN" }],
      ["open_nodes", { names: ["Ada", "Bo"] }],
      ["delete_observations", { deletions: [{ entityName: "Ada", observations: ["counts"] }] }],
      ["delete_relations", { relations: [knows] }],
      ["delete_entities", { entityNames: ["Bo"] }],
      ["read_graph", {}],
    ],
  });
  const graph = { uri: "memory://knowledge-graph" };
  assert.deepEqual((await component.readResource(graph)).contents, (await native.readResource(graph)).contents);

  await add(host, "ungranted", project.component, policy());
  const denied = await (await host.connect(SDK_1)).call("ungranted_read_graph", {});
  assert.equal(denied._meta["toolcell/error"].tool_code, "denied");
});

it("the filesystem server answers as it does under Node", async (test) => {
  const data = path.join(parent, "files");
  const at = (name) => path.join(data, name);
  await assertSameAnswers(test, {
    name: "filesystem",
    data,
    args: [data],
    prepare() {
      fs.writeFileSync(at("B.txt"), "one\ntwo 日本\nthree\n", { mode: 0o644 });
      fs.writeFileSync(at("a.png"), Uint8Array.of(137, 80, 78, 71, 0, 255));
      fs.writeFileSync(at("e\u0301.txt"), "decomposed");
      fs.writeFileSync(at("private.txt"), "old", { mode: 0o600 });
      fs.symlinkSync("B.txt", at("link"));
    },
    calls: [
      ["list_allowed_directories", {}],
      ["read_file", { path: at("B.txt") }],
      ["read_text_file", { path: "link", head: 2 }],
      ["read_text_file", { path: at("B.txt"), tail: 2 }],
      ["read_text_file", { path: at("\u00e9.txt") }],
      ["read_text_file", { path: at("none.txt") }, FAILS],
      ["read_text_file", { path: path.join(parent, "outside.txt") }, FAILS],
      ["read_media_file", { path: at("a.png") }],
      ["read_multiple_files", { paths: [at("B.txt"), at("none.txt")] }],
      ["create_directory", { path: at("x/y") }],
      ...["b.md", "C.md", "ä.md", "b.md"].map((name, n) => [
        "write_file",
        { path: at(`x/y/${name}`), content: `grüße ${n}` },
      ]),
      ["edit_file", { path: at("B.txt"), edits: [{ oldText: "two", newText: "2" }] }],
      ["edit_file", { path: at("B.txt"), edits: [{ oldText: "absent", newText: "" }] }, FAILS],
      ["write_file", { path: at("private.txt"), content: "new" }],
      ["move_file", { source: at("a.png"), destination: at("x/a.png") }],
      ["move_file", { source: at("B.txt"), destination: at("x/a.png") }, FAILS],
      ["list_directory", { path: data }],
      ["list_directory_with_sizes", { path: at("x/y") }],
      ["directory_tree", { path: data }],
      ["search_files", { path: data, pattern: "**/*.md", excludePatterns: ["**/C*"] }],
      ["get_file_info", { path: at("B.txt") }],
    ],
  });
});

it("the sequential-thinking server is reported as keeping state", async () => {
  const { folder, made, built } = await wrap(parent, "thinking", official("sequential-thinking"));
  fs.writeFileSync(path.join(folder, "tests.toml"), "");
  for (const printed of [made, built, await toolcell(folder, "test")]) {
    assert.match(printed, /in memory/);
    assert.match(printed, /SequentialThinkingServer\.branches, SequentialThinkingServer\.thoughtHistory/);
    assert.match(printed, /add npm:/);
  }
});
