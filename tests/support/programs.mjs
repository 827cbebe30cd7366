// The programs that scripts/test-programs installs, and ways to run them and Toolcell to their end or as servers.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";

import { REPOSITORY, until } from "./harness.mjs";

/** Only a program that hangs waits it out. */
const PATIENCE_MS = 300_000;

export function program(name) {
  const file = path.join(REPOSITORY, ".local/programs", name);
  assert.ok(fs.existsSync(file), `${name} is missing; run scripts/setup`);
  return file;
}

/** The file that a shell would run for `name`. */
export function onPath(name) {
  const places = (process.env.PATH ?? "").split(path.delimiter).map((folder) => path.resolve(folder, name));
  return places.find((place) => fs.existsSync(place)) ?? assert.fail(`${name} is missing; run scripts/setup`);
}

/** Runs a program with only the variables in `env`, and returns how it ended. `output` has both streams. */
export function run(command, args, { env = {}, cwd } = {}) {
  return new Promise((resolve) => {
    const options = { env, cwd, timeout: PATIENCE_MS, maxBuffer: Infinity };
    const child = execFile(command, args, options, (error, stdout, stderr) => {
      resolve({ status: error ? (error.signal ?? error.code) : 0, stdout, output: stdout + stderr });
    });
    child.stdin.end();
  });
}

/** The stdout of a `run` that must have succeeded. */
export function succeeded({ status, stdout, output }) {
  assert.equal(status, 0, output);
  return stdout.trim();
}

/** Starts a server that runs until the test ends, and returns the host and port that it logs. */
export async function serve(t, command, args, env = {}) {
  const child = spawn(command, args, { env, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  t.after(() => {
    child.kill("SIGKILL");
    return exited;
  });
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  const [, address] = await until(`${path.basename(command)} to listen`, () => {
    assert.equal(child.exitCode, null, log);
    return log.match(/listening on (?:http:\/\/)?(127\.0\.0\.1:\d+)\D/);
  });
  return address;
}
