"""Toolcell homes that last for one measurement."""

import copy
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from processes import Command

ROOT = Path(__file__).resolve().parent.parent
TOOLCELL = os.environ.get("BENCHMARK_TOOLCELL", str(ROOT / "target/optimised/toolcell"))
# Not the system's temporary folder, which may be in memory, where a sync costs nothing.
WORK = ROOT / "target/benchmark"
POLICY = 'expose = ["mcp", "http"]\n[access]\naccounts = ["local", "other"]\n'


@dataclass(frozen=True)
class Build:
    """A binary of Toolcell, and its compile cache."""

    program: str
    cache: Path


THIS_BUILD = Build(TOOLCELL, WORK / "cache")


def guest(name: str) -> bytes:
    return (ROOT / f"target/guests/wasm32-wasip2/release/{name}.wasm").read_bytes()


def mimic(tools: list[str]) -> bytes:
    """A component with these tools, each of which answers with its name. See `tests/guests/mimic`."""
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    manifest = json.dumps({"tools": [{"name": name, "input": schema} for name in tools]}).encode()
    room = b"@" * (1 << 16)
    return guest("mimic").replace(room, manifest.ljust(len(room)), 1)


@contextmanager
def scratch() -> Iterator[Path]:
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


class Home:
    """A home with default settings. Each server needs its own, or one would reach the store through the other."""

    def __init__(self, parent: Path, components: dict[str, bytes], grants: str = "", build: Build = THIS_BUILD) -> None:
        self.build = build
        self.path = Path(tempfile.mkdtemp(dir=parent))
        self.run("init")
        for builtin in filter(Path.is_dir, (self.path / "capabilities").iterdir()):
            self.run("remove", builtin.name, "--purge")
        for name, component in components.items():
            folder = self.path / "capabilities" / name
            folder.mkdir()
            (folder / "component.wasm").write_bytes(component)
            (folder / "policy.toml").write_text(POLICY + grants)
        # This fills the compile cache.
        self.run("list-tools")

    def copy(self) -> "Home":
        twin = copy.copy(self)
        twin.path = shutil.copytree(self.path, self.path.with_suffix(".copy"), ignore=shutil.ignore_patterns("socket"))
        return twin

    def add_to_policy(self, capability: str, tables: str) -> None:
        with (self.path / "capabilities" / capability / "policy.toml").open("a") as policy:
            policy.write(tables)

    def add_upstream(self, name: str, words: list[str], more: str, kind: str) -> None:
        """An optional server, with all of its tools pinned as this kind. `more` follows the keys of `[upstream]`."""
        policy = self.path / "capabilities" / name / "policy.toml"
        policy.parent.mkdir()
        upstream = f"[upstream]\ncommand = {json.dumps(words[0])}\nargs = {json.dumps(words[1:])}\noptional = true"
        policy.write_text(f"{POLICY}{upstream}\n{more}\n")
        self.run("upstream", "pin", name, "--all", "--yes")
        policy.write_text(policy.read_text().replace("\nschema_sha256", f'\nkind = "{kind}"\nschema_sha256'))

    def command(self, *arguments: str) -> Command:
        env = {"TOOLCELL_HOME": str(self.path), "TOOLCELL_CACHE": str(self.build.cache)}
        return Command([self.build.program, *arguments], env)

    def run(self, *arguments: str) -> str:
        return self.command(*arguments).output()

    def serve(self, *doors: str) -> Command:
        return self.command("serve", *(f"--{door}" for door in doors), *(["--port", "0"] if "http" in doors else []))

    def bearer(self, account: str = "local") -> dict[str, str]:
        return {"authorization": f"Bearer {self.run('token', 'create', '--account', account)}"}
