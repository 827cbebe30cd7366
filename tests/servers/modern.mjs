// A server on the official TypeScript SDK 2.x that refuses the handshake era: `stdio` or `http`.

import { setTimeout as delay } from "node:timers/promises";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

import { listen } from "./loopback.mjs";

const text = (words) => [{ type: "text", text: words }];

function create() {
  const server = new McpServer({ name: "modern", version: "1.0.0" });
  server.registerTool(
    "divide",
    {
      description: "Divides a by b.",
      inputSchema: z.object({ a: z.number(), b: z.number() }),
      outputSchema: z.object({ quotient: z.number() }),
    },
    ({ a, b }) => {
      if (b === 0) throw new Error("cannot divide by zero");
      return { content: text(`${a / b}`), structuredContent: { quotient: a / b } };
    },
  );
  server.registerTool(
    "picture",
    { description: "Returns base64 data as an image.", inputSchema: z.object({ data: z.string() }) },
    ({ data }) => ({ content: [{ type: "image", mimeType: "image/png", data }] }),
  );
  server.registerTool(
    "count",
    { description: "Reports each step.", inputSchema: z.object({ steps: z.int() }) },
    async ({ steps }, { mcpReq }) => {
      for (let progress = 1; progress <= steps; progress++) {
        const params = { progressToken: mcpReq._meta.progressToken, progress, total: steps };
        await mcpReq.notify({ method: "notifications/progress", params });
        await delay(150);
      }
      return { content: text("counted") };
    },
  );
  return server;
}

if (process.argv[2] === "http") listen(toNodeHandler(createMcpHandler(create, { legacy: "reject" })));
else serveStdio(create, { legacy: "reject" });
