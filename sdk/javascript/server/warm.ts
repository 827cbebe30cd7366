// Has a throwaway server answer one call at build time. zod compiles each of the SDK's schemas on
// first use, and this puts that work into the snapshot.

import { HELLO } from "./session.ts";

interface Transport {
  start(): Promise<void>;
  send(message: object): Promise<void>;
  onmessage?: (message: object) => void;
}

interface McpServer {
  /** Early releases lack it. */
  registerTool?(name: string, options: object, handler: () => object): void;
  connect(transport: Transport): Promise<void>;
}

export async function warm({ McpServer }: { McpServer?: new (info: object) => McpServer }): Promise<void> {
  const server = McpServer && new McpServer({ name: "throwaway", version: "1" });
  if (!server?.registerTool) return;
  server.registerTool("nothing", {}, () => ({ content: [{ type: "text", text: "" }], structuredContent: {} }));
  let answered = () => {};
  const transport: Transport = { start: async () => {}, send: async () => answered() };
  await server.connect(transport);
  const send = (message: object) => transport.onmessage?.({ jsonrpc: "2.0", ...message });
  const ask = (id: number, method: string, params: object) =>
    new Promise<void>((resolve) => {
      answered = resolve;
      send({ id, method, params });
    });
  await ask(1, "initialize", HELLO);
  send({ method: "notifications/initialized" });
  await ask(2, "tools/call", { name: "nothing", arguments: {}, _meta: { progressToken: "call" } });
}
