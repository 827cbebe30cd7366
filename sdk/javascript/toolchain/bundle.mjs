// Joins the project, its libraries and the SDK into the one module that the engine runs.

import { existsSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join, resolve } from "node:path";
import { BuildError } from "./report.mjs";

/** @typedef {{ name?: string, version?: string, main?: string }} Project */

/**
 * @param {import("./install.mjs").Toolchain} toolchain
 * @param {string} sdk
 * @param {Project} project
 * @returns {Promise<string>}
 */
export async function bundle(toolchain, sdk, { name, version, main }) {
  const entry = (main ? [main] : ["src/index.ts", "src/index.js"]).find((path) => existsSync(path));
  if (!entry) {
    throw new BuildError(`there is no ${main ?? "src/index.ts or src/index.js"}`, "set `main` in package.json");
  }
  const own = (/** @type {string} */ file) => join(sdk, "src", file);
  const contents = `
    import ${JSON.stringify(own("globals.ts"))};
    import { provide } from ${JSON.stringify(own("capability.ts"))};
    import exported from ${JSON.stringify(resolve(entry))};
    export const { provider, resources, prompts, completions } = provide(exported, ${JSON.stringify({ name, version })});
  `;
  const [fs, process] = [own("fs.ts"), own("process.ts")];
  const building = toolchain.require("esbuild").build({
    stdin: { contents, resolveDir: resolve("."), sourcefile: "provider.js" },
    bundle: true,
    write: false,
    format: "esm",
    target: "es2023",
    // Libraries' builds for web workers ask for `fetch` and streams, and for neither Node nor a DOM.
    platform: "browser",
    conditions: ["worker", "module"],
    alias: { toolcell: own("index.ts"), "node:fs/promises": fs, "fs/promises": fs, "node:process": process, process },
    external: ["wasi:*", "toolcell:*"],
    logLevel: "silent",
  });
  const { outputFiles, warnings } = await building.catch((/** @type {{ errors?: Message[] }} */ error) => {
    throw error.errors ? explain(error.errors) : error;
  });
  for (const warning of warnings) console.error(`warning: ${located(warning)}`);
  return spellOutProperties(toolchain, outputFiles[0].text);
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

/** @typedef {{ text: string, location: { file: string, line: number, column: number } | null }} Message */

/** @param {Message} message */
function located({ text, location }) {
  return location ? `${text}\n  --> ${location.file}:${location.line}:${location.column + 1}` : text;
}

/** @param {Message[]} errors */
function explain(errors) {
  const missing = errors.map(({ text }) => /^Could not resolve "([^./].*?)"/.exec(text)?.[1]).find(Boolean);
  let help = "correct it and build again";
  if (missing && isBuiltin(missing)) {
    help = "of Node's modules, a tool has only node:fs/promises and node:process; use a library that runs in browsers";
  } else if (missing) {
    help = `run \`npm install ${missing.split("/", missing.startsWith("@") ? 2 : 1).join("/")}\``;
  } else if (errors.some(({ location }) => location?.file === "provider.js")) {
    help = "end the main file with `export default capability({ description, tools })`";
  }
  return new BuildError(errors.map(located).join("\nerror: "), help);
}
