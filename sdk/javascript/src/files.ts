// Files in the granted folders, synchronously. The SDK's `fs` and Node's are both built on this.

import type { Descriptor, Flags, OpenFlags, Stat, Timestamp } from "wasi:filesystem/preopens@0.2.10";
import { Failure } from "./failure.ts";
import { locate, steps } from "./mounts.ts";
import { payloadOf, using } from "./resources.ts";

/** Bytes in one read or write. */
const CHUNK = 1 << 20;
const NOT_GRANTED = "this tool was not granted that";
const NO_ROOM = "there is no room left to write";

/** For an error of WASI: Node's code and words, and the failure's code and words where they differ. */
const ERRORS: Record<string, [string, string, string?, string?]> = {
  "no-entry": ["ENOENT", "no such file or directory", "not_found", "no such file or folder"],
  access: ["EACCES", NOT_GRANTED, "denied"],
  "not-permitted": ["EPERM", NOT_GRANTED, "denied"],
  "read-only": ["EROFS", NOT_GRANTED, "denied"],
  "insufficient-space": ["ENOSPC", NO_ROOM, "full"],
  quota: ["EDQUOT", NO_ROOM, "full"],
  exist: ["EEXIST", "file already exists", "error", "it already exists"],
  "is-directory": ["EISDIR", "illegal operation on a directory", "error", "it is a folder"],
  "not-directory": ["ENOTDIR", "not a directory", "error", "it is not a folder"],
  "not-empty": ["ENOTEMPTY", "directory not empty", "error", "the folder is not empty"],
  "name-too-long": ["ENAMETOOLONG", "name too long", "error", "the name is too long"],
  loop: ["ELOOP", "too many symbolic links encountered", "error", "there are too many symbolic links"],
  invalid: ["EINVAL", "invalid argument", "error", "the path is not valid"],
  "bad-descriptor": ["EBADF", "bad file descriptor"],
  "cross-device": ["EXDEV", "cross-device link not permitted"],
  unsupported: ["ENOSYS", "a component cannot do that", "unsupported"],
};

/** The paths that this call was denied, whether or not the error was caught. */
export const deniedPaths = new Set<string>();

/** Runs an operation, and throws what Node would if it fails. */
export function attempt<T>(syscall: string, path: string, operation: () => T): T {
  try {
    return operation();
  } catch (thrown) {
    const wasiCode = payloadOf<string>(thrown);
    const [code, words, failureCode = "error", message = words] = ERRORS[wasiCode] ?? ["EIO", wasiCode];
    if (failureCode === "denied") deniedPaths.add(path);
    const cause = new Failure(failureCode, `${path}: ${message}`);
    throw Object.assign(new Error(`${code}: ${words}, ${syscall} '${path}'`, { cause }), { code, syscall, path });
  }
}

/** An error as the bindings throw it, for `attempt` to word. */
export function wasiError(payload: string): Error {
  return Object.assign(new Error(payload), { payload });
}

/** Only a missing file gives `undefined`. A denied one is still an error. */
export function ifExists<T>(operation: () => T): T | undefined {
  try {
    return operation();
  } catch (thrown) {
    if (payloadOf<string>(thrown) === "no-entry") return undefined;
    throw thrown;
  }
}

export class Typed {
  readonly #type: string;

  constructor(type: string) {
    this.#type = type;
  }

  isFile(): boolean {
    return this.#type === "regular-file";
  }

  isDirectory(): boolean {
    return this.#type === "directory";
  }

  isSymbolicLink(): boolean {
    return this.#type === "symbolic-link";
  }

  isFIFO(): boolean {
    return this.#type === "fifo";
  }

  isSocket(): boolean {
    return this.#type === "socket";
  }

  isBlockDevice(): boolean {
    return this.#type === "block-device";
  }

  isCharacterDevice(): boolean {
    return this.#type === "character-device";
  }
}

export type Dirent = Typed & { name: string; parentPath: string };

export function milliseconds(time: Timestamp | undefined): number {
  return time ? Number(time.seconds) * 1e3 + time.nanoseconds / 1e6 : 0;
}

export function open(path: string, how: OpenFlags, flags: Flags): Descriptor {
  const [folder, rest] = locate(path);
  return folder.openAt({ symlinkFollow: true }, rest, how, flags);
}

export function stat(path: string, symlinkFollow: boolean): Stat {
  const [folder, rest] = locate(path);
  return folder.statAt({ symlinkFollow }, rest);
}

/** Reads as much as the file held at the start. */
export function readAll(file: Descriptor, start = 0): Uint8Array {
  const { type, size } = file.stat();
  if (type === "directory") throw wasiError("is-directory");
  const bytes = new Uint8Array(Math.max(0, Number(size) - start));
  return bytes.subarray(0, readInto(file, bytes, start));
}

/** Fills `bytes`, or as much of it as the file has, and says how much that was. */
export function readInto(file: Descriptor, bytes: Uint8Array, start: number): number {
  let done = 0;
  while (done < bytes.length) {
    const [chunk, ended] = file.read(BigInt(Math.min(CHUNK, bytes.length - done)), BigInt(start + done));
    bytes.set(chunk, done);
    done += chunk.length;
    if (ended) break;
  }
  return done;
}

export function writeAll(file: Descriptor, bytes: Uint8Array, start: number): void {
  for (let done = 0; done < bytes.length;) {
    done += Number(file.write(bytes.subarray(done, done + CHUNK), BigInt(start + done)));
  }
}

export function child(folder: string, name: string): string {
  return `${folder.replace(/\/$/, "")}/${name}`;
}

function list(path: string): { name: string; type: string }[] {
  return using(open(path, { directory: true }, { read: true }), (folder) =>
    using(folder.readDirectory(), (listing) => {
      const entries = [];
      for (let entry; (entry = listing.readDirectoryEntry());) entries.push(entry);
      return entries.sort((a, b) => (a.name < b.name ? -1 : 1));
    }),
  );
}

export function readdir(path: string, { withFileTypes = false, recursive = false }): (string | Dirent)[] {
  const walk = (parentPath: string, prefix: string): (string | Dirent)[] =>
    list(parentPath).flatMap(({ name, type }) => [
      withFileTypes ? Object.assign(new Typed(type), { name, parentPath }) : prefix + name,
      ...(recursive && type === "directory" ? walk(child(parentPath, name), `${prefix}${name}/`) : []),
    ]);
  return attempt("scandir", path, () => walk(path, ""));
}

/** Returns the first folder that it made, if any. */
export function mkdir(path: string, { recursive = false }): string | undefined {
  const make = (names: string[]): string | undefined => {
    const at = `/${names.join("/")}`;
    let first;
    if (recursive) {
      const found = ifExists(() => stat(at, true));
      if (found?.type === "directory") return undefined;
      if (!found && names.length > 1) first = make(names.slice(0, -1));
    }
    const [folder, rest] = locate(at);
    folder.createDirectoryAt(rest);
    return first ?? at;
  };
  return attempt("mkdir", path, () => make(steps(path)));
}

export function rm(path: string, { recursive = false, force = false }): void {
  const remove = (at: string, type: string) => {
    const [folder, rest] = locate(at);
    if (type !== "directory") return folder.unlinkFileAt(rest);
    if (!recursive) throw wasiError("is-directory");
    for (const entry of list(at)) remove(child(at, entry.name), entry.type);
    folder.removeDirectoryAt(rest);
  };
  attempt("rm", path, () => {
    if (path === "") throw wasiError("no-entry");
    const found = force ? ifExists(() => stat(path, false)) : stat(path, false);
    if (found) remove(path, found.type);
  });
}
