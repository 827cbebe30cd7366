"""Keeps dateutil from looking for time zones in the system's folders, which would be denied reads."""

from typing import Any


def adapt(tz: Any) -> None:
    tz.TZFILES = []
    if "TZPATHS" in vars(tz):
        tz.TZPATHS = []
