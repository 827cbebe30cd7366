"""The capability's key-value store, apart for each tenant.

A call sees its own writes. They land together if it succeeds, and not at all if it fails; if
another call changed what it read, it ends in `conflict` and writes nothing.
"""

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

from ._call import IN_SANDBOX
from ._failure import Failure
from ._json import dumps

if IN_SANDBOX:
    from componentize_py_types import Err
    from wit_world.imports import store


class Bucket(MutableMapping[str, Any]):
    """A named set of keys with JSON values. A value is a copy: assign it again after changing it."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Opened on first use, so that a bucket can be made at the top level of a module.
        self._handle: Any = None

    def _ask(self, operation: str, *arguments: object) -> Any:
        if not IN_SANDBOX:
            raise RuntimeError("the key-value store exists only in the sandbox; in a unit test, use a dict")
        try:
            if self._handle is None:
                self._handle = store.open(self.name)
            return getattr(self._handle, operation)(*arguments)
        except Err as error:
            raise _failure(error.value) from None

    def get_bytes(self, key: str) -> bytes | None:
        """The bytes of a key, if it has any."""
        value: bytes | None = self._ask("get", _checked(key))
        return value

    def set_bytes(self, key: str, value: bytes) -> None:
        """Sets a key to bytes."""
        self._ask("set", _checked(key), bytes(value))

    def __getitem__(self, key: str) -> Any:
        value = self.get_bytes(key)
        if value is None:
            raise KeyError(key)
        return json.loads(value)

    def __setitem__(self, key: str, value: Any) -> None:
        self.set_bytes(key, dumps(value).encode())

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._ask("delete", key)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and bool(self._ask("exists", key))

    def __iter__(self) -> Iterator[str]:
        # Every page is read first, so that a loop may change the bucket.
        page = self._ask("list_keys", None)
        keys: list[str] = page.keys
        while page.cursor is not None:
            page = self._ask("list_keys", page.cursor)
            keys += page.keys
        return iter(keys)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def clear(self) -> None:
        """Deletes every key."""
        for key in self:
            self._ask("delete", key)


def open(name: str = "default") -> Bucket:
    """Opens a bucket. Any name will do."""
    return Bucket(name)


def _checked(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a key must be a str, not {type(key).__name__}")
    return key


def _failure(error: Any) -> Failure:
    if isinstance(error, store.Error_AccessDenied):
        return Failure("denied", "this tool was not granted that use of a key-value store")
    if isinstance(error, store.Error_NoSuchStore):
        return Failure("error", "the bucket's name is too long")
    return Failure("error", error.value)
