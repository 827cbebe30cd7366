// What goes through the proxy that the environment names, what does not, and who learns its password.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";

import { identity, mockIssuer, OPEN, probeHost, request, serving } from "../oauth/oauth-harness.mjs";
import { Home } from "../registry/registry-harness.mjs";
import { hostFor, REPOSITORY, until } from "../support/harness.mjs";
import { succeeded } from "../support/programs.mjs";
import { assertNoPassword, networkFor, PASSWORD } from "./network-harness.mjs";

const UNRULY = `[upstream]\ncommand = "/usr/bin/python3"\nargs = ["${path.join(REPOSITORY, "tests/servers/unruly.py")}"]\n`;
const grants = (origins, rest = "") => origins.map((url) => `[[network]]\nurl = "${url}"\n${rest}\n`).join("");
const tunnel = (origin) => `CONNECT ${new URL(origin).host}`;

test("behind a proxy", async (t) => {
  const { proxy, site, env } = await networkFor(t);
  const [secure, plain] = [site.at("site.test"), site.at("site.test", "http")];
  const it = (name, body) => t.test(name, (t) => (proxy.asked(), site.requests.splice(0), body(t)));

  /** Serves `host`, and returns a function that calls a tool. `finish` returns the log and the audit, which hold no password. */
  async function serve(t, host, variables) {
    const server = await serving(t, host, { ...env, TOOLCELL_LOG: "trace", ...variables });
    async function call(name, input) {
      const { body } = await request(server, "/tool", undefined, { name, arguments: input });
      assertNoPassword(JSON.stringify(body));
      return body;
    }
    async function finish() {
      await server.stop();
      const written = server.log + (await host.run("audit", "export"));
      assertNoPassword(written);
      return written;
    }
    return { server, call, finish };
  }

  /** `get` gives the page that builtin:fetch finds at an origin, or its error. */
  async function fetcher(t, policy, variables) {
    const host = hostFor(t, "http");
    const file = path.join(host.home, "../fetch.toml");
    fs.writeFileSync(file, OPEN + policy);
    await host.run("add", "builtin:fetch", "--policy", file);
    const { call, finish } = await serve(t, host, variables);
    const get = (origin) => call("fetch_get", { url: `${origin}/page` }).then(({ result, error }) => result?.text ?? JSON.stringify(error));
    return { get, finish };
  }

  async function upstreamHome(t, policy) {
    const home = Object.assign(new Home(t), { env: { ...env, TOOLCELL_LOG: "trace" } });
    fs.mkdirSync(path.join(home.folder, "capabilities/up"));
    fs.writeFileSync(path.join(home.folder, "capabilities/up/policy.toml"), OPEN + policy);
    succeeded(await home.run("upstream", "pin", "up", "--all", "--yes"));
    return home;
  }

  await it("a component's request under a `private` grant goes through it, and the site gets no password", async (t) => {
    const { get, finish } = await fetcher(t, grants([secure, plain], "private = true"));
    assert.deepEqual([await get(secure), await get(plain)], ["the page", "the page"]);
    assert.deepEqual(proxy.asked(), [tunnel(secure), `GET ${plain}/page`]);
    assertNoPassword(JSON.stringify(site.requests));
    await finish();
  });

  await it("without `private`, it hears only of a name whose every address is public", async (t) => {
    const refused = ["inside.test", "mixed.test", "site.test"].flatMap((name) => [site.at(name), site.at(name, "http")]);
    const { get, finish } = await fetcher(t, grants([...refused, site.at("public.test")]));
    for (const origin of refused) assert.notEqual(await get(origin), "the page");
    assert.deepEqual([proxy.asked(), site.requests], [[], []]);

    assert.equal(await get(site.at("public.test")), "the page");
    assert.deepEqual(proxy.asked(), [tunnel(site.at("public.test"))]);
    const hints = (await finish()).split("\n").filter((line) => line.includes("private = true"));
    for (const origin of refused) assert.ok(hints.some((line) => line.includes(origin)), `no hint for ${origin} in ${hints.join("\n")}`);
  });

  await it("loopback and the hosts in NO_PROXY are reached directly, under the same rules", async (t) => {
    const direct = ["localhost", "127.0.0.1", "inside.test"].flatMap((name) => [site.at(name), site.at(name, "http")]);
    const policy = grants([...direct, secure], "private = true") + grants([site.at("mixed.test")]);
    const { get } = await fetcher(t, policy, { NO_PROXY: "inside.test, mixed.test" });
    for (const origin of [...direct, secure]) assert.equal(await get(origin), "the page", origin);
    assert.notEqual(await get(site.at("mixed.test")), "the page");
    assert.deepEqual(proxy.asked(), [tunnel(secure)]);
  });

  await it("a password that it refuses is not shown either", async (t) => {
    const wrong = proxy.url.replace(PASSWORD, `${PASSWORD}-not`);
    const { get, finish } = await fetcher(t, grants([secure, plain], "private = true"), { HTTP_PROXY: wrong, HTTPS_PROXY: wrong });
    for (const origin of [secure, plain]) assert.notEqual(await get(origin), "the page");
    assert.deepEqual([proxy.asked().length, site.requests], [2, []]);
    await finish();

    const home = Object.assign(new Home(t), { env: { ...env, HTTPS_PROXY: wrong } });
    assertNoPassword(await home.assertRefuses(`${secure}/text.wasm`, /cannot be reached|proxy/));
  });

  await it("a confined server's request goes through it under the same rules, and the server gets no password", async (t) => {
    const home = await upstreamHome(t, UNRULY + grants([secure], "private = true") + grants([site.at("inside.test")]));
    const code = `result = [sh("curl -sS ${secure}/page"), sh("curl -sS ${site.at("inside.test")}/page"), dict(os.environ)]`;
    const called = await home.run("call", "up_run", JSON.stringify({ code }));
    const [page, refusal] = JSON.parse(succeeded(called)).result;
    assert.equal(page, "the page");
    assert.match(refusal, /^Toolcell/);
    assert.deepEqual(proxy.asked(), [tunnel(secure)]);
    assertNoPassword(called.output + succeeded(await home.run("audit", "export")));
  });

  await it("an unconfined server inherits its variables", async (t) => {
    const home = await upstreamHome(t, `${UNRULY}confined = false\n`);
    const names = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];
    Object.assign(home.env, { http_proxy: proxy.url, https_proxy: proxy.url, NO_PROXY: "inside.test", no_proxy: "inside.test" });
    const code = `result = [name for name, value in ${JSON.stringify(names.map((name) => [name, home.env[name]]))} if os.environ.get(name) == value]`;
    assert.deepEqual(JSON.parse(succeeded(await home.run("call", "up_run", JSON.stringify({ code })))).result, names);
  });

  await it("a remote upstream is reached through it, unless it is on loopback", async (t) => {
    for (const [origin, asked] of [[secure, [tunnel(secure)]], [site.at("localhost"), []]]) {
      const called = await (await upstreamHome(t, `[upstream]\nurl = "${origin}/mcp"\n`)).run("call", "up_hello", "{}");
      assert.match(succeeded(called), /hello/);
      assert.deepEqual(proxy.asked(), asked);
      assertNoPassword(called.output);
    }
  });

  await it("`add` downloads and pulls through it, but not from loopback or a host in NO_PROXY", async (t) => {
    const home = Object.assign(new Home(t), { env: { ...env, TOOLCELL_LOG: "trace", NO_PROXY: "inside.test" } });
    for (const source of [`${secure}/text.wasm`, `${secure.replace("https", "oci")}/team/text`]) {
      assertNoPassword(await home.assertAdds(source));
      assert.deepEqual(proxy.asked(), [tunnel(secure)]);
    }
    for (const name of ["127.0.0.1", "inside.test"]) await home.assertAdds(`${site.at(name)}/text.wasm`);
    assert.deepEqual(proxy.asked(), []);
  });

  await it("an issuer's keys come through it, and spans leave through it", async (t) => {
    const issuer = await mockIssuer(t);
    site.keys = [issuer.keys[0].jwk];
    const { server, finish } = await serve(t, probeHost(t, issuer.settings(`jwks_url = "${secure}/keys"\n[telemetry]\notlp_endpoint = "${plain}"\n`)));
    assert.equal((await identity(server, issuer.token()))[0], "oauth:alice");
    await until("a span", () => site.requests.some(({ url }) => url === "/v1/traces"));
    assert.deepEqual(proxy.asked(), [tunnel(secure), `POST ${plain}/v1/traces`]);
    await finish();
  });

  await it("`install` writes its variables and SSL_CERT_FILE into the entry, but none with a password", async (t) => {
    const written = { http_proxy: "http://site.test:3128", HTTP_PROXY: "http://site.test:3128", NO_PROXY: "inside.test", SSL_CERT_FILE: env.SSL_CERT_FILE };
    const home = Object.assign(new Home(t), { env: { ...written, HTTPS_PROXY: proxy.url, https_proxy: proxy.url.replace("http://", "") } });
    const printed = await home.run("install", "claude-desktop", "--print");
    const variables = Object.entries(JSON.parse(succeeded(printed)).mcpServers.toolcell.env);
    assert.deepEqual(Object.fromEntries(variables.filter(([name]) => /proxy|ssl/i.test(name))), written);
    assertNoPassword(printed.output);
  });
});
