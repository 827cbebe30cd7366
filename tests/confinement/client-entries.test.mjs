// A server gets from Toolcell what its client would have given it.

import assert from "node:assert/strict";
import fs from "node:fs";
import { describe, it } from "node:test";

import { ClientUser, FILES } from "./client-files.mjs";

describe("an entry's variables", () => {
  const written = ["$WORD", "${WORD}", "${UNSET:-fallback}", "${env:WORD}", "${UNSET:-${WORD}}", "5$", "${"];
  for (const [client, expected] of Object.entries({
    "claude-desktop": written,
    codex: written,
    "claude-code": ["$WORD", "spoken", "fallback", "${env:WORD}", "spoken", "5$", "${"],
    gemini: ["spoken", "spoken", "fallback", "${env:WORD}", "spoken", "5$", "${"],
    vscode: ["$WORD", "${WORD}", "${UNSET:-fallback}", "spoken", "${UNSET:-${WORD}}", "5$", "${"],
  })) {
    it(`mean what they do in ${client}`, async (t) => {
      const user = new ClientUser(t);
      user.env.WORD = "spoken";
      user.list(client, { up: user.entry(written, { env: Object.fromEntries(written.map((value, index) => [`V${index}`, value])) }) });
      await user.adopt(client);
      assert.deepEqual(await user.value("up", "[sys.argv[1:], [os.environ[f'V{index}'] for index in range(7)]]"), [expected, expected]);
    });
  }

  it("that only the editor knows, or that are unset, keep the server with its client", async (t) => {
    const user = new ClientUser(t);
    user.list("vscode", { a: user.entry(["${config:a.b}"]), b: user.entry(["${input:key}"]), c: { command: "venv/bin/srv" } });
    const said = await user.adopt("vscode");
    assert.match(said, /a: it uses \$\{config:a\.b\}[^]*b: .*secret set TOOL_B__KEY[^]*c: its command depends on the folder/);
    assert.ok(!["a", "b", "c"].some((name) => user.has(name)));
  });

  it("reach Toolcell through a client that withholds them", async (t) => {
    const user = new ClientUser(t);
    user.env.MY_TOKEN = "a-long-token";
    user.list("codex", { up: user.entry([], { env_vars: ["MY_TOKEN"], env: { TZ: "Europe/Paris", API_KEY: "hush-hush" }, tool_timeout_sec: 900 }) });
    assert.doesNotMatch(await user.adopt("codex"), /hush|a-long-token/);
    assert.deepEqual(await user.value("up", "[len(os.environ['MY_TOKEN']), len(os.environ['API_KEY'])]"), [12, 9]);
    assert.match(user.policy("up"), /TZ = "Europe\/Paris"[^]*timeout = "900s"/);
    assert.doesNotMatch(user.policy("up") + user.read(FILES.codex), /hush|a-long-token/);
    assert.match(user.read(FILES.codex), /env_vars = \["MY_TOKEN"\][^]*tool_timeout_sec = 900/);

    user.env.GEMINI_CLI_HOME = user.path("elsewhere");
    const file = `elsewhere/${FILES.gemini}`;
    user.list("gemini", { toolcell: { url: "https://tools.test/mcp", type: "http", headers: {} } }, {}, file);
    await user.run("install", "gemini");
    const { url, headers, type, env } = JSON.parse(user.read(file)).mcpServers.toolcell;
    assert.deepEqual([url, headers, type, env.MY_TOKEN], [undefined, undefined, "stdio", "$MY_TOKEN"]);
    assert.match((await user.try("install", "claude-desktop")).output, /secret set NAME` for MY_TOKEN/);
  });
});

describe("an entry's paths", () => {
  it("start from its project, or from the folder that is open", async (t) => {
    const user = new ClientUser(t);
    user.write("work/venv/bin/srv", fs.readFileSync(user.script), 0o755);
    user.write("work/data/a", "");
    const servers = { own: { command: "venv/bin/srv" }, inner: user.entry([], { cwd: "${workspaceFolder}/data" }) };
    await user.adopt("vscode", "--file", user.list("vscode", servers, {}, "work/.vscode/mcp.json"));
    assert.equal(await user.value("own", "sys.argv[0]"), user.path("work/venv/bin/srv"));
    assert.deepEqual(await user.value("inner", "os.listdir()"), ["a"]);

    user.list("cursor", { open: user.entry(["${workspaceFolder}"]), dot: user.entry(["."]) });
    await user.adopt("cursor");
    assert.match(user.policy("open"), /host = "\{workspace\}"/);
    for (const name of ["open", "dot"]) assert.equal(await user.value(name, "open(sys.argv[1] + '/readme').read()"), "at work");
  });

  it("keep a project's servers to that project", async (t) => {
    const user = new ClientUser(t);
    user.write("other/readme", "");
    const projects = Object.fromEntries(["work", "other"].map((name) => [user.path(name), { mcpServers: { up: user.entry([`for-${name}`]) } }]));
    user.list("claude-code", { all: user.entry() }, { projects });
    await user.adopt("claude-code");
    for (const [folder, expected] of [["work", ["all_run", "up-work_run"]], ["servers", ["all_run"]]]) {
      const { client, call } = await user.connect({ cwd: user.path(folder) });
      assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name).filter((name) => name.endsWith("_run")), expected);
      assert.ok((await call("up-other_run", { code: "" }).catch(() => ({ isError: true }))).isError);
    }
  });

  it("lead to Claude Desktop's packaged settings, where it has those", async (t) => {
    const user = new ClientUser(t);
    const file = ".local/share/Packages/Claude_abc/LocalCache/Roaming/Claude/claude_desktop_config.json";
    user.write(file, "{}");
    await user.run("install", "claude-desktop");
    assert.ok(JSON.parse(user.read(file)).mcpServers.toolcell);
  });
});
