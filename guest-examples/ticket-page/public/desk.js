// The support desk as its user sees it. Only `connectAgent` and `setContext` have to do with Toolcell.

import { connectAgent } from "./agent.js";
import { deskOf, request } from "./api.js";
import { attempt, fill, find, fromTemplate } from "./dom.js";

/**
 * @param {"POST" | "DELETE"} method
 * @param {object} [body]
 */
function changeSession(method, body) {
  return attempt(() => request(method, "/session", { body }).then(() => location.reload()));
}

/** @param {string[]} users */
function showSignIn(users) {
  for (const user of users) {
    const button = find("#users").appendChild(document.createElement("button"));
    button.textContent = user;
    button.onclick = () => changeSession("POST", { user });
  }
  find("#sign-in").hidden = false;
}

/**
 * @param {import("./api.js").Session} session
 * @param {string} user
 */
async function showDesk(session, user) {
  const desk = deskOf(user);
  const agent = connectAgent(session, desk, () => attempt(refresh));
  const form = /** @type {HTMLFormElement} */ (find("#reply"));
  /** @type {import("./api.js").Ticket | undefined} */
  let shown;
  let refreshes = 0;

  async function refresh(wanted = shown?.id) {
    const turn = ++refreshes;
    const [{ tickets }, statistics] = await Promise.all([desk.list(), desk.statistics()]);
    const chosen = tickets.find(({ id }) => id === wanted) ?? tickets[0];
    const ticket = chosen && (await desk.read(chosen.id));
    if (turn !== refreshes) return;
    if (ticket?.id !== shown?.id) form.reset();
    shown = ticket;
    agent.setContext(ticket && { selected_ticket: ticket.id });

    fill(find("#statistics"), statistics);
    const hadFocus = find("#tickets").contains(document.activeElement);
    find("#tickets").replaceChildren(...tickets.map(drawRow));
    if (hadFocus && ticket) find("#tickets [aria-current=true]").focus();
    find("#ticket").hidden = !ticket;
    if (!ticket) return;
    const { id, subject, customer, status, messages } = ticket;
    fill(find("#ticket"), { id, subject, customer, status });
    find("#messages").replaceChildren(...messages.map(drawMessage));
    form.hidden = status === "closed";
  }

  /** @param {import("./api.js").Heading & { replies: number }} ticket */
  function drawRow({ id, subject, priority, status, replies }) {
    const [tag, answered] = [status === "open" ? priority : status, replies === 1 ? "1 reply" : `${replies} replies`];
    const row = fill(fromTemplate("#row"), { id, subject, tag, answered });
    row.dataset.tag = tag;
    row.ariaCurrent = String(id === shown?.id);
    row.onclick = () => attempt(() => refresh(id));
    return row;
  }

  /** @param {{ from: string, text: string }} message */
  function drawMessage(message) {
    const item = fill(fromTemplate("#message"), message);
    item.classList.toggle("own", message.from === user);
    return item;
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    const fields = new FormData(form);
    attempt(async () => {
      if (shown) await desk.reply(shown.id, { text: String(fields.get("text")), close: fields.has("close") });
      form.reset();
      await refresh();
    });
  };
  find("#delete").onclick = () =>
    attempt(async () => {
      if (shown && confirm(`Delete ticket ${shown.id} for good?`)) await desk.remove(shown.id);
      await refresh();
    });
  find("#sign-out").onclick = () => changeSession("DELETE");

  await refresh();
  fill(find("#account"), { user }).hidden = false;
  find("#desk").hidden = false;
}

attempt(async () => {
  /** @type {import("./api.js").Session} */
  const session = await request("GET", "/session");
  return session.user === null ? showSignIn(session.users) : showDesk(session, session.user);
});
