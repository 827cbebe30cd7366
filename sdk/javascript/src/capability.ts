// A set of tools, resources and prompts, and the interfaces that serve them.

import { exit } from "wasi:cli/exit@0.2.10";
import type { Prompt, Resource } from "./extensions.ts";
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
  tools?: Tool[];
  resources?: Resource[];
  prompts?: Prompt[];
  needs?: Need[];
  /** Asks for a private, empty `/tmp` in each call. Code that calls `os.tmpdir()` gets one without asking. */
  scratch?: boolean;
}

/** Lists what the component offers. Make it the default export of the project's main file. */
export function capability(definition: Capability): Capability {
  return definition;
}

/** What the component exports. It is made once, at build time, and every call starts from that memory. */
export function provide(exported: Capability, project: { name?: string; version?: string; scratch?: boolean }) {
  const { description, tools = [], resources = [], prompts = [], needs = [] } = exported ?? {};
  const offersAny = exported?.tools ?? exported?.resources ?? exported?.prompts;
  if (typeof description !== "string" || !offersAny || ![tools, resources, prompts].every(Array.isArray)) {
    throw new TypeError("the main file must end with `export default capability({ description, tools })`");
  }
  const extras = JSON.stringify({ ...project, needs, scratch: exported.scratch ?? project.scratch });
  const manifest = { description, tools: tools.map((tool) => tool.definition), extras };
  return {
    provider: {
      describe: () => manifest,
      invoke: (name: string, input: string) =>
        answer(async () => (await named(tools, name, "unknown_tool").run(input)).toWit()),
    },
    resources: {
      describe: () => resources.map((resource) => resource.definition),
      read: (name: string, variables: string) => answer(() => named(resources, name, "not_found").read(variables)),
    },
    prompts: {
      describe: () => prompts.map((prompt) => prompt.definition),
      render: (name: string, values: string) => answer(() => named(prompts, name, "not_found").render(values)),
    },
    completions: {
      complete(target: { tag: "prompt" | "template"; val: string }, argument: string, typed: string, others: string) {
        const served: (Prompt | Resource)[] = target.tag === "prompt" ? prompts : resources;
        const suggestions = answer(() => named(served, target.val, "not_found").complete(argument, typed, others));
        // The interface has no failures, so one is logged, and there are no suggestions.
        return suggestions.catch(({ code, message }: Failure) => {
          console.warn(`${code}: ${message}`);
          return [];
        });
      },
    },
  };
}

function named<T extends { definition: { name: string } }>(served: T[], name: string, code: string): T {
  const found = served.find(({ definition }) => definition.name === name);
  if (!found) throw new Failure(code, `nothing is named ${name}`);
  return found;
}

/** Runs a call. A failure rejects as its record, and any other error is a crash. */
export async function answer<T>(run: () => Promise<T>): Promise<T> {
  try {
    loadEnvironment();
    seedFromHost();
    return await run();
  } catch (error) {
    throw toWit(failureOf(error) ?? crash(error));
  }
}

/** The bindings make a `failure` record of whatever an export rejects with. */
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
