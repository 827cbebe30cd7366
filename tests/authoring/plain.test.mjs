// Components that were not written for Toolcell, from componentize-py and ComponentizeJS.

import assert from "node:assert/strict";
import path from "node:path";
import { after, before, describe, it } from "node:test";

import { LANGUAGES, add, guestFolder, plainGuest } from "../support/guests.mjs";
import { Host, MODERN_2, SDK_1, assertFailure, policy } from "../support/harness.mjs";

const POLICY = policy(`[env]\nCITY = "Köln"\n[tools.greet]\nkind = "query"\n`);
const FLOUR = { name: "flour", amount: 500, unit: "gram", diets: ["vegan"], "best-before": "May" };
const MILK = { name: "milk", amount: 32, unit: "fluid-ounce", diets: [] };

for (const language of LANGUAGES) {
  describe(`a plain component in ${language}`, () => {
    let host;

    before(async () => {
      host = new Host("stdio");
      const wit = path.join(guestFolder(`plain-${language}`), "wit");
      await add(host, "pantry", await plainGuest(language), POLICY, "--wit", wit);
    });
    after(() => host.stop({ crash: true }));

    for (const kind of [SDK_1, MODERN_2]) {
      describe(kind.name, () => {
        let connection, tools;
        const call = (name, input) => connection.call(`pantry_${name}`, input);
        const succeed = async (name, input) => {
          const result = await call(name, input);
          assert.ok(!result.isError, JSON.stringify(result));
          return result;
        };
        const structured = async (name, input) => (await succeed(name, input)).structuredContent;
        const text = async (name, input) => (await succeed(name, input)).content[0].text;

        before(async () => {
          connection = await host.connect(kind);
          // Once it has listed the tools, a client checks each result against its output schema.
          const listed = (await connection.client.listTools()).tools;
          tools = Object.fromEntries(listed.map((tool) => [tool.name.replace(/^pantry_/, ""), tool]));
        });

        it("lists each function, with its interface only where two share a name", () => {
          const names = "greet measured-in numbers_spell restock setting spread stock_spell take tidy";
          assert.deepEqual(Object.keys(tools).sort(), names.split(" "));
        });

        it("takes schemas from the types, and descriptions from the doc comments", () => {
          const { description, inputSchema } = tools.restock;
          assert.equal(description, "Adds to an item: one, unless told how many.");
          assert.equal(tools.greet.description, "Greets someone by name.");
          assert.deepEqual(Object.keys(inputSchema.properties).sort(), ["how-many", "item"]);
          assert.deepEqual(inputSchema.required, ["item"]);
          assert.deepEqual(inputSchema.properties.item.properties.unit.enum, ["gram", "fluid-ounce", "piece"]);
        });

        it("makes a function an action unless the policy says otherwise", () => {
          assert.equal(tools.greet.annotations.readOnlyHint, true);
          assert.equal(tools.setting.annotations.readOnlyHint, false);
        });

        it("returns a string as text", async () => {
          const { content } = await call("greet", { name: "Zoë 🦀" });
          assert.deepEqual(content, [{ type: "text", text: "Hello, Zoë 🦀!" }]);
        });

        it("returns a record as structured output", async () => {
          const item = { ...FLOUR, diets: ["vegan", "gluten-free"] };
          assert.deepEqual(await structured("restock", { item, "how-many": 250 }), { ...item, amount: 750 });
        });

        it("takes null or nothing for an option", async () => {
          assert.equal((await structured("restock", { item: MILK })).amount, 33);
          assert.equal((await structured("restock", { item: MILK, "how-many": null })).amount, 33);
          assert.equal((await structured("restock", { item: MILK, "how-many": 0 })).amount, 32);
          assert.equal(await text("stock_spell", { item: MILK }), "32 of milk, best before never");
          assert.equal(await text("stock_spell", { item: FLOUR }), "500 of flour, best before May");
        });

        it("passes lists and enums", async () => {
          const items = [FLOUR, MILK];
          assert.deepEqual(await structured("measured-in", { items, unit: "fluid-ounce" }), { result: ["milk"] });
          assert.deepEqual(await structured("measured-in", { items: [], unit: "piece" }), { result: [] });
        });

        it("passes each case of a variant", async () => {
          const tidy = async (place) => (await structured("tidy", { place })).result;
          assert.deepEqual(await tidy({ tag: "lent-to", val: "Ada" }), { tag: "fridge" });
          assert.deepEqual(await tidy({ tag: "fridge" }), { tag: "shelf", val: 0 });
          assert.deepEqual(await tidy({ tag: "shelf", val: 254 }), { tag: "shelf", val: 255 });
        });

        it("keeps 64-bit integers exact", async () => {
          const [high, low] = ["18446744073709551615", "-9223372036854775808"];
          assert.equal(await text("numbers_spell", { high, low }), `${high} ${low}`);
          const nearly = { high: "18446744073709551614", low: "-9223372036854775807" };
          assert.deepEqual(await structured("spread", nearly), { result: [high, low] });
          assert.deepEqual(await structured("spread", { high: 1, low: "-1" }), { result: [2, -2] });
        });

        it("reports the err of a result as a tool error", async () => {
          assert.equal((await structured("take", { item: FLOUR, amount: 500 })).amount, 0);
          const failure = assertFailure(await call("take", { item: FLOUR, amount: 501 }), "tool_error");
          assert.match(failure.text, /only 500 left/);
        });

        it("refuses input that its type cannot hold", async () => {
          for (const [name, input] of [
            ["spread", { high: "18446744073709551616", low: 0 }],
            ["spread", { high: -1, low: 0 }],
            ["spread", { high: 0, low: "-9223372036854775809" }],
            ["tidy", { place: { tag: "shelf", val: 256 } }],
            ["tidy", { place: { tag: "cellar" } }],
            ["restock", { item: { ...FLOUR, diets: ["raw"] } }],
            ["greet", {}],
          ]) {
            assertFailure(await call(name, input), "invalid_input");
          }
        });

        it("shows the policy's variables, and no others, through wasi:config", async () => {
          assert.deepEqual(await structured("setting", { key: "CITY" }), { result: "Köln" });
          assert.deepEqual(await structured("setting", { key: "TOOLCELL_CACHE" }), { result: null });
        });
      });
    }
  });
}
