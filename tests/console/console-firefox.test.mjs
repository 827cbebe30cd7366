// Approving and rejecting in a stock Firefox, which Puppeteer drives over WebDriver BiDi.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { it } from "node:test";

import puppeteer from "puppeteer-core";

import { consoleHost, DEPLOYED } from "./deployment.mjs";
import { assertFailure, MODERN_2, temporaryFolder, until } from "../support/harness.mjs";
import { onPath } from "../support/programs.mjs";

async function firefox(test) {
  const executablePath = onPath(process.env.FIREFOX || "firefox-esr");
  const browser = await puppeteer.launch({ browser: "firefox", executablePath, acceptInsecureCerts: DEPLOYED, timeout: 60_000 });
  test.after(() => browser.close());
  const [page, faults] = [await browser.newPage(), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  return { page, faults };
}

it("signs in, shows a diff, lands it when it is approved, and not when it is rejected", async (test) => {
  const [host, project] = [await consoleHost(test), temporaryFolder()];
  const [notes, policyFile] = [path.join(project, "notes.txt"), path.join(host.home, "../policy.toml")];
  fs.writeFileSync(notes, "first\n");
  fs.writeFileSync(policyFile, `expose = ["mcp"]\n[access]\npublic = true\n[[files]]\nhost = "${project}"\nguest = "/data"\nwrite = true\n`);
  await host.run("add", "builtin:files", "--policy", policyFile);
  const agent = await host.connect(MODERN_2);
  const { page, faults } = await firefox(test);
  const texts = (selector) => page.$$eval(selector, (found) => found.map((element) => element.textContent));
  const shows = (selector, pattern) => until(`${selector} to show ${pattern}`, async () => pattern.test((await texts(selector)).join()));

  await page.goto((await host.run("console", "--print", "--approver", "ada")).trim());
  await shows("#approver", /^ada$/);

  async function propose(old, replacement) {
    const result = await agent.call("files_edit", { path: "notes.txt", edits: [{ old, new: replacement }] });
    const { approval_id } = assertFailure(result, "pending_approval");
    const card = `.card[data-id="${approval_id}"]`;
    await page.waitForSelector(`${card} .diff`, { visible: true });
    assert.deepEqual(await texts(`${card} .diff :is(.added, .removed)`), [`-${old}`, `+${replacement}`]);
    return {
      card,
      press: (control) => page.locator(`${card} ${control}:not([aria-disabled="true"])`).click(),
      outcome: () => agent.call("toolcell_approval_status", { approval_id, wait_seconds: 50 }),
    };
  }

  const approved = await propose("first", "second");
  assert.equal(fs.readFileSync(notes, "utf8"), "first\n");
  await approved.press(".approve");
  await shows(`${approved.card} .outcome`, /Approved by ada/);
  assert.ok(!(await approved.outcome()).isError);
  assert.equal(fs.readFileSync(notes, "utf8"), "second\n");

  await page.reload();
  const rejected = await propose("second", "third");
  await page.type(`${rejected.card} .reason`, "Not today");
  await rejected.press(".reject");
  await shows(`${rejected.card} .outcome`, /Rejected by ada/);
  assert.match(assertFailure(await rejected.outcome(), "rejected").text, /Not today/);
  assert.equal(fs.readFileSync(notes, "utf8"), "second\n");
  assert.deepEqual(faults, []);
});
