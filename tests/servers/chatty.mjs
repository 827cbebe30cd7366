// A server that logs on stdout, and answers two seconds later.

import { setTimeout as delay } from "node:timers/promises";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

const server = new McpServer({ name: "chatty", version: "1.0.0" });
server.registerTool("work", { description: "Works aloud." }, async () => {
  console.log("INFO starting work");
  await delay(2_000);
  return { content: [{ type: "text", text: "done" }] };
});
await server.connect(new StdioServerTransport());
