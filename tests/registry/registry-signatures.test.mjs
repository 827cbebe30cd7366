// A home that lists keys takes only what cosign has signed with one of them.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";

import { program, run, succeeded } from "../support/programs.mjs";
import { ALTERED, descriptor, Home, INDEX, MANIFEST, mockFor, repositoryFor, TEXT, TEXT_FILE } from "./registry-harness.mjs";
import { temporaryFolder } from "../support/harness.mjs";

const TRUST = '[trust]\nkeys = ["cosign.pub"]\n';
/** Without these, cosign asks Sigstore's public services for their addresses, and writes to their log. */
const OFFLINE = ["--use-signing-config=false", "--tlog-upload=false"];
const NO_GOOD_SIGNATURE = /none of its signatures is by a listed key/;

const BUNDLE = { name: "bundle", flags: [], tag: (digest) => digest.replace(":", "-") };
const SIMPLE = { name: ".sig", flags: ["--new-bundle-format=false"], tag: (digest) => `${BUNDLE.tag(digest)}.sig` };

/** cosign with a new key. Its proxy is a dead end, so it can reach nothing but loopback, and must not try. */
async function signerFor(t) {
  const folder = temporaryFolder();
  const proxy = await mockFor(t, (_, response) => response.writeHead(502).end());
  proxy.server.on("connect", ({ url }, socket) => {
    proxy.requests.push({ url });
    socket.destroy();
  });
  const env = { HOME: folder, COSIGN_PASSWORD: "", HTTP_PROXY: proxy.origin, HTTPS_PROXY: proxy.origin };
  const cosign = async (...args) => {
    succeeded(await run(program("cosign"), args, { env, cwd: folder }));
    assert.deepEqual(proxy.requests, []);
  };
  const withKey = (command, pinned, flags) => cosign(command, "--key", "cosign.key", ...OFFLINE, ...flags, pinned.slice("oci://".length));
  await cosign("generate-key-pair");
  fs.writeFileSync(path.join(folder, "scan.json"), '{"passed": false}');
  return {
    publicKey: path.join(folder, "cosign.pub"),
    sign: (pinned, form) => withKey("sign", pinned, form.flags),
    attest: (pinned, form) => withKey("attest", pinned, [...form.flags, "--predicate", "scan.json", "--type", "custom"]),
  };
}

/** An unsigned component in a registry, and a home that lists the signer's key. */
async function published(t, settings = TRUST) {
  const [home, repository, signer] = [new Home(t, settings), await repositoryFor(t), await signerFor(t)];
  fs.copyFileSync(signer.publicKey, path.join(home.folder, "cosign.pub"));
  const tagged = `${repository.name}:1`;
  return { home, repository, signer, tagged, ...(await home.push(tagged)) };
}

for (const form of [BUNDLE, SIMPLE]) {
  test(`${form.name}: only a listed key's signature admits a component, and not a tampered layer`, async (t) => {
    const { home, repository, signer, tagged, pinned, digest } = await published(t);
    await home.assertRefuses(tagged, /it is not signed/);

    await (await signerFor(t)).sign(pinned, form);
    await home.assertRefuses(tagged, NO_GOOD_SIGNATURE);

    await signer.sign(pinned, form);
    assert.deepEqual((await repository.json("tags/list")).tags.sort(), ["1", form.tag(digest)]);
    assert.match(await home.assertAdds(tagged), /signed with .*cosign\.pub/);

    repository.tamper(descriptor("application/wasm", TEXT).digest, ALTERED);
    await home.assertRefuses(tagged, /a layer was tampered with/);
  });

  test(`${form.name}: a good signature counts for no other manifest`, async (t) => {
    const { home, repository, signer, tagged, pinned, digest } = await published(t);
    await signer.sign(pinned, form);
    const other = await home.push(`${repository.name}:2`, ALTERED);
    await repository.putManifest(form.tag(other.digest), await repository.json(`manifests/${form.tag(digest)}`));
    await home.assertRefuses(other.pinned, NO_GOOD_SIGNATURE);

    repository.tamper(digest, await repository.bytes("manifests/2"));
    await home.assertRefuses(tagged, NO_GOOD_SIGNATURE);
  });

  test(`${form.name}: an attestation by a listed key is no signature`, async (t) => {
    const { home, signer, tagged, pinned } = await published(t);
    await signer.attest(pinned, form);
    await home.assertRefuses(tagged, form === BUNDLE ? NO_GOOD_SIGNATURE : /it is not signed/);

    await signer.sign(pinned, form);
    await home.assertAdds(tagged);
  });
}

