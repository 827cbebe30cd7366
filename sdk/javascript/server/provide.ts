// A whole MCP server behind the component's interfaces. Every call starts its program anew, so it
// reads the variables of that call, and nothing that it computes is in the snapshot.

import { Buffer } from "node:buffer";
import { absolute, embedded, emptyFolders } from "../node/fs/paths.ts";
import { answer } from "../src/capability.ts";
import { Failure } from "../src/failure.ts";
import { deniedPaths } from "../src/files.ts";
import { need } from "../src/need.ts";
import { errorText } from "../src/output.ts";
import * as convert from "./convert.ts";
import { argv, env } from "./process.ts";
import { type Greeting, Session } from "./session.ts";

/** From the project's package.json, and from reading the server's source. */
interface Settings {
  main: string;
  embedded: Record<string, string>;
  keepsState: string[];
  args?: string[];
  folders?: string[];
  secrets?: string[];
  placeholders?: Record<string, string>;
  omit?: string[];
}

type Target = { tag: "prompt" | "template"; val: string };
type Work<T> = (session: Session, greeting: Greeting) => Promise<T>;

/** Longer instructions would pass the host's limit for a description. */
const DESCRIPTION_LENGTH = 4000;
const DESCRIBE_HELP =
  'A server is described with no grants. Under "toolcell" in package.json, give a variable that it insists on a ' +
  'value in "placeholders", list a folder in "folders" and a file of its package in "embed", or leave out a list ' +
  'with "omit"';

/** What the server was denied. dotenv's look for its file is no loss, since the policy gives the variables. */
function denials(): string | undefined {
  const paths = [...deniedPaths].filter((path) => !/^\/(server\/(.*\/)?)?\.env[^/]*$/.test(absolute(path)));
  return paths.length > 0 ? `The server was denied access to ${paths.slice(0, 5).join(", ")}` : undefined;
}

/** For an answer that has no room for a note. */
function refuseIfDenied(): void {
  const denied = denials();
  if (denied) throw new Failure("denied", `${denied}, so its answer may be wrong`);
}

