"""Fits libraries to the sandbox as they are imported, so that a project pays only for those that it uses."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each module, and the file in `_adapters` whose `adapt` is given it once it has run.
_ADAPTED = {
    "anyio": "anyio",
    "asyncio": "asyncio",
    "concurrent.futures.thread": "thread_pool",
    "dateutil.tz.tz": "dateutil",
    "httpx": "httpx",
    "httpx2": "httpx",
    "mcp.server.stdio": "mcp_stdio",
    "requests": "requests",
    "tempfile": "tempfile",
    "tzlocal": "tzlocal",
    "urllib3": "urllib3",
    "zoneinfo": "zoneinfo",
}
# Modules that import what the sandbox lacks, and can do without. They alone see the file's `STAND_INS`.
_LENT = {
    "mcp.client.oauth._encryption": "mcp_imports",
    "mcp.server.request_state": "mcp_imports",
    "mcp.server.stdio": "mcp_imports",
}


def _adapter(name: str) -> Any:
    return importlib.import_module(f"{__package__}._adapters.{name}")


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "cryptography":
            # Half of it would import, and libraries that can do without it expect this error.
            raise ModuleNotFoundError("cryptography is compiled code, which a component cannot load", name=name)
        if name not in _ADAPTED and name not in _LENT:
            return None
        for finder in sys.meta_path:
            spec: Any = None if finder is self else finder.find_spec(name, path, target)
            if spec:
                spec.loader = _Loader(spec.loader)
                found: ModuleSpec = spec
                return found
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        lent = _adapter(_LENT[name]).STAND_INS if name in _LENT else {}
        sys.modules.update(lent)
        try:
            self._loader.exec_module(module)
        finally:
            for each in lent:
                sys.modules.pop(each, None)
        if name in _ADAPTED:
            _adapter(_ADAPTED[name]).adapt(module)


def install() -> None:
    """Call it before `http.client` is imported, which offers HTTPS only if it finds `ssl`."""
    sys.modules["ssl"] = _adapter("ssl")
    loaded = [name for name in _ADAPTED if name in sys.modules]
    sys.meta_path.insert(0, _Finder())
    for name in loaded:
        _adapter(_ADAPTED[name]).adapt(sys.modules[name])
