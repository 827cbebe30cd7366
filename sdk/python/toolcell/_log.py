"""Levels for what a guest prints. The host reads each line's level from its first word."""

import logging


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
