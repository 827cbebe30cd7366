// `node:timers/promises`.

export function setTimeout<T>(delay?: number, value?: T, { signal }: { signal?: AbortSignal } = {}): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => {
      clearTimeout(timer);
      const error = new Error("The operation was aborted", { cause: signal?.reason });
      reject(Object.assign(error, { name: "AbortError", code: "ABORT_ERR" }));
    };
    const timer = globalThis.setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value as T);
    }, delay);
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort);
  });
}

export const setImmediate = <T>(value?: T): Promise<T> => setTimeout(0, value);
