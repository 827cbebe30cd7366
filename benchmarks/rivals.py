"""How each peer is started. Their sources are in `peers/`."""

import json
from pathlib import Path

from contest import BASELINE
from home import ROOT, TOOLCELL, WORK
from processes import Command

TYPESCRIPT, PYTHON, ACT = "TypeScript SDK", "Python SDK", "ACT"
PEERS = {"typescript": TYPESCRIPT, "python": PYTHON, "act": ACT}
NATIVE, RIPGREP = "native", "rg -j1"
SOURCES = ROOT / "benchmarks/peers"
PROGRAMS = ROOT / ".local/peers/bin"


def typescript(door: str, era: str, *tool: str) -> Command:
    env = {"NODE_ENV": "production", "NODE_COMPILE_CACHE": str(WORK / "node")}
    return Command(["node", str(SOURCES / "typescript-sdk.mjs"), door, era, *tool], env)


def act(door: str) -> Command:
    component = ROOT / "target/peers/wasm32-wasip2/release/act_echo.wasm"
    listen = ["--http", "--listen", "127.0.0.1:0"] if door == "http" else []
    # Its settings, component store and compile cache stay apart from the user's.
    env = {f"XDG_{kind}_HOME": str(WORK / "act" / kind.lower()) for kind in ("CACHE", "CONFIG", "DATA")}
    return Command([str(PROGRAMS / "act"), "run", "--mcp", "--no-audit", *listen, str(component)], env)


def ripgrep(query: str, tree: Path) -> Command:
    """On one thread, and with no rules or settings but the tree's own."""
    rules = ["--no-config", "--no-ignore-parent", "--no-ignore-global", "--no-require-git"]
    return Command([str(PROGRAMS / "rg"), "-j1", *rules, "--fixed-strings", "--line-number", query, str(tree)])


def echo_server(peer: str, door: str, era: str) -> Command:
    python = Command([str(PROGRAMS / "python"), str(SOURCES / "python_sdk.py"), door])
    return {TYPESCRIPT: typescript(door, era, "echo"), PYTHON: python, ACT: act(door)}[peer]


def versions(peers: list[str], with_ripgrep: bool, baseline: Path | None) -> list[str]:
    def last_word(*words: object) -> str:
        return Command([str(word) for word in words]).output().split()[-1]

    found = [f"Toolcell {last_word(TOOLCELL, '--version')}"]
    if baseline:
        found.append(f"{BASELINE} {last_word(baseline, '--version')}")
    if TYPESCRIPT in peers:
        package = json.loads((ROOT / "node_modules/@modelcontextprotocol/server/package.json").read_text())
        found.append(f"{TYPESCRIPT} {package['version']} on Node {last_word('node', '--version').lstrip('v')}")
    if PYTHON in peers:
        sdk = last_word(PROGRAMS / "python", "-c", "from importlib.metadata import version; print(version('mcp'))")
        found.append(f"{PYTHON} {sdk} on Python {last_word(PROGRAMS / 'python', '--version')}")
    if ACT in peers:
        found.append(f"{ACT} {last_word(PROGRAMS / 'act', '--version')}")
    if with_ripgrep:
        found.append(Command([str(PROGRAMS / "rg"), "--version"]).output().splitlines()[0])
    return found
