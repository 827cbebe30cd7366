"""The usual libraries, used as their own documentation shows."""

import asyncio
import http.client
import importlib.metadata
import importlib.resources
import io
import pkgutil
import ssl
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import anyio
import httpx
import openpyxl
import requests
import toolcell
from pydantic import BaseModel, Field, HttpUrl, field_validator


class Line(BaseModel):
    item: str
    count: int = Field(ge=1)


class Order(BaseModel):
    """An order."""

    due: date
    lines: list[Line]
    shop: HttpUrl | None = None

    @field_validator("lines")
    @classmethod
    def has_lines(cls, lines: list[Line]) -> list[Line]:
        if not lines:
            raise ValueError("an order needs a line")
        return lines


class Receipt(BaseModel):
    weekday: int = Field(serialization_alias="dayOfWeek")
    total: int
    order: Order


@toolcell.query
async def order(order: Order, copies: Annotated[int, Field(le=3)] = 1) -> Receipt:
    """Takes and returns models."""
    await asyncio.sleep(0.01)
    return Receipt(weekday=order.due.isoweekday(), total=copies * sum(line.count for line in order.lines), order=order)


@toolcell.query
def template(name: str) -> str:
    """Imports jinja2 only when it is called."""
    import jinja2

    return str(jinja2.Template("{% if name is string %}Hello, {{ name | upper }}{% endif %}").render(name=name))


@toolcell.query
def zone(name: str) -> str | None:
    """The offset of a zone in July, by dateutil."""
    from dateutil import tz

    found = tz.gettz(name)
    return found and f"{datetime(2026, 7, 1, tzinfo=UTC).astimezone(found):%z}"


@toolcell.query
def workbook(text: str) -> list[str]:
    """Saves a workbook, which goes through temporary files, and reads it again."""
    book = openpyxl.Workbook()
    book.active["A1"] = text
    with tempfile.TemporaryDirectory() as folder:
        book.save(Path(folder, "a.xlsx"))
        read = openpyxl.load_workbook(Path(folder, "a.xlsx")).active["A1"].value
    return [read, *(str(folder.path) for folder in toolcell.folders())]


@toolcell.query
def package_data() -> list[Any]:
    """Reads what packages hold beside their code."""
    bundle = importlib.resources.files("certifi") / "cacert.pem"
    return [
        importlib.metadata.version("httpx"),
        "BEGIN CERTIFICATE" in bundle.read_text(),
        pkgutil.get_data("certifi", "cacert.pem") == bundle.read_bytes(),
        Path(httpx.__file__).with_name("none.txt").exists(),
        "_client" in [module.name for module in pkgutil.iter_modules(httpx.__path__)],
    ]


def with_http_client(url: str) -> tuple[int, str]:
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request("POST", parts.path, io.BytesIO(b"sent"))
    response = connection.getresponse()
    return response.status, response.read().decode()


async def with_async_httpx(url: str) -> httpx.Response:
    async with httpx.AsyncClient(follow_redirects=True, timeout=1) as client:
        return await client.post(url, content=b"sent")


@toolcell.action
def post(library: str, url: str) -> tuple[int, str]:
    """Posts "sent" with one of the libraries."""
    if library == "http.client":
        return with_http_client(url)
    send: dict[str, Callable[[], Any]] = {
        "requests": lambda: requests.post(url, data=iter([b"se", b"nt"]), timeout=1),
        "httpx": lambda: httpx.post(url, content=b"sent", follow_redirects=True, timeout=1),
        "async httpx": lambda: asyncio.run(with_async_httpx(url)),
    }
    try:
        response = send[library]()
    except (requests.Timeout, httpx.TimeoutException):
        return 0, "timed out"
    return response.status_code, response.text


@toolcell.query
def session(url: str) -> list[int]:
    """The lengths of a body that is read twice on one session, whole and then in pieces."""
    with requests.Session() as client:
        return [len(client.get(url).content), sum(map(len, client.get(url, stream=True).iter_content(1000)))]


@toolcell.query
async def cancelled(slow: str, quick: str) -> list[str]:
    """Gives up on one request, and then makes others in a task group."""
    async with httpx.AsyncClient() as client:
        with anyio.move_on_after(0.2) as scope:
            await client.get(slow)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(client.get(quick)) for _ in range(2)]
    return [str(scope.cancelled_caught), *(str(task.result().status_code) for task in tasks)]


@toolcell.query
async def workers() -> list[int]:
    """Gives work to threads, some of which calls back into the loop."""

    async def double(number: int) -> int:
        await asyncio.sleep(0.001)
        return 2 * number

    with ThreadPoolExecutor() as pool:
        pooled = sum(pool.map(abs, [-1, -2]))
    own_loop = await asyncio.to_thread(lambda: asyncio.run(double(2)))
    called_back = await asyncio.gather(*(anyio.to_thread.run_sync(anyio.from_thread.run, double, n) for n in (3, 4)))
    return [pooled, own_loop, *called_back]


@toolcell.query
def refusal(attempt: str, url: str) -> str:
    """What is said of something that a component cannot do."""
    secure = url.replace("http:", "https:")
    attempts: dict[str, Callable[[], object]] = {
        "thread": lambda: threading.Thread(target=print).start(),
        "client certificate": lambda: ssl.create_default_context().load_cert_chain("/tmp/me.pem"),
        "authority": lambda: requests.get(secure, verify=httpx.__file__),
        "proxy": lambda: requests.get(url, proxies={"http": url}),
        "deadlock": lambda: asyncio.run(asyncio.Event().wait()),
    }
    try:
        return f"it worked: {attempts[attempt]()}"
    except Exception as error:
        return str(error)
