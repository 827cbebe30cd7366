"""Keeps one server under mixed load, then overloads it. Exits with 1 unless it stays flat and sheds the excess."""

import argparse
import itertools
import resource
import statistics
import sys
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass

from home import scratch
from overload import PATIENCE, withstands_overload
from processes import Fault, address_of, descriptors, processor_seconds, resident_mib, running, status
from tables import hardware, table
from traffic import Errand, http_errands, soak_home, stdio_errands

ORDINARY_FOR_EACH_ROUGH = 10
# Between errands, so that the load takes a small part of one core.
PAUSE = 0.01
SAMPLE_SECONDS = 0.25
WARM_UP_SHARE = 0.1
# How far each gauge's median may rise. Calls that are in flight, and the allocator, move them this much.
SLACK = {"resident MiB": 4, "anonymous MiB": 4, "threads": 2, "descriptors": 4}

Sample = dict[str, float]


@dataclass
class Caller:
    ordinary: list[Errand]
    rough: list[Errand]
    pause: float
    done: int = 0

    def work(self, stop: threading.Event) -> None:
        """Goes through all of its errands at least once."""
        ordinary = itertools.cycle(self.ordinary)
        for number, rough in enumerate(itertools.cycle(self.rough), 1):
            for errand in [*itertools.islice(ordinary, ORDINARY_FOR_EACH_ROUGH), rough]:
                errand()
                self.done += 1
                stop.wait(self.pause)
            if stop.is_set() and number >= len(self.rough):
                return


def sample(pid: int) -> Sample:
    # The kernel takes back pages of mapped files as it likes, which could hide a leak in the resident figure.
    gauges = [resident_mib(pid), status(pid, "RssAnon") / 1024, status(pid, "Threads"), len(descriptors(pid))]
    return dict(zip(SLACK, gauges, strict=True))


def medians(samples: list[Sample]) -> Sample:
    return {gauge: statistics.median(sample[gauge] for sample in samples) for gauge in SLACK}


def watch(pid: int, callers: list[Caller], pool: ThreadPoolExecutor, seconds: float) -> list[Sample]:
    """Samples the server while the callers work, and prints the medians of each minute."""
    samples: list[Sample] = []
    stop, started = threading.Event(), time.monotonic()
    work = [pool.submit(caller.work, stop) for caller in callers]
    print(f"| minute | errands so far | {' | '.join(SLACK)} |\n{'|---' * (len(SLACK) + 2)}|", flush=True)
    try:
        for minute, begins in enumerate(itertools.takewhile(lambda at: at < seconds, itertools.count(0, 60)), 1):
            first = len(samples)
            while len(samples) == first or time.monotonic() - started < min(begins + 60, seconds):
                for failed in wait(work, SAMPLE_SECONDS, FIRST_EXCEPTION).done:
                    failed.result()
                samples.append(sample(pid))
            figures = " | ".join(f"{median:.0f}" for median in medians(samples[first:]).values())
            print(f"| {minute} | {sum(caller.done for caller in callers):,} | {figures} |", flush=True)
    finally:
        stop.set()
    ended, hanging = wait(work, PATIENCE)
    if hanging:
        raise Fault("a call was never answered")
    for caller in ended:
        caller.result()
    return samples


def is_flat(samples: list[Sample]) -> bool:
    warm = samples[int(len(samples) * WARM_UP_SHARE) :]
    third = max(1, len(warm) // 3)
    first, last = medians(warm[:third]), medians(warm[-third:])
    flat = {gauge: last[gauge] - first[gauge] <= slack for gauge, slack in SLACK.items()}
    rows = (
        [gauge, f"{first[gauge]:.1f}", f"{last[gauge]:.1f}", f"{slack}: {'flat' if flat[gauge] else '**grows**'}"]
        for gauge, slack in SLACK.items()
    )
    print(f"\n{table(['after warm-up', 'first third', 'last third', 'may rise by'], rows)}")
    return all(flat.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="how long the mixed load lasts (default: 10)")
    parser.add_argument("--no-pause", action="store_true", help="the callers do not rest between errands")
    parser.add_argument("--quick", action="store_true", help="a second of it, to see that everything runs")
    options = parser.parse_args()
    # The overload needs more connections than the usual soft limit allows.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    # The server ends before the pool does, which frees any caller that still waits for it.
    with scratch() as folder, ThreadPoolExecutor(3) as pool, ExitStack() as stack:
        home = soak_home(folder)
        bearers = [home.bearer("local"), home.bearer("other")]
        server = stack.enter_context(running(home.serve("stdio", "http")))
        address, started = address_of(server.pid), time.monotonic()
        errands = [stdio_errands(server), *(stack.enter_context(http_errands(address, bearer)) for bearer in bearers)]
        seconds = 1 if options.quick else options.minutes * 60
        callers = [Caller(*pair, pause=0 if options.no_pause else PAUSE) for pair in errands]
        samples = watch(server.pid, callers, pool, seconds)
        share = processor_seconds(server.pid) / (time.monotonic() - started)
        flat = is_flat(samples) or options.quick
        print(f"The server used {share:.0%} of a core. {hardware()}.\n")
        withstood = withstands_overload(address, bearers)
    sys.exit(not (flat and withstood))


if __name__ == "__main__":
    main()
