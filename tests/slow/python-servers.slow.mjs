// Unchanged servers on the official Python SDK give the same answers natively and as components.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { after, before, describe, it } from "node:test";

import { add, guestFolder } from "../support/guests.mjs";
import { assertFailure, CLIENT_INFO, Host, policy, REPOSITORY, SDK_1, temporaryFolder, until } from "../support/harness.mjs";
import { run, toolcell } from "./python-projects.mjs";

const SAMPLES = guestFolder("servers-python");
const folder = temporaryFolder();

/** A server as a component in a home, and as a process with the same requirements. */
class Pair {
  host = new Host("stdio", "[mcp]\nraw_schemas = true\n");

  constructor(name) {
    this.name = name;
    this.project = path.join(folder, name);
    this.file = path.join(this.project, "component.wasm");
  }

  async make(source, ...words) {
    this.said = await toolcell(folder, "new", this.name, "--from", source, ...(words.length ? ["--", ...words] : []));
    // The working tree's SDK, which the binary's copy may lag behind.
    const sdk = JSON.stringify(path.join(REPOSITORY, "sdk/python"));
    fs.appendFileSync(path.join(this.project, "capability.toml"), `sdk = ${sdk}\n`);
  }

  async serve(grants) {
    this.built = await toolcell(this.project, "build");
    await add(this.host, this.name, this.file, policy(grants));
    this.component = await this.host.connect(SDK_1);
  }

  async start(args, variables = {}) {
    const [python, packages] = [path.join(this.project, ".venv/bin/python"), path.join(folder, `${this.name}-native`)];
    const options = ["--quiet", "--only-binary", ":all:", "--no-compile", "--target", packages];
    await run(this.project, python, "-m", "pip", "install", ...options, "-r", "requirements.txt");
    const env = { PYTHONPATH: `${packages}:${this.project}/server`, TZ: "UTC", ...variables };
    this.native = new SDK_1.classes.Client(CLIENT_INFO);
    await this.native.connect(new SDK_1.classes.Stdio({ command: python, args, env, stderr: "ignore" }));
  }

  async stop() {
    await this.native?.close();
    await this.host.stop({ crash: true });
  }

  async assertSameTools() {
    const shown = (prefix) => (tool) => [
      prefix + tool.name,
      tool.description,
      tool.inputSchema,
      tool.outputSchema,
      tool.annotations?.readOnlyHint ?? false,
    ];
    const served = (await this.component.client.listTools()).tools.filter(({ name }) => name.startsWith(this.name));
    const own = (await this.native.listTools()).tools;
    assert.deepEqual(served.map(shown("")).sort(), own.map(shown(`${this.name}_`)).sort());
  }

  /** Calls both, and returns the component's result. A failure's text comes after its code. */
  async assertSameCall(name, input) {
    const own = await this.native.callTool({ name, arguments: input });
    const served = await this.component.call(`${this.name}_${name}`, input);
    assert.equal(served.isError ?? false, own.isError ?? false, JSON.stringify([served, own]));
    if (own.isError) {
      assert.ok(served.content[0].text.includes(own.content[0].text), JSON.stringify([served, own]));
    } else {
      assert.deepEqual([served.content, served.structuredContent], [own.content, own.structuredContent]);
    }
    return served;
  }

  async assertSameResource(uri) {
    const { contents } = await this.component.client.readResource({ uri });
    assert.deepEqual(contents, (await this.native.readResource({ uri })).contents);
  }

  async assertSamePrompt(name, values) {
    const { messages } = await this.component.client.getPrompt({ name: `${this.name}_${name}`, arguments: values });
    assert.deepEqual(messages, (await this.native.getPrompt({ name, arguments: values })).messages);
  }

  /** The progress that a call of the component reports. */
  async progress(name, input) {
    const params = { name: `${this.name}_${name}`, arguments: input, _meta: { progressToken: name } };
    await this.component.client.callTool(params);
    const reported = () => this.component.notifications("notifications/progress").at(-1);
    const { progress, total } = await until("progress", reported);
    return [progress, total];
  }

  /** What the policy has denied to the calls so far, once the last of them is in the audit log. */
  async denials(lastTool) {
    await this.host.audited({ tool: `${this.name}_${lastTool}` });
    return (await this.host.calls()).flatMap((call) => call.accesses ?? []).filter((access) => !access.granted);
  }
}

describe("mcp-server-time, from the index", () => {
  const pair = new Pair("time");

  before(async () => {
    await pair.make("pypi:mcp-server-time@2026.10.19", "--local-timezone", "Europe/Paris");
    fs.appendFileSync(path.join(pair.project, "requirements.txt"), "mcp==2.4.1\npydantic==2.14.4\nrpds-py==2026.9.1\n");
    await pair.serve("");
    await pair.start(["-m", "mcp_server_time", "--local-timezone", "Europe/Paris"]);
  });
  after(() => pair.stop());

  it("lists the same tools, and keeps no state", async () => {
    await pair.assertSameTools();
    assert.doesNotMatch(pair.said, /state/);
  });

  it("converts times and refuses bad ones alike", async () => {
    const input = { source_timezone: "Asia/Tokyo", time: "16:30", target_timezone: "Asia/Kathmandu" };
    assert.match((await pair.assertSameCall("convert_time", input)).content[0].text, /13:15/);
    for (const wrong of [{ time: "25:00" }, { target_timezone: "Mars/Olympus" }, { source_timezone: "asia/tokyo" }]) {
      assertFailure(await pair.assertSameCall("convert_time", { ...input, ...wrong }), "tool_error");
    }
  });

  it("tells the time of the call, and is denied nothing", async () => {
    const { content } = await pair.component.call("time_get_current_time", { timezone: "America/New_York" });
    assert.ok(Math.abs(Date.parse(JSON.parse(content[0].text).datetime) - Date.now()) < 30_000, content[0].text);
    assert.deepEqual(await pair.denials("get_current_time"), []);
  });
});

