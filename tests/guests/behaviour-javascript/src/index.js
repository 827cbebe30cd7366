// The tools of the behaviour suite, which every language's SDK must serve alike, and resources and prompts.

import { mkdtemp, readFile, readdir, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Bucket, Failure, Output, caller, capability, progress, prompt, resource, tool } from "toolcell";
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
    "fetch_all",
    {
      kind: "query",
      description: "Requests several URLs at once.",
      inputSchema: z.object({ urls: z.array(text) }),
      outputSchema: z.object({ bodies: z.array(text) }),
    },
    async ({ urls }) => ({ bodies: await Promise.all(urls.map(async (url) => (await fetch(url)).text())) }),
  ),

  tool(
    "local_time",
    {
      kind: "query",
      description: "Fails as `unsupported`, since the engine has no time zones.",
      inputSchema: z.object({ instant: text, zone: text }),
    },
    ({ instant, zone }) => new Date(instant).toLocaleString("sv-SE", { timeZone: zone }).slice(0, 16),
  ),

  tool(
    "scratch",
    {
      kind: "query",
      description: "Writes a temporary file, and reads it back.",
      inputSchema: z.object({ text }),
      outputSchema: z.object({ before: z.int(), text }),
    },
    async ({ text }) => {
      const before = (await readdir(tmpdir())).length;
      const file = join(await mkdtemp(join(tmpdir(), "scratch-")), "text.txt");
      await writeFile(file, text);
      return { before, text: await readFile(file, "utf8") };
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

const NOTES = new Map(Object.entries({ todo: "Renew the domain.", tour: "Köln, then 日本.", "a b": "Spaced." }));
const LOGO = Uint8Array.of(0, 255, 128);

function note({ id }) {
  if (!NOTES.has(id)) throw new Failure("not_found", `there is no note ${id}`);
  return NOTES.get(id);
}

const resources = [
  resource(
    "note",
    {
      uri: "notes://note/{id}",
      description: "One note.",
      mimeType: "text/plain",
      title: "A note",
      complete: { id: (typed) => [...NOTES.keys()].filter((id) => id.startsWith(typed)) },
    },
    note,
  ),

  resource("logo", { uri: "notes://logo", description: "Bytes that are not text.", mimeType: "image/png" }, () => LOGO),

  resource(
    "file",
    {
      uri: "notes://file/{+path}",
      description: "A file, by its path from the root.",
      complete: { path: async (typed) => (await readdir(`/${typed}`)).sort() },
    },
    ({ path }) => readFile(`/${path}`, "utf8"),
  ),

  resource("noisy", { uri: "notes://noisy", description: "Prints at every level." }, () => {
    console.debug("looking");
    console.log("found");
    console.warn("stale\nand torn");
    console.error("lost");
    return "printed";
  }),
];

const prompts = [
  prompt(
    "review",
    {
      description: "Asks for a review.",
      title: "Review a note",
      inputSchema: z.object({
        id: text.describe("The note's id."),
        tone: z.enum(["kind", "keen", "blunt"]).default("kind"),
      }),
    },
    ({ id, tone }) => `Be ${tone}: ${note({ id })}`,
  ),

  prompt(
    "trip",
    {
      description: "Plans a trip.",
      inputSchema: z.object({ country: text, city: text, days: z.coerce.number().int() }),
      complete: { city: (typed, { country }) => Array.from({ length: 150 }, (_, n) => `${typed}${n} in ${country}`) },
    },
    ({ country, city, days }) => [
      `${days + 1} nights in ${city}, ${country}`,
      { role: "assistant", content: new Output().text("Here is a map.").image("image/png", LOGO) },
    ],
  ),

  prompt("broken", { description: "Crashes." }, () => {
    throw new Error("it crashed, as asked");
  }),
];

export default capability({ description: "The behaviour suite's tools, in JavaScript", tools, resources, prompts });
