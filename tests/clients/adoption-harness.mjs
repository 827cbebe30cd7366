// A throwaway user whose client has servers to adopt.

import fs from "node:fs";
import path from "node:path";

import { BINARY, REPOSITORY, temporaryFolder } from "../support/harness.mjs";
import { run, succeeded } from "../support/programs.mjs";

/** A client's entry for one of the reference servers. */
export function referenceServer(name, ...args) {
  const script = path.join(REPOSITORY, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);
  return { command: "node", args: [script, ...args] };
}

/** Has no Toolcell home until `adopt` makes one. */
export class Newcomer {
  constructor() {
    this.folder = temporaryFolder();
    this.env = { PATH: process.env.PATH, HOME: this.folder };
    this.project = this.path("project");
    fs.mkdirSync(this.project);
  }

  /** A path in the user's home. */
  path(name) {
    return path.join(this.folder, name);
  }

  write(name, contents) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), contents);
    return this.path(name);
  }

  read(name) {
    return fs.readFileSync(this.path(name), "utf8");
  }

  /** Runs a command of Toolcell's that must succeed, and returns both of its streams. */
  async run(...words) {
    const ended = await run(BINARY, words, { env: this.env, cwd: this.project });
    succeeded(ended);
    return ended.output;
  }
}
