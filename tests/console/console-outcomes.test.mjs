// The approvals page says what the server knows, and a home has one console however many processes serve it.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { it } from "node:test";

import { button, eventually, focused, OPEN, operatorScene, signedOut, visit } from "./console-harness.mjs";
import { assertFailure, BINARY, Host, hostFor, MODERN_2, until } from "../support/harness.mjs";
import { serve } from "../support/programs.mjs";

const WRITING = `${OPEN}[[files]]\nhost = "data"\nguest = "/data"\nwrite = true\n`;
const LISTING = /\/console\/api\/approvals(\?|$)/;

const cardOf = (page, id) => page.locator(`.card[data-id="${id}"]`);
const linkFor = async (host, ...flags) => (await host.run("console", "--print", ...flags)).trim();
const sessionOf = (page) => page.evaluate(() => localStorage.getItem("toolcell.session"));
const originOf = (url) => new URL(url).origin;

/** Makes a call that must wait. Its default steps make a file with this name. */
async function ask(agent, name, steps = [{ append: [`/data/${name}`, "x"] }]) {
  const { approval_id: id, approval_url: url } = assertFailure(await agent.call("probe_destroy", { steps }), "pending_approval");
  return { id, url };
}

const written = (host) => fs.readdirSync(path.join(host.home, "capabilities/probe/data")).sort();

/** Waits for a card to show this state, and returns its words. The pointer must be on the cards, which keeps them. */
async function outcomeOf(card, state) {
  await eventually(() => card.getAttribute("data-outcome"), state);
  return card.getByRole("status").innerText();
}

/** Approves a call on this page, and waits for it to have run. */
async function approve(page, id) {
  await button(cardOf(page, id), "Approve").click();
  return outcomeOf(cardOf(page, id), "done");
}

/** A server on a free loopback port, which leaves its answers to the test. */
async function listener(test) {
  const site = http.createServer().listen(0, "127.0.0.1");
  await once(site, "listening");
  test.after(() => site.close().closeAllConnections());
  return { site, port: site.address().port };
}

const scene = (test, rest = "", settings = "") => operatorScene(test, (host) => host.add("probe", "probe", WRITING + rest), settings);

it("shows that a colleague approved, in a tab that was offline or whose clock is ahead", async (test) => {
  const { host, agent, page } = await scene(test);
  const colleague = await visit(test, await linkFor(host, "--approver", "grace"));
  await page.clock.setSystemTime(Date.now() + 86_400_000);

  for (const offline of [true, false]) {
    const { id } = await ask(agent, offline ? "offline" : "online");
    const card = cardOf(page, id);
    await card.hover();
    assert.match(await card.locator(".expires").innerText(), /Expires in (29|30) min/);
    await page.context().setOffline(offline);
    if (offline) await page.getByText("Lost the connection").waitFor();
    await approve(colleague.page, id);
    await page.context().setOffline(false);
    assert.match(await outcomeOf(card, "done"), /grace/);
    assert.doesNotMatch(await card.innerText(), /Expire|not run|Approving/);
  }
  assert.deepEqual(written(host), ["offline", "online"]);
});

it("says that a call expired when the server says so, though the tab's clock is behind", async (test) => {
  const { host, agent, page } = await scene(test, "", `[limits]\napproval_timeout = "1s"\n`);
  await page.clock.setSystemTime(Date.now() - 86_400_000);
  const { id, url } = await ask(agent, "late");
  assertFailure(await agent.call("toolcell_approval_status", { approval_id: id, wait_seconds: 50 }), "rejected");
  await page.goto(url);
  await page.getByText(/expired|in time/i).first().waitFor();
  assert.deepEqual(written(host), []);
});

it("shows a call as void once its policy has changed, approved or not, and lets its card leave", async (test) => {
  const { host, agent, page } = await scene(test);
  const [approved, untouched] = [cardOf(page, (await ask(agent, "one")).id), cardOf(page, (await ask(agent, "two")).id)];
  await untouched.waitFor();
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route(LISTING, (route) => released.then(() => route.continue()));

  const policy = path.join(host.home, "capabilities/probe/policy.toml");
  fs.appendFileSync(policy, "[tools.action]\nprice = 1\n");
  await until("the new policy to be enforced", async () => (await agent.call("probe_action", { steps: [] })).isError);
  await button(approved, "Approve").click();
  release();
  for (const card of [approved, untouched]) assert.match(await outcomeOf(card, "void"), /policy/);
  await page.mouse.move(0, 0);
  await page.getByText("Nothing is waiting for you").waitFor();
  assert.deepEqual(written(host), []);
});

