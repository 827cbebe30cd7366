// The ticket page of guest-examples/ in a real browser, with official clients paired to it.

/* global document, Range -- in the functions that run in the page */

import assert from "node:assert/strict";
import fs from "node:fs";
import { it } from "node:test";

import { assertFailure, CLIENTS, policy, until } from "../support/harness.mjs";
import { askToDelete, button, connected, scene, stopRefreshing } from "./desk-harness.mjs";
import { valueOf } from "./pages-harness.mjs";

const FACADE = ["toolcell_approval_status", "toolcell_describe", "toolcell_invoke"];
const TOOLS = ["delete_ticket", "get_statistics", "list_tickets", "read_ticket", "reply_to_ticket"];
const SERVED = TOOLS.map((name) => `desk_${name}`);
const UNTOUCHED = { open: 3, unanswered: 3, closed: 1, replies: 0 };

const openIds = async (agent) => valueOf(await agent.invoke("desk_list_tickets")).tickets.map(({ id }) => id);

it("lets each official client list tickets, reply and read the statistics, through three tools", async (test) => {
  const { page, pair, stored } = await scene(test);
  for (const [earlier, kind] of CLIENTS.entries()) {
    const agent = await pair(kind);
    assert.deepEqual(await agent.listed(), FACADE);
    assert.deepEqual(await openIds(agent), [101, 102, 103]);

    const [text, replies] = [`A corrected invoice is on its way. <b>${kind.name}</b>`, earlier + 1];
    const replied = valueOf(await agent.invoke("desk_reply_to_ticket", { id: 101, text }));
    assert.deepEqual(replied, { id: 101, status: "open", replies });
    assert.deepEqual((await stored("/tickets/101")).messages.at(-1), { from: "support-one", text });
    await page.locator("#messages").getByText(text).waitFor();
    assert.deepEqual(valueOf(await agent.invoke("desk_get_statistics")), { ...UNTOUCHED, unanswered: 2, replies });
  }
});

it("trades a code once, for a token that is saved privately and never printed", async (test) => {
  const { stage, page, code } = await scene(test);
  const [replaced, shown] = [await code(), await code()];
  assert.match(shown, /^\w{4}-\w{4}$/);
  assert.equal(await page.locator("#pairing code").innerText(), `toolcell pair ${shown} --url ${stage.url}`);
  assert.equal((await stage.trade(replaced)).status, 401);

  const { token, file, printed } = await stage.pair(shown);
  assert.equal(await stage.statusFor(token), 200);
  assert.equal(fs.statSync(file).mode & 0o777, 0o600);
  assert.match(printed, /bridge/);
  assert.ok(!printed.includes(token));
  assert.equal((await stage.trade(shown)).status, 401);
  await assert.rejects(stage.pair(shown), { code: 1 });
});

it("shows the page to no token that was not paired", async (test) => {
  const { stage, stored } = await scene(test);
  assert.equal(await stage.statusFor("never-issued"), 401);
  const namesake = (await stage.host.run("token", "create", "--account", "desk:support-one")).trim();
  for (const token of [namesake, undefined]) {
    const agent = await stage.connect("/mcp/facade", token);
    assert.deepEqual(await agent.described(), []);
    assertFailure(await agent.invoke("desk_reply_to_ticket", { id: 101, text: "Unpaired" }), "not_found");
    assert.deepEqual(await (await stage.connect("/mcp", token)).listed(), []);
  }
  assert.deepEqual(await stored("/statistics"), UNTOUCHED);
});

it("rejects a paired token that has expired", async (test) => {
  const { stage, code, stored } = await scene(test, (text) => text.replace('"8h"', '"1s"'));
  const { status, token, expires } = await stage.trade(await code());
  assert.equal(status, 200);
  await until("the token to expire", () => Date.now() > new Date(expires).getTime() + 1000);
  assert.equal(await stage.statusFor(token), 401);
  const body = JSON.stringify({ name: "desk_reply_to_ticket", arguments: { id: 101, text: "Late" } });
  const headers = { Authorization: `Bearer ${token}` };
  assert.equal((await fetch(`${stage.url}/tool`, { method: "POST", headers, body })).status, 401);
  assert.deepEqual(await stored("/statistics"), UNTOUCHED);
});

