"""The requirements' files at call time, read-only and where they were during the build.

Libraries read their templates, tables and time zones through `open`, `importlib.resources` and
`importlib.metadata`, all of which end in the few functions that are replaced here.
"""

import builtins
import errno
import io
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from typing import Any, Self

# Each file's compressed content, and each folder's names.
FILES: dict[str, bytes] = {}
_FOLDERS: dict[str, list[str]] = {}
# Folders that were kept whole, so that what is not in them is missing, and not the host's to deny.
_whole: tuple[str, ...] = ()
_kept: tuple[str, ...] = ()

# Compiled code for other machines, and what only compilers and installers read.
_UNUSED_ENDINGS = (".so", ".pyd", ".dll", ".dylib", ".exe", ".pyc", ".pyi", ".pyx", ".c", ".h", ".dist-info/RECORD")
_UNUSED_FOLDERS = ("/__pycache__", ".dist-info/licenses", ".dist-info/sboms", ".libs")


def compressed(path: str) -> bytes:
    if path not in FILES:
        with open(path, "rb") as file:
            FILES[path] = zlib.compress(file.read(), 4)
    return FILES[path]


def keep(folder: str, *, whole: bool, left_out: frozenset[str] = frozenset()) -> None:
    """Takes a folder of the build into the snapshot."""
    global _kept, _whole
    _keep(folder, left_out)
    _kept += (f"{folder}/",)
    if whole:
        _whole += (f"{folder}/",)


def is_kept(folder: str) -> bool:
    return folder in _FOLDERS


def _keep(folder: str, left_out: frozenset[str] = frozenset()) -> None:
    names = _FOLDERS[folder] = []
    for name in sorted(set(os.listdir(folder)) - left_out):
        path = f"{folder}/{name}"
        is_folder = os.path.isdir(path)
        if path.endswith(_UNUSED_FOLDERS if is_folder else _UNUSED_ENDINGS):
            continue
        names.append(name)
        if is_folder:
            _keep(path)
        else:
            compressed(path)


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def _open(path: str, mode: str = "r", buffering: int = -1, *text: Any, **options: Any) -> Any:
    if set(mode) & set("wax+"):
        raise _error(errno.EROFS, path)
    if path not in FILES:
        raise _error(errno.EISDIR if path in _FOLDERS else errno.ENOENT, path)
    content = io.BytesIO(zlib.decompress(FILES[path]))
    content.name = path
    if "b" in mode:
        return content
    chosen = {name: options[name] for name in ("encoding", "errors", "newline") if name in options}
    return io.TextIOWrapper(content, *text[:3], **chosen)


def _stat(path: str, **options: object) -> os.stat_result:
    if path in _FOLDERS:
        mode, size = stat.S_IFDIR | 0o555, 0
    elif path in FILES:
        mode, size = stat.S_IFREG | 0o444, len(zlib.decompress(FILES[path]))
    else:
        raise _error(errno.ENOENT, path)
    times = {"st_atime_ns": 0, "st_mtime_ns": 0, "st_ctime_ns": 0}
    return os.stat_result((mode, hash(path), 0, 1, 0, 0, size, 0, 0, 0), times)


def _listdir(path: str) -> list[str]:
    if path not in _FOLDERS:
        raise _error(errno.ENOTDIR if path in FILES else errno.ENOENT, path)
    return list(_FOLDERS[path])


class _Entry:
    """As `os.DirEntry`."""

    def __init__(self, folder: str, name: str) -> None:
        self.name = name
        self.path = f"{folder}/{name}"

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self.path in _FOLDERS

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self.path in FILES

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return _stat(self.path)


class _Scan(Iterator[_Entry]):
    """As `os.scandir`."""

    def __init__(self, path: str) -> None:
        self._entries = iter([_Entry(path, name) for name in _listdir(path)])

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def close(self, *exception: object) -> None:
        self._entries = iter(())

    __exit__ = close


class _Either:
    """Chooses by the path. Like the built-in that it replaces, it does not become a method in a class."""

    def __init__(self, on_disk: Callable[..., Any], in_memory: Callable[..., Any]) -> None:
        self.__wrapped__ = on_disk
        self.__name__ = on_disk.__name__
        self._in_memory = in_memory

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if arguments and isinstance(arguments[0], str | os.PathLike):
            path = os.path.normpath(os.fsdecode(arguments[0]))
            inside = f"{path}/"
            if inside.startswith(_whole) or (inside.startswith(_kept) and (path in FILES or path in _FOLDERS)):
                return self._in_memory(path, *arguments[1:], **options)
        return self.__wrapped__(*arguments, **options)


def _read(loader: object, path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def serve() -> None:
    """Call it once nothing more is read from the build's folders. With nothing kept, nothing is replaced."""
    if not _kept:
        return
    opener = _Either(open, _open)
    replaced: list[tuple[object, str, object]] = [
        (builtins, "open", opener),
        (io, "open", opener),
        (os, "stat", _Either(os.stat, _stat)),
        (os, "lstat", _Either(os.lstat, _stat)),
        (os, "listdir", _Either(os.listdir, _listdir)),
        (os, "scandir", _Either(os.scandir, _Scan)),
        (SourceFileLoader, "get_data", _read),
    ]
    for owner, name, function in replaced:
        setattr(owner, name, function)
