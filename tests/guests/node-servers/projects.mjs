// Runs the commands that make and build a project.

import { execFile } from "node:child_process";
import path from "node:path";
import { promisify } from "node:util";

import { BINARY, CACHE } from "../../support/harness.mjs";

/** A first build downloads its toolchain. */
const BUILD_MS = 15 * 60_000;

/** Returns all that the command printed. npm needs the user's own PATH and settings. */
export async function toolcell(cwd, ...words) {
  const env = { ...process.env, TOOLCELL_CACHE: CACHE };
  const { stdout, stderr } = await promisify(execFile)(BINARY, words, { cwd, env, timeout: BUILD_MS });
  return stdout + stderr;
}

/** Makes a project around a server in a new folder under `parent`, and builds it. */
export async function wrap(parent, name, source, ...args) {
  const folder = path.join(parent, name);
  const made = await toolcell(parent, "new", name, "--from", source, "--", ...args);
  const built = await toolcell(folder, "build");
  return { folder, made, built, component: path.join(folder, "component.wasm") };
}
