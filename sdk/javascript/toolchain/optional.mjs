// The parts of the SDK that a component gets only if its code names them.

import { readFileSync } from "node:fs";
import { dirname, relative } from "node:path";
import { collationWeights } from "./collation.mjs";

/** @typedef {{ files: string[], plugins: import("./esbuild.mjs").Plugin[] }} Parts */

/** @type {[string, RegExp][]} Each part, and what in a bundle calls for it. */
const PARTS = [
  ["optional/buffer.ts", /(?<![\w$"'`])Buffer\b(?! \w)/],
  ["optional/immediate.ts", /\bsetImmediate\(/],
  ["optional/collation.ts", /\.localeCompare\b/],
  ["optional/normalize.ts", /\.normalize\(\s*(\)|["'`]NFK?[CD])/],
];
const ZOD_3 = /[\\/]zod[\\/](v3[\\/]types\.c?js|lib[\\/](index\.mjs|types\.js)|dist[\\/]\w+[\\/]v3[\\/]types\.js)$/;
const NEEDS_INTL = /\bIntl\.\w+|\.toLocale(Date|Time)?String\((?!\s*(["']en(-US)?["'])?\s*\))/;

/**
 * @param {string} bundled
 * @param {string[]} inputs The files of the project and its libraries.
 * @returns {Parts}
 */
export function optionalParts(bundled, inputs) {
  const files = PARTS.filter(([, pattern]) => pattern.test(bundled)).map(([file]) => file);
  const zod3 = /\bfallbacks\b/.test(bundled) && inputs.find((file) => ZOD_3.test(file));
  /** @param {import("./esbuild.mjs").Build} build */
  function setup(build) {
    build.onResolve({ filter: /^toolcell-build:collation$/ }, () => ({ path: "collation", namespace: "table" }));
    build.onLoad({ filter: /^/, namespace: "table" }, () => ({
      contents: `export default ${JSON.stringify(collationWeights())};`,
    }));
    // The converter uses the project's own copy of zod.
    build.onResolve({ filter: /^zod\/v3$/ }, ({ importer }) =>
      zod3 && dirname(importer).includes("zod-to-json-schema") ? { path: zod3 } : undefined,
    );
  }
  return { files: zod3 ? [...files, "optional/zod3.ts"] : files, plugins: [{ name: "optional", setup }] };
}

/** Whether any of these files asks where temporary files go. @param {string[]} inputs */
export function usesScratch(inputs) {
  return inputs.some((file) => /\b(tmpdir|mkdtemp(Sync)?)\b/.test(readFileSync(file, "utf8")));
}

/** It is no error, since the project may bring a polyfill or never run that line. @param {string[]} sources */
export function warnOfLocales(sources) {
  for (const file of sources) {
    const lines = readFileSync(file, "utf8").split("\n");
    const line = lines.findIndex((text) => NEEDS_INTL.test(text));
    if (line < 0) continue;
    console.error(
      "warning: this needs Intl, which the engine lacks, so it will throw" +
        `\n  --> ${relative(".", file)}:${line + 1}` +
        "\nhelp: use toISOString or toFixed, or a library that carries its own locales and time zones",
    );
  }
}
