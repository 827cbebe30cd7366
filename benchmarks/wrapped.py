"""Unchanged servers on the official SDKs, as components and as processes. `scripts/benchmark` builds the components."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import replace

from contest import Scores, Spread, contest
from generator import ERAS, HANDSHAKE, Call
from home import WORK
from processes import Command
from rivals import NATIVE, PROGRAMS, PYTHON, TYPESCRIPT
from samples import NODE_NOTES
from stage import Stage

PROJECTS = WORK / "wrapped"


def both_ways(
    stage: Stage, project: str, grants: str, process: Command, eras: Sequence[str], call: Call
) -> dict[str, Spread]:
    components = {"notes": (PROJECTS / project / "component.wasm").read_bytes()}
    ours = stage.alone().serving(components, replace(call, tool=f"notes_{call.tool}"), grants=grants)
    native = stage.on_stdio(NATIVE, lambda _: process, call, eras=eras)
    return contest(ours + native, "us", 1, stage.quick)["us"]


def node_server(stage: Stage) -> dict[str, Spread]:
    """Its query answers with a variable."""
    word = uuid.uuid4().hex
    process = Command(["node", str(NODE_NOTES)], {"NODE_ENV": "production", "NOTES_TOKEN": word})
    grants = f'[env]\nNOTES_TOKEN = "{word}"\n'
    return both_ways(stage, "javascript", grants, process, [HANDSHAKE], Call("settings", {}, [word]))


def python_server(stage: Stage) -> dict[str, Spread]:
    """Its query answers with the titles in a file that it reads as it starts."""
    word, file = uuid.uuid4().hex, stage.folder / "notes/notes.json"
    file.parent.mkdir()
    file.write_text(json.dumps({word: "some text"}))
    # The project's copy of the source also has the record of the package's version, for which the server asks.
    env = {"NOTES_FILE": str(file), "PYTHONPATH": str(PROJECTS / "python/server")}
    process = Command([str(PROGRAMS / "python"), "-B", "-c", "from notes.server import main; main()"], env)
    grants = f'[[files]]\nhost = {json.dumps(str(file.parent))}\nguest = "/notes"\n'
    return both_ways(stage, "python", grants, process, ERAS, Call("titles", {}, [word]))


def wrapped(stage: Stage) -> Scores:
    """The microseconds of a call, as one figure for each SDK."""
    servers = {TYPESCRIPT: node_server, PYTHON: python_server}
    return {sdk: measure(stage) for sdk, measure in servers.items() if sdk in stage.peers}
