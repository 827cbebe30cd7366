// `process` as a whole server sees it. Its stdin and stdout lead to the `Session` of the call.

import { EventEmitter } from "node:events";
import base, { cwd, env, nextTick } from "../src/process.ts";
import { type Data, toBuffer } from "../node/bytes.ts";

/** The release of Node whose modules the stand-ins follow. */
const NODE = "20.19.0";

class Input extends EventEmitter {
  #encoding: BufferEncoding | undefined;
  readonly pause = () => this;
  readonly resume = () => this;

  setEncoding(encoding: BufferEncoding): this {
    this.#encoding = encoding;
    return this;
  }

  deliver(text: string): void {
    this.emit("data", this.#encoding ? text : toBuffer(text));
  }
}

class Output extends EventEmitter {
  /** Gets each whole line. */
  onLine = (line: string): void => console.log(line);
  #partial = "";

  write(data: Data, ...rest: unknown[]): boolean {
    const lines = (this.#partial + (typeof data === "string" ? data : toBuffer(data).toString())).split("\n");
    this.#partial = lines.pop() ?? "";
    lines.forEach((line) => this.onLine(line));
    const done = rest.at(-1);
    if (typeof done === "function") nextTick(() => done());
    return true;
  }
}

/** Emits `exit` with the status. */
export const lifetime = new EventEmitter();

export const stdin = new Input();
export const stdout = new Output();
export const stderr = new Output();
export const argv: string[] = [];
export const platform = "linux";
export const arch = "wasm32";
export const pid = 1;
export const version = `v${NODE}`;
export const versions = { node: NODE };
export const uptime = (): number => performance.now() / 1e3;
export const emitWarning = (warning: unknown): void => console.warn(String(warning));
export { cwd, env, nextTick };

/** Ends the call. It throws so that the code after it does not run. */
export function exit(status = 0): never {
  lifetime.emit("exit", status);
  throw new Error(`process.exit(${status})`);
}

const members = { stdin, stdout, stderr, argv, execArgv: [], platform, arch, pid, version, versions };
// Listeners for signals are accepted, and no signal comes.
export default Object.setPrototypeOf(Object.assign(base, members, { uptime, emitWarning, exit }), new EventEmitter());
