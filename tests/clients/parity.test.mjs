// Real servers as the official client sees them: directly, and through Toolcell after `adopt`.

import assert from "node:assert/strict";
import path from "node:path";
import { it } from "node:test";

import { assertFailure, CLIENT_INFO, REPOSITORY, SDK_1 } from "../support/harness.mjs";
import { Newcomer, referenceServer } from "./adoption-harness.mjs";

/**
 * All that may differ. Each turns what the server says into what Toolcell must say. Besides, lists are
 * compared in any order, and a list that the server does not have is empty.
 */
const DIFFERENCES = {
  /** Every name starts with the server's, and has `_` for a character outside `A-Za-z0-9-`. URIs stay. */
  name: (server, name) => `${server}_${name}`.replaceAll(/[^A-Za-z0-9-]/g, "_"),
  /** Instructions are headed by the tools that they are about. */
  instructions: (server, words) => words && `About the tools whose names start with ${server}_:\n${words}`,
  /** An input schema does not name its dialect. */
  inputSchema: (schema) => without(schema, "$schema"),
  /** `readOnlyHint` is always stated, and a tool that only reads is not destructive. */
  hints: (hints) => ({ readOnlyHint: false, ...(hints?.readOnlyHint && { destructiveHint: false }), ...hints }),
  /** `openWorldHint` says whether the server may reach the network, and none here may. */
  openWorld: (hints) => ({ ...hints, openWorldHint: false }),
  /** `execution` is about Toolcell's own tasks: only a tool that waits for approval takes one. */
  execution: (waits) => (waits ? { taskSupport: "optional" } : undefined),
  /** The server's tools for a client that can be asked are listed for every client. Toolcell adds one for approvals. */
  moreTools: (server, { ifAsked = [], waiting = [] }) => [
    ...ifAsked.map((name) => `${server}_${name}`),
    ...(waiting.length > 0 ? ["toolcell_approval_status"] : []),
  ],
  /** A prompt always lists its arguments, if only as `[]`. */
  promptArguments: (list = []) => list,
  /** A result always states `isError`, and a failure has Toolcell's code. */
  result: (result) => ({
    isError: false,
    ...result,
    ...(result.isError && { _meta: { ...result._meta, "toolcell/error": { code: "tool_error" } } }),
  }),
  /** Toolcell itself refuses input that breaks the schema, in its own words. */
  invalidInput: (result) => assertFailure(result, "invalid_input"),
  /** An unknown tool is a protocol error, where these servers return a failed result. */
  unknownTool: { code: -32602 },
};

/** For each server: its entry, what to ask of it, and the tools that `DIFFERENCES` treats apart. */
const SERVERS = {
  everything: {
    entry: () => referenceServer("everything", "stdio"),
    ifAsked: ["trigger-elicitation-request"],
    calls: () => [
      ["echo", { message: "żółć 🦀" }],
      ["get-sum", { a: 0.1, b: 0.2 }],
      ["get-tiny-image", {}],
      ["get-annotated-message", { messageType: "error", includeImage: true }],
      ["get-structured-content", { location: "Chicago" }],
      ["get-resource-links", { count: 3 }],
      ["get-resource-reference", { resourceId: 1 }],
      ["get-resource-reference", { resourceId: 0 }],
    ],
    invalid: ["get-sum", { a: "one" }],
    uris: ["demo://resource/dynamic/text/7"],
    prompts: [
      ["simple-prompt"],
      ["args-prompt", { city: "Łódź" }],
      ["args-prompt", { city: "Austin", state: "Texas" }],
      ["completable-prompt", { department: "Engineering", name: "Alice" }],
      ["resource-prompt", { resourceType: "Text", resourceId: "1" }],
    ],
  },
  filesystem: {
    entry: (user) => referenceServer("filesystem", user.project),
    waiting: ["write_file", "edit_file", "move_file"],
    calls: ({ project }) => [
      ["list_allowed_directories", {}],
      ["create_directory", { path: path.join(project, "made") }],
      ["list_directory", { path: project }],
      ["directory_tree", { path: project }],
      ["search_files", { path: project, pattern: "**/*.txt" }],
      ["read_text_file", { path: path.join(project, "note.txt") }],
      ["read_text_file", { path: path.join(project, "missing.txt") }],
      ["read_media_file", { path: path.join(project, "picture.png") }],
    ],
    invalid: ["read_text_file", {}],
  },
  python: {
    entry: () => ({
      command: path.join(REPOSITORY, ".local/venv/bin/python"),
      args: [path.join(REPOSITORY, "tests/servers/official.py"), "stdio"],
    }),
    calls: () => [
      ["divide", { a: 7, b: 2 }],
      ["divide", { a: 1, b: 0 }],
      ["picture", { data: "AAEC/w==" }],
    ],
    invalid: ["divide", { a: "seven" }],
  },
};

