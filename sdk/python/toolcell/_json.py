"""Python values as JSON text."""

import base64
import dataclasses
import json
from collections.abc import Mapping, Sequence, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from uuid import UUID

from . import _pydantic


def _plain(value: object) -> object:
    if _pydantic.writes(value):
        return _pydantic.plain(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | PurePath | UUID):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        # A set's own order changes from one build to the next.
        return sorted(value, key=lambda item: (0, item) if isinstance(item, int | float) else (1, dumps(item)))
    if isinstance(value, Sequence):
        return list(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def well_formed(text: str) -> str:
    """The text without lone surrogates, which cannot leave a component."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def dumps(value: object) -> str:
    """Compact JSON. NaN and the infinities have none, and raise ValueError."""
    return well_formed(_ENCODER.encode(value))
