// Credentials reach only those they are for, and no server can make a download endless or unverified.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { Readable } from "node:stream";
import { test } from "node:test";

import { run, succeeded } from "../support/programs.mjs";
import {
  answerAsRegistry,
  digestOf,
  Home,
  mockFor,
  PASSWORD,
  redirect,
  repositoryFor,
  TEXT,
  TEXT_FILE,
  USER,
} from "./registry-harness.mjs";
import { temporaryFolder } from "../support/harness.mjs";

const basic = (password) => btoa(`${USER}:${password}`);
const WRONG_PASSWORD = "last-years-password";
const TOKEN = "token-for-one-pull";
const IDENTITY_TOKEN = "token-that-gets-tokens";
const SECRETS = [PASSWORD, basic(PASSWORD), WRONG_PASSWORD, basic(WRONG_PASSWORD), TOKEN, IDENTITY_TOKEN];
const SCOPE = "repository:team/text:pull";
const LOGINS = {
  password: { auth: basic(PASSWORD) },
  "identity token": { auth: basic(""), identitytoken: IDENTITY_TOKEN },
};

function assertNoSecret(text) {
  for (const secret of SECRETS) assert.ok(!text.includes(secret), `${secret} is in ${text}`);
}

const heardBy = (mock) => mock.requests.map(({ url, headers, body }) => `${url} ${JSON.stringify(headers)} ${body}`).join("\n");
const grantToken = (_, response) => response.end(JSON.stringify({ token: TOKEN }));
const challenge = (response, realm) =>
  response.writeHead(401, { "www-authenticate": `Bearer realm="${realm}/token",service="tests",scope="${SCOPE}"` }).end();

/** A registry that sends callers to a token service, and a home that is signed in to it. */
async function behindTokens(t, { login = LOGINS.password, issue = grantToken, answer = answerAsRegistry } = {}) {
  const service = await mockFor(t, issue);
  const registry = await mockFor(t, (request, response) => {
    if (request.headers.authorization === `Bearer ${TOKEN}`) answer(request, response);
    else challenge(response, service.origin);
  });
  const home = new Home(t);
  if (login) home.signIn(registry.address, login);
  return { home, registry, service };
}

test("a registry with passwords takes the one that Docker keeps for it", async (t) => {
  const [home, repository] = [new Home(t), await repositoryFor(t, { needsPassword: true })];
  const refusals = [[repository.address, WRONG_PASSWORD], ["127.0.0.1:1", PASSWORD]];
  for (const [address, password] of refusals) {
    home.signIn(address, { auth: basic(password) });
    const { status, output } = await home.run("push", TEXT_FILE, repository.name);
    assert.equal(status, 1);
    assert.match(output, /401[^]*docker login/);
    assertNoSecret(output + (await home.assertRefuses(repository.name, /401[^]*docker login/)));
  }

  home.signIn(repository.address, LOGINS.password);
  const pushed = await home.run("push", TEXT_FILE, repository.name);
  assertNoSecret(pushed.output + (await home.assertAdds(succeeded(pushed))));
  assertNoSecret(await home.assertRefuses(`oci://${USER}:${PASSWORD}@${repository.address}/team/text`, /cannot hold a password/));
});

test("a Bearer challenge is answered with a token, for which only the token service sees the password", async (t) => {
  const { home, registry, service } = await behindTokens(t);
  assertNoSecret(await home.assertAdds(registry.name));

  assert.deepEqual(service.requests.map(({ headers }) => headers.authorization), [`Basic ${basic(PASSWORD)}`]);
  const asked = new URL(service.requests[0].url, service.origin).searchParams;
  assert.deepEqual(Object.fromEntries(asked), { service: "tests", scope: SCOPE });
  assert.ok(!heardBy(registry).includes(basic(PASSWORD)));
});

test("a token is also given for an identity token, or for nothing", async (t) => {
  const known = await behindTokens(t, { login: LOGINS["identity token"] });
  assertNoSecret(await known.home.assertAdds(known.registry.name));
  const form = new URLSearchParams(String(known.service.requests[0].body));
  assert.deepEqual([form.get("grant_type"), form.get("refresh_token")], ["refresh_token", IDENTITY_TOKEN]);

  const anonymous = await behindTokens(t, { login: null });
  await anonymous.home.assertAdds(anonymous.registry.name);
  assert.equal(anonymous.service.requests[0].headers.authorization, undefined);
});

test("a credential helper that fails is quoted, and one that has nothing leaves the pull anonymous", async (t) => {
  let isPublic = false;
  const issue = (request, response) => (isPublic ? grantToken(request, response) : response.writeHead(401).end());
  const { home, registry, service } = await behindTokens(t, { login: null, issue });
  for (const stream of [1, 2]) {
    home.useHelper(`echo "the keyring is locked" >&${stream}; exit 1`);
    await home.assertRefuses(registry.name, /the keyring is locked/);
  }

  home.useHelper('echo "credentials not found in native keychain"; exit 1');
  assert.doesNotMatch(await home.assertRefuses(registry.name, /401[^]*docker login/), /keychain/);
  isPublic = true;
  await home.assertAdds(registry.name);
  assert.equal(service.requests.at(-1).headers.authorization, undefined);
});

test("a token that the registry rejects is not printed, nor asked for again and again", async (t) => {
  const { home, registry, service } = await behindTokens(t, { answer: (_, response) => challenge(response, service.origin) });
  assertNoSecret(await home.assertRefuses(registry.name, /401/));
  assert.equal(service.requests.length, 1);
});

