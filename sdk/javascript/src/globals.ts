// Loaded before the project's modules, so that a library that keeps a global keeps this one.

import { fetch } from "./fetch.ts";
import "./locale.ts";
import process from "./process.ts";
import { random } from "./random.ts";

Object.assign(globalThis, { fetch, process });
Math.random = random;

// The host reads each line's level from its first word, and a line without one is information.
for (const [method, level] of [["debug", "DEBUG"], ["warn", "WARNING"], ["error", "ERROR"]] as const) {
  const print = console[method].bind(console);
  const continued = (value: unknown) => (typeof value === "string" ? value.replaceAll("\n", `\n${level} `) : value);
  console[method] = (...values: unknown[]) => print(level, ...values.map(continued));
}

// The engine's own returns normally, and its error surfaces later, where nothing can catch it.
AbortSignal.prototype.throwIfAborted = function (this: AbortSignal) {
  if (this.aborted) throw this.reason;
};
