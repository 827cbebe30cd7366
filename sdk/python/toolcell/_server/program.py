"""Runs the server's own code from its first line, as a process would.

Only its libraries are in the snapshot. So whatever it reads or draws as it starts, be that a
variable, a file, the clock or a key, belongs to the call.
"""

import atexit
import gc
import importlib
import logging
import os
import runpy
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from .._snapshot import PROJECT, REQUIREMENTS
from .session import Script, Session


class Program:
    def __init__(self, name: str, settings: Mapping[str, Any]) -> None:
        self._module, _, self._function = settings["start"].partition(":")
        self._command_line = [name, *settings.get("arguments", ())]
        packages = [f"{REQUIREMENTS}/{package}" for package in settings.get("packages", ())]
        self.own_paths = (f"{PROJECT}/", *(package + ending for package in packages for ending in ("/", ".py")))
        self.own_modules = {self._module, f"{self._module}.__main__"}

    def run(self, script: Script) -> Session:
        """Starts the server, and returns once it has been through the script and has stopped."""
        sys.argv = list(self._command_line)
        with Session(script) as session:
            try:
                self._start(session)
            except SystemExit as end:
                if end.code:
                    raise RuntimeError(f"the server exited: {end.code}") from end
        if not session.connected:
            raise RuntimeError("the server ended without serving over the MCP SDK's stdio transport")
        if not session.finished:
            raise RuntimeError("the server ended without answering")
        return session

    def _start(self, session: Session) -> None:
        if self._function:
            target: Any = importlib.import_module(self._module)
            for name in self._function.split("."):
                target = getattr(target, name)
            sys.exit(target())
        names = runpy.run_module(self._module, run_name="__main__", alter_sys=True)
        # A file that is written for `mcp run` only defines its server.
        servers = [each for each in names.values() if type(each).__name__ in ("FastMCP", "MCPServer")]
        if servers and not session.connected:
            servers[0].run()

    def forget(self) -> None:
        """Undoes a run during the build, and leaves the libraries that it imported."""
        for name, module in list(sys.modules.items()):
            if self._is_own(module):
                self.own_modules.add(name)
                del sys.modules[name]
        del sys.argv[1:]  # componentize-py fails on more than one.
        logging.root.handlers.clear()
        logging.root.setLevel(logging.WARNING)
        atexit._clear()
        gc.collect()

    def _is_own(self, module: object) -> bool:
        names = vars(module) if isinstance(module, ModuleType) else {}
        places = [names["__file__"]] if names.get("__file__") else list(names.get("__path__", ()))
        return any(os.path.join(place, "").startswith(self.own_paths) for place in places)
