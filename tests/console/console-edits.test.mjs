// What the console's edits do to a capability's policy.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { it } from "node:test";

import { addMimic, button, cells, eventually, OPEN, operatorScene, refreshed, row, submitDialog } from "./console-harness.mjs";
import { REPOSITORY, until } from "../support/harness.mjs";

const lines = (...texts) => `${texts.join("\n")}\n`;
const policyFile = (host, name) => path.join(host.home, "capabilities", name, "policy.toml");
const policyOf = (host, name) => fs.readFileSync(policyFile(host, name), "utf8");
const closed = (page) => page.getByRole("dialog").waitFor({ state: "detached" });
const problem = (page) => page.getByRole("dialog").getByRole("alert");

/** The Capabilities page, with `shop` and its tools `buy` and `look` under this policy. */
async function shopScene(test, policy) {
  const scene = await operatorScene(test, (host) => addMimic(host, "shop", [{ name: "buy" }, { name: "look" }], policy));
  const { host, page, open } = scene;
  await open("capabilities");
  return {
    ...scene,
    policy: () => policyOf(host, "shop"),
    edit: (tool) => button(page, `Edit terms: shop_${tool}`).click(),
    /** Changes the policy as a colleague's editor would, and waits until the page behind the dialog shows `text`. */
    async changeElsewhere(from, to, text) {
      const file = policyFile(host, "shop");
      fs.writeFileSync(`${file}.new`, policyOf(host, "shop").replace(from, to));
      fs.renameSync(`${file}.new`, file);
      await until("the change to be served", () => refreshed(page, "capabilities").then(() => page.locator("td", { hasText: text }).count()));
    },
  };
}

for (const [ends, end] of Object.entries({ LF: "\n", CRLF: "\r\n" })) {
  it(`changes only the edited value in a policy with ${ends} line ends`, async (test) => {
    let expected = lines(
      "# Reviewed in March.",
      'expose = ["mcp", "http"]',
      "access = { public = true }",
      "",
      "[tools.buy] # the till",
      "price   = 3 # agreed with sales",
      "# Only for those who pay.",
      'entitlement = "pro"',
      "",
      "# About looking.",
      "[tools.look]",
      "approval = false # harmless",
      "",
      "# About limits.",
      "[limits]",
      'timeout = "5s"',
      "# The end.",
    ).replaceAll("\n", end);
    const { page, policy, edit } = await shopScene(test, expected);
    for (const [tool, fields, from, to] of [
      ["buy", { Price: "4" }, "= 3 #", "= 4 #"],
      ["buy", { Entitlement: "" }, `entitlement = "pro"${end}`, ""],
      ["look", { Price: "1" }, `# harmless${end}`, `# harmless${end}price = 1${end}`],
      ["look", {}, "", ""],
    ]) {
      await edit(tool);
      await submitDialog(page, "Save", fields);
      await closed(page);
      expected = expected.replace(from, to);
      assert.equal(policy(), expected);
    }
  });
}

it("adds a first price without moving a comment", async (test) => {
  const before = lines('expose = ["mcp"]', "", "# Who may call.", "[access]", "public = true # for now", '# accounts = ["ada"]');
  const { page, policy, edit } = await shopScene(test, before);
  await edit("buy");
  await submitDialog(page, "Save", { Price: "2" });
  await closed(page);
  assert.equal(policy().slice(0, before.length), before);
  assert.equal(policy().slice(before.length).trim(), "[tools.buy]\nprice = 2");
});

it("keeps an entitlement that someone else sets while a price is typed", async (test) => {
  const { page, policy, edit, changeElsewhere } = await shopScene(test, `${OPEN}[tools.buy]\nprice = 3\n`);
  await edit("buy");
  await page.getByLabel("Price").fill("5");
  await changeElsewhere("price = 3\n", 'price = 3\nentitlement = "gold"\n', "gold");
  await submitDialog(page, "Save");
  await eventually(async () => (await cells(row(page, "shop_buy"))).slice(1, 3), ["5 credits", "gold"]);
  assert.equal(policy(), `${OPEN}[tools.buy]\nprice = 5\nentitlement = "gold"\n`);
});

it("meets another's price with a conflict, and keeps what was typed", async (test) => {
  const { page, policy, edit, changeElsewhere } = await shopScene(test, `${OPEN}[tools.buy]\nprice = 3\n`);
  await edit("buy");
  await changeElsewhere("price = 3", "price = 7", "7 credits");
  await submitDialog(page, "Save", { Price: "5", Entitlement: "pro" });
  await problem(page).getByText("The price is now 7 credits").waitFor();
  assert.equal(policy(), `${OPEN}[tools.buy]\nprice = 7\n`);
  assert.deepEqual([await page.getByLabel("Price").inputValue(), await page.getByLabel("Entitlement").inputValue()], ["5", "pro"]);

  await submitDialog(page, "Save");
  await closed(page);
  assert.equal(policy(), `${OPEN}[tools.buy]\nprice = 5\nentitlement = "pro"\n`);
});

