// Between MCP's messages and the records of the WIT interfaces.

import { Buffer } from "node:buffer";
import { Failure } from "../src/failure.ts";
import { Output } from "../src/output.ts";

interface Listed {
  name: string;
  title?: string;
  description?: string;
}

export interface McpTool extends Listed {
  inputSchema: object;
  outputSchema?: object;
  annotations?: { title?: string; readOnlyHint?: boolean; destructiveHint?: boolean };
}

export interface McpResource extends Listed {
  uri?: string;
  uriTemplate?: string;
  mimeType?: string;
}

export interface McpPrompt extends Listed {
  arguments?: (Listed & { required?: boolean })[];
}

export interface Block {
  type: string;
  text?: string;
  data?: string;
  mimeType?: string;
  [key: string]: unknown;
}

export interface ToolResult {
  content?: Block[];
  structuredContent?: object;
  isError?: boolean;
}

const VARIABLE = /\{(\+?)(\w+)\}/g;

function common({ name, title, description = "" }: Listed) {
  return { name, description, extras: JSON.stringify({ title }) };
}

/** As in MCP, a tool that says nothing may write and destroy. */
export function toTool(tool: McpTool) {
  const { title, readOnlyHint = false, destructiveHint = true } = tool.annotations ?? {};
  return {
    ...common({ title, ...tool }),
    kind: readOnlyHint ? "query" : "action",
    destructive: !readOnlyHint && destructiveHint,
    inputSchema: JSON.stringify(tool.inputSchema),
    outputSchema: tool.outputSchema && JSON.stringify(tool.outputSchema),
  };
}

/** The host finds a resource by its name, which MCP does not require to be unique. */
export function toResources(resources: McpResource[]) {
  return resources.map((resource) => {
    const { name, uriTemplate, uri = uriTemplate ?? "", mimeType } = resource;
    if (uriTemplate?.replace(VARIABLE, "").includes("{")) {
      const help = `add "${name}" to "omit" under "toolcell" in package.json`;
      throw new Failure("unsupported", `the template ${uri} has more than {x} and {+x}: ${help}`);
    }
    const isShared = resources.some((other) => other !== resource && other.name === name);
    return { ...common(resource), name: isShared ? uri : name, uri, mimeType };
  });
}

export function toPrompt(prompt: McpPrompt) {
  const listed = (prompt.arguments ?? []).map(({ name, description = "", required = false }) => {
    return { name, description, required };
  });
  return { ...common(prompt), arguments: listed };
}

export function expand(template: string, variables: Record<string, string>): string {
  return template.replace(VARIABLE, (_, plus: string, name: string) =>
    (plus ? encodeURI : encodeURIComponent)(variables[name] ?? ""),
  );
}

export function toOutput({ content = [], structuredContent }: ToolResult): Output {
  const output = new Output();
  for (const block of content) {
    const { type, text = "", data = "", mimeType = "" } = block;
    if (type === "text") output.text(text);
    else if (type === "image" || type === "audio") output[type](mimeType, Buffer.from(data, "base64"));
    else output.block(block);
  }
  return structuredContent ? output.structured(structuredContent) : output;
}

export function toBody(uri: string, contents: { text?: string; blob?: string }[]) {
  const [only] = contents;
  if (!only) throw new Failure("not_found", `there is nothing at ${uri}`);
  if (contents.length > 1) {
    throw new Failure("unsupported", `${uri} has ${contents.length} contents, and a component's resource has one`);
  }
  return only.blob === undefined
    ? { tag: "text", val: only.text }
    : { tag: "blob", val: Buffer.from(only.blob, "base64") };
}
