// Database URLs that work with libpq, and certificates such as managed databases have.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";

import { certify, nodeFor, postgres, psql } from "./cluster-harness.mjs";
import { succeeded } from "../support/programs.mjs";

test("a database's URL", async (t) => {
  const [database, node] = [await postgres(t), nodeFor(t, "${DATABASE_URL}")];
  const open = (query) => node.attempt(["token", "list"], { DATABASE_URL: `${database.url}?${query}` });
  async function assertRefused(query, why) {
    const { status, output } = await open(query);
    assert.equal(status, 1, query);
    assert.match(output, why, `${query}: ${output}`);
  }

  await t.test("may ask for the primary", async () => {
    succeeded(await open("target_session_attrs=primary"));
  });

  await Promise.all(["authority", "stranger", "self-signed"].map((name) => certify(node.home, name)));
  await certify(node.home, "signed", "authority", []);
  const data = await psql(database.url, "--command", "SHOW data_directory");
  const { uid, gid } = fs.statSync(data);
  fs.writeFileSync(path.join(data, "pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust\n");

  for (const [name, root] of [["signed", "authority"], ["self-signed", "self-signed"]]) {
    await t.test(`takes a ${name} certificate that names no host only with verify-ca and its root`, async () => {
      for (const kind of ["crt", "key"]) {
        fs.writeFileSync(path.join(data, `server.${kind}`), fs.readFileSync(path.join(node.home, `${name}.${kind}`)), { mode: 0o600 });
        fs.chownSync(path.join(data, `server.${kind}`), uid, gid);
      }
      await database.order("ssl = on", "fsync = off", "stop", "start");

      succeeded(await open(`sslmode=verify-ca&sslrootcert=${root}.crt`));
      await Promise.all([
        assertRefused("sslmode=verify-ca&sslrootcert=stranger.crt", /certificate/),
        assertRefused("sslmode=verify-ca", /certificate|sslrootcert/),
        assertRefused("sslmode=require", /verify-ca/),
        ...["sslmode=require&", "sslmode=verify-full&", ""].map((mode) => assertRefused(`${mode}sslrootcert=${root}.crt`, /verify-ca/)),
      ]);
    });
  }
});
