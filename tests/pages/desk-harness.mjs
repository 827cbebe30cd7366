// The ticket page of guest-examples/, with its back end and a Toolcell.

import fs from "node:fs";
import path from "node:path";

import { start } from "../servers/loopback.mjs";
import { assertFailure, REPOSITORY, until } from "../support/harness.mjs";
import { SECRET, Stage } from "./pages-harness.mjs";

const EXAMPLE = path.join(REPOSITORY, "guest-examples/ticket-page");

export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const connected = (page) => page.locator("#agent[data-state=ready]").waitFor();

/** The example as it ships, on a free port, with `support-one` signed in. */
export async function scene(test, editPolicy = (text) => text) {
  const stage = await Stage.open(test);
  const env = { TICKET_PAGE_SECRET: SECRET, PORT: "0", TOOLCELL_URL: stage.url };
  const desk = start({ command: process.execPath, args: [path.join(EXAMPLE, "server.mjs")], env });
  test.after(() => desk.stop());
  const origin = await desk.origin;
  const shipped = fs.readFileSync(path.join(EXAMPLE, "policy.toml"), "utf8");
  await stage.add("desk", editPolicy(shipped.replace("http://127.0.0.1:8760", origin)));

  async function signIn(user) {
    const page = await stage.newPage();
    await page.goto(origin);
    await button(page, user).click();
    await connected(page);
    const shownCode = () => page.locator("#pairing strong").textContent();
    async function code() {
      const earlier = await shownCode();
      await button(page, "Pair").click();
      return until("a new code", async () => (await shownCode()) !== earlier && shownCode());
    }
    return {
      ...{ page, code },
      pair: async (kind) => stage.pair(await code(), kind),
      card: (id) => page.locator(`[data-id="${id}"]`),
      /** What the back end holds. It needs no open page. */
      stored: async (route) => (await page.context().request.get(`${origin}/api/users/${user}${route}`)).json(),
    };
  }
  const first = await signIn("support-one");

  /** Another tab of the same browser. */
  async function newTab() {
    const tab = await first.page.context().newPage();
    await tab.goto(origin);
    await connected(tab);
    return tab;
  }
  return { stage, origin, signIn, newTab, ...first };
}

export async function askToDelete(agent, input) {
  return assertFailure(await agent.invoke("desk_delete_ticket", input), "pending_approval").approval_id;
}

/** Cuts off a tab's refreshes, so that it learns nothing by itself. Returns the undoing. */
export async function stopRefreshing(page) {
  await page.route("**/tickets", (route) => route.abort());
  await page.locator("#stale").waitFor();
  return () => page.unroute("**/tickets");
}
