"""What a capability asks its user for. Call these at the top level of a module.

`toolcell add` shows each need with its reason, and offers to grant it. A need grants nothing.
"""

from collections.abc import Iterable, Mapping

DECLARED: list[dict[str, object]] = []


def read(guest: str, reason: str) -> None:
    """A folder to read, which appears at the path `guest`."""
    DECLARED.append({"kind": "folder", "guest": guest, "reason": reason})


def write(guest: str, reason: str) -> None:
    """A folder to read and write."""
    DECLARED.append({"kind": "folder", "guest": guest, "write": True, "reason": reason})


def url(url: str, reason: str, *, methods: Iterable[str] = (), headers: Mapping[str, str] | None = None) -> None:
    """Requests to a URL and those below it.

    Args:
        methods: These instead of GET and HEAD.
        headers: What the host adds, such as `Bearer ${TOKEN}`. The tool never sees the secret.
    """
    need: dict[str, object] = {"kind": "url", "url": url, "reason": reason}
    if methods:
        need["methods"] = [methods] if isinstance(methods, str) else list(methods)
    if headers:
        need["headers"] = dict(headers)
    DECLARED.append(need)


def secret(name: str, reason: str) -> None:
    """A secret to read from `os.environ`. A header on a `url` is safer where it will do."""
    DECLARED.append({"kind": "secret", "name": name, "reason": reason})


def keyvalue(reason: str) -> None:
    """A key-value store."""
    DECLARED.append({"kind": "keyvalue", "reason": reason})
