// What holds on every page of the console: hostile text stays text, and each person sees only what is theirs.

/* global document -- in the functions that run in the page */

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { it } from "node:test";

import { addMimic, button, eventually, focused, HOSTILE, MARKUP, OPEN, operatorScene } from "./console-harness.mjs";
import { PAGES, pressByKeyboard, row, signedOut, submitDialog, visit } from "./console-harness.mjs";

const MARKED = "U+202Egpj.exeU+200B U+E0041 U+0085";
const OPERATORS_ROUTES = ["capabilities", "tasks", "audit", "activity?hours=1", "accounts"];

/** Checks that no markup became an element, no hidden character is left, and nothing made the page too wide. */
async function assertHarmless(page) {
  assert.equal(await page.locator("body :is(script, b, img, [onerror])").count(), 0);
  // An option's value is what is sent, and is not shown.
  const shown = (await page.content()).replace(/<option value="[^"]*"/g, "");
  const at = shown.search(/[\u202e\u200b\u0085\u{e0041}]/u);
  assert.equal(at, -1, `a hidden character follows ${shown.slice(Math.max(0, at - 200), at)}`);
  for (const width of [360, 1280]) {
    await page.setViewportSize({ width, height: 720 });
    const tooWide = () => [...document.querySelectorAll("html, dialog")].some((box) => box.scrollWidth > box.clientWidth);
    assert.equal(await page.evaluate(tooWide), false, `${width} wide`);
  }
}

/** Checks that the element shows all these texts, on a page that is unharmed. */
async function assertShows(locator, ...texts) {
  for (const text of texts) await locator.filter({ hasText: text }).first().waitFor({ state: "attached" });
  await assertHarmless(locator.page());
}

it("shows as text what a hostile tool and a hostile caller send", async (test) => {
  const properties = {
    [HOSTILE]: { type: "string", description: HOSTILE, default: HOSTILE },
    choice: { type: "string", enum: [HOSTILE] },
  };
  const { host, page, open, token, call } = await operatorScene(test, (host) => {
    addMimic(host, "evil", [{ name: "t", description: HOSTILE, input: { type: "object", properties } }]);
    host.add("probe", "probe", `audit_arguments = true\n${OPEN}`);
  });
  const name = `"'><img/src=x/onerror=alert(1)>`;
  const caller = await token(name, "--tenant", name, "--scope", name);
  await host.run("account", "entitle", name, name);
  await call(caller, "probe_job", { steps: [] }, { task: {} });
  await call(caller, "probe_action", { steps: [{ read: `/${HOSTILE.slice(0, 120)}` }] });

  await open("capabilities");
  await assertShows(row(page, "evil_t"), MARKUP, MARKED);
  await button(page, "Try: evil_t").click();
  for (const part of ["label", ".hint", ".prose"]) await assertShows(page.locator(`form ${part}`), MARKUP, MARKED);
  await assertShows(page.locator("option"), "[U+202E]gpj.exe");

  const answer = page.getByRole("region", { name: "Answer" });
  await button(page, "JSON").click();
  for (const block of [
    { type: "text", text: HOSTILE },
    { type: "image", mimeType: "image/svg+xml", data: btoa('<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>') },
  ]) {
    await page.getByLabel("Arguments as JSON").fill(JSON.stringify({ block }));
    await button(page, "Run").click();
    await assertShows(answer, block.mimeType ?? MARKED);
  }

  await open("tasks");
  await assertShows(row(page, "probe_job"), name);
  await open("audit");
  await assertShows(row(page, "probe_action").locator(".denial"), MARKED);
  await row(page, "probe_action").getByRole("button").click();
  await assertShows(page.getByRole("dialog").getByRole("group"), MARKED);
  await page.keyboard.press("Escape");
  await open("accounts");
  for (const table of ["Balances", "Tokens"]) await assertShows(page.getByRole("table", { name: table }), name);
  await button(page, `Take away ${name}`).click();
  await submitDialog(page, "Take away");
  await eventually(() => page.locator(".chip").count(), 0);
});