it("keeps one user from another's tickets, approvals and page", async (test) => {
  const one = await scene(test);
  const two = await one.signIn("support-two");
  const [first, second] = [await one.pair(), await two.pair()];
  assert.deepEqual(await openIds(first), [101, 102, 103]);
  assert.deepEqual(await openIds(second), [201, 202]);
  for (const [tool, input] of [
    ["desk_read_ticket", { id: 101 }],
    ["desk_reply_to_ticket", { id: 101, text: "Not mine" }],
  ]) {
    assert.equal(assertFailure(await second.invoke(tool, input), "tool_error").tool_code, "no_such_ticket");
  }

  const [own, foreign] = [await askToDelete(first, { id: 103 }), await askToDelete(second, { id: 101 })];
  await assert.rejects(second.outcome(own, 0), /not_found/);
  await two.card(foreign).waitFor();
  assert.equal(await two.card(own).count(), 0);
  await button(two.card(foreign), "Approve").click();
  assert.equal(assertFailure(await second.outcome(foreign), "tool_error").tool_code, "no_such_ticket");

  await two.page.close();
  await until("the tools to be withdrawn", async () => (await second.described()).length === 0);
  assertFailure(await second.invoke("desk_list_tickets"), "unavailable");
  assert.deepEqual(valueOf(await first.invoke("desk_get_statistics")), UNTOUCHED);
});

it("does not act as the user who signed in next, and follows them", async (test) => {
  const { stage, origin, page, pair } = await scene(test);
  const agent = await pair();
  const resume = await stopRefreshing(page);
  await page.context().request.post(`${origin}/api/session`, { data: { user: "support-two" } });
  assert.equal(assertFailure(await agent.invoke("desk_get_statistics"), "tool_error").tool_code, "signed_out");

  await resume();
  await page.locator("#account").getByText("support-two").waitFor();
  await until("the token to be refused", async () => (await stage.statusFor(agent.token)) === 401);
});

it("lists only this page's tools, and what its user is looking at", async (test) => {
  const { stage, page, pair } = await scene(test);
  stage.host.add("probe", "probe", policy().replace(/accounts.*/, "public = true"));
  await stage.loaded();
  assert.ok((await (await stage.connect("/mcp")).listed()).includes("probe_echo"));

  const agent = await pair();
  const { tools } = await agent.describe();
  assert.deepEqual(await agent.described(), SERVED);
  assert.deepEqual(
    tools.filter(({ approval }) => approval).map(({ id, destructive }) => [id, destructive]),
    [["desk_delete_ticket", true]],
  );
  assertFailure(await agent.invoke("probe_echo", { text: "Public" }), "not_found");
  assert.deepEqual(await (await stage.connect("/mcp", agent.token)).listed(), [...SERVED, "toolcell_approval_status"]);

  await page.getByRole("button", { name: /Export stops/ }).click();
  await until("the context to follow", async () => (await agent.describe()).context?.selected_ticket === 102);
});

it("gives a business failure as a result, and checks arguments before the page sees them", async (test) => {
  const { stage, pair, stored } = await scene(test);
  const agent = await pair();
  const failure = assertFailure(await agent.invoke("desk_reply_to_ticket", { id: 104, text: "Hello" }), "tool_error");
  assert.equal(failure.tool_code, "ticket_closed");
  assert.match(failure.text, /Ticket 104 is closed/);
  await stage.host.audited({ tool: "desk_reply_to_ticket", account: "desk:support-one", status: "tool_error" });
  assertFailure(await agent.invoke("desk_reply_to_ticket", { id: "101", text: "Hello" }), "invalid_input");
  assert.deepEqual(await stored("/statistics"), UNTOUCHED);
});

it("holds a risky action until it is decided in the page, also across a reload", async (test) => {
  const { page, pair, card, stored } = await scene(test);
  const agent = await pair();
  const [spam, real] = [await askToDelete(agent, { id: 103 }), await askToDelete(agent, { id: 101 })];
  assert.equal(await card(spam).locator("h2").innerText(), "Delete ticket 103");
  await page.reload();
  assert.deepEqual(JSON.parse(await card(spam).locator("pre").innerText()), { id: 103 });
  assertFailure(await agent.outcome(spam, 0), "pending_approval");

  await card(real).getByLabel("Reason for rejecting").fill("That one is real");
  await button(card(real), "Reject").click();
  assert.match(assertFailure(await agent.outcome(real), "rejected").text, /That one is real/);
  assert.deepEqual(await stored("/statistics"), UNTOUCHED);

  await button(card(spam), "Approve").click();
  assert.deepEqual(valueOf(await agent.outcome(spam)), { deleted: 103 });
  assert.equal((await stored("/tickets/103")).code, "no_such_ticket");
  await page.locator("#approvals").waitFor({ state: "hidden" });
  assert.deepEqual(await openIds(agent), [101, 102]);
});

