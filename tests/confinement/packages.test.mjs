// Installing packages, from registries on loopback.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { describe, it } from "node:test";

import { REPOSITORY, until } from "../support/harness.mjs";
import { listen, NAMESPACES, text, TIERS, User } from "./confinement-harness.mjs";

const TOKEN = "registry-token-of-the-user";
const UNRULY = fs.readFileSync(path.join(REPOSITORY, "tests/servers/unruly.py"), "utf8");

/** Serves `files` by their paths, to those who show the credential. */
async function registry(t, authorization) {
  const files = {};
  const server = http.createServer((request, response) => {
    const [type, body] = files[request.url] ?? [];
    if (request.headers.authorization !== authorization) return response.writeHead(401).end();
    response.writeHead(body ? 200 : 404, { "content-type": type ?? "text/plain" }).end(body);
  });
  return { files, host: `127.0.0.1:${await listen(t, server)}` };
}

/** Publishes the unruly server, with an install script that writes down what it could reach. */
async function withNpm(t, tier) {
  const user = new User(t, tier);
  const { files, host } = await registry(t, `Bearer ${TOKEN}`);
  user.write(".npmrc", `registry=http://${host}/\n//${host}/:_authToken=\${NPM_TOKEN}\n`);
  user.env.NPM_TOKEN = TOKEN;
  delete user.env.npm_config_registry;
  const versions = {};
  const publish = (version, extra = "") => {
    const postinstall = `(echo ran; cat ${user.path(".npmrc")}; env; curl -s -o /dev/null -w 'status %{http_code}' http://${host}/tool-mcp) > trace 2>&1; true`;
    const manifest = { name: "tool-mcp", version, bin: { tool: "server.py" }, scripts: { postinstall } };
    user.write("package/package.json", text(manifest));
    user.write("package/server.py", `#!/usr/bin/python3\n${UNRULY}${extra}`, 0o755);
    const archive = execFileSync("tar", ["-czf", "-", "-C", user.folder, "package"]);
    const dist = { tarball: `http://${host}/tool-mcp/-/tool-mcp-${version}.tgz`, integrity: `sha512-${createHash("sha512").update(archive).digest("base64")}` };
    versions[version] = { ...manifest, dist, hasInstallScript: true };
    files[new URL(dist.tarball).pathname] = ["application/octet-stream", archive];
    files["/tool-mcp"] = ["application/json", text({ name: "tool-mcp", "dist-tags": { latest: version }, versions })];
  };
  publish("1.0.0");
  const attempt = async (code) => JSON.parse(await user.run("call", "tool_run", text({ code })));
  return { user, publish, attempt };
}

const OWN_FILE = (name) => `os.path.dirname(os.path.realpath(sys.argv[0])) + "/${name}"`;

for (const tier of TIERS) {
  it(`${tier}: runs install scripts only when asked, and then confined`, async (t) => {
    const { user, attempt } = await withNpm(t, tier);
    assert.match((await user.try("add", "npm:tool-mcp")).output, /install scripts of tool-mcp were not run[^]*tool_run[^]*Added tool/);
    const trace = `result = open(${OWN_FILE("trace")}).read()`;
    assert.match((await attempt(trace)).error, /^FileNotFound/);
    assert.ok((await attempt(`open(${OWN_FILE("server.py")}, "a")`)).error, "its package is read-only");
    await user.run("add", "npm:tool-mcp@1.0.0", "--install-scripts", "--yes");
    const { result } = await attempt(trace);
    assert.match(result, /^ran[^]*status 000/);
    assert.ok(!result.includes("_authToken") && !result.includes(TOKEN), result);
    await user.run("add", "npm:tool-mcp", "--name", "free", "--install-scripts", "--unconfined");
    assert.match(await user.run("call", "free_run", text({ code: trace })), /_authToken[^]*status 401/);
  });
}