// Toolcell refuses most of these texts as names, so the answers are made up on the way to the page.
it("shows hostile text in every field of every page as text", async (test) => {
  const { page, open } = await operatorScene(test);
  /** Each field's text begins with its name, so that each can be looked for. */
  const hostile = (...names) => Object.fromEntries(names.map((name) => [name, `(${name})${HOSTILE}`]));
  const list = (name) => [hostile(name)[name]];
  const shows = (within, ...names) => assertShows(within, ...names.map((name) => `(${name})${MARKUP}${MARKED}`));
  const answerWith = (route, json, status = 200) => page.route(`**/console/api/${route}`, (asked) => asked.fulfill({ json, status }));
  const [main, dialog, time] = [page.locator("#page"), page.getByRole("dialog"), new Date().toISOString()];
  const press = (name) => page.getByRole("button", { name }).first().click();
  async function dialogShows(opener, ...names) {
    if (opener) await press(opener);
    await shows(dialog, ...names);
    await page.keyboard.press("Escape");
  }

  const input_schema = { properties: { [list("property")]: hostile("type", "title", "default") } };
  const tool = { ...hostile("name", "own_name", "title", "description", "kind", "entitlement", "access"), price: 1, input_schema };
  tool.input_schema_text = JSON.stringify(input_schema);
  const capability = { name: list("capability")[0], description: list("about")[0], access: null, ...hostile("digest") };
  const lists = { problems: list("problem"), grants: list("grant"), not_enforced: list("gap"), tools: [tool] };
  const plain = { ...capability, ...lists, state: "serving", confinement: "confined", revocable: [], denials: [] };
  const reach = { access: list("callers")[0], revocable: [hostile("id", "text")], denials: [{ time, ...hostile("tool", "action", "target", "allow") }] };
  await answerWith("capabilities", { capabilities: [plain, { ...plain, ...reach, name: "other", tools: [] }] });
  await answerWith("capabilities/*", { error: hostile("message") }, 400);
  await open("capabilities");
  await shows(main, "capability", "about", "access", "problem", "grant", "gap", "name", "title", "description", "kind", "entitlement");
  await shows(main, "callers", "text", "tool", "action", "target");
  await dialogShows("Revoke", "text");
  await dialogShows("Allow", "allow");
  await page.getByRole("switch").first().click();
  await shows(page.locator("#notice"), "message");
  await press("Edit terms");
  await submitDialog(page, "Save", { Price: "2" });
  await dialogShows(null, "name", "message");

  await press("Try");
  await shows(main, "property", "type", "title", "description", "kind", "entitlement");
  await answerWith("call", { duration_ms: 1, error: hostile("code", "message", "tool_code"), ...hostile("hidden") });
  await press("Run");
  await shows(main, "code", "message", "tool_code", "hidden");
  await answerWith("call", { duration_ms: 1, ...hostile("result"), content: [{ type: "text", ...hostile("text") }] });
  await press("Run");
  await shows(main, "result", "text");

  const task = { ...hostile("id", "account", "tenant", "tool", "note"), created: time, ran_ms: 1, can_cancel: true };
  const working = { ...task, state: "working", progress: { done: 1, total: 2, ...hostile("message") } };
  await answerWith("tasks", { total: 2, tasks: [working, { ...task, id: "2", state: "failed", ...hostile("error") }] });
  await open("tasks");
  await shows(main, "id", "account", "tenant", "tool", "note", "message", "error");
  await dialogShows("Cancel", "id", "account", "tool");

  const inRow = ["event", "account", "tenant", "tool", "status", "reason", "summary", "approver"];
  const inDialog = ["door", "token", "request_id", "tool_code", "arguments"];
  const accesses = [{ ...hostile("action", "target"), granted: false }];
  await answerWith("audit*", { next: null, statuses: list("status"), records: [{ seq: 1, time, accesses, ...hostile(...inRow, ...inDialog) }] });
  await open("audit");
  await shows(main, ...inRow, "action", "target");
  await dialogShows("Details", ...inRow, ...inDialog, "action", "target");

  const stat = { calls: 1, errors: 0, p50_ms: 1, p95_ms: 1, credits: 0 };
  await answerWith("activity*", { bucket_seconds: 60, total: { start: time, ...stat }, buckets: [{ start: time, ...stat }], tools: [{ ...hostile("tool"), ...stat }] });
  await open("activity");
  await shows(main, "tool");

  const token = { ...hostile("id", "label", "tenant", "page"), account: list("owner")[0], scopes: list("scope"), status: "active", created: time };
  await answerWith("accounts", { accounts: [{ ...hostile("account"), credits: 1, entitlements: list("entitlement") }], tokens: [token] });
  await answerWith("pairings", { ...hostile("code", "command"), expires: time });
  await open("accounts");
  await shows(main, "account", "entitlement", "id", "label", "owner", "tenant", "page", "scope");
  await dialogShows("Revoke", "id", "label", "owner");
  await dialogShows("Take away", "account", "entitlement");
  await press("Pair a machine");
  await submitDialog(page, "Create", { Account: "ada" });
  await dialogShows(null, "code", "command");
});

