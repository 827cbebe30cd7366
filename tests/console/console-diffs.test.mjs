// Approving a diff, and standing approvals, in a real browser while an official client uses `builtin:files`.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { it } from "node:test";

import { button, HOSTILE, MARKUP, OPEN, operatorScene, unfold } from "./console-harness.mjs";
import { assertFailure, REPOSITORY } from "../support/harness.mjs";

/** Copies the repository's tracked files, without its links. */
function copyRepository(to) {
  for (const name of execFileSync("git", ["ls-files", "-z"], { cwd: REPOSITORY, encoding: "utf8" }).split("\0")) {
    const from = path.join(REPOSITORY, name);
    if (!fs.lstatSync(from, { throwIfNoEntry: false })?.isFile()) continue;
    fs.mkdirSync(path.dirname(path.join(to, name)), { recursive: true });
    fs.copyFileSync(from, path.join(to, name));
  }
}

/** An agent with `builtin:files` on a folder that `fill` fills, and the operator. `rest` ends the policy. */
async function scene(test, fill = () => {}, rest = "") {
  let project;
  const { host, agent, page } = await operatorScene(test, async (host) => {
    project = path.join(host.home, "../project");
    fs.mkdirSync(project);
    fill(project);
    const policy = path.join(host.home, "../policy.toml");
    fs.writeFileSync(policy, `${OPEN}[[files]]\nhost = ${JSON.stringify(project)}\nguest = "/data"\nwrite = true\n${rest}`);
    await host.run("add", "builtin:files", "--policy", policy);
  });
  const file = (name) => path.join(project, name);
  return {
    ...{ host, agent, page, file },
    read: (name) => fs.readFileSync(file(name), "utf8"),
    exists: (name) => fs.existsSync(file(name)),
    standing: page.getByRole("region", { name: "Standing approvals" }).getByRole("listitem"),
    /** Makes a call that must succeed with nobody asked. */
    async run(tool, input) {
      const result = await agent.call(`files_${tool}`, input);
      assert.ok(!result.isError, JSON.stringify(result));
      return result;
    },
    /** Makes a call that must wait. `decide` presses a button on its card, and returns what the agent then gets. */
    async ask(tool, input) {
      const { approval_id } = assertFailure(await agent.call(`files_${tool}`, input), "pending_approval");
      const card = page.locator(`.card[data-id="${approval_id}"]`);
      await card.waitFor();
      async function decide(label) {
        await button(card, label).click();
        return agent.call("toolcell_approval_status", { approval_id, wait_seconds: 50 });
      }
      return { card, decide };
    },
  };
}

const holding = (files) => (project) => Object.entries(files).forEach(([name, text]) => fs.writeFileSync(path.join(project, name), text));
const changedLines = (card) => card.locator(".diff :is(.added, .removed)").allTextContents();
const warns = (card) => card.getByText("invisible or direction-changing").isVisible();

async function assertShows(locator, ...parts) {
  const shown = await locator.innerText();
  for (const part of parts) assert.ok(shown.includes(part), `${part} is not in ${shown}`);
}

/** Checks, on a phone and on a desktop, that the page does not scroll sideways and that no line is clipped. */
async function assertFits(page) {
  const clipped = (boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.className || box.tagName);
  for (const width of [375, 1280]) {
    await page.setViewportSize({ width, height: 720 });
    assert.deepEqual(await page.locator("html, .card, .change, .line, .standing li").evaluateAll(clipped), [], `${width} wide`);
  }
}

