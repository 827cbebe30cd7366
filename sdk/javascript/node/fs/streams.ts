// Files as streams.

import { Buffer } from "node:buffer";
import { Readable, Writable } from "node:stream";
import { withCallback } from "../bytes.ts";
import { closeSync, openSync, readSync, writeSync } from "./descriptors.ts";
import type { PathLike } from "./paths.ts";

type Done = (error?: Error | null) => void;

interface Options {
  flags?: string;
  encoding?: BufferEncoding;
  start?: number;
  /** The last byte to read. */
  end?: number;
  highWaterMark?: number;
}

const optionsOf = (options: Options | BufferEncoding): Options =>
  typeof options === "string" ? { encoding: options } : options;

/** The file of a stream, and the stream's options that open and close it. */
function lifeCycle(path: PathLike, flags: string) {
  const file = { fd: -1 };
  function construct(this: Readable | Writable, done: Done): void {
    withCallback(() => {
      file.fd = openSync(path, flags);
      this.emit("open", file.fd);
      this.emit("ready");
    })(done);
  }
  function destroy(error: Error | null, done: Done): void {
    if (file.fd >= 0) closeSync(file.fd);
    done(error);
  }
  return [file, { construct, destroy }] as const;
}

export function createReadStream(path: PathLike, options: Options | BufferEncoding = {}): Readable {
  const { flags = "r", encoding, start = 0, end = Infinity, highWaterMark = 65_536 } = optionsOf(options);
  const [file, hooks] = lifeCycle(path, flags);
  let position = start;
  function read(this: Readable, size: number): void {
    const chunk = Buffer.alloc(Math.min(size, end + 1 - position));
    const count = readSync(file.fd, chunk, { position });
    position += count;
    this.push(count > 0 ? chunk.subarray(0, count) : null);
  }
  return Object.assign(new Readable({ ...hooks, encoding, highWaterMark, read }), { path });
}

export function createWriteStream(path: PathLike, options: Options | BufferEncoding = {}): Writable {
  const { flags = "w", encoding, start = 0 } = optionsOf(options);
  const [file, hooks] = lifeCycle(path, flags);
  let position = start;
  const write = (chunk: Buffer, _encoding: string, done: Done) =>
    withCallback(() => (position += writeSync(file.fd, chunk, { position })))(done);
  const stream = new Writable({ ...hooks, defaultEncoding: encoding, write });
  return Object.assign(stream, { path, close: (done?: () => void) => stream.end(done) });
}
