"""A quick call's latency while other guests spin."""

import math
import select
import time
from contextlib import ExitStack
from functools import partial

from client import Client, probe
from contest import OURS, Entrant, Scores, contest
from generator import ERAS, Figures, Load, echo, over_stdio
from processes import Fault, address_of
from stage import Stage

SPINNERS = 8


def paced_p99_us(load: Load, seconds: float) -> float:
    """Calls are spaced out, since a burst of them in one lucky time slice would hide the slow ones."""
    until, times = time.monotonic() + seconds, []
    while time.monotonic() < until:
        times.append(load.once(echo("measured_echo")))
        time.sleep(0.001)
    return sorted(times)[math.ceil(len(times) * 0.99) - 1]


def idle_and_busy(load: Load, bearer: dict[str, str], seconds: float) -> Figures:
    idle, address = paced_p99_us(load, seconds / 2), address_of(load.pid)
    with ExitStack() as stack:
        spinners = [stack.enter_context(Client(address, bearer)) for _ in range(SPINNERS)]
        for spinner in spinners:
            spinner.send("/tool", probe("probe_query", "spin"))
        time.sleep(0.05)
        busy = paced_p99_us(load, seconds)
        if select.select([spinner.connection.sock for spinner in spinners], [], [], 0)[0]:
            raise Fault("a guest stopped spinning before the measurement ended")
    # Hanging up stops the guests.
    time.sleep(0.1)
    return {"idle": idle, "busy": busy, "added": busy - idle}


def spin(stage: Stage) -> Scores:
    entrants = []
    for era in ERAS:
        home = stage.home("measured", "probe")
        bearer = home.bearer()
        load = stage.stack.enter_context(over_stdio(home.serve("stdio", "http"), era))
        entrants.append(Entrant(OURS, era, partial(idle_and_busy, load, bearer), 0.2))
    return contest(entrants, "added", 0.8, stage.quick)
