// `node:crypto`: hashes and random values. Ciphers and signatures are in `crypto.subtle`.

import { hmac } from "library:@noble/hashes/hmac.js";
import { md5, sha1 } from "library:@noble/hashes/legacy.js";
import { type Algorithm, type Hasher, sha224, sha256, sha384, sha512 } from "library:@noble/hashes/sha2.js";
import { Buffer } from "node:buffer";
import { unsupported } from "../src/failure.ts";
import { type Data, encoded, toBuffer, withCallback } from "./bytes.ts";

const ALGORITHMS = new Map(Object.entries({ md5, sha1, sha224, sha256, sha384, sha512 }));
/** The most that `getRandomValues` gives at once. */
const RANDOM_CHUNK = 65_536;
const RANDOM_INT_RANGE = 2 ** 48;

export const webcrypto = globalThis.crypto;
export const { subtle } = webcrypto;
export const getHashes = (): string[] => [...ALGORITHMS.keys()];

function algorithm(name: string): Algorithm {
  const found = ALGORITHMS.get(name.toLowerCase().replace("-", ""));
  if (!found) throw unsupported(`there is no hash ${name}: use one of ${getHashes().join(", ")}, or @noble/hashes`);
  return found;
}

class Hash {
  readonly #state: Hasher;

  constructor(state: Hasher) {
    this.#state = state;
  }

  update(data: Data, encoding?: BufferEncoding): this {
    this.#state.update(toBuffer(data, encoding));
    return this;
  }

  copy(): Hash {
    return new Hash(this.#state.clone());
  }

  digest(encoding?: BufferEncoding | "buffer"): string | Buffer {
    return encoded(this.#state.digest(), encoding);
  }
}

export const createHash = (name: string): Hash => new Hash(algorithm(name).create());
export const createHmac = (name: string, key: Data): Hash => new Hash(hmac.create(algorithm(name), toBuffer(key)));
export const hash = (name: string, data: Data, encoding: BufferEncoding | "buffer" = "hex"): string | Buffer =>
  createHash(name).update(data).digest(encoding);

export const getRandomValues: typeof webcrypto.getRandomValues = (array) => webcrypto.getRandomValues(array);
export const randomUUID = (): string => webcrypto.randomUUID();

export function randomFillSync<T extends ArrayBufferView>(target: T, offset = 0, size = Infinity): T {
  const width = "BYTES_PER_ELEMENT" in target ? Number(target.BYTES_PER_ELEMENT) : 1;
  const bytes = toBuffer(target).subarray(offset * width, Math.min(target.byteLength, (offset + size) * width));
  for (let at = 0; at < bytes.length; at += RANDOM_CHUNK) {
    bytes.set(getRandomValues(new Uint8Array(Math.min(RANDOM_CHUNK, bytes.length - at))), at);
  }
  return target;
}

export function randomBytes(size: number, callback?: unknown): unknown {
  return callback ? withCallback(randomBytes)(size, callback) : randomFillSync(Buffer.alloc(size));
}

export function randomInt(...values: unknown[]): unknown {
  if (typeof values.at(-1) === "function") return withCallback(randomInt)(...values);
  const [min, max] = (values.length > 1 ? values : [0, ...values]) as [number, number];
  const range = max - min;
  if (![min, max].every(Number.isSafeInteger) || range <= 0 || range >= RANDOM_INT_RANGE) {
    throw new RangeError("randomInt takes whole numbers, with max above min by less than 2 ** 48");
  }
  // Drawing again above the last whole multiple keeps every value equally likely.
  for (;;) {
    const drawn = randomFillSync(Buffer.alloc(6)).readUIntBE(0, 6);
    if (drawn < RANDOM_INT_RANGE - (RANDOM_INT_RANGE % range)) return min + (drawn % range);
  }
}

export function timingSafeEqual(first: ArrayBufferView, second: ArrayBufferView): boolean {
  const [a, b] = [toBuffer(first), toBuffer(second)];
  if (a.length !== b.length) throw new RangeError("Input buffers must have the same byte length");
  return a.reduce((difference, byte, index) => difference | (byte ^ b.readUInt8(index)), 0) === 0;
}
