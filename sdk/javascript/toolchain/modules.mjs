// Resolves Node's modules to their stand-ins.

import { readFileSync } from "node:fs";
import { join } from "node:path";

/** A file of the SDK, or a library that is installed with the build tools. */
const STAND_INS = new Map(
  Object.entries({
    assert: "library:unenv/node/assert",
    buffer: "node/buffer.ts",
    crypto: "node/crypto.ts",
    events: "node/events.ts",
    fs: "node/fs/index.ts",
    "fs/promises": "node/fs/promises.ts",
    module: "node/module.ts",
    os: "node/os.ts",
    path: "node/path.ts",
    "path/posix": "node/path.ts",
    process: "src/process.ts",
    querystring: "library:unenv/node/querystring",
    stream: "node/stream.ts",
    "stream/promises": "node/stream-promises.ts",
    string_decoder: "node/string-decoder.ts",
    "timers/promises": "node/timers-promises.ts",
    url: "library:unenv/node/url",
    util: "node/util.ts",
  }),
);

/** Marks a resolution that a plugin asked for, so that it does not answer its own question. */
export const NESTED = Symbol("nested");

/** `node:fs`, `fs` and, as libraries write it to get npm's package, `fs/`. @param {string} path */
const bare = (path) => path.replace(/^node:|\/$/g, "");

/** @param {string} path */
export const hasStandIn = (path) => STAND_INS.has(bare(path));

/** @param {string} path @param {string[]} unused */
export const isUnused = (path, unused) => unused.some((name) => `${bare(path)}/`.startsWith(`${bare(name)}/`));

/**
 * @param {import("./install.mjs").Toolchain} toolchain
 * @param {string} sdk
 * @param {{ isServer: boolean, unused?: string[] }} project
 * @returns {import("./esbuild.mjs").Plugin}
 */
export function nodeModules(toolchain, sdk, { isServer, unused = [] }) {
  /** The module as `import` sees it, which always has a default export. @param {string} name */
  function facade(name) {
    const standIn = name === "process" && isServer ? "server/process.ts" : (STAND_INS.get(name) ?? "");
    const isLibrary = standIn.startsWith("library:");
    const from = JSON.stringify(isLibrary ? standIn : join(sdk, standIn));
    const hasDefault = isLibrary || /^export default/m.test(readFileSync(join(sdk, standIn), "utf8"));
    const made = `import * as all from ${from}; export default /* @__PURE__ */ Object.assign({}, all);`;
    return `export * from ${from}; ${hasDefault ? `export { default } from ${from};` : made}`;
  }

  return {
    name: "node-modules",
    setup(build) {
      build.onResolve({ filter: /^library:/ }, ({ path, kind }) =>
        build.resolve(path.slice("library:".length), { kind, resolveDir: toolchain.folder, pluginData: NESTED }),
      );
      build.onResolve({ filter: /^facade:/ }, ({ path }) => ({
        path: path.slice("facade:".length),
        namespace: "node",
      }));
      build.onResolve({ filter: /^[^./]/ }, async ({ path, kind, importer, resolveDir, pluginData }) => {
        if (pluginData === NESTED) return undefined;
        const isOurs = [sdk, toolchain.folder].some((folder) => importer.startsWith(join(folder, "/")));
        if (!isOurs && isUnused(path, unused)) return { path, namespace: "unused" };
        if (!hasStandIn(path)) return undefined;
        // A library for browsers may bring a package of that name, or ask for an empty module.
        if (!isOurs && !isServer && !/^node:|^process$|^fs\/promises$/.test(path)) {
          const { errors } = await build.resolve(path, { kind, importer, resolveDir, pluginData: NESTED });
          if (errors.length === 0) return undefined;
        }
        return { path: bare(path), namespace: kind === "require-call" ? "required" : "node" };
      });
      build.onLoad({ filter: /^/, namespace: "node" }, ({ path }) => ({ contents: facade(path), resolveDir: sdk }));
      build.onLoad({ filter: /^/, namespace: "required" }, ({ path }) => ({
        contents: `module.exports = require("facade:${path}").default;`,
      }));
      build.onLoad({ filter: /^/, namespace: "unused" }, ({ path }) => ({
        contents: `module.exports = require("./node/unused.ts").unused(${JSON.stringify(path)});`,
        resolveDir: sdk,
      }));
    },
  };
}
