// The Go SDK beyond the behaviour suite: types, results, requests, the store, and what a build refuses.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { promisify } from "node:util";

import { add, guestFolder } from "../support/guests.mjs";
import { assertFailure, BINARY, CACHE, Host, policy, REPOSITORY, SDK_1, temporaryFolder } from "../support/harness.mjs";

const GO = execFileSync(path.join(REPOSITORY, "scripts/go-toolchain"), { encoding: "utf8" }).trim();
const LARGE = Buffer.alloc(20 << 20, "0123456789");

function toolcell(cwd, ...words) {
  const env = { ...process.env, TOOLCELL_CACHE: CACHE, PATH: GO + path.delimiter + process.env.PATH };
  return promisify(execFile)(BINARY, words, { cwd, env });
}

async function answer(request, response) {
  let received = 0;
  request.on("data", (chunk) => (received += chunk.length));
  await new Promise((resolve) => request.on("end", resolve));
  const routes = {
    "/length": () => response.setHeader("X-Echo", `${request.headers["x-echo"]} ${received}`).end(),
    "/large": () => response.end(LARGE),
    "/some": () => response.end(LARGE.subarray(0, 10_000)),
    "/moved": () => response.writeHead(307, { Location: "/length" }).end(),
    "/silent": () => {},
    "/stalled": () => response.write("start"),
    "/cut": () => response.writeHead(200, { "Content-Length": 9 }).write("start", () => response.destroy()),
  };
  (routes[request.url] ?? (() => response.writeHead(404).end()))();
}

