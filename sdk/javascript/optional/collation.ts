// `localeCompare`, in Unicode's default order, for the Latin, Greek and Cyrillic scripts.

import weights from "toolcell-build:collation";
import { unsupported } from "../src/failure.ts";
import { replaceMethod } from "../src/locale.ts";

/** Languages that keep the default order. */
const LOCALES = /^(en|de|fr|it|nl|pt)(-(?!CA)[A-Z]{2})?$|^en-CA$/i;
/** After the letters, whether accents and then case break a tie. */
const SENSITIVITIES: Record<string, (1 | 2)[] | undefined> = { base: [], accent: [1], variant: [1, 2] };

interface Options {
  numeric?: boolean;
  sensitivity?: string;
}

/** The weights of a text's letters, accents and case, as far as the first character that has none. */
function sortKey(text: string, numeric: boolean) {
  const levels: [number[], number[], number[]] = [[], [], []];
  let hasLigature = false;
  for (const part of text.match(numeric ? /\d+|[^]/gu : /[^]/gu) ?? []) {
    const isNumber = numeric && /\d/.test(part);
    const known = weights[isNumber ? "0" : part];
    if (!known) return { levels, hasLigature, unknown: part };
    const [letters, accent, letterCase] = known;
    const digits = isNumber ? [...part.replace(/^0+/, "")].map(Number) : undefined;
    levels[0].push(...letters, ...(digits ? [digits.length, ...digits] : []));
    levels[1].push(accent);
    levels[2].push(letterCase);
    hasLigature ||= letters.length > 1;
  }
  return { levels, hasLigature };
}

/** Compares as far as both go. */
function firstDifference(a: number[], b: number[]): number {
  const index = a.findIndex((weight, at) => weight !== (b[at] ?? weight));
  return index < 0 ? 0 : Math.sign((a[index] ?? 0) - (b[index] ?? 0));
}

function refuse(what: string): Error {
  return unsupported(
    `localeCompare cannot order ${what} without Intl, which this engine lacks. Compare with < instead`,
  );
}

replaceMethod(
  String.prototype,
  "localeCompare",
  function (this: string, that: unknown, locales?: string, options = {}) {
    const { numeric = false, sensitivity = "variant", ...others } = options as Options;
    const ties = SENSITIVITIES[sensitivity];
    if (!LOCALES.test([locales].flat()[0] ?? "en")) throw refuse(`for the locale ${locales}`);
    if (!ties || Object.keys(others).length > 0) throw refuse(`with ${JSON.stringify(options)}`);
    const [first, second] = [String(this), String(that)];
    if (first === second) return 0;
    const [a, b] = [sortKey(first, numeric), sortKey(second, numeric)];
    const byLetters = firstDifference(a.levels[0], b.levels[0]);
    if (byLetters) return byLetters;
    const byLength = Math.sign(a.levels[0].length - b.levels[0].length);
    const unknown = (byLength <= 0 && a.unknown) || (byLength >= 0 && b.unknown);
    if (unknown) throw refuse(`the character ${JSON.stringify(unknown)}`);
    if (byLength || ties.length === 0) return byLength;
    if (a.hasLigature || b.hasLigature) throw refuse(`${JSON.stringify(first)} and ${JSON.stringify(second)}`);
    return ties.map((level) => firstDifference(a.levels[level], b.levels[level])).find(Boolean) ?? 0;
  },
);
