// What approving a call will do: the changes that it has made in private, or why it has not run.

import { el, identifier, tag } from "./dom.js";
import { excerpt, linesOf } from "./excerpt.js";
import { counted, number } from "./format.js";
import { visible } from "./text.js";

/**
 * @typedef {object} Change
 * @property {"created" | "changed" | "deleted" | "moved"} change
 * @property {"file" | "folder" | "link" | "key"} kind
 * @property {string} path
 * @property {string} [from]
 * @property {string} [diff] Unified hunks, without file headers.
 * @property {string} [note] The host's words on what the diff does not show.
 *
 * @typedef {object} Preview It has either `changes` or `why`.
 * @property {Change[]} [changes]
 * @property {{ code: string, message: string }} [error] How the tool failed.
 * @property {string[]} [folders] Those that a standing approval may be limited to, nearest first.
 * @property {string} [why] Why the call has not run.
 */

const TONES = /** @type {const} */ ({ created: "good", changed: "", deleted: "danger", moved: "" });

/** @param {string} diff */
function tally(diff) {
  const lines = linesOf(diff);
  const count = (/** @type {string} */ sign) => `${sign}${number(lines.filter((line) => line.startsWith(sign)).length)}`;
  return el("span", "tally", `${count("+")} ${count("-")}`);
}

/**
 * @param {Change} change
 * @param {import("./excerpt.js").Room} room
 */
function changeOf({ change, kind, path, from, diff, note }, room) {
  const verb = tag(`${change} ${kind}`, TONES[change]);
  const place = el("span", "place", from && identifier(from), from && el("span", "muted", " to "), identifier(path));
  return el(
    "li",
    "change",
    el("header", "", verb, place, diff && tally(diff)),
    note && el("p", "note", note),
    diff && excerpt(`Changes to ${path}`, diff, room, { diff: true }),
  );
}

/**
 * @param {string} headline
 * @param {string} detail
 */
const basis = (headline, detail) => el("p", "basis", el("strong", "", headline), " ", detail);

/** @param {Preview} [preview] */
export function previewOf({ changes, error, why } = {}) {
  if (!changes) return [basis("This call has not run.", `${why ? `${why} ` : ""}Approving runs it once, with these arguments.`)];
  const failure = error && el("p", "failure", "The tool failed, and approving passes on its error. ", identifier(error.code), ": ");
  if (error) failure?.append(visible(error.message, { lines: true }));
  // Every change is named, however many of the diffs have to wait for their button.
  const room = { lines: 300, characters: 30_000 };
  const detail = changes.length
    ? `Approving applies exactly ${changes.length === 1 ? "this change" : `these ${counted(changes.length, "change")}`}.`
    : "It changed nothing. Approving only gives the agent its answer.";
  const list = changes.length > 0 && el("ul", "changes", ...changes.map((change) => changeOf(change, room)));
  return [basis("This call ran on a private copy.", detail), failure, list];
}
