// Bundles a whole MCP server, unchanged, into a function that each call runs from its start.

import { existsSync, lstatSync, readFileSync, readdirSync, realpathSync, statSync } from "node:fs";
import { dirname, extname, join, posix, relative, resolve, sep } from "node:path";
import { runEsbuild, warn } from "./esbuild.mjs";
import { NESTED, hasStandIn, isUnused } from "./modules.mjs";
import { warnOfLocales } from "./optional.mjs";
import { BuildError } from "./report.mjs";
import { findState } from "./state.mjs";

/**
 * @typedef {object} Settings The `toolcell` key of the project's package.json.
 * @property {string} server The server's main file.
 * @property {string[]} [args]
 * @property {string[]} [folders]
 * @property {string[]} [secrets]
 * @property {Record<string, string>} [placeholders]
 * @property {string[]} [embed]
 * @property {string[]} [omit]
 * @property {string[]} [unused]
 * @property {string[]} [caches]
 */

const KEYS = ["server", "args", "folders", "secrets", "placeholders", "embed", "omit", "unused", "caches"];
/** Where the server's package seems to be. */
const GUEST_ROOT = "/server";
/** Libraries that read no variables as they load, and so can be in the snapshot. */
const PRELOADED = /^(@modelcontextprotocol\/(sdk|server|core)|zod|zod-to-json-schema|ajv|ajv-formats)(\/|$)/;
const EXPORTS_MCP_SERVER = /^@modelcontextprotocol\/(server|sdk\/server\/mcp\.js)$/;
const PER_FILE = /\bimport\.meta\b|\b__(dir|file)name\b|\brequire\.main\b/;

/** The folder of a file's package, past any package.json that only sets `type`. @param {string} file */
export function packageRoot(file) {
  for (let folder = dirname(file); folder !== dirname(folder); folder = dirname(folder)) {
    const manifest = join(folder, "package.json");
    if (existsSync(manifest) && /"(name|dependencies)"/.test(readFileSync(manifest, "utf8"))) return folder;
  }
  return dirname(file);
}

/**
 * The server's own files as one module, without its libraries. It is for reading, and never runs.
 * @param {import("./install.mjs").Toolchain} toolchain
 * @param {string} main
 */
export function ownSource(toolchain, main) {
  return runEsbuild(toolchain, { entryPoints: [main], packages: "external", platform: "node", treeShaking: false });
}

/**
 * @param {import("./install.mjs").Toolchain} toolchain
 * @param {string} sdk
 * @param {Settings} settings
 * @returns {Promise<import("./bundle.mjs").Entry>}
 */
export async function serverEntry(toolchain, sdk, settings) {
  const unknown = Object.keys(settings).find((key) => !KEYS.includes(key));
  if (unknown) throw new BuildError(`unknown key \`toolcell.${unknown}\` in package.json`, `use ${KEYS.join(", ")}`);
  const { server, embed = [], unused = [], caches = [], ...forGuest } = settings;
  if (!existsSync(server)) throw new BuildError(`there is no ${server}`, "correct `toolcell.server` in package.json");
  const main = realpathSync(server);
  const root = packageRoot(main);
  const guestPath = (/** @type {string} */ file) => posix.join(GUEST_ROOT, ...relative(root, file).split(sep));

  /** @type {Preloads} */
  const preloads = { files: [], required: new Set(), toWarm: new Set() };
  const { text, warnings, inputs, imports } = await runEsbuild(toolchain, {
    entryPoints: [main],
    nodePaths: [resolve("node_modules")],
    define: { "process.env.NODE_ENV": "process.env.NODE_ENV" },
    plugins: [leaveOut(preloads, unused), locateFiles(toolchain, main, guestPath)],
  });
  refuseEscapes(imports);
  refuseOutsiders(imports, root);
  warn(warnings);
  const own = await ownSource(toolchain, main);
  warnOfLocales(own.inputs);

  const files = [...(existsSync(join(root, "package.json")) ? ["package.json"] : []), ...embed];
  const embedded = files.flatMap((name) => filesAt(join(root, name)));
  const described = {
    ...forGuest,
    main: guestPath(main),
    embedded: Object.fromEntries(embedded.map((file) => [guestPath(file), readFileSync(file, "base64")])),
    keepsState: findState(toolchain, own.text).filter((name) => !caches.includes(name)),
  };
  const wrapped = asFunction(toolchain, text, [...preloads.required]);
  const source = (/** @type {object} */ facts) => `
    import { serve } from ${JSON.stringify(join(sdk, "server/provide.ts"))};
    import { warm } from ${JSON.stringify(join(sdk, "server/warm.ts"))};
    import start from "server:main";
    ${[...preloads.toWarm].map((id, n) => `import * as sdk${n} from "${id}"; await warm(sdk${n});`).join("\n")}
    const settings = ${JSON.stringify(described)};
    export const { provider, resources, prompts, completions } = serve(start, settings, ${JSON.stringify(facts)});
  `;
  /** @param {import("./esbuild.mjs").Build} build */
  function setup(build) {
    build.onResolve({ filter: /^server:main$/ }, () => ({ path: "main", namespace: "server" }));
    build.onLoad({ filter: /^/, namespace: "server" }, () => ({ contents: wrapped, resolveDir: resolve(".") }));
    build.onResolve({ filter: /^preloaded:/ }, ({ path }) => ({ path: preloads.files[Number(path.split(":")[1])] }));
    // The variant for browsers refuses to use stdio.
    build.onResolve({ filter: /^@modelcontextprotocol\/server\/_shims$/ }, async ({ path, pluginData, ...from }) => {
      if (pluginData === NESTED) return undefined;
      const found = await build.resolve(path, { kind: from.kind, resolveDir: from.resolveDir, pluginData: NESTED });
      return { path: found.path.replace("shimsBrowser", "shimsNode") };
    });
  }
  return { source, plugins: [{ name: "server", setup }], inputs };
}

