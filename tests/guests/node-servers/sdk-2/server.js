// A server on the SDK's second major version, with settings that it reads as it starts.

import { randomBytes } from "node:crypto";
import { McpServer, ResourceTemplate, completable } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import * as z from "zod";

const { NOTES_TOKEN, GREETING = "Hello" } = process.env;
if (!NOTES_TOKEN) throw new Error("NOTES_TOKEN is not set");
const signingKey = randomBytes(16).toString("hex");

const NOTES = { todo: "Renew the domain.", tour: "Köln, then 日本." };
const PIXEL = Buffer.of(0, 255, 128).toString("base64");
const text = (value) => ({ content: [{ type: "text", text: value }] });
const ids = (typed) => Object.keys(NOTES).filter((id) => id.startsWith(typed));
const annotations = { readOnlyHint: true };

const server = new McpServer({ name: "notes", version: "2.0.0" }, { instructions: "Keeps notes." });

server.registerTool("settings", { annotations }, () =>
  text([GREETING, NOTES_TOKEN, ...process.argv.slice(2)].join(" ")),
);
server.registerTool("key", { annotations }, () => text(signingKey));
server.registerTool("picture", { annotations }, () => ({
  content: [{ type: "image", mimeType: "image/png", data: PIXEL }],
}));
server.registerTool("refuse", { annotations }, () => ({ ...text("not today"), isError: true }));

server.registerTool(
  "count",
  { inputSchema: z.object({ steps: z.int() }), outputSchema: z.object({ steps: z.int() }) },
  async ({ steps }, { mcpReq }) => {
    for (let progress = 1; progress <= steps; progress++) {
      const params = { progressToken: mcpReq._meta.progressToken, progress, total: steps };
      await mcpReq.notify({ method: "notifications/progress", params });
    }
    return { ...text("done"), structuredContent: { steps } };
  },
);

server.registerTool("download", { annotations, inputSchema: z.object({ url: z.string() }) }, async ({ url }) => {
  const response = await fetch(url, { headers: { "Accept-Encoding": "gzip" }, signal: AbortSignal.timeout(30_000) });
  return text(await response.text());
});

server.registerResource("Our logo", "notes://logo", { mimeType: "image/png" }, ({ href }) => ({
  contents: [{ uri: href, mimeType: "image/png", blob: PIXEL }],
}));

server.registerResource(
  "note",
  new ResourceTemplate("notes://note/{id}", { list: undefined, complete: { id: ids } }),
  { mimeType: "text/plain" },
  ({ href }, { id }) => ({ contents: [{ uri: href, mimeType: "text/plain", text: NOTES[id] }] }),
);

server.registerPrompt("review", { argsSchema: z.object({ id: completable(z.string(), ids) }) }, ({ id }) => ({
  messages: [{ role: "user", content: { type: "text", text: `${GREETING}! Review: ${NOTES[id]}` } }],
}));

await server.connect(new StdioServerTransport());
