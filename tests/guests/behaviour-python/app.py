"""The tools of the behaviour suite that every language's SDK passes."""

import os
import random
from pathlib import Path
from typing import TypedDict
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import toolcell


class Drawn(TypedDict):
    value: float


class Fetched(TypedDict):
    status: int
    body: str


class Identity(TypedDict):
    account: str | None
    tenant: str | None


class Counted(TypedDict):
    count: int


@toolcell.query
def echo(text: str) -> str:
    """Returns the text."""
    return text


@toolcell.query
def fail(code: str) -> None:
    """Fails with the code."""
    raise toolcell.Failure(code, "it failed as asked")


@toolcell.query
def crash() -> None:
    """Raises an exception that nothing catches."""
    raise RuntimeError("it crashed as asked")


@toolcell.job
def count(steps: int) -> str:
    """Reports each step as progress."""
    for step in range(1, steps + 1):
        toolcell.progress(step, steps)
    return "done"


@toolcell.query(name="random")
def draw() -> Drawn:
    """Draws a number from the ordinary generator."""
    return {"value": random.random()}


@toolcell.query
def read_file(path: str) -> str:
    """Reads a file."""
    return Path(path).read_bytes().decode()


@toolcell.action
def write_file(path: str, text: str) -> None:
    """Writes a file."""
    with open(path, "w") as file:
        file.write(text)


@toolcell.action
def fetch(url: str, method: str = "GET") -> Fetched:
    """Requests a URL. A POST sends the body "sent"."""
    try:
        response = urlopen(Request(url, b"sent" if method == "POST" else None, method=method))
    except HTTPError as error:
        response = error
    with response:
        return {"status": response.status, "body": response.read().decode(errors="replace")}


@toolcell.query
def env(name: str) -> str:
    """Reads a variable, which is empty if it is not set."""
    return os.environ.get(name, "")


@toolcell.query
def whoami() -> Identity:
    """Says who is calling."""
    caller = toolcell.caller()
    return {"account": caller.account, "tenant": caller.tenant}


@toolcell.action
def increment(key: str) -> Counted:
    """Adds one to a key."""
    counters = toolcell.keyvalue.open()
    counters[key] = total = counters.get(key, 0) + 1
    return {"count": total}
