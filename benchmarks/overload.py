"""Sends ten times the concurrency limit of slow calls at once."""

import selectors
import statistics
import time
from contextlib import ExitStack

from client import Client, probe
from tables import digits

# The default of `total_concurrency`.
LIMIT = 128
CALLS = 10 * LIMIT
SLEEP_MS = 1_000
# A refusal that takes as long as a call is not quick.
SLOWEST_REFUSAL_MS = SLEEP_MS
PATIENCE = 30


def burst(address: str, bearers: list[dict[str, str]]) -> dict[int, list[float]]:
    """For each status, the milliseconds that its answers took. A call that hangs is left out."""
    answers: dict[int, list[float]] = {}
    with ExitStack() as stack, selectors.DefaultSelector() as waiting:

        def collect(timeout: float) -> None:
            for key, _ in waiting.select(timeout):
                client, sent = waiting.unregister(key.fileobj).data
                answers.setdefault(client.receive()[0], []).append((time.monotonic() - sent) * 1000)

        clients = [stack.enter_context(Client(address, bearers[number % len(bearers)])) for number in range(CALLS)]
        for client in clients:
            client.send("/tool", probe("probe_query", {"sleep": SLEEP_MS}))
            waiting.register(client.connection.sock, selectors.EVENT_READ, (client, time.monotonic()))
            collect(0)
        deadline = time.monotonic() + PATIENCE
        while waiting.get_map() and time.monotonic() < deadline:
            collect(1)
    return answers


def withstands_overload(address: str, bearers: list[dict[str, str]]) -> bool:
    """Prints what happened. It needs two accounts, since one may not hold every slot."""
    answers = burst(address, bearers)
    unanswered = CALLS - sum(map(len, answers.values()))
    served, refused = answers.pop(200, []), answers.pop(503, [])
    print(f"Of {CALLS:,} calls at once that sleep {SLEEP_MS:,} ms, against a limit of {LIMIT}:")
    for outcome, times in [("served", served), ("refused", refused), *((f"got {s}", t) for s, t in answers.items())]:
        spread = f", in {digits(statistics.median(times))} ms (at most {digits(max(times))})" if times else ""
        print(f"- {len(times):,} {outcome}{spread}")
    print(f"- {unanswered:,} unanswered after {PATIENCE} s")
    with Client(address, bearers[0]) as client:
        started = time.monotonic()
        client.ask("/tool", probe("probe_query"))
        print(f"The next call was served in {digits((time.monotonic() - started) * 1000)} ms.")
    return bool(served and refused) and max(refused) < SLOWEST_REFUSAL_MS and not unanswered and not answers
