// The page of the calls that wait for a person, and of the standing approvals.

import { Card } from "./card.js";
import { find, fromTemplate, notify, say } from "./dom.js";
import { standingList } from "./standing.js";

/** @typedef {{ waiting: number, approvals: import("./card.js").Approval[], standing?: import("./standing.js").Standing[] }} Listing */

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

  /** Takes away the cards that are done with, unless the mouse is among the cards. */
  function sweep() {
    if (matchMedia("(hover: hover)").matches && pile.matches(":hover")) return;
    for (const [id, card] of cards) {
      if (!card.spent) continue;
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

  /** Highlights the card that the address names. */
  function reveal() {
    if (sought === null) return;
    const found = cards.get(sought);
    sought = null;
    for (const card of cards.values()) card.element.classList.toggle("linked", card === found);
    if (!found) return notify("The call in that link is not in this list. It may have been decided, or have expired.");
    found.element.scrollIntoView({ block: "nearest" });
    found.element.focus({ preventScroll: true });
    for (const card of cards.values()) card.moved();
  }

  /** @param {Listing} listing */
  function show({ waiting, approvals, standing = [] }) {
    // New cards only ever go last, where they move nothing.
    for (const approval of approvals.filter(({ id }) => !cards.has(id))) {
      const card = new Card(approval);
      cards.set(approval.id, card);
      pile.append(card.element);
    }
    const listed = new Set(approvals.map(({ id }) => id));
    for (const [id, card] of cards) card.update(listed.has(id));
    sweep();
    allowances.show(standing);

    const unlisted = waiting - approvals.length;
    say(find("#count", element), waiting ? `${waiting} waiting` : "");
    say(find("#more", element), unlisted > 0 ? `${unlisted} more will appear as you decide these.` : "");
    find("#empty", element).hidden = cards.size > 0;
    document.title = `${waiting ? `(${waiting}) ` : ""}Approvals · Toolcell`;
    reveal();
  }

  return {
    element,
    path: () => "approvals",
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
