// Node's `setImmediate`.

Object.assign(globalThis, {
  setImmediate: (callback: (...values: unknown[]) => void, ...values: unknown[]) => setTimeout(callback, 0, ...values),
  clearImmediate: (timer: number) => clearTimeout(timer),
});
