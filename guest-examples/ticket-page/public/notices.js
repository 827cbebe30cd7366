// Telling the user what happened: failures, a desk that does not answer, and what the agent did.

import { clock, fill, find, fromTemplate, showExactly } from "./dom.js";

/** Each tab asks, because a browser allows a site only six open HTTP/1.1 streams among all its tabs. */
const REFRESH_MS = 1000;
const MOST_ACTIVITY = 8;

/**
 * Does something that the user asked for, and says so if it fails.
 * @param {() => Promise<unknown>} act
 */
export async function attempt(act) {
  const problem = find("#problem");
  problem.hidden = true;
  try {
    await act();
  } catch (error) {
    fill(problem, { text: error instanceof Error ? error.message : String(error) }).hidden = false;
    find("button", problem).onclick = () => (problem.hidden = true);
  }
}

/**
 * Runs `load` now and from then on, with a warning on the screen while it fails.
 * @param {() => Promise<unknown>} load
 * @returns {() => Promise<void>} Runs it out of turn.
 */
export function keepFresh(load) {
  async function refresh() {
    find("#stale").hidden = await load().then(
      () => true,
      () => false,
    );
  }
  const repeat = () => refresh().then(() => setTimeout(repeat, REFRESH_MS));
  repeat();
  // A browser slows the timers of a tab that is not shown.
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  return refresh;
}

/**
 * Adds a line to the agent's activity.
 * @param {string} what
 */
export function note(what) {
  const list = find("#activity");
  const line = fill(fromTemplate("#note"), { time: clock(Date.now()) });
  showExactly(find(".what", line), what);
  list.prepend(line);
  list.children[MOST_ACTIVITY]?.remove();
}
