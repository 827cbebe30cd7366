// A real browser on the console of a throwaway home.

/* global document, reportError -- in the functions that run in the page */

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, before } from "node:test";

import { chromium } from "playwright-core";

import { consoleHost, DEPLOYED } from "./deployment.mjs";
import { MODERN_2, until } from "../support/harness.mjs";
import { onPath } from "../support/programs.mjs";

export { consoleHost };

export const PAGES = {
  approvals: "Approvals",
  capabilities: "Capabilities",
  try: "Try a tool",
  tasks: "Tasks",
  audit: "Audit log",
  activity: "Activity",
  accounts: "Accounts",
};

/** Admits everyone at every door. */
export const OPEN = `expose = ["mcp", "http"]\n[access]\npublic = true\n`;

export const MARKUP = `<img src=x onerror="alert(1)"><script>alert(2)</script><b style="color:red">`;
export const HOSTILE = `${MARKUP}\u202egpj.exe\u200b\u{e0041}\u0085${"W".repeat(5000)}`;

let browser;

before(async () => {
  browser = await chromium.launch({ executablePath: onPath(process.env.CHROMIUM || "chromium"), args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser?.close());

/** A page in a browser profile of its own. `faults` gathers its errors, dialogs and CSP violations. */
export async function visit(test, url) {
  const context = await browser.newContext({ ignoreHTTPSErrors: DEPLOYED });
  test.after(() => context.close());
  context.setDefaultTimeout(60_000);
  const [page, faults] = [await context.newPage(), []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
  await page.addInitScript(() =>
    document.addEventListener("securitypolicyviolation", (event) => reportError(new Error(event.violatedDirective))),
  );
  await page.goto(url);
  return { page, faults };
}

export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const signedOut = (page) => page.getByText("toolcell console", { exact: true }).waitFor();
export const focused = (locator) => locator.evaluate((element) => element === document.activeElement);

export const row = (within, text) => within.getByRole("row").filter({ hasText: text });
export const cells = (within) => within.getByRole("cell").allInnerTexts();

/** Opens whatever an approval's card has folded away. */
export async function unfold(card) {
  await card.waitFor();
  const folded = card.locator("details:not([open]) > summary");
  while (await folded.count()) await folded.first().click();
}

/** Presses Tab until the element has the focus, and then `key`. */
export async function pressByKeyboard(locator, key = "Enter") {
  await locator.waitFor();
  for (let presses = 0; !(await focused(locator)); presses++) {
    assert.ok(presses < 100, `Tab does not reach ${locator}`);
    await locator.page().keyboard.press("Tab");
  }
  await locator.page().keyboard.press(key);
}

/** Fills the open dialog's fields by their labels, and presses a button in it. */
export async function submitDialog(page, label, fields = {}) {
  const dialog = page.getByRole("dialog");
  for (const [name, value] of Object.entries(fields)) await dialog.getByLabel(name, { exact: true }).fill(value);
  await button(dialog, label).click();
}

/** Adds a capability whose tools are these. See `tests/guests/mimic`. Call it before a server starts. */
export function addMimic(host, name, tools, policy = OPEN) {
  host.add(name, "mimic", policy);
  const file = path.join(host.home, "capabilities", name, "component.wasm");
  const wasm = fs.readFileSync(file);
  const room = Buffer.alloc(1 << 16, "@");
  const start = wasm.indexOf(room);
  room.fill(" ").write(JSON.stringify({ tools }));
  room.copy(wasm, start);
  fs.writeFileSync(file, wasm);
}

/**
 * An HTTP server on a home that `prepare` fills, and the operator signed in to its console. The test fails if the
 * page has a fault.
 */
export async function operatorScene(test, prepare = () => {}, settings = "") {
  const host = await consoleHost(test, settings);
  await prepare(host);
  const agent = await host.connect(MODERN_2);
  await agent.client.listTools();
  const link = (await host.run("console", "--print")).trim();
  assert.equal(new URL(link).protocol, DEPLOYED ? "https:" : "http:");
  const { page, faults } = await visit(test, link);
  test.after(() => assert.deepEqual(faults, []));
  await page.getByRole("navigation").waitFor();

  /** Uses the plain HTTP door. */
  async function http(route, token, json) {
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(new URL(route, link), { method: json ? "POST" : "GET", headers, body: JSON.stringify(json) });
    return { status: response.status, ...(await response.json()) };
  }

  return {
    ...{ host, agent, page, http, origin: new URL(link).origin },
    token: async (account, ...flags) => (await host.run("token", "create", "--account", account, ...flags)).trim(),
    call: (token, name, input, rest) => http("/tool", token, { name, arguments: input, ...rest }),
    async open(name) {
      await page.getByRole("navigation").getByRole("link", { name: PAGES[name] }).click();
      await page.getByRole("heading", { level: 1, name: PAGES[name] }).waitFor();
    },
  };
}

/** Has the page read its route again now, as it does when its tab comes back into sight. */
export async function refreshed(page, route) {
  const answered = page.waitForResponse(`**/console/api/${route}`);
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await (await answered).finished();
}

/** Waits for `look` to give `expected`, and fails with the difference if it never does. */
export async function eventually(look, expected) {
  const same = async () => JSON.stringify(await look()) === JSON.stringify(expected);
  await until("the page to change", same).catch(async () => assert.deepEqual(await look(), expected));
}
