// The libraries that are installed with the build tools. The build resolves `library:` among those.

declare module "library:buffer" {
  export { Buffer, kMaxLength } from "node:buffer";
}

declare module "library:events" {
  export { default } from "node:events";
}

declare module "library:path-browserify" {
  export { default } from "node:path";
}

declare module "library:readable-stream" {
  export { default } from "node:stream";
}

declare module "library:string_decoder" {
  export { StringDecoder } from "node:string_decoder";
}

declare module "library:util" {
  import * as util from "node:util";
  export default util;
}

declare module "library:@noble/hashes/sha2.js" {
  export interface Hasher {
    update(bytes: Uint8Array): void;
    clone(): Hasher;
    digest(): Uint8Array;
  }
  export interface Algorithm {
    create(): Hasher;
  }
  export const sha224: Algorithm, sha256: Algorithm, sha384: Algorithm, sha512: Algorithm;
}

declare module "library:@noble/hashes/legacy.js" {
  import type { Algorithm } from "library:@noble/hashes/sha2.js";
  export const md5: Algorithm, sha1: Algorithm;
}

declare module "library:@noble/hashes/hmac.js" {
  import type { Algorithm, Hasher } from "library:@noble/hashes/sha2.js";
  export const hmac: { create(algorithm: Algorithm, key: Uint8Array): Hasher };
}

declare module "library:unorm" {
  const unorm: Record<string, ((text: string) => string) | undefined>;
  export default unorm;
}

declare module "library:zod-to-json-schema" {
  export function zodToJsonSchema(schema: object, options: object): Record<string, unknown>;
}

/** Made by `toolchain/collation.mjs`. */
declare module "toolcell-build:collation" {
  /** For a character: the weights of its letters, then of its accents and of its case. */
  const weights: Record<string, [number[], number, number] | undefined>;
  export default weights;
}
