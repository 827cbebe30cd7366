// `node:util`.

import util from "library:util";

export const { callbackify, debuglog, deprecate, format, inherits, inspect, promisify, types } = util;
export const { TextDecoder, TextEncoder } = globalThis;