describe("a package", () => {
  it("is pinned by its lock file, and keeps its grants and home when it is updated", async (t) => {
    const { user, publish, attempt } = await withNpm(t, NAMESPACES);
    const note = user.write("notes/a", "words");
    await user.run("add", "npm:tool-mcp", "--read", "~/notes", "--env", "API_KEY=sk-literal-key", "--env", "CITY=Bonn", "--", "--flag");
    const folder = "toolcell/capabilities/tool";
    const [policy, lock] = ["policy.toml", "package-lock.json"].map((name) => user.read(`${folder}/${name}`));
    assert.ok(policy.includes('package = "npm:tool-mcp@1.0.0"') && policy.includes(createHash("sha256").update(lock).digest("hex")));
    assert.ok(!policy.includes("sk-literal-key") && !lock.includes("127.0.0.1"));
    const look = `result = [open("${note}").read(), os.environ["CITY"], len(os.environ["API_KEY"]), sys.argv[1:], os.path.exists(os.path.expanduser("~/f"))]`;
    await attempt('open(os.path.expanduser("~/f"), "w")');

    user.write(`${folder}/package-lock.json`, `${lock} `);
    assert.match((await user.try("call", "tool_run")).output, /not the one that the policy pins/);
    user.write(`${folder}/package-lock.json`, lock);
    fs.rmSync(user.path("toolcell/state/packages"), { recursive: true });
    assert.match((await user.try("call", "tool_run")).output, /not installed\nhelp: run `toolcell sync`, or `toolcell add npm:tool-mcp@1.0.0 --name tool`/);
    publish("1.0.0", "# altered");
    assert.match((await user.try("add", "npm:tool-mcp@1.0.0", "--yes")).output, /EINTEGRITY/);
    assert.equal(user.read(`${folder}/policy.toml`), policy);

    publish("2.0.0");
    assert.match((await user.try("add", "npm:tool-mcp")).output, /exists, and was left as it is/);
    await user.run("add", "npm:tool-mcp", "--yes");
    assert.match(user.read(`${folder}/policy.toml`), /tool-mcp@2.0.0/);
    assert.deepEqual(await attempt(look), { result: ["words", "Bonn", 14, ["--flag"], true] });
    assert.equal(fs.readdirSync(user.path("toolcell/state/packages/tool")).length, 1);
  });

  it("is added again without serving more, or taking the files from under its process", async (t) => {
    const { user } = await withNpm(t, NAMESPACES);
    user.write("notes/a", "");
    await user.run("add", "npm:tool-mcp", "--read", "notes", "--env", "DB=postgres://ada:hunter22@db.test/x", "--", "./notes");
    const policy = "toolcell/capabilities/tool/policy.toml";
    assert.ok(!user.read(policy).includes("hunter22"));
    const connection = await user.connect();
    assert.deepEqual(await connection.value("tool", "kept = 1; result = sys.argv[1:]"), [user.path("notes")]);
    await user.run("add", "npm:tool-mcp@1.0.0", "--yes");
    await connection.value("tool", `kept; open(${OWN_FILE("server.py")})`);
    await user.run("add", "npm:tool-mcp@1.0.0", "--yes", "--install-scripts");
    await until("a process with the new files", async () => (await connection.call("tool_run", { code: `open(${OWN_FILE("trace")})` })).structuredContent?.result);
    user.write(policy, user.read(policy).replace(/\[tools\.run][^]*/, "[tools.other]\nenabled = false\n"));
    assert.match((await user.try("add", "npm:tool-mcp@1.0.0", "--yes")).output, /with 0 tools[^]*offers 1 more/);
  });

  it("leaves nothing behind when it cannot be added", async (t) => {
    const { user } = await withNpm(t, NAMESPACES);
    for (const [words, why] of [
      [["npm:absent"], /cannot install npm:absent[^]*404/],
      [["npm:tool-mcp", "--bin", "other"], /has the programs tool/],
      [["npm:tool-mcp", "--read", "~"], /no tool may touch/],
      [["npm:../tool"], /is not a package/],
    ]) {
      const { status, output } = await user.try("add", ...words);
      assert.equal(status, 1);
      assert.match(output, why);
    }
    assert.ok(!fs.existsSync(user.path("toolcell/capabilities/tool")));
    assert.deepEqual(fs.readdirSync(user.path("toolcell/state/packages")), []);
  });

  it("comes from the index that pip is set to, by its digest, and never as source", async (t) => {
    const user = new User(t, NAMESPACES);
    const { files, host } = await registry(t, `Basic ${btoa(`ada:${TOKEN}`)}`);
    user.write(".config/pip/pip.conf", `[global]\nindex-url = http://ada:${TOKEN}@${host}/simple\n`);
    delete user.env.PIP_INDEX_URL;
    const publish = (project, file, bytes) => {
      files[`/${file}`] = ["application/octet-stream", bytes];
      files[`/simple/${project}/`] = ["text/html", `<!DOCTYPE html><a href="/${file}#sha256=${createHash("sha256").update(bytes).digest("hex")}">${file}</a>`];
    };
    const publishWheel = async (extra) => {
      const about = "wheel/my_tool-1.0.dist-info";
      user.write("wheel/my_tool.py", `${UNRULY}main = sys.exit\n${extra}`);
      user.write(`${about}/METADATA`, "Metadata-Version: 2.1\nName: My.Tool\nVersion: 1.0\n");
      user.write(`${about}/WHEEL`, "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
      user.write(`${about}/entry_points.txt`, "[console_scripts]\nserve-it = my_tool:main\n");
      user.write(`${about}/RECORD`, "");
      await user.shell("cd wheel; python3 -m zipfile -c ../built.zip *");
      publish("my-tool", "my_tool-1.0-py3-none-any.whl", fs.readFileSync(user.path("built.zip")));
    };
    await publishWheel("");
    await user.run("add", "pypi:my-tool");
    assert.match(await user.run("call", "my-tool_run", text({ code: "result = 6 * 7" })), /42/);
    assert.match(user.read("toolcell/capabilities/my-tool/requirements.lock"), /^my-tool==1.0 --hash=sha256:\w{64}\n$/);
    await publishWheel("# altered");
    fs.rmSync(user.path("toolcell/state/packages"), { recursive: true });
    assert.match((await user.try("add", "pypi:my-tool@1.0", "--yes")).output, /DO NOT MATCH THE HASHES/);
    publish("source", "source-1.0.tar.gz", "never opened");
    assert.match((await user.try("add", "pypi:source")).output, /No matching distribution[^]*--install-scripts/);
  });
});
