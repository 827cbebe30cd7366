"""The one start of the server during the build, which only lists what it offers."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from .program import Program
from .session import METHOD_NOT_FOUND, Json, Refusal, Script

_LISTS = {
    "tools": "tools/list",
    "resources": "resources/list",
    "resourceTemplates": "resources/templates/list",
    "prompts": "prompts/list",
}
# It reads as a text, a number, a boolean and a path.
_PLACEHOLDER = "0"


def listing(program: Program, settings: Mapping[str, Any]) -> tuple[Json, dict[str, list[Json]]]:
    """The server's word on itself, and its lists. One that cannot start without its variables gets placeholders."""
    given = settings.get("build_variables", {})
    placeholders = {name: _PLACEHOLDER for name, required in settings["variables"].items() if required}
    try:
        return _rehearse(program, given)
    except Exception:
        if placeholders.keys() <= given.keys():
            raise
    return _rehearse(program, placeholders | given)


def _rehearse(program: Program, variables: Mapping[str, str]) -> tuple[Json, dict[str, list[Json]]]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        with _without_folders():
            session = program.run(_lists())
    finally:
        os.environ.clear()
        os.environ.update(before)
        program.forget()
    if session.failure:
        raise session.failure
    return session.server, session.result


def _lists() -> Script:
    lists: dict[str, list[Json]] = {key: [] for key in _LISTS}
    for key, method in _LISTS.items():
        try:
            page = yield method, {}
            lists[key] += page[key]
            while cursor := page.get("nextCursor"):
                page = yield method, {"cursor": cursor}
                lists[key] += page[key]
        except Refusal as refusal:
            if refusal.number != METHOD_NOT_FOUND:
                raise
    return lists


@contextmanager
def _without_folders() -> Iterator[None]:
    """Lets a server make its folder and open its database as it starts, though none is granted yet."""
    connect = sqlite3.connect
    rehearsing = True

    def replace(owner: object, name: str, stand_in: Any) -> None:
        real = getattr(owner, name)
        # A library may keep what it imports now.
        setattr(owner, name, lambda *arguments, **options: (stand_in if rehearsing else real)(*arguments, **options))
        restored.callback(setattr, owner, name, real)

    with ExitStack() as restored:
        replace(os, "mkdir", lambda *arguments, **options: None)
        replace(sqlite3, "connect", lambda database, *arguments, **options: connect(":memory:", *arguments, **options))
        try:
            yield
        finally:
            rehearsing = False
