// Each client's own file, with servers that do what a test tells them.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";

import { REPOSITORY } from "../support/harness.mjs";
import { NAMESPACES, text, User } from "./confinement-harness.mjs";

export const FILES = {
  "claude-desktop": ".config/Claude/claude_desktop_config.json",
  "claude-code": ".claude.json",
  cursor: ".cursor/mcp.json",
  vscode: ".config/Code/User/mcp.json",
  codex: ".codex/config.toml",
  gemini: ".gemini/settings.json",
};

const toml = (value) =>
  value.constructor === Object ? `{ ${Object.entries(value).map(([key, inner]) => `${text(key)} = ${toml(inner)}`).join(", ")} }` : text(value);

export class ClientUser extends User {
  constructor(t, tier = NAMESPACES) {
    super(t, tier);
    this.script = this.write("servers/unruly.py", `#!/usr/bin/python3\n${fs.readFileSync(path.join(REPOSITORY, "tests/servers/unruly.py"))}`, 0o755);
    this.write("work/readme", "at work");
  }

  entry(args = [], more = {}) {
    return { command: "python3", args: [this.script, ...args], ...more };
  }

  /** Writes a client's file with these servers, and returns its path. */
  list(client, servers, more = {}, file = FILES[client]) {
    if (client === "codex") return this.write(file, `mcp_servers = ${toml(servers)}\n`);
    return this.write(file, JSON.stringify({ [client === "vscode" ? "servers" : "mcpServers"]: servers, ...more }, null, 2));
  }

  async adopt(client, ...flags) {
    const { status, output } = await this.try("adopt", client, "--yes", ...flags);
    assert.equal(status, 0, output);
    return output;
  }

  policy(name) {
    return this.read(`toolcell/capabilities/${name}/policy.toml`);
  }

  has(name) {
    return fs.existsSync(this.path(`toolcell/capabilities/${name}`));
  }

  /** What the server `name` makes of a Python expression, for a client that was started in `work`. */
  async value(name, expression) {
    const { output } = await this.tryIn(this.path("work"), "call", `${name}_run`, text({ code: `result = ${expression}` }));
    assert.match(output, /^\{/m);
    const { result, error } = JSON.parse(output.slice(output.indexOf("{"), output.lastIndexOf("}") + 1));
    return result ?? error;
  }
}