test("a token does not follow a layer to another port, even when that redirects to itself", async (t) => {
  const store = await mockFor(t, ({ url }, response) => (url === "/first" ? redirect(response, "/second") : response.end(TEXT)));
  const answer = (request, response) =>
    request.url.includes("/blobs/") ? redirect(response, `${store.origin}/first`) : answerAsRegistry(request, response);
  const { home, registry } = await behindTokens(t, { answer });

  await home.assertAdds(registry.name);
  assert.equal(store.requests.length, 2);
  assertNoSecret(heardBy(store));
});

test("a server that a redirect leads to cannot ask for the password", async (t) => {
  const store = await mockFor(t, (_, response) => challenge(response, store.origin));
  const { home, registry } = await behindTokens(t, { answer: (_, response) => redirect(response, store.origin) });

  await home.assertRefuses(registry.name, /401/);
  assert.equal(store.requests.length, 1);
  assertNoSecret(heardBy(store));
});

for (const [kind, login] of Object.entries(LOGINS)) {
  test(`the ${kind} does not follow the token service's redirect to another port`, async (t) => {
    const other = await mockFor(t, ({ url }, response) => (url === "/first" ? redirect(response, "/second") : response.end()));
    const { home, registry, service } = await behindTokens(t, { login, issue: (_, response) => redirect(response, `${other.origin}/first`) });

    assertNoSecret(await home.assertRefuses(registry.name, /cannot pull/));
    assert.equal(service.requests.length, 1);
    assertNoSecret(heardBy(other));
  });
}

test("a token does not follow an upload to another port", async (t) => {
  const store = await mockFor(t, (_, response) => response.writeHead(201).end());
  const status = { HEAD: 404, POST: 202, PUT: 201 };
  const answer = ({ method }, response) => response.writeHead(status[method], { location: `${store.origin}/upload` }).end();
  const { home, registry } = await behindTokens(t, { answer });

  await home.push(registry.name);
  assert.equal(digestOf(store.requests[0].body), digestOf(TEXT));
  assertNoSecret(heardBy(store));
});

function* endless() {
  const chunk = Buffer.alloc(1 << 20, " ");
  for (;;) yield chunk;
}

const FLOODS = {
  endless: (_, response) => Readable.from(endless()).pipe(response),
  oversized: (_, response) => response.writeHead(200, { "content-length": 2 ** 40 }).flushHeaders(),
};

for (const [kind, flood] of Object.entries(FLOODS)) {
  test(`an ${kind} manifest, token, layer or download is refused`, async (t) => {
    const server = await mockFor(t, flood);
    const layers = await mockFor(t, (request, response) => (request.url.includes("/blobs/") ? flood : answerAsRegistry)(request, response));
    const { home, registry } = await behindTokens(t, { issue: flood });

    await home.assertRefuses(server.name, /larger than 4 MiB/);
    await home.assertRefuses(registry.name, /larger than 4 MiB/);
    await home.assertRefuses(layers.name, /larger than 256 MiB/);
    await home.assertRefuses(`${server.origin}/text.wasm`, /larger than 256 MiB/);
  });
}

test("a download that is missing, cut short, no component or redirected for ever is refused", async (t) => {
  const answers = {
    "/missing.wasm": (response) => response.writeHead(404).end(),
    "/short.wasm": (response) => response.writeHead(200, { "content-length": TEXT.length }).write(TEXT.subarray(0, 100), () => response.destroy()),
    "/page.wasm": (response) => response.end("<!doctype html>"),
    "/loop.wasm": (response) => redirect(response, "/loop.wasm"),
  };
  const [home, web] = [new Home(t), await mockFor(t, ({ url }, response) => answers[url](response))];

  await home.assertRefuses(`${web.origin}/missing.wasm`, /404/);
  await home.assertRefuses(`${web.origin}/short.wasm`, /cut short/);
  await home.assertRefuses(`${web.origin}/page.wasm`, /page\.wasm is not/);
  await home.assertRefuses(`${web.origin}/loop.wasm`, /redirects too often/);
});

test("an https download needs a trusted certificate, and its password and query are not printed", async (t) => {
  const folder = temporaryFolder();
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tests -keyout key.pem -out cert.pem";
  const extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
  succeeded(await run("openssl", `${request} ${extensions}`.split(" "), { cwd: folder, env: { PATH: process.env.PATH } }));
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => fs.readFileSync(path.join(folder, name)));
  const [home, web] = [new Home(t), await mockFor(t, (_, response) => response.end(TEXT), { key, cert })];
  const source = `https://${USER}:${PASSWORD}@${web.address}/text.wasm?signature=${TOKEN}`;

  assertNoSecret(await home.assertRefuses(source, /certificate/));
  assert.deepEqual(web.requests, []);

  home.env.SSL_CERT_FILE = path.join(folder, "cert.pem");
  assertNoSecret(await home.assertRefuses(source, /--sha256 pins/, { flags: ["--sha256", "0".repeat(64)] }));
  assertNoSecret(await home.assertAdds(source, { flags: ["--sha256", digestOf(TEXT)] }));
  assert.equal(web.requests[0].url, `/text.wasm?signature=${TOKEN}`);
  assert.equal(web.requests[0].headers.authorization, `Basic ${basic(PASSWORD)}`);
});