it("shows a one-line diff, and then asks no more in that folder until the approval is revoked", async (test) => {
  const { host, page, run, ask, read, exists, standing } = await scene(test, copyRepository);
  const found = await run("find", { glob: "docs/approvals.md" });
  assert.deepEqual(found.structuredContent.paths, ["/data/docs/approvals.md"]);
  const before = (await run("read", { path: "docs/approvals.md" })).content[0].text;
  const [[title], start] = [before.split("\n"), before.slice(0, 200)];

  const edit = await ask("edit", { path: "docs/approvals.md", edits: [{ old: start, new: start.replace(title, "# Asking first") }] });
  assert.deepEqual(await changedLines(edit.card), [`-${title}`, "+# Asking first"]);
  await assertShows(edit.card, "ran on a private copy", "applies exactly this change", "/data/docs/approvals.md", "Free");
  assert.equal(await edit.card.locator(".arguments").isVisible(), false);
  assert.equal(read("docs/approvals.md"), before);

  assert.equal(await edit.card.getByRole("combobox").count(), 0);
  await edit.card.getByLabel("Also allow later calls").check();
  await edit.card.getByLabel("Which tools").selectOption({ label: "every tool of files" });
  const places = await edit.card.getByLabel("Where").locator("option").allTextContents();
  assert.deepEqual([places[0], places.at(-1)], ["in /data/docs", "anywhere it may write"]);
  await assertShows(edit.card, "For an hour, alice may call every tool of files", "changes are in /data/docs.");
  await assertFits(page);
  assert.ok(!(await edit.decide("Approve")).isError);
  assert.equal(read("docs/approvals.md"), before.replace(title, "# Asking first"));
  assert.match(await standing.innerText(), /Every tool of files in \/data\/docs\s+For alice.*Ends in (59|60) min/);
  const id = await standing.getAttribute("data-id");
  assert.ok((await host.run("approvals", "list", "--json")).includes(id));
  await assertFits(page);

  await run("edit", { path: "docs/approvals.md", edits: [{ old: "# Asking first", new: "# Asking once" }] });
  await run("move", { from: "docs/approvals.md", to: "docs/guides/asking.md" });
  await run("delete", { path: "docs/prices.md" });
  assert.equal(read("docs/guides/asking.md"), before.replace(title, "# Asking once"));
  assert.deepEqual([exists("docs/approvals.md"), exists("docs/prices.md")], [false, false]);

  const readme = read("README.md");
  for (const [tool, input, shown] of [
    ["write", { path: "README.md", text: "Gone\n" }, "+Gone"],
    ["write", { path: "docs-old/note.md", text: "Beside it\n" }, "+Beside it"],
    ["move", { from: "docs/policy.md", to: "policy.md" }, "/data/docs/policy.md to /data/policy.md"],
  ]) {
    const outside = await ask(tool, input);
    for (const rest of await outside.card.locator(".changes .rest").all()) await rest.click();
    await assertShows(outside.card, shown);
    assertFailure(await outside.decide("Reject"), "rejected");
  }
  assert.deepEqual([read("README.md"), exists("docs-old"), exists("policy.md")], [readme, false, false]);

  await standing.getByRole("button", { name: "Revoke" }).click();
  await standing.waitFor({ state: "detached" });
  assert.ok(!(await host.run("approvals", "list", "--json")).includes(id));
  const again = await ask("delete", { path: "docs/policy.md" });
  await assertShows(again.card, "Deleted file");
  assert.ok(exists("docs/policy.md"));
  assert.ok(!(await again.decide("Approve")).isError);
  assert.ok(!exists("docs/policy.md"));
  await ask("delete", { path: "docs/limits.md" });
});

it("allows one tool anywhere for a day, decides no call that waits, and follows a revocation by the CLI", async (test) => {
  const { host, run, ask, exists, standing } = await scene(test);
  const [first, waiting] = [await ask("write", { path: "a/one", text: "1\n" }), await ask("write", { path: "two", text: "2\n" })];
  await first.card.getByLabel("Also allow later calls").check();
  await first.card.getByLabel("For how long").selectOption("day");
  await first.card.getByLabel("Where").selectOption({ label: "anywhere it may write" });
  assert.ok(!(await first.decide("Approve")).isError);
  assert.match(await standing.innerText(), /write, with any arguments.*Ends in 24 h/s);

  await run("write", { path: "b/three", text: "3\n" });
  await ask("delete", { path: "a/one" });
  assertFailure(await waiting.decide("Reject"), "rejected");
  assert.ok(!exists("two"));

  await host.run("approvals", "revoke", await standing.getAttribute("data-id"));
  await standing.waitFor({ state: "detached" });
  await ask("write", { path: "b/four", text: "4\n" });
});

it("does not overwrite a file that was changed by hand while its diff waited", async (test) => {
  const { ask, file, read } = await scene(test, holding({ "notes.txt": "one\ntwo\n" }));
  const { card, decide } = await ask("edit", { path: "notes.txt", edits: [{ old: "two", new: "three" }] });
  assert.deepEqual(await changedLines(card), ["-two", "+three"]);
  fs.writeFileSync(file("notes.txt"), "ONE\ntwo\n");
  assertFailure(await decide("Approve"), "conflict");
  assert.equal(read("notes.txt"), "ONE\ntwo\n");
});

