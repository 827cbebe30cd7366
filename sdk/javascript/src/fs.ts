// The SDK's `fs`: a subset of `node:fs/promises` that needs no `Buffer`. Bytes are a `Uint8Array`.

import type { OpenFlags } from "wasi:filesystem/preopens@0.2.10";
import * as files from "./files.ts";
import { type Dirent, Typed, attempt } from "./files.ts";
import { using } from "./resources.ts";

type Utf8 = "utf8" | "utf-8";

export type Stats = Typed & { size: number; mtimeMs: number; mtime: Date };

/** Reads a whole file: as text with `"utf8"`, else as bytes. */
export function readFile(path: string): Promise<Uint8Array>;
export function readFile(path: string, options: Utf8 | { encoding: Utf8 }): Promise<string>;
export async function readFile(path: string, options?: string | { encoding?: string }): Promise<string | Uint8Array> {
  const isText = namesUtf8(options);
  const bytes = attempt("open", path, () => using(files.open(path, {}, { read: true }), files.readAll));
  return isText ? new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes) : bytes;
}

const WRITE_FLAGS: Record<"w" | "wx" | "a", OpenFlags> = {
  w: { create: true, truncate: true },
  wx: { create: true, exclusive: true },
  a: { create: true },
};

/** Writes a whole file. The flag `"a"` appends, and `"wx"` fails if the file exists. */
export async function writeFile(
  path: string,
  data: string | Uint8Array,
  options: Utf8 | { encoding?: Utf8; flag?: keyof typeof WRITE_FLAGS } = {},
): Promise<void> {
  namesUtf8(options);
  const { flag = "w" } = typeof options === "string" ? {} : options;
  if (!Object.hasOwn(WRITE_FLAGS, flag)) throw new TypeError(`the flag must be "w", "wx" or "a", not "${flag}"`);
  const bytes = typeof data === "string" ? new TextEncoder().encode(data) : data;
  if (!(bytes instanceof Uint8Array)) throw new TypeError("the data must be a string or a Uint8Array");
  attempt("open", path, () =>
    using(files.open(path, WRITE_FLAGS[flag], { write: true }), (file) =>
      files.writeAll(file, bytes, flag === "a" ? Number(file.stat().size) : 0),
    ),
  );
}

/** Lists a folder, sorted by name. */
export function readdir(path: string, options?: { withFileTypes?: false; recursive?: boolean }): Promise<string[]>;
export function readdir(path: string, options: { withFileTypes: true; recursive?: boolean }): Promise<Dirent[]>;
export async function readdir(path: string, options = {}): Promise<unknown[]> {
  return files.readdir(path, options);
}

/** Makes a folder. With `recursive`, it also makes the parents, and one that exists is no error. */
export async function mkdir(path: string, options: { recursive?: boolean } = {}): Promise<void> {
  files.mkdir(path, options);
}

/** Removes a file, or with `recursive` a folder. With `force`, a missing one is no error. Links are not followed. */
export async function rm(path: string, options: { recursive?: boolean; force?: boolean } = {}): Promise<void> {
  files.rm(path, options);
}

/** The type, size and time of change of a file or folder. */
export async function stat(path: string): Promise<Stats> {
  const { type, size, dataModificationTimestamp } = attempt("stat", path, () => files.stat(path, true));
  const mtimeMs = files.milliseconds(dataModificationTimestamp);
  return Object.assign(new Typed(type), { size: Number(size), mtimeMs, mtime: new Date(mtimeMs) });
}

export default { mkdir, readFile, readdir, rm, stat, writeFile };

/** Whether the options name an encoding. Any but UTF-8 is an error. */
function namesUtf8(options: string | { encoding?: string } | undefined): boolean {
  const encoding = typeof options === "string" ? options : options?.encoding;
  if (encoding && !/^utf-?8$/i.test(encoding)) throw new TypeError(`the encoding must be "utf8", not "${encoding}"`);
  return Boolean(encoding);
}
