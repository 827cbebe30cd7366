// The parts of Node that most tools use, for a project without @types/node. In one that has it, the
// interfaces merge with its own, and its modules take precedence over these patterns.

declare namespace NodeJS {
  interface ProcessEnv {
    [name: string]: string | undefined;
  }
  interface Process {
    env: ProcessEnv;
  }
}

// eslint-disable-next-line no-var -- only a `var` can be declared twice
declare var process: NodeJS.Process;

declare module "*node:process" {
  export const env: typeof process.env;
  export default process;
}

declare module "*node:fs/promises" {
  import { fs } from "toolcell";
  export const mkdir: typeof fs.mkdir;
  export const readFile: typeof fs.readFile;
  export const readdir: typeof fs.readdir;
  export const rm: typeof fs.rm;
  export const stat: typeof fs.stat;
  export const writeFile: typeof fs.writeFile;
  export default fs;
}
