// The engine has no locale data, and its own methods ignore their locale and options. These give
// Node's answer for American English where that takes no data, and an error for the rest.

import { unsupported } from "./failure.ts";

/** Languages with rules of their own for upper and lower case. */
const SPECIAL_CASING = /^(az|el|hy|lt|tr)\b/i;

type Locales = string | string[] | undefined;
type Method = (this: never, ...values: never[]) => unknown;

export function replaceMethod(prototype: object, name: string, method: Method): void {
  Object.defineProperty(prototype, name, { value: method, writable: true, configurable: true });
}

function refuse(method: string, values: unknown[]): Error {
  return unsupported(
    `${method}(${values.map((value) => JSON.stringify(value) ?? "undefined").join(", ")}) needs Intl, which this ` +
      "engine lacks: it has no locales, currencies or time zones. Use toISOString or toFixed, or a library " +
      "that carries its own data",
  );
}

/** Replaces a method with one that serves only American English, with no options. */
function englishOnly<T>(prototype: object, method: string, format: (value: T) => string): void {
  replaceMethod(prototype, method, function (this: T, locales: Locales, options?: object) {
    const isEnglish = /^en(-US)?$/i.test([locales].flat()[0] ?? "en");
    if (!isEnglish || Object.keys(options ?? {}).length > 0) throw refuse(method, [locales, options]);
    return format(this);
  });
}

const grouped = (digits: string) => digits.replace(/\B(?=(\d{3})+$)/g, ",");

/** Rounds the shortest decimal form to three places, as ICU does. `toFixed` would round the binary value. */
function formatNumber(boxed: number): string {
  const value = Number(boxed);
  const sign = value < 0 || Object.is(value, -0) ? "-" : "";
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : `${sign}∞`;
  const [mantissa = "", exponent] = Math.abs(value).toExponential().split("e");
  const digits = mantissa.replace(".", "");
  const shift = BigInt(Number(exponent) - digits.length + 5);
  const tenThousandths = shift < 0n ? BigInt(digits) / 10n ** -shift : BigInt(digits) * 10n ** shift;
  const rounded = String((tenThousandths + 5n) / 10n).padStart(4, "0");
  return sign + grouped(rounded.slice(0, -3)) + `.${rounded.slice(-3)}`.replace(/\.?0*$/, "");
}

const day = (date: Date) => `${date.getMonth() + 1}/${date.getDate()}/${date.getFullYear()}`;

function time(date: Date): string {
  const rest = [date.getMinutes(), date.getSeconds()].map((part) => String(part).padStart(2, "0")).join(":");
  return `${date.getHours() % 12 || 12}:${rest} ${date.getHours() < 12 ? "AM" : "PM"}`;
}

const ifValid = (format: (date: Date) => string) => (date: Date) =>
  Number.isNaN(date.getTime()) ? "Invalid Date" : format(date);
const formatList = (list: object[]) => Array.from(list, (item) => item?.toLocaleString() ?? "").join(",");

englishOnly(Number.prototype, "toLocaleString", formatNumber);
englishOnly(BigInt.prototype, "toLocaleString", (value: bigint) => grouped(String(value)));
englishOnly(Date.prototype, "toLocaleDateString", ifValid(day));
englishOnly(Date.prototype, "toLocaleTimeString", ifValid(time));
englishOnly(
  Date.prototype,
  "toLocaleString",
  ifValid((date) => `${day(date)}, ${time(date)}`),
);
englishOnly(Array.prototype, "toLocaleString", formatList);
englishOnly(Object.getPrototypeOf(Uint8Array.prototype) as object, "toLocaleString", formatList);

for (const [method, plain] of [
  ["toLocaleLowerCase", "toLowerCase"],
  ["toLocaleUpperCase", "toUpperCase"],
] as const) {
  replaceMethod(String.prototype, method, function (this: string, locales: Locales) {
    if (SPECIAL_CASING.test([locales].flat()[0] ?? "")) throw refuse(method, [locales]);
    return String(this)[plain]();
  });
}

// The build replaces these two where it sees them in use, since each needs a table.
replaceMethod(String.prototype, "localeCompare", () => {
  throw unsupported("the build did not see localeCompare in use: call it by its name");
});
replaceMethod(String.prototype, "normalize", () => {
  throw unsupported('the build did not see normalize in use: spell out the form, such as "NFC", in one call');
});
