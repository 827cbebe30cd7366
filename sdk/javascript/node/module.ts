// `node:module`, as far as a program uses it to read its own package.json.

import { dirname, resolve } from "node:path";
import { embedded, pathOf } from "./fs/paths.ts";

export function notBundled(id: string): Error {
  const message = `Cannot find module '${id}': a component has only what the build could see imported`;
  return Object.assign(new Error(message), { code: "MODULE_NOT_FOUND" });
}

export function createRequire(from: string | URL): (id: string) => unknown {
  const folder = dirname(pathOf(String(from).startsWith("file:") ? new URL(from) : from));
  return (id) => {
    const json = /^[./].*\.json$/.test(id) && embedded.get(resolve(folder, id));
    if (!json) throw notBundled(id);
    return JSON.parse(json.toString()) as unknown;
  };
}