it("shows hostile text in a diff as text, and tabs and CRLF without a warning", async (test) => {
  const { page, ask } = await scene(test, holding({ Makefile: "all:\r\n\tfalse\r\n" }));
  const plain = await ask("edit", { path: "Makefile", edits: [{ old: "false", new: "true" }] });
  assert.deepEqual(await changedLines(plain.card), ["-\tfalse\r", "+\ttrue\r"]);
  const marks = (name) => plain.card.locator(`.diff .${name}`).count();
  assert.deepEqual([await marks("tab"), await marks("return"), await marks("unseen"), await warns(plain.card)], [2, 3, 0, false]);

  const { card } = await ask("write", { path: "<img src=x onerror=alert(1)>\u202e.txt", text: `${HOSTILE}\n-kept\r@@ -1 +1 @@\n` });
  const marked = `${MARKUP}U+202Egpj.exeU+200B U+E0041 U+0085${"W".repeat(5000)}`;
  assert.deepEqual(await changedLines(card), [`+${marked}`, "+-keptU+000D@@ -1 +1 @@"]);
  assert.equal(await card.locator(".place").textContent(), "/data/<img src=x onerror=alert(1)>U+202E.txt");
  assert.equal(await card.locator("img, script, b, .removed").count(), 0);
  assert.ok(await warns(card));
  await unfold(card);
  await assertFits(page);
});

it("says what it leaves out of a diff, and warns of characters that are hidden there", async (test) => {
  const { ask } = await scene(test, holding({ "blob.bin": Buffer.alloc(2048) }));
  const { card } = await ask("write", { path: "long.txt", text: `${"line\n".repeat(499)}la\u200bst\n` });
  assert.ok((await changedLines(card)).length < 500);
  await assertShows(card, "+500 -0");
  assert.ok(await warns(card));
  await card.locator(".changes").getByRole("button", { name: "There is more" }).click();
  const lines = await changedLines(card);
  assert.deepEqual([lines.length, lines.at(-1)], [500, "+laU+200Bst"]);

  const binary = await ask("delete", { path: "blob.bin" });
  assert.match(await binary.card.locator(".note").innerText(), /Binary/);
});

it("says that a tool failed, and passes on its error once that is approved", async (test) => {
  const { ask, read } = await scene(test, holding({ "notes.txt": "one\n" }));
  const { card, decide } = await ask("edit", { path: "notes.txt", edits: [{ old: "two", new: "three" }] });
  await assertShows(card, "It changed nothing", "The tool failed", "is not in the file", '"notes.txt"');
  const result = await decide("Approve");
  assert.ok(result.isError);
  assert.match(result.content[0].text, /is not in the file/);
  assert.equal(read("notes.txt"), "one\n");
});

it("shows a call that has not run by its arguments, with long text as text, and its price", async (test) => {
  const rest = `[[network]]\nurl = "https://example.invalid"\n[tools.write]\nprice = 3\n`;
  const { host, page, ask, read, exists } = await scene(test, undefined, rest);
  await host.run("account", "credit", "alice", "10");
  const lines = ['Dear "reader",', "\tC:\\notes", "word ".repeat(100).trim()];
  const text = `${lines.join("\n")}\n`;
  const { card, decide } = await ask("write", { path: "letter.txt", text });
  await assertShows(card, "This call has not run.", "3 credits, if it succeeds", '"letter.txt"');
  assert.deepEqual(await card.getByRole("group", { name: "The text of /text" }).locator(".line").allTextContents(), lines);
  assert.deepEqual([await card.locator(".change").count(), await warns(card), exists("letter.txt")], [0, false, false]);

  await unfold(card);
  assert.deepEqual(JSON.parse(await card.locator(".arguments").innerText()), { path: "letter.txt", text });
  await card.getByLabel("Also allow later calls").check();
  assert.equal(await card.getByLabel("Where").count(), 0);
  await assertFits(page);
  assert.ok(!(await decide("Approve")).isError);
  assert.equal(read("letter.txt"), text);
  assert.match(await host.run("account", "list"), /alice\s+7\b/);
});
