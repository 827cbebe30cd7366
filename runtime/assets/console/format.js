// Numbers and times, in the reader's locale.

/**
 * Locales use special spaces and direction marks, which would be shown as hidden characters.
 * @param {string} text
 */
const plain = (text) => text.replace(/\p{Z}/gu, " ").replace(/\p{Cf}/gu, "");

/** @param {Intl.NumberFormatOptions} options */
function numbers(options) {
  const format = new Intl.NumberFormat([], options);
  return (/** @type {number} */ value) => plain(format.format(value));
}

/** @param {Intl.DateTimeFormatOptions} options */
function times(options) {
  const format = new Intl.DateTimeFormat([], options);
  return (/** @type {string} */ time) => plain(format.format(new Date(time)));
}

export const number = numbers({ maximumFractionDigits: 2 });
export const compact = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = numbers({ style: "percent", maximumFractionDigits: 1 });

export const day = times({ dateStyle: "medium" });
export const clock = times({ timeStyle: "short" });
export const minute = times({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
export const second = times({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit" });

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number | null} ms */
export function latency(ms) {
  if (ms === null) return "–";
  return ms < 1000 ? `${number(Number(ms.toPrecision(3)))} ms` : `${number(ms / 1000)} s`;
}

/**
 * @param {string} time
 * @param {string} now The server's clock, since the browser's may be wrong.
 */
export const secondsUntil = (time, now) => Math.max(0, Math.round((Date.parse(time) - Date.parse(now)) / 1000));

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 2 * 86_400 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}
