// `node:os`. A component learns nothing about the machine that it runs on.

import { env } from "../src/process.ts";

export const EOL = "\n";
export const arch = (): string => "wasm32";
export const endianness = (): string => "LE";
export const homedir = (): string => env.HOME ?? "/home";
/** Paths and line ends are those of Linux, on every host. */
export const platform = (): string => "linux";
export const type = (): string => "Linux";
export const tmpdir = (): string => "/tmp";
