// A typed function as a tool: JSON Schemas from its schemas, and JSON in and out.

import { Failure } from "./failure.ts";
import { Output, errorText } from "./output.ts";
import { type JsonSchema, type Schema, jsonSchema, parse } from "./schema.ts";

const KINDS = ["query", "action", "job"] as const;

export interface ToolOptions<Input, Result> {
  /** A query only reads. An action may write. A job may write, run long, and run as a task. */
  kind: (typeof KINDS)[number];
  /** What a model reads to decide when and how to call the tool. */
  description: string;
  /** The arguments, as `z.object({ … })`. Without it the tool takes none. */
  inputSchema?: Schema<unknown, Input>;
  /** What the function returns. */
  outputSchema?: Schema<Result, unknown>;
  /** The call may destroy or overwrite something. */
  destructive?: boolean;
  /** A name for people. */
  title?: string;
  /** How the audit log words a call, such as `Close ticket {id}`. */
  record?: string;
}

/** What `tool` makes, and `capability` lists. */
export interface Tool {
  /** The `tool` record of the WIT interface. */
  readonly definition: { readonly name: string; readonly [field: string]: unknown };
  run(input: string): Promise<Output>;
}

/**
 * Makes a tool of a function. A string that it returns is text, and nothing is "Done.". An object is
 * structured output, and any other value is that too, as `{ result }`. For more, return an `Output`.
 */
export function tool<Input = Record<string, never>, Result = unknown>(
  name: string,
  options: ToolOptions<Input, Result>,
  run: (input: Input) => NoInfer<Result> | Output | Promise<NoInfer<Result> | Output>,
): Tool {
  const { outputSchema, inputSchema } = options;
  const { definition, form } = define(name, options);
  const invalidInput = (why: string) => new Failure("invalid_input", why);
  const invalidResult = (why: string) => new TypeError(`the result of ${name} does not fit its outputSchema: ${why}`);
  return {
    definition,
    async run(json) {
      const input: unknown = JSON.parse(json);
      const returned = await run(inputSchema ? await parse(inputSchema, input, invalidInput) : (input as Input));
      if (returned instanceof Output) return returned;
      if (isErrorResult(returned)) throw new Failure("error", errorText(returned.content));
      return toOutput(outputSchema ? await parse(outputSchema, returned, invalidResult) : returned, form);
    },
  };
}

/** The way in which a handler written for the MCP SDK fails. */
function isErrorResult(value: unknown): value is { content: unknown[] } {
  const { isError, content } = (value ?? {}) as { isError?: unknown; content?: unknown };
  return isError === true && Array.isArray(content);
}

/** How a result is sent. With no output schema, or a string's, the value decides. */
type Form = "object" | "wrapped" | "by value";

function define(name: string, options: ToolOptions<unknown, unknown>): { definition: Tool["definition"]; form: Form } {
  const { kind, description, inputSchema, outputSchema, destructive = false, title, record } = options;
  try {
    if (!KINDS.includes(kind)) throw new TypeError('kind must be "query", "action" or "job"');
    if (typeof description !== "string") throw new TypeError("description must be a string");
    const input = inputSchema ? jsonSchema(inputSchema, "input") : { type: "object", properties: {} };
    const { form, schema } = describeResult(outputSchema);
    const schemas = { inputSchema: JSON.stringify(input), outputSchema: schema && JSON.stringify(schema) };
    const extras = JSON.stringify({ title, record });
    return { definition: { name, description, kind, destructive, ...schemas, extras }, form };
  } catch (cause) {
    throw new TypeError(`tool ${name}: ${(cause as Error).message}`, { cause });
  }
}

/** MCP needs the root of an output schema to be an object. */
function describeResult(outputSchema: Schema | undefined): { form: Form; schema?: JsonSchema } {
  const schema = outputSchema && jsonSchema(outputSchema, "output");
  if (!schema || schema.type === "string") return { form: "by value" };
  if (schema.type === "object") return { form: "object", schema };
  const result = jsonSchema(outputSchema, "output", "#/properties/result");
  return { form: "wrapped", schema: { type: "object", properties: { result }, required: ["result"] } };
}

function toOutput(value: unknown, form: Form): Output {
  if (form === "by value") {
    if (typeof value === "string") return new Output().text(value);
    if (value === undefined) return new Output().text("Done.");
  }
  const isRoot = form !== "wrapped" && isJsonObject(value);
  return new Output().structured(isRoot ? value : { result: value ?? null });
}

/** A date or a URL is an object here, but a string in JSON. */
function isJsonObject(value: unknown): value is object {
  const json: unknown = (value as { toJSON?: () => unknown } | null)?.toJSON?.() ?? value;
  return typeof json === "object" && json !== null && !Array.isArray(json);
}
