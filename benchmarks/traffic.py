"""The soak's mixed load. Every answer is checked, so that a misbehaving guest is known to have misbehaved."""

import itertools
import json
import re
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from client import Client, probe
from generator import HANDSHAKE, HELLO, MODERN, Call, hear, tell
from home import Home, guest
from overload import LIMIT
from processes import Fault
from samples import SMALL_SERVER

Errand = Callable[[], object]

# Calls, each with the error codes that may end it. None stands for success.
CALLS: list[tuple[dict[str, object], set[str | None]]] = [
    (probe("probe_query", {"read": "/data/file"}), {None}),
    (probe("probe_action", {"set": ["key", "value"]}), {None, "conflict"}),
    (probe("probe_action", {"write": ["/data/written", 10_000]}), {None}),
    (probe("probe_query", {"sleep": 20}), {None}),
    (probe("probe_query", {"print": ["flood " * 100, 2_000]}), {None}),
    (probe("probe_query", {"repeat": 5 << 20}), {"output_too_large"}),
    (probe("probe_query", {"allocate": 16}, {"allocate": 256}), {"memory_exceeded"}),
    (probe("probe_query", "recurse"), {"crashed"}),
    (probe("probe_query", {"panic": "on request"}), {"crashed"}),
    (probe("probe_query", {"hold_open": "/data/file"}), {"tool_error", "crashed"}),
    (probe("probe_query", {"read": "/not-granted"}), {"tool_error"}),
    (probe("tight_query", "spin"), {"fuel_exhausted", "timeout"}),
    (probe("tight_query", {"sleep": 60_000}), {"timeout"}),
    ({"name": "probe_echo", "arguments": {"text": 1}}, {"invalid_input"}),
]
# A confined server, the Python that it is to run, and what its answer must match.
CONFINED = [
    ("reader", "result = open(os.environ['GRANTED']).read()", '"result": "some text"'),
    ("writer", "with open(os.environ['GRANTED'], 'r+') as file: result = file.write('some text')", '"result": 9'),
    ("reader", "open(os.environ['CANARY'])", '"error": "(Permission|FileNotFound)Error'),
    ("writer", "open(os.environ['CANARY'], 'r+')", '"error": "(Permission|FileNotFound)Error'),
    ("reader", "open(os.environ['GRANTED'], 'r+')", '"error": "(PermissionError|OSError.*Read-only)'),
]


def add_confined(home: Home, folder: Path) -> None:
    """Two servers that are granted one file's folder, and not the canary beside that."""
    granted, canary = folder / "confined/file", folder / "canary"
    granted.parent.mkdir()
    granted.write_text("some text")
    canary.write_text("not granted")
    env = f"env = {{ GRANTED = {json.dumps(str(granted))}, CANARY = {json.dumps(str(canary))} }}\n"
    files = f"[[files]]\nhost = {json.dumps(str(granted.parent))}\n"
    words = [sys.executable, "-S", str(SMALL_SERVER)]
    home.add_upstream("reader", words, env + files, "query")
    home.add_upstream("writer", words, f"{env}{files}write = true", "action")


def soak_home(folder: Path) -> Home:
    home, data = Home(folder, {"probe": guest("probe"), "tight": guest("probe")}), folder / "data"
    data.mkdir()
    (data / "file").write_text("some text")
    files = f'[[files]]\nhost = {json.dumps(str(data))}\nguest = "/data"\nwrite = true\n'
    home.add_to_policy("probe", f"{files}[keyvalue]\n[limits]\nconcurrency = {LIMIT}\n")
    home.add_to_policy("tight", '[limits]\nfuel = 50_000_000\ntimeout = "100ms"\n')
    add_confined(home, folder)
    return home


def check(holds: bool, request: object, answer: object) -> None:
    if not holds:
        raise Fault(f"{str(request)[:300]} was answered with {str(answer)[:300]}")


def confined_errands(call: Callable[[object], object]) -> list[Errand]:
    def run(server: str, code: str, pattern: str) -> None:
        answer = call({"name": f"{server}_run", "arguments": {"code": code}})
        check(bool(re.search(pattern, json.dumps(answer))), code, answer)

    return [partial(run, *case) for case in CONFINED]


