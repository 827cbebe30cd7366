// The console's pages for capabilities, for trying a tool, and for tasks.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { it } from "node:test";

import { addMimic, button, cells, eventually, focused, OPEN, operatorScene } from "./console-harness.mjs";
import { pressByKeyboard, refreshed, row, submitDialog } from "./console-harness.mjs";
import { ONE_ENDLESS_CALL, until } from "../support/harness.mjs";

const WITH_FOLDER = `${OPEN}[[files]]\nhost = "data"\nguest = "/data"\nwrite = true\n`;

it("switches a capability and prices a tool by keyboard, keeping the policy's comments", async (test) => {
  const comments = ["# Reviewed in March.", "# only scratch files"];
  const { host, page, open, call } = await operatorScene(test, (host) => {
    host.add("probe", "probe", `${comments[0]}\n${WITH_FOLDER.replace("write = true", `write = true ${comments[1]}`)}`);
    host.add("typo", "probe", "netwrok = 1\n");
  });
  await open("capabilities");
  const card = page.getByRole("article", { name: "probe" });
  await card.getByText("Read and write the folder").waitFor();
  assert.match(await page.getByRole("article", { name: "typo" }).innerText(), /Broken[^]*netwrok/);
  assert.match(await row(card, "probe_destroy").innerText(), /Destructive\s+Needs approval/);

  await pressByKeyboard(card.getByRole("switch"), "Space");
  await card.getByText("Disabled").waitFor();
  assert.equal((await call(null, "probe_echo", {})).status, 404);
  await pressByKeyboard(card.getByRole("switch", { checked: false, disabled: false }), "Space");
  await card.getByText("Serving").waitFor();
  assert.equal((await call(null, "probe_echo", {})).status, 200);

  const edit = button(card, "Edit terms: probe_echo");
  await pressByKeyboard(edit);
  await page.getByLabel("Price").fill("3");
  await page.getByLabel("Entitlement").fill("pr");
  await refreshed(page, "capabilities");
  await page.keyboard.type("o\n");
  await eventually(async () => (await cells(row(card, "probe_echo"))).slice(1, 3), ["3 credits", "pro"]);
  assert.ok(await focused(edit));
  assert.equal((await call(null, "probe_echo", {})).status, 402);
  const policy = fs.readFileSync(path.join(host.home, "capabilities/probe/policy.toml"), "utf8");
  for (const part of [...comments, "price = 3", 'entitlement = "pro"']) assert.ok(policy.includes(part), policy);

  await edit.click();
  assert.equal(await page.getByLabel("Price").inputValue(), "3");
  await submitDialog(page, "Save", { Price: "0", Entitlement: "" });
  await row(card, "probe_echo").getByText("Free").waitFor();
  assert.equal((await call(null, "probe_echo", {})).status, 200);
});

it("shows a thousand tools a step at a time, and finds one", async (test) => {
  const tools = Array.from({ length: 250 }, (_, n) => ({ name: `t${n}` }));
  const { page, open } = await operatorScene(test, (host) => [..."abcd"].forEach((name) => addMimic(host, name, tools)));
  await open("capabilities");
  await eventually(() => page.locator("tbody tr").count(), 100);
  await button(page, "Show more (225 left)").first().click();
  assert.equal(await page.locator("tbody tr").count(), 125);

  await page.getByRole("searchbox").fill("d_t249");
  assert.equal(await page.locator("tbody tr").count(), 1);
  await button(page, "Try: d_t249").click();
  await page.getByText("names no arguments").waitFor();
  await button(page, "Run").click();
  assert.equal(await page.getByRole("group", { name: "Result" }).innerText(), "t249");
});

