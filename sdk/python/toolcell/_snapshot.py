"""Imports and tracebacks at call time.

A component is the interpreter's memory after the app was imported, and no source file comes with
it. Yet libraries import inside functions, and so does every codec. So the sources are kept in
memory, compressed. Looking for them on disk would also count as denied reads.
"""

import linecache
import os
import sys
import traceback
import zlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from types import ModuleType
from typing import Any, NamedTuple

# Top-level names that cannot work in a sandbox, or that no tool calls.
_LEFT_OUT = frozenset(
    ("bin", "curses", "ensurepip", "idlelib", "pydoc_data", "tkinter", "turtle", "turtledemo", "venv", "_pyrepl")
)


class _Source(NamedTuple):
    path: str
    compressed: bytes

    def text(self) -> str:
        return decode_source(zlib.decompress(self.compressed))


class _Archive:
    """A finder and loader of the modules that were on `sys.path` during the build."""

    def __init__(self) -> None:
        self._modules: dict[str, _Source] = {}
        self._files: dict[str, _Source] = {}

    def add(self, folder: str, *, namespaces: bool, package: str = "") -> None:
        for entry in sorted(os.listdir(folder)):
            name, path = entry.removesuffix(".py"), f"{folder}/{entry}"
            unused = not package and (name in _LEFT_OUT or name.startswith("test_"))
            if unused or name in ("__init__", "__pycache__", "tests") or package + name in self._modules:
                continue
            if entry.endswith(".py") and os.path.isfile(path):
                self._keep(package + name, path)
            elif entry.isidentifier() and os.path.isdir(path) and (namespaces or os.path.isfile(f"{path}/__init__.py")):
                self._keep(package + name, f"{path}/__init__.py")
                self.add(path, namespaces=True, package=f"{package}{name}.")

    def _keep(self, name: str, path: str) -> None:
        try:
            with open(path, "rb") as file:
                source = file.read()
        except FileNotFoundError:
            source = b""  # A namespace package.
        self._modules[name] = self._files[path] = _Source(path, zlib.compress(source, 4))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        source = self._modules.get(name)
        if source is None:
            return None
        is_package = source.path.endswith("/__init__.py")
        spec = ModuleSpec(name, self, origin=source.path, is_package=is_package)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = self._modules[module.__name__]
        exec(compile(source.text(), source.path, "exec", dont_inherit=True), module.__dict__)

    def lines(self, filename: str, module_globals: object = None) -> list[str]:
        source = self._files.get(filename)
        lines = [f"{line}\n" for line in source.text().split("\n")] if source else []
        # With no time of change, `linecache` never asks the disk whether the entry is stale.
        linecache.cache[filename] = (0, None, lines, filename)
        return lines


def keep_sources(project: str) -> None:
    """Call it last. Of the project's folders it keeps only packages, since the others may hold anything."""
    archive = _Archive()
    folders = [folder for folder in sys.path if os.path.isdir(folder)]
    for folder in folders:
        archive.add(folder, namespaces=folder != project)
    sys.meta_path.append(archive)
    # The finder for files stays for granted folders, but must not look where the build's were.
    built = tuple(f"{folder}/" for folder in sys.path)
    sys.path.clear()
    sys.path_importer_cache.clear()
    sys.path_hooks.insert(0, lambda folder: _nothing_in(folder, built))
    _keep_tracebacks_off_the_disk(archive)


def _keep_tracebacks_off_the_disk(archive: _Archive) -> None:
    linecache.clearcache()
    linecache.updatecache = archive.lines
    # Placing carets parses fragments, and the parser opens the file "<unknown>" to report an error.
    internals: Any = traceback
    internals._extract_caret_anchors_from_line_segment = lambda segment: None
    internals.StackSummary._should_show_carets = lambda *arguments: False
    # The built-in hook opens source files itself.
    sys.unraisablehook = lambda ignored: traceback.print_exception(ignored.exc_value)


class _Nothing:
    def find_spec(self, name: str, target: ModuleType | None = None) -> None:
        return None


def _nothing_in(folder: str, built: tuple[str, ...]) -> _Nothing:
    if not f"{folder}/".startswith(built):
        raise ImportError(folder)  # The next hook's turn.
    return _Nothing()
