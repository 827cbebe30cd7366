// A server that asks its user a question: on SDK `1` or `2`, over `stdio` or `http`.

import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer as Server1 } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler, inputRequired, McpServer as Server2 } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

import { listen } from "./loopback.mjs";

const [generation, door] = process.argv.slice(2);
const INFO = { name: "asking", version: "1.0.0" };
const ASK = { description: "Asks for a colour.", inputSchema: z.object({ thing: z.string(), paired: z.boolean().optional() }) };

const reply = (answer) => ({ content: [{ type: "text", text: JSON.stringify(answer) }] });
const question = (thing) => ({
  message: `Which colour is the ${thing}?`,
  requestedSchema: { type: "object", properties: { colour: { type: "string" } }, required: ["colour"] },
});

/** Holds a paired call until the other is in flight too. */
let paired = 0;
async function awaitPair() {
  paired++;
  while (paired % 2) await delay(10);
}

function first() {
  const server = new Server1(INFO);
  server.registerTool("ask", ASK, async ({ thing, paired }, { requestId, sendNotification, _meta }) => {
    const progressToken = _meta?.progressToken;
    if (progressToken !== undefined) await sendNotification({ method: "notifications/progress", params: { progressToken, progress: 0 } });
    if (paired) await awaitPair();
    // Sent whatever the client has offered.
    const request = { method: "elicitation/create", params: question(thing) };
    return reply(await server.server.request(request, z.looseObject({}), { relatedRequestId: requestId }));
  });
  return server;
}

function second() {
  const server = new Server2(INFO);
  server.registerTool("ask", ASK, async ({ thing, paired }, { mcpReq }) => {
    if (mcpReq.inputResponses?.colour) return reply(mcpReq.inputResponses.colour);
    if (paired) await awaitPair();
    return inputRequired({ inputRequests: { colour: inputRequired.elicit(question(thing)) } });
  });
  return server;
}

const sessions = new Map();
async function inSession(request, response) {
  let transport = sessions.get(request.headers["mcp-session-id"]);
  if (!transport) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await first().connect(transport);
  }
  await transport.handleRequest(request, response);
}

if (door === "http") listen(generation === "1" ? inSession : toNodeHandler(createMcpHandler(second, { legacy: "reject" })));
else if (generation === "1") await first().connect(new StdioServerTransport());
else serveStdio(second, { legacy: "reject" });
