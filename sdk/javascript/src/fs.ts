// A subset of `node:fs/promises`, on the granted folders. Bytes are a `Uint8Array`, not a `Buffer`.

import type { Descriptor, OpenFlags, Stat } from "wasi:filesystem/preopens@0.2.10";
import { Failure } from "./failure.ts";
import { locate, steps } from "./mounts.ts";
import { payloadOf, using } from "./resources.ts";

/** Bytes in one read or write. */
const CHUNK = 1 << 20;
const NOT_GRANTED = "this tool was not granted that";
const NO_ROOM = "there is no room left to write";

/** For an error of WASI: Node's code, the failure's code, and the message. */
const ERRORS: Record<string, [string, string, string]> = {
  "no-entry": ["ENOENT", "not_found", "no such file or folder"],
  access: ["EACCES", "denied", NOT_GRANTED],
  "not-permitted": ["EPERM", "denied", NOT_GRANTED],
  "read-only": ["EROFS", "denied", NOT_GRANTED],
  "insufficient-space": ["ENOSPC", "full", NO_ROOM],
  quota: ["EDQUOT", "full", NO_ROOM],
  exist: ["EEXIST", "error", "it already exists"],
  "is-directory": ["EISDIR", "error", "it is a folder"],
  "not-directory": ["ENOTDIR", "error", "it is not a folder"],
  "not-empty": ["ENOTEMPTY", "error", "the folder is not empty"],
  "name-too-long": ["ENAMETOOLONG", "error", "the name is too long"],
  loop: ["ELOOP", "error", "there are too many symbolic links"],
  invalid: ["EINVAL", "error", "the path is not valid"],
};

type Utf8 = "utf8" | "utf-8";

class Typed {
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
}

export type Dirent = Typed & { name: string; parentPath: string };
export type Stats = Typed & { size: number; mtimeMs: number; mtime: Date };

/** Reads a whole file: as text with `"utf8"`, else as bytes. */
export function readFile(path: string): Promise<Uint8Array>;
export function readFile(path: string, options: Utf8 | { encoding: Utf8 }): Promise<string>;
export function readFile(path: string, options?: string | { encoding?: string }): Promise<string | Uint8Array> {
  return attempt(path, () => {
    const isText = namesUtf8(options);
    const bytes = open(path, {}, readAll);
    return isText ? new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes) : bytes;
  });
}

const WRITE_FLAGS: Record<"w" | "wx" | "a", OpenFlags> = {
  w: { create: true, truncate: true },
  wx: { create: true, exclusive: true },
  a: { create: true },
};

/** Writes a whole file. The flag `"a"` appends, and `"wx"` fails if the file exists. */
export function writeFile(
  path: string,
  data: string | Uint8Array,
  options: Utf8 | { encoding?: Utf8; flag?: keyof typeof WRITE_FLAGS } = {},
): Promise<void> {
  return attempt(path, () => {
    namesUtf8(options);
    const { flag = "w" } = typeof options === "string" ? {} : options;
    if (!Object.hasOwn(WRITE_FLAGS, flag)) throw new TypeError(`the flag must be "w", "wx" or "a", not "${flag}"`);
    const bytes = typeof data === "string" ? new TextEncoder().encode(data) : data;
    if (!(bytes instanceof Uint8Array)) throw new TypeError("the data must be a string or a Uint8Array");
    open(path, WRITE_FLAGS[flag], (file) => {
      const start = flag === "a" ? file.stat().size : 0n;
      for (let done = 0; done < bytes.length; ) {
        done += Number(file.write(bytes.subarray(done, done + CHUNK), start + BigInt(done)));
      }
    });
  });
}

/** Lists a folder, sorted by name. */
export function readdir(path: string, options?: { withFileTypes?: false; recursive?: boolean }): Promise<string[]>;
export function readdir(path: string, options: { withFileTypes: true; recursive?: boolean }): Promise<Dirent[]>;
export function readdir(path: string, { withFileTypes = false, recursive = false } = {}): Promise<unknown[]> {
  const walk = (parentPath: string, prefix: string): unknown[] =>
    list(parentPath).flatMap(({ name, type }) => [
      withFileTypes ? Object.assign(new Typed(type), { name, parentPath }) : prefix + name,
      ...(recursive && type === "directory" ? walk(child(parentPath, name), `${prefix}${name}/`) : []),
    ]);
  return attempt(path, () => walk(path, ""));
}

