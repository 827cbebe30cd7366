// The official reference servers over Streamable HTTP, with sessions: `everything`, or `filesystem FOLDER`.
// The first has an HTTP mode, but it listens on every interface. The second has none, so it is relayed.

import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";

import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createServer } from "@modelcontextprotocol/server-everything/dist/server/index.js";

import { listen } from "./loopback.mjs";

const [name, folder] = process.argv.slice(2);

const attach = {
  async everything(transport) {
    const { server, cleanup } = createServer();
    server.server.onclose = () => cleanup(transport.sessionId);
    await server.connect(transport);
  },
  async filesystem(transport) {
    const script = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-filesystem/dist/index.js"));
    const child = new StdioClientTransport({ command: process.execPath, args: [script, folder], stderr: "ignore" });
    child.onmessage = (message) => transport.send(message).catch(console.error);
    transport.onmessage = (message) => child.send(message).catch(console.error);
    transport.onclose = () => child.close();
    await child.start();
  },
}[name];

const sessions = new Map();

/** A transport that refuses anything but `initialize`, and gets a server once that has come. */
function newSession() {
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    // As in `everything`'s own HTTP mode. With a store, each stream opens with an event that has no data.
    eventStore: new InMemoryEventStore(),
    async onsessioninitialized(id) {
      sessions.set(id, transport);
      await attach(transport);
    },
  });
  return transport;
}

listen((request, response) =>
  (sessions.get(request.headers["mcp-session-id"]) ?? newSession()).handleRequest(request, response),
);
