// What the ticket page shows its user: with several tabs, second clicks and lost connections, and on a phone.

/* global document, innerHeight -- in the functions that run in the page */

import assert from "node:assert/strict";
import { it } from "node:test";

import { assertFailure, until } from "../support/harness.mjs";
import { askToDelete, button, connected, scene, stopRefreshing } from "./desk-harness.mjs";
import { valueOf } from "./pages-harness.mjs";

const PHONE = { width: 375, height: 667 };

const shows = (page, selector, text) => page.locator(selector).getByText(text).waitFor();
const agentIs = (page, label) => page.getByRole("link", { name: label, exact: true }).waitFor();
const replyBox = (page) => page.getByRole("textbox", { name: "Reply" });
const repliesIn = ({ messages }) => messages.slice(1).map(({ text }) => text);
const scrollToFoot = (page) => page.evaluate(() => document.documentElement.scrollTo(0, 1e6));

async function choose(page, subject) {
  await page.locator("#tickets").getByText(subject).click();
  await shows(page, "#ticket h2", subject);
}

function isInView(locator) {
  return locator.evaluate((element) => {
    const { top, bottom, height } = element.getBoundingClientRect();
    return height > 0 && top >= -1 && bottom <= innerHeight + 1;
  });
}

/** Lets the next request for `pattern` reach the back end, and keeps its answer until `release` or `cut`. */
async function holdAnswer(page, pattern) {
  let arrive;
  const arrived = new Promise((resolve) => (arrive = resolve));
  await page.route(pattern, async (route) => arrive({ route, response: await route.fetch() }), { times: 1 });
  return {
    arrived,
    release: () => arrived.then(({ route, response }) => route.fulfill({ response })),
    cut: () => arrived.then(({ route }) => route.abort()),
  };
}

it("refuses Pair in a tab whose user has signed out in another, and signs that tab out", async (test) => {
  const { page, newTab } = await scene(test);
  const sent = [];
  page.on("websocket", (socket) => socket.on("framesent", ({ payload }) => sent.push(JSON.parse(payload).type)));
  await page.reload();
  await connected(page);
  await stopRefreshing(page);
  const tab = await newTab();
  await button(tab, "Sign out").click();
  await button(tab, "support-one").waitFor();

  await button(page, "Pair").click();
  await shows(page, "#sign-in", "You are signed out, and no agent is paired.");
  assert.ok(sent.includes("hello") && !sent.includes("pair"), `${sent}`);
});

it("unpairs at a sign-out, and has every tab follow it and the next sign-in", async (test) => {
  const { stage, page, pair, newTab } = await scene(test);
  const agent = await pair();
  const tab = await newTab();
  await button(tab, "Sign out").click();
  await button(page, "support-one").click();
  await agentIs(tab, "No agent paired");
  await until("the token to be refused", async () => (await stage.statusFor(agent.token)) === 401);
});

it("says so when a sign-out could not unpair", async (test) => {
  const { stage, page } = await scene(test);
  await stage.stop();
  await agentIs(page, "Disconnected");
  await button(page, "Sign out").click();
  await shows(page, "#sign-in", "could not unpair your agents");
});

it("sends one reply for two clicks, and keeps what is typed meanwhile", async (test) => {
  const { page, stored } = await scene(test);
  const answer = await holdAnswer(page, "**/replies");
  await replyBox(page).fill("On its way.");
  await button(page, "Send").dblclick();
  await answer.arrived;
  await button(page, "Send").click();
  await replyBox(page).fill("On its way.And also");
  await button(page, "Send").click();
  await answer.release();
  await until("the sent text to leave", async () => (await replyBox(page).inputValue()) === "And also");
  assert.deepEqual(repliesIn(await stored("/tickets/101")), ["On its way."]);
});

it("sends one reply when it is retried after a lost answer, and the same words again when retyped", async (test) => {
  const { page, stored } = await scene(test);
  const send = async () => {
    await button(page, "Send").click();
    await until("the form to empty", async () => (await replyBox(page).inputValue()) === "");
  };
  const answer = await holdAnswer(page, "**/replies");
  await replyBox(page).fill("Fixed");
  await button(page, "Send").click();
  await answer.cut();
  await shows(page, "#problem", "may have been sent");
  await send();
  assert.deepEqual(repliesIn(await stored("/tickets/101")), ["Fixed"]);
  await replyBox(page).fill("Fixed");
  await send();
  assert.deepEqual(repliesIn(await stored("/tickets/101")), ["Fixed", "Fixed"]);
});

it("does nothing more for the second half of a double click on Reject", async (test) => {
  const { stage, page, pair, card } = await scene(test);
  const agent = await pair();
  const id = await askToDelete(agent, { id: 103 });
  await button(card(id), "Reject").click();
  await shows(page, "#activity", "Rejected: Delete ticket 103");
  await button(page, "Unpair").hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });

  const next = await askToDelete(agent, { id: 102 });
  await button(card(next), "Reject").dblclick();
  await shows(page, "#activity", "Rejected: Delete ticket 102");
  assert.equal(await stage.statusFor(agent.token), 200);
  assert.equal(await page.getByText("Unpaired").count(), 0);
  assert.ok(await page.locator("#problem").isHidden());
});

