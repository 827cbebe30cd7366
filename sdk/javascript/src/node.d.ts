// The parts of Node that a tool has.

declare const process: { env: Record<string, string | undefined> };

declare module "node:process" {
  export const env: typeof process.env;
  export default process;
}

declare module "node:fs/promises" {
  import { fs } from "toolcell";
  export const mkdir: typeof fs.mkdir;
  export const readFile: typeof fs.readFile;
  export const readdir: typeof fs.readdir;
  export const rm: typeof fs.rm;
  export const stat: typeof fs.stat;
  export const writeFile: typeof fs.writeFile;
  export default fs;
}
