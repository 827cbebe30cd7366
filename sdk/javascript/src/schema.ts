// Schemas, through the Standard Schema interface, so that the project chooses its own copy of zod.

export type JsonSchema = Record<string, unknown>;

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

type Checked<T> = { readonly value: T; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** A schema of zod 3.24 to 3.25, of zod 4.2 or later, or another Standard Schema that can give its JSON Schema. */
export interface Schema<In = unknown, Out = In> {
  readonly "~standard": {
    readonly types?: { readonly input: In; readonly output: Out } | undefined;
    readonly validate: (value: unknown) => Checked<Out> | Promise<Checked<Out>>;
    readonly jsonSchema?: Record<"input" | "output", (options: { target: "draft-2020-12" }) => JsonSchema>;
  };
}

/** Gives the JSON Schema of a schema that cannot give its own. The build adds one if the project has zod 3. */
export const fallbacks: ((schema: object, side: "input" | "output") => JsonSchema | undefined)[] = [];

/** The JSON Schema of what a schema accepts or gives. `at` is where it will stand in a larger one. */
export function jsonSchema(schema: Schema, side: "input" | "output", at = "#"): JsonSchema {
  const standard = (schema as Partial<Schema>)["~standard"];
  const own = standard?.jsonSchema?.[side]({ target: "draft-2020-12" });
  const converted = own ?? (standard && fallbacks.map((convert) => convert(schema, side)).find(Boolean));
  if (!converted) {
    throw new TypeError(`${side}Schema must be a schema such as z.object({ … }), of zod 3.24, 3.25, or 4.2 or later`);
  }
  const json = { ...converted, $schema: undefined };
  const tidy = (key: string, value: unknown) => {
    if (key === "$ref" && typeof value === "string") return value.replace(/^#/, at);
    // zod puts these bounds on every integer, and a model would read them on every turn.
    if (key === "minimum" && value === Number.MIN_SAFE_INTEGER) return undefined;
    if (key === "maximum" && value === Number.MAX_SAFE_INTEGER) return undefined;
    return value;
  };
  return JSON.parse(JSON.stringify(json, tidy)) as JsonSchema;
}

/** Applies a schema's checks, defaults and transforms. */
export async function parse<T>(schema: Schema<unknown, T>, value: unknown, error: (why: string) => Error): Promise<T> {
  const checked = await schema["~standard"].validate(value);
  if (!checked.issues) return checked.value;
  const explain = ({ message, path = [] }: Issue) => {
    const pointer = path.map((step) => `/${String(typeof step === "object" ? step.key : step)}`).join("");
    return pointer ? `${pointer}: ${message}` : message;
  };
  throw error(checked.issues.map(explain).join("; "));
}
