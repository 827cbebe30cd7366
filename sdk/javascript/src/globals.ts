// Loaded before the project's modules, so that a library that keeps a global keeps this one.

import { fetch } from "./fetch.ts";
import process from "./process.ts";
import { random } from "./random.ts";

Object.assign(globalThis, { fetch, process });
Math.random = random;

// The engine's own returns normally, and its error surfaces later, where nothing can catch it.
AbortSignal.prototype.throwIfAborted = function (this: AbortSignal) {
  if (this.aborted) throw this.reason;
};
