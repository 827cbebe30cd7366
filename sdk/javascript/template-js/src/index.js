import { capability, tool } from "toolcell";
import * as z from "zod";

const greet = tool(
  "greet",
  {
    kind: "query",
    description: "Greets someone by name.",
    inputSchema: z.object({ name: z.string().describe("Who to greet.") }),
  },
  ({ name }) => `Hello, ${name}!`,
);

export default capability({ description: "Greetings", tools: [greet] });
