// What a server's arguments and source show that it will need.

import { statSync } from "node:fs";
import { posix } from "node:path";

const SECRET_NAME = /(^|[_-])(api_?key|key|token|secret|passw(or)?d|credentials?|pat)$/i;
const PASSWORD_IN_URL = /:\/\/[^/@\s]*:[^/@\s]+@/;
const VARIABLE = /\benv(?:\.([A-Z][A-Z\d_]*)\b|\[["']([A-Z][A-Z\d_]*)["']\])|\{([^{}]*)\}\s*=\s*process\.env\b/g;

/**
 * Arguments are built into the component, so one that looks like a secret becomes `${NAME}`, listed in `moved`.
 * @param {string[]} typed
 */
export function readArguments(typed) {
  /** @type {string[]} */
  const moved = [];
  /** @type {string[]} */
  const folders = [];
  const args = typed.map((argument, index) => {
    const [, prefix = "", value = ""] = /^(--?[\w-]+=)?([^]*)$/.exec(argument) ?? [];
    const flag = prefix || (!value.startsWith("-") && /^--?[\w-]+$/.exec(typed[index - 1] ?? "")?.[0]) || "";
    const name = flag
      .replace(/^-+|=$/g, "")
      .replace(/([a-z])([A-Z])/g, "$1_$2")
      .replaceAll("-", "_")
      .toUpperCase();
    const references = Array.from(value.matchAll(/\$\{(\w+)\}/g), ([, variable = ""]) => variable);
    if (references.length === 0 && (SECRET_NAME.test(name) || PASSWORD_IN_URL.test(value))) {
      moved.push(name || `ARGUMENT_${index + 1}`);
      return `${prefix}\${${moved.at(-1)}}`;
    }
    if (value.startsWith("/") && references.length === 0) {
      folders.push(statSync(value, { throwIfNoEntry: false })?.isFile() ? posix.dirname(value) : value);
    }
    return argument;
  });
  return { args, folders: [...new Set(folders)], moved };
}

/** The variables that a source reads by name. @param {string} source */
export function readVariables(source) {
  const found = [...source.matchAll(VARIABLE)].flatMap(([, dotted, quoted, pattern = ""]) => {
    return dotted ?? quoted ?? pattern.match(/(?<=(^|,)\s*)[A-Z][A-Z\d_]*\b/g) ?? [];
  });
  const names = [...new Set(found)].sort();
  return {
    secret: names.filter((name) => SECRET_NAME.test(name)),
    plain: names.filter((name) => !SECRET_NAME.test(name)),
  };
}
