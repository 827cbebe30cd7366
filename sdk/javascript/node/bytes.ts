// Between the kinds of data that Node's functions take, and the `Buffer` that they return.

import { Buffer } from "node:buffer";

export type Data = string | ArrayBufferView | ArrayBuffer;

/** Shares the memory of anything but a string. */
export function toBuffer(data: Data, encoding?: BufferEncoding | null): Buffer {
  if (typeof data === "string") return Buffer.from(data, encoding ?? "utf8");
  if (ArrayBuffer.isView(data)) return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer) return Buffer.from(data);
  throw new TypeError("the data must be a string, a Buffer or a typed array");
}

export function encoded(bytes: Uint8Array, encoding?: BufferEncoding | "buffer" | null): string | Buffer {
  return encoding && encoding !== "buffer" ? toBuffer(bytes).toString(encoding) : toBuffer(bytes);
}

/** Makes a function that ends in a callback of one that returns or throws. */
export function withCallback(run: (...values: never[]) => unknown): (...values: unknown[]) => void {
  return (...values) => {
    const callback = values.pop() as (error: unknown, result?: unknown) => void;
    if (typeof callback !== "function") throw new TypeError("the last argument must be a callback");
    try {
      const result = run(...(values as never[]));
      queueMicrotask(() => callback(null, result));
    } catch (error) {
      queueMicrotask(() => callback(error));
    }
  };
}
