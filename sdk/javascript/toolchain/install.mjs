// Installs the project's libraries, and the build tools that all projects share.

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, realpathSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { BuildError, step } from "./report.mjs";

const MANIFESTS = ["package.json", "package-lock.json"];
const STAMP = "node_modules/.toolcell-installed";
/** npm builds a dependency that comes from git by running its scripts. */
const WITHOUT_SCRIPTS = ["--ignore-scripts", "--allow-git=none"];
/** Written beside the tools, since a module can import only from the folders above it. */
const COMPONENTIZER = `export { componentize } from "@bytecodealliance/componentize-js";
export { _setPreopens as setPreopens } from "@bytecodealliance/preview2-shim/filesystem";
`;
const here = fileURLToPath(new URL(".", import.meta.url));

/**
 * @typedef {object} Toolchain
 * @property {string} folder Where the tools, and the libraries behind Node's modules, are installed.
 * @property {NodeJS.Require} require Loads one of the pinned tools.
 * @property {() => Promise<any>} componentizer Loads componentize-js, which is slow to load.
 */

/**
 * Runs `npm install`, unless nothing has changed since it last ran.
 * @param {{ isForeign: boolean }} project Whether it holds someone else's server, whose code must not run here.
 */
export async function installDependencies({ isForeign }) {
  const state = async () => digest([...MANIFESTS, "node_modules/.package-lock.json"]);
  if ((await readFile(STAMP, "utf8").catch(() => "")) === (await state())) return;
  if (isForeign && !canRefuseGit()) {
    throw new BuildError("this npm would run the scripts of a dependency from git", "run `npm install --global npm@11`");
  }
  step("Installing the project's dependencies");
  npm(["install", ...(isForeign ? WITHOUT_SCRIPTS : [])], ".", "run `npm install` in the project to see why");
  await mkdir("node_modules", { recursive: true });
  await writeFile(STAMP, await state());
}

function canRefuseGit() {
  const { stdout } = spawnSync("npm", ["config", "get", "allow-git"], { shell: process.platform === "win32", encoding: "utf8" });
  // If there is no npm, installing says so.
  return stdout?.trim() !== "undefined";
}

/**
 * Installs the locked tools into the cache, once for each version of the lock file.
 * @returns {Promise<Toolchain>}
 */
export async function installToolchain() {
  const version = await digest(MANIFESTS.map((name) => join(here, name)));
  const folder = join(cache(), `javascript-${process.platform}-${process.arch}-${version.slice(0, 12)}`);
  if (!existsSync(folder)) {
    step(`Installing the build tools, once, into ${folder}`);
    await mkdir(cache(), { recursive: true, mode: 0o700 });
    const partial = await mkdtemp(`${folder}-`);
    try {
      await Promise.all(MANIFESTS.map((name) => copyFile(join(here, name), join(partial, name))));
      await writeFile(join(partial, "componentizer.mjs"), COMPONENTIZER);
      const help = "the first build needs an npm registry; check `npm ping`, and build again";
      npm(["ci", "--ignore-scripts", "--include=optional"], partial, help);
      // Another build may have finished first.
      await rename(partial, folder).catch((error) => existsSync(folder) || Promise.reject(error));
    } finally {
      await rm(partial, { recursive: true, force: true });
    }
  }
  const entry = pathToFileURL(join(folder, "componentizer.mjs"));
  return { folder: realpathSync(folder), require: createRequire(entry), componentizer: () => import(entry.href) };
}

function cache() {
  const { TOOLCELL_CACHE, XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  if (TOOLCELL_CACHE) return resolve(TOOLCELL_CACHE);
  if (process.platform === "darwin") return join(homedir(), "Library/Caches/toolcell");
  return join((process.platform === "win32" ? LOCALAPPDATA : XDG_CACHE_HOME) || join(homedir(), ".cache"), "toolcell");
}

/** @param {string[]} paths */
async function digest(paths) {
  const hash = createHash("sha256");
  for (const path of paths) hash.update(await readFile(path).catch(() => "")).update("\0");
  return hash.digest("hex");
}

/** @param {string[]} command @param {string} cwd @param {string} help */
function npm(command, cwd, help) {
  const flags = ["--no-audit", "--no-fund", "--loglevel=error"];
  // On Windows npm is a batch file, which only a shell can run.
  const shell = process.platform === "win32";
  const { status, error } = spawnSync("npm", [...command, ...flags], { cwd, shell, stdio: ["ignore", "ignore", 2] });
  if (error) {
    const install = process.platform === "darwin" ? "brew install node" : "sudo apt-get install npm";
    throw new BuildError(`cannot run npm: ${error.message}`, `run \`${install}\`, or see https://nodejs.org`);
  }
  if (status !== 0) throw new BuildError(`npm ${command[0]} failed`, help);
}
