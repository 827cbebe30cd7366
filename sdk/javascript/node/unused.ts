// A module that the project lists as unused. It can be imported, and calling any part of it is an error.

import { unsupported } from "../src/failure.ts";

export function unused(name: string): unknown {
  // Not an arrow function, so that a class can extend it.
  function refuse(): never {
    throw unsupported(`${name} is listed under "unused" in package.json, but it was used`);
  }
  // The bundler's copy of a module keeps its prototype, so the members come from there.
  const members = new Proxy(Function.prototype, {
    get: (_, key) => (typeof key === "symbol" || key === "then" || key === "__esModule" ? undefined : unused(name)),
  });
  return Object.setPrototypeOf(refuse, members);
}
