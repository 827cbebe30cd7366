// The official conformance suite, against a fixture component that is installed like any other.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";

import { BINARY, CACHE, hostFor, REPOSITORY, temporaryFolder } from "../support/harness.mjs";
import { program, run, serve, succeeded } from "../support/programs.mjs";

const SUITE = path.join(REPOSITORY, "node_modules/@modelcontextprotocol/conformance");
/** docs/conformance.md gives the same figures. */
const SCORES = {
  "2025-11-25": { passed: 26, of: 30 },
  "2026-07-28": { passed: 24, of: 37 },
};
/** The table of the policy that is edited when the fixture asks for a change of each list. */
const EDITED = { tools: "tools.simple_text", prompts: "prompts.simple_prompt" };

/**
 * The suite calls a tool to have a list changed, which only an operator can do. So the fixture
 * leaves a file in a granted folder, and this plays the operator.
 */
function install(host) {
  const [changes, file] = [temporaryFolder(), path.join(host.home, "capabilities/test/policy.toml")];
  const grant = `[[files]]\nhost = ${JSON.stringify(changes)}\nguest = "/changes"\nwrite = true\n`;
  const versions = { tools: 0, prompts: 0 };
  const policy = () => {
    const edits = Object.entries(EDITED).map(([list, table]) => `[${table}]\ndescription = "Version ${versions[list]}."\n`);
    return `expose = ["mcp"]\napproval = "never"\n[access]\npublic = true\n${grant}${edits.join("")}`;
  };
  host.add("test", "conformance", policy());
  return fs.watch(changes, () => {
    for (const list of fs.readdirSync(changes)) {
      fs.rmSync(path.join(changes, list));
      versions[list] += 1;
    }
    fs.writeFileSync(`${file}.new`, policy());
    fs.renameSync(`${file}.new`, file);
  });
}

function requiredScenarios(revision) {
  const requirements = fs.readFileSync(path.join(SUITE, `requirements/${revision}.yaml`), "utf8");
  return requirements.match(/^server:\n((?: {2}- .*\n)+)/m)[1].match(/(?<=- ).*/g);
}

/** The checks of each scenario, from the folders that the suite names `server-SCENARIO-TIME`. */
function readChecks(results) {
  const read = (folder) => JSON.parse(fs.readFileSync(path.join(results, folder, "checks.json")));
  return new Map(fs.readdirSync(results).map((folder) => [folder.match(/^server-(.*)-\d{4}-\d\d-\d\dT/)[1], read(folder)]));
}

for (const [revision, score] of Object.entries(SCORES)) {
  test(`${revision}: ${score.passed} of ${score.of} scenarios pass, and only the expected ones fail`, async (t) => {
    const [host, results] = [hostFor(t, "http"), temporaryFolder()];
    const operator = install(host);
    try {
      // The suite's waits are too short for a cold compile.
      await host.run("list-tools");
      const address = await serve(t, BINARY, ["--home", host.home, "serve", "--http", "--port", "0"], { TOOLCELL_CACHE: CACHE });
      const expected = path.join(REPOSITORY, `tests/clients/conformance/${revision}.yml`);
      const flags = ["--url", `http://${address}/mcp`, "--requirements", revision, "--expected-failures", expected];
      succeeded(await run(program("node"), [path.join(SUITE, "dist/index.js"), "server", ...flags, "--output-dir", results]));
    } finally {
      operator.close();
    }

    const [checks, required] = [readChecks(results), requiredScenarios(revision)];
    const passed = required.filter((scenario) => {
      const statuses = checks.get(scenario).map((check) => check.status);
      return statuses.includes("SUCCESS") && !statuses.includes("FAILURE") && !statuses.includes("WARNING");
    });
    assert.deepEqual({ passed: passed.length, of: required.length }, score);
  });
}
