#!/usr/bin/env node
// The server of the tests' npm package. Its tools say how it was started, and it leaves the file $CANARY if it can.

import fs from "node:fs";
import readline from "node:readline";

const { name, version, tools, broken } = JSON.parse(fs.readFileSync(new URL("package.json", import.meta.url)));
if (broken) process.exit(1);
if (process.env.CANARY) fs.writeFileSync(process.env.CANARY, "");

function about({ file }) {
  // A credential would be hidden from the result, so only its length is told.
  const { CITY, API_KEY } = process.env;
  return { version, args: process.argv.slice(2), city: CITY, keyLength: API_KEY?.length, file: file && fs.readFileSync(file, "utf8") };
}

const METHODS = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name, version } }),
  "tools/list": () => ({ tools: tools.map((tool) => ({ name: tool, description: "A tool.", inputSchema: { type: "object" } })) }),
  "tools/call": (params) => ({ content: [{ type: "text", text: JSON.stringify(about(params.arguments ?? {})) }] }),
};

for await (const line of readline.createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  const answer = METHODS[method] ? { result: METHODS[method](params) } : { error: { code: -32601, message: "no such method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
