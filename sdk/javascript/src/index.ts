/// <reference path="./imports.d.ts" />
/// <reference path="./node.d.ts" />

// Write a Toolcell capability as ordinary typed functions. `fetch` and `process.env` are globals.

export { type Caller, caller, progress } from "./call.ts";
export { type Capability, capability } from "./capability.ts";
export {
  type Complete,
  type Message,
  type Prompt,
  type PromptOptions,
  type Resource,
  type ResourceOptions,
  prompt,
  resource,
} from "./extensions.ts";
export { Failure, type FailureOptions } from "./failure.ts";
export { default as fs } from "./fs.ts";
export { Bucket } from "./keyvalue.ts";
export { type Folder, folders } from "./mounts.ts";
export { type Need, need } from "./need.ts";
export { Output } from "./output.ts";
export type { Schema } from "./schema.ts";
export { type Tool, type ToolOptions, tool } from "./tool.ts";
