// The page of the calls that wait for a person, and of the standing approvals.

import { Card } from "./card.js";
import { find, fromTemplate, notify, say } from "./dom.js";
import { standingList } from "./standing.js";

/**
 * @typedef {object} Listing
 * @property {string} now The server's clock.
 * @property {number} waiting
 * @property {import("./card.js").Approval[]} approvals The oldest, and the watched ones.
 * @property {Record<string, import("./card.js").Outcome>} states Of the watched calls that no longer wait.
 * @property {import("./standing.js").Standing[]} standing
 */

/** How many calls one request may ask about. */
const MOST_WATCHED = 200;
/** Anything else in a link is not sent to the server, which could refuse the whole listing for it. */
const ID = /^[\w-]{1,64}$/;

/**
 * @param {import("./console.js").Refresh} refresh
 * @returns {import("./console.js").Page}
 */
export function approvalsPage(refresh) {
  const element = fromTemplate("#approvals");
  const pile = find("#cards", element);
  // Below the cards, where its changes move none of them.
  const allowances = standingList(refresh);
  element.append(allowances.element);
  /** @type {Map<string, Card>} */
  const cards = new Map();
  /** The approval that the address names, until a listing has been searched for it. @type {string | null} */
  let sought = null;

  /** Asks about the linked call, and the cards that can still change: first those that can be decided. */
  function path() {
    const open = [...cards].filter(([, card]) => !card.ended).sort(([, a], [, b]) => Number(b.waiting) - Number(a.waiting));
    const watched = new Set([...(sought && ID.test(sought) ? [sought] : []), ...open.map(([id]) => id)]);
    return watched.size ? `approvals?watch=${[...watched].slice(0, MOST_WATCHED).join(",")}` : "approvals";
  }

  /** Takes away the cards that are done with. While the mouse is among the cards, only dismissed ones go. */
  function sweep() {
    const pointedAt = matchMedia("(hover: hover)").matches && pile.matches(":hover");
    for (const [id, card] of cards) {
      if (!card.spent || (pointedAt && !card.dismissed)) continue;
      if (card.element.contains(document.activeElement)) {
        // Never a button: a second press of the key must not decide the next call.
        const heir = card.element.nextElementSibling ?? find("h1", element);
        /** @type {HTMLElement} */ (heir).focus({ preventScroll: true });
      }
      card.element.remove();
      cards.delete(id);
      for (const other of cards.values()) other.moved();
    }
  }

  /**
   * Highlights the card that the address names, or says what became of its call.
   * @param {Listing["states"]} states
   */
  function reveal(states) {
    if (sought === null) return;
    const [found, outcome] = [cards.get(sought), states[sought]];
    sought = null;
    for (const card of cards.values()) card.element.classList.toggle("linked", card === found);
    if (!found) return notify(outcome?.text ? `The call in that link is not waiting. ${outcome.text}` : "That link names no call.");
    found.element.scrollIntoView({ block: "nearest" });
    found.element.focus({ preventScroll: true });
    for (const card of cards.values()) card.moved();
  }

  /** @param {Listing} listing */
  function show({ now, waiting, approvals, states, standing }) {
    // New cards only ever go last, where they move nothing.
    for (const approval of approvals.filter(({ id }) => !cards.has(id))) {
      const card = new Card(approval, refresh);
      cards.set(approval.id, card);
      pile.append(card.element);
    }
    const height = pile.offsetHeight;
    for (const [id, card] of cards) card.update(now, states[id]);
    // A long outcome makes its card taller.
    if (pile.offsetHeight !== height) for (const card of cards.values()) card.moved();
    sweep();
    allowances.show(standing, now);

    const unlisted = waiting - approvals.length;
    say(find("#count", element), waiting ? `${waiting} waiting` : "");
    say(find("#more", element), unlisted > 0 ? `${unlisted} more will appear as you decide these.` : "");
    find("#empty", element).hidden = cards.size > 0;
    document.title = `${waiting ? `(${waiting}) ` : ""}Approvals · Toolcell`;
    reveal(states);
  }

  return {
    element,
    path,
    pollMs: 1000,
    // The tab's title counts the waiting calls.
    pollsOutOfSight: true,
    show,
    enter(address) {
      sought = address.get("approval");
      for (const card of cards.values()) card.moved();
    },
  };
}
