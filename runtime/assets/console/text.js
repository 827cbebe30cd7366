// Whatever the server sends is hostile text, and reaches the page only through `visible`, `write` or `spell`.

/** Past this many elements in one field, codes are written as plain text, so that no field can stall the page. */
const MOST_MARKS = 1000;

/** Characters that draw nothing, pass for a space, or reorder their neighbours. */
const UNSEEN = String.raw`(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]`;
/** Those of them that are ordinary in a file: a tab, and a carriage return at a line's end. */
const LAYOUT = String.raw`\t|\r(?=\n|$)`;
const UNSEEN_IN_CODE = `(?!${LAYOUT})${UNSEEN}`;
/** Right-to-left words, which would otherwise take the punctuation and the values between them along. */
const RIGHT_TO_LEFT = String.raw`(?:(?![\p{C}\p{Default_Ignorable_Code_Point}])[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}])`;
const WORDS = `${RIGHT_TO_LEFT}(?: ?${RIGHT_TO_LEFT}){0,500}`;
const SPECIAL = new RegExp(`((?:${UNSEEN}){1,64})|(\n)|${WORDS}`, "gu");
const SPECIAL_IN_CODE = new RegExp(`((?:${UNSEEN_IN_CODE}){1,64})|(\n)|(${LAYOUT})|${WORDS}`, "gu");
const CONCEALING = new RegExp(UNSEEN_IN_CODE, "u");

/** @param {string} character */
function codeOf(character) {
  return `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/**
 * Hostile text as nodes, with a badge in the place of each run of characters that could not be seen. With `code`, a
 * tab and a carriage return at a line's end get a faint mark instead.
 * @param {string} text
 */
export function visible(text, { lines = false, code = false } = {}) {
  const nodes = document.createDocumentFragment();
  let [plain, from, marks] = ["", 0, 0];
  for (const { 0: run, 1: unseen, 2: newline, 3: layout, index } of text.matchAll(code ? SPECIAL_IN_CODE : SPECIAL)) {
    if (newline && lines) continue;
    plain += text.slice(from, index);
    from = index + run.length;
    const codes = (unseen ?? newline ?? layout) && [...run].map(codeOf).join(" ");
    if (++marks > MOST_MARKS) {
      // U+2068 and U+2069 isolate as <bdi> does.
      plain += codes ? `[${codes}]` : `\u2068${run}\u2069`;
      continue;
    }
    const mark = document.createElement("bdi");
    if (codes) mark.className = layout ? (layout === "\t" ? "tab" : "return") : "unseen";
    mark.textContent = layout ?? (codes || run);
    nodes.append(plain, mark);
    plain = "";
  }
  nodes.append(plain + text.slice(from));
  return nodes;
}

/**
 * Whether `visible` would give this text a badge, as code.
 * @param {string} text
 */
export const conceals = (text) => CONCEALING.test(text);

/**
 * @param {HTMLElement} element
 * @param {string} text
 */
export function write(element, text, { lines = false } = {}) {
  element.replaceChildren(visible(text, { lines }));
  return element;
}

/**
 * Hostile text for a place that holds no elements, such as an option or an attribute.
 * @param {string} text
 */
export function spell(text) {
  return text.replace(SPECIAL, (run, unseen, newline) =>
    unseen || newline ? `[${[...run].map(codeOf).join(" ")}]` : `\u2068${run}\u2069`,
  );
}
