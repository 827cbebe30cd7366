// Node's modules, zod 3, and results in the shape of the MCP SDK's.

import { existsSync } from "node:fs";
import { capability, tool } from "toolcell";
import { z } from "zod";
import { beyondTheEngine, probes } from "./probes.js";

const query = (name, options, run) => tool(name, { kind: "query", description: "A probe.", ...options }, run);

const tools = [
  query("probe", { inputSchema: z.object({ name: z.string() }) }, async ({ name }) =>
    JSON.stringify(await { ...probes, ...beyondTheEngine }[name]()),
  ),

  query("exists", { inputSchema: z.object({ path: z.string() }) }, ({ path }) => String(existsSync(path))),

  query("refuse", { outputSchema: z.object({ count: z.number() }) }, () => ({
    isError: true,
    content: [{ type: "text", text: "out of stock" }],
  })),

  query(
    "move",
    {
      inputSchema: z.object({
        from: z.tuple([z.number(), z.number()]).describe("A point."),
        by: z
          .number()
          .default(1)
          .refine((by) => by !== 0, "it must move"),
      }),
      outputSchema: z.object({ to: z.array(z.number()) }),
    },
    ({ from, by }) => ({ to: from.map((coordinate) => coordinate + by) }),
  ),
];

export default capability({ description: "The usual libraries, in JavaScript", tools });
