// Joins the project, its libraries and the SDK into the one module that the engine runs.

import { existsSync } from "node:fs";
import { join, relative, resolve, sep } from "node:path";
import { runEsbuild, warn } from "./esbuild.mjs";
import { nodeModules } from "./modules.mjs";
import { optionalParts, usesScratch, warnOfLocales } from "./optional.mjs";
import { BuildError } from "./report.mjs";
import { refuseEscapes, serverEntry } from "./server.mjs";

/** @typedef {{ name?: string, version?: string, main?: string, toolcell?: Partial<Settings> }} Project */
/** @typedef {import("./server.mjs").Settings} Settings */

/**
 * @typedef {object} Entry What the component is made from.
 * @property {(facts: object) => string} source The module that exports its interfaces, given facts for the manifest.
 * @property {import("./esbuild.mjs").Plugin[]} plugins
 * @property {string[]} inputs Files that were bundled beforehand.
 */

/**
 * @param {import("./install.mjs").Toolchain} toolchain
 * @param {string} sdk
 * @param {Project} project
 * @returns {Promise<string>}
 */
export async function bundle(toolchain, sdk, project) {
  const { name, version, toolcell: { server, ...settings } = {} } = project;
  const entry = server ? await serverEntry(toolchain, sdk, { server, ...settings }) : toolsEntry(sdk, project);
  const run = (/** @type {import("./optional.mjs").Parts} */ { files, plugins }, /** @type {object} */ facts) => {
    const imports = ["src/globals.ts", ...files].map((file) => `import ${JSON.stringify(join(sdk, file))};\n`);
    const standIns = nodeModules(toolchain, sdk, { isServer: Boolean(server), unused: settings.unused });
    return runEsbuild(toolchain, {
      stdin: { contents: imports.join("") + entry.source(facts), resolveDir: resolve("."), sourcefile: "provider.js" },
      alias: { toolcell: join(sdk, "src/index.ts") },
      external: ["wasi:*", "toolcell:*"],
      // esbuild would fix it as "development".
      define: server ? { "process.env.NODE_ENV": "process.env.NODE_ENV" } : {},
      plugins: [...plugins, ...entry.plugins, standIns],
    });
  };

  // A first bundle shows which optional parts the project uses, so that it pays for no others.
  const first = await run({ files: [], plugins: [] }, {});
  if (server) refuseEscapes(first.imports);
  const inputs = [...entry.inputs, ...first.inputs];
  const written = inputs.filter((file) => ![sdk, toolchain.folder].some((own) => file.startsWith(join(own, "/"))));
  const scratch = usesScratch(written) || undefined;
  const { text, warnings } = await run(optionalParts(first.text, written), { name, version, scratch });
  warn(warnings);
  if (!server) warnOfLocales(written.filter((file) => !file.includes("node_modules")));
  // The bundle names its files, and the path of the cache would give away the author's user name.
  const cache = relative(".", toolchain.folder).split(sep).join("/");
  return spellOutProperties(toolchain, text.replaceAll(`${cache}/`, "toolchain/"));
}

/** @param {string} sdk @param {Project} project @returns {Entry} */
function toolsEntry(sdk, { main }) {
  const file = (main ? [main] : ["src/index.ts", "src/index.js"]).find((path) => existsSync(path));
  if (!file) {
    throw new BuildError(`there is no ${main ?? "src/index.ts or src/index.js"}`, "set `main` in package.json");
  }
  const source = (/** @type {object} */ facts) => `
    import { provide } from ${JSON.stringify(join(sdk, "src/capability.ts"))};
    import exported from ${JSON.stringify(resolve(file))};
    export const { provider, resources, prompts, completions } = provide(exported, ${JSON.stringify(facts)});
  `;
  return { source, plugins: [], inputs: [] };
}

/**
 * The engine has no Unicode tables, so `\p{…}` in a regular expression literal becomes a list of ranges.
 * @param {import("./install.mjs").Toolchain} toolchain
 * @param {string} source
 */
function spellOutProperties({ require }, source) {
  const property = /\\[pP]\{/;
  if (!property.test(source)) return source;
  let rewritten = "";
  let done = 0;
  /** @param {{ start: number, end: number, value?: { pattern?: string, flags: string } }} token */
  const onToken = ({ start, end, value }) => {
    if (!value?.pattern || !/[uv]/.test(value.flags) || !property.test(value.pattern)) return;
    const pattern = require("regexpu-core")(value.pattern, value.flags, { unicodePropertyEscapes: "transform" });
    rewritten += `${source.slice(done, start)}/${pattern}/${value.flags}`;
    done = end;
  };
  require("acorn").parse(source, { ecmaVersion: "latest", sourceType: "module", onToken });
  return rewritten + source.slice(done);
}
