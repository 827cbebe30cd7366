// `node:process`, which is also the global `process`.

import { getEnvironment } from "wasi:cli/environment@0.2.10";

/** The policy's variables. Empty while modules load, which happens at build time. */
export const env: Record<string, string | undefined> = Object.create(null) as Record<string, string>;

export function loadEnvironment(): void {
  for (const [name, value] of getEnvironment()) env[name] = value;
}

export const cwd = (): string => "/";

export function nextTick<Values extends unknown[]>(callback: (...values: Values) => void, ...values: Values): void {
  queueMicrotask(() => callback(...values));
}

export default { env, cwd, nextTick };
