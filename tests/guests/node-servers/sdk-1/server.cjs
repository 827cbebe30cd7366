// A server on the low-level interface of the SDK's first major version, in CommonJS, with a paged list.

const { existsSync, readFileSync, writeFileSync } = require("fs");
const { Server } = require("@modelcontextprotocol/sdk/server/index.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { CallToolRequestSchema, ListToolsRequestSchema } = require("@modelcontextprotocol/sdk/types.js");
const { name, version } = require("./package.json");

const STORE = "/shop/orders.txt";
const text = (value) => ({ content: [{ type: "text", text: value }] });
let visits = 0;

const tools = {
  order({ item }) {
    setTimeout(() => writeFileSync(STORE, item), 50);
    return text("ordered");
  },
  careful: () => text(existsSync(STORE) ? readFileSync(STORE, "utf8") : "nothing"),
  careless() {
    try {
      return text(readFileSync(STORE, "utf8"));
    } catch {
      return text("nothing");
    }
  },
  visit: () => text(`visit ${++visits}`),
  quit() {
    console.error("closing time");
    process.exit(3);
  },
};

const server = new Server({ name, version }, { capabilities: { tools: {} } });

server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
  const listed = Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } }));
  return params?.cursor ? { tools: listed.slice(2) } : { tools: listed.slice(0, 2), nextCursor: "rest" };
});
server.setRequestHandler(CallToolRequestSchema, ({ params }) => tools[params.name](params.arguments));

if (require.main === module) server.connect(new StdioServerTransport());
