// The official servers, from `add` to a call by the official client.

import assert from "node:assert/strict";
import http from "node:http";
import { it } from "node:test";

import { LANDLOCK, listen, NAMESPACES, text, TIERS, User } from "../confinement/confinement-harness.mjs";

it("installs and confines the official servers", async (t) => {
  const user = new User(t, NAMESPACES);
  const [note, canary, repository] = [user.write("notes/a.txt", "words"), user.write("canary.txt", "private"), user.path("project")];
  await user.shell("git config --global user.name Ada; git config --global user.email ada@example.com; git init -q project");
  const page = "<html><head><title>Page</title></head><body><article><p>Plain words on a page.</p></article></body></html>";
  const site = http.createServer((request, response) => response.writeHead(request.url === "/robots.txt" ? 404 : 200, { "content-type": "text/html" }).end(page));
  const [granted, other] = [await listen(t, site), await listen(t, http.createServer((_, response) => response.end("private")))];

  await user.run("add", "npm:@modelcontextprotocol/server-filesystem@2026.8.31", "--write", user.path("notes"), "--approval", "never", "--", "/");
  await user.run("add", "pypi:mcp-server-git@2026.10.19", "--write", "{workspace}");
  await user.run("add", "pypi:mcp-server-fetch@2026.10.24", "--url", `http://localhost:${granted}/`, "--", "--allow-private-ips");
  user.tier = LANDLOCK;
  await user.run("add", "npm:@modelcontextprotocol/server-memory@2026.8.31");
  await user.run("add", "pypi:mcp-server-time@2026.10.19");

  for (const tier of TIERS) {
    user.tier = tier;
    const connection = await user.connect({ cwd: repository });
    const answer = async (name, input, isError = false) => {
      const result = await connection.call(name, input);
      assert.equal(result.isError, isError, `${text(result)}\n${connection.log}`);
      return result.content[0].text;
    };
    await t.test(`${tier}: filesystem, told to serve /, finds only its grant`, async () => {
      assert.equal(await answer("filesystem_read_text_file", { path: note }), "words");
      await answer("filesystem_write_file", { path: user.path("notes/b.txt"), content: tier });
      assert.equal(user.read("notes/b.txt"), tier);
      await answer("filesystem_read_text_file", { path: canary }, true);
      // With no root in common it stays with `/`, so that only the sandbox is in its way.
      const elsewhere = await user.connect({ roots: [repository] });
      assert.match((await elsewhere.call("filesystem_list_allowed_directories")).content[0].text, /\n\/$/);
      assert.equal((await elsewhere.call("filesystem_read_text_file", { path: note })).content[0].text, "words");
      assert.match((await elsewhere.call("filesystem_read_text_file", { path: canary })).content[0].text, /ENOENT|EACCES/);
      assert.doesNotMatch(text(await elsewhere.call("filesystem_search_files", { path: user.folder, pattern: "**/*.txt" })), /canary/);
    });
    await t.test(`${tier}: memory remembers across restarts`, async () => {
      await answer("memory_create_entities", { entities: [{ name: tier, entityType: "tier", observations: [] }] });
      assert.match(await answer("memory_read_graph", {}), new RegExp(NAMESPACES));
    });
    await t.test(`${tier}: git commits as the user`, async () => {
      user.write(`project/${tier}`, "");
      await answer("git_git_add", { repo_path: repository, files: [tier] });
      await answer("git_git_commit", { repo_path: repository, message: tier });
      assert.match(await answer("git_git_status", { repo_path: repository }), /nothing to commit/);
      assert.equal(await user.shell("git -C project log -1 --format='%an %s'"), `Ada ${tier}`);
    });
    await t.test(`${tier}: time converts`, async () => {
      assert.match(await answer("time_convert_time", { source_timezone: "UTC", time: "12:00", target_timezone: "Asia/Tokyo" }), /T21:00/);
    });
    await t.test(`${tier}: fetch reads its site and no other`, async () => {
      assert.match(await answer("fetch_fetch", { url: `http://localhost:${granted}/page` }), /Plain words on a page/);
      await answer("fetch_fetch", { url: `http://localhost:${other}/` }, true);
    });
    await user.stop();
  }
});
