// Where the console's tests run. With CONSOLE_TESTS=deployed, each home has a PostgreSQL database and serves TLS.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";

import { Agent, setGlobalDispatcher } from "undici";

import { certify, owner, postgres } from "../cluster/cluster-harness.mjs";
import { Host, hostFor, temporaryFolder } from "../support/harness.mjs";

const CHOICE = process.env.CONSOLE_TESTS || "embedded";
assert.ok(["embedded", "deployed"].includes(CHOICE), `CONSOLE_TESTS must be embedded or deployed, not ${CHOICE}`);
export const DEPLOYED = CHOICE === "deployed";

const file = owner();
/** Set up for the first home that needs it, and shared by the rest of the file's. */
let deployment;

async function deploy() {
  const folder = temporaryFolder();
  await certify(folder, "authority");
  await certify(folder, "server", "authority");
  const [authority, cert, key] = ["authority.crt", "server.crt", "server.key"].map((name) => path.join(folder, name));
  setGlobalDispatcher(new Agent({ connect: { ca: fs.readFileSync(authority) } }));
  Host.variables.SSL_CERT_FILE = authority;
  return { databases: await postgres(file), tls: `tls_cert = "${cert}"\ntls_key = "${key}"\n` };
}

/** A host whose HTTP server has the console, and which is stopped when the test ends. */
export async function consoleHost(test, settings = "") {
  if (!DEPLOYED) return hostFor(test, "http", settings);
  const { databases, tls } = await (deployment ??= deploy());
  const rest = settings.includes("[http]\n") ? settings : `${settings}\n[http]\n`;
  const store = `[store]\nurl = "${await databases.create()}"\nconnections = 4\n`;
  return hostFor(test, "http", `${rest.replace("[http]\n", `[http]\n${tls}`)}\n${store}`);
}
