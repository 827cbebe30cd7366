// The host's resources and errors, as the bindings hand them over. The bindings live in a realm
// of their own, so `instanceof` fails on their errors, arrays and bytes: copy what a tool will see.

const DISPOSE = (Symbol as unknown as { dispose: symbol }).dispose;

/** Gives a resource back. A call may hold only so many, and cannot wait for the garbage collector. */
export function drop(resource: object): void {
  (resource as Record<symbol, () => void>)[DISPOSE]?.();
}

/** Uses a resource, then gives it back. */
export function using<R extends object, T>(resource: R, use: (resource: R) => T): T {
  try {
    return use(resource);
  } finally {
    drop(resource);
  }
}

/** The WIT error in what an import threw. Anything else is thrown on. */
export function payloadOf<T = { tag: string }>(thrown: unknown): T {
  if (typeof thrown === "object" && thrown !== null && "payload" in thrown) return thrown.payload as T;
  throw thrown;
}