it("names the limit of a price that is too high, and keeps a price through a lost connection", async (test) => {
  const { page, policy, edit } = await shopScene(test, OPEN);
  await edit("buy");
  for (const Price of ["5000000000", "1e30"]) {
    await submitDialog(page, "Save", { Price });
    await button(page, "Save").click({ trial: true });
    assert.match(await problem(page).innerText(), /4,?294,?967,?295/, Price);
  }
  await page.context().setOffline(true);
  await submitDialog(page, "Save", { Price: "4294967295" });
  await problem(page).getByText("did not answer").waitFor();
  assert.equal(policy(), OPEN);
  await page.context().setOffline(false);
  await submitDialog(page, "Save");
  await row(page, "shop_buy").getByText("4,294,967,295 credits").waitFor();
});

it("switches a capability once for a double-click", async (test) => {
  const { page } = await shopScene(test, OPEN);
  let sent = 0;
  page.on("request", (request) => (sent += request.method() === "POST"));
  await page.getByRole("switch").click();
  await page.getByRole("switch", { checked: false, disabled: false }).hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await refreshed(page, "capabilities");
  assert.equal(sent, 1);
});

it("revokes one grant, and refuses a grant that has changed", async (test) => {
  const folder = (name) => `[[files]]\nhost = "${name}"\nguest = "/${name}"\nwrite = true\n`;
  const { host, page, open, call } = await operatorScene(test, (host) => host.add("probe", "probe", OPEN + folder("drafts") + folder("notes")));
  const write = async (name) => (await call(null, "probe_action", { steps: [{ append: [`/${name}/a`, "x"] }] })).status;
  const revoke = (name) => page.getByRole("button", { name: new RegExp(`^Revoke: .*${name}`) });
  assert.equal(await write("drafts"), 200);
  await open("capabilities");
  await revoke("drafts").click();
  await submitDialog(page, "Revoke");
  await revoke("drafts").waitFor({ state: "detached" });
  assert.equal(policyOf(host, "probe"), OPEN + folder("notes"));
  assert.notEqual(await write("drafts"), 200);
  assert.equal(await write("notes"), 200);

  await revoke("notes").click();
  fs.writeFileSync(policyFile(host, "probe"), OPEN + folder("other"));
  await submitDialog(page, "Revoke");
  await problem(page).waitFor();
  assert.equal(policyOf(host, "probe"), OPEN + folder("other"));
});

it("shows a confined server's denials, allows the host, and revokes that again", async (test) => {
  const server = http.createServer((_, response) => response.end("hello"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  const origin = `http://localhost:${server.address().port}`;
  const { host, page, open, call } = await operatorScene(test, async (host) => {
    const program = path.join(REPOSITORY, "tests/servers/unruly.py");
    const upstream = `[upstream]\ncommand = "/usr/bin/python3"\nargs = [${JSON.stringify(program)}]\n`;
    fs.mkdirSync(path.dirname(policyFile(host, "held")));
    fs.writeFileSync(policyFile(host, "held"), `approval = "never"\n${OPEN}${upstream}[[network]]\nurl = "${origin}/public/"\n`);
    await host.run("upstream", "pin", "held", "--all", "--yes");
  });
  const code = `import urllib.request; result = urllib.request.urlopen("${origin}/items").read().decode()`;
  const fetched = async () => (await call(null, "held_run", { code })).result;
  const before = policyOf(host, "held");
  assert.ok((await fetched()).error);
  await host.audited({ tool: "held_run" });

  await open("capabilities");
  const card = page.getByRole("article", { name: "held" });
  await card.getByText("Confined process").waitFor();
  const denial = card.locator(".denials li").first();
  assert.match(await denial.innerText(), new RegExp(`GET ${origin}/items[^]*held_run`));
  await denial.getByRole("button", { name: "Allow" }).click();
  assert.ok((await page.getByRole("dialog").innerText()).includes(origin));
  await submitDialog(page, "Allow");
  await closed(page);
  assert.deepEqual(await fetched(), { result: "hello" });
  await denial.getByRole("button").waitFor({ state: "detached" });

  await card.getByRole("button", { name: new RegExp(`^Revoke: .*POST.*${origin}`) }).click();
  await submitDialog(page, "Revoke");
  await closed(page);
  assert.ok((await fetched()).error);
  assert.equal(policyOf(host, "held").trim(), before.trim());
});