export function serve(program: () => Promise<void>, settings: Settings, facts: object) {
  const { main, args = [], folders = [], secrets = [], placeholders = {}, omit = [], keepsState } = settings;
  // The main file exists, for a program that checks whether it is the one that was started.
  embedded.set(main, Buffer.alloc(0));
  for (const [path, base64] of Object.entries(settings.embedded)) embedded.set(path, Buffer.from(base64, "base64"));

  function withVariables(argument: string): string {
    return argument.replace(/\$\{(\w+)\}/g, (_, name: string) => {
      const value = env[name];
      if (value === undefined) throw new Failure("exited", `the server's arguments need ${name}: set it under [env]`);
      return value;
    });
  }

  /** An instance may be asked for several descriptions. */
  let started: Promise<[Session, Greeting]> | undefined;

  async function run<T>(work: Work<T>): Promise<T> {
    started ??= (async () => {
      argv.push("node", main, ...args.map(withVariables));
      const session = new Session();
      return [session, await session.start(program)];
    })();
    try {
      return await work(...(await started));
    } catch (error) {
      const denied = denials();
      if (!denied || !(error instanceof Failure) || error.code === "denied") throw error;
      throw new Failure("denied", `${error.message}\n${denied}.`);
    }
  }

  const call = <T>(work: Work<T>) => answer(() => run(work));

  /** `describe` cannot fail, so a failure is a crash that says why. */
  function describe<T>(work: Work<T>): Promise<T> {
    return answer(() => {
      Object.assign(env, Object.fromEntries(secrets.map((name) => [name, "placeholder"])), placeholders);
      emptyFolders.push(...folders.map(absolute));
      return run(work).catch((error: unknown) => {
        throw error instanceof Failure ? `${error.message}\n${DESCRIBE_HELP}` : error;
      });
    });
  }

  async function list<Item extends { name: string }>(session: Session, method: string, key: string): Promise<Item[]> {
    const items = omit.includes(method) ? [] : await session.list<Item>(method, key);
    return items.filter(({ name }) => !omit.includes(name));
  }

  async function listResources(session: Session) {
    const templates = await list<convert.McpResource>(session, "resources/templates/list", "resourceTemplates");
    return convert.toResources([...templates, ...(await list(session, "resources/list", "resources"))]);
  }

  async function uriOf(session: Session, name: string): Promise<string> {
    const found = (await listResources(session)).find((resource) => resource.name === name);
    if (!found) throw new Failure("not_found", `the server no longer lists the resource ${name}`);
    return found.uri;
  }

  async function manifest(session: Session, { serverInfo, instructions }: Greeting) {
    const tools = (await list<convert.McpTool>(session, "tools/list", "tools")).map(convert.toTool);
    const access = tools.every(({ kind }) => kind === "query") ? need.read : need.write;
    const needs = [
      ...folders.map((folder) => access(folder, "the server works in it")),
      ...secrets.map((name) => need.secret(name, "the server reads it")),
    ];
    const description = instructions ?? serverInfo.description ?? serverInfo.title ?? serverInfo.name;
    const extras = JSON.stringify({ ...facts, needs, keeps_state: keepsState.length > 0 ? keepsState : undefined });
    return { description: description.slice(0, DESCRIPTION_LENGTH), tools, extras };
  }

  async function invoke(session: Session, name: string, input: string) {
    const params = { name, arguments: JSON.parse(input) as unknown, _meta: { progressToken: "call" } };
    const result = await session.ask<convert.ToolResult>("tools/call", params);
    await session.finish();
    if (result.isError) throw new Failure("error", errorText(result.content ?? []));
    if (result.structuredContent) refuseIfDenied();
    const output = convert.toOutput(result);
    // A server that catches every error would otherwise answer from an empty store.
    const denied = denials();
    return (denied ? output.text(`${denied}, so this answer may be incomplete.`) : output).toWit();
  }

  async function read(session: Session, name: string, variables: string) {
    const uri = convert.expand(await uriOf(session, name), JSON.parse(variables) as Record<string, string>);
    const { contents } = await session.ask<{ contents: object[] }>("resources/read", { uri });
    refuseIfDenied();
    return convert.toBody(uri, contents);
  }

  async function render(session: Session, name: string, values: string) {
    const params = { name, arguments: JSON.parse(values) as unknown };
    const { messages } = await session.ask<{ messages: { role: string; content: object }[] }>("prompts/get", params);
    refuseIfDenied();
    return messages.map(({ role, content }) => ({ role, content: JSON.stringify(content) }));
  }

  async function complete(session: Session, { tag, val }: Target, argument: object, others: string) {
    const ref =
      tag === "prompt" ? { type: "ref/prompt", name: val } : { type: "ref/resource", uri: await uriOf(session, val) };
    const params = { ref, argument, context: { arguments: JSON.parse(others) as unknown } };
    return (await session.ask<{ completion: { values: string[] } }>("completion/complete", params)).completion.values;
  }

  return {
    provider: {
      describe: () => describe(manifest),
      invoke: (name: string, input: string) => call((session) => invoke(session, name, input)),
    },
    resources: {
      describe: () => describe(listResources),
      read: (name: string, variables: string) => call((session) => read(session, name, variables)),
    },
    prompts: {
      describe: () =>
        describe(async (session) => (await list(session, "prompts/list", "prompts")).map(convert.toPrompt)),
      render: (name: string, values: string) => call((session) => render(session, name, values)),
    },
    completions: {
      complete: (target: Target, name: string, value: string, others: string) =>
        call(async (session, { capabilities }) =>
          capabilities.completions ? complete(session, target, { name, value }, others) : [],
        ).catch(({ code, message }: Failure) => {
          console.warn(`${code}: ${message}`);
          return [];
        }),
    },
  };
}