it("builds a form from the schema, and sends exactly what was typed", async (test) => {
  const properties = {
    note: { type: "string", description: "What the customer reads." },
    order: { type: "integer" },
    share: { type: "number", default: 0.5 },
    notify: { type: "boolean" },
    speed: { type: "string", enum: ["slow", "fast"] },
    lines: { type: "array", items: { type: "integer" } },
  };
  const tools = [{ name: "refund", kind: "action", input: { type: "object", properties, required: ["order"] } }];
  const { host, page, open } = await operatorScene(test, (host) => addMimic(host, "shop", tools, `audit_arguments = true\n${OPEN}`));
  await open("try");
  await page.getByLabel("Tool", { exact: true }).selectOption("shop_refund");
  await page.getByText("What the customer reads.").waitFor();
  assert.equal(await page.getByLabel("share").getAttribute("placeholder"), "Default: 0.5");

  await button(page, "Run").click();
  assert.ok(await focused(page.getByLabel("order")));
  await page.keyboard.type("9007199254740993");
  await page.getByLabel("lines").fill("[1,");
  await button(page, "Run").click();
  assert.ok(await focused(page.getByLabel("lines")));
  await page.getByLabel("lines").fill("[1, 2]");
  await page.getByLabel("note").fill('Say "sorry"');
  await page.getByLabel("notify").selectOption("false");
  await page.getByLabel("speed").selectOption({ label: "fast" });
  await page.getByLabel("Account").fill("ada");
  await page.getByLabel("Tenant").fill("acme");

  await open("tasks");
  await open("try");
  await page.getByLabel("note").press("Control+Enter");
  await page.getByText("Succeeded").waitFor();
  const record = await host.audited({ tool: "shop_refund", account: "ada", tenant: "acme", status: "ok" });
  const { order, ...rest } = record.arguments;
  assert.deepEqual(rest, { note: 'Say "sorry"', notify: false, speed: "fast", lines: [1, 2] });
  assert.match(await host.run("audit", "export"), /"order":9007199254740993/, `it arrived as about ${order}`);
  assert.equal((await host.calls()).length, 1);

  await button(page, "JSON").click();
  const raw = page.getByLabel("Arguments as JSON");
  assert.match(await raw.inputValue(), /"order": 9007199254740993/);
  await raw.fill('{"order": "ten"}');
  await button(page, "Form").click();
  await button(page, "JSON").click();
  await button(page, "Run").click();
  await page.getByText("invalid_input", { exact: true }).waitFor();
});

it("shows a tool that is public by its own access, beside those that are not", async (test) => {
  const closed = `expose = ["mcp", "http"]\n[access]\naccounts = ["ada", "bob", "eve"]\n`;
  const tools = [{ name: "read" }, { name: "write" }];
  const { page, open, call } = await operatorScene(test, (host) => {
    addMimic(host, "mixed", tools, `${closed}[tools.read]\naccess = { public = true }\n`);
    addMimic(host, "closed", tools, closed);
  });
  await open("capabilities");
  const [mixed, alike] = ["mixed", "closed"].map((name) => page.getByRole("article", { name }).locator(".terms"));
  assert.match(await mixed.innerText(), /It differs by tool/);
  assert.doesNotMatch(await mixed.innerText(), /ada/);
  assert.match(await alike.innerText(), /ada/);
  assert.match(await row(page, "mixed_read").innerText(), /Public[^]*Who may call it: (?![^]*ada)/);
  assert.match(await row(page, "mixed_write").innerText(), /Who may call it: .*ada/);
  for (const name of ["mixed_read", "mixed_write", "closed_read"]) {
    assert.equal(await row(page, name).getByText("Public", { exact: true }).count(), Number((await call(null, name, {})).status === 200), name);
  }
});

it("keeps capabilities readable on a phone", async (test) => {
  const name = "customer-records";
  const { page, open } = await operatorScene(test, (host) => host.add(name, "probe", WITH_FOLDER));
  await page.setViewportSize({ width: 375, height: 700 });
  await open("capabilities");
  const card = page.getByRole("article", { name });
  const names = [card.getByRole("heading", { name }), card.getByText(`${name}_destroy`, { exact: true })];
  const controls = [card.getByRole("switch"), card.getByRole("button", { name: "Revoke" }), button(card, `Edit terms: ${name}_destroy`)];
  for (const part of [...names, ...controls, card.getByText("Sandboxed component")]) {
    const { x, width, height } = await part.boundingBox();
    assert.ok(x >= 0 && x + width <= 375 && width >= 40 && height < 40, `${part} is ${width} by ${height} at ${x}`);
  }
});