it("says that an approved call could not be paid for", async (test) => {
  const { host, agent, page } = await scene(test, "[tools.destroy]\nprice = 3\n");
  await host.run("account", "credit", "alice", "3");
  const [first, second] = [await ask(agent, "paid"), await ask(agent, "unpaid")];
  await approve(page, first.id);
  await button(cardOf(page, second.id), "Approve").click();
  assert.match(await outcomeOf(cardOf(page, second.id), "failed"), /credit/);
  assert.deepEqual(written(host), ["paid"]);
});

it("follows an approved call while it runs, and keeps its failure until that is dismissed", async (test) => {
  const { site, port } = await listener(test);
  const { agent, page } = await scene(test, `[[network]]\nurl = "http://127.0.0.1:${port}"\nprivate = true\n`);
  const failing = await ask(agent, "", [{ http: ["GET", `http://127.0.0.1:${port}/`, []] }, { fail: "out_of_ink" }]);
  const card = cardOf(page, failing.id);
  const [[, response]] = await Promise.all([once(site, "request"), button(card, "Approve").dblclick()]);
  assert.match(await outcomeOf(card, "running"), /operator/);
  response.end();
  assert.match(await outcomeOf(card, "failed"), /failed/);

  const later = await ask(agent, "fine");
  await approve(page, later.id);
  await page.mouse.move(0, 0);
  await cardOf(page, later.id).waitFor({ state: "detached" });
  await page.setViewportSize({ width: 375, height: 720 });
  const clipped = (boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight);
  assert.deepEqual(await card.locator("footer, .outcome").evaluateAll(clipped), []);
  await button(card, "Dismiss").click();
  await page.getByText("Nothing is waiting for you").waitFor();
});

it("shows the outcome of a decision whose answer was lost, and of one that came too late", async (test) => {
  const { host, agent, page } = await scene(test);
  const [lost, late] = [await ask(agent, "once"), await ask(agent, "late")];
  await page.route(`**/approvals/${lost.id}`, (route) => route.fetch().then(() => route.abort()));
  assert.match(await approve(page, lost.id), /operator/);
  assert.deepEqual(written(host), ["once"]);

  const colleague = await visit(test, await linkFor(host, "--approver", "grace"));
  await page.route(`**/approvals/${late.id}`, (route) => approve(colleague.page, late.id).then(() => route.continue()));
  await button(cardOf(page, late.id), "Reject").click();
  await cardOf(page, late.id).getByText("It was no longer waiting.").waitFor();
  assert.match(await outcomeOf(cardOf(page, late.id), "done"), /grace/);
});

it("revokes one standing approval on a double click, and counts its time by the server's clock", async (test) => {
  const { host, agent, page } = await scene(test);
  await page.clock.setSystemTime(Date.now() + 86_400_000);
  for (const caller of [agent, await host.connect(MODERN_2, { account: "bob" })]) {
    const { id } = await ask(caller, "", []);
    await cardOf(page, id).getByLabel("Also allow later calls").check();
    await approve(page, id);
  }
  await page.reload();
  const rows = page.getByRole("region", { name: "Standing approvals" }).getByRole("listitem");
  assert.match(await rows.first().innerText(), /Ends in (59|60) min/);

  const revocations = [];
  page.on("request", (request) => request.url().endsWith("/revoke") && revocations.push(request));
  await rows.first().getByRole("button").click();
  await eventually(() => rows.count(), 1);
  await rows.getByRole("button").hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.waitForResponse(LISTING);
  assert.deepEqual([revocations.length, await rows.count()], [1, 1]);
});

