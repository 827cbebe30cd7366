"""What the comparison measures. Each measure starts its own servers, which end with it."""

import json
import math
import select
import shutil
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from client import Client, probe
from contest import OURS, Entrant, Scores, contest
from generator import (
    ERAS,
    MODERN,
    NONCE,
    Call,
    Figures,
    Load,
    echo,
    first_result_us,
    origin,
    over_http,
    over_stdio,
    sort_natively,
)
from home import ROOT, Home, guest, mimic
from processes import Command, Fault, address_of
from rivals import ACT, PYTHON, TYPESCRIPT, echo_server, typescript

IN_FLIGHT = 32
COMPONENTS = 50
SPINNERS = 8
SORTED = 1_000_000
QUERIES, NATIVE = f"{OURS}, queries", "native"


@dataclass
class Stage:
    """What one measure runs on."""

    stack: ExitStack
    folder: Path
    peers: list[str]
    quick: bool

    def home(self, *guests: str, grants: str = "") -> Home:
        return Home(self.folder, {name: guest(name) for name in guests}, grants)

    def on_stdio(self, name: str, server: Callable[[str], Command], call: Call, in_flight: int = 1) -> list[Entrant]:
        """A server for each era."""
        loads = [self.stack.enter_context(over_stdio(server(era), era)) for era in ERAS]
        for load in loads:
            load.once(call)
        warm_up = 2 if name == TYPESCRIPT else 0.5
        return [Entrant(name, load.era, partial(load.run, call, in_flight=in_flight), warm_up) for load in loads]

    def toolcell(self, call: Call, in_flight: int = 1, grants: str = "", name: str = OURS) -> list[Entrant]:
        capability = call.tool.partition("_")[0]
        return self.on_stdio(name, lambda _: self.home(capability, grants=grants).serve("stdio"), call, in_flight)

    def echo_peers(self, in_flight: int) -> list[Entrant]:
        entrants = []
        for peer in self.peers:
            entrants += self.on_stdio(peer, partial(echo_server, peer, "stdio"), echo("echo"), in_flight)
        return entrants

    def job(self, call: Call, *path: str, in_flight: int = 1, grants: str = "") -> list[Entrant]:
        """Toolcell, and the same job in the TypeScript server."""
        entrants, plain = self.toolcell(call, in_flight, grants), replace(call, tool=call.tool.partition("_")[2])
        if TYPESCRIPT in self.peers:
            entrants += self.on_stdio(
                TYPESCRIPT, lambda era: typescript("stdio", era, plain.tool, *path), plain, in_flight
            )
        return entrants


def stdio(stage: Stage) -> Scores:
    entrants = stage.toolcell(echo("measured_echo"), IN_FLIGHT) + stage.echo_peers(IN_FLIGHT)
    return contest(entrants, "rate", 1.5, stage.quick)


def round_trip(stage: Stage) -> Scores:
    return contest(stage.toolcell(echo("measured_echo")) + stage.echo_peers(1), "us", 1, stage.quick)


def http(stage: Stage) -> Scores:
    def entrant(name: str, server: Command, era: str, tool: str, headers: dict[str, str]) -> Entrant:
        load = stage.stack.enter_context(over_http(server, era, headers))
        # Node's compiler needs over ten seconds of this load to reach its speed.
        return Entrant(name, era, partial(load.run, echo(tool), in_flight=IN_FLIGHT), 12 if name == TYPESCRIPT else 1)

    # Toolcell, with default settings, and ACT give handshake-era clients a session, so only one era is stateless.
    home = stage.home("measured")
    entrants = [entrant(OURS, home.serve("http"), MODERN, "measured_echo", home.bearer())]
    for peer in stage.peers:
        eras = [MODERN] if peer == ACT else ERAS
        entrants += [entrant(peer, echo_server(peer, "http", era), era, "echo", {}) for era in eras]
    return contest(entrants, "rate", 1.5, stage.quick)


def python_guest(stage: Stage) -> Scores:
    components = {"python": (ROOT / "benchmarks/python-guest/component.wasm").read_bytes()}
    ours = stage.on_stdio(OURS, lambda _: Home(stage.folder, components).serve("stdio"), echo("python_echo"), IN_FLIGHT)
    sdk = replace(stage, peers=[peer for peer in stage.peers if peer == PYTHON])
    return contest(ours + sdk.echo_peers(IN_FLIGHT), "rate", 0.75, stage.quick)


def durable(stage: Stage) -> Scores:
    actions = stage.job(echo("measured_act"), str(stage.folder / "journal"), in_flight=IN_FLIGHT)
    return contest(actions + stage.toolcell(echo("measured_echo"), IN_FLIGHT, name=QUERIES), "rate", 0.6, stage.quick)


def start(stage: Stage) -> Scores:
    def entrant(name: str, server: Command, era: str, tool: str) -> Entrant:
        return Entrant(name, era, lambda _: {"us": first_result_us(server, era, echo(tool))})

    others = {f"other-{number}": mimic([f"tool{number}"]) for number in range(COMPONENTS - 1)}
    home = Home(stage.folder, others | {"measured": guest("measured")})
    entrants = [entrant(OURS, home.serve("stdio"), era, "measured_echo") for era in ERAS]
    entrants += [entrant(peer, echo_server(peer, "stdio", era), era, "echo") for peer in stage.peers for era in ERAS]
    return contest(entrants, "us", 0, stage.quick)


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


def search(stage: Stage) -> Scores:
    query, tree = "Semaphore", shutil.copytree(ROOT / "runtime/src", stage.folder / "tree")
    files = [path.read_text().split("\n") for path in tree.rglob("*") if path.is_file()]
    lines = {number for file in files for number, line in enumerate(file, 1) if query in line}
    expect = [f'"files_searched":{len(files)}', *(f'"line":{number},' for number in lines)]
    grants = f'[[files]]\nhost = {json.dumps(str(tree))}\nguest = "/data"\n'
    entrants = stage.job(Call("files_search", {"query": query}, expect), str(tree), grants=grants)
    return contest(entrants, "us", 0.4, stage.quick)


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


MEASURES = {
    measure.__name__.replace("_", "-"): measure
    for measure in (stdio, round_trip, http, python_guest, durable, start, spin, search, large, fetch, compute)
}
