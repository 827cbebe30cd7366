"""Measures Toolcell beside its peers, and prints tables in Markdown. Linux only."""

import argparse
import shutil
import sys
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path

from chart import chart
from contest import BASELINE, OURS
from home import THIS_BUILD, WORK, Build, scratch
from measures import MEASURES
from report import Results, report
from rivals import PEERS, versions
from stage import Stage
from tables import hardware


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        chosen = set(text.split(",")) - {"none"}
        if unknown := chosen - set(known):
            raise argparse.ArgumentTypeError(f"unknown name `{min(unknown)}`; choose from {', '.join(known)}")
        return [name for name in known if name in chosen]

    return parse


def program(text: str) -> Path:
    path = Path(text).absolute()
    if not shutil.which(path):
        raise argparse.ArgumentTypeError(f"`{text}` is not a program")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--only", type=some_of(MEASURES), default=list(MEASURES), help=f"of {','.join(MEASURES)}")
    parser.add_argument("--peers", type=some_of(PEERS), default=list(PEERS), help=f"of {','.join(PEERS)}; or none")
    parser.add_argument("--against", type=program, metavar="FILE", help="another toolcell binary, as one more rival")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the headline figures, as SVG")
    parser.add_argument("--quick", action="store_true", help="one short round, to see that everything runs")
    options = parser.parse_args()
    peers = [PEERS[name] for name in options.peers]
    builds = {OURS: THIS_BUILD}
    if options.against:
        builds[BASELINE] = Build(str(options.against), WORK / "baseline-cache")
    method = "One short round, which is no measurement" if options.quick else "Medians of five rounds (least to most)"
    programs = versions(peers, "search" in options.only, options.against)
    setting = f"{method}. {hardware()}.\n{'; '.join(programs)}."

    results: Results = {}
    for name in options.only:
        started = time.monotonic()
        with scratch() as folder, ExitStack() as stack:
            results[name] = MEASURES[name](Stage(stack, folder, builds, peers, options.quick))
        print(f"measured {name} in {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(report(results, peers, setting))
    if options.chart:
        options.chart.write_text(chart(results, peers), encoding="utf-8")


if __name__ == "__main__":
    main()
