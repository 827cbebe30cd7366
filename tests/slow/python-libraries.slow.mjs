// The usual Python libraries in a guest: pydantic, requests, httpx, asyncio, jinja2, dateutil and openpyxl.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";

import { add, guestFolder } from "../support/guests.mjs";
import { Host, SDK_1, assertFailure, policy } from "../support/harness.mjs";
import { toolcell } from "./python-projects.mjs";

const LIBRARIES = ["requests", "httpx", "async httpx", "http.client"];

describe("Python's usual libraries", () => {
  let host, connection, site, base;
  const seen = [];

  async function answer(request, response) {
    seen.push(request.url);
    const body = await text(request);
    if (request.url === "/open/never") return;
    if (request.url === "/open/moved") return response.writeHead(307, { location: "/closed" }).end();
    if (request.url === "/open/large") return response.end("x".repeat(300_000));
    if (request.url === "/open/gzip") return response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("é"));
    response.writeHead(201, { "content-type": "text/plain; charset=utf-8" }).end(`grüße, ${body}`);
  }

  async function result(tool, input = {}) {
    const called = await connection.call(`l_${tool}`, input);
    assert.ok(!called.isError, JSON.stringify(called));
    const structured = called.structuredContent;
    return structured && "result" in structured ? structured.result : (structured ?? called.content[0].text);
  }

  before(async () => {
    site = http.createServer(answer).listen(0, "127.0.0.1");
    await once(site, "listening");
    base = `http://127.0.0.1:${site.address().port}`;
    const folder = guestFolder("libraries-python");
    await toolcell(folder, "build");
    host = new Host("stdio");
    const grant = `[[network]]\nurl = "${base}/open/"\nmethods = ["GET", "POST"]\n`;
    await add(host, "l", path.join(folder, "component.wasm"), policy(grant));
    connection = await host.connect(SDK_1);
    await connection.client.listTools(); // From now on the client checks each result against its schema.
  });
  after(async () => {
    site.close();
    site.closeAllConnections();
    await host?.stop({ crash: true });
  });

  it("takes and returns pydantic models in an async tool", async () => {
    const order = { due: "2026-07-01", lines: [{ item: "tea", count: 2 }], shop: "https://shop.example/" };
    assert.deepEqual(await result("order", { order, copies: 3 }), { dayOfWeek: 3, total: 6, order });
    assertFailure(await connection.call("l_order", { order, copies: 4 }), "invalid_input");
    const empty = await connection.call("l_order", { order: { ...order, lines: [] } });
    assert.match(empty.content[0].text, /\/order\/lines is not valid: .*an order needs a line/);
  });

  it("imports jinja2 and dateutil inside a function", async () => {
    assert.equal(await result("template", { name: "ada" }), "Hello, ADA");
    assert.equal(await result("zone", { name: "Europe/Paris" }), "+0200");
    assert.equal(await result("zone", { name: "Europe/Atlantis" }), null);
  });

  it("saves a workbook through /tmp, which is not among the granted folders", async () => {
    assert.deepEqual(await result("workbook", { text: "Köln" }), ["Köln"]);
  });

  it("reads the data files of packages", async () => {
    assert.deepEqual(await result("package_data"), ["0.29.0", true, true, false, true]);
  });

  for (const library of LIBRARIES) {
    it(`posts with ${library}, as far as the policy grants`, async () => {
      assert.deepEqual(await result("post", { library, url: `${base}/open/a` }), [201, "grüße, sent"]);
      const denied = await connection.call("l_post", { library, url: `${base}/closed` });
      assert.equal(assertFailure(denied, "tool_error").tool_code, "denied");
      assert.ok(!seen.includes("/closed"));
    });
  }

  for (const library of LIBRARIES.slice(0, 3)) {
    it(`gives ${library} its own timeout, gzip, and a checked redirect`, async () => {
      assert.deepEqual(await result("post", { library, url: `${base}/open/never` }), [0, "timed out"]);
      assert.deepEqual(await result("post", { library, url: `${base}/open/gzip` }), [200, "é"]);
      if (library === "requests") return; // It cannot send a generator's body twice.
      const moved = await connection.call("l_post", { library, url: `${base}/open/moved` });
      assert.equal(assertFailure(moved, "tool_error").tool_code, "denied");
    });
  }

  it("uses a session again, and streams", async () => {
    assert.deepEqual(await result("session", { url: `${base}/open/large` }), [300_000, 300_000]);
  });

  it("cancels a request, and goes on", async () => {
    const urls = { slow: `${base}/open/never`, quick: `${base}/open/a` };
    assert.deepEqual(await result("cancelled", urls), ["True", "201", "201"]);
  });

  it("runs inline what is given to threads", async () => {
    assert.deepEqual(await result("workers"), [3, 4, 6, 8]);
  });

  for (const [attempt, words] of [
    ["thread", /can't start new thread/],
    ["client certificate", /cannot present a client certificate/],
    ["authority", /cannot choose certificate authorities/],
    ["proxy", /cannot choose a proxy/],
    ["deadlock", /every task waits for another/],
  ]) {
    it(`says why there is no ${attempt}`, async () => {
      assert.match(await result("refusal", { attempt, url: `${base}/open/a` }), words);
    });
  }

  it("is denied no file on the way", async () => {
    await host.audited({ tool: "l_refusal" });
    const denials = (await host.calls()).flatMap((call) => call.accesses ?? []).filter((each) => !each.granted);
    assert.ok(denials.length > 0);
    assert.deepEqual(
      denials.filter((denial) => !denial.target.endsWith("/closed")),
      [],
    );
  });
});
