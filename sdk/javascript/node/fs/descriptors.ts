// Open files, by number.

import type { Descriptor } from "wasi:filesystem/preopens@0.2.10";
import { attempt, open, readAll, readInto, wasiError, writeAll } from "../../src/files.ts";
import { drop } from "../../src/resources.ts";
import { type Data, toBuffer } from "../bytes.ts";
import { type PathLike, ownStat, pathOf } from "./paths.ts";
import { Stats } from "./stats.ts";

interface OpenFile {
  descriptor: Descriptor;
  path: string;
  position: number;
  appends: boolean;
}

type Position = number | bigint | null | undefined;
interface Span {
  offset?: number;
  length?: number;
  position?: Position;
}

const opened = new Map<number, OpenFile>();
let lastNumber = 2;
const rewritten = new Set<string>();

/** Whether this call wrote the whole of a file, and has closed it. */
export function isFreshlyWritten(path: string): boolean {
  return rewritten.has(path) && ![...opened.values()].some((file) => file.path === path);
}

function withFile<T>(syscall: string, fd: number, use: (file: OpenFile) => T): T {
  const file = opened.get(fd);
  return attempt(syscall, file?.path ?? String(fd), () => {
    if (!file) throw wasiError("bad-descriptor");
    return use(file);
  });
}

export function openSync(target: PathLike, flags = "r"): number {
  if (!/^(r|wx?|ax?)\+?$/.test(flags)) throw new TypeError(`the flags must be like "r", "w+" or "ax", not ${flags}`);
  const path = pathOf(target);
  const has = (letter: string) => flags.includes(letter);
  const how = { create: !has("r"), truncate: has("w"), exclusive: has("x") };
  const descriptor = attempt("open", path, () => {
    if (ownStat(path)) throw wasiError("unsupported");
    return open(path, how, { read: has("r") || has("+"), write: !has("r") || has("+") });
  });
  if (how.truncate) rewritten.add(path);
  opened.set(++lastNumber, { descriptor, path, position: 0, appends: has("a") });
  return lastNumber;
}

export function closeSync(fd: number): void {
  withFile("close", fd, ({ descriptor }) => drop(descriptor));
  opened.delete(fd);
}

/** Both `(offset, length, position)` and `({ offset, length, position })` choose a part of a buffer. */
function select(buffer: Data, [first, length, position]: unknown[]): [Buffer, Position] {
  const span = (typeof first === "object" && first ? first : { offset: first, length, position }) as Span;
  const bytes = toBuffer(buffer).subarray(span.offset ?? 0);
  if ((span.length ?? 0) > bytes.length) throw new RangeError("the length is beyond the end of the buffer");
  return [bytes.subarray(0, span.length ?? undefined), span.position];
}

/** Without a position, a transfer starts at the file's own and moves it on. */
function transfer(file: OpenFile, position: Position, run: (start: number) => number): number {
  if (Number(position ?? -1) >= 0) return run(Number(position));
  const count = run(file.position);
  file.position += count;
  return count;
}

export function readSync(fd: number, buffer: ArrayBufferView, ...span: unknown[]): number {
  const [bytes, position] = select(buffer, span);
  return withFile("read", fd, (file) => transfer(file, position, (start) => readInto(file.descriptor, bytes, start)));
}

export function readRest(fd: number): Uint8Array {
  return withFile("read", fd, (file) => {
    const bytes = readAll(file.descriptor, file.position);
    file.position += bytes.length;
    return bytes;
  });
}

export function writeSync(fd: number, data: Data, ...rest: unknown[]): number {
  const [bytes, position] =
    typeof data === "string" ? [toBuffer(data, rest[1] as BufferEncoding), rest[0] as Position] : select(data, rest);
  return withFile("write", fd, (file) =>
    transfer(file, position, (start) => {
      writeAll(file.descriptor, bytes, file.appends ? Number(file.descriptor.stat().size) : start);
      return bytes.length;
    }),
  );
}

export const fstatSync = (fd: number): Stats => withFile("fstat", fd, (file) => new Stats(file.descriptor.stat()));
export const fsyncSync = (fd: number): void => withFile("fsync", fd, (file) => file.descriptor.sync());
export const ftruncateSync = (fd: number, length = 0): void =>
  withFile("ftruncate", fd, (file) => file.descriptor.setSize(BigInt(length)));
