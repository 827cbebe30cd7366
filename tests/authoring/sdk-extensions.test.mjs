// Resources, prompts, completions and log lines, from the Python and JavaScript SDKs.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";

import { LANGUAGES, add, sdkGuest } from "../support/guests.mjs";
import { Host, MODERN_2, SDK_1, policy, until } from "../support/harness.mjs";

const LOGO = Buffer.of(0, 255, 128).toString("base64");
const said = (role, text) => ({ role, content: { type: "text", text } });

for (const language of LANGUAGES) {
  describe(`the ${language} SDK`, () => {
    let host;

    before(async () => {
      host = new Host("stdio");
      const data = path.join(host.home, "../data");
      fs.mkdirSync(path.join(data, "deep"), { recursive: true });
      fs.writeFileSync(path.join(data, "deep/list.txt"), "grüße");
      const grants = `[[files]]\nhost = ${JSON.stringify(data)}\nguest = "/data"\n`;
      await add(host, "b", await sdkGuest(language), policy(grants));
    });
    after(() => host.stop({ crash: true }));

    for (const kind of [SDK_1, MODERN_2]) {
      describe(kind.name, () => {
        let connection, client;
        const read = async (uri) => (await client.readResource({ uri })).contents;
        const render = async (name, values) => (await client.getPrompt({ name, arguments: values })).messages;
        const complete = async (ref, name, value, others = {}) =>
          (await client.complete({ ref, argument: { name, value }, context: { arguments: others } })).completion;

        before(async () => {
          connection = await host.connect(kind);
          client = connection.client;
        });

        it("lists resources and templates", async () => {
          const { resources } = await client.listResources();
          assert.deepEqual(resources.map(({ name, uri, mimeType }) => [name, uri, mimeType]).sort(), [
            ["b_logo", "notes://logo", "image/png"],
            ["b_noisy", "notes://noisy", undefined],
          ]);
          const { resourceTemplates } = await client.listResourceTemplates();
          assert.deepEqual(resourceTemplates.map(({ name }) => name).sort(), ["b_file", "b_note"]);
          const { uriTemplate, title, description } = resourceTemplates.find(({ name }) => name === "b_note");
          assert.deepEqual([uriTemplate, title, description], ["notes://note/{id}", "A note", "One note."]);
        });

        it("reads text and bytes", async () => {
          const uri = "notes://note/tour";
          assert.deepEqual(await read(uri), [{ uri, mimeType: "text/plain", text: "Köln, then 日本." }]);
          assert.deepEqual(await read("notes://logo"), [{ uri: "notes://logo", mimeType: "image/png", blob: LOGO }]);
          assert.equal((await read("notes://note/a%20b"))[0].text, "Spaced.");
        });

        it("reads files as far as the policy grants", async () => {
          assert.equal((await read("notes://file/data/deep/list.txt"))[0].text, "grüße");
          await assert.rejects(read("notes://file/elsewhere/list.txt"), /was not granted/);
        });

        it("reports not_found as a missing resource", async () => {
          const code = kind === MODERN_2 ? -32602 : -32002;
          await assert.rejects(read("notes://note/none"), { code });
          await assert.rejects(read("notes://file/data/none"), { code });
        });

        it("lists prompts with their arguments", async () => {
          const { prompts } = await client.listPrompts();
          assert.deepEqual(prompts.map(({ name }) => name).sort(), ["b_broken", "b_review", "b_trip"]);
          const { title, description, arguments: [id, tone] } = prompts.find(({ name }) => name === "b_review");
          assert.deepEqual([title, description], ["Review a note", "Asks for a review."]);
          assert.deepEqual(id, { name: "id", description: "The note's id.", required: true });
          assert.deepEqual([tone.name, Boolean(tone.required)], ["tone", false]);
        });

        it("renders a string as the user's message, with defaults", async () => {
          assert.deepEqual(await render("b_review", { id: "todo" }), [said("user", "Be kind: Renew the domain.")]);
          assert.deepEqual(await render("b_review", { id: "a b", tone: "blunt" }), [said("user", "Be blunt: Spaced.")]);
        });

        it("renders several messages, from converted arguments", async () => {
          assert.deepEqual(await render("b_trip", { country: "Peru", city: "Lima", days: "2" }), [
            said("user", "3 nights in Lima, Peru"),
            said("assistant", "Here is a map."),
            { role: "assistant", content: { type: "image", mimeType: "image/png", data: LOGO } },
          ]);
        });

        it("reports a prompt's bad argument, failure and crash as errors", async () => {
          await assert.rejects(render("b_review", { id: "todo", tone: "rude" }), /tone/);
          await assert.rejects(render("b_review", { id: "none" }), /there is no note none/);
          await assert.rejects(render("b_broken"), /crashed/);
        });

        it("suggests values from a callback, or from an argument's choices", async () => {
          const note = { type: "ref/resource", uri: "notes://note/{id}" };
          assert.deepEqual((await complete(note, "id", "to")).values, ["todo", "tour"]);
          const review = { type: "ref/prompt", name: "b_review" };
          assert.deepEqual((await complete(review, "tone", "k")).values, ["kind", "keen"]);
          assert.deepEqual((await complete(review, "id", "")).values, []);
        });

        it("gives a callback the other arguments, and cuts a long list short", async () => {
          const { values, hasMore } = await complete({ type: "ref/prompt", name: "b_trip" }, "city", "L", {
            country: "Peru",
          });
          assert.deepEqual([values[0], values.length, hasMore], ["L0 in Peru", 100, true]);
        });

        it("suggests nothing when the callback fails", async () => {
          const file = { type: "ref/resource", uri: "notes://file/{+path}" };
          assert.deepEqual((await complete(file, "path", "data/deep")).values, ["list.txt"]);
          assert.deepEqual((await complete(file, "path", "data/none")).values, []);
        });

        it("logs each printed line at its level", async () => {
          const listener = await host.connect(kind);
          const _meta = kind === MODERN_2 ? { "io.modelcontextprotocol/logLevel": "debug" } : undefined;
          if (!_meta) await listener.client.setLoggingLevel("debug");
          await listener.client.readResource({ uri: "notes://noisy", _meta });
          const lines = () => listener.notifications("notifications/message");
          await until("five log lines", () => lines().length >= 5);
          assert.deepEqual(lines().map(({ level, data }) => [level, data.split(/[ :]/).at(-1)]).sort(), [
            ["debug", "looking"],
            ["error", "lost"],
            ["info", "found"],
            ["warning", "stale"],
            ["warning", "torn"],
          ]);
        });
      });
    }
  });
}
