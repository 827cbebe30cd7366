"""What serving a trivial tool costs: rates, round trips and starts."""

from dataclasses import replace
from functools import partial

from contest import OURS, Entrant, Scores, contest
from generator import ERAS, MODERN, echo, first_result_us, over_http
from home import ROOT, Home, guest, mimic
from processes import Command
from rivals import ACT, PYTHON, TYPESCRIPT, echo_server
from stage import Stage

IN_FLIGHT = 32
COMPONENTS = 50
QUERIES = f"{OURS}, queries"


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
    homes = {name: stage.home("measured", build=build) for name, build in stage.builds.items()}
    entrants = [
        entrant(name, home.serve("http"), MODERN, "measured_echo", home.bearer()) for name, home in homes.items()
    ]
    for peer in stage.peers:
        eras = [MODERN] if peer == ACT else ERAS
        entrants += [entrant(peer, echo_server(peer, "http", era), era, "echo", {}) for era in eras]
    return contest(entrants, "rate", 1.5, stage.quick)


def python_guest(stage: Stage) -> Scores:
    components = {"python": (ROOT / "benchmarks/python-guest/component.wasm").read_bytes()}
    builds = stage.serving(components, echo("python_echo"), IN_FLIGHT)
    sdk = replace(stage, peers=[peer for peer in stage.peers if peer == PYTHON])
    return contest(builds + sdk.echo_peers(IN_FLIGHT), "rate", 0.75, stage.quick)


def durable(stage: Stage) -> Scores:
    actions = stage.job(echo("measured_act"), str(stage.folder / "journal"), in_flight=IN_FLIGHT)
    queries = stage.alone(QUERIES).toolcell(echo("measured_echo"), IN_FLIGHT)
    return contest(actions + queries, "rate", 0.6, stage.quick)


def start(stage: Stage) -> Scores:
    def entrant(name: str, server: Command, era: str, tool: str) -> Entrant:
        return Entrant(name, era, lambda _: {"us": first_result_us(server, era, echo(tool))})

    others = {f"other-{number}": mimic([f"tool{number}"]) for number in range(COMPONENTS - 1)}
    components = others | {"measured": guest("measured")}
    homes = {name: Home(stage.folder, components, build=build) for name, build in stage.builds.items()}
    entrants = [
        entrant(name, home.serve("stdio"), era, "measured_echo") for name, home in homes.items() for era in ERAS
    ]
    entrants += [entrant(peer, echo_server(peer, "stdio", era), era, "echo") for peer in stage.peers for era in ERAS]
    return contest(entrants, "us", 0, stage.quick)
