"""The call that is running."""

import json
import sys
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ._json import well_formed

IN_SANDBOX = sys.platform == "wasi"
# Until the snapshot is taken there is no host, and to call it traps.
building = IN_SANDBOX

if IN_SANDBOX:
    from componentize_py_types import Err
    from wit_world.imports import host, preopens
    from wit_world.imports.wasi_filesystem_types import DescriptorFlags


@dataclass(frozen=True)
class Caller:
    """Who is calling, and under what terms.

    Attributes:
        account: None for an anonymous caller.
        tenant: The organisation whose data the caller works on.
        scopes: What the caller's token allows.
        request_id: The caller's id for this request, which makes a good idempotency key for an outside API.
        remaining: The time until the call is stopped.
    """

    account: str | None = None
    tenant: str | None = None
    scopes: tuple[str, ...] = ()
    request_id: str | None = None
    remaining: timedelta | None = None


@dataclass(frozen=True)
class Folder:
    """A granted folder, and whether this call may write there."""

    path: Path
    writable: bool


def caller() -> Caller:
    """Who is calling. Outside the sandbox, nobody."""
    if not IN_SANDBOX:
        return Caller()
    call = host.context()
    extras = json.loads(call.extras or "{}")
    milliseconds = extras.get("remaining_ms")
    remaining = None if milliseconds is None else timedelta(milliseconds=milliseconds)
    return Caller(call.account, call.tenant, tuple(call.scopes), extras.get("request_id"), remaining)


def progress(done: float, total: float | None = None, message: str | None = None) -> None:
    """Reports progress. Call it as often as you like: the host thins the reports out."""
    if IN_SANDBOX:
        host.progress(float(done), None if total is None else float(total), message and well_formed(message))


def folders() -> list[Folder]:
    """The folders that the policy grants, in its order, without a writable `/tmp`. Outside the sandbox, none."""
    granted = []
    for descriptor, path in preopens.get_directories() if IN_SANDBOX else ():
        with descriptor:
            try:
                flags = descriptor.get_flags()
            except Err:
                continue
        writable = DescriptorFlags.MUTATE_DIRECTORY in flags
        if DescriptorFlags.READ in flags and not (writable and path == "/tmp"):
            granted.append(Folder(Path(path), writable))
    return granted
