// Runs the commands that make and build a Python project.

import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { BINARY, CACHE } from "../support/harness.mjs";

/** A first build compiles pydantic's core. */
const BUILD_MS = 30 * 60_000;

/** Runs a program that must succeed, and returns what it printed. */
export async function run(cwd, program, ...words) {
  const env = { ...process.env, TOOLCELL_CACHE: CACHE, PYTHONDONTWRITEBYTECODE: "1" };
  const { stdout, stderr } = await promisify(execFile)(program, words, { cwd, env, timeout: BUILD_MS });
  return stdout + stderr;
}

export const toolcell = (cwd, ...words) => run(cwd, BINARY, ...words);
