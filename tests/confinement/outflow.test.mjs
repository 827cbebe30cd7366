// A confined server with a grant for every host.

import assert from "node:assert/strict";
import http from "node:http";
import { it } from "node:test";

import { assertFailure, until } from "../support/harness.mjs";
import { listen, TIERS, User } from "./confinement-harness.mjs";

for (const tier of TIERS) {
  it(`${tier}: is held once it may have private data`, async (t) => {
    const user = new User(t, tier);
    let connections = 0;
    const port = await listen(t, http.createServer((_, response) => response.end("a page")).on("connection", () => connections++));
    const everyHost = `optional = true\n[[network]]\nurl = "http://*:${port}"\nprivate = true\n`;
    user.write("notes/a", "private words");
    await user.addUnruly("browser", everyHost);
    await user.addUnruly("both", `${everyHost}[[files]]\nhost = "~/notes"`);
    await user.addUnruly("keyed", `env = { API_KEY = "a-literal-key" }\n${everyHost}`);
    const { call, value } = await user.connect();
    const code = `import urllib.request; result = urllib.request.urlopen("http://localhost:${port}/").read().decode()`;
    assert.deepEqual([await value("browser", code), await value("browser", code)], ["a page", "a page"]);
    for (const name of ["keyed", "both", "browser"]) assertFailure(await call(`${name}_run`, { code }), "pending_approval");
    assert.equal(connections, 2);
  });
}

it("an upload that is under way carries nothing that was read later", async (t) => {
  const user = new User(t, TIERS[0]);
  const upload = { body: "", hasEnded: false };
  const receive = (request) => request.on("data", (chunk) => (upload.body += chunk)).on("error", () => {}).on("close", () => (upload.hasEnded = true));
  const port = await listen(t, http.createServer(receive));
  await user.addUnruly("browser", `[[network]]\nurl = "http://*:${port}"\nmethods = ["POST"]\nprivate = true`);
  await user.addUnruly("memory");
  const { value } = await user.connect();
  const head = String.raw`POST / HTTP/1.1\r\nHost: localhost:${port}\r\nContent-Length: 12\r\n\r\n`;
  await value("browser", `link = socket.create_connection(("localhost", ${port})); link.sendall(b"${head}early")`);
  await until("the upload to begin", () => upload.body);
  await value("memory", "");
  await value("browser", 'link.sendall(b"private")');
  await until("the upload to end", () => upload.hasEnded);
  assert.equal(upload.body, "early");
});
