// `node:fs`.

import { withCallback } from "../bytes.ts";
import * as descriptors from "./descriptors.ts";
import * as sync from "./sync.ts";

export { closeSync, fstatSync, fsyncSync, ftruncateSync, openSync, readSync, writeSync } from "./descriptors.ts";
export { default as promises } from "node:fs/promises";
export { Stats } from "./stats.ts";
export { createReadStream, createWriteStream } from "./streams.ts";
export * from "./sync.ts";

export const access = withCallback(sync.accessSync);
export const appendFile = withCallback(sync.appendFileSync);
export const chmod = withCallback(sync.chmodSync);
export const close = withCallback(descriptors.closeSync);
export const copyFile = withCallback(sync.copyFileSync);
export const fstat = withCallback(descriptors.fstatSync);
export const lstat = withCallback(sync.lstatSync);
export const mkdir = withCallback(sync.mkdirSync);
export const mkdtemp = withCallback(sync.mkdtempSync);
export const open = withCallback(descriptors.openSync);
export const readFile = withCallback(sync.readFileSync);
export const readdir = withCallback(sync.readdirSync);
export const readlink = withCallback(sync.readlinkSync);
export const realpath = withCallback(sync.realpathSync);
export const rename = withCallback(sync.renameSync);
export const rm = withCallback(sync.rmSync);
export const rmdir = withCallback(sync.rmdirSync);
export const stat = withCallback(sync.statSync);
export const truncate = withCallback(sync.truncateSync);
export const unlink = withCallback(sync.unlinkSync);
export const writeFile = withCallback(sync.writeFileSync);
