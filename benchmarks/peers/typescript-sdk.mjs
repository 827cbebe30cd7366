// A server on the official TypeScript SDK: `typescript-sdk.mjs stdio|http ERA TOOL [PATH]`.
// It offers only the tool that is measured, since stateless HTTP builds a server for each request.

import { readdirSync, readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";

import { createMcpHandler, fromJsonSchema, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const [door, era, name, path] = process.argv.slice(2);
const hasHandshake = era === "2025-11-25";
const journal = name === "act" ? await open(path, "a") : undefined;

const answer = (text) => ({ content: [{ type: "text", text }] });

async function act({ text }) {
  await journal.write(`${text}\n`);
  await journal.datasync();
  return answer(text);
}

function* filesBelow(folder) {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    if (entry.name.startsWith(".")) continue;
    if (entry.isDirectory()) yield* filesBelow(join(folder, entry.name));
    else yield join(folder, entry.name);
  }
}

function search({ query }) {
  const found = { matches: [], files_searched: 0 };
  for (const file of filesBelow(path)) {
    const contents = readFileSync(file, "utf8");
    found.files_searched += 1;
    if (!contents.includes(query)) continue;
    contents.split("\n").forEach((text, index) => {
      if (text.includes(query)) found.matches.push({ path: file, line: index + 1, text: text.trim() });
    });
  }
  return { ...answer(JSON.stringify(found)), structuredContent: found };
}

const [parameter, run] = {
  echo: ["text", ({ text }) => answer(text)],
  act: ["text", act],
  search: ["query", search],
  fetch: ["url", async ({ url }) => answer(await (await fetch(url)).text())],
}[name];
const schema = z.object({ [parameter]: z.string() });
// Over HTTP the SDK would turn a Zod schema into JSON Schema for each request. On stdio, Zod starts sooner.
const definition = { inputSchema: door === "http" ? fromJsonSchema(z.toJSONSchema(schema, { io: "input" })) : schema };

function build() {
  const server = new McpServer({ name: "peer", version: "0" });
  server.registerTool(name, definition, run);
  return server;
}

async function serveHttp() {
  const { createServer } = await import("node:http");
  const { NodeStreamableHTTPServerTransport, toNodeHandler } = await import("@modelcontextprotocol/node");
  // The handler's own fallback for the handshake era always answers with an event stream, which is slower.
  async function withTransport(request, response, body) {
    const transport = new NodeStreamableHTTPServerTransport({ sessionIdGenerator: undefined, enableJsonResponse: true });
    await build().connect(transport);
    await transport.handleRequest(request, response, body);
  }
  const handle = hasHandshake ? withTransport : toNodeHandler(createMcpHandler(build, { responseMode: "json" }));
  // A body that is already parsed spares the SDK a web stream.
  createServer((request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => handle(request, response, JSON.parse(Buffer.concat(chunks).toString())));
  }).listen(0, "127.0.0.1");
}

if (door === "http") {
  await serveHttp();
} else {
  const { serveStdio, StdioServerTransport } = await import("@modelcontextprotocol/server/stdio");
  if (hasHandshake) await build().connect(new StdioServerTransport());
  else serveStdio(build);
}
