"""Levels for what a guest prints. The host reads each line's level from its first word."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# componentize-py takes 10,000 bytes from a build, and a traceback must fit as well.
_SHOWN_CHARACTERS = 1500


def leveled(level: str, text: str) -> str:
    """The text with the level before each of its lines."""
    return "\n".join(f"{level} {line}" for line in text.rstrip("\n").split("\n"))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return leveled(record.levelname, super().format(record))


def install() -> None:
    """Replaces only the handler of last resort, so that an app's own configuration of `logging` still holds."""
    logging.lastResort = logging.StreamHandler()
    logging.lastResort.setFormatter(_Formatter())


@contextmanager
def held_back() -> Iterator[None]:
    """Keeps what is printed during the build, and shows its end only if the build fails."""
    printed: list[str] = []

    def write(text: str) -> int:
        printed.append(text)
        return len(text)

    # The streams themselves stay, since handlers that are made now hold on to them.
    streams: tuple[Any, ...] = (sys.stdout, sys.stderr)
    for stream in streams:
        stream.write = write
    try:
        yield
    except BaseException as error:
        if printed:
            error.add_note(f"It printed last:\n{''.join(printed)[-_SHOWN_CHARACTERS:]}")
        raise
    finally:
        for stream in streams:
            del stream.write
