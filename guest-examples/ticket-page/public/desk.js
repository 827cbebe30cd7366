// The tickets as their user sees them. Nothing here has to do with Toolcell.

import { isRefusal } from "./api.js";
import { fill, find, fromTemplate } from "./dom.js";
import { attempt, keepFresh } from "./notices.js";
import { ReplyForm } from "./reply.js";

/**
 * @param {import("./api.js").Desk} desk
 * @param {string} user
 * @param {{ looksAt(context: object | undefined): void, signedOut(): Promise<void> }} events
 * @returns {() => Promise<void>} Draws the tickets again.
 */
export function showDesk(desk, user, { looksAt, signedOut }) {
  const form = new ReplyForm(desk, user, () => refresh());
  /** @type {import("./api.js").Ticket | undefined} */
  let shown;
  /** @type {number | undefined} */
  let wanted;
  let loads = 0;
  let drawn = "";
  const refresh = keepFresh(load);

  /** @returns {Promise<void>} */
  async function load() {
    const turn = ++loads;
    try {
      const { tickets } = await desk.list();
      const [statistics, ticket] = await Promise.all([desk.statistics(), choose(tickets)]);
      if (turn === loads) draw(tickets, statistics, ticket);
    } catch (error) {
      if (isRefusal(error, "signed_out")) return signedOut();
      if (isRefusal(error, "no_such_ticket")) return load();
      throw error;
    }
  }

  /**
   * A ticket that is deleted under a draft stays on the screen, or the typing would go on in another's reply.
   * @param {import("./api.js").Heading[]} tickets
   */
  async function choose(tickets) {
    const listed = tickets.find(({ id }) => id === wanted);
    if (!listed && shown && shown.id === wanted && form.hasDraft) return { ...shown, status: "deleted" };
    const chosen = listed ?? tickets[0];
    return chosen && desk.read(chosen.id);
  }

  /**
   * Draws only after a change, so that a refresh disturbs no selection or click.
   * @param {(import("./api.js").Heading & { replies: number })[]} tickets
   * @param {import("./api.js").Statistics} statistics
   * @param {import("./api.js").Ticket | undefined} ticket
   */
  function draw(tickets, statistics, ticket) {
    const now = JSON.stringify([tickets, statistics, ticket]);
    wanted = ticket?.id;
    if (now === drawn) return;
    drawn = now;
    shown = ticket;
    looksAt(ticket && { selected_ticket: ticket.id });

    fill(find("#statistics"), statistics);
    const list = find("#tickets");
    const hadFocus = list.contains(document.activeElement);
    list.replaceChildren(...tickets.map(drawRow));
    const current = list.querySelector("[aria-current=true]");
    if (hadFocus && current instanceof HTMLElement) current.focus({ preventScroll: true });
    find("#desk").hidden = false;
    find("#ticket").hidden = !ticket;
    if (!ticket) return;
    const { id, subject, customer, status, messages } = ticket;
    fill(find("#ticket"), { id, subject, customer, status });
    find("#delete").hidden = status === "deleted";
    find("#messages").replaceChildren(...messages.map(drawMessage));
    form.show(ticket);
  }

  /** @param {import("./api.js").Heading & { replies: number }} ticket */
  function drawRow({ id, subject, priority, status, replies }) {
    const tag = status === "open" ? priority : status;
    const answered = replies === 1 ? "1 reply" : `${replies} replies`;
    const row = fill(fromTemplate("#row"), { id, subject, tag, answered });
    row.dataset.tag = tag;
    row.ariaCurrent = String(id === shown?.id);
    row.onclick = async () => {
      wanted = id;
      await refresh();
      // On a narrow screen the ticket is below the list.
      find("#ticket header").scrollIntoView({ block: "nearest" });
    };
    return row;
  }

  /** @param {{ from: string, text: string }} message */
  function drawMessage(message) {
    const item = fill(fromTemplate("#message"), message);
    item.classList.toggle("own", message.from === user);
    return item;
  }

  find("#delete").onclick = () =>
    attempt(async () => {
      if (shown && confirm(`Delete ticket ${shown.id} for good?`)) await desk.remove(shown.id);
      await refresh();
    });
  return refresh;
}
