"""Keeps requests from looking for `~/.netrc`, which would be two denied reads for each request."""

import importlib
from typing import Any


def adapt(requests: Any) -> None:
    requests.utils.NETRC_FILES = ()
    importlib.import_module("netrc")