def message(method: str, params: object, number: int = 1) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def stdio_errands(server: subprocess.Popen[bytes]) -> tuple[list[Errand], list[Errand]]:
    """Ordinary errands and rough ones, for one thread."""
    numbers = itertools.count()

    def ask(method: str, params: object) -> Any:
        tell(server, message(method, params, number := next(numbers)))
        while (answer := hear(server)).get("id") != number:
            pass
        check("result" in answer, params, answer)
        return answer["result"]

    def call(body: dict[str, object], codes: set[str | None]) -> None:
        result = ask("tools/call", body)
        check((result["_meta"]["toolcell/error"]["code"] if result.get("isError") else None) in codes, body, result)

    def cancel() -> None:
        tell(server, message("tools/call", probe("probe_query", {"sleep": 20_000}), number := next(numbers)))
        time.sleep(0.01)
        tell(server, {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": number}})

    def echo() -> None:
        text = uuid.uuid4().hex
        result = ask("tools/call", {"name": "probe_echo", "arguments": {"text": text}})
        check(result["content"][0]["text"] == text, text, result)

    def act_once() -> None:
        call(probe("probe_action") | {"_meta": {"toolcell/requestId": uuid.uuid4().hex}}, {None})

    ask("initialize", HELLO)
    tell(server, {"jsonrpc": "2.0", "method": "notifications/initialized"})
    calls: list[Errand] = [*(partial(call, *case) for case in CALLS), *confined_errands(partial(ask, "tools/call"))]
    return [echo], [*calls, cancel, act_once, partial(ask, "tools/list", {})]


@contextmanager
def http_errands(address: str, bearer: dict[str, str]) -> Iterator[tuple[list[Errand], list[Errand]]]:
    """Ordinary errands and rough ones, for one thread."""

    def call(body: dict[str, object], codes: set[str | None]) -> None:
        client.send("/tool", body)
        answer = client.receive()[1]
        check(answer.get("error", {}).get("code") in codes, body, answer)

    def echo(caller: Client, era: str) -> None:
        text = uuid.uuid4().hex
        call = Call("probe_echo", {"text": text}, [])
        answer = caller.ask("/mcp", {"jsonrpc": "2.0", "id": 1, **call.request(era)}, call.headers(era))
        check(answer["result"]["content"][0]["text"] == text, text, answer)

    def act_twice() -> None:
        key = {"idempotency-key": uuid.uuid4().hex}
        first, second = (client.ask("/tool", probe("probe_action", "random"), key) for _ in range(2))
        check(first == second, key, second)

    def session() -> None:
        with Client(address, bearer) as caller:
            caller.ask("/mcp", message("initialize", HELLO))
            caller.ask("/mcp", {"jsonrpc": "2.0", "method": "notifications/initialized"}, status=202)
            echo(caller, HANDSHAKE)
            caller.connection.request("DELETE", "/mcp", headers=caller.headers)
            status, answer = caller.receive()
            check(status < 300, "the end of a session", answer)

    def refused(body: object, headers: dict[str, str], status: int) -> None:
        with Client(address, headers) as caller:
            caller.ask("/tool", body, status=status)

    def hang_up() -> None:
        with Client(address, bearer) as caller:
            caller.send("/tool", probe("probe_query", "spin"))
            time.sleep(0.01)

    def half_a_request() -> None:
        with socket.create_connection((client.connection.host, client.connection.port)) as connection:
            connection.sendall(f"POST /tool HTTP/1.1\r\nhost: {address}\r\ncontent-length: 100\r\n\r\n{{".encode())

    with Client(address, bearer) as client:
        rough: list[Errand] = [
            *(partial(call, *case) for case in CALLS),
            *confined_errands(partial(client.ask, "/tool")),
            *(partial(client.ask, path) for path in ("/tools", "/tasks", "/health")),
            partial(client.finish_task, probe("probe_job", {"progress": [2, 5]}), ttl_ms=1_000),
            partial(refused, "not a call", bearer, 400),
            lambda: refused(probe("probe_query"), {"authorization": f"Bearer {uuid.uuid4().hex}"}, 401),
            act_twice,
            session,
            hang_up,
            half_a_request,
        ]
        yield [partial(echo, client, MODERN), partial(call, probe("probe_action"), {None})], rough
