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
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec
from importlib.util import decode_source
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

from . import _files

# Where the build puts the project and its requirements.
PROJECT = "/1"
REQUIREMENTS = "/2"

# Top-level names that cannot work in a sandbox, or that no tool calls.
_LEFT_OUT = frozenset(
    (
        "_pyrepl",
        "bin",
        "cffi",
        "cryptography",
        "curses",
        "ensurepip",
        "idlelib",
        "pydoc_data",
        "tests",
        "tkinter",
        "turtle",
        "turtledemo",
        "venv",
    )
)


def _text(path: str) -> str:
    """A namespace package has no file, and so no text."""
    return decode_source(zlib.decompress(_files.FILES[path])) if path in _files.FILES else ""


class _Archive:
    """A finder and loader of the modules that were on `sys.path` during the build."""

    def __init__(self) -> None:
        self._paths: dict[str, str] = {}
        self._compiled: dict[str, CodeType] = {}

    def add(self, folder: str, *, cautious: bool, package: str = "") -> None:
        """With `cautious`, tests are left out, and so are top-level folders that are not packages."""
        for entry in sorted(os.listdir(folder)):
            name, path = entry.removesuffix(".py").removesuffix(EXTENSION_SUFFIXES[0]), f"{folder}/{entry}"
            unused = not package and (name in _LEFT_OUT or name.startswith("test_"))
            if unused or name in ("__init__", "__pycache__") or package + name in self._paths:
                continue
            if name != entry and os.path.isfile(path):
                self._keep(package + name, path)
            elif entry.isidentifier() and os.path.isdir(path):
                is_package = os.path.isfile(f"{path}/__init__.py")
                if not cautious or (entry != "tests" and (package or is_package)):
                    self._keep(package + name, f"{path}/__init__.py")
                    self.add(path, cautious=cautious, package=f"{package}{name}.")

    def _keep(self, name: str, path: str) -> None:
        self._paths[name] = path
        if path.endswith(".py") and os.path.isfile(path):
            _files.compressed(path)

    def precompile(self, names: Iterable[str]) -> None:
        self._compiled = {name: self.get_code(name) for name in names if name in self._paths}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        origin = self._paths.get(name)
        if origin is None:
            return None
        loader: Any = self if origin.endswith(".py") else ExtensionFileLoader(name, origin)
        spec = ModuleSpec(name, loader, origin=origin)
        spec.has_location = True
        if origin.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(origin)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def get_code(self, name: str) -> CodeType:
        path = self._paths[name]
        return self._compiled.get(name) or compile(_text(path), path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(module.__name__), module.__dict__)

    def get_data(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def get_resource_reader(self, name: str) -> Any:
        from importlib.resources.readers import FileReader

        located: Any = SimpleNamespace(path=self._paths[name])
        return FileReader(located)

    def find_distributions(self, context: Any) -> Any:
        from importlib.metadata import DistributionFinder, MetadataPathFinder

        folders = [folder for folder in (PROJECT, REQUIREMENTS) if _files.is_kept(folder)]
        kept = DistributionFinder.Context(name=context.name, path=folders)
        return MetadataPathFinder.find_distributions(kept)

    def modules_in(self, folder: str) -> Iterator[tuple[str, bool]]:
        for name, path in self._paths.items():
            if os.path.dirname(path.removesuffix("/__init__.py")) == folder:
                yield name.rpartition(".")[2], path.endswith("/__init__.py")

    def lines(self, filename: str, module_globals: object = None) -> list[str]:
        lines = [f"{line}\n" for line in _text(filename).split("\n")] if filename in _files.FILES else []
        # With no time of change, `linecache` never asks the disk whether the entry is stale.
        linecache.cache[filename] = (0, None, lines, filename)
        return lines


def keep_sources(*, whole_project: bool, precompiled: Iterable[str] = ()) -> None:
    """Call it last.

    Args:
        whole_project: Otherwise only the project's modules and packages are kept, since the rest may hold anything.
        precompiled: Modules that every call imports.
    """
    archive = _Archive()
    folders = [folder for folder in sys.path if os.path.isdir(folder)]
    for folder in folders:
        archive.add(folder, cautious=folder == PROJECT and not whole_project)
    archive.precompile(precompiled)
    if REQUIREMENTS in folders and os.listdir(REQUIREMENTS):
        _files.keep(REQUIREMENTS, whole=True, left_out=_LEFT_OUT)
    if whole_project:
        _files.keep(PROJECT, whole=False)
    _files.serve()
    sys.meta_path.append(archive)
    # The finder for files stays for granted folders, but must not look where the build's were.
    built = tuple(f"{folder}/" for folder in sys.path)
    sys.path.clear()
    sys.path_importer_cache.clear()
    sys.path_hooks.insert(0, lambda folder: _BuiltFolder(folder, built, archive))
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


class _BuiltFolder:
    """The finder for a folder of the build. It leaves finding to the archive, and lists modules for `pkgutil`."""

    def __init__(self, folder: str, built: tuple[str, ...], archive: _Archive) -> None:
        if not f"{folder}/".startswith(built):
            raise ImportError(folder)  # The next hook's turn.
        self._folder = folder
        self._archive = archive

    def find_spec(self, name: str, target: ModuleType | None = None) -> None:
        return None

    def iter_modules(self, prefix: str = "") -> Iterator[tuple[str, bool]]:
        return ((prefix + name, is_package) for name, is_package in self._archive.modules_in(self._folder))
