// The approvals page in a real browser, while an official client makes the calls.

/* global getSelection -- in the functions that run in the page */

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { it } from "node:test";

import { button, consoleHost, focused, HOSTILE, signedOut, unfold, visit } from "./console-harness.mjs";
import { assertFailure, BINARY, CLIENT_INFO, Host, MODERN_2, until } from "../support/harness.mjs";

const POLICY = `expose = ["mcp"]
[access]
public = true
[[files]]
host = "data"
guest = "/data"
write = true
`;
const LISTING = /\/console\/api\/approvals(\?|$)/;

/** An agent whose first call is pending, and a person who has signed in. */
async function scene(test) {
  const host = await consoleHost(test);
  host.add("probe", "probe", POLICY);
  const agent = await host.connect(MODERN_2);
  const file = path.join(host.home, "capabilities/probe/data/ran");
  const ask = async (text) => {
    const result = await agent.call("probe_destroy", { steps: [{ append: ["/data/ran", text] }] });
    const { approval_id: id, approval_url: url } = assertFailure(result, "pending_approval");
    return { id, url };
  };
  const first = await ask("first");
  const link = (await host.run("console", "--print", "--approver", "ada")).trim();
  const { page, faults } = await visit(test, link);
  const card = ({ id }) => page.locator(`[data-id="${id}"]`);
  await card(first).waitFor();
  return {
    ...{ host, ask, first, link, page, faults, card },
    written: () => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : ""),
    outcome: ({ id }, wait = 50) => agent.call("toolcell_approval_status", { approval_id: id, wait_seconds: wait }),
  };
}

/** Waits until the page has drawn a listing that it asked for from now on. */
async function polled(page) {
  await page.waitForRequest(LISTING);
  await page.waitForRequest(LISTING);
}

it("shows a call live, and runs it once when it is approved by keyboard", async (test) => {
  const { ask, first, page, faults, card, written, outcome } = await scene(test);
  assert.equal(new URL(page.url()).hash, "");
  assert.equal(await page.locator("#approver").innerText(), "ada");

  const second = await ask("second");
  await unfold(card(second));
  await page.mouse.move(0, 0);
  const shown = await card(second).innerText();
  for (const part of ["probe_destroy", "alice", "Destructive", "/data/ran", "+second", '"second"', "Read and write the folder"]) {
    assert.ok(shown.includes(part), `${part} is not in ${shown}`);
  }
  assert.equal(written(), "");

  await page.goto(second.url);
  await until("the linked card to take the focus", () => focused(card(second)));
  assert.equal(await page.locator(".linked").getAttribute("data-id"), second.id);
  const approve = button(card(second), "Approve");
  await until("Tab to reach Approve", () => page.keyboard.press("Tab").then(() => focused(approve)));
  await until("Approve to be ready", () => approve.isEnabled());
  await page.keyboard.press("Enter");
  await page.keyboard.press("Enter");
  await card(second).getByRole("status").getByText(/approved/i).waitFor();
  assert.ok(!(await outcome(second)).isError);

  await card(second).waitFor({ state: "detached" });
  assertFailure(await outcome(first, 0), "pending_approval");
  assert.equal(written(), "second");
  assert.deepEqual(faults, []);
});

it("gives the agent the reason for a rejection", async (test) => {
  const { ask, first, page, faults, card, written, outcome } = await scene(test);
  const reason = card(first).getByLabel("Reason for rejecting");
  await reason.fill("Not during");
  const second = await ask("second");
  await card(second).waitFor();
  await page.keyboard.type(" the freeze");
  await button(card(first), "Reject").click();
  assert.match(assertFailure(await outcome(first), "rejected").text, /Not during the freeze/);

  await button(card(second), "Reject").click();
  assertFailure(await outcome(second), "rejected");
  await page.mouse.move(0, 0);
  await page.getByText("Nothing is waiting for you").waitFor();
  assert.equal(written(), "");
  assert.deepEqual(faults, []);
});

