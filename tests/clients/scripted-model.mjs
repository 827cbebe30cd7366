// Usage: node scripted-model.mjs PORT CALLS COMMAND...
// Stands in for the Responses API while COMMAND runs. It asks for each of CALLS, a JSON list of
// `{ server, tool, input }`, in turn, and then answers with a JSON list of the outputs that it was given.

import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";

const [port, script, command, ...args] = process.argv.slice(2);
const calls = JSON.parse(script);

const message = (text) => ({ type: "message", id: "answer", role: "assistant", content: [{ type: "output_text", text }] });

function nextItem({ input, tools }) {
  const outputs = input.filter(({ type }) => type === "function_call_output").map(({ output }) => output);
  const call = calls[outputs.length];
  if (!call) return message(JSON.stringify(outputs));
  const namespace = `mcp__${call.server}`;
  const isOffered = tools.find(({ name }) => name === namespace)?.tools.some(({ name }) => name === call.tool);
  if (!isOffered) return message(`${call.server} does not offer ${call.tool}`);
  return { type: "function_call", call_id: `call-${outputs.length}`, namespace, name: call.tool, arguments: JSON.stringify(call.input) };
}

const server = http.createServer(async (request, response) => {
  if (request.url !== "/v1/responses") return response.writeHead(404).end();
  const item = nextItem(await json(request));
  const send = (type, fields) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" });
  send("response.created", { response: { id: "turn" } });
  send("response.output_item.done", { item });
  send("response.completed", { response: { id: "turn" } });
  return response.end();
});
await once(server.listen(Number(port), "127.0.0.1"), "listening");

const child = spawn(command, args, { stdio: "inherit" });
process.on("SIGTERM", () => child.kill());
const [status] = await once(child, "exit");
process.exit(status ?? 1);
