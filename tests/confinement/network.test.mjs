// A confined server's requests, made by the usual clients to servers on loopback.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import { it } from "node:test";

import { WebSocketServer } from "ws";

import { listen, NAMESPACES, text, TIERS, User } from "./confinement-harness.mjs";

const TOKEN = "sk-real-token-of-the-user";
const BLANKED = `Bearer ${"*".repeat(TOKEN.length)}`;
const PLACEHOLDER = "Bearer placeholder";

/** Each gets `url` with a placeholder, and leaves the status and the body in `result`. */
const CLIENTS = {
  "Node's fetch": `result = subprocess.check_output(["node", "-e", "fetch(process.argv[1], {headers: {authorization: '${PLACEHOLDER}'}}).then(async (r) => console.log(r.status, await r.text()))", url], text=True)`,
  httpx: `import httpx; r = httpx.get(url, headers={"authorization": "${PLACEHOLDER}"}); result = f"{r.status_code} {r.text}"`,
  requests: `import requests; r = requests.get(url, headers={"authorization": "${PLACEHOLDER}"}); result = f"{r.status_code} {r.text}"`,
  curl: `*body, status = sh(f"curl -sS -w '\\\\n%{{http_code}}' -H 'authorization: ${PLACEHOLDER}' {url}").split("\\n"); result = f"{status} {''.join(body)}"`,
};

function certificate(user) {
  const openssl = (line) => execFileSync("openssl", line.split(" "), { cwd: user.folder, stdio: "pipe" });
  const fresh = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
  openssl(`${fresh} -subj /CN=authority -keyout ca.key -out ca.pem`);
  const uses = "-addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
  openssl(`${fresh} -subj /CN=origin -CA ca.pem -CAkey ca.key ${uses} -keyout origin.key -out origin.pem`);
  user.own();
  return { key: fs.readFileSync(user.path("origin.key")), cert: fs.readFileSync(user.path("origin.pem")) };
}

