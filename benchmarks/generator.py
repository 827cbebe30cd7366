"""Drives the load generator, whose source is in `load/`."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from home import ROOT
from processes import Command, Fault, address_of, resident_mib, running

LOAD = os.environ.get("BENCHMARK_LOAD", str(ROOT / "target/optimised/load"))
NONCE = "@NONCE@"
HANDSHAKE, MODERN = ERAS = ("2025-11-25", "2026-07-28")
CLIENT = {"name": "benchmark", "version": "0"}
HELLO = {"protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": CLIENT}
META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": CLIENT,
}

Figures = dict[str, float]


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, object]
    # Text that every reply must hold. The generator replaces NONCE, here and in the arguments.
    expect: list[str]

    def request(self, era: str) -> dict[str, object]:
        meta = {"_meta": META} if era == MODERN else {}
        return {"method": "tools/call", "params": {"name": self.tool, "arguments": self.arguments, **meta}}

    def headers(self, era: str) -> dict[str, str]:
        routing = {"mcp-method": "tools/call", "mcp-name": self.tool} if era == MODERN else {}
        return {"mcp-protocol-version": era, **routing}


def echo(tool: str, padding: str = "") -> Call:
    text = f"call {NONCE}.{padding}"
    return Call(tool, {"text": text}, [text])


def tell(process: subprocess.Popen[bytes], order: object) -> None:
    assert process.stdin
    process.stdin.write(json.dumps(order).encode() + b"\n")
    process.stdin.flush()


def hear(process: subprocess.Popen[bytes]) -> Any:
    assert process.stdout
    if not (line := process.stdout.readline()):
        raise Fault("a process ended before it answered")
    return json.loads(line)


@dataclass
class Load:
    """The generator, attached to the server `pid`."""

    generator: subprocess.Popen[bytes]
    pid: int
    era: str
    headers: dict[str, str] = field(default_factory=dict)

    def run(self, call: Call, seconds: float, in_flight: int = 1, calls: int | None = None) -> Figures:
        """Calls for so many seconds, or so many times. One wrong reply is a fault."""
        order = {"request": call.request(self.era), "expect": call.expect, "in_flight": in_flight, "calls": calls}
        tell(self.generator, order | {"seconds": seconds, "headers": self.headers | call.headers(self.era)})
        if calls is None:
            time.sleep(seconds * 0.9)
        resident = resident_mib(self.pid)
        done = hear(self.generator)
        if done["wrong"] or not done["calls"]:
            raise Fault(f"{done['wrong']} of {done['calls']} replies to {call.tool} were wrong: {done['first_wrong']}")
        return {"rate": done["calls"] / done["seconds"], "us": done["p50_us"], "resident": resident}

    def once(self, call: Call) -> float:
        """The microseconds that one call takes."""
        return self.run(call, 60, calls=1)["us"]


def launch(server: Command, era: str, *then: object) -> object:
    handshake = [
        {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": HELLO},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
    ]
    prelude = [*(handshake if era == HANDSHAKE else []), *then]
    return {"stdio": {"command": server.words, "env": server.env, "prelude": prelude}}


@contextmanager
def over_stdio(server: Command, era: str) -> Iterator[Load]:
    with running(Command([LOAD]), ends_with_input=True) as generator:
        tell(generator, launch(server, era))
        yield Load(generator, hear(generator)["pid"], era)


@contextmanager
def over_http(server: Command, era: str, headers: dict[str, str]) -> Iterator[Load]:
    with running(server) as process, running(Command([LOAD]), ends_with_input=True) as generator:
        tell(generator, {"http": {"address": address_of(process.pid), "path": "/mcp"}})
        hear(generator)
        yield Load(generator, process.pid, era, headers)


def first_result_us(server: Command, era: str, call: Call) -> float:
    """The time from starting a server on stdio to its answer to one call."""
    with running(Command([LOAD]), ends_with_input=True) as generator:
        tell(generator, launch(server, era, {"jsonrpc": "2.0", "id": 1, **call.request(era)}))
        started = hear(generator)
        reply = started["replies"][-1]
        failed = "result" not in reply or reply["result"].get("isError")
        if failed or not all(part in json.dumps(reply) for part in call.expect):
            raise Fault(f"the first reply to {call.tool} was wrong: {reply}")
        return float(started["seconds"]) * 1e6


@contextmanager
def origin() -> Iterator[str]:
    """The URL of a server that answers every GET with its path."""
    with running(Command([LOAD, "--origin"])) as process:
        yield f"http://{hear(process)['address']}"


def sort_natively(count: int) -> tuple[float, str]:
    """The microseconds that the guest's `sort` takes as native code, and its checksum."""
    done = json.loads(Command([LOAD, "--native", str(count)]).output())
    return done["seconds"] * 1e6, done["checksum"]
