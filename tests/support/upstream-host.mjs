// A host for tests of upstreams, whose processes have a user's folder of their own.

import fs from "node:fs";
import path from "node:path";

import { BINARY, CACHE, Host, policy, temporaryFolder } from "./harness.mjs";

export class UpstreamHost extends Host {
  /** `HOME` to every process. The host is stopped when the test ends. */
  user;

  constructor(t, door) {
    const user = temporaryFolder();
    const script = [
      "#!/bin/sh",
      `export HOME='${user}' TOOLCELL_CACHE='${CACHE}'`,
      `case "$*" in *--stdio*) export TOOLCELL_LOG=debug; exec 2>>"$HOME/log";; esac`,
      `exec '${BINARY}' "$@"`,
    ];
    fs.writeFileSync(path.join(user, "toolcell"), script.join("\n"), { mode: 0o755 });
    super(door, "", path.join(user, "toolcell"));
    this.user = user;
    t.after(() => this.stop());
  }

  /** What `execFile` and `spawn` take to run a command. */
  commandFor(...words) {
    return [path.join(this.user, "toolcell"), ["--home", this.home, ...words], { env: {}, cwd: this.user }];
  }

  /** What the stdio servers have logged. */
  get log() {
    return fs.readFileSync(path.join(this.user, "log"), "utf8");
  }

  policyOf(name) {
    return fs.readFileSync(path.join(this.home, "capabilities", name, "policy.toml"), "utf8");
  }

  /** `keys` are those of `[upstream]`. */
  addUpstream(name, keys) {
    const folder = path.join(this.home, "capabilities", name);
    const lines = Object.entries({ optional: true, ...keys }).map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`);
    fs.mkdirSync(folder);
    fs.writeFileSync(path.join(folder, "policy.toml"), policy(`[upstream]\n${lines.join("")}`));
  }

  pin(name) {
    return this.run("upstream", "pin", name, "--all", "--yes");
  }
}