describe("a Go tool", () => {
  let host, connection, site, url, data;
  const call = (name, input = {}) => connection.call(`edges_${name}`, input);
  const codeOf = async (name, input) => assertFailure(await call(name, input), "tool_error").tool_code;
  const listed = async (name) => (await connection.client.listTools()).tools.find((tool) => tool.name === `edges_${name}`);
  async function result(name, input) {
    const { isError, content, structuredContent } = await call(name, input);
    assert.ok(!isError, content[0]?.text);
    return structuredContent;
  }

  before(async () => {
    site = http.createServer(answer).listen(0, "127.0.0.1");
    await once(site, "listening");
    url = `http://127.0.0.1:${site.address().port}`;
    host = new Host("stdio");
    data = path.join(host.home, "../data");
    fs.mkdirSync(data);
    const folder = guestFolder("behaviour-go/edges");
    await toolcell(folder, "build");
    const routes = ["length", "large", "some", "moved", "silent", "stalled", "cut", "none"];
    const grants = [
      `[keyvalue]\n[[files]]\nhost = "${data}"\nguest = "/data"\nwrite = true\n`,
      ...routes.map((route) => `[[network]]\nurl = "${url}/${route}"\nmethods = ["POST"]\n`),
    ];
    await add(host, "edges", path.join(folder, "component.wasm"), policy(grants.join("")));
    connection = await host.connect(SDK_1);
  });
  after(async () => {
    site.closeAllConnections();
    site.close();
    await host.stop({ crash: true });
  });

  it("is described by its types and tags", async () => {
    const { inputSchema } = await listed("mirror");
    assert.deepEqual(inputSchema.required, ["count"]);
    assert.deepEqual(inputSchema.properties.count, { type: "integer", minimum: 1, description: "How many." });
    for (const wrong of [{}, { count: 0 }, { count: 1, unit: "g" }, { count: 1, more: 1 }, { count: 1, tree: {} }]) {
      assertFailure(await call("mirror", wrong), "invalid_input");
    }
    const { title, annotations } = await listed("busy");
    assert.deepEqual([title, annotations.destructiveHint], ["Busy", true]);
  });

  it("takes and returns nested values", async () => {
    const tree = { label: "a", children: [{ label: "b", children: [{ label: "<c>" }] }] };
    const value = { count: 2, unit: "kg", data: "AQI=", tags: [], when: "2026-07-01T12:00:00Z", tree, names: { a: "b" } };
    assert.deepEqual(await result("mirror", value), value);
    assert.deepEqual(await result("mirror", { count: 1 }), { count: 1, unit: null });
    assert.deepEqual(await result("nothing"), { result: null });
    assert.equal(await codeOf("infinity"), "error");
  });

  it("returns blocks", async () => {
    const { content, structuredContent } = await call("blocks");
    assert.deepEqual(structuredContent, { blocks: 5 });
    assert.deepEqual(content.slice(0, 4), [
      { type: "text", text: "a\uFFFDb" },
      { type: "image", mimeType: "image/png", data: "AQI=" },
      { type: "audio", mimeType: "audio/wav", data: "Aw==" },
      { type: "resource_link", uri: "notes://a", name: "a" },
    ]);
  });

  it("fails with the code of a wrapped failure", async () => {
    const { tool_code, retryable, details, text } = assertFailure(await call("busy"), "tool_error");
    assert.deepEqual([tool_code, retryable, details], ["busy", true, { queue: 3 }]);
    assert.match(text, /printing: it is busy/);
  });

  it("knows its folders and its deadline", async () => {
    const Folders = [{ Path: "/data", Writable: false }];
    assert.deepEqual(await result("call"), { Folders, Cwd: "/data/", HasDeadline: true });
  });

  it("tells a denied file from a missing one", async () => {
    assert.equal(await codeOf("touch", { path: "/data/none" }), "not_found");
    assert.equal(await codeOf("touch", { path: "/database/none" }), "denied");
    assert.equal(await codeOf("touch", { path: "/data.json", write: true }), "denied");
    await result("touch", { path: "/data" });
    await result("touch", { path: "." });
    assert.equal(await codeOf("touch_in_query", { path: "/data/new", write: true }), "denied");
    assert.deepEqual(fs.readdirSync(data), []);
    assert.match(assertFailure(await call("touch", { path: "/tmp/a", write: true }), "tool_error").text, /set Scratch/);
  });

  it("keeps a large argument, and its files, through collections", async () => {
    assert.deepEqual(await result("churn", { text: "é".repeat(1_500_000) }), { result: 1_500_000 });
  });

  it("sends and receives large bodies, and follows redirects", async () => {
    assert.equal((await result("send", { url: `${url}/length`, upload: 5_000_000 })).echoed, "hello 5000000");
    assert.equal((await result("send", { url: `${url}/moved`, upload: 7 })).echoed, "hello 7");
    assert.equal((await result("send", { url: `${url}/large` })).digest, createHash("sha256").update(LARGE).digest("hex"));
    assert.equal((await result("send", { url: `${url}/none` })).status, 404);
  });

  it("sends more requests at once than it may have handles", async () => {
    await result("send_many", { url: `${url}/some`, count: 600 });
  });

  it("runs other goroutines at full speed while a request waits", async () => {
    // Blocking in each of the scheduler's rounds would take 10 s.
    assert.ok((await result("work_while_waiting", { url: `${url}/silent`, count: 2000 })).result < 3000);
  });

  it("stops a request at its deadline", async () => {
    for (const route of ["silent", "stalled"]) {
      assert.equal(await codeOf("send", { url: `${url}/${route}`, context_ms: 200 }), "timeout");
      assert.equal(await codeOf("send", { url: `${url}/${route}`, client_ms: 200 }), "timeout");
    }
  });

  it("names what is wrong with a request", async () => {
    assert.equal(await codeOf("send", { url: `${url}/other`, upload: 1_000_000 }), "recognised");
    assert.equal(await codeOf("send", { url: `${url}/cut` }), "network");
    assert.equal(await codeOf("send", { url: `${url}/length`, upload: 9_000_000 }), "invalid_request");
    assert.equal(await codeOf("send", { url: "length" }), "invalid_request");
    assert.match(assertFailure(await call("send", { url: `${url}/length`, clone: true }), "tool_error").text, /no sockets/);
  });

  it("stores large values and pages of keys, but not in a query", async () => {
    assert.equal(await codeOf("store_in_query"), "denied");
    for (const state of ["new", "stored"]) {
      assert.deepEqual(await result("store"), { keys: 1501, same: true, deleted: true }, state);
    }
  });

  it("serves resources, prompts and completions", async () => {
    const { client } = connection;
    assert.equal((await client.readResource({ uri: "notes://a" })).contents[0].text, "note a");
    assert.equal((await client.readResource({ uri: "logo://one" })).contents[0].blob, "AQID");
    await assert.rejects(client.readResource({ uri: "notes://none" }), { code: -32002 });
    const [review] = (await client.listPrompts()).prompts;
    assert.deepEqual(review.arguments.map(({ name, required }) => [name, required]), [["code", true], ["style", false]]);
    assert.deepEqual((await client.getPrompt({ name: review.name, arguments: { code: "x" } })).messages, [
      { role: "user", content: { type: "text", text: "x" } },
      { role: "assistant", content: { type: "image", mimeType: "image/png", data: "AQ==" } },
    ]);
    const argument = { name: "style", value: "k" };
    const asked = { ref: { type: "ref/prompt", name: review.name }, argument, context: { arguments: { code: "x" } } };
    assert.deepEqual((await client.complete(asked)).completion.values, ["style", "k", "x"]);
    const ofNote = { ref: { type: "ref/resource", uri: "notes://{name}" }, argument: { name: "name", value: "a" } };
    assert.deepEqual((await client.complete(ofNote)).completion.values, ["name", "a", ""]);
  });
});

it("a new Go project passes its cases, and is not built with a type that JSON cannot carry", async () => {
  const parent = temporaryFolder();
  const project = path.join(parent, "hello");
  await toolcell(parent, "new", "hello", "--lang", "go");
  await toolcell(project, "build");
  assert.match((await toolcell(project, "test")).stdout, / passed, 0 failed/);

  const source = path.join(project, "main.go");
  fs.writeFileSync(source, fs.readFileSync(source, "utf8").replace("type greeting struct {", "$&\nReply chan int"));
  await assert.rejects(toolcell(project, "build"), /tool greet: its input main.greeting: field Reply: JSON cannot carry a chan int/);
});

it("the Go SDK passes its unit tests", () => {
  assert.match(execFileSync(path.join(GO, "go"), ["test", "-C", "sdk/go", "./..."], { cwd: REPOSITORY, encoding: "utf8" }), /^ok/m);
});
