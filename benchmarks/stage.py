"""Starts the servers of one measure, and enters them in its contest."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from contest import OURS, Entrant
from generator import ERAS, Call, echo, over_stdio
from home import THIS_BUILD, Build, Home, guest
from processes import Command
from rivals import NATIVE, TYPESCRIPT, echo_server, typescript


@dataclass
class Stage:
    """What one measure runs on."""

    stack: ExitStack
    folder: Path
    # Toolcell and any baseline, by the names under which they are entered.
    builds: dict[str, Build]
    peers: list[str]
    quick: bool

    def alone(self, name: str = OURS) -> "Stage":
        """Without the baseline."""
        return replace(self, builds={name: THIS_BUILD})

    def home(self, *guests: str, build: Build = THIS_BUILD) -> Home:
        return Home(self.folder, {name: guest(name) for name in guests}, build=build)

    def on_stdio(
        self, name: str, server: Callable[[str], Command], call: Call, in_flight: int = 1, eras: Sequence[str] = ERAS
    ) -> list[Entrant]:
        """A server for each era."""
        loads = [self.stack.enter_context(over_stdio(server(era), era)) for era in eras]
        for load in loads:
            load.once(call)
        warm_up = 2 if name in (TYPESCRIPT, NATIVE) else 0.5
        return [Entrant(name, load.era, partial(load.run, call, in_flight=in_flight), warm_up) for load in loads]

    def serving(self, components: dict[str, bytes], call: Call, in_flight: int = 1, grants: str = "") -> list[Entrant]:
        """Each build, with these components."""

        def server(build: Build, _era: str) -> Command:
            return Home(self.folder, components, grants, build).serve("stdio")

        entrants = []
        for name, build in self.builds.items():
            entrants += self.on_stdio(name, partial(server, build), call, in_flight)
        return entrants

    def toolcell(self, call: Call, in_flight: int = 1, grants: str = "") -> list[Entrant]:
        """Each build, with the guest that the call names."""
        capability = call.tool.partition("_")[0]
        return self.serving({capability: guest(capability)}, call, in_flight, grants)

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
