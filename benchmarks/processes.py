"""Starts servers, and reads what they use from /proc."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

TCP_LISTEN = "0A"


class Fault(Exception):
    """Something failed or answered wrongly, so there is no figure to give."""


@dataclass(frozen=True)
class Command:
    words: list[str]
    env: dict[str, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        """The caller's own Toolcell variables are left out, so that the defaults apply."""
        return {name: value for name, value in os.environ.items() if not name.startswith("TOOLCELL_")} | self.env

    def output(self) -> str:
        done = subprocess.run(self.words, env=self.environment(), stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise Fault(f"`{' '.join(self.words)}` failed: {done.stderr.decode()}")
        return done.stdout.decode().strip()


@contextmanager
def running(command: Command, *, ends_with_input: bool = False) -> Iterator[subprocess.Popen[bytes]]:
    """A process with pipes. The end of its log is added to any error that passes through."""
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command.words, env=command.environment(), stdin=pipe, stdout=pipe, stderr=log) as process,
    ):
        try:
            yield process
        except Exception as error:
            if tail := os.pread(log.fileno(), 1_000, max(0, os.fstat(log.fileno()).st_size - 1_000)):
                error.add_note(f"{command.words[0]} logged: {tail.decode(errors='replace')}")
            raise
        finally:
            if not ends_with_input:
                process.terminate()
            try:
                process.communicate(timeout=10)
            except subprocess.TimeoutExpired:
                process.kill()


def descriptors(pid: int) -> list[str]:
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return targets


def status(pid: int, name: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"\n{name}:")[1].split()[0])


def resident_mib(pid: int) -> float:
    return status(pid, "VmRSS") / 1024


def peak_mib(pid: int) -> float:
    return status(pid, "VmHWM") / 1024


def family(pid: int) -> list[int]:
    """The process and its descendants."""
    children: dict[int, list[int]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(process.name))
    members = [pid]
    for member in members:
        members += children.get(member, [])
    return members


def proportional_mib(pid: int) -> float:
    """PSS, in which a shared page is divided among its users. A process that hides it counts with its whole RSS."""
    try:
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]) / 1024
    except PermissionError:
        return resident_mib(pid)


def context_switches(pid: int) -> dict[int, int]:
    """For each thread."""
    counts = {}
    for thread in map(int, os.listdir(f"/proc/{pid}/task")):
        with suppress(FileNotFoundError, ProcessLookupError):
            counts[thread] = status(thread, "voluntary_ctxt_switches") + status(thread, "nonvoluntary_ctxt_switches")
    return counts


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def address_of(pid: int) -> str:
    """Waits until the process listens on loopback. Every server is given port 0, and not all say which they got."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline and (held := descriptors(pid)):
        for row in map(str.split, Path(f"/proc/{pid}/net/tcp").read_text().splitlines()):
            if row[3] == TCP_LISTEN and f"socket:[{row[9]}]" in held:
                return f"127.0.0.1:{int(row[1].split(':')[1], 16)}"
        time.sleep(0.05)
    raise Fault("a server did not start to listen")