test("a bundle is found through the referrers API, behind others and one that cannot be read", async (t) => {
  const { home, repository, signer, pinned, digest } = await published(t);
  await signer.sign(pinned, BUNDLE);
  const referrers = await repository.json(`manifests/${BUNDLE.tag(digest)}`);
  const [signature] = referrers.manifests;
  const lost = { ...signature, digest: `sha256:${"0".repeat(64)}` };
  const scan = { mediaType: MANIFEST, size: lost.size, digest: lost.digest, artifactType: "application/sarif+json" };
  const bundles = [lost, signature].map((listed) => ({ ...listed, artifactType: "application/vnd.dev.sigstore.bundle.v0.3+json" }));
  referrers.manifests = [...Array(100).fill(scan), ...bundles];
  const modern = await mockFor(t, ({ url }, response) => {
    if (url.includes(`/referrers/${digest}`)) response.writeHead(200, { "content-type": INDEX }).end(JSON.stringify(referrers));
    else if (url.includes(BUNDLE.tag(digest)) || url.includes(lost.digest)) response.writeHead(404).end();
    else repository.bytes(url).then((bytes) => response.writeHead(200, { "content-type": MANIFEST }).end(bytes));
  });

  assert.match(await home.assertAdds(`${modern.name}:1`), /signed with/);
});

test("a bundle is found on the second page of referrers", async (t) => {
  const { home, repository, signer, pinned, digest } = await published(t);
  await signer.sign(pinned, BUNDLE);
  const [route, referrers] = [`/v2/team/text/referrers/${digest}`, await repository.json(`manifests/${BUNDLE.tag(digest)}`)];
  const scan = { ...descriptor(MANIFEST, await repository.bytes("manifests/1")), artifactType: "application/sarif+json" };
  const paging = await mockFor(t, ({ url }, response) => {
    const page = (manifests, headers) => response.writeHead(200, { "content-type": INDEX, ...headers }).end(JSON.stringify({ ...referrers, manifests }));
    if (url === `${route}?last=scan`) page(referrers.manifests);
    else if (url.startsWith(route)) page([scan], { link: `<${route}?last=scan>; rel="next"` });
    else if (url.includes(BUNDLE.tag(digest))) response.writeHead(404).end();
    else repository.bytes(url).then((bytes) => response.writeHead(200, { "content-type": MANIFEST }).end(bytes));
  });

  assert.match(await home.assertAdds(`${paging.name}:1`), /signed with/);
});

test("any one of the listed keys is enough, and one that cannot be read admits nothing", async (t) => {
  const { home, signer, tagged, pinned } = await published(t, '[trust]\nkeys = ["first.pub", "cosign.pub"]\n');
  const first = path.join(home.folder, "first.pub");
  await signer.sign(pinned, BUNDLE);

  await home.assertRefuses(tagged, /first\.pub/);
  fs.writeFileSync(first, "not a key");
  await home.assertRefuses(tagged, /first\.pub is not an ECDSA P-256 public key/);
  fs.copyFileSync((await signerFor(t)).publicKey, first);
  assert.match(await home.assertAdds(tagged), /signed with .*cosign\.pub/);
});

test("sources that cannot be signed are refused, but for built-in ones and allowed files", async (t) => {
  const web = await mockFor(t, (_, response) => response.end(TEXT));
  const { home: strict, tagged } = await published(t);
  const { home: lenient } = await published(t, `${TRUST}allow_files = true\n`);

  for (const home of [strict, lenient]) {
    await home.assertRefuses(`${web.origin}/text.wasm`, /a web address cannot carry a signature/);
  }
  assert.deepEqual(web.requests, []);
  await strict.assertRefuses(TEXT_FILE, /a file cannot carry a signature/);
  await lenient.assertAdds(TEXT_FILE);
  succeeded(await strict.run("add", "builtin:text"));
  succeeded(await strict.run("inspect", tagged));
});
