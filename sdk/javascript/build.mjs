// Builds the project in the working directory into component.wasm.

import { cp, mkdir, mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { bundle } from "./toolchain/bundle.mjs";
import { installDependencies, installToolchain } from "./toolchain/install.mjs";
import { BuildError, runCommand, step } from "./toolchain/report.mjs";

const sdk = dirname(fileURLToPath(import.meta.url));
/** Stack traces give lines of this file. */
const BUNDLE = "node_modules/.cache/toolcell/bundle.js";

/** @returns {Promise<import("./toolchain/bundle.mjs").Project>} */
async function readProject() {
  try {
    return JSON.parse((await readFile("package.json", "utf8")).trimStart());
  } catch (error) {
    throw new BuildError(`cannot read package.json: ${error}`, "`toolcell new NAME --lang typescript` makes a project");
  }
}

/**
 * Runs the bundle's top level in StarlingMonkey, and wraps a snapshot of the engine as a component.
 * @param {import("./toolchain/install.mjs").Toolchain} toolchain
 * @param {string} source
 * @returns {Promise<Uint8Array>}
 */
async function componentize(toolchain, source) {
  const { componentize, setPreopens } = await toolchain.componentizer();
  const witPath = await mkdtemp(join(tmpdir(), "toolcell-wit-"));
  try {
    for (const [from, to] of /** @type {const} */ ([
      ["world/guest.wit", "guest.wit"],
      ["world/wasi.wit", "deps/wasi.wit"],
      ["wit/capability.wit", "deps/toolcell/capability.wit"],
      ["wit/extensions.wit", "deps/toolcell/extensions.wit"],
      ["wit/deps/keyvalue.wit", "deps/keyvalue.wit"],
    ])) {
      await cp(join(sdk, from), join(witPath, to), { dereference: true });
    }
    // The part of componentize-js that reads WIT is itself a component, and sees no folder unless given one.
    setPreopens({ "/wit": witPath });
    const options = { sourceName: "bundle.js", witPath: "/wit", worldName: "guest", disableFeatures: ["fetch-event"] };
    return (await componentize(source, options)).component;
  } catch (error) {
    throw new BuildError(
      error instanceof Error ? error.message : String(error),
      "top-level code runs at build time, with no files, network, store, caller or random keys; " +
        `line numbers are those of ${BUNDLE}`,
    );
  } finally {
    await rm(witPath, { recursive: true, force: true });
  }
}

/** A server that watches the file never sees half of it. @param {Uint8Array} component */
async function publish(component) {
  const partial = `.component.wasm.${process.pid}`;
  try {
    await writeFile(partial, component);
    await rename(partial, "component.wasm");
  } finally {
    await rm(partial, { force: true });
  }
}

await runCommand(async () => {
  const project = await readProject();
  await installDependencies({ isForeign: Boolean(project.toolcell?.server) });
  const toolchain = await installToolchain();
  step("Bundling");
  const source = await bundle(toolchain, sdk, project);
  await mkdir(dirname(BUNDLE), { recursive: true });
  await writeFile(BUNDLE, source);
  step("Making the component");
  await publish(await componentize(toolchain, source));
});
