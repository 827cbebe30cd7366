// The granted folders, and which of them a path is in.

import { type Descriptor, getDirectories } from "wasi:filesystem/preopens@0.2.10";

/** A granted folder. */
export interface Folder {
  /** Where `fs` finds it. */
  path: string;
  /** Whether this call may write there. */
  writable: boolean;
}

let opened: [Descriptor, string][] | undefined;
const mounts = () => (opened ??= getDirectories());

/** The folders that the policy grants, in its order. */
export function folders(): Folder[] {
  return mounts().flatMap(([folder, path]) => {
    const { read, mutateDirectory = false } = folder.getFlags();
    return read ? [{ path, writable: mutateDirectory }] : [];
  });
}

/** The names along a path. The working directory is `/`. */
export function steps(path: string): string[] {
  const names = [];
  for (const name of path.split("/")) {
    if (name === "..") names.pop();
    else if (name !== "" && name !== ".") names.push(name);
  }
  return names;
}

/** The deepest folder that holds a path, and the rest of the path. The host's empty `/` holds all others. */
export function locate(path: string): [Descriptor, string] {
  const names = steps(path);
  let best: { folder: Descriptor; depth: number } | undefined;
  for (const [folder, at] of mounts()) {
    const prefix = steps(at);
    const holds = prefix.every((name, index) => name === names[index]);
    if (holds && (!best || prefix.length > best.depth)) best = { folder, depth: prefix.length };
  }
  if (!best) throw Object.assign(new Error("no folder holds the path"), { payload: "access" });
  return [best.folder, names.slice(best.depth).join("/") || "."];
}