it("reaches the network only through Toolcell", async (t) => {
  const user = new User(t, NAMESPACES);
  await user.shell("python3 -m venv venv; venv/bin/pip install --quiet httpx==0.28.1 requests==2.32.5 websockets==15.0.1");
  const seen = [];
  let stream;
  const answer = async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    seen.push({ method: request.method, url: request.url, authorization: request.headers.authorization, bytes: body.length });
    if (request.url === "/v1/events") return (stream = response).write("data: first\n\n");
    if (request.url === "/v1/next") stream.end(`data: ${TOKEN}\n\n`);
    response.setHeader("x-echo", request.headers.authorization ?? "");
    response.end(request.headers.authorization);
  };
  const secure = https.createServer(certificate(user), answer);
  new WebSocketServer({ server: secure, perMessageDeflate: true }).on("connection", (socket, request) => {
    socket.on("message", (message) => {
      const echo = `${message} ${request.headers.authorization}`;
      socket.send(echo.slice(0, -9), { fin: false });
      socket.send(echo.slice(-9));
    });
  });
  const [port, plainPort, widePort] = [await listen(t, secure), await listen(t, http.createServer(answer)), await listen(t, http.createServer(answer))];
  const origin = `https://localhost:${port}`;
  const grants = `
    [[network]]
    url = "${origin}/v1/"
    methods = ["GET", "POST"]
    headers = { Authorization = "Bearer \${API_TOKEN}" }
    [[network]]
    url = "https://127.0.0.1:${port}/open/"
    [[network]]
    url = "http://127.0.0.1:${plainPort}/"
    [[network]]
    url = "http://*.granted.test:${plainPort}/"
    [[network]]
    url = "http://inside.test:${plainPort}/"
    private = true`;
  Object.assign(user.env, { API_TOKEN: TOKEN, SSL_CERT_FILE: user.path("ca.pem") });
  const python = user.path("venv/bin/python");
  await user.addUnruly("held", grants, python);
  await user.addUnruly("wide", `[[network]]\nurl = "http://*:${widePort}"\nafter_private = "allow"`, python);
  await user.addUnruly("free", 'confined = false\nenv = { API_TOKEN = "${API_TOKEN}" }', python);

  for (const tier of TIERS) {
    user.tier = tier;
    const connection = await user.connect();
    const value = (code, name = "held") => connection.value(name, `import httpx\n${code}`);
    const test = (what, body) => t.test(`${tier}: ${what}`, () => (seen.splice(0), body()));

    for (const [client, code] of Object.entries(CLIENTS)) {
      await test(`${client} gets the host's header, and no other path`, async () => {
        const get = async (url) => (await value(`url = ${text(url)}\n${code}`)).trim();
        assert.equal(await get(`${origin}/v1/items`), `200 ${BLANKED}`);
        assert.match(await get(`${origin}/admin`), /^403 Toolcell/);
        assert.equal(await get(`https://127.0.0.1:${port}/open/`), `200 ${PLACEHOLDER}`);
        assert.deepEqual(seen.map(({ url, authorization }) => [url, authorization]), [["/v1/items", `Bearer ${TOKEN}`], ["/open/", PLACEHOLDER]]);
      });
    }

    await test("requests and denials are audited, and a denial names its command", async () => {
      assert.equal((await user.audited("GET", `${origin}/v1/items`, true)).tool, "held_run");
      await user.audited("GET", `${origin}/admin`, false);
      await connection.logs(`toolcell grant held --url ${origin}/`);
      await value(`import threading; threading.Timer(0.3, httpx.get, ["${origin}/v1/${tier}?q=private"]).start()`);
      const later = await user.audited("GET", `${origin}/v1/${tier}?[9 bytes]`, true);
      assert.ok(later.capability === "held" || later.tool === "held_run");
    });

    await test("methods, dot segments and the Host header are checked", async () => {
      assert.equal(await value(`result = httpx.delete("${origin}/v1/a").status_code`), 403);
      assert.match(await value(`result = sh("curl -s --path-as-is ${origin}/v1/../admin")`), /^Toolcell/);
      assert.equal(await value(`result = httpx.get("${origin}/v1/a", headers={"host": "127.0.0.1:${port}"}).status_code`), 403);
      assert.equal(await value(`result = httpx.get("http://localhost:${port}/v1/a").status_code`), 403);
      assert.deepEqual(seen, []);
    });

    await test("the secret is nowhere in the server's reach", async () => {
      const search = `result = ${text(TOKEN.slice(3))} in str(os.environ) + sh("cat /proc/*/environ /proc/*/cmdline | tr -cd '[:print:]'").replace(sh("cat /proc/self/cmdline"), "")`;
      assert.deepEqual([await value(search), await value(search, "free")], [false, true]);
      assert.equal(await value(`result = httpx.get("${origin}/v1/a").headers["x-echo"]`), BLANKED);
      assert.ok(!connection.log.includes(TOKEN) && !text(await user.records()).includes(TOKEN));
    });

    await test("bodies and events stream", async () => {
      await value(`httpx.post("${origin}/v1/a", content=(b"x" * 100_000 for _ in range(200))); httpx.post("${origin}/v1/a", content=b"abc")`);
      assert.deepEqual(seen.map(({ bytes }) => bytes), [20_000_000, 3]);
      const events = `
with httpx.stream("GET", "${origin}/v1/events") as events:
    lines = events.iter_lines()
    result = [next(lines), next(lines)]
    httpx.get("${origin}/v1/next")
    result.append(next(lines))`;
      assert.deepEqual(await value(events), ["data: first", "", `data: ${"*".repeat(TOKEN.length)}`]);
    });

    await test("a WebSocket works, and cannot carry the secret back", async () => {
      const talk = (url) => `from websockets.sync.client import connect\nwith connect("${url}") as s: s.send("hi"); result = s.recv()`;
      assert.equal(await value(talk(`wss://localhost:${port}/v1/live`)), `hi ${BLANKED}`);
      assert.match((await connection.attempt("held", talk(`wss://localhost:${port}/live`))).error, /403/);
    });

    await test("only a granted name is resolved", async () => {
      const resolve = (name) => `import ipaddress; result = ipaddress.ip_address(socket.gethostbyname("${name}")).is_global`;
      assert.deepEqual([await value(resolve("a.granted.test")), await value(resolve("INSIDE.test"))], [true, false]);
      assert.match((await connection.attempt("held", resolve(`${tier}.test`))).error, /^gaierror/);
      await user.audited("resolve", `${tier}.test`, false);
      await connection.logs(`toolcell grant held --url https://${tier}.test/`);
      // As a program with a resolver of its own asks.
      const query = String.raw`b"\0\1\1\0\0\1\0\0\0\0\0\0\6inside\4test\0\0\1\0\1"`;
      assert.equal(await value(`s = socket.socket(type=socket.SOCK_DGRAM); s.connect(("127.0.0.1", 53)); s.send(${query}); result = s.recv(512)[-4]`), 127);
    });

    await test("a connection is known by the name that was resolved for it", async () => {
      const raw = (port) => `s = socket.create_connection(("inside.test", ${port})); s.send(b"GET /by-name HTTP/1.0\\r\\nHost: 127.0.0.1:${plainPort}\\r\\n\\r\\n"); result = s.recv(12).decode()`;
      assert.match(await value(raw(plainPort)), /^HTTP\/1.. 200/);
      assert.ok((await connection.attempt("held", raw(widePort))).error);
      await user.audited("connect", `inside.test:${widePort}`, false);
    });

    await test("a grant for every host reaches no private address", async () => {
      for (const host of ["localhost", "127.0.0.1"]) {
        assert.equal(await value(`result = httpx.get("http://${host}:${widePort}/").status_code`, "wide"), 403);
      }
      assert.deepEqual(seen, []);
      assert.equal(await value(`result = httpx.get("http://localhost:${widePort}/").status_code`, "free"), 200);
    });

    if (tier === NAMESPACES) {
      await test("a client that names certifi's bundle trusts Toolcell too", async () => {
        assert.equal(await value(`import certifi, requests; result = requests.get("${origin}/v1/a", verify=certifi.where()).status_code`), 200);
      });
    }
    await user.stop();
  }

  await t.test("an origin whose certificate is not trusted gets no request", async () => {
    seen.splice(0);
    user.env.SSL_CERT_FILE = "/etc/ssl/certs/ca-certificates.crt";
    const connection = await user.connect();
    assert.equal(await connection.value("held", `import httpx; result = httpx.get("${origin}/v1/a").status_code`), 502);
    assert.deepEqual(seen, []);
  });
});
