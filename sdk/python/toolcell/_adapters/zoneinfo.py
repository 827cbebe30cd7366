"""Time zones come from the `tzdata` package, which the build adds, and not from the system's folders."""

import contextlib
from typing import Any


def adapt(zoneinfo: Any) -> None:
    zoneinfo.reset_tzpath(())
    # Reading one zone imports what reading any needs.
    with contextlib.suppress(zoneinfo.ZoneInfoNotFoundError):
        zoneinfo.ZoneInfo.no_cache("Etc/UTC")
