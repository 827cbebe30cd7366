// A diff or a long text, a line at a time. Lines wrap and are never clipped: what is left out is offered by a button.

import { button, el } from "./dom.js";
import { counted } from "./format.js";
import { spell, visible } from "./text.js";

/** @typedef {{ lines: number, characters: number }} Room What may still be drawn unasked. Excerpts share and use it up. */

/** @type {Record<string, string>} */
const SIGNS = { "+": "added", "-": "removed", " ": "kept" };

/** @param {string} text */
export const linesOf = (text) => (text ? text.replace(/\n$/, "").split("\n") : []);

/** @param {string} line */
const textLine = (line) => el("div", "line", visible(line, { code: true }));

/**
 * The sign has a column of its own, so the rest of a wrapped line cannot pass for another line.
 * @param {string} line
 */
function diffLine(line) {
  const look = SIGNS[line.charAt(0)];
  if (!look) return el("div", "line aside", visible(line, { code: true }));
  return el("div", `line ${look}`, el("span", "sign", line.charAt(0)), visible(line.slice(1), { code: true }));
}

/**
 * @param {string} label
 * @param {string} text
 * @param {Room} room
 */
export function excerpt(label, text, room, { diff = false } = {}) {
  const [lines, draw] = [linesOf(text), diff ? diffLine : textLine];
  const box = el("div", { className: diff ? "lines diff" : "lines", tabIndex: -1, role: "group", ariaLabel: spell(label) });
  let cut = false;
  for (const line of lines) {
    cut = room.lines <= 0 || room.characters <= 0;
    if (cut) break;
    cut = line.length > room.characters;
    box.append(draw(cut ? `${line.slice(0, room.characters).replace(/\p{Cs}$/u, "")}…` : line));
    room.lines -= 1;
    room.characters -= line.length;
  }
  const showAll = () => {
    box.replaceChildren();
    for (const line of lines) box.append(draw(line));
    box.focus({ preventScroll: true });
    rest.remove();
  };
  const rest = button(`There is more. Show all ${counted(lines.length, "line")}, ${counted(text.length, "character")}`, showAll, "link rest");
  return el("div", "excerpt", box, cut && rest);
}