describe("a FastMCP server with httpx and pydantic", () => {
  const pair = new Pair("weather");
  const TOKEN = "token-of-the-call";
  const FROM_DOTENV = "token-beside-the-source";
  let api;

  before(async () => {
    api = http.createServer((request, response) => {
      const city = new URL(request.url, "http://api").searchParams.get("city");
      const status = request.headers.authorization !== `Bearer ${TOKEN}` ? 401 : city === "Atlantis" ? 404 : 200;
      response.writeHead(status).end(JSON.stringify({ city, degrees: city.length * 2.5 }));
    });
    await once(api.listen(0, "127.0.0.1"), "listening");
    const url = `http://127.0.0.1:${api.address().port}`;
    await pair.make(path.join(SAMPLES, "weather/server.py"));
    fs.writeFileSync(path.join(pair.project, "server/.env"), `WEATHER_TOKEN=${FROM_DOTENV}\n`);
    await pair.serve(`[env]\nWEATHER_API = "${url}"\nWEATHER_TOKEN = "${TOKEN}"\n[[network]]\nurl = "${url}/"\n`);
    await pair.start([path.join(SAMPLES, "weather/server.py")], { WEATHER_API: url, WEATHER_TOKEN: TOKEN });
  });
  after(async () => {
    api.close();
    await pair.stop();
  });

  it("says what to grant, and lists the same tools", async () => {
    assert.match(pair.said, /WEATHER_API, WEATHER_TOKEN/);
    assert.doesNotMatch(pair.said, /state/);
    await pair.assertSameTools();
  });

  it("answers alike, with the variables that it reads at its top level", async () => {
    const { structuredContent } = await pair.assertSameCall("forecast", { place: { city: "Köln", unit: "F" } });
    assert.deepEqual(structuredContent, { city: "Köln", degrees: 50 });
    await pair.assertSameCall("compare", { cities: ["Kyoto", "Lima"] });
    await pair.assertSameCall("icon", {});
    assertFailure(await pair.assertSameCall("forecast", { place: { city: "Atlantis" } }), "tool_error");
  });

  it("has the same resources, prompts and completions, and reports progress", async () => {
    await pair.assertSameResource("weather://cities");
    await pair.assertSameResource("weather://city/Lima");
    await pair.assertSamePrompt("pack", { city: "Lima", days: "4" });
    const asked = { ref: { type: "ref/prompt", name: "weather_pack" }, argument: { name: "city", value: "K" } };
    assert.deepEqual((await pair.component.client.complete(asked)).completion.values, ["Köln", "Kyoto"]);
    assert.deepEqual(await pair.progress("compare", { cities: ["Kyoto", "Lima"] }), [2, 2]);
  });

  it("holds no key from its build, and is denied nothing", async () => {
    const draw = async () => (await pair.component.call("weather_run_key", {})).structuredContent.result;
    assert.notEqual(await draw(), await draw());
    assert.ok(!fs.readFileSync(pair.file).includes(FROM_DOTENV));
    assert.deepEqual(await pair.denials("run_key"), []);
  });

  it("reports a request that is not granted as denied", async () => {
    await add(pair.host, "bare", pair.file, policy(`[env]\nWEATHER_API = "http://127.0.0.1:${api.address().port}"\n`));
    const called = await (await pair.host.connect(SDK_1)).call("bare_forecast", { place: { city: "Lima" } });
    assert.equal(assertFailure(called, "tool_error").tool_code, "denied");
  });
});

describe("a packaged server that loads a file as it starts", () => {
  const pair = new Pair("notes");
  const data = path.join(folder, "data");

  before(async () => {
    fs.mkdirSync(data);
    await pair.make(path.join(SAMPLES, "notes"), "Ada");
    await pair.serve(`[[files]]\nhost = ${JSON.stringify(data)}\nguest = "/notes"\nwrite = true\n`);
    const program = "from notes.server import main; main()";
    await pair.start(["-c", program, "Ada"], { NOTES_FILE: path.join(folder, "native/notes.json") });
  });
  after(() => pair.stop());

  it("is reported as keeping state", async () => {
    assert.match(pair.said, /keeps state in memory between calls: notes, views\.[^]*add pypi:/);
    assert.match(pair.built, /views[^]*add pypi:/);
  });

  it("answers alike from what earlier calls wrote", async () => {
    await pair.assertSameTools();
    await pair.assertSameCall("titles", {});
    await pair.assertSameCall("write", { title: "to do", text: "Renew the domain." });
    assert.deepEqual((await pair.assertSameCall("titles", {})).structuredContent, { result: ["to do"] });
    await pair.assertSameResource("notes://note/to%20do");
    await pair.assertSamePrompt("review", { title: "to do" });
    assert.deepEqual(await pair.progress("write", { title: "b", text: "" }), [1, 1]);
  });

  it("does not answer from an empty store when its file is denied", async () => {
    await add(pair.host, "bare", pair.file, policy());
    const refusal = assertFailure(await (await pair.host.connect(SDK_1)).call("bare_titles", {}), "tool_error");
    assert.equal(refusal.tool_code, "denied");
    assert.match(refusal.text, /\/notes\/notes\.json/);
  });
});
