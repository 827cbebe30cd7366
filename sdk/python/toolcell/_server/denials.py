"""Notices what the policy denies to a server, so that it cannot answer as if the thing were not there.

`os.path.exists`, `glob`, `os.walk` and many an `except` treat a denied file as a missing one.
"""

import builtins
import errno
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from .._failure import Failure
from .session import granted

# They act on files for whoever calls them.
_GO_BETWEENS = frozenset(
    ("codecs", "configparser", "dbm", "genericpath", "glob", "os", "pathlib", "posixpath", "shutil", "toolcell")
)

NOTICED: list[Failure] = []


class _Watched:
    """Like the built-in that it replaces, it does not become a method in a class."""

    def __init__(self, function: Callable[..., Any], own_paths: tuple[str, ...]) -> None:
        self.__wrapped__ = function
        self.__name__ = function.__name__
        self._own_paths = own_paths

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        path = arguments[0] if arguments else None
        if not isinstance(path, str | os.PathLike):
            return self.__wrapped__(*arguments, **options)
        path = os.fsdecode(path)
        if os.path.basename(path) == ".env" and not self._is_own_call() and not _is_granted(path):
            # The SDK's settings look for one at every start, which would fill the audit log with denials.
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        try:
            return self.__wrapped__(*arguments, **options)
        except PermissionError:
            if self._is_own_call() and not (self.__name__ in ("stat", "lstat") and _leads_to_a_grant(path)):
                NOTICED.append(Failure("denied", f"{path}: this tool was not granted that"))
            raise

    def _is_own_call(self) -> bool:
        """Libraries look for optional files of the system's, and do without them."""
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _GO_BETWEENS:
            if frame.f_code.co_name == "_run_job":
                return True  # As in `to_thread(path.exists)`, which leaves no frame of its caller's.
            frame = frame.f_back
        return frame is not None and frame.f_code.co_filename.startswith(self._own_paths)


def _is_granted(path: str) -> bool:
    return any(Path(os.path.abspath(path)).is_relative_to(folder.path) for folder in granted())


def _leads_to_a_grant(path: str) -> bool:
    return any(folder.path.is_relative_to(os.path.abspath(path)) for folder in granted())


def watch(own_paths: tuple[str, ...]) -> None:
    of_os = ((os, name) for name in ("open", "stat", "lstat", "listdir", "scandir"))
    for owner, name in ((builtins, "open"), (io, "open"), *of_os):
        setattr(owner, name, _Watched(getattr(owner, name), own_paths))
    access = os.access

    def checked_access(path: Any, *arguments: Any, **options: Any) -> bool:
        return os.path.exists(path) and access(path, *arguments, **options)

    os.access = checked_access
