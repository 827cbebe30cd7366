// The table behind a guest's `localeCompare`, taken from the ICU of the Node that builds it.

/** Latin, Greek, Cyrillic, punctuation and currency signs. */
const RANGES = [
  [0x09, 0x0d],
  [0x20, 0x7e],
  [0xa0, 0x17f],
  [0x218, 0x21b],
  [0x386, 0x3ce],
  [0x400, 0x45f],
  [0x490, 0x491],
  [0x1ea0, 0x1ef9],
  [0x2010, 0x2027],
  [0x20ac, 0x20ac],
];
/** Characters whose weight depends on their neighbours, or is nothing. */
const IRREGULAR = /[\p{Cn}\p{Cf}\u00b7\u0387\u013f\u0140]/u;
/** It sorts after every other character. */
const LAST = "\uffff";

/**
 * For each character: the weights of its letters, of its accents and of its case.
 * @returns {Record<string, [number[], number, number]>}
 */
export function collationWeights() {
  const by = (/** @type {"base" | "accent" | "variant"} */ sensitivity) =>
    new Intl.Collator("en", { sensitivity }).compare;
  const [byLetter, byAccent, byAll] = [by("base"), by("accent"), by("variant")];
  const characters = RANGES.flatMap(([first, last]) =>
    Array.from({ length: last - first + 1 }, (_, offset) => String.fromCodePoint(first + offset)),
  );
  /** @type {ReturnType<typeof collationWeights>} */
  const weights = {};
  /** @type {string[]} One character for each letter, in order. */
  const letters = [];
  const ligatures = [];
  let [previous, accent, letterCase] = ["", 0, 0];
  for (const character of characters.filter((each) => !IRREGULAR.test(each)).sort(byAll)) {
    const letter = letters.at(-1);
    if (letter === undefined || byLetter(letter + LAST, character) < 0) {
      letters.push(character);
      accent = letterCase = 0;
    } else if (byLetter(letter, character) !== 0) {
      ligatures.push({ character, first: letters.length - 1 });
      continue;
    } else if (byAccent(previous, character) !== 0) {
      accent++;
      letterCase = 0;
    } else if (byAll(previous, character) !== 0) {
      letterCase++;
    }
    weights[character] = [[letters.length - 1], accent, letterCase];
    previous = character;
  }
  for (const { character, first } of ligatures) {
    const second = letters.findIndex((letter) => byLetter(letters[first] + letter, character) === 0);
    if (second >= 0) weights[character] = [[first, second], 0, 0];
  }
  return weights;
}
