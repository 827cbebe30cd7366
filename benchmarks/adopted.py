"""Six servers that `adopt` has moved behind Toolcell, beside the same six as a client would start them."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from subprocess import Popen

from contest import OURS, Entrant, Scores, contest
from generator import ERAS, HANDSHAKE, MODERN, Call, Figures
from home import Home
from processes import Command, Fault, context_switches, family, proportional_mib, running
from rivals import PROGRAMS
from samples import EVERYTHING, FILESYSTEM, NODE_NOTES, PACKAGES, SERVERS
from session import Session
from stage import Stage

DIRECT = "started directly"


@dataclass(frozen=True)
class Server:
    """A process that the client starts, and calls that show that all behind it works."""

    command: Command
    calls: list[Call]
    era: str = HANDSHAKE


def six_servers(folder: Path) -> dict[str, Server]:
    def node(script: Path, *arguments: str, **env: str) -> Command:
        return Command(["node", str(script), *arguments], env)

    note = folder / "notes/note.txt"
    note.parent.mkdir()
    note.write_text("some text")
    read = Call("read_text_file", {"path": str(note)}, ["some text"])
    divide = Call("divide", {"a": 1, "b": 8}, ["0.125"])
    python = Command([str(PROGRAMS / "python"), str(SERVERS / "official.py"), "stdio"])
    # This tells `adopt` where the libraries of a script in the checkout are.
    script = partial(node, NODE_PATH=f"{PACKAGES}:{SERVERS}")
    return {
        "filesystem": Server(node(FILESYSTEM, str(note.parent)), [read]),
        "everything": Server(node(EVERYTHING, "stdio"), [Call("echo", {"message": "some text"}, ["some text"])]),
        "python": Server(python, [divide]),
        "modern": Server(script(SERVERS / "modern.mjs", "stdio"), [divide], MODERN),
        "chatty": Server(script(SERVERS / "chatty.mjs"), [Call("work", {}, ["done"])]),
        "notes": Server(script(NODE_NOTES, NOTES_TOKEN="none"), [Call("settings", {}, ["Hello"])]),
    }


def adopt(folder: Path, servers: dict[str, Server]) -> Command:
    """Toolcell, once it has taken the servers from the file of a user who exists only in `folder`."""
    home, user = Home(folder, {}), folder / "user"
    user.mkdir()
    entries = {
        name: {"command": server.command.words[0], "args": server.command.words[1:], "env": server.command.env}
        for name, server in servers.items()
    }
    (user / "client.json").write_text(json.dumps({"mcpServers": entries}))
    command = home.command("adopt", "claude-desktop", "--file", str(user / "client.json"), "--yes")
    replace(command, env=command.env | {"HOME": str(user), "XDG_CONFIG_HOME": str(user)}).output()
    if left := set(servers) & set(json.loads((user / "client.json").read_text())["mcpServers"]):
        raise Fault(f"`adopt` did not take {', '.join(sorted(left))}")
    return home.serve("stdio")


def connect(stack: ExitStack, servers: list[Server]) -> list[tuple[Session, set[str]]]:
    """Starts them all at once, and lists the tools of each."""

    def meet(process: Popen[bytes], server: Server) -> tuple[Session, set[str]]:
        session = Session(process, server.era)
        return session, session.tools()

    pool = stack.enter_context(ThreadPoolExecutor(len(servers)))
    processes = [stack.enter_context(running(server.command, ends_with_input=True)) for server in servers]
    return list(pool.map(meet, processes, servers))


def memory_mib(pids: list[int]) -> float:
    return sum(proportional_mib(member) for pid in pids for member in family(pid))


def wake_ups(pids: list[int], seconds: float) -> float:
    """In a second, over all threads."""

    def counts() -> dict[int, int]:
        return {thread: count for pid in pids for thread, count in context_switches(pid).items()}

    before = counts()
    time.sleep(seconds)
    return sum(count - before.get(thread, 0) for thread, count in counts().items()) / seconds


def trial(servers: list[Server], tools: list[set[str]], seconds: float) -> Figures:
    """Only one side runs at a time, or the two would share the pages of Node and Python."""
    with ExitStack() as stack:
        started = time.perf_counter()
        met = connect(stack, servers)
        figures = {"us": (time.perf_counter() - started) * 1e6}
        if missing := [name for (_, listed), due in zip(met, tools, strict=True) for name in due - listed]:
            raise Fault(f"these tools were not listed: {missing}")
        pids = [session.server.pid for session, _ in met]
        time.sleep(seconds / 2)
        figures |= {"wake-ups": wake_ups(pids, seconds / 2), "unused": memory_mib(pids)}
        for (session, _), server in zip(met, servers, strict=True):
            for call in server.calls:
                session.call(call)
        time.sleep(seconds)
        return figures | {"used": memory_mib(pids)}


def adopted(stage: Stage) -> Scores:
    servers = six_servers(stage.folder)
    direct, toolcell = list(servers.values()), adopt(stage.folder, servers)
    with ExitStack() as stack:
        tools = [listed for _, listed in connect(stack, direct)]
    served = {f"{name}_{tool}" for name, listed in zip(servers, tools, strict=True) for tool in listed}
    calls = [replace(call, tool=f"{name}_{call.tool}") for name, server in servers.items() for call in server.calls]
    ours = [Entrant(OURS, era, partial(trial, [Server(toolcell, calls, era)], [served])) for era in ERAS]
    return contest([*ours, Entrant(DIRECT, "", partial(trial, direct, tools))], "us", 4, stage.quick)
