// The tools of the behaviour suite, which every language's SDK must serve alike.

import { readFile, writeFile } from "node:fs/promises";
import { Bucket, Failure, caller, capability, progress, tool } from "toolcell";
import * as z from "zod";

const text = z.string();
const counters = new Bucket("counters");

const tools = [
  tool("echo", { kind: "query", description: "Echoes.", inputSchema: z.object({ text }) }, ({ text }) => text),

  tool("fail", { kind: "query", description: "Fails.", inputSchema: z.object({ code: text }) }, ({ code }) => {
    throw new Failure(code, "it failed, as asked");
  }),

  tool("crash", { kind: "query", description: "Throws an error that nothing catches." }, () => {
    throw new Error("it crashed, as asked");
  }),

  tool(
    "count",
    { kind: "job", description: "Reports each step as progress.", inputSchema: z.object({ steps: z.int() }) },
    ({ steps }) => {
      for (let step = 1; step <= steps; step++) progress(step, steps);
      return "done";
    },
  ),

  tool(
    "random",
    { kind: "query", description: "Draws a random number.", outputSchema: z.object({ value: z.number() }) },
    () => ({ value: Math.random() }),
  ),

  tool(
    "read_file",
    { kind: "query", description: "Reads a file.", inputSchema: z.object({ path: text }) },
    ({ path }) => readFile(path, "utf8"),
  ),

  tool(
    "write_file",
    { kind: "action", description: "Writes a file.", inputSchema: z.object({ path: text, text }) },
    ({ path, text }) => writeFile(path, text),
  ),

  tool(
    "fetch",
    {
      kind: "action",
      description: "Requests a URL.",
      inputSchema: z.object({ url: text, method: text.default("GET") }),
      outputSchema: z.object({ status: z.int(), body: text }),
    },
    async ({ url, method }) => {
      const response = await fetch(url, { method, body: method === "POST" ? "sent" : undefined });
      return { status: response.status, body: await response.text() };
    },
  ),

  tool(
    "env",
    { kind: "query", description: "Reads a variable.", inputSchema: z.object({ name: text }) },
    ({ name }) => process.env[name] ?? "",
  ),

  tool(
    "whoami",
    {
      kind: "query",
      description: "Says who is calling.",
      outputSchema: z.object({ account: text.nullable(), tenant: text.nullable() }),
    },
    () => {
      const { account, tenant } = caller();
      return { account, tenant };
    },
  ),

  tool(
    "increment",
    {
      kind: "action",
      description: "Adds one to a stored counter.",
      inputSchema: z.object({ key: text }),
      outputSchema: z.object({ count: z.int() }),
    },
    ({ key }) => {
      const count = (counters.get(key) ?? 0) + 1;
      counters.set(key, count);
      return { count };
    },
  ),
];

export default capability({ description: "The behaviour suite's tools, in JavaScript", tools });
