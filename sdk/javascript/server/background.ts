// Node's timers, and the work that a server leaves for after its answer.

import { lifetime } from "./process.ts";

/** How long a call waits for that work, such as a save that is put off briefly. */
const GRACE_MS = 2000;

const engine = { setTimeout, setInterval, clearTimeout, fetch };
const timeouts = new Set<Timer>();
const requests = new Set<Promise<unknown>>();

class Timer {
  due = 0;
  #id = 0;
  #isReferenced = true;
  readonly #start: () => number;

  constructor(repeats: boolean, callback: () => void, delay: number) {
    const fire = () => {
      timeouts.delete(this);
      try {
        callback();
      } catch (error) {
        // As under Node, this ends the server.
        console.error(error);
        lifetime.emit("exit", 1);
      }
    };
    this.#start = () => {
      this.due = performance.now() + delay;
      if (!repeats) timeouts.add(this);
      const { setInterval, setTimeout } = engine;
      return Number((repeats ? setInterval : setTimeout)(fire, delay));
    };
    this.#id = this.#start();
  }

  close(): this {
    const { clearTimeout } = engine;
    clearTimeout(this.#id);
    timeouts.delete(this);
    return this;
  }

  refresh(): this {
    this.close().#id = this.#start();
    return this;
  }

  hasRef(): boolean {
    return this.#isReferenced;
  }

  ref(): this {
    this.#isReferenced = true;
    return this;
  }

  unref(): this {
    this.#isReferenced = false;
    return this;
  }
}

function starter(repeats: boolean) {
  return (callback: (...values: unknown[]) => void, delay?: number, ...values: unknown[]) =>
    new Timer(repeats, () => callback(...values), Number(delay) || 0);
}

const clear = (timer: unknown) => void (timer instanceof Timer && timer.close());

function trackedFetch(input: RequestInfo | URL, init?: RequestInit): Promise<Response> {
  // Node decompresses whatever a request accepts, and the host does so for one that names no coding.
  const headers = new Headers(init?.headers ?? (input instanceof Request ? input.headers : undefined));
  headers.delete("accept-encoding");
  const response = engine.fetch(input, { ...init, headers });
  const settled: Promise<unknown> = response.catch(() => {}).then(() => requests.delete(settled));
  requests.add(settled);
  return response;
}

Object.assign(globalThis, {
  global: globalThis,
  fetch: trackedFetch,
  setTimeout: starter(false),
  setInterval: starter(true),
  clearTimeout: clear,
  clearInterval: clear,
});

/** Waits without counting as the server's own work. */
export function pause(milliseconds: number): Promise<void> {
  const { setTimeout } = engine;
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Waits for requests, and for timers that are due soon. */
export async function finishBackground(): Promise<void> {
  const deadline = performance.now() + GRACE_MS;
  for (;;) {
    await pause(0);
    const pending = [...timeouts].filter((timer) => timer.hasRef());
    const next = Math.min(...pending.map(({ due }) => due));
    if (requests.size > 0 && performance.now() < deadline) await Promise.all(requests);
    else if (next < deadline) await pause(Math.max(0, next - performance.now()));
    else return void (pending.length + requests.size > 0 && console.warn("work that the server put off was dropped"));
  }
}
