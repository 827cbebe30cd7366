// Metrics, traces, logs, readiness and completions.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";

import { BINARY, CACHE, CLIENT_INFO, CLIENTS, DOORS, hostFor, REPOSITORY, until } from "../support/harness.mjs";
import { start, tokenFor } from "./operations-harness.mjs";
import { program, run, succeeded } from "../support/programs.mjs";

const POLICY = `expose = ["mcp", "http"]\napproval = "never"\n[access]\naccounts = ["alice"]\n`;
const PUBLIC_METRICS = "[telemetry]\npublic_metrics = true\n";
const [TRACE, PARENT] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"];
const traceparent = (trace = TRACE, flags = "01") => ({ traceparent: `00-${trace}-${PARENT}-${flags}` });

function probeHost(t, settings, { door = "http", policy = "" } = {}) {
  const host = hostFor(t, door, settings);
  host.add("probe", "probe", POLICY + policy);
  return host;
}

const ready = (server) => until("readiness", async () => (await server.send("/ready")).status === 200);

/** Each series of a scrape, with its value. */
async function scrape(server) {
  const { status, text } = await server.send("/metrics");
  assert.equal(status, 200, text);
  const lines = text.split("\n").filter((line) => line && !line.startsWith("#"));
  return Object.fromEntries(lines.map((line) => line.split(" ")).map(([series, value]) => [series, Number(value)]));
}

const named = (series, name) => Object.fromEntries(Object.entries(series).filter(([key]) => key.startsWith(`${name}{`)));