it("sends unions, untyped and nested arguments and large choices as the command line does", async (test) => {
  const object = (properties, ...required) => ({ type: "object", properties, required });
  const place = object({ city: { type: "string" }, zip: { type: "integer" }, near: { $ref: "#/$defs/place" } }, "city");
  const properties = {
    id: { type: ["string", "integer"] },
    limit: { anyOf: [{ type: "integer" }, { type: "null" }] },
    until: { type: ["null", "string"] },
    anything: { description: "Whatever you like." },
    shard: { type: "integer", enum: [1, "LARGE"] },
    to: { $ref: "#/$defs/place" },
    lines: { type: "array", items: object({ sku: { type: "string" } }, "sku") },
    pay: { oneOf: [object({ by: { const: "cash" } }, "by"), object({ by: { const: "card" }, digits: { type: "integer" } }, "by", "digits")] },
  };
  const input = JSON.stringify({ ...object(properties, "to", "until", "pay"), $defs: { place } }).replace('"LARGE"', "9007199254740993");
  const policy = `audit_arguments = true\n${OPEN}`;
  const { host, page, open } = await operatorScene(test, (host) => addMimic(host, "shop", [{ name: "ship", input }], policy));
  const group = (name) => page.getByRole("group", { name: new RegExp(`^${name} `) });
  await open("try");
  await page.getByLabel("Tool", { exact: true }).selectOption("shop_ship");

  await page.getByLabel("Type of id").selectOption("integer");
  await page.getByLabel("id", { exact: true }).fill("7");
  await page.getByLabel("limit").fill("20");
  await page.getByLabel("Type of until").selectOption("null");
  await page.getByLabel("anything").fill("[true]");
  await page.getByLabel("shard").selectOption({ label: "9007199254740993" });
  await group("to").getByLabel("city").fill("Oslo");
  await group("to").getByLabel("zip").fill("150");
  await button(page, "Fill in: near").click();
  await page.keyboard.type("Bergen");
  for (const sku of ["a", "b", "c"]) {
    await button(page, "Add an item: lines").click();
    await page.keyboard.type(sku);
  }
  await button(page, "Remove the item: lines").nth(1).click();
  await page.getByLabel("Type of pay").selectOption("card");
  await button(page, "Run").click();
  assert.ok(await focused(page.getByLabel("digits")));
  await page.keyboard.type("4242");
  await refreshed(page, "capabilities");
  await page.keyboard.press("Enter");
  await page.getByText("Succeeded").waitFor();

  const to = { city: "Oslo", zip: 150, near: { city: "Bergen" } };
  const rest = { id: 7, limit: 20, anything: [true], shard: "LARGE", lines: [{ sku: "a" }, { sku: "c" }] };
  const meant = JSON.stringify({ until: null, to, pay: { by: "card", digits: 4242 }, ...rest }).replace('"LARGE"', "9007199254740993");
  await host.run("call", "shop_ship", meant);
  await eventually(async () => (await host.calls()).length, 2);
  const [first, second] = await host.calls();
  assert.deepEqual(first.arguments, second.arguments);
  assert.equal((await host.run("audit", "export")).match(/"shard":9007199254740993/g).length, 2);
});