it("keeps a card still under the pointer when another is decided elsewhere", async (test) => {
  const { host, ask, first, page, card } = await scene(test);
  const second = await ask("second");
  const approve = button(card(second), "Approve");
  await unfold(card(second));
  await page.mouse.move(0, 0);
  await approve.hover();
  await card(second).locator(".arguments").selectText();
  const place = await approve.boundingBox();

  const other = await visit(test, (await host.run("console", "--print")).trim());
  const elsewhere = other.page.locator(`[data-id="${first.id}"]`);
  await button(elsewhere, "Reject").click();
  await other.page.mouse.move(0, 0);
  await elsewhere.waitFor({ state: "detached" });
  await polled(page);

  assert.match(await card(first).getByRole("status").innerText(), /rejected.*operator|operator.*rejected/i);
  assert.deepEqual(await approve.boundingBox(), place);
  assert.match(await page.evaluate(() => String(getSelection())), /"second"/);
});

it("shows markup in an account's and a tenant's name as text", async (test) => {
  const { host, faults, card } = await scene(test);
  const [account, tenant] = ["<img src=x onerror=alert(1)>", "<script>alert(2)</script>\u05e9\u05dc\u05d5\u05dd"];
  const token = (await host.run("token", "create", "--account", account, "--tenant", tenant)).trim();
  const { Client, Stdio } = MODERN_2.classes;
  const client = new Client(CLIENT_INFO, MODERN_2.options);
  const env = { ...Host.variables, TOOLCELL_TOKEN: token };
  try {
    await client.connect(new Stdio({ command: BINARY, args: ["--home", host.home, "serve", "--stdio"], env, stderr: "ignore" }));
    const result = await client.callTool({ name: "probe_destroy", arguments: { steps: [] } });
    const shown = card({ id: assertFailure(result, "pending_approval").approval_id });
    assert.equal(await shown.locator(".account").textContent(), account);
    assert.equal(await shown.locator(".tenant").textContent(), tenant);
    assert.equal(await shown.locator("img, script").count(), 0);
    assert.deepEqual(faults, []);
  } finally {
    await client.close();
  }
});

it("shows hostile text in every field as text", async (test) => {
  const { ask, first, page, faults, card } = await scene(test);
  const call = await ask(HOSTILE);
  const assertHarmless = async (selector) => {
    const text = await page.locator(selector).textContent();
    assert.ok(text.includes("<script>alert(2)</script>") && text.includes("W".repeat(5000)), selector);
    assert.ok(text.includes("U+202Egpj.exeU+200B U+E0041 U+0085"), selector);
    assert.equal(await page.locator(`${selector} :not(bdi)`).count(), 0, selector);
  };
  await assertHarmless(`[data-id="${call.id}"] .arguments`);
  await unfold(card(call));
  await card(call).locator(".exact").getByRole("button", { name: "Show all" }).click();
  assert.ok(await card(call).locator(".arguments").evaluate((box) => box.scrollHeight <= box.clientHeight));

  // Toolcell refuses names that are this long or hold hidden characters, so they are put into its answer on the way.
  const fields = ["account", "tenant", "door", "tool", "kind", "summary", "description"];
  await page.route(LISTING, async (route) => {
    const json = await (await route.fetch()).json();
    json.approver.name = HOSTILE;
    for (const approval of json.approvals) {
      for (const field of fields) approval[field] = HOSTILE;
      approval.may_touch = [HOSTILE];
      approval.capability = approval.other_arguments = HOSTILE;
      approval.texts = [{ name: HOSTILE, text: HOSTILE }];
      const changes = [{ change: "moved", kind: "file", from: HOSTILE, path: HOSTILE, note: HOSTILE }];
      approval.preview = approval.id === call.id ? { changes, error: { code: HOSTILE, message: HOSTILE }, folders: [HOSTILE] } : { why: HOSTILE };
    }
    const names = ["account", "tenant", "capability", "tool", "folder", "workspace", "by"].map((name) => [name, HOSTILE]);
    json.standing = [{ ...Object.fromEntries(names), id: "1", host: null, expires: json.approvals[0].expires }];
    json.states = { [first.id]: { state: "running", text: HOSTILE } };
    await route.fulfill({ json });
  });
  await page.reload();
  for (const field of [...fields, "may-touch li"]) await assertHarmless(`[data-id="${call.id}"] .${field}`);
  await assertHarmless("#approver");
  await assertHarmless(`[data-id="${first.id}"] .outcome`);
  await unfold(card(call));
  await card(call).getByLabel("Also allow later calls").check();
  for (const part of [".note", ".failure", ".place > :first-child", ".place > :last-child", ".meaning", ".readable h3 .name"]) {
    await assertHarmless(`[data-id="${call.id}"] ${part}`);
  }
  await assertHarmless(".standing li p:first-child");
  assert.equal(await page.locator("#page :is(img, script, b)").count(), 0);
  assert.doesNotMatch(await page.content(), /[\u202e\u200b\u0085\u{e0041}]/u);
  for (const width of [1280, 360]) {
    await page.setViewportSize({ width, height: 720 });
    assert.ok(await page.locator("html").evaluate((root) => root.scrollWidth <= root.clientWidth), `${width} wide`);
  }
  await page.unrouteAll({ behavior: "ignoreErrors" });
  assert.deepEqual(faults, []);
});