/** An OTLP/HTTP receiver on loopback. Replace `answer` to make it misbehave. */
async function collectorFor(t) {
  const collector = {
    requests: [],
    answer: (response) => response.writeHead(200, { "content-type": "application/json" }).end("{}"),
    spans: () =>
      collector.requests
        .flatMap(({ body }) => JSON.parse(body).resourceSpans)
        .flatMap(({ scopeSpans }) => scopeSpans)
        .flatMap(({ spans }) => spans),
    span: (trace) => until(`a span of ${trace}`, () => collector.spans().find(({ traceId }) => traceId === trace)),
  };
  const server = http.createServer((request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      collector.requests.push({ url: request.url, headers: request.headers, body: Buffer.concat(chunks).toString() });
      collector.answer(response, request);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  collector.settings = `[telemetry]\notlp_endpoint = "http://127.0.0.1:${server.address().port}"\n`;
  return collector;
}

const attributes = (holder) => Object.fromEntries(holder.attributes.map(({ key, value }) => [key, value.stringValue]));

test("promtool accepts the metrics, and they count calls and only what was charged", async (t) => {
  const host = probeHost(t, PUBLIC_METRICS, { policy: "[tools.action]\nprice = 3\n" });
  host.add("broken", "probe", "netwrok = 1\n");
  await host.run("account", "credit", "alice", "100");
  const [token, server] = [await tokenFor(host, "alice"), await start(t, host)];
  const calls = [
    [200, "probe_echo", { text: "one" }],
    [200, "probe_echo", { text: "two" }],
    [400, "probe_echo", { text: 3 }],
    [200, "probe_action", { steps: ["random"] }, { "idempotency-key": "once" }],
    [200, "probe_action", { steps: ["random"] }, { "idempotency-key": "once" }],
    [400, "probe_action", { steps: [{ fail: "no" }] }],
  ];
  for (const [status, ...call] of calls) assert.equal((await server.call(token, ...call)).status, status);

  const { text, headers } = await server.send("/metrics");
  const checked = spawnSync(program("promtool"), ["check", "metrics"], { input: text, encoding: "utf8" });
  assert.equal(checked.status, 0, checked.stdout + checked.stderr + text);
  assert.match(headers.get("content-type"), /^text\/plain; version=0\.0\.4/);

  const series = await scrape(server);
  assert.deepEqual(named(series, "toolcell_calls_total"), {
    'toolcell_calls_total{tool="probe_echo",status="ok"}': 2,
    'toolcell_calls_total{tool="probe_echo",status="invalid_input"}': 1,
    'toolcell_calls_total{tool="probe_action",status="ok"}': 2,
    'toolcell_calls_total{tool="probe_action",status="tool_error"}': 1,
  });
  assert.deepEqual(named(series, "toolcell_call_duration_seconds_count"), {
    'toolcell_call_duration_seconds_count{tool="probe_echo"}': 2,
    'toolcell_call_duration_seconds_count{tool="probe_action"}': 2,
  });
  assert.deepEqual(named(series, "toolcell_credits_total"), { 'toolcell_credits_total{tool="probe_action"}': 3 });
  assert.equal(JSON.parse(await host.run("account", "list", "--json"))[0].credits, 97);
  const gauges = ["serving_capabilities", "broken_capabilities", "store_up"];
  assert.deepEqual(gauges.map((name) => series[`toolcell_${name}`]), [1, 1, 1]);
});

test("the gauges show calls that run and calls that wait", async (t) => {
  const host = probeHost(t, `${PUBLIC_METRICS}[limits]\nconcurrency = 1\nqueue_timeout = "1m"\ngrace = "1ms"\n`);
  const [token, server] = [await tokenFor(host, "alice"), await start(t, host)];
  const load = (series) => `${series.toolcell_running_calls} ${series.toolcell_waiting_calls}`;
  assert.equal(load(await scrape(server)), "0 0");
  const calls = Promise.allSettled([1, 2, 3].map(() => server.call(token, "probe_query", { steps: [{ sleep: 25_000 }] })));
  await until("one call to run and two to wait", async () => load(await scrape(server)) === "1 2");
  await server.stop();
  await calls;
});

test("the metrics need a token with their scope", async (t) => {
  const host = probeHost(t);
  const [plain, scoped] = [await tokenFor(host, "alice"), await tokenFor(host, "prometheus", "--scope", "toolcell:metrics")];
  const server = await start(t, host);
  for (const [token, status] of [[undefined, 401], ["wrong", 401], [plain, 403]]) {
    const refusal = await server.send("/metrics", { token });
    assert.equal(refusal.status, status);
    assert.doesNotMatch(refusal.text, /toolcell_store_up/);
  }
  assert.match((await server.send("/metrics", { token: scoped })).text, /^toolcell_store_up 1/m);
  assert.equal((await server.call(scoped, "probe_echo", {})).status, 404);
  await host.run("token", "revoke", scoped);
  await until("the revocation", async () => (await server.send("/metrics", { token: scoped })).status === 401);
});

test("unknown tool names add no series", async (t) => {
  const host = probeHost(t, PUBLIC_METRICS);
  const [token, server] = [await tokenFor(host, "alice"), await start(t, host)];
  await server.call(token, "nothing", {});
  const before = Object.keys(await scrape(server));
  const names = ["other", "probe_other", "resource:other", 'a"} 1\nb{c="', "x".repeat(500)];
  for (const name of names) assert.equal((await server.call(token, name, {})).status, 404);
  const series = await scrape(server);
  assert.deepEqual(Object.keys(series), before);
  assert.deepEqual(named(series, "toolcell_calls_total"), { 'toolcell_calls_total{tool="",status="not_found"}': 6 });
});

test("a call's span continues the caller's trace, in OTLP's JSON", async (t) => {
  const collector = await collectorFor(t);
  const host = probeHost(t, `${collector.settings}service_name = "tools"\notlp_headers = { x-key = "\${OTLP_KEY}" }\n`);
  const token = await tokenFor(host, "alice", "--tenant", "acme");
  const [server, before] = [await start(t, host, { OTLP_KEY: "collector-key" }), Date.now()];
  assert.equal((await server.call(token, "probe_query", { steps: [{ sleep: 50 }] }, traceparent())).status, 200);

  const { spanId, startTimeUnixNano: began, endTimeUnixNano: ended, ...span } = await collector.span(TRACE);
  assert.deepEqual(
    { ...span, attributes: attributes(span) },
    {
      traceId: TRACE,
      parentSpanId: PARENT,
      name: "tools/call probe_query",
      kind: 2,
      status: { code: 0 },
      attributes: {
        "mcp.method.name": "tools/call",
        "gen_ai.tool.name": "probe_query",
        "toolcell.call.id": (await host.audited({ tool: "probe_query" })).id,
        "toolcell.account": "alice",
        "toolcell.tenant": "acme",
      },
    },
  );
  assert.match(spanId, /^[0-9a-f]{16}$/);
  const [from, to] = [began, ended].map((nanos) => Number(nanos.match(/^(\d+)\d{6}$/)[1]));
  assert.ok(before <= from && from + 50 <= to && to <= Date.now(), `${before} ${from} ${to}`);
  const [{ url, headers, body }] = collector.requests;
  assert.deepEqual([url, headers["content-type"], headers["x-key"]], ["/v1/traces", "application/json", "collector-key"]);
  assert.equal(attributes(JSON.parse(body).resourceSpans[0].resource)["service.name"], "tools");
});

for (const door of DOORS) {
  test(`_meta carries the trace over MCP on ${door}`, async (t) => {
    const collector = await collectorFor(t);
    const host = probeHost(t, collector.settings, { door });
    for (const [index, kind] of CLIENTS.entries()) {
      const [{ client }, trace] = [await host.connect(kind), String(index + 1).repeat(32)];
      await kind.callTool(client, { name: "probe_echo", arguments: {}, _meta: traceparent(trace) });
      const span = await collector.span(trace);
      assert.deepEqual([span.name, span.parentSpanId], ["tools/call probe_echo", PARENT], kind.name);
    }
  });
}

test("spans hold no arguments, results or secrets, and the last are sent at a stop", async (t) => {
  const collector = await collectorFor(t);
  const host = probeHost(t, collector.settings, { policy: '[env]\nKEY = "${KEY}"\n' });
  const [token, server] = [await tokenFor(host, "alice"), await start(t, host, { KEY: "private-key" })];
  assert.match((await server.call(token, "probe_query", { steps: ["env"] })).text, /KEY/);
  await server.call(token, "probe_echo", { text: "private-argument" });
  await server.call(token, "probe_query", { steps: [{ fail: "private-failure" }] });
  await server.call(token, "private-name", {});
  assert.equal(await server.stop(), 0);
  assert.deepEqual(
    collector.spans().map((span) => [span.name, span.status.code, attributes(span)["error.type"]]),
    [
      ["tools/call probe_query", 0, undefined],
      ["tools/call probe_echo", 0, undefined],
      ["tools/call probe_query", 2, "tool_error"],
      ["tools/call", 2, "not_found"],
    ],
  );
  const sent = JSON.stringify(collector.requests);
  assert.ok(!sent.includes("private-") && !sent.includes(token), sent);
});

test("an unsampled trace gets no span, and a malformed parent begins a new trace", async (t) => {
  const collector = await collectorFor(t);
  const host = probeHost(t, collector.settings);
  const [token, server] = [await tokenFor(host, "alice"), await start(t, host)];
  assert.equal((await server.call(token, "probe_picture", {}, traceparent(TRACE, "00"))).status, 200);
  assert.equal((await server.call(token, "probe_echo", {}, traceparent("0".repeat(32)))).status, 200);
  await server.stop();
  assert.deepEqual(collector.spans().map((span) => [span.name, span.parentSpanId]), [["tools/call probe_echo", ""]]);
  assert.match(collector.spans()[0].traceId, /^(?!0+$)[0-9a-f]{32}$/);
});

test("a collector that hangs up, fails or never answers harms no call and no stop", async (t) => {
  const collector = await collectorFor(t);
  const host = probeHost(t, collector.settings);
  const [token, server] = [await tokenFor(host, "alice"), await start(t, host)];
  const echo = async () => assert.match((await server.call(token, "probe_echo", { text: "fine" })).text, /"fine"/);
  const hangUp = (_, request) => request.socket.destroy();
  let unanswered;
  const hold = (response) => (unanswered = response);
  const fail = (status) => (response) => response.writeHead(status).end();
  for (const answer of [hangUp, fail(503), fail(400), fail(400), collector.answer, hold]) {
    const seen = collector.requests.length;
    collector.answer = answer;
    await echo();
    await until("the next batch", () => collector.requests.length > seen);
  }
  for (let calls = 0; calls < 10; calls++) await echo();
  assert.equal(unanswered.destroyed, false, "the calls waited until the batch was given up");
  assert.equal(await server.stop(), 0);
  assert.equal(server.log().match(/spans are dropped/g).length, 1, server.log());
});

for (const [status, verdict, expected] of [[503, "is sent again", 2], [400, "is not sent again", 1]]) {
  test(`a batch that the collector answers with ${status} ${verdict}`, async (t) => {
    const collector = await collectorFor(t);
    collector.answer = (response) => response.writeHead(collector.requests.length === 1 ? status : 200).end("{}");
    const host = probeHost(t, collector.settings);
    const [token, server] = [await tokenFor(host, "alice"), await start(t, host)];
    // Batches go in order, so the first is done with when the second comes.
    for (const trace of [TRACE, "1".repeat(32)]) {
      await server.call(token, "probe_echo", {}, traceparent(trace));
      await collector.span(trace);
    }
    assert.equal(collector.spans().filter(({ traceId }) => traceId === TRACE).length, expected);
  });
}

/** Serves a stdio and an HTTP upstream. The function returned calls both, and gives each `traceparent` that they got. */
async function tracedUpstreams(t, settings) {
  let heard;
  const handle = toNodeHandler(
    createMcpHandler(() => {
      const upstream = new McpServer(CLIENT_INFO);
      upstream.registerTool("run", { description: "Does nothing." }, ({ mcpReq }) => {
        heard.meta = mcpReq._meta?.traceparent;
        return { content: [] };
      });
      return upstream;
    }),
  );
  const web = http.createServer((request, response) => {
    heard = { header: request.headers.traceparent };
    handle(request, response);
  });
  await once(web.listen(0, "127.0.0.1"), "listening");
  t.after(() => web.close().closeAllConnections());
  const host = hostFor(t, "http", settings);
  const command = `command = "/usr/bin/python3"\nargs = ["${path.join(REPOSITORY, "tests/servers/unruly.py")}"]\nconfined = false`;
  for (const [name, keys] of Object.entries({ near: command, far: `url = "http://127.0.0.1:${web.address().port}/mcp"` })) {
    fs.mkdirSync(path.join(host.home, "capabilities", name));
    fs.writeFileSync(path.join(host.home, "capabilities", name, "policy.toml"), `${POLICY}[upstream]\n${keys}\n`);
    await host.run("upstream", "pin", name, "--all", "--yes");
  }
  const [token, server] = [await tokenFor(host, "alice"), await start(t, host)];
  return async (headers) => {
    const code = 'result = sys.modules["__main__"].message["params"].get("_meta", {})';
    const [near, far] = [await server.call(token, "near_run", { code }, headers), await server.call(token, "far_run", {}, headers)];
    assert.deepEqual([near.status, far.status], [200, 200], near.text + far.text);
    return { stdio: near.json().result.result.traceparent, ...heard };
  };
}

test("an upstream continues the caller's trace, under the call's own span", async (t) => {
  const collector = await collectorFor(t);
  const sent = await (await tracedUpstreams(t, collector.settings))(traceparent());
  await until("both spans", () => collector.spans().length === 2);
  const [near, far] = collector.spans().map(({ spanId }) => `00-${TRACE}-${spanId}-01`);
  assert.deepEqual(sent, { stdio: near, meta: far, header: far });
});

test("without a collector an upstream gets the caller's traceparent as it is, or none", async (t) => {
  const call = await tracedUpstreams(t);
  for (const headers of [traceparent(), traceparent(TRACE, "00"), {}]) {
    assert.deepEqual(await call(headers), { stdio: headers.traceparent, meta: headers.traceparent, header: headers.traceparent });
  }
});

test("every line of the JSON log parses, a fatal error's too", async (t) => {
  const env = { TOOLCELL_LOG_FORMAT: "json", TOOLCELL_LOG: "trace", TOOLCELL_CACHE: CACHE };
  const entries = (log) => log.trimEnd().split("\n").map((line) => JSON.parse(line));
  const host = probeHost(t);
  host.add("broken", "probe", "netwrok = 1\n");
  const [token, server] = [await tokenFor(host, "alice"), await start(t, host, env)];
  await server.call(token, "probe_query", { steps: [{ print: ['a "b"\n\u001b[31m', 2] }, { panic: "c\nd" }] });
  await server.stop();
  for (const entry of entries(server.log())) {
    assert.deepEqual(Object.keys(entry).slice(0, 3), ["time", "level", "message"]);
    assert.match(entry.time, /^\d{4}-\d\d-\d\dT[\d:.]+Z$/);
    assert.match(entry.level, /^(error|warn|info|debug|trace)$/);
  }
  assert.ok(entries(server.log()).some(({ message }) => message.includes("netwrok")), server.log());

  fs.writeFileSync(path.join(host.home, "toolcell.toml"), '[telemetry]\notlp_endpoint = "collector"\n');
  const { status, output } = await run(BINARY, ["--home", host.home, "serve", "--http", "--port", "0"], { env });
  assert.deepEqual([status, entries(output).map(({ level }) => level)], [1, ["error"]]);
  assert.match(output, /otlp_endpoint.*help: /);
});

test("/ready needs no token, and is true despite a broken capability", async (t) => {
  const host = probeHost(t);
  host.add("broken", "probe", "netwrok = 1\n");
  const server = await start(t, host);
  await ready(server);
  assert.deepEqual((await server.send("/ready")).json(), { ready: true });
  assert.equal((await server.send("/health")).json().status, "degraded");
});

test("/ready is false while the store cannot be written", async (t) => {
  const host = probeHost(t, `${PUBLIC_METRICS}[store]\nreserve = "1000 TiB"\n`);
  const server = await start(t, host);
  await until("the capability to load", async () => (await scrape(server)).toolcell_serving_capabilities === 1);
  const answer = await server.send("/ready");
  assert.deepEqual([answer.status, answer.json()], [503, { ready: false }]);
  assert.equal((await scrape(server)).toolcell_store_up, 0);
});

test("bash accepts the completions, and completes a command with them", async () => {
  const input = succeeded(await run(BINARY, ["completions", "bash"]));
  const checked = spawnSync("bash", ["-n"], { input, encoding: "utf8" });
  assert.equal(checked.status, 0, checked.stderr);
  const tab = `COMP_WORDS=(toolcell token rev); COMP_CWORD=2; _toolcell toolcell rev token; echo "\${COMPREPLY[*]}"`;
  assert.equal(spawnSync("bash", { input: `${input}\n${tab}`, encoding: "utf8" }).stdout, "revoke\n");
});