function without(object, ...keys) {
  return Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));
}

/** As JSON, and without the time of day that server-everything writes into a resource. */
const timeless = (value) => JSON.parse(JSON.stringify(value).replaceAll(/created at [^"]+/g, "created"));
const agree = (actual, expected) => assert.deepEqual(timeless(actual), timeless(expected));
const by = (key, list, view = (item) => item) => Object.fromEntries(list.map((item) => [item[key], view(item)]));

async function connect(t, user, { command, args, env }) {
  const client = new SDK_1.classes.Client(CLIENT_INFO);
  t.after(() => client.close());
  await client.connect(new SDK_1.classes.Stdio({ command, args, env: { ...user.env, ...env }, cwd: user.project, stderr: "ignore" }));
  return client;
}

async function lists(client) {
  const has = client.getServerCapabilities();
  return {
    tools: (await client.listTools()).tools,
    resources: has.resources ? (await client.listResources()).resources : [],
    templates: has.resources ? (await client.listResourceTemplates()).resourceTemplates : [],
    prompts: has.prompts ? (await client.listPrompts()).prompts : [],
  };
}

for (const [server, facts] of Object.entries(SERVERS)) {
  it(`${server} is the same through Toolcell`, async (t) => {
    const user = new Newcomer();
    user.write("project/note.txt", "żółć 🦀\n");
    user.write("project/picture.png", Buffer.from([0, 1, 2, 255]));
    const entry = facts.entry(user);
    user.write(".cursor/mcp.json", JSON.stringify({ mcpServers: { [server]: entry } }));
    assert.match(await user.run("adopt", "cursor", "--yes"), /Moved 1 server/);
    const direct = await connect(t, user, entry);
    const hosted = await connect(t, user, JSON.parse(user.read(".cursor/mcp.json")).mcpServers.toolcell);
    const [own, served] = [await lists(direct), await lists(hosted)];

    const named = (name) => DIFFERENCES.name(server, name);
    const more = DIFFERENCES.moreTools(server, facts);
    const shared = served.tools.filter(({ name }) => !more.includes(name));
    const tools = own.tools.map((tool) => ({
      ...tool,
      name: named(tool.name),
      inputSchema: DIFFERENCES.inputSchema(tool.inputSchema),
      annotations: DIFFERENCES.openWorld(DIFFERENCES.hints(tool.annotations)),
      execution: DIFFERENCES.execution(facts.waiting?.includes(tool.name)),
    }));
    const prompts = own.prompts.map((prompt) => ({
      ...prompt,
      name: named(prompt.name),
      arguments: DIFFERENCES.promptArguments(prompt.arguments),
    }));
    const compare = (title, key, actual, expected, view) => t.test(title, () => agree(by(key, actual, view), by(key, expected, view)));

    await t.test("instructions", () => assert.equal(hosted.getInstructions(), DIFFERENCES.instructions(server, direct.getInstructions())));
    await t.test("tools' names", () => agree(served.tools.map(({ name }) => name).sort(), [...tools.map(({ name }) => name), ...more].sort()));
    await compare("tools' words, icons and schemas", "name", shared, tools, (tool) => without(tool, "annotations"));
    await compare("tools' annotations", "name", shared, tools, (tool) => tool.annotations);
    for (const [list, key] of Object.entries({ resources: "uri", templates: "uriTemplate" })) {
      await compare(list, key, served[list], own[list].map((item) => ({ ...item, name: named(item.name) })));
    }
    await compare("prompts", "name", served.prompts, prompts, (prompt) => without(prompt, "arguments"));
    await compare("prompts' arguments", "name", served.prompts, prompts, (prompt) => prompt.arguments);

    await t.test("calls", async () => {
      for (const [name, input] of facts.calls(user)) {
        const expected = DIFFERENCES.result(await direct.callTool({ name, arguments: input }));
        agree(await hosted.callTool({ name: named(name), arguments: input }), expected);
      }
    });
    await t.test("refused calls", async () => {
      const [name, input] = facts.invalid;
      assert.equal((await direct.callTool({ name, arguments: input })).isError, true);
      DIFFERENCES.invalidInput(await hosted.callTool({ name: named(name), arguments: input }));
      assert.equal((await direct.callTool({ name: "missing" })).isError, true);
      await assert.rejects(hosted.callTool({ name: named("missing") }), DIFFERENCES.unknownTool);
    });
    await t.test("resource reads", async () => {
      for (const uri of [...own.resources.map((resource) => resource.uri), ...(facts.uris ?? [])]) {
        agree(await hosted.readResource({ uri }), await direct.readResource({ uri }));
      }
    });
    await t.test("prompt gets", async () => {
      for (const [name, input] of facts.prompts ?? []) {
        agree(await hosted.getPrompt({ name: named(name), arguments: input }), await direct.getPrompt({ name, arguments: input }));
      }
    });
  });
}
