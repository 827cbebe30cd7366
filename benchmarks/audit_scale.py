#!/usr/bin/env python3
"""Shows how start-up, memory and `audit list` change as real calls fill the audit log. Linux only."""

import json
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from generator import HELLO
from home import ROOT, TOOLCELL
from processes import peak_mib

SIZES = [1_000, 100_000, 1_000_000]
RUNS = 15
IN_FLIGHT = 32


def message(number: int, method: str, params: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode() + b"\n"


def serve(calls: int) -> float:
    """Starts a server, makes so many calls, and returns its peak resident memory in MiB."""
    with subprocess.Popen([TOOLCELL, "serve", "--stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        requests, answers = server.stdin, server.stdout
        assert requests and answers
        room = threading.Semaphore(IN_FLIGHT)

        def send() -> None:
            requests.write(message(0, "initialize", HELLO))
            for number in range(calls):
                room.acquire()
                requests.write(message(number + 1, "tools/call", {"name": "text_count", "arguments": {"text": "a"}}))
                requests.flush()

        threading.Thread(target=send, daemon=True).start()
        answers.readline()
        for _ in range(calls):
            assert b'"isError":false' in answers.readline()
            room.release()
        return peak_mib(server.pid)


def run(*arguments: str) -> bytes:
    return subprocess.run([TOOLCELL, *arguments], check=True, capture_output=True).stdout


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def main() -> None:
    subprocess.run([ROOT / "scripts/build-optimised"], check=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ["TOOLCELL_HOME"] = home
        run("init")
        print("| records | start, one call, exit | peak resident | `audit list` (last 100) | on disk |")
        print("|---|---|---|---|---|")
        for size in SIZES:
            serve(size - int(run("audit", "head").split(b":")[0]))
            start, listing = median_ms(lambda: serve(1)), median_ms(lambda: run("audit", "list"))
            disk = sum(path.stat().st_size for path in Path(home, "state").rglob("*") if path.is_file()) / 2**20
            print(f"| {size:,} | {start:.0f} ms | {serve(1):.0f} MiB | {listing:.0f} ms | {disk:.0f} MiB |", flush=True)
        print(run("audit", "verify").decode().split(";")[0])


if __name__ == "__main__":
    main()
