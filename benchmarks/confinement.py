"""What confinement adds to a server's start and to a call, in each tier. Linux only."""

import argparse
import json
import shutil
import statistics
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from generator import MODERN, Call, first_result_us, over_stdio
from home import ROOT, Home, scratch
from processes import Command
from samples import FILESYSTEM, SMALL_SERVER
from tables import digits, hardware, table

TIERS = {"namespaces": [], "Landlock": [sys.executable, str(ROOT / "tests/servers/without_namespaces.py")]}


def serving(folder: Path, tree: Path, words: list[str], machine: list[str], confined: bool) -> Command:
    """Toolcell with one upstream, which may write in `tree`."""
    home = Home(folder, {})
    grant = f"[[files]]\nhost = {json.dumps(str(tree))}\nwrite = true" if confined else "confined = false"
    # An action's two syncs would hide much of the difference.
    home.add_upstream("up", words, grant, "query")
    server = home.serve("stdio")
    return Command([*machine, *server.words], server.env)


def in_turns(trials: list[Callable[[], float]], rounds: int) -> list[float]:
    """The median milliseconds of each."""
    samples: list[list[float]] = [[] for _ in trials]
    for number in range(rounds):
        for index in sorted(range(len(trials)), reverse=bool(number % 2)):
            samples[index].append(trials[index]() / 1000)
    return [statistics.median(times) for times in samples]


def measure(folder: Path, machine: list[str], rounds: int) -> dict[str, list[float]]:
    tree = shutil.copytree(ROOT / "runtime", folder / "tree")
    node = shutil.which("node") or "node"
    read = Call("up_read_text_file", {"path": str(tree / "Cargo.toml")}, ["[package]"])
    small, filesystem = (
        [serving(folder, tree, words, machine, confined) for confined in (False, True)]
        for words in ([sys.executable, "-S", str(SMALL_SERVER)], [node, str(FILESYSTEM), str(tree)])
    )

    def starts(servers: list[Command], call: Call) -> list[float]:
        return in_turns([partial(first_result_us, server, MODERN, call) for server in servers], rounds)

    figures = {
        "start to first result, a small server": starts(small, Call("up_run", {"code": ""}, ["done"])),
        "start to first result, server-filesystem": starts(filesystem, read),
    }
    with ExitStack() as stack:
        loads = [stack.enter_context(over_stdio(server, MODERN)) for server in filesystem]

        def call_us(index: int, seconds: float = 0.2) -> float:
            return loads[index].run(read, seconds)["us"]

        for index in range(len(loads)):
            call_us(index, rounds / 10)
        figures["a call that reads a file"] = in_turns([partial(call_us, 0), partial(call_us, 1)], rounds)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark confinement", description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    rounds = parser.parse_args().rounds
    rows = []
    for tier, machine in TIERS.items():
        with scratch() as folder:
            for job, (plain, confined) in measure(folder, machine, rounds).items():
                rows.append(
                    [job, tier, digits(plain), digits(confined), f"{confined - plain:+.3g}", f"{confined / plain:.2f}"]
                )
    print(table(["job", "tier", "unconfined, ms", "confined, ms", "added, ms", "ratio"], rows))
    print(f"Medians of {rounds} rounds, in turns. {hardware()}.")


if __name__ == "__main__":
    main()
