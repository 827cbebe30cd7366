// Paths, and the files and folders that are not the host's.

import type { Stat } from "wasi:filesystem/preopens@0.2.10";
import { child, stat, wasiError } from "../../src/files.ts";
import { locate, steps } from "../../src/mounts.ts";

export type PathLike = string | URL | Buffer;

const MOST_LINKS = 40;

/** The files that the build put into the component, by absolute path. */
export const embedded = new Map<string, Buffer>();
/** Folders that seem to exist and be empty. A server gets them while it is described, which is without grants. */
export const emptyFolders: string[] = [];

export const absolute = (path: string): string => `/${steps(path).join("/")}`;

export function pathOf(path: PathLike): string {
  if (path instanceof URL && path.protocol === "file:") return decodeURIComponent(path.pathname);
  if (typeof path === "string" || path instanceof Uint8Array) return path.toString();
  throw new TypeError("the path must be a string, a Buffer or a file: URL");
}

/** The status of a path that is not the host's. */
export function ownStat(path: string): Stat | undefined {
  if (path === "") throw wasiError("no-entry");
  const at = absolute(path);
  const file = embedded.get(at);
  if (file) return { type: "regular-file", size: BigInt(file.length), linkCount: 1n };
  if (emptyFolders.includes(at)) return { type: "directory", size: 0n, linkCount: 1n };
  if (emptyFolders.some((folder) => at.startsWith(child(folder, "")))) throw wasiError("no-entry");
  return undefined;
}

/** Follows links from the granted folder down. What lies above that folder cannot be seen, and holds no links. */
export function realpath(path: string, links = 0): string {
  if (ownStat(path)) return absolute(path);
  if (links > MOST_LINKS) throw wasiError("loop");
  const [folder, rest] = locate(path);
  const inside = steps(rest);
  const names = steps(path);
  stat(path, true);
  for (let depth = 1; depth <= inside.length; depth++) {
    const part = inside.slice(0, depth).join("/");
    if (folder.statAt({ symlinkFollow: false }, part).type !== "symbolic-link") continue;
    const target = folder.readlinkAt(part);
    const before = target.startsWith("/") ? [] : names.slice(0, names.length - inside.length + depth - 1);
    return realpath([...before, target, ...inside.slice(depth)].join("/"), links + 1);
  }
  return absolute(path);
}