/**
 * A package could otherwise have one of the builder's files, such as a JSON file of credentials, built into it.
 * @param {[string, string][]} imports
 */
export function refuseEscapes(imports) {
  const isInstalled = (/** @type {string} */ file) => file.split(sep).includes("node_modules");
  const [importer, file] = imports.find(([from, to]) => isInstalled(from) && !isInstalled(to)) ?? [];
  if (!file) return;
  throw new BuildError(`${importer} imports ${file}, which is in no installed package`, "do not trust that package");
}

/**
 * The same for a server in a folder: it gets its own files, but for hidden ones, and installed packages.
 * @param {[string, string][]} imports
 * @param {string} root
 */
function refuseOutsiders(imports, root) {
  for (const [importer, file] of imports.filter(([, to]) => existsSync(to) && !to.split(sep).includes("node_modules"))) {
    if (relative(root, realpathSync(file)).split(sep).some((name) => name.startsWith("."))) {
      throw new BuildError(`${importer} imports ${file}, which is hidden or outside the server's package`, "copy it there, if that is meant");
    }
  }
}

/** @param {string} path @returns {string[]} */
function filesAt(path) {
  if (!existsSync(path)) throw new BuildError(`there is no ${path}`, "correct `toolcell.embed` in package.json");
  if (lstatSync(path).isSymbolicLink()) throw new BuildError(`${path} is a link`, "embed the file itself");
  if (!statSync(path).isDirectory()) return [path];
  // Hidden files, such as .env, are where secrets are kept.
  return readdirSync(path).flatMap((name) => (name.startsWith(".") ? [] : filesAt(join(path, name))));
}

/** @typedef {{ files: string[], required: Set<string>, toWarm: Set<string> }} Preloads */

/**
 * Leaves out what goes into the snapshot, and notes it.
 * @param {Preloads} preloads
 * @param {string[]} unused
 * @returns {import("./esbuild.mjs").Plugin}
 */
function leaveOut({ files, required, toWarm }, unused) {
  return {
    name: "leave-out",
    setup(build) {
      build.onResolve({ filter: /^[^./]/ }, async ({ path, kind, importer, resolveDir, pluginData }) => {
        if (pluginData === NESTED || kind === "entry-point") return undefined;
        let id = path;
        if (!hasStandIn(path) && !isUnused(path, unused)) {
          if (!PRELOADED.test(path)) return undefined;
          const found = await build.resolve(path, { kind, importer, resolveDir, pluginData: NESTED });
          if (found.errors.length > 0) return undefined;
          if (!files.includes(found.path)) files.push(found.path);
          id = `preloaded:${files.indexOf(found.path)}`;
          if (EXPORTS_MCP_SERVER.test(path)) toWarm.add(id);
        }
        if (kind === "require-call") required.add(id);
        return { path: id, external: true };
      });
    },
  };
}

/**
 * Tells each file where it is, and the main one that it is the program.
 * @param {import("./install.mjs").Toolchain} toolchain
 * @param {string} main
 * @param {(file: string) => string} guestPath
 * @returns {import("./esbuild.mjs").Plugin}
 */
function locateFiles(toolchain, main, guestPath) {
  return {
    name: "locate-files",
    setup(build) {
      build.onLoad({ filter: /\.[cm]?[jt]s$/, namespace: "file" }, async ({ path }) => {
        const source = readFileSync(path, "utf8");
        if (!PER_FILE.test(source)) return undefined;
        const file = guestPath(path);
        const [filename, folder] = [JSON.stringify(file), JSON.stringify(posix.dirname(file))];
        const define = {
          __filename: filename,
          __dirname: folder,
          "import.meta.filename": filename,
          "import.meta.dirname": folder,
          "import.meta.url": JSON.stringify(`file://${encodeURI(file)}`),
          "import.meta.main": String(path === main),
          "require.main": path === main ? "module" : "undefined",
        };
        const loader = extname(path).endsWith("ts") ? "ts" : "js";
        const { code } = await toolchain.require("esbuild").transform(source, { define, loader, sourcefile: path });
        return { contents: code };
      });
    },
  };
}

/** @typedef {{ type: string, start: number, end: number, declaration?: Statement }} Statement */

/**
 * Keeps a module's imports on top, and moves the rest into an async function, its default export.
 * @param {import("./install.mjs").Toolchain} toolchain
 * @param {string} source
 * @param {string[]} required What the module loads by `require`.
 */
function asFunction(toolchain, source, required) {
  /** @type {{ body: Statement[] }} */
  const { body } = toolchain.require("acorn").parse(source, { ecmaVersion: "latest", sourceType: "module" });
  // A CommonJS program is started by the expression of its default export.
  const statements = body.map((node) => (node.type === "ExportDefaultDeclaration" && node.declaration) || node);
  const text = (/** @type {(type: string) => boolean} */ wanted) =>
    statements.flatMap(({ type, start, end }) => (wanted(type) ? [source.slice(start, end)] : [])).join("\n");
  const table = required.map((id) => `[${JSON.stringify(id)}, require(${JSON.stringify(id)})]`);
  return `
    ${text((type) => type === "ImportDeclaration")}
    import { notBundled as toolcellNotBundled } from "node:module";
    const toolcellRequired = new Map([${table.join(", ")}]);
    export default async function () {
      const require = (id) => {
        if (!toolcellRequired.has(id)) throw toolcellNotBundled(id);
        return toolcellRequired.get(id);
      };
      ${text((type) => !/^(Import|Export)\w*Declaration$/.test(type))}
    }
  `;
}
