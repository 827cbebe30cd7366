// Makes the project in the working directory around an MCP server, without running any of it:
// node wrap.mjs PATH | npm:PACKAGE[@VERSION] [ARGUMENTS...]

import { existsSync, readFileSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { basename, join, relative, resolve, sep } from "node:path";
import { readArguments, readVariables } from "./toolchain/grants.mjs";
import { installDependencies, installToolchain } from "./toolchain/install.mjs";
import { BuildError, runCommand } from "./toolchain/report.mjs";
import { ownSource, packageRoot } from "./toolchain/server.mjs";
import { findState } from "./toolchain/state.mjs";

/**
 * @typedef {object} Manifest
 * @property {string} [version]
 * @property {string} [main]
 * @property {string | Record<string, string>} [bin]
 * @property {Record<string, string>} [dependencies]
 */

const NPM_SPEC = /^npm:((?:@[\w.~-]+\/)?[\w.~-]+)(?:@([^:/]+))?$/;
const NPM_SETTINGS = "ignore-scripts=true\nomit-lockfile-registry-resolved=true\n";

/** @param {string} folder @returns {Manifest} */
function manifestOf(folder) {
  const file = join(folder, "package.json");
  try {
    return existsSync(file) ? JSON.parse(readFileSync(file, "utf8").trimStart()) : {};
  } catch (error) {
    throw new BuildError(`cannot read ${file}: ${error}`, "correct it and try again");
  }
}

/** @param {object} fields */
function writeManifest(fields) {
  const manifest = { name: basename(resolve(".")), version: "0.1.0", private: true, ...fields };
  writeFileSync("package.json", `${JSON.stringify(manifest, null, 2)}\n`);
}

/** A package's program, or its TypeScript source if it has not been built. @param {string} folder */
function mainFile(folder) {
  const { bin = [], main = "index.js" } = manifestOf(folder);
  const programs = [...new Set(typeof bin === "string" ? [bin] : Object.values(bin))];
  if (programs.length > 1) {
    throw new BuildError(`the package has several programs: ${programs.join(", ")}`, "give --from the path of one");
  }
  const built = programs[0] ?? main;
  if (built.split(/[\\/]/).includes("..")) {
    throw new BuildError(`the package's program, ${built}, is outside it`, "give --from the server's main file");
  }
  const source = built.replace(/^(\.\/)?(dist|build|lib|out)\//, "").replace(/js$/, "ts");
  const found = [built, join("src", source), source].map((file) => join(folder, file)).find((file) => existsSync(file));
  if (!found) throw new BuildError(`there is no ${join(folder, built)}`, "give --from the server's main file");
  return found;
}

/** @param {string} spec */
async function installPackage(spec) {
  const [, name, range = "latest"] = NPM_SPEC.exec(spec) ?? [];
  if (!name) throw new BuildError(`${spec} does not name a package`, "write npm:PACKAGE or npm:PACKAGE@VERSION");
  writeManifest({ dependencies: { [name]: range } });
  await installDependencies({ isForeign: true });
  const folder = join("node_modules", name);
  const { version } = manifestOf(folder);
  return { main: mainFile(folder), version, dependencies: { [name]: version } };
}

/** The source stays where it is, and the project gets its own copy of the libraries. @param {string} path */
function referTo(path) {
  if (!existsSync(path)) throw new BuildError(`there is no ${path}`, "give --from a server's folder or main file");
  const main = realpathSync(statSync(path).isDirectory() ? mainFile(path) : path);
  const { version, dependencies = {} } = manifestOf(packageRoot(main));
  // Those that are folders are found from the source, as they are under Node.
  const published = Object.entries(dependencies).filter(([, range]) => !/^(file:|link:|workspace:|[./])/.test(range));
  return { main, version, dependencies: Object.fromEntries(published) };
}

await runCommand(async () => {
  const [source = "", ...typed] = process.argv.slice(2);
  writeFileSync(".npmrc", NPM_SETTINGS);
  const {
    main,
    version = "0.1.0",
    dependencies,
  } = source.startsWith("npm:") ? await installPackage(source) : referTo(source);
  const toolchain = await installToolchain();
  const { text } = await ownSource(toolchain, resolve(main));
  const { args, folders, moved } = readArguments(typed);
  const variables = readVariables(text);
  const secrets = [...new Set([...moved, ...variables.secret])];
  const server = relative(".", main).split(sep).join("/");
  writeManifest({ version, dependencies, toolcell: { server, args, folders, secrets } });
  await installDependencies({ isForeign: true });

  const say = console.error;
  say(`The server's main file is ${server}, and its settings are under "toolcell" in package.json.`);
  say("It can reach nothing until policy.toml grants it.");
  for (const folder of folders) say(`  Grant the folder ${folder}, which its arguments name, under [[files]].`);
  if (/["'](node:)?fs(\/promises)?["']/.test(text)) {
    say("  It uses files. Grant their folder under [[files]]; it cannot keep any beside its own code.");
  }
  if (/\btmpdir\b/.test(text)) say("  Its /tmp is new and empty in each call, unless you grant a folder at that path.");
  if (/\bfetch\b|["']https:\/\//.test(text)) say("  It seems to make requests. Grant each URL under [[network]].");
  for (const name of moved) say(`  An argument looked like a secret, so it was not saved: it now comes from ${name}.`);
  if (secrets.length > 0) say(`  Set these secrets, which \`toolcell add\` asks for: ${secrets.join(", ")}.`);
  if (variables.plain.length > 0)
    say(`  Set under [env] those of its variables that you need: ${variables.plain.join(", ")}.`);
  const state = findState(toolchain, text);
  if (state.length > 0) {
    say(`warning: this server keeps state in memory between calls: ${state.join(", ")}.`);
    say("A component starts afresh in every call, so it would forget that and give wrong answers.");
    say(`help: run it as a process, by \`toolcell add ${source.startsWith("npm:") ? source : "npm:PACKAGE"}\``);
  }
});
