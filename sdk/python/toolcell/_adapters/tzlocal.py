"""The local time zone is the call's variable `TZ`, or UTC. tzlocal itself would remember the build's."""

import os
from typing import Any
from zoneinfo import ZoneInfo


def _name() -> str:
    return os.environ.get("TZ", "").removeprefix(":") or "UTC"


def adapt(tzlocal: Any) -> None:
    tzlocal.get_localzone_name = _name
    tzlocal.get_localzone = tzlocal.reload_localzone = lambda: ZoneInfo(_name())