it("shows every tab the tickets, whether an agent is paired, and which tab it calls", async (test) => {
  const { stage, page, code, card, newTab } = await scene(test);
  await agentIs(page, "No agent paired");
  const tab = await newTab();
  await button(tab, "Pair").click();
  await tab.locator("#pairing").waitFor();
  const shown = await code();
  await tab.locator("#pairing").waitFor({ state: "hidden" });

  const agent = await stage.pair(shown);
  await agentIs(tab, "1 agent paired");
  await agentIs(page, "1 agent in another tab");
  assert.ok(await page.locator("#pairing").isHidden());

  valueOf(await agent.invoke("desk_reply_to_ticket", { id: 101, text: "From the agent" }));
  await button(card(await askToDelete(agent, { id: 103 })), "Approve").click();
  for (const each of [page, tab]) {
    await shows(each, "#messages", "From the agent");
    await shows(each, "#activity", "Approved: Delete ticket 103");
    await each.locator("#tickets").getByText("Cheap watches").waitFor({ state: "detached" });
  }

  await tab.close();
  await agentIs(page, "1 agent paired");
  await stage.host.run("token", "revoke", agent.token);
  await agentIs(page, "No agent paired");
});

it("shows what a call did before it was cut off", async (test) => {
  const { page, pair } = await scene(test);
  const agent = await pair();
  const answer = await holdAnswer(page, "**/replies");
  const cancel = new AbortController();
  const call = agent.invoke("desk_reply_to_ticket", { id: 101, text: "Half done" }, { signal: cancel.signal });
  await answer.arrived;
  cancel.abort("not wanted");
  await assert.rejects(call, /not wanted/);
  await shows(page, "#activity", "A call to reply to ticket 101 was cut off");
  await shows(page, "#messages", "Half done");
});

it("says when the desk or Toolcell is out of reach, and loses no typing", async (test) => {
  const { stage, page, pair, card } = await scene(test);
  const agent = await pair();
  const id = await askToDelete(agent, { id: 101 });
  await card(id).getByLabel("Reason for rejecting").fill("That one is real");
  await replyBox(page).fill("Half a thought");

  await page.context().setOffline(true);
  await shows(page, "#stale", "may be out of date");
  await page.context().setOffline(false);
  await page.locator("#stale").waitFor({ state: "hidden" });

  await stage.stop();
  await agentIs(page, "Disconnected");
  await card(id).getByText("may no longer wait").waitFor();
  assert.ok(await button(card(id), "Approve").isDisabled());
  await stage.serve();
  await button(card(id), "Reject").click();
  assert.match(assertFailure(await agent.outcome(id), "rejected").text, /That one is real/);
  assert.equal(await replyBox(page).inputValue(), "Half a thought");
});

it("says in every tab that an approved deletion failed", async (test) => {
  const { page, pair, card, newTab } = await scene(test);
  const agent = await pair();
  const tab = await newTab();
  const id = await askToDelete(agent, { id: 999 });
  await button(card(id), "Approve").click();
  for (const each of [page, tab]) await shows(each, `[data-id="${id}"]`, "failed: You have no ticket 999.");
  await shows(tab, "#activity", "Could not delete ticket 999. You have no ticket 999.");
  assert.equal(await page.title(), "Support desk");
  await button(card(id), "Dismiss").click();
  await page.locator("#approvals").waitFor({ state: "hidden" });
});

it("does not guess how an approved call ended when Toolcell is lost meanwhile", async (test) => {
  const { stage, page, pair, card } = await scene(test);
  const id = await askToDelete(await pair(), { id: 103 });
  const answer = await holdAnswer(page, "**/tickets/103");
  await button(card(id), "Approve").click();
  await answer.arrived;
  await page.locator(`[data-id="${id}"][data-state=running]`).waitFor();
  await stage.stop();
  await card(id).getByText("It may have taken effect").waitFor();
  await page.locator("#tickets").getByText("Cheap watches").waitFor({ state: "detached" });
});

it("keeps each ticket's draft through another ticket, a reload and its deletion", async (test) => {
  const { page, pair, card } = await scene(test);
  await replyBox(page).fill("About the invoice");
  await page.getByLabel("Close the ticket").check();
  await choose(page, "Export stops");
  assert.equal(await replyBox(page).inputValue(), "");
  await replyBox(page).fill("About the export");

  await page.reload();
  await shows(page, "#ticket h2", "Invoice shows");
  assert.equal(await replyBox(page).inputValue(), "About the invoice");
  assert.ok(await page.getByLabel("Close the ticket").isChecked());
  await choose(page, "Export stops");

  await button(card(await askToDelete(await pair(), { id: 102 })), "Approve").click();
  await shows(page, "#ticket header", "deleted");
  assert.equal(await replyBox(page).inputValue(), "About the export");
  assert.ok(await button(page, "Send").isDisabled());
});

it("shows a card or an error that arrives out of view, on a phone", async (test) => {
  const { page, pair, card } = await scene(test);
  await page.setViewportSize(PHONE);
  const agent = await pair();
  await scrollToFoot(page);
  const id = await askToDelete(agent, { id: 103, reason: "W".repeat(200) });
  await shows(page, "#unseen", "A call waits for your approval.");
  assert.ok(await isInView(page.locator("#unseen")));
  await button(page, "Show").click();
  await page.locator("#unseen").waitFor({ state: "hidden" });
  assert.ok(await isInView(button(card(id), "Approve")));

  await replyBox(page).fill(" ");
  await button(page, "Send").click();
  await shows(page, "#problem", "is not blank");
  assert.ok(await isInView(page.locator("#problem")));
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= document.documentElement.clientWidth));
});

it("has a call wait for a page that is reloading", async (test) => {
  const { page, pair } = await scene(test);
  const agent = await pair();
  const voucher = await holdAnswer(page, "**/voucher");
  await page.reload();
  await voucher.arrived;
  const call = agent.invoke("desk_get_statistics");
  // The listing follows the call through the bridge, so the page comes back only after the call was passed on.
  await agent.client.listTools();
  await voucher.release();
  assert.equal(valueOf(await call).open, 3);
});
