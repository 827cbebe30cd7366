// The global `Buffer`.

import { Buffer } from "node:buffer";

Object.assign(globalThis, { Buffer });
