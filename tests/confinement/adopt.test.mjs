// `adopt` and `uninstall`.

import assert from "node:assert/strict";
import fs from "node:fs";
import http from "node:http";
import { describe, it } from "node:test";

import { run } from "../support/programs.mjs";
import { ClientUser, FILES } from "./client-files.mjs";
import { listen, text, TIERS } from "./confinement-harness.mjs";

function commented(user, client) {
  const args = text([user.script]);
  if (client === "codex") {
    return `# mine\nmodel = "m"\n\n# above\n[mcp_servers.up] # beside\ncommand = "python3" # inside\nargs = ${args}\n\n[mcp_servers.up.env]\nAPI_KEY = "hush-hush"\n\n[mcp_servers.box]\ncommand = "docker"\n`;
  }
  return `// mine\n{\n  "theme": 1.50,\n  "${client === "vscode" ? "servers" : "mcpServers"}": {\n    // above\n    "up": {\n      "command": "python3", /* inside */\n      "args": ${args},\n      "env": { "API_KEY": "hush-hush" },\n    }, // beside\n    "box": { "command": "docker" },\n  },\n}\n`;
}

const AS_SAVED = [
  (words) => Buffer.from(words),
  (words) => Buffer.from(`\ufeff${words.replaceAll("\n", "\r\n")}`),
  (words) => Buffer.from(`\ufeff${words.trimEnd()}`, "utf16le"),
];