/** Makes a folder. With `recursive`, it also makes the parents, and one that exists is no error. */
export function mkdir(path: string, { recursive = false } = {}): Promise<void> {
  const make = (names: string[]) => {
    const at = names.join("/");
    if (recursive) {
      const found = ifExists(() => statOf(at, true));
      if (found?.type === "directory") return;
      if (!found && names.length > 1) make(names.slice(0, -1));
    }
    const [folder, rest] = locate(at);
    folder.createDirectoryAt(rest);
  };
  return attempt(path, () => make(steps(path)));
}

/** Removes a file, or with `recursive` a folder. With `force`, a missing one is no error. Links are not followed. */
export function rm(path: string, { recursive = false, force = false } = {}): Promise<void> {
  const remove = (at: string, type: string) => {
    const [folder, rest] = locate(at);
    if (type !== "directory") return folder.unlinkFileAt(rest);
    if (!recursive) throw fileError(path, "is-directory");
    for (const entry of list(at)) remove(child(at, entry.name), entry.type);
    folder.removeDirectoryAt(rest);
  };
  return attempt(path, () => {
    if (path === "") throw fileError(path, "no-entry");
    const found = force ? ifExists(() => statOf(path, false)) : statOf(path, false);
    if (found) remove(path, found.type);
  });
}

/** The type, size and time of change of a file or folder. */
export function stat(path: string): Promise<Stats> {
  return attempt(path, () => {
    const { type, size, dataModificationTimestamp: time } = statOf(path, true);
    const mtimeMs = time ? Number(time.seconds) * 1e3 + time.nanoseconds / 1e6 : 0;
    return Object.assign(new Typed(type), { size: Number(size), mtimeMs, mtime: new Date(mtimeMs) });
  });
}

export default { mkdir, readFile, readdir, rm, stat, writeFile };

function attempt<T>(path: string, operation: () => T): Promise<T> {
  return new Promise((resolve) => {
    try {
      resolve(operation());
    } catch (thrown) {
      throw fileError(path, payloadOf<string>(thrown));
    }
  });
}

/** An error with Node's `code`, which ends the call as a failure if nothing catches it. */
function fileError(path: string, wasiCode: string): Error {
  const [code, failureCode, message] = ERRORS[wasiCode] ?? ["EIO", "error", wasiCode];
  const cause = new Failure(failureCode, `${path}: ${message}`);
  return Object.assign(new Error(`${code}: ${cause.message}`, { cause }), { code, path });
}

function ifExists<T>(operation: () => T): T | undefined {
  try {
    return operation();
  } catch (thrown) {
    if (payloadOf<string>(thrown) === "no-entry") return undefined;
    throw thrown;
  }
}

/** Whether the options name an encoding. Any but UTF-8 is an error. */
function namesUtf8(options: string | { encoding?: string } | undefined): boolean {
  const encoding = typeof options === "string" ? options : options?.encoding;
  if (encoding && !/^utf-?8$/i.test(encoding)) throw new TypeError(`the encoding must be "utf8", not "${encoding}"`);
  return Boolean(encoding);
}

function open<T>(path: string, how: OpenFlags, use: (file: Descriptor) => T): T {
  const [folder, rest] = locate(path);
  return using(folder.openAt({ symlinkFollow: true }, rest, how, how.create ? { write: true } : { read: true }), use);
}

function child(folder: string, name: string): string {
  return `${folder.replace(/\/$/, "")}/${name}`;
}

function statOf(path: string, symlinkFollow: boolean): Stat {
  const [folder, rest] = locate(path);
  return folder.statAt({ symlinkFollow }, rest);
}

function list(path: string): { name: string; type: string }[] {
  return open(path, { directory: true }, (folder) =>
    using(folder.readDirectory(), (listing) => {
      const entries = [];
      for (let entry; (entry = listing.readDirectoryEntry()); ) entries.push(entry);
      return entries.sort((a, b) => (a.name < b.name ? -1 : 1));
    }),
  );
}

/** Reads as much as the file held when it was opened. */
function readAll(file: Descriptor): Uint8Array {
  const { type, size } = file.stat();
  if (type === "directory") throw Object.assign(new Error("it is a folder"), { payload: "is-directory" });
  const bytes = new Uint8Array(Number(size));
  let done = 0;
  while (done < bytes.length) {
    const [chunk, ended] = file.read(BigInt(Math.min(CHUNK, bytes.length - done)), BigInt(done));
    bytes.set(chunk, done);
    done += chunk.length;
    if (ended) break;
  }
  return bytes.subarray(0, done);
}
