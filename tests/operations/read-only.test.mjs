// A home that its user cannot write, as a snapshot or a mounted backup is.

import assert from "node:assert/strict";
import { test } from "node:test";

import { NAMESPACES, User } from "../confinement/confinement-harness.mjs";

test("a read-only home", async (t) => {
  const user = new User(t, NAMESPACES);
  await user.addUnruly("up", "confined = false");
  const call = ["call", "up_run", '{"code": ""}'];
  await user.run("token", "create", "--account", "alice");
  await user.run(...call);
  const reads = [["audit", "list", "--json"], ["audit", "verify"], ["token", "list", "--json"]];
  const expected = [];
  for (const words of reads) expected.push(await user.run(...words));
  await user.shell("chmod -R a-w toolcell");
  const contents = () => user.shell("find toolcell -printf '%p %m %T@\\n' -type f -exec sha256sum {} ';'");
  const before = await contents();

  await t.test("is listed, verified and exported, and stays as it was", async () => {
    for (const [index, words] of reads.entries()) assert.equal(await user.run(...words), expected[index]);
    await user.run("export", "backup.jsonl");
    assert.equal(await contents(), before);

    user.write("restored/toolcell.toml", "");
    await user.run("--home", "restored", "import", "backup.jsonl");
    assert.equal(await user.run("--home", "restored", ...reads.at(-1)), expected.at(-1));
  });

  await t.test("takes no token and no call, and says why", async () => {
    for (const words of [["token", "create", "--account", "bob"], call]) {
      const { status, output } = await user.try(...words);
      assert.notEqual(status, 0, output);
      assert.match(output, /read-only/);
    }
    assert.equal(await contents(), before);
  });
});
