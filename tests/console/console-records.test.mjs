// The console's pages for the audit log, for activity and for accounts.

import assert from "node:assert/strict";
import { it } from "node:test";

import { button, cells, eventually, OPEN, operatorScene, pressByKeyboard, refreshed, row, submitDialog } from "./console-harness.mjs";
import { hostFor } from "../support/harness.mjs";

it("filters the audit log, shows what was denied, and pages back", async (test) => {
  const policy = `audit_arguments = true\n${OPEN}[tools.job.access]\naccounts = ["nobody"]\n`;
  const { host, page, open, token, call } = await operatorScene(test, (host) => host.add("probe", "probe", policy));
  const [ada, bob] = [await token("ada", "--tenant", "acme"), await token("bob")];
  await call(ada, "probe_query", { steps: [{ read: "/etc/passwd" }] });
  await call(ada, "probe_job", { steps: [] });
  for (let n = 0; n < 110; n++) await call(bob, "probe_echo", { text: `n${n}` });
  await call(bob, "probe_action", { steps: [] });
  await eventually(async () => (await host.run("audit", "export", "--tool", "probe_echo")).trim().split("\n").length, 110);

  await open("audit");
  const rows = page.locator("tbody tr");
  await eventually(() => rows.count(), 100);
  assert.equal(await row(page, "probe_query").count(), 0);
  await button(page, "Look further back").click();
  await row(page, "probe_query").waitFor();
  assert.equal(await row(page, "probe_echo").count(), 110);
  assert.equal(await button(page, "Look further back").count(), 0);

  const tools = () => rows.locator(".tags > .name").allInnerTexts();
  await page.getByLabel("Status", { exact: true }).focus();
  await pressByKeyboard(page.getByLabel("Denied only"), "Space");
  await eventually(tools, ["probe_job", "probe_query"]);
  assert.match(await row(page, "probe_job").innerText(), /not_found\s+refused/);
  assert.match(await row(page, "probe_query").innerText(), /Denied: .*passwd/);
  await row(page, "probe_query").getByRole("button").click();
  assert.match(await page.getByRole("dialog").innerText(), /hash\s+[0-9a-f]{64}[^]*Denied[^]*"read": ?"\/etc\/passwd"/);
  await page.keyboard.press("Escape");

  await page.getByLabel("Denied only").uncheck();
  for (const [filters, expected] of [
    [{ Tool: "probe_action" }, ["probe_action"]],
    [{ Account: "ada", Status: "not_found" }, ["probe_job"]],
    [{ Status: "tool_error" }, ["probe_query"]],
    [{ Status: "refused" }, ["probe_job"]],
    [{ Account: "bob", Tenant: "acme" }, []],
    [{ Tenant: "acme", Status: "tool_error" }, ["probe_query"]],
  ]) {
    await page.getByLabel("Status", { exact: true }).selectOption(filters.Status ?? "");
    for (const name of ["Tool", "Account", "Tenant"]) await page.getByLabel(name, { exact: true }).fill(filters[name] ?? "");
    await page.keyboard.press("Enter");
    await eventually(tools, expected);
  }
  await page.reload();
  await eventually(tools, ["probe_query"]);

  await page.context().setOffline(true);
  await page.getByLabel("Tenant", { exact: true }).fill("globex");
  await button(page, "Search").click();
  await page.getByText("Lost the connection").waitFor();
  assert.deepEqual(await tools(), []);
  assert.equal(await page.getByText("No record matches").count(), 0);
  await page.context().setOffline(false);
  await page.getByText("No record matches").waitFor();
});

