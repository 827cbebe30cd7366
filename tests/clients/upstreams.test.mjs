// Servers on the official SDKs as upstreams: pinned with the CLI, then called by an official client.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";

import { MCP_TINY_IMAGE } from "@modelcontextprotocol/server-everything/dist/tools/get-tiny-image.js";

import { start } from "../servers/loopback.mjs";
import { assertFailure, DOORS, Host, MODERN_2, policy, REPOSITORY, SDK_1, temporaryFolder } from "../support/harness.mjs";

const FOLDER = temporaryFolder();

/** Every byte value, and more than one read of a pipe or a socket holds. */
const PICTURE = Buffer.from(Array.from({ length: 200_000 }, (_, index) => index % 256));
const image = (data = PICTURE.toString("base64")) => ({ type: "image", mimeType: "image/png", data });
fs.writeFileSync(path.join(FOLDER, "picture.png"), PICTURE);
fs.writeFileSync(path.join(FOLDER, "note.txt"), "żółć 🦀\n");

const node = (script, ...args) => ({ command: process.execPath, args: [path.join(REPOSITORY, script), ...args] });
const reference = (name, door, argument) =>
  door === "stdio"
    ? node(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`, argument)
    : node("tests/servers/reference-http.mjs", name, argument);

/** The repository holds the tests' compile cache, so it is not taken for the servers' package. */
const GRANTS = `code = [${JSON.stringify(path.join(REPOSITORY, "tests/servers"))}]`;

const OWN_TOOLS = {
  count: 3,
  structured: ["divide", { a: 7, b: 2 }, { quotient: 3.5 }],
  picture: ["picture", { data: image().data }, image()],
  progress: ["count", { steps: 3 }],
  failure: ["divide", { a: 1, b: 0 }, /cannot divide by zero/],
};

/** For each server: how many tools it offers, and a tool, its input and what is expected for each check. */
const SERVERS = {
  "server-everything": {
    launch: (door) => reference("everything", door, "stdio"),
    count: 13,
    structured: [
      "get-structured-content",
      { location: "Chicago" },
      { temperature: 36, conditions: "Light rain / drizzle", humidity: 82 },
    ],
    picture: ["get-tiny-image", {}, image(MCP_TINY_IMAGE)],
    progress: ["trigger-long-running-operation", { duration: 0.45, steps: 3 }],
    failure: ["get-resource-reference", { resourceId: 0 }, /Invalid resourceId: 0/],
  },
  "server-filesystem": {
    launch: (door) => reference("filesystem", door, FOLDER),
    grants: `[[files]]\nhost = ${JSON.stringify(FOLDER)}`,
    count: 14,
    structured: ["read_text_file", { path: path.join(FOLDER, "note.txt") }, { content: "żółć 🦀\n" }],
    picture: ["read_media_file", { path: path.join(FOLDER, "picture.png") }, image()],
    failure: ["read_text_file", { path: path.join(FOLDER, "missing.txt") }, /ENOENT/],
  },
  "the Python SDK": {
    launch: (door) => ({
      command: path.join(REPOSITORY, ".local/venv/bin/python"),
      args: [path.join(REPOSITORY, "tests/servers/official.py"), door],
    }),
    ...OWN_TOOLS,
  },
  "the TypeScript SDK, 2026-07-28 only": { launch: (door) => node("tests/servers/modern.mjs", door), ...OWN_TOOLS },
};

function suite({ launch, grants = "", count, structured, picture, progress, failure }, door) {
  let host, server;

  before(async () => {
    host = new Host("http");
    const { command, args } = launch(door);
    server = door === "http" ? start({ command, args }) : undefined;
    const upstream = server
      ? `url = "${await server.origin}/mcp"`
      : `command = ${JSON.stringify(command)}\nargs = ${JSON.stringify(args)}\n${GRANTS}\n${grants}`;
    const folder = path.join(host.home, "capabilities", "up");
    fs.mkdirSync(folder);
    fs.writeFileSync(path.join(folder, "policy.toml"), policy(`[upstream]\n${upstream}\n`));
    await host.run("upstream", "pin", "up", "--all", "--yes");
  });
  after(async () => {
    await host.stop();
    await server?.stop();
  });

  for (const kind of [SDK_1, MODERN_2]) {
    describe(`to ${kind.name}`, () => {
      let connection, tools;
      const served = (remote) => `up_${remote}`;
      const call = (remote, input, options) => connection.call(served(remote), input, options);

      before(async () => {
        connection = await host.connect(kind);
        // From here on the client checks results against the output schemas.
        ({ tools } = await connection.client.listTools());
      });

      it("lists every tool, with a description", () => {
        assert.equal(tools.length, count, tools.map((tool) => tool.name).join());
        for (const tool of tools) assert.ok(tool.description, tool.name);
      });

      it("passes structured output and its schema", async () => {
        const [remote, input, expected] = structured;
        const result = await call(remote, input);
        assert.deepEqual(result.structuredContent, expected, JSON.stringify(result));
        const { outputSchema } = tools.find((tool) => tool.name === served(remote));
        assert.deepEqual(outputSchema.required.toSorted(), Object.keys(expected).sort());
      });

      it("passes an image whole", async () => {
        const [remote, input, expected] = picture;
        const { content } = await call(remote, input);
        assert.deepEqual(
          content.filter((block) => block.type === "image"),
          [expected],
        );
      });

      if (progress) {
        it("passes progress in order, before the result", async () => {
          const first = connection.received.length;
          assert.equal((await call(...progress, { onprogress() {} })).isError, false);
          // Read from the transport: the clients drop progress that arrives in one chunk with the result.
          const messages = connection.received.slice(first, -1);
          // Reports that reach Toolcell close together are thinned, so only the first is certain.
          const kept = [1, 2, 3].filter((done) => done === 1 || messages.some((got) => got.params?.progress === done));
          assert.deepEqual(
            messages.map(({ method, params }) => [method, params.progress, params.total]),
            kept.map((done) => ["notifications/progress", done, 3]),
          );
        });
      }

      it("passes an error result in the server's words", async () => {
        const [remote, input, words] = failure;
        assert.match(assertFailure(await call(remote, input), "tool_error").text, words);
      });
    });
  }
}

for (const [name, server] of Object.entries(SERVERS)) {
  for (const door of DOORS) describe(`${name}, over ${door}`, () => suite(server, door));
}
