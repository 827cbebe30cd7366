"""Shows how costs grow with tools, tokens, stored tasks and an argument's size. Exits with 1 if one grows too fast."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

from client import Client, probe
from generator import META, MODERN, Call, first_result_us, over_http, over_stdio
from home import Home, guest, mimic, scratch
from processes import Fault, address_of, peak_mib, resident_mib, running
from tables import digits, hardware, table

TOOLS_IN_A_CAPABILITY = 10
ARGUMENTS = {"100 KB": 100_000, "1 MB": 1_000_000, "10 MB": 10_000_000}
# Runs differ by a quarter, so only a ratio this far past its line fails.
MARGIN = 1.5
# Smaller growth is lost in the allocator's rounding.
LEAST_MIB = 1
CALL = Call("tools-0_tool0", {"text": "a"}, ['"tool0"'])
CALL_COST = "a call over HTTP with a token, µs"


@dataclass(frozen=True)
class Growth:
    title: str
    small: float
    large: float
    line: float

    def is_too_fast(self) -> bool:
        return self.large / self.small > self.line * MARGIN

    def cells(self) -> list[str]:
        ratio = self.large / self.small
        verdict = "**past it**" if self.is_too_fast() else "near it" if ratio > self.line else "within it"
        return [self.title, digits(self.small), digits(self.large), f"{ratio:.2f}", f"{self.line:g}: {verdict}"]


def with_tools(folder: Path, count: int, **others: bytes) -> Home:
    component = mimic([f"tool{number}" for number in range(TOOLS_IN_A_CAPABILITY)])
    return Home(folder, {f"tools-{number}": component for number in range(count // TOOLS_IN_A_CAPABILITY)} | others)


def fill(home: Home, bearer: dict[str, str], count: int) -> None:
    """Brings the home's tokens and ended tasks to `count` each."""
    with running(home.serve("http")) as server, ThreadPoolExecutor(8) as pool:
        address = address_of(server.pid)
        with Client(address, {}) as console:
            code = home.run("console").partition("#code=")[2]
            session = {"x-toolcell-session": console.ask("/console/api/sign-in", {"code": code})["session"]}

        def add_token(number: int) -> None:
            with Client(address, session) as console:
                console.ask("/console/api/tokens", {"account": f"account-{number}"})

        def add_task(_: int) -> None:
            with Client(address, bearer) as client:
                client.finish_task(probe("probe_job"), ttl_ms=3_600_000)

        list(pool.map(add_token, range(count - 1)))
        list(pool.map(add_task, range(count)))


def count_tools(client: Client) -> int:
    names: list[str] = []
    params: dict[str, object] = {"_meta": META}
    while True:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": params}
        page = client.ask("/mcp", request, {"mcp-protocol-version": MODERN, "mcp-method": "tools/list"})["result"]
        names += [tool["name"] for tool in page["tools"]]
        if not page.get("nextCursor"):
            return sum(name.startswith("tools-") for name in names)
        params["cursor"] = page["nextCursor"]


def count_tasks(client: Client) -> int:
    count, path = 0, "/tasks"
    while True:
        page = client.ask(path)
        count += len(page["tasks"])
        if not page.get("next_cursor"):
            return count
        path = f"/tasks?cursor={quote(page['next_cursor'])}"


def trials(stack: ExitStack, folder: Path, count: int, seconds: float) -> dict[str, Callable[[], float]]:
    """Ways to time a home with so many tools, tokens and tasks."""
    home = with_tools(folder, count, probe=guest("probe"))
    bearer = home.bearer()
    fill(home, bearer, count)
    twin = home.copy()
    load = stack.enter_context(over_http(home.serve("http"), MODERN, bearer))

    def listing_ms(listed: Callable[[Client], int]) -> float:
        with Client(address_of(load.pid), bearer) as client:
            started = time.perf_counter()
            if (found := listed(client)) != count:
                raise Fault(f"a list has {found} entries, not {count}")
            return (time.perf_counter() - started) * 1000

    return {
        CALL_COST: lambda: load.run(CALL, seconds)["us"],
        "start to first result, ms": lambda: first_result_us(twin.serve("stdio"), MODERN, CALL) / 1000,
        "`tools/list`, all pages, ms": lambda: listing_ms(count_tools),
        "`token list`, ms": lambda: listing_ms(lambda _: twin.run("token", "list", "--json").count('"account"')),
        "`GET /tasks`, all pages, ms": lambda: listing_ms(count_tasks),
    }


def by_count(folder: Path, few: int, many: int, rounds: int, seconds: float) -> list[Growth]:
    growths: list[Growth] = []
    with ExitStack() as stack:
        small, large = trials(stack, folder, few, seconds), trials(stack, folder, many, seconds)
        for title in small:
            # The first round only warms up.
            pairs = [(small[title](), large[title]()) for _ in range(rounds + 1)][1:]
            before, after = map(statistics.median, zip(*pairs, strict=True))
            growths.append(Growth(title, before, after, 1 if title == CALL_COST else many / few))
    return growths


def argument_cost(home: Home, size: int, rounds: int) -> tuple[float, float]:
    """The milliseconds of a call, and the MiB by which such calls raise a new server's peak."""
    call = Call(CALL.tool, {"text": "some text " * (size // 10)}, CALL.expect)
    with over_stdio(home.serve("stdio"), MODERN) as load:
        load.run(CALL, 60, calls=10)
        # This forgets the peak of starting.
        Path(f"/proc/{load.pid}/clear_refs").write_text("5")
        before = resident_mib(load.pid)
        return load.run(call, 60, calls=2 * rounds + 1)["us"] / 1000, max(LEAST_MIB, peak_mib(load.pid) - before)


def by_size(folder: Path, rounds: int) -> list[Growth]:
    home = with_tools(folder, TOOLS_IN_A_CAPABILITY)
    costs = {name: argument_cost(home, size, rounds) for name, size in ARGUMENTS.items()}
    return [
        Growth(f"{small} to {large}: {title}", costs[small][index], costs[large][index], 10)
        for index, title in enumerate(["time, ms", f"added peak memory, MiB (at least {LEAST_MIB})"])
        for small, large in pairwise(ARGUMENTS)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark scale", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100 of each and one round, to see that everything runs")
    few, (many, rounds, seconds) = 10, (100, 1, 0.1) if parser.parse_args().quick else (1_000, 7, 0.3)
    with scratch() as folder:
        counts, sizes = by_count(folder, few, many, rounds, seconds), by_size(folder, rounds)
    print(table(["tools, tokens and tasks", f"{few}", f"{many:,}", "ratio", "line"], map(Growth.cells, counts)))
    print(table(["argument", "smaller", "larger", "ratio", "line"], map(Growth.cells, sizes)))
    print(f"Medians. The tools come {TOOLS_IN_A_CAPABILITY} to a capability, beside one that makes the tasks.")
    print(f"{hardware()}.")
    sys.exit(any(growth.is_too_fast() for growth in counts + sizes))


if __name__ == "__main__":
    main()
