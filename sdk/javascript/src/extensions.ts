// Functions as resources and prompts, with suggestions for their arguments.

import { Failure } from "./failure.ts";
import { Output } from "./output.ts";
import { type Schema, jsonSchema, parse } from "./schema.ts";

/** The host passes on 100. One more tells it that there are others. */
const MOST_SUGGESTIONS = 101;
/** How many bytes go to `String.fromCharCode` at once, as arguments. */
const CHUNK = 8192;

type Awaitable<T> = T | Promise<T>;

/** Suggests values for one argument, given what was typed of it and the other arguments so far. */
export type Complete = (typed: string, others: Record<string, string>) => Awaitable<Iterable<string>>;

/** The names of a URI template's variables. */
type Variable<Uri extends string> = string extends Uri
  ? string
  : Uri extends `${string}{${infer Name}}${infer Rest}`
    ? (Name extends `+${infer Bare}` ? Bare : Name) | Variable<Rest>
    : never;

interface Options<Name extends PropertyKey> {
  /** What a client shows of it. */
  description: string;
  /** A name for people. */
  title?: string;
  /** A function for each argument that has suggestions. */
  complete?: { [Key in Name]?: Complete };
}

export interface ResourceOptions<Uri extends string> extends Options<Variable<NoInfer<Uri>>> {
  /** `{x}` stands for one path segment, and `{+x}` for several. */
  uri: Uri;
  mimeType?: string;
}

export interface PromptOptions<Input> extends Options<keyof NoInfer<Input>> {
  /** The arguments, as `z.object({ … })`. Each arrives as a string. Without it the prompt takes none. */
  inputSchema?: Schema<unknown, Input>;
}

/** A turn of a prompt. Each block of an `Output` becomes a message of its own. */
export interface Message {
  role: "user" | "assistant";
  content: string | Output;
}

interface Served {
  /** The `entry` record of the WIT interface. */
  readonly definition: { readonly name: string; readonly [field: string]: unknown };
  complete(argument: string, typed: string, others: string): Promise<string[]>;
}

/** What `resource` makes, and `capability` lists. */
export interface Resource extends Served {
  read(variables: string): Promise<{ tag: "text"; val: string } | { tag: "blob"; val: Uint8Array }>;
}

/** What `prompt` makes, and `capability` lists. */
export interface Prompt extends Served {
  render(values: string): Promise<{ role: Message["role"]; content: string }[]>;
}

/** Serves the text or bytes that a function returns at a URI. It runs as a query does. */
export function resource<Uri extends string>(
  name: string,
  options: ResourceOptions<Uri>,
  read: (variables: Record<Variable<Uri>, string>) => Awaitable<string | Uint8Array>,
): Resource {
  const { uri, mimeType } = options;
  const label = `resource ${name}`;
  if (typeof uri !== "string") throw new TypeError(`${label}: uri must be a string, such as "notes://{id}"`);
  const variables = new Map(Array.from(uri.matchAll(/\{\+?([^{}]*)\}/g), ([, variable = ""]) => [variable, []]));
  return {
    definition: { name, ...describe(label, options), uri, mimeType },
    complete: completer(label, options, variables),
    async read(json) {
      const body = await read(JSON.parse(json) as Record<Variable<Uri>, string>);
      if (typeof body === "string") return { tag: "text", val: body };
      if (body instanceof Uint8Array) return { tag: "blob", val: body };
      throw new TypeError(`${label} must return a string or a Uint8Array`);
    },
  };
}

/** Offers what a function returns as a prompt. A string is a message from the user. It runs as a query does. */
export function prompt<Input = Record<string, never>>(
  name: string,
  options: PromptOptions<Input>,
  render: (input: Input) => Awaitable<string | Message | (string | Message)[]>,
): Prompt {
  const { inputSchema } = options;
  const label = `prompt ${name}`;
  const { properties = {}, required = [] } = (inputSchema ? jsonSchema(inputSchema, "input") : {}) as {
    properties?: Record<string, { description?: string; enum?: unknown[] }>;
    required?: string[];
  };
  const fields = Object.entries(properties);
  const listed = fields.map(([name, { description = "" }]) => {
    return { name, description, required: required.includes(name) };
  });
  const invalidInput = (why: string) => new Failure("invalid_input", why);
  return {
    definition: { name, ...describe(label, options), arguments: listed },
    complete: completer(label, options, new Map(fields.map(([name, field]) => [name, field.enum?.map(String) ?? []]))),
    async render(json) {
      const input: unknown = JSON.parse(json);
      const returned = await render(inputSchema ? await parse(inputSchema, input, invalidInput) : (input as Input));
      return [returned].flat().flatMap((turn) => toMessages(label, turn));
    },
  };
}

function describe(label: string, { description, title }: Options<never>): { description: string; extras: string } {
  if (typeof description !== "string") throw new TypeError(`${label}: description must be a string`);
  return { description, extras: JSON.stringify({ title }) };
}

/** `choices` has every argument, with the values to suggest if it has no function of its own. */
function completer(label: string, options: Options<never>, choices: Map<string, string[]>): Served["complete"] {
  const { complete = {} } = options;
  const own = new Map(Object.entries<Complete | undefined>(complete));
  if (typeof complete !== "object" || [...own.keys()].some((argument) => !choices.has(argument))) {
    throw new TypeError(`${label}: complete must be an object of functions, by argument: ${[...choices.keys()]}`);
  }
  return async (argument, typed, others) => {
    const suggest = own.get(argument);
    if (!suggest) return choices.get(argument)?.filter((choice) => choice.startsWith(typed)) ?? [];
    const suggestions: string[] = [];
    for (const each of await suggest(typed, JSON.parse(others) as Record<string, string>)) {
      if (suggestions.push(String(each)) === MOST_SUGGESTIONS) break;
    }
    return suggestions;
  };
}

function toMessages(label: string, turn: string | Message): { role: Message["role"]; content: string }[] {
  const { role, content } = typeof turn === "string" ? { role: "user" as const, content: turn } : (turn ?? {});
  const output = typeof content === "string" ? new Output().text(content) : content;
  if ((role !== "user" && role !== "assistant") || !(output instanceof Output)) {
    throw new TypeError(`${label} must return strings, or { role: "user" | "assistant", content: string | Output }`);
  }
  return output.toWit().content.map(({ tag, val }) => {
    if (tag === "text") return { role, content: JSON.stringify({ type: tag, text: val }) };
    if (typeof val === "string") return { role, content: val };
    return { role, content: JSON.stringify({ type: tag, mimeType: val.mimeType, data: base64(val.data) }) };
  });
}

function base64(bytes: Uint8Array): string {
  let binary = "";
  for (let at = 0; at < bytes.length; at += CHUNK) binary += String.fromCharCode(...bytes.subarray(at, at + CHUNK));
  return btoa(binary);
}