it("says that signing out offline has not ended the session, and ends it once it can", async (test) => {
  const { page, origin } = await scene(test);
  const headers = { "X-Toolcell-Session": await sessionOf(page) };
  const status = async () => (await fetch(`${origin}/console/api/approvals`, { headers })).status;
  await page.context().setOffline(true);
  await button(page, "Sign out").click();
  await signedOut(page);
  await page.getByText("it may not have ended").waitFor();
  assert.deepEqual([await sessionOf(page), await status()], [null, 200]);

  await page.context().setOffline(false);
  await page.getByText("Your session has ended.").waitFor();
  assert.equal(await status(), 401);
});

it("names the holder of a link that was made with --tenant alone", async (test) => {
  const { host, token, call } = await scene(test);
  const { error } = await call(await token("ada", "--tenant", "acme"), "probe_destroy", { steps: [] });
  const { page } = await visit(test, await linkFor(host, "--tenant", "acme"));
  assert.match(await approve(page, error.approval_id), /approver for acme/);
  assert.equal(await page.locator("#approver").innerText(), "approver for acme");
  await host.audited({ tool: "probe_destroy", status: "ok", approver: "approver for acme" });
});

it("shows the 61st waiting call by its link, and afterwards what became of it", async (test) => {
  const { host, page, origin } = await scene(test);
  const agents = [];
  for (const account of ["ada", "bob", "cy", "dee"]) agents.push(await host.connect(MODERN_2, { account }));
  let last;
  for (let count = 1; count <= 61; count++) last = await ask(agents[count % agents.length], `call ${count}`);

  await page.goto(last.url);
  await until("the linked card to take the focus", () => focused(cardOf(page, last.id)));
  assert.equal(await page.locator("#count").innerText(), "61 waiting");
  assert.match(await page.locator("#more").innerText(), /^10 more/);
  await approve(page, last.id);
  assert.deepEqual(written(host), ["call 61"]);

  await page.reload();
  await page.getByText(/The call in that link is not waiting.*operator/).waitFor();
  await page.goto(`${origin}/console#approval=${"a,b".repeat(5000)}`);
  await page.getByText("That link names no call.").waitFor();
  assert.equal(await page.locator("#offline").innerText(), "");
});

it("has one address and one sign-in for two stdio servers, which outlive their clients", async (test) => {
  const host = hostFor(test, "stdio");
  host.add("probe", "probe", WRITING);
  const agents = [await host.connect(MODERN_2), await host.connect(MODERN_2, { account: "bob" })];
  const calls = [await ask(agents[0], "1"), await ask(agents[1], "2")];
  const link = await linkFor(host);
  const { page, faults } = await visit(test, link);
  await page.getByRole("navigation").waitFor();
  async function follow({ id, url }) {
    assert.equal(originOf(url), originOf(link));
    await page.goto("about:blank");
    await page.goto(url);
    await approve(page, id);
  }
  for (const call of calls) await follow(call);

  await agents[0].client.close();
  await approve(page, (await ask(agents[1], "3")).id);
  await host.stop();
  await follow(await ask(await host.connect(MODERN_2), "4"));
  await host.stop({ crash: true });
  await follow(await ask(await host.connect(MODERN_2), "5"));
  assert.deepEqual(written(host), ["1", "2", "3", "4", "5"]);
  assert.deepEqual(faults, []);
});

it("gives a stdio server's calls, and their approver, the public_url of the server beside it", async (test) => {
  const { site, port } = await listener(test);
  const publicUrl = `http://localhost:${port}`;
  const host = hostFor(test, "stdio", `[http]\npublic_url = "${publicUrl}"\n`);
  host.add("probe", "probe", WRITING);
  const agent = await host.connect(MODERN_2);
  const early = await ask(agent, "early");
  assert.notEqual(originOf(early.url), publicUrl);

  await once(site.close(), "close");
  await serve(test, BINARY, ["--home", host.home, "serve", "--http", "--port", String(port)], Host.variables);
  const [late, link] = [await ask(agent, "late"), await linkFor(host, "--approver", "grace")];
  assert.deepEqual([late.url, link].map(originOf), [publicUrl, publicUrl]);
  const { page, faults } = await visit(test, link);
  await approve(page, early.id);
  await page.goto(late.url);
  await approve(page, late.id);
  assert.deepEqual(written(host), ["early", "late"]);
  assert.deepEqual(faults, []);
});
