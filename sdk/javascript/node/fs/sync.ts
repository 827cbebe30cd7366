// The synchronous functions of `node:fs` that take a path.

import * as files from "../../src/files.ts";
import { attempt, ifExists, wasiError } from "../../src/files.ts";
import { locate } from "../../src/mounts.ts";
import { type Data, encoded, toBuffer } from "../bytes.ts";
import { closeSync, ftruncateSync, fsyncSync, isFreshlyWritten, openSync, readRest, writeSync } from "./descriptors.ts";
import { type PathLike, absolute, embedded, emptyFolders, ownStat, pathOf, realpath } from "./paths.ts";
import { Stats } from "./stats.ts";

export type Options = BufferEncoding | { encoding?: BufferEncoding | null; flag?: string } | null;

export const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1 };

const optionsOf = (options?: Options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));
const statOf = (path: string, follow: boolean) => ownStat(path) ?? files.stat(path, follow);
const isEmptyFolder = (path: PathLike) => emptyFolders.includes(absolute(pathOf(path)));

function at<T>(syscall: string, target: PathLike, operation: (path: string) => T): T {
  const path = pathOf(target);
  return attempt(syscall, path, () => operation(path));
}

function withOpen<T>(target: PathLike | number, flag: string, use: (fd: number) => T): T {
  if (typeof target === "number") return use(target);
  const fd = openSync(target, flag);
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}

export function readFileSync(target: PathLike | number, options?: Options): string | Buffer {
  const { encoding, flag = "r" } = optionsOf(options);
  const own = typeof target === "number" ? undefined : embedded.get(absolute(pathOf(target)));
  return encoded(own ? new Uint8Array(own) : withOpen(target, flag, readRest), encoding);
}

export function writeFileSync(target: PathLike | number, data: Data, options?: Options): void {
  const { encoding, flag = "w" } = optionsOf(options);
  const bytes = toBuffer(data, encoding);
  withOpen(target, flag, (fd) => writeSync(fd, bytes));
}

export function appendFileSync(target: PathLike | number, data: Data, options?: Options): void {
  writeFileSync(target, data, { flag: "a", ...optionsOf(options) });
}

export function copyFileSync(from: PathLike, to: PathLike, mode = 0): void {
  writeFileSync(to, readFileSync(from), { flag: mode & constants.COPYFILE_EXCL ? "wx" : "w" });
}

export function truncateSync(path: PathLike, length = 0): void {
  withOpen(path, "r+", (fd) => ftruncateSync(fd, length));
}

function status(syscall: "stat" | "lstat") {
  return (target: PathLike, { throwIfNoEntry = true } = {}): Stats | undefined =>
    at(syscall, target, (path) => {
      const look = () => new Stats(statOf(path, syscall === "stat"));
      return throwIfNoEntry ? look() : ifExists(look);
    });
}

export const statSync = status("stat");
export const lstatSync = status("lstat");

/** Unlike Node's, it throws for a path that is denied, which a program would take for an empty store. */
export function existsSync(path: PathLike): boolean {
  try {
    return Boolean(statSync(path));
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes((error as { code?: string }).code ?? "") || error instanceof TypeError)
      return false;
    throw error;
  }
}

export function accessSync(target: PathLike, mode = constants.F_OK): void {
  at("access", target, (path) => {
    if (ownStat(path)) return;
    files.stat(path, true);
    if (mode & constants.W_OK && !locate(path)[0].getFlags().mutateDirectory) throw wasiError("read-only");
  });
}

export function readdirSync(path: PathLike, options?: object | string | null): unknown[] {
  return isEmptyFolder(path) ? [] : files.readdir(pathOf(path), (typeof options === "object" && options) || {});
}

export function mkdirSync(path: PathLike, options?: { recursive?: boolean } | number | null): string | undefined {
  const { recursive = false } = (typeof options === "object" && options) || {};
  if (recursive && isEmptyFolder(path)) return undefined;
  const first = files.mkdir(pathOf(path), { recursive });
  return recursive ? first : undefined;
}

export function mkdtempSync(prefix: string): string {
  const path = prefix + crypto.randomUUID().slice(0, 6);
  mkdirSync(path);
  return path;
}

function move(from: string, to: string): void {
  at("rename", from, () => {
    const [folder, rest] = locate(from);
    folder.renameAt(rest, ...locate(to));
  });
}

/**
 * A program that replaces a file with a new one cannot `chmod` it, so a private file would become public.
 * The host keeps the old mode for a file that is named as a draft, so the contents go through one.
 */
export function renameSync(source: PathLike, target: PathLike): void {
  const [from, to] = [pathOf(source), pathOf(target)];
  const replaces = isFreshlyWritten(from) && absolute(from) !== absolute(to);
  if (!replaces || !lstatSync(to, { throwIfNoEntry: false })?.isFile()) return move(from, to);
  const draft = absolute(`${to}/../.toolcell-draft-${crypto.randomUUID()}`);
  withOpen(draft, "wx", (fd) => {
    writeSync(fd, readFileSync(from));
    fsyncSync(fd);
  });
  move(draft, to);
  unlinkSync(from);
}

function inFolder<T>(syscall: string, operation: (...place: ReturnType<typeof locate>) => T): (path: PathLike) => T {
  return (target) => at(syscall, target, (path) => operation(...locate(path)));
}

export const unlinkSync = inFolder("unlink", (folder, rest) => folder.unlinkFileAt(rest));
export const rmdirSync = inFolder("rmdir", (folder, rest) => folder.removeDirectoryAt(rest));
export const readlinkSync = inFolder("readlink", (folder, rest) => folder.readlinkAt(rest));
export const rmSync = (path: PathLike, options = {}): void => files.rm(pathOf(path), options);
export const realpathSync = (path: PathLike): string => at("realpath", path, realpath);

/** WASI has no permission bits. Programs often import this, and go on if it fails. */
export function chmodSync(path: PathLike): void {
  at("chmod", path, () => {
    throw wasiError("unsupported");
  });
}