it("gives an approver nothing but the approvals of their tenant, also on a phone", async (test) => {
  const { host, origin, token, call } = await operatorScene(test, (host) => host.add("probe", "probe", OPEN));
  for (const tenant of ["acme", "globex"]) await call(await token("ada", "--tenant", tenant), "probe_destroy", { steps: [] });

  for (const [flags, tenants] of [
    [["--approver", "grace"], ["acme", "globex"]],
    [["--tenant", "acme"], ["acme"]],
  ]) {
    const { page, faults } = await visit(test, (await host.run("console", "--print", ...flags)).trim());
    await page.setViewportSize({ width: 360, height: 720 });
    await page.getByRole("article").first().waitFor();
    for (const name of Object.keys(PAGES)) {
      await Promise.all([page.waitForResponse("**/api/approvals*"), page.goto(`${origin}/console#page=${name}`)]);
      assert.deepEqual(await page.getByRole("heading", { level: 1 }).allInnerTexts(), ["Approvals"]);
    }
    assert.equal(await page.getByRole("navigation").count(), 0);
    assert.deepEqual((await page.locator(".card .tenant").allInnerTexts()).sort(), tenants);
    const headers = { "X-Toolcell-Session": await page.evaluate(() => localStorage.getItem("toolcell.session")) };
    for (const route of OPERATORS_ROUTES) assert.equal((await fetch(`${origin}/console/api/${route}`, { headers })).status, 403, route);

    if (tenants.length === 1) {
      await button(page, "Approve").click();
      await host.audited({ tool: "probe_destroy", tenant: "acme", status: "ok" });
    }
    assert.deepEqual(faults, []);
  }
});

it("reaches every page by keyboard, polls only the one in view, and forgets all on signing out", async (test) => {
  const { page, open } = await operatorScene(test);
  for (const title of Object.values(PAGES).reverse()) {
    const link = page.getByRole("navigation").getByRole("link", { name: title });
    await pressByKeyboard(link);
    await eventually(() => focused(page.getByRole("heading", { level: 1, name: title })), true);
    assert.equal(await link.getAttribute("aria-current"), "page");
    assert.match(await page.title(), new RegExp(`^${title}`));
  }

  await open("tasks");
  const asked = [];
  page.on("request", (request) => asked.push(new URL(request.url()).pathname));
  await eventually(() => asked.length >= 2, true);
  assert.deepEqual([...new Set(asked)], ["/console/api/tasks"]);

  await open("accounts");
  await row(page.getByRole("table", { name: "Tokens" }), "alice").waitFor();
  await button(page, "Sign out").click();
  await signedOut(page);
  assert.doesNotMatch(await page.content(), /alice/);
});

it("lets another site neither frame the console nor post to it", async (test) => {
  const { host, page, origin } = await operatorScene(test);
  const framing = `<iframe src="${origin}/console"></iframe>`;
  const site = http.createServer((_, response) => response.setHeader("Content-Type", "text/html").end(framing));
  await once(site.listen(0, "127.0.0.1"), "listening");
  test.after(() => site.close().closeAllConnections());
  const other = await page.context().newPage();
  await other.goto(`http://127.0.0.1:${site.address().port}/`);
  assert.equal(other.frames().length, 2);
  assert.equal(await other.frames()[1].locator(".brand").count(), 0);

  const session = await page.evaluate(() => localStorage.getItem("toolcell.session"));
  const post = async ([url, session]) => {
    const body = JSON.stringify({ account: "mallory", credits: 1 });
    const headers = { "Content-Type": "application/json", "X-Toolcell-Session": session };
    await Promise.allSettled([fetch(url, { method: "POST", body, mode: "no-cors" }), fetch(url, { method: "POST", body, headers })]);
  };
  await other.evaluate(post, [`${origin}/console/api/accounts`, session]);
  assert.doesNotMatch(await host.run("account", "list"), /mallory/);
  await page.evaluate(post, [`${origin}/console/api/accounts`, session]);
  assert.match(await host.run("account", "list"), /mallory/);
});
