// Who is signed in. Tabs share the cookie, so each follows what another does with it.

import { connectAgent } from "./agent.js";
import { deskOf, request } from "./api.js";
import { ignoreSecondClicks } from "./clicks.js";
import { showDesk } from "./desk.js";
import { fill, find } from "./dom.js";
import { attempt, keepFresh } from "./notices.js";
import { forgetDrafts } from "./reply.js";

const FAREWELL = "farewell";

/** @returns {Promise<import("./api.js").Session>} */
const readSession = () => request("GET", "/session");

/** @param {string[]} users */
function showSignIn(users) {
  for (const user of users) {
    const button = find("#users").appendChild(document.createElement("button"));
    button.textContent = user;
    button.onclick = () => attempt(() => request("POST", "/session", { body: { user } }).then(() => location.reload()));
  }
  find("#farewell").textContent = sessionStorage.getItem(FAREWELL);
  find("#sign-in").hidden = false;
  keepFresh(async () => {
    if ((await readSession()).user !== null) location.reload();
  });
}

/**
 * @param {import("./api.js").Session} session
 * @param {string} user
 */
function showSignedIn(session, user) {
  const desk = deskOf(user);
  /** @type {Promise<void> | undefined} */
  let leaving;
  const signedOut = () => (leaving ??= leave(agent));
  const agent = connectAgent(session, desk, { changed: () => refresh(), signedOut });
  const refresh = showDesk(desk, user, { looksAt: (context) => agent.setContext(context), signedOut });

  find("#sign-out").onclick = () =>
    attempt(async () => {
      await request("DELETE", "/session");
      forgetDrafts(user);
      await signedOut();
    });
  fill(find("#account"), { user }).hidden = false;
}

/**
 * Every tab that learns of a sign-out unpairs, since the one where it happened may not be connected to Toolcell.
 * @param {import("../../../sdk/page/toolcell-page.js").LivePage} agent
 */
async function leave(agent) {
  const farewell = await agent.unpair().then(
    () => "You are signed out, and no agent is paired.",
    () => "You are signed out, but this tab could not unpair your agents. They may work again when you sign in.",
  );
  sessionStorage.setItem(FAREWELL, farewell);
  agent.close();
  location.reload();
}

ignoreSecondClicks();
attempt(async () => {
  const session = await readSession();
  if (session.user === null) showSignIn(session.users);
  else showSignedIn(session, session.user);
  sessionStorage.removeItem(FAREWELL);
});
