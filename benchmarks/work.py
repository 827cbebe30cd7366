"""Calls that do some work: a large argument, a request, and computing."""

import statistics

from contest import Entrant, Scores, contest
from generator import NONCE, Call, echo, origin, sort_natively
from rivals import NATIVE
from stage import Stage

SORTED = 1_000_000


def large(stage: Stage) -> Scores:
    return contest(stage.job(echo("measured_echo", "some text " * 100_000)), "us", 0.4, stage.quick)


def fetch(stage: Stage) -> Scores:
    url = stage.stack.enter_context(origin())
    call = Call("jobs_fetch", {"url": f"{url}/{NONCE}/page"}, [f'"/{NONCE}/page"'])
    return contest(stage.job(call, grants=f'[[network]]\nurl = "{url}/"\n'), "us", 0.4, stage.quick)


def compute(stage: Stage) -> Scores:
    call = Call("jobs_sort", {"count": SORTED}, [f'"{sort_natively(SORTED)[1]}"'])
    native = Entrant(NATIVE, "", lambda _: {"us": statistics.median(sort_natively(SORTED)[0] for _ in range(3))})
    return contest([*stage.toolcell(call), native], "us", 0.2, stage.quick)
