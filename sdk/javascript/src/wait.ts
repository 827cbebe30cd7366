// Waiting on the host without stopping the engine's event loop, which cannot watch our pollables.

import { subscribeDuration } from "wasi:clocks/monotonic-clock@0.2.10";
import { type Pollable, poll } from "wasi:io/poll@0.2.10";
import { drop, using } from "./resources.ts";

/** The longest that a timer is held up while a request waits. Each turn costs a little fuel. */
const TURN_NANOSECONDS = 10_000_000n;

const waiting = new Map<Pollable, () => void>();
let scheduled = false;

/** Resolves once the pollable is ready, or rejects when the signal aborts. Either way it drops the pollable. */
export async function wait(pollable: Pollable, signal: AbortSignal | undefined): Promise<void> {
  let wake = () => {};
  try {
    if (!signal?.aborted && !pollable.ready()) {
      await new Promise<void>((resolve) => {
        wake = () => resolve();
        waiting.set(pollable, wake);
        signal?.addEventListener("abort", wake);
        schedule();
      });
    }
    signal?.throwIfAborted();
  } finally {
    signal?.removeEventListener("abort", wake);
    waiting.delete(pollable);
    drop(pollable);
  }
}

function schedule(): void {
  if (scheduled || waiting.size === 0) return;
  scheduled = true;
  setTimeout(turn, 0);
}

function turn(): void {
  const pollables = [...waiting.keys()];
  if (pollables.length > 0) {
    for (const index of using(subscribeDuration(TURN_NANOSECONDS), (timer) => poll([...pollables, timer]))) {
      const ready = pollables[index];
      if (!ready) continue;
      waiting.get(ready)?.();
      waiting.delete(ready);
    }
  }
  scheduled = false;
  schedule();
}
