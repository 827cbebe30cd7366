// A real registry server, small servers that misbehave, and homes that pull from them. All are on loopback.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import path from "node:path";

import { BINARY, CACHE, hostFor, REPOSITORY, temporaryFolder } from "../support/harness.mjs";
import { program, run, serve, succeeded } from "../support/programs.mjs";

export const TEXT_FILE = path.join(REPOSITORY, "target/guests/wasm32-wasip2/release/text.wasm");
export const TEXT = fs.readFileSync(TEXT_FILE);
/** As good a component as `TEXT`, with one more custom section, so that only a digest tells them apart. */
export const ALTERED = Buffer.concat([TEXT, Buffer.from([0, 2, 1, 0x78])]);

export const MANIFEST = "application/vnd.oci.image.manifest.v1+json";
export const INDEX = "application/vnd.oci.image.index.v1+json";

export const USER = "ada";
export const PASSWORD = "correct-horse-battery";
/** The registry reads only bcrypt, which Node lacks. */
const HTPASSWD = `${USER}:$2b$04$vIthbBgvcAr.pZb./h8GVuI.y4Kg3FIg7DU6GtsYooQTEpHksOID.\n`;

export const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
export const descriptor = (mediaType, bytes) => ({ mediaType, digest: digestOf(bytes), size: Buffer.byteLength(bytes) });

/** A home, and the commands that a user runs in it. `env` is what they see besides. */
export class Home {
  env = {};
  folder;
  #user;

  constructor(t, settings) {
    this.folder = hostFor(t, "stdio", settings).home;
    this.#user = temporaryFolder();
  }

  run(...words) {
    const env = { TOOLCELL_CACHE: CACHE, HOME: this.#user, DOCKER_CONFIG: this.#user, ...this.env };
    return run(BINARY, ["--home", this.folder, ...words], { env });
  }

  /** Stores what `docker login` would. */
  signIn(address, entry) {
    fs.writeFileSync(path.join(this.#user, "config.json"), JSON.stringify({ auths: { [address]: entry } }));
  }

  /** Leaves Docker's credentials to a helper, which runs these lines of shell. */
  useHelper(script) {
    fs.writeFileSync(path.join(this.#user, "config.json"), JSON.stringify({ credsStore: "tests" }));
    fs.writeFileSync(path.join(this.#user, "docker-credential-tests"), `#!/bin/sh\nread -r host\n${script}\n`, { mode: 0o755 });
    this.env.PATH = this.#user;
  }

  /** Pushes a component, and returns the reference that is printed and its digest. */
  async push(target, wasm = TEXT) {
    const file = path.join(this.#user, "pushed.wasm");
    fs.writeFileSync(file, wasm);
    const pinned = succeeded(await this.run("push", file, target));
    return { pinned, digest: pinned.split("@")[1] };
  }

  /** Checks that `add` installs these bytes as `text`, and returns what it printed. */
  async assertAdds(source, { flags = [], wasm = TEXT } = {}) {
    const added = await this.run("add", source, "--yes", ...flags);
    succeeded(added);
    assert.equal(digestOf(fs.readFileSync(path.join(this.folder, "capabilities/text/component.wasm"))), digestOf(wasm));
    return added.output;
  }

  /** Checks that `add` fails for this reason and leaves the capabilities as they were, and returns what it printed. */
  async assertRefuses(source, reason, { flags = [] } = {}) {
    const before = this.#capabilities();
    const { status, output } = await this.run("add", source, "--yes", ...flags);
    assert.equal(status, 1, output);
    assert.match(output, reason);
    assert.deepEqual(this.#capabilities(), before);
    return output;
  }

  #capabilities() {
    const folder = path.join(this.folder, "capabilities");
    const content = (file) => fs.statSync(file).isFile() && digestOf(fs.readFileSync(file));
    const names = fs.readdirSync(folder, { recursive: true });
    return Object.fromEntries(names.map((name) => [name, content(path.join(folder, name))]));
  }
}

/** The repository `team/text` on a docker-registry of its own. */
class Repository {
  #storage;

  constructor(address, storage) {
    this.address = address;
    this.name = `oci://${address}/team/text`;
    this.#storage = storage;
  }

  async #request(route, { headers, ...options } = {}) {
    const url = new URL(route, `http://${this.address}/v2/team/text/`);
    const response = await fetch(url, { headers: { accept: `${MANIFEST}, ${INDEX}`, ...headers }, ...options });
    const body = Buffer.from(await response.arrayBuffer());
    assert.ok(response.ok, `${url}: ${response.status} ${body}`);
    return { body, headers: response.headers };
  }

  async bytes(route) {
    return (await this.#request(route)).body;
  }

  async json(route) {
    return JSON.parse(await this.bytes(route));
  }

  async putBlob(mediaType, body) {
    const place = new URL((await this.#request("blobs/uploads/", { method: "POST" })).headers.get("location"));
    place.searchParams.set("digest", digestOf(body));
    await this.#request(place, { method: "PUT", body });
    return descriptor(mediaType, body);
  }

  async putManifest(tag, manifest) {
    const body = JSON.stringify(manifest);
    await this.#request(`manifests/${tag}`, { method: "PUT", headers: { "content-type": manifest.mediaType }, body });
    return descriptor(manifest.mediaType, body);
  }

  /** Replaces a layer or a manifest on the registry's disk, which goes on serving it under the old digest. */
  tamper(digest, bytes) {
    const hex = digest.slice("sha256:".length);
    const file = path.join(this.#storage, "docker/registry/v2/blobs/sha256", hex.slice(0, 2), hex, "data");
    fs.writeFileSync(file, bytes);
  }
}

export async function repositoryFor(t, { needsPassword = false } = {}) {
  const folder = temporaryFolder();
  const [storage, htpasswd, settings] = ["storage", "htpasswd", "config.yml"].map((name) => path.join(folder, name));
  const config = { version: "0.1", storage: { filesystem: { rootdirectory: storage } }, http: { addr: "127.0.0.1:0" } };
  if (needsPassword) {
    fs.writeFileSync(htpasswd, HTPASSWD);
    config.auth = { htpasswd: { realm: "tests", path: htpasswd } };
  }
  fs.writeFileSync(settings, JSON.stringify(config));
  return new Repository(await serve(t, program("docker-registry"), ["serve", settings]), storage);
}

/** A server that answers with `handle(request, response)`, and keeps in `requests` what it was sent. */
export async function mockFor(t, handle, tls) {
  const requests = [];
  const server = (tls ? https : http).createServer({ ...tls }, async (incoming, response) => {
    const { method, url, headers } = incoming;
    const request = { method, url, headers, body: Buffer.concat(await incoming.toArray()) };
    requests.push(request);
    handle(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const address = `127.0.0.1:${server.address().port}`;
  return { server, requests, address, origin: `http${tls ? "s" : ""}://${address}`, name: `oci://${address}/team/text` };
}

/** Answers as a registry whose every manifest lists `TEXT`. */
export function answerAsRegistry({ url }, response) {
  const manifest = { schemaVersion: 2, mediaType: MANIFEST, layers: [descriptor("application/wasm", TEXT)] };
  response.end(url.includes("/manifests/") ? JSON.stringify(manifest) : TEXT);
}

export const redirect = (response, location) => response.writeHead(307, { location }).end();
