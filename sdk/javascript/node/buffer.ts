// `node:buffer`. The library's loops are slow in an interpreter, so whole strings go through the
// engine's own codecs. It also lacks `base64url`.

import { Buffer, kMaxLength } from "library:buffer";

/** Methods of `Uint8Array` that are newer than the language version of the type checker. */
interface Codecs {
  toBase64(this: Uint8Array, options?: { alphabet: "base64url"; omitPadding: boolean }): string;
  toHex(this: Uint8Array): string;
}
const { toBase64, toHex } = Uint8Array.prototype as unknown as Codecs;
const { fromBase64 } = Uint8Array as unknown as { fromBase64(text: string): Uint8Array };
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

const isUtf8 = (encoding: unknown) => !encoding || /^utf-?8$/i.test(String(encoding));
/** The library's decoder of base64 takes both alphabets. */
const known = <T>(encoding: T) => (encoding === "base64url" ? ("base64" as T) : encoding);

function encode(text: string, encoding: unknown): Uint8Array | undefined {
  if (isUtf8(encoding)) return encoder.encode(text);
  try {
    return encoding === "base64" ? fromBase64(text) : undefined;
  } catch {
    // Node passes over what is not base64, as the library does.
    return undefined;
  }
}

type Loose = (this: unknown, ...values: unknown[]) => unknown;
const library = { ...(Buffer as unknown as Record<"from" | "byteLength" | "isEncoding", Loose>) };
const { toString, write } = Buffer.prototype as Record<"toString" | "write", Loose>;

Object.assign(Buffer, {
  from(value: unknown, encoding?: unknown, length?: unknown) {
    const bytes = typeof value === "string" && encode(value, encoding);
    return bytes ? Object.setPrototypeOf(bytes, Buffer.prototype) : library.from(value, known(encoding), length);
  },
  byteLength: (value: unknown, encoding?: unknown) =>
    typeof value === "string" && isUtf8(encoding)
      ? encoder.encode(value).length
      : library.byteLength(value, known(encoding)),
  isEncoding: (encoding: unknown) => library.isEncoding(known(encoding)),
});

Object.assign(Buffer.prototype, {
  toString(this: Uint8Array, encoding?: string, start = 0, end = this.length) {
    const bytes = this.subarray(Math.max(0, start), Math.max(0, end));
    if (isUtf8(encoding)) return decoder.decode(bytes);
    if (encoding === "base64") return toBase64.call(bytes);
    if (encoding === "base64url") return toBase64.call(bytes, { alphabet: encoding, omitPadding: true });
    return encoding === "hex" ? toHex.call(bytes) : toString.call(this, encoding, start, end);
  },
  write(text: string, ...rest: unknown[]) {
    return write.call(this, text, ...rest.map(known));
  },
});

const { Blob, File, atob, btoa } = globalThis;
export { Blob, Buffer, File, atob, btoa, kMaxLength };
export default { Blob, Buffer, File, atob, btoa, kMaxLength };
