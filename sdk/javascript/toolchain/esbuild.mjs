// Runs esbuild for the engine, and turns its errors into advice.

import { existsSync } from "node:fs";
import { isBuiltin } from "node:module";
import { resolve } from "node:path";
import { BuildError } from "./report.mjs";

/**
 * @typedef {{ text: string, location: { file: string, line: number, column: number } | null }} Message
 * @typedef {{ path: string, importer: string, kind: string, resolveDir: string, pluginData?: unknown }} Import
 * @typedef {{ filter: RegExp, namespace?: string }} Filter
 * @typedef {object} Build The part of esbuild's interface for plugins that is used here.
 * @property {(filter: Filter, resolve: (imported: Import) => object | undefined) => void} onResolve
 * @property {(filter: Filter, load: (file: { path: string }) => object | undefined) => void} onLoad
 * @property {(path: string, options: Partial<Import>) => Promise<{ path: string, errors: Message[] }>} resolve
 * @typedef {{ name: string, setup: (build: Build) => void }} Plugin
 */

/**
 * @typedef {object} Bundle
 * @property {string} text
 * @property {Message[]} warnings
 * @property {string[]} inputs The files that add code to it.
 * @property {[string, string][]} imports Each file, with each file that it imports.
 */

const OF_NODE =
  "a component has only part of Node (see the SDK's page), and cannot start programs or open sockets. Use " +
  '`fetch`, or a library that runs in browsers. If that code never runs, add `"toolcell": { "unused": ["NAME"] }` ' +
  "to package.json, with the module or the library that imports it. A server that needs it can run as a process, " +
  "by `toolcell add npm:PACKAGE`";

/**
 * @param {import("./install.mjs").Toolchain} toolchain
 * @param {object} options
 * @returns {Promise<Bundle>}
 */
export async function runEsbuild(toolchain, options) {
  const building = toolchain.require("esbuild").build({
    bundle: true,
    write: false,
    metafile: true,
    format: "esm",
    target: "es2023",
    // Libraries' builds for web workers ask for `fetch` and streams, and for neither Node nor a DOM.
    platform: "browser",
    conditions: ["worker", "module"],
    logLevel: "silent",
    ...options,
  });
  const { outputFiles, warnings, metafile } = await building.catch((/** @type {{ errors?: Message[] }} */ error) => {
    throw error.errors ? explain(error.errors) : error;
  });
  const used = Object.entries(Object.values(metafile.outputs)[0].inputs).filter(([, input]) => input.bytesInOutput > 0);
  const inputs = used.map(([file]) => resolve(file)).filter((file) => existsSync(file));
  /** @type {[string, { imports: { path: string, external?: boolean }[] }][]} */
  const read = Object.entries(metafile.inputs);
  const imports = read.flatMap(([from, input]) =>
    input.imports
      .filter(({ path, external }) => !external && existsSync(path))
      .map(({ path }) => /** @type {[string, string]} */ ([resolve(from), resolve(path)])),
  );
  return { text: outputFiles[0].text, warnings, inputs, imports };
}

/** @param {Message[]} warnings */
export function warn(warnings) {
  for (const warning of warnings) console.error(`warning: ${located(warning)}`);
}

/** @param {Message} message */
function located({ text, location }) {
  return location ? `${text}\n  --> ${location.file}:${location.line}:${location.column + 1}` : text;
}

/** @param {Message[]} errors */
function explain(errors) {
  const missing = errors.map(({ text }) => /^Could not resolve "([^./].*?)"/.exec(text)?.[1]).find(Boolean);
  let help = "correct it and build again";
  if (missing ? isBuiltin(missing) : errors.some(({ text }) => text.startsWith('No matching export in "node:'))) {
    help = OF_NODE;
  } else if (missing) {
    help = `run \`npm install ${missing.split("/", missing.startsWith("@") ? 2 : 1).join("/")}\``;
  } else if (errors.some(({ text }) => text.includes('".node" files'))) {
    help = "a component cannot load a native add-on; a server that needs one can run by `toolcell add npm:PACKAGE`";
  } else if (errors.some(({ location }) => location?.file === "provider.js")) {
    help = "end the main file with `export default capability({ description, tools })`";
  }
  return new BuildError(errors.map(located).join("\nerror: "), help);
}