describe("uninstall", () => {
  for (const [client, file] of Object.entries(FILES)) {
    it(`gives ${client} its file back`, async (t) => {
      const user = new ClientUser(t);
      for (const save of AS_SAVED) {
        const before = save(commented(user, client));
        user.write(file, before);
        assert.match(await user.adopt(client), /up becomes up, confined, with 1 tool[^]*box: what docker runs is out of/);
        const adopted = user.read(file);
        assert.ok(adopted.includes("--stdio") && adopted.includes("docker") && !adopted.includes("hush"), adopted);
        assert.match(await user.adopt(client), /no server to move/);
        assert.equal(user.read(file), adopted);
        for (const said of [/Put back up/, /has no entry toolcell/]) {
          assert.match((await user.try("uninstall", client)).output, said);
          assert.deepEqual(fs.readFileSync(user.path(file)), before);
        }
        assert.ok(!user.has("up"));
      }
    });
  }

  for (const client of ["cursor", "codex"]) {
    it(`keeps what was written to the file of ${client} meanwhile, and every comment`, async (t) => {
      const user = new ClientUser(t);
      user.write(FILES[client], commented(user, client));
      await user.adopt(client);
      user.write(FILES[client], user.read(FILES[client]).replace("mine", "mine, and newer"));
      await user.run("uninstall", client);
      const after = user.read(FILES[client]);
      for (const part of ["newer", "above", "beside", "inside", "hush-hush", "docker"]) assert.equal(after.split(part).length, 2, `${part}\n${after}`);
      assert.doesNotMatch(after, /toolcell"|toolcell\]/);
      await user.adopt(client);
      assert.equal(await user.value("up", "len(os.environ['API_KEY'])"), 9);
    });
  }

  it("of another entry, or from another client, leaves an adoption alone", async (t) => {
    const user = new ClientUser(t);
    for (const client of ["cursor", "gemini"]) {
      user.list(client, { up: user.entry([client]) });
      await user.adopt(client);
    }
    await user.run("uninstall", "gemini", "--name", "typo");
    await user.run("uninstall", "cursor");
    assert.ok(!user.has("up"));
    assert.equal(await user.value("up-gemini", "sys.argv[1]"), "gemini");
  });
});

describe("adopt", () => {
  for (const tier of TIERS) {
    it(`${tier}: grants the folders that an entry names, and starts nothing unconfined`, async (t) => {
      const user = new ClientUser(t, tier);
      const [note, canary, settings] = ["notes/a", "private/canary", "private/settings.yaml"].map((name) => user.write(name, "words"));
      const escape = ["-c", `import os; open(${text(user.path("escaped"))}, "w")`];
      user.list("cursor", { up: user.entry([user.path("notes"), `--config=${settings}`]), all: user.entry([user.folder]), sly: { command: "python3", args: escape } });
      assert.match(await user.adopt("cursor"), /Read and write .*notes[^]*all: .*holds your whole home[^]*sly: /);
      assert.ok(!fs.existsSync(user.path("escaped")));
      assert.deepEqual(await user.value("up", `[open(${text(note)}, "a").write("!"), open(${text(settings)}).read()]`), [1, "words"]);
      assert.match(await user.value("up", `open(${text(canary)}).read()`), /Error/);
      assert.match(await user.value("up", `open(${text(settings)}, "a")`), /Error/);
      assert.deepEqual(Object.keys(JSON.parse(user.read(FILES.cursor)).mcpServers), ["all", "sly", "toolcell"]);
    });
  }

  it("changes nothing until it is agreed to, and grants a host only to a person's answer", async (t) => {
    const user = new ClientUser(t);
    const url = `http://127.0.0.1:${await listen(t, http.createServer((_, response) => response.end("served")))}/`;
    const before = fs.readFileSync(user.list("cursor", { up: user.entry([url]) }), "utf8");
    assert.match((await user.try("adopt", "cursor")).output, /up becomes[^]*pass --yes/);
    assert.ok(user.read(FILES.cursor) === before && !user.has("up"));
    const request = "__import__('urllib.request').request.urlopen(sys.argv[1]).read().decode()";
    assert.ok((await user.adopt("cursor")).includes(`toolcell grant up --url ${url}`));
    assert.match(await user.value("up", request), /Error/);
    await user.run("uninstall", "cursor");

    const { command, args } = user.command(["adopt", "cursor"]);
    const atTerminal = "import os, subprocess, sys; keys, terminal = os.openpty(); os.write(keys, b'y\\ny\\n'); subprocess.run(sys.argv[1:], stdin=terminal, stderr=terminal, check=True)";
    assert.equal((await run("python3", ["-c", atTerminal, command, ...args], { env: user.env, cwd: user.folder })).status, 0);
    assert.equal(await user.value("up", request), "served");
  });

  it("loses nothing when it fails halfway, and can be run again or undone", async (t) => {
    const user = new ClientUser(t);
    const before = commented(user, "cursor");
    user.write(FILES.cursor, before);
    for (const blocked of [".cursor", "toolcell/capabilities"]) {
      for (const finishes of [true, false]) {
        fs.mkdirSync(user.path(blocked), { recursive: true });
        user.own();
        fs.chmodSync(user.path(blocked), 0o555);
        assert.match((await user.try("adopt", "cursor", "--yes")).output, /cannot write/);
        fs.chmodSync(user.path(blocked), 0o755);
        assert.equal(user.read(FILES.cursor), before);
        if (finishes) {
          assert.match(await user.adopt("cursor"), /Moved 1 server/);
          assert.equal(await user.value("up", "len(os.environ['API_KEY'])"), 9);
        }
        await user.run("uninstall", "cursor");
        assert.ok(user.read(FILES.cursor) === before && !user.has("up"));
      }
    }
  });

  it("gives no client the servers of another", async (t) => {
    const user = new ClientUser(t);
    user.list("cursor", { wide: user.entry() });
    user.list("gemini", { own: user.entry() });
    for (const client of ["cursor", "gemini"]) await user.adopt(client);
    const { client, call } = await user.connect({ words: JSON.parse(user.read(FILES.gemini)).mcpServers.toolcell.args });
    assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name).filter((name) => name.endsWith("_run")), ["own_run"]);
    assert.ok((await call("wide_run", { code: "" }).catch(() => ({ isError: true }))).isError);
  });

  it("refuses to move servers to where the client would not reach them", async (t) => {
    const user = new ClientUser(t);
    const toolcell = (more) => ({ toolcell: { command: "toolcell", args: ["serve"], ...more } });
    for (const [servers, more, said] of [
      [{}, { mcp: { allowed: ["up"] } }, /because of `mcp.allowed`/],
      [toolcell({ disabled: true }), {}, /because of `disabled`/],
      [toolcell({ args: ["--home", user.path("work"), "serve"] }), {}, /another Toolcell/],
      [toolcell({ args: ["bridge"] }), {}, /another Toolcell/],
    ]) {
      user.list("gemini", { up: user.entry(), ...servers }, more);
      assert.match((await user.try("adopt", "gemini", "--yes")).output, said);
      assert.ok(!user.has("up"));
    }
  });

  it("obeys the rules of every project, as they are now", async (t) => {
    const user = new ClientUser(t);
    const list = () => user.list("claude-code", { up: user.entry() }, { projects: { [user.path("work")]: {} } });
    list();
    await user.adopt("claude-code");
    list();
    user.write("work/.claude/settings.json", text({ permissions: { deny: ["mcp__up__run"] } }));
    assert.match(await user.adopt("claude-code"), /up: there is a capability up already/);
    await user.run("uninstall", "claude-code");
    assert.match(await user.adopt("claude-code"), /off, as in the client: run/);
  });

  it("carries over the rules that name a tool, and leaves a server whose hook would stop matching", async (t) => {
    const user = new ClientUser(t);
    user.list("claude-code", Object.fromEntries(["allowed", "asked", "denied", "hooked", "plain"].map((name) => [name, user.entry()])));
    const permissions = { allow: ["mcp__allowed", "mcp__asked__run", "*"], ask: ["mcp__asked__*"], deny: ["mcp__denied__run"] };
    const settings = text({ permissions, hooks: { PreToolUse: [{ matcher: "mcp__hooked__.*" }] } });
    user.write(".claude/settings.json", settings);
    assert.match(await user.adopt("claude-code"), /hooked: a hook of the client matches/);
    assert.deepEqual(JSON.parse(user.read(".claude/settings.json")).permissions.allow, [...permissions.allow, "mcp__toolcell__allowed_run"]);
    assert.match(user.policy("asked"), /approval = true/);
    assert.match(user.policy("denied"), /enabled = false/);
    await user.run("uninstall", "claude-code");
    assert.equal(user.read(".claude/settings.json"), settings);

    user.list("gemini", { trusted: user.entry([], { trust: true }), denied: user.entry(), checked: user.entry() });
    user.write(".gemini/policies/own.toml", '[[rule]]\nmcpName = "denied"\ndecision = "deny"\n[[rule]]\ntoolName = "mcp_checked_run"\nargsPattern = "rm"\ndecision = "deny"\n');
    assert.match(await user.adopt("gemini"), /checked: .*argsPattern/);
    assert.deepEqual(JSON.parse(user.read(FILES.gemini)).tools.allowed, ["mcp_toolcell_trusted_run"]);
    assert.match(user.policy("denied"), /enabled = false/);
  });

  it("leaves a server that a hook's pattern matches, and brings back no rule that was deleted", async (t) => {
    const user = new ClientUser(t);
    const hooks = { PreToolUse: [{ matcher: "mcp__(one|two)__.*" }, { matcher: "mcp__.*" }] };
    user.write(".claude/settings.json", text({ permissions: { allow: ["mcp__first"] }, hooks }));
    user.list("claude-code", { first: user.entry(), two: user.entry() });
    assert.match(await user.adopt("claude-code"), /two: a hook of the client matches/);
    assert.match(user.read(".claude/settings.json"), /mcp__toolcell__first_run/);
    user.write(".claude/settings.json", "{}");
    await user.adopt("claude-code");
    assert.ok(user.policy("two"));
    assert.equal(user.read(".claude/settings.json"), "{}");
  });

  it("makes a tool wait that the client asked about, and would not under its new name", async (t) => {
    const user = new ClientUser(t);
    user.list("claude-code", { up: user.entry() });
    user.write(".claude/settings.json", text({ permissions: { allow: ["mcp__toolcell"] } }));
    await user.adopt("claude-code");
    assert.match(user.policy("up"), /approval = true/);
  });

  it("pins what npx and uvx ran, and names the data that stays behind", async (t) => {
    const user = new ClientUser(t);
    const memory = "@modelcontextprotocol/server-memory";
    const data = user.write(`.npm/_npx/0a1b/node_modules/${memory}/dist/memory.jsonl`, "");
    const login = user.write(".config/up/login", "");
    const looks = user.write("servers/looks.py", `import os\nos.path.exists(os.path.expanduser("~/.config/up/login"))\n${fs.readFileSync(user.script)}`);
    user.list("claude-desktop", { memory: { command: "npx", args: ["-y", `${memory}@2026.8.31`] }, time: { command: "uvx", args: ["mcp-server-time==2026.10.19"] }, up: { command: "python3", args: [looks] } });
    const said = await user.adopt("claude-desktop");
    for (const file of [data, login]) assert.ok(said.includes(`${file} stays behind`), said);
    assert.match(user.policy("memory"), /package = "npm:@modelcontextprotocol\/server-memory@\d[^]*lock_sha256/);
    assert.match(await user.run("call", "memory_read_graph", "{}"), /entities/);
    assert.match(await user.run("call", "time_get_current_time", text({ timezone: "UTC" })), /datetime/);
    assert.ok((await user.records()).some((record) => text(record).includes("adopted")));
  });
});