it("charts calls, errors, latency and spend, and reads them out by keyboard", async (test) => {
  const policy = `${OPEN}[tools.action]\nprice = 7\n`;
  const { host, page, open, token, call } = await operatorScene(test, (host) => host.add("probe", "probe", policy));
  await open("activity");
  await page.getByText("No tool was called").waitFor();
  await host.run("account", "credit", "ada", "100");
  const ada = await token("ada");
  for (const steps of [[], [], [], [{ fail: "sorry" }]]) await call(ada, "probe_action", { steps });

  await Promise.all([page.waitForResponse("**/activity?hours=1"), pressByKeyboard(button(page, "1 hour"))]);
  await eventually(() => page.locator(".figure:not(.latency *)").allInnerTexts(), ["4", "1", "21"]);
  const chart = (name) => page.getByRole("region", { name, exact: true });
  assert.match(await chart("Errors").innerText(), /25% of calls/);
  assert.match(await chart("Latency").locator(".figure").innerText(), /^[\d.]+ m?s$/);
  for (const name of ["Calls", "Errors", "Latency", "Spend"]) {
    assert.match(await chart(name).locator(".bars, .dots.first").getAttribute("d"), /^M[\d.]+ [\d.]+/, name);
  }

  // The calls may fall on either side of a bucket's edge.
  await pressByKeyboard(chart("Spend").getByRole("group"), "End");
  let credits = 0;
  for (let bucket = 0; bucket < 4; bucket++) {
    credits += Number((await chart("Spend").getByRole("status").innerText()).match(/: (\d+) credits$/)[1]);
    await page.keyboard.press("ArrowLeft");
  }
  assert.equal(credits, 21);

  const [tool, calls, errors, , , spent] = await cells(row(page, "probe_action"));
  assert.deepEqual([tool, calls, errors, spent], ["probe_action", "4", "1", "21"]);
  await page.getByRole("link", { name: "probe_action" }).click();
  await eventually(() => page.getByRole("table", { name: "Records" }).locator("tbody tr").count(), 4);
});

it("makes a token, funds and entitles its account, and revokes it", async (test) => {
  const policy = `${OPEN}[tools.query]\nprice = 2\nentitlement = "pro"\n`;
  const { page, open, call } = await operatorScene(test, (host) => host.add("probe", "probe", policy));
  const [balances, tokens] = ["Balances", "Tokens"].map((name) => page.getByRole("table", { name }));
  await open("accounts");
  await pressByKeyboard(button(page, "New token"));
  await page.keyboard.type("ada");
  await page.keyboard.press("Tab");
  await page.keyboard.type("ac");
  await refreshed(page, "accounts");
  await page.keyboard.type("me");
  await page.keyboard.press("Tab");
  await page.keyboard.type("read, write\n");
  const token = await page.locator(".secret").innerText();
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await button(page, "Copy").click();
  await button(page, "Copied").waitFor();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), token);
  await page.keyboard.press("Escape");
  await eventually(async () => (await page.content()).includes(token), false);
  const whoami = () => call(token, "probe_query", { steps: ["caller"] });
  assert.equal((await whoami()).status, 402);

  await button(page, "Add credits").click();
  await submitDialog(page, "Apply", { Account: "ada", "Credits to add": "-5" });
  assert.match(await page.getByRole("dialog").getByRole("alert").innerText(), /credits/);
  await submitDialog(page, "Apply", { "Credits to add": "10" });
  await button(balances, "Entitle: ada").click();
  await submitDialog(page, "Give", { Entitlement: "pro" });
  await button(balances, "Take away pro").waitFor();
  assert.deepEqual((await whoami()).result.value, ["ada", "acme", ["read", "write"], null]);

  await button(balances, "Take away pro").click();
  await submitDialog(page, "Take away");
  await eventually(async () => (await cells(row(balances, "ada"))).slice(0, 3), ["ada", "8", "–"]);
  assert.equal((await whoami()).status, 402);

  await page.getByRole("searchbox").fill("acme");
  assert.equal(await tokens.locator("tbody tr").count(), 1);
  await tokens.getByRole("button", { name: "Revoke" }).click();
  await submitDialog(page, "Revoke");
  await tokens.getByText("Revoked").waitFor();
  await eventually(async () => (await whoami()).status, 401);
});

it("gives a pairing code that works once", async (test) => {
  const { page, open } = await operatorScene(test);
  await open("accounts");
  await button(page, "Pair a machine").click();
  await submitDialog(page, "Create", { Account: "laptop", Tenant: "acme" });
  const [program, ...words] = (await page.locator(".secret").innerText()).split(" ");
  assert.deepEqual([program, words[1]], ["toolcell", await page.locator(".pairing-code").innerText()]);

  const elsewhere = hostFor(test, "http");
  await elsewhere.run(...words);
  await assert.rejects(elsewhere.run(...words));
  await button(page, "Close").click();
  await refreshed(page, "accounts");
  assert.match(await row(page.getByRole("table", { name: "Tokens" }), "laptop").innerText(), /acme[^]*Active/);
});
