// `node:fs/promises`. Each function does its work before it returns.

import { Buffer } from "node:buffer";
import type { Data } from "../bytes.ts";
import * as descriptors from "./descriptors.ts";
import type { PathLike } from "./paths.ts";
import * as sync from "./sync.ts";

function promised<Values extends unknown[], T>(run: (...values: Values) => T): (...values: Values) => Promise<T> {
  return async (...values) => run(...values);
}

export const { constants } = sync;
export const access = promised(sync.accessSync);
export const appendFile = promised(sync.appendFileSync);
export const chmod = promised(sync.chmodSync);
export const copyFile = promised(sync.copyFileSync);
export const lstat = promised(sync.lstatSync);
export const mkdir = promised(sync.mkdirSync);
export const mkdtemp = promised(sync.mkdtempSync);
export const readFile = promised(sync.readFileSync);
export const readdir = promised(sync.readdirSync);
export const readlink = promised(sync.readlinkSync);
export const realpath = promised(sync.realpathSync);
export const rename = promised(sync.renameSync);
export const rm = promised(sync.rmSync);
export const rmdir = promised(sync.rmdirSync);
export const stat = promised(sync.statSync);
export const truncate = promised(sync.truncateSync);
export const unlink = promised(sync.unlinkSync);
export const writeFile = promised(sync.writeFileSync);

export async function open(path: PathLike, flags?: string) {
  const fd = descriptors.openSync(path, flags);
  let isOpen = true;
  return {
    fd,
    async read(first: ArrayBufferView | { buffer?: ArrayBufferView } = {}, ...span: unknown[]) {
      const buffer = ArrayBuffer.isView(first) ? first : (first.buffer ?? Buffer.alloc(16_384));
      return { buffer, bytesRead: descriptors.readSync(fd, buffer, ...(buffer === first ? span : [first])) };
    },
    write: async (buffer: Data, ...span: unknown[]) => {
      return { buffer, bytesWritten: descriptors.writeSync(fd, buffer, ...span) };
    },
    readFile: (options?: sync.Options) => readFile(fd, options),
    writeFile: (data: Data, options?: sync.Options) => writeFile(fd, data, options),
    appendFile: (data: Data, options?: sync.Options) => writeFile(fd, data, options),
    stat: async () => descriptors.fstatSync(fd),
    sync: async () => descriptors.fsyncSync(fd),
    truncate: async (length?: number) => descriptors.ftruncateSync(fd, length),
    async close() {
      if (isOpen) descriptors.closeSync(fd);
      isOpen = false;
    },
  };
}
