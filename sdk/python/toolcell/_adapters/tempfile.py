"""Temporary files go to the call's private `/tmp`, with no search for a folder."""

from typing import Any


def adapt(tempfile: Any) -> None:
    tempfile.tempdir = "/tmp"
