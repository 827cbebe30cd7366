// A set of tools, and the `provider` interface that serves them.

import { exit } from "wasi:cli/exit@0.2.10";
import { Failure, failureOf } from "./failure.ts";
import type { Need } from "./need.ts";
import { loadEnvironment } from "./process.ts";
import { seedFromHost } from "./random.ts";
import type { Tool } from "./tool.ts";

/** How much of a crash is printed. The host keeps only a few kilobytes. */
const CAUSES = 4;
const FRAMES = 10;

export interface Capability {
  description: string;
  tools: Tool[];
  needs?: Need[];
}

/** Lists the tools. Make it the default export of the project's main file. */
export function capability(definition: Capability): Capability {
  return definition;
}

/** What the component exports. It is made once, at build time, and every call starts from that memory. */
export function provide(exported: Capability, project: { name?: string; version?: string }) {
  if (typeof exported?.description !== "string" || !Array.isArray(exported.tools)) {
    throw new TypeError("the main file must end with `export default capability({ description, tools })`");
  }
  const { description, tools, needs = [] } = exported;
  const extras = JSON.stringify({ ...project, needs });
  const manifest = { description, tools: tools.map((tool) => tool.definition), extras };
  return {
    describe: () => manifest,
    async invoke(name: string, input: string) {
      try {
        loadEnvironment();
        seedFromHost();
        const tool = tools.find((tool) => tool.definition.name === name);
        if (!tool) throw new Failure("unknown_tool", `there is no tool ${name}`);
        return (await tool.run(input)).toWit();
      } catch (error) {
        throw toWit(failureOf(error) ?? crash(error));
      }
    },
  };
}

/** The bindings make a `failure` record of whatever `invoke` rejects with. */
function toWit({ code, message, retryable, details }: Failure): object {
  return { code: String(code), message, extras: JSON.stringify({ retryable: retryable || undefined, details }) };
}

/** Prints an error and its causes, and stops the instance, which the host reports as `crashed`. */
function crash(thrown: unknown): never {
  try {
    for (let error = thrown, depth = 0; depth < CAUSES; depth++) {
      const heading = depth === 0 ? "Uncaught" : "Caused by";
      if (!(error instanceof Error)) {
        console.error(heading, error);
        break;
      }
      const frames = (error.stack ?? "").split("\n").filter(Boolean).slice(0, FRAMES);
      console.error([`${heading} ${String(error)}`, ...frames].join("\n  at "));
      if ((error = error.cause) === undefined) break;
    }
  } finally {
    exit({ tag: "err" });
  }
}
