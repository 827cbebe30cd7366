// JSON Schemas for zod 3, which has none of its own.

import { zodToJsonSchema } from "library:zod-to-json-schema";
import { type JsonSchema, fallbacks } from "../src/schema.ts";

/** The library writes draft 7, whose tuples differ from today's. */
function modernTuple(json: JsonSchema | undefined): JsonSchema | undefined {
  if (!json || !Array.isArray(json.items)) return json;
  const { items, additionalItems, ...rest } = json;
  return { ...rest, prefixItems: items, items: additionalItems };
}

fallbacks.push((schema, side) => {
  if (!(schema as { _def?: { typeName?: string } })._def?.typeName) return undefined;
  return zodToJsonSchema(schema, {
    pipeStrategy: side,
    // What a transform gives cannot be known.
    effectStrategy: side === "input" ? "input" : "any",
    // zod drops unknown keys unless an object is strict, so they are no error.
    removeAdditionalStrategy: "strict",
    allowedAdditionalProperties: undefined,
    postProcess: modernTuple,
  });
});
