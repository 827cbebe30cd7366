// The capability's key-value store, apart for each tenant.

import * as store from "wasi:keyvalue/store@0.2.0-draft";
import { Failure } from "./failure.ts";
import { payloadOf, using } from "./resources.ts";

/**
 * A named set of keys with JSON values, used like a `Map`. It may be made while the module loads.
 *
 * A call sees its own writes. They land together if it succeeds, and not at all if it fails; if
 * another call changed what it read, it ends in `conflict` and writes nothing.
 */
export class Bucket<Value = unknown> implements Iterable<[string, Value]> {
  readonly #name: string;

  /** Any name will do. */
  constructor(name = "default") {
    this.#name = name;
  }

  /** A copy of the value: a change to it is kept only by `set`. */
  get(key: string): Value | undefined {
    const bytes = this.getBytes(key);
    return bytes && (JSON.parse(new TextDecoder().decode(bytes)) as Value);
  }

  set(key: string, value: Value): this {
    const json = JSON.stringify(value) as string | undefined;
    if (json === undefined) throw new TypeError(`the value for ${key} is not JSON`);
    return this.setBytes(key, new TextEncoder().encode(json));
  }

  getBytes(key: string): Uint8Array | undefined {
    const bytes = this.#use((bucket) => bucket.get(key));
    return bytes && new Uint8Array(bytes);
  }

  setBytes(key: string, value: Uint8Array): this {
    this.#use((bucket) => bucket.set(key, value));
    return this;
  }

  has(key: string): boolean {
    return this.#use((bucket) => bucket.exists(key));
  }

  /** Deletes a key, and says whether it existed. */
  delete(key: string): boolean {
    const existed = this.has(key);
    this.#use((bucket) => bucket.delete(key));
    return existed;
  }

  clear(): void {
    for (const key of this.keys()) this.#use((bucket) => bucket.delete(key));
  }

  /** Lists every key to count them. */
  get size(): number {
    return this.keys().length;
  }

  /** Every key, in order. */
  keys(): string[] {
    return this.#use((bucket) => {
      const pages = [];
      let cursor: bigint | undefined;
      do {
        const page = bucket.listKeys(cursor);
        pages.push(page.keys);
        cursor = page.cursor;
      } while (cursor !== undefined);
      return pages.flat();
    });
  }

  *values(): Generator<Value> {
    for (const [, value] of this.entries()) yield value;
  }

  *entries(): Generator<[string, Value]> {
    for (const key of this.keys()) {
      const value = this.get(key);
      if (value !== undefined) yield [key, value];
    }
  }

  [Symbol.iterator](): Generator<[string, Value]> {
    return this.entries();
  }

  #use<T>(use: (bucket: store.Bucket) => T): T {
    try {
      return using(store.open(this.#name), use);
    } catch (thrown) {
      const { tag, val } = payloadOf<{ tag: string; val?: string }>(thrown);
      if (tag === "access-denied") {
        throw new Failure("denied", "this tool was not granted that use of a key-value store");
      }
      throw new Failure("error", val ?? "the bucket's name is too long");
    }
  }
}