it("shows hostile arguments as text, with nothing hidden or reordered", async (test) => {
  const { page, pair, card } = await scene(test);
  const markup = "<img src=x onerror=alert(1)><script>alert(2)</script>";
  const reason = `${markup}\u202egpj.exe\u200b\u{e0041} \u05d0 1 \u05d1 2 ${"W".repeat(400)}`;
  const shown = card(await askToDelete(await pair(), { id: 103, reason }));
  const pre = shown.locator("pre");
  const visible = `${markup}U+202Egpj.exeU+200BU+E0041 \u05d0 1 \u05d1 2 ${"W".repeat(400)}`;
  assert.deepEqual(JSON.parse(await pre.textContent()), { id: 103, reason: visible });
  assert.deepEqual(await pre.locator("*").allTextContents(), ["U+202E", "U+200B", "U+E0041"]);
  assert.ok(await shown.getByText("characters that cannot be seen").isVisible());

  const lefts = await pre.evaluate(({ lastChild }) =>
    [..."\u05d01\u05d12"].map((character) => {
      const [range, at] = [new Range(), lastChild.data.indexOf(character)];
      range.setStart(lastChild, at);
      range.setEnd(lastChild, at + 1);
      return range.getBoundingClientRect().left;
    }),
  );
  assert.deepEqual(
    lefts,
    lefts.toSorted((a, b) => a - b),
  );
  assert.ok(await pre.evaluate((element) => element.scrollWidth <= element.clientWidth));
  assert.ok(await page.evaluate(() => document.body.scrollWidth <= document.documentElement.clientWidth));
});

it("fails closed while the page is closed, and works again when it is back", async (test) => {
  const { origin, page, pair, stored } = await scene(test);
  const agent = await pair();
  await page.close();
  await until("the tools to be withdrawn", async () => (await agent.described()).length === 0);
  assertFailure(await agent.invoke("desk_reply_to_ticket", { id: 101, text: "Closed" }), "unavailable");
  assertFailure(await agent.invoke("desk_delete_ticket", { id: 103 }), "unavailable");

  const again = await page.context().newPage();
  await again.goto(origin);
  await connected(again);
  assert.deepEqual(await agent.described(), SERVED);
  assert.deepEqual(await stored("/statistics"), UNTOUCHED);
});

it("fails closed when the operator revokes the token, or the user unpairs", async (test) => {
  const { stage, page, code, pair, card, stored } = await scene(test);
  const [revoked, unpaired] = [await pair(), await pair()];
  const refused = async (agent) => {
    await until("the token to be refused", async () => (await stage.statusFor(agent.token)) === 401);
    await assert.rejects(agent.invoke("desk_reply_to_ticket", { id: 101, text: "Revoked" }), /unauthenticated/);
  };
  const waiting = await askToDelete(revoked, { id: 103 });
  await card(waiting).waitFor();
  assert.match(await stage.host.run("token", "list"), /desk:support-one/);
  await stage.host.run("token", "revoke", revoked.token);
  await refused(revoked);
  await button(card(waiting), "Approve").click();
  assert.match(assertFailure(await unpaired.outcome(waiting), "rejected").text, /void/);
  assert.deepEqual(await openIds(unpaired), [101, 102, 103]);

  const unused = await code();
  await button(page, "Unpair").click();
  await page.getByText("Unpaired every agent").waitFor();
  await refused(unpaired);
  assert.equal((await stage.trade(unused)).status, 401);
  assert.deepEqual(await stored("/statistics"), UNTOUCHED);
});

it("writes once for a repeated request id, also across a reload", async (test) => {
  const { page, pair, stored } = await scene(test);
  const agent = await pair();
  const reply = (text) => agent.invoke("desk_reply_to_ticket", { id: 102, text }, { requestId: "reply-1" });
  const results = await Promise.all([reply("Fixed"), reply("Fixed")]);
  await page.reload();
  await connected(page);
  for (const result of [...results, await reply("Fixed")]) {
    assert.deepEqual(valueOf(result), { id: 102, status: "open", replies: 1 });
  }
  await page.goto("about:blank");
  await until("the page to be gone", async () => (await agent.invoke("desk_list_tickets", {})).isError);
  assert.deepEqual(valueOf(await reply("Fixed")), { id: 102, status: "open", replies: 1 });
  assertFailure(await reply("Other words"), "conflict");
  assert.deepEqual((await stored("/tickets/102")).messages.slice(1), [{ from: "support-one", text: "Fixed" }]);
});
