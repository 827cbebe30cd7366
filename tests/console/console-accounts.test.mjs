// The console's page for accounts: balances, and tokens that can be told apart.

import assert from "node:assert/strict";
import os from "node:os";
import { it } from "node:test";

import { button, cells, eventually, OPEN, operatorScene, refreshed, row, submitDialog } from "./console-harness.mjs";
import { hostFor } from "../support/harness.mjs";

const balanceOf = async (page, account) => (await cells(row(page.getByRole("table", { name: "Balances" }), account)))[1];
const problem = (page) => page.getByRole("dialog").getByRole("alert");

it("keeps an account that has spent or lost its last credit", async (test) => {
  const { page, open, token, call } = await operatorScene(test, (host) => host.add("probe", "probe", `${OPEN}[tools.echo]\nprice = 2\n`));
  await open("accounts");
  for (const Account of ["ada", "bob"]) {
    await button(page, "Add credits").click();
    await submitDialog(page, "Apply", { Account, "Credits to add": "2" });
    await eventually(() => balanceOf(page, Account), "2");
  }
  assert.equal((await call(await token("ada"), "probe_echo", {})).status, 200);
  await button(page, "Credit: bob").click();
  await submitDialog(page, "Apply", { "Credits to add": "-2" });
  await eventually(async () => [await balanceOf(page, "ada"), await balanceOf(page, "bob")], ["0", "0"]);
});

it("adds credits once when the answer is lost, and names the limit of too many", async (test) => {
  const { page, open } = await operatorScene(test);
  await open("accounts");
  await button(page, "Add credits").click();
  await submitDialog(page, "Apply", { Account: "ada", "Credits to add": "5000000000" });
  assert.match(await problem(page).innerText(), /2,?147,?483,?647/);

  const cutAfterSending = (route) => route.fetch().then(() => route.abort());
  await page.route("**/api/accounts", (route) => (route.request().method() === "POST" ? cutAfterSending(route) : route.fallback()));
  await submitDialog(page, "Apply", { "Credits to add": "10" });
  await problem(page).getByText("may or may not").waitFor();
  await page.unroute("**/api/accounts");
  await submitDialog(page, "Apply");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await refreshed(page, "accounts");
  await eventually(() => balanceOf(page, "ada"), "10");

  await button(page, "Credit: ada").click();
  await submitDialog(page, "Apply", { "Credits to add": "10" });
  await eventually(() => balanceOf(page, "ada"), "20");
});

it("keeps the panels' titles whole on a phone", async (test) => {
  const { page, open } = await operatorScene(test);
  await page.setViewportSize({ width: 375, height: 700 });
  await open("accounts");
  for (const name of ["Balances", "Tokens"]) assert.ok((await page.getByRole("heading", { name }).boundingBox()).height < 40, name);
});

it("tells two machines of one account apart, by their labels", async (test) => {
  const { page, open } = await operatorScene(test, (host) => host.add("probe", "probe", OPEN));
  await open("accounts");
  for (const flags of [[], ["--label", "build server"]]) {
    await button(page, "Pair a machine").click();
    await submitDialog(page, "Create", { Account: "ada" });
    const [, ...words] = (await page.locator(".secret").innerText()).split(" ");
    await hostFor(test, "http").run(...words, ...flags);
    await button(page, "Close").click();
  }
  await refreshed(page, "accounts");
  const tokens = page.getByRole("table", { name: "Tokens" });
  for (const label of [os.hostname(), "build server"]) await eventually(async () => (await cells(row(tokens, label)))[1], "ada");

  await page.getByRole("searchbox").fill("build server");
  assert.equal(await tokens.locator("tbody tr").count(), 1);
  await tokens.getByRole("button", { name: "Revoke" }).click();
  assert.match(await page.getByRole("dialog").innerText(), /\(build server\) of ada/);
});

it("shows when a token was last used, and keeps a new one on the screen through a double-click", async (test) => {
  const { page, open, call } = await operatorScene(test, (host) => host.add("probe", "probe", OPEN));
  await open("accounts");
  await button(page, "New token").click();
  await submitDialog(page, "Create", { Account: "ada", Label: "nightly job" });
  const token = await page.locator(".secret").innerText();
  await button(page, "Close").hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  assert.ok(await page.locator(".secret").isVisible());
  await button(page, "Close").click();

  const lastUse = row(page, "nightly job").locator('[data-title="Last use"]');
  assert.equal(await lastUse.innerText(), "None recorded");
  await call(token, "probe_echo", {});
  await eventually(() => refreshed(page, "accounts").then(async () => /\d:\d\d/.test(await lastUse.innerText())), true);
});
