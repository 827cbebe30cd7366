// The audit log and the activity page on a log that is longer than one request searches.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { it } from "node:test";

import { button, cells, eventually, operatorScene, row } from "./console-harness.mjs";
import { hostFor } from "../support/harness.mjs";

const MINUTE_MS = 60_000;
const sha256 = (text) => createHash("sha256").update(text).digest("hex");

function callAt(time, fields) {
  const usual = { door: "http", account: "ada", tool: "shop_find", kind: "query", decision: "allowed", status: "ok", duration_us: 1200 };
  return { time: new Date(time).toISOString(), event: "call", ...usual, ...fields };
}

/** Restores into the host's home a backup whose log is these records. */
async function restore(test, host, records) {
  const [header] = (await hostFor(test, "http").run("export")).split("\n");
  let hash = "0".repeat(64);
  const lines = [header, JSON.stringify({ audit_base: { seq: 0, hash } })];
  for (const [index, record] of records.entries()) {
    const body = JSON.stringify({ seq: index + 1, ...record }).slice(0, -1);
    hash = sha256(hash + body);
    lines.push(`${body},"hash":"${hash}"}`);
  }
  const [file, text] = [path.join(host.home, "../backup.jsonl"), `${lines.join("\n")}\n`];
  fs.writeFileSync(file, `${text}${JSON.stringify({ end: { sha256: sha256(text) } })}\n`);
  await host.run("import", file);
}

const sceneWith = (test, records) => operatorScene(test, (host) => restore(test, host, records));
const toolsListed = (page) => page.locator("tbody .tags > .name").allInnerTexts();

it("counts and searches all of 60,000 calls, around the record of a job that began before them", async (test) => {
  const now = Date.now();
  const records = Array.from({ length: 60_000 }, (_, n) => callAt(now - 20 * MINUTE_MS + n * 10));
  records[0] = callAt(now - 20 * MINUTE_MS, { tool: "shop_buy", kind: "action", credits: 7 });
  records[1].status = "tool_error";
  records.splice(50_001, 0, callAt(now - 120 * MINUTE_MS, { tool: "shop_report", kind: "job", credits: 100, duration_us: 6_480_000_000 }));
  const { page, open } = await sceneWith(test, records);

  await open("activity");
  const figures = () => page.locator(".figure").allInnerTexts();
  await eventually(figures, ["60,001", "1", "1.2 ms", "107"]);
  await button(page, "1 hour").click();
  await eventually(figures, ["60,000", "1", "1.2 ms", "7"]);
  await page.getByText("Under 0.1% of calls").waitFor();
  assert.deepEqual(await cells(row(page, "shop_find")), ["shop_find", "59,999", "1", "1.2 ms", "1.2 ms", "0"]);

  await page.getByRole("link", { name: "shop_buy" }).click();
  await eventually(() => toolsListed(page), ["shop_buy"]);
  await page.getByLabel("Tool", { exact: true }).fill("shop_sell");
  await button(page, "Search").click();
  await page.getByText("No record matches.").waitFor();
  assert.equal(await button(page, "Look further back").count(), 0);
});

it("filters the audit log by whole days where the reader is", async (test) => {
  const times = { before: "01T23:59:59.999", first: "02T00:00:00.000", last: "03T23:59:59.999", after: "04T00:00:00.000" };
  const records = Object.entries(times).map(([tool, time]) => callAt(`2025-03-${time}+09:00`, { tool }));
  const { page, open } = await sceneWith(test, records);
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Emulation.setTimezoneOverride", { timezoneId: "Asia/Tokyo" });
  await open("audit");

  const [from, to] = ["From", "To"].map((name) => page.getByLabel(name, { exact: true }));
  for (const [since, until, expected] of [
    ["", "2025-03-01", ["before"]],
    ["2025-03-04", "", ["after"]],
    ["2025-03-03", "2025-03-03", ["last"]],
    ["2025-03-02", "2025-03-03", ["last", "first"]],
  ]) {
    await from.fill(since);
    await to.fill(until);
    await button(page, "Search").click();
    await eventually(() => toolsListed(page), expected);
  }
  await page.reload();
  await eventually(() => toolsListed(page), ["last", "first"]);

  await to.fill("2025-03-01");
  assert.equal(await to.evaluate((box) => box.checkValidity()), false);
});