it("grants nothing to a used link, to the agent's address, or after signing out", async (test) => {
  const { first, link, page, written, outcome } = await scene(test);
  const approveWith = async (session) => {
    const headers = { "Content-Type": "application/json", ...(session && { "X-Toolcell-Session": session }) };
    const address = new URL(`/console/api/approvals/${first.id}`, link);
    return (await fetch(address, { method: "POST", headers, body: '{"approve": true}' })).status;
  };
  for (const url of [link, first.url, link.split("#")[0]]) {
    const stranger = await visit(test, url);
    if (url === link) await stranger.page.getByText("already used").waitFor();
    await signedOut(stranger.page);
    assert.equal(await stranger.page.getByRole("article").count(), 0);
    assert.deepEqual(stranger.faults, []);
  }
  assert.equal(await approveWith(), 401);

  const session = await page.evaluate(() => localStorage.getItem("toolcell.session"));
  await Promise.all([page.waitForResponse("**/sign-out"), button(page, "Sign out").click()]);
  await signedOut(page);
  assert.equal(await page.locator(".card").count(), 0);
  assert.equal(await approveWith(session), 401);
  assertFailure(await outcome(first, 0), "pending_approval");
  assert.equal(written(), "");
});

it("says when the connection is lost, and when the session has ended", async (test) => {
  const { host, page, faults } = await scene(test);
  const notice = page.getByText("Lost the connection");
  await page.context().setOffline(true);
  await notice.waitFor();
  await page.context().setOffline(false);
  await notice.waitFor({ state: "detached" });

  await host.run("console", "--sign-out-all");
  await signedOut(page);
  assert.equal(await page.locator(".card").count(), 0);
  assert.deepEqual(faults, []);
});

it("shows a request that private data held back, and allows its host for a day", async (test) => {
  const site = http.createServer((_, response) => response.end("a page")).listen(0, "127.0.0.1");
  await once(site, "listening");
  test.after(() => site.close().closeAllConnections());
  const url = `http://localhost:${site.address().port}/collect?words=private`;
  const host = await consoleHost(test);
  host.add("probe", "probe", `${POLICY}[[network]]\nurl = "http://*:${site.address().port}"\nprivate = true\n`);
  const agent = await host.connect(MODERN_2);
  const send = () => agent.call("probe_action", { steps: [{ append: ["/data/a", "x"] }, { http: ["GET", url, []] }] });
  const { approval_id } = assertFailure(await send(), "pending_approval");
  const { page } = await visit(test, (await host.run("console", "--print")).trim());
  const card = page.locator(`[data-id="${approval_id}"]`);
  const shown = await card.innerText();
  for (const part of [url, "ran in part", "data from probe"]) assert.ok(shown.includes(part), `${part} is not in ${shown}`);
  assert.equal(await card.getByRole("checkbox").count(), 0);
  await card.getByRole("combobox").selectOption("day");
  await button(card, "Approve").click();
  await card.getByRole("status").getByText(/allowed/i).waitFor();
  for (const answer of [await send(), await send()]) assert.equal(answer.isError, false);

  const allowance = page.getByRole("region", { name: "Standing approvals" }).getByRole("listitem");
  assert.match(await allowance.innerText(), /probe may send private data to \S*localhost/);
  await allowance.getByRole("button", { name: "Revoke" }).click();
  await allowance.waitFor({ state: "detached" });
  assertFailure(await send(), "pending_approval");
});
