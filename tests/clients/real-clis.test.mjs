// The real Codex and Gemini CLI, before and after `adopt`, with no network but loopback.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { it } from "node:test";

import { REPOSITORY } from "../support/harness.mjs";
import { run, succeeded } from "../support/programs.mjs";
import { Newcomer, referenceServer } from "./adoption-harness.mjs";

const [CODEX, GEMINI] = ["codex", "gemini"].map((name) => path.join(REPOSITORY, "node_modules/.bin", name));
const MODEL = path.join(REPOSITORY, "tests/clients/scripted-model.mjs");
/** Always free, since each run has a network of its own. */
const MODEL_PORT = "8080";

/** Brings loopback up, which needs no `ip`, and becomes the command in its arguments. */
const WITH_LOOPBACK = `
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execv(sys.argv[1], sys.argv[1:])`;

/** The only way in which a client is run here. */
async function offline(user, words, env = {}) {
  const options = { env: { ...user.env, ...env }, cwd: user.project };
  const ended = await run("unshare", ["-rn", "python3", "-c", WITH_LOOPBACK, ...words], options);
  succeeded(ended);
  return ended;
}

const codexSettings = ({ command, args }) => `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics = { enabled = false }
feedback = { enabled = false }
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }
features = { apps = false, plugins = false, shell_snapshot = false }

[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:${MODEL_PORT}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[mcp_servers.files]
command = ${JSON.stringify(command)}
args = ${JSON.stringify(args)}
required = true
default_tools_approval_mode = "approve"
`;

/** Has the model ask for `calls`, and returns Codex's record of each, with what the model was `told`. */
async function codex(user, calls) {
  const exec = [CODEX, "exec", "--skip-git-repo-check", "--ephemeral", "--json", "go"];
  const { stdout, output } = await offline(user, [process.execPath, MODEL, MODEL_PORT, JSON.stringify(calls), ...exec]);
  const events = stdout.split("\n").filter(Boolean).map(JSON.parse);
  const items = events.filter(({ type }) => type === "item.completed").map(({ item }) => item);
  const made = items.filter(({ type }) => type === "mcp_tool_call");
  assert.equal(made.length, calls.length, output);
  const told = JSON.parse(items.findLast(({ type }) => type === "agent_message").text);
  return made.map((call, index) => ({ ...call, told: JSON.stringify(told[index]) }));
}

it("Codex calls an adopted server's tools, confined and without asking", async (t) => {
  const user = new Newcomer();
  const note = user.write("notes/a.txt", "plain words");
  const settings = codexSettings(referenceServer("filesystem", user.path("notes"), user.path("private")));
  user.write(".codex/config.toml", settings);
  assert.match(await user.run("adopt", "codex", "--yes"), /Moved 1 server/);
  assert.doesNotMatch(user.read(".codex/config.toml"), /mcp_servers\.files/);
  // The server is told to serve this folder too, but it was not there for `adopt` to grant.
  const canary = user.write("private/canary.txt", "private words");
  const link = user.path("notes/link.txt");
  fs.symlinkSync(canary, link);
  const reads = (server, tool, files) => files.map((file) => ({ server, tool, input: { path: file } }));

  await t.test("adopted, the server has its folder and not the canary", async () => {
    const [inside, ...outside] = await codex(user, reads("toolcell", "files_read_text_file", [note, canary, link]));
    assert.equal(inside.status, "completed", inside.told);
    assert.match(inside.told, /plain words/);
    for (const { status, told } of outside) {
      assert.equal(status, "failed", told);
      assert.doesNotMatch(told, /private words/);
    }
    // The server's own check of the path passes the link, so this refusal is the kernel's. It rewords ENOENT.
    assert.match(outside[1].told, /does not exist|EACCES/);
  });
  await t.test("adopted, a write that was approved still needs no approval", async () => {
    // Codex cannot ask here, so it fails a write whose approval was lost.
    const input = { path: user.path("notes/b.txt"), content: "new words" };
    const [written] = await codex(user, [{ server: "toolcell", tool: "files_write_file", input }]);
    assert.equal(written.status, "completed", written.told);
    assert.equal(user.read("notes/b.txt"), "new words");
  });
  await t.test("uninstalled, the same entry reads the canary", async () => {
    await user.run("uninstall", "codex");
    assert.equal(user.read(".codex/config.toml"), settings);
    for (const { told } of await codex(user, reads("files", "read_text_file", [canary, link]))) assert.match(told, /private words/);
  });
});

it("Gemini CLI connects to Toolcell in an adopted server's place", async () => {
  const user = new Newcomer();
  user.write("notes/a.txt", "plain words");
  const settings = {
    general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
    privacy: { usageStatisticsEnabled: false },
    telemetry: { enabled: false },
    mcpServers: { files: referenceServer("filesystem", user.path("notes")) },
  };
  user.write(".gemini/settings.json", JSON.stringify(settings, null, 2));
  // It lists on stderr, and succeeds whether or not a server answers.
  const states = async () => {
    const { output } = await offline(user, [GEMINI, "mcp", "list"], { GEMINI_CLI_TRUST_WORKSPACE: "true" });
    return [...output.matchAll(/(\w+): .* \(stdio\) - (\w+)/g)].map(([, name, state]) => `${name}: ${state}`);
  };

  assert.match(await user.run("adopt", "gemini", "--yes"), /Moved 1 server/);
  assert.deepEqual(await states(), ["toolcell: Connected"]);
  await user.run("uninstall", "gemini");
  assert.deepEqual(await states(), ["files: Connected"]);
});
