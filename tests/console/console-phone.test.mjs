// Every page of the console at a phone's width, with the longest and most hostile names that Toolcell accepts.

/* global document, innerWidth, NodeFilter -- in the functions that run in the page */

import assert from "node:assert/strict";
import { it } from "node:test";

import { addMimic, button, HOSTILE, OPEN, operatorScene, row, unfold } from "./console-harness.mjs";

const NAME = `"'><img/src=x/onerror=alert(1)>`.padEnd(64, "W");
const [CAPABILITY, TOOL] = ["w".repeat(24), "m".repeat(20)];

/** Runs in the page, and describes each thing there that cannot be read or reached without scrolling sideways. */
function flaws() {
  const within = document.querySelector("dialog[open]") ?? document.body;
  const shown = (element) => element.checkVisibility({ visibilityProperty: true }) && !element.closest(".spoken, option, #approver");
  const found = [];
  function check(what, { left, right, width }) {
    if (width < 1) found.push(`${what} has no width`);
    else if (left < 0 || right > innerWidth) found.push(`${what} is off the screen`);
  }

  for (const box of [document.documentElement, ...within.querySelectorAll("*")].filter(shown)) {
    const what = `<${box.localName} class="${box.getAttribute("class") ?? ""}"> ${box.textContent.slice(0, 30)}`;
    if (box.matches("a, button, input, select, textarea, progress, h1, h2, td, .name, .tag")) check(what, box.getBoundingClientRect());
    if (box.matches("html, dialog, .panel, .card, .table, td, h2") && box.scrollWidth > box.clientWidth + 1) found.push(`${what} is cut off`);
  }
  for (const walker = document.createTreeWalker(within, NodeFilter.SHOW_TEXT); walker.nextNode(); ) {
    const { data, parentElement } = walker.currentNode;
    if (!data.trim() || !shown(parentElement) || parentElement.matches("textarea")) continue;
    const range = document.createRange();
    range.selectNodeContents(walker.currentNode);
    check(data.slice(0, 30), range.getBoundingClientRect());
    const wraps = [...range.getClientRects()].some((part, _, [first]) => part.top >= first.bottom);
    if (wraps && /^\w{2,12}$/.test(data) && parentElement.matches(".tag, button")) found.push(`${data} is broken in two`);
  }
  return found;
}

it("fits every page on a phone, whatever the names", async (test) => {
  const input = { type: "object", properties: { [HOSTILE]: { type: "string", description: HOSTILE } } };
  const { host, page, open, token, call } = await operatorScene(test, (host) => {
    addMimic(host, CAPABILITY, [{ name: TOOL, description: HOSTILE, input }]);
    host.add("probe", "probe", `audit_arguments = true\n${OPEN}[tools.action]\nprice = 1_000_000\n`);
  });
  const caller = await token(NAME, "--tenant", NAME, "--scope", NAME);
  await host.run("account", "entitle", NAME, NAME);
  await host.run("account", "credit", NAME, "1000000000");
  await call(caller, `${CAPABILITY}_${TOOL}`, {});
  for (const steps of [[], [{ fail: "sorry" }], [{ progress: [100_000, 50] }]]) await call(caller, "probe_job", { steps }, { task: {} });
  await call(caller, "probe_action", { steps: [{ read: `/${HOSTILE.slice(0, 300)}` }] });
  await call(caller, "probe_destroy", { steps: [{ fail: HOSTILE }] });
  await page.setViewportSize({ width: 375, height: 667 });

  const found = {};
  async function look(place, ...awaited) {
    for (const locator of awaited) await locator.first().waitFor();
    const here = await page.evaluate(flaws);
    if (here.length) found[place] = here;
  }
  async function lookAtDialog(place, opener) {
    await opener.first().click();
    await look(place, page.getByRole("dialog"));
    await page.keyboard.press("Escape");
  }

  await unfold(page.getByRole("article"));
  await look("approvals");
  await open("capabilities");
  await look("capabilities", page.getByText(TOOL));
  await button(page, `Try: ${CAPABILITY}_${TOOL}`).click();
  await look("try", page.getByRole("heading", { level: 1, name: "Try a tool" }), page.getByText("gpj.exe"));
  await open("tasks");
  await look("tasks", page.getByRole("progressbar"), row(page, "Completed"), row(page, "Failed"));
  await lookAtDialog("cancelling", button(page, "Cancel: probe_job"));
  await open("audit");
  await look("audit", page.locator(".denial"));
  await lookAtDialog("a record", row(page, "probe_action").getByRole("button"));
  await open("activity");
  await look("activity", row(page, TOOL));
  await open("accounts");
  await look("accounts", row(page, NAME));
  assert.deepEqual(found, {});
});