it("makes one call for a double-click, none while another runs, and names the call that it answers", async (test) => {
  const policy = `${OPEN}${ONE_ENDLESS_CALL}[tools.echo]\nprice = 2\n`;
  const { host, page, open } = await operatorScene(test, (host) => host.add("probe", "probe", policy));
  const [picker, answer, run] = [page.getByLabel("Tool", { exact: true }), page.getByRole("region", { name: "Answer" }), button(page, "Run")];
  let sent = 0;
  page.on("request", (request) => (sent += request.url().endsWith("/api/call")));
  await host.run("account", "credit", "ada", "10");
  await open("try");
  await picker.selectOption("probe_echo");
  await page.getByLabel("Account").fill("ada");
  await run.click();
  await answer.getByText("Succeeded").waitFor();
  // The second click of a double-click, after a call that was quicker than the finger.
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });

  await picker.selectOption("probe_query");
  assert.match(await answer.innerText(), /probe_echo as ada/);
  await page.getByLabel("steps").fill('[{"progress": [100000, 50]}]');
  await run.dblclick();
  await picker.selectOption("probe_echo");
  await page.getByText("probe_query is still running").waitFor();
  await run.click({ force: true });
  await page.getByLabel("Account").press("Control+Enter");
  await answer.getByText("probe_query as ada").click();
  assert.match(await answer.getByRole("group", { name: "What was sent" }).innerText(), /progress/);
  await button(answer, "Stop waiting").click();
  await answer.getByText("No result").waitFor();
  assert.equal(sent, 2);
  await open("accounts");
  await eventually(async () => (await cells(row(page.getByRole("table", { name: "Balances" }), "ada"))).slice(0, 2), ["ada", "8"]);
});

it("takes a tried call through approval, shows an image, and says why a tool is hidden", async (test) => {
  const policy = `${WITH_FOLDER}[tools.echo.access]\nscopes = ["talk"]\n`;
  const { host, page, open } = await operatorScene(test, (host) => host.add("probe", "probe", policy));
  const [picker, answer] = [page.getByLabel("Tool", { exact: true }), page.getByRole("region", { name: "Answer" })];
  await open("try");
  await picker.selectOption("probe_picture");
  await button(page, "Run").click();
  assert.equal(await answer.getByRole("img").getAttribute("src"), "data:image/png;base64,iVBORw==");

  await picker.selectOption("probe_echo");
  await button(page, "Run").click();
  assert.match(await answer.getByText("Hidden from this caller").innerText(), /lacks one of the `scopes`/);
  await page.getByLabel("Scopes").fill("listen, talk");
  await button(page, "Run").click();
  await answer.getByText("Succeeded").waitFor();

  const file = path.join(host.home, "capabilities/probe/data/ran");
  await picker.selectOption("probe_destroy");
  await page.getByLabel("steps").fill('[{"append": ["/data/ran", "once"]}, {"read": "/data/ran"}]');
  await button(page, "Run").click();
  await answer.getByRole("link", { name: "Review it" }).click();
  assert.ok(!fs.existsSync(file));
  await button(page.locator(".linked"), "Approve").click();
  await host.audited({ tool: "probe_destroy", status: "ok" });
  await open("try");
  assert.match(await answer.getByRole("group", { name: "Result" }).innerText(), /"value": "once"/);
  assert.equal(fs.readFileSync(file, "utf8"), "once");
});

it("shows a task's progress, and really stops it", async (test) => {
  const { page, open, token, call, http } = await operatorScene(test, (host) => host.add("probe", "probe", OPEN + ONE_ENDLESS_CALL));
  await open("tasks");
  await page.getByText("There are no tasks").waitFor();
  const ada = await token("ada", "--tenant", "acme");
  const start = async (...steps) => (await call(ada, "probe_job", { steps }, { task: {} })).task.id;
  const failed = row(page, await start({ fail: "sorry" }));
  await failed.getByText("tool_error").waitFor();

  const id = await start({ progress: [100_000, 50] });
  const working = row(page, id);
  const done = () => working.getByRole("progressbar").evaluate((bar) => bar.value);
  const first = await done();
  const cancel = button(working, "Cancel: probe_job");
  await cancel.focus();
  await until("the bar to move", async () => (await done()) > first);
  assert.match(await working.innerText(), /ada\s+acme[^]*of 100,000 · working/);
  assert.ok(await focused(cancel));
  assert.equal(await failed.getByRole("button").count(), 0);

  await page.keyboard.press("Enter");
  await pressByKeyboard(button(page, "Cancel the task"));
  await working.getByText("Cancelled").waitFor();
  assert.equal((await http(`/tasks/${id}`, ada)).task.status, "cancelled");
  await until("the only slot to be free", async () => (await call(ada, "probe_echo", {})).status === 200);
});
