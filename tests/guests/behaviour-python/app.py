"""The tools of the behaviour suite that every language's SDK passes, and resources and prompts."""

import asyncio
import logging
import os
import random
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Literal, TypedDict
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from zoneinfo import ZoneInfo

import httpx
import toolcell

NOTES = {"todo": "Renew the domain.", "tour": "Köln, then 日本.", "a b": "Spaced."}

log = logging.getLogger(__name__)
log.setLevel(logging.DEBUG)


class Drawn(TypedDict):
    value: float


class Fetched(TypedDict):
    status: int
    body: str


class Bodies(TypedDict):
    bodies: list[str]


class Scratched(TypedDict):
    before: int
    text: str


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
async def fetch_all(urls: list[str]) -> Bodies:
    """Requests all the URLs at once."""
    async with httpx.AsyncClient(timeout=60) as client:
        responses = await asyncio.gather(*(client.get(url) for url in urls))
    return {"bodies": [response.text for response in responses]}


@toolcell.query
def local_time(instant: datetime, zone: str) -> str:
    """The time in a zone at an instant."""
    return f"{instant.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M}"


@toolcell.query
def scratch(text: str) -> Scratched:
    """Writes a temporary file, which it leaves behind, and reads it back."""
    before = len(os.listdir(tempfile.gettempdir()))
    with tempfile.NamedTemporaryFile("w", delete=False) as file:
        file.write(text)
    return {"before": before, "text": Path(file.name).read_text()}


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


def note_ids(argument: str, typed: str, others: dict[str, str]) -> list[str]:
    return [id for id in NOTES if id.startswith(typed)]


@toolcell.resource("notes://note/{id}", mime_type="text/plain", title="A note", complete=note_ids)
def note(id: str) -> str:
    """One note."""
    if id not in NOTES:
        raise toolcell.Failure("not_found", f"there is no note {id}")
    return NOTES[id]


@toolcell.resource("notes://logo", mime_type="image/png")
def logo() -> bytes:
    """Bytes that are not text."""
    return bytes([0, 255, 128])


def file_names(argument: str, typed: str, others: dict[str, str]) -> list[str]:
    return sorted(os.listdir(f"/{typed}"))


@toolcell.resource("notes://file/{+path}", complete=file_names)
def file(path: str) -> str:
    """A file, by its path from the root."""
    return Path("/", path).read_text()


@toolcell.resource("notes://noisy")
def noisy() -> str:
    """Prints at every level."""
    log.debug("looking")
    print("found")
    log.warning("stale\nand torn")
    logging.error("lost")  # This one configures the root logger, in the default format.
    return "printed"


@toolcell.prompt(title="Review a note")
def review(id: str, tone: Literal["kind", "keen", "blunt"] = "kind") -> str:
    """Asks for a review.

    Args:
        id: The note's id.
    """
    return f"Be {tone}: {note(id)}"


def cities(argument: str, typed: str, others: dict[str, str]) -> list[str]:
    return [f"{typed}{number} in {others['country']}" for number in range(150)] if argument == "city" else []


@toolcell.prompt(complete=cities)
def trip(country: str, city: str, days: int) -> list[str | toolcell.Message]:
    """Plans a trip."""
    answer = toolcell.Output().text("Here is a map.").image("image/png", logo())
    return [f"{days + 1} nights in {city}, {country}", toolcell.Message("assistant", answer)]


@toolcell.prompt
def broken() -> str:
    """Crashes."""
    raise RuntimeError("it crashed as asked")
