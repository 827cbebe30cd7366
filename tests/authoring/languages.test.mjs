// From an empty folder to a served tool in each language, with a binary that is outside the checkout.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { before, describe, it } from "node:test";
import { promisify } from "node:util";

import { BINARY, CACHE, Host, MODERN_2, REPOSITORY, SDK_1, temporaryFolder, until } from "../support/harness.mjs";

/** A first build downloads its toolchain or compiles its dependencies. */
const BUILD_MS = 15 * 60_000;

const run = promisify(execFile);
const script = async (name) => (await run(path.join(REPOSITORY, "scripts", name), { cwd: REPOSITORY })).stdout.trim();

/** For each language, the variables with which `build` finds the toolchain that `scripts/setup` installed. */
const TOOLCHAINS = {
  rust: async () => ({
    CARGO_TARGET_WASM32_WASIP2_RUSTFLAGS: await script("wasm-target"),
    CARGO_TARGET_DIR: path.join(REPOSITORY, "target/tmp/authoring"),
  }),
  python: () => ({}),
  typescript: () => ({}),
  javascript: () => ({}),
  c: async () => Object.fromEntries((await script("c-toolchain")).split("\n").map((line) => line.split(/=(.*)/, 2))),
};

describe("a new project", () => {
  let folder, binary;

  before(() => {
    folder = temporaryFolder();
    binary = path.join(folder, path.basename(BINARY));
    fs.copyFileSync(BINARY, binary);
  });

  for (const [language, toolchain] of Object.entries(TOOLCHAINS)) {
    it(`in ${language} is built, tested, added and called`, async (test) => {
      const host = new Host("stdio", "", binary);
      test.after(() => host.stop({ crash: true }));
      const name = `hello-${language}`;
      const project = path.join(folder, name);
      // The toolchains need the user's own PATH, caches and registry settings.
      const env = { ...process.env, ...(await toolchain()), TOOLCELL_HOME: host.home, TOOLCELL_CACHE: CACHE };
      const toolcell = (cwd, ...args) =>
        run(binary, args, { cwd, env, timeout: BUILD_MS }).catch((error) => assert.fail(error.message + error.stdout));

      await toolcell(folder, "new", name, "--lang", language);
      await toolcell(project, "build");
      assert.match((await toolcell(project, "test")).stdout, /^ok +greets by name$[^]* passed, 0 failed$/m);
      await toolcell(project, "add", "component.wasm", "--name", name);

      const greet = async (connection) => (await connection.call(`${name}_greet`, { name: "Zoë" })).content;
      const connections = [];
      for (const kind of [SDK_1, MODERN_2]) {
        const connection = await host.connect(kind, { account: "local" });
        connections.push(connection);
        const { tools } = await connection.client.listTools();
        assert.deepEqual(tools.find((tool) => tool.name === `${name}_greet`).inputSchema.required, ["name"]);
        assert.deepEqual(await greet(connection), [{ type: "text", text: "Hello, Zoë!" }]);
      }
      if (language.endsWith("script")) {
        const bundle = fs.readFileSync(path.join(project, "node_modules/.cache/toolcell/bundle.js"), "utf8");
        const parts = new Set(Array.from(bundle.matchAll(/^\/\/ toolcell-sdk\/(\w+)\//gm), ([, part]) => part));
        assert.deepEqual([...parts], ["src"], "a project holds none of Node's modules unless it uses them");
      }
      if (language !== "rust") return;

      await test.test("and an edit reaches the running clients", async () => {
        const source = path.join(project, "src/lib.rs");
        fs.writeFileSync(source, fs.readFileSync(source, "utf8").replaceAll("Hello,", "Welcome,"));
        await toolcell(project, "build", "--add");
        for (const connection of connections) {
          await until("the new greeting", async () => {
            const [{ text }] = await greet(connection);
            assert.match(text, /^(Hello|Welcome), Zoë!$/);
            return text.startsWith("Welcome");
          });
        }
      });
    });
  }
});
