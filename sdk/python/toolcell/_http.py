"""`urllib.request` and `http.client` over wasi:http."""

import errno
import http.client
import io
import socket
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar
from urllib.error import URLError

from ._exchange import Exchange
from ._failure import Failure, RequestFailed

T = TypeVar("T")


def install() -> None:
    """Changes the handlers that every opener starts with, and how a connection is made."""
    library: Any = urllib.request
    library.HTTPHandler.http_open = library.HTTPSHandler.https_open = staticmethod(_open)
    client: Any = http.client
    client.HTTPConnection.connect = client.HTTPSConnection.connect = connect


@contextmanager
def without_sockets() -> Iterator[None]:
    """For the build: the C library would keep its handle of the network, which means nothing in a call."""

    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise OSError(errno.ENETDOWN, "there is no network during the build")

    sockets: Any = socket
    real = sockets.socket.__init__, sockets.getaddrinfo, sockets.gethostbyname
    sockets.socket.__init__ = sockets.getaddrinfo = sockets.gethostbyname = refuse
    try:
        yield
    finally:
        sockets.socket.__init__, sockets.getaddrinfo, sockets.gethostbyname = real


def refuse_proxy() -> NoReturn:
    raise RequestFailed(Failure("invalid_request", "a tool cannot choose a proxy, since Toolcell makes its requests"))


def wait(exchange: Exchange, step: Callable[[], T | None]) -> T:
    """Blocks until one of the exchange's methods has its result."""
    while (result := step()) is None:
        exchange.ready.block()
    return result


def _content(data: Any) -> bytes:
    if data is None:
        return b""
    if hasattr(data, "read"):
        data = data.read()
    if isinstance(data, str):
        return data.encode()
    return bytes(data) if isinstance(data, bytes | bytearray | memoryview) else b"".join(data)


def _open(request: urllib.request.Request) -> http.client.HTTPResponse:
    method = request.get_method()
    try:
        headers = [
            (name, value if isinstance(value, bytes) else str(value).encode("latin-1"))
            for name, value in request.header_items()
        ]
    except UnicodeError:
        raise URLError(Failure("invalid_request", f"a header for {request.full_url} is not allowed")) from None
    content = _content(request.data)
    try:
        exchange = Exchange(method, request.type, request.host, request.selector, headers, content, request.timeout)
        connection: Any = _Response(exchange, lambda error: URLError(error.failure))
    except RequestFailed as error:
        raise URLError(error.failure) from None
    response: Any = http.client.HTTPResponse(connection, method=method)
    response.begin()
    response.url, response.msg = request.full_url, response.reason
    result: http.client.HTTPResponse = response
    return result


def connect(connection: Any) -> None:
    """Stands for `HTTPConnection.connect`."""
    if connection._tunnel_host:
        refuse_proxy()
    connection.sock = _Socket(connection)


class _Socket:
    """Collects a request as `http.client` writes it, and sends it when the response is asked for."""

    def __init__(self, connection: http.client.HTTPConnection) -> None:
        self._scheme = "https" if connection.default_port == http.client.HTTPS_PORT else "http"
        host = f"[{connection.host}]" if ":" in connection.host else connection.host
        self._authority = host if connection.port == connection.default_port else f"{host}:{connection.port}"
        self._timeout: object = connection.timeout
        self._written = io.BytesIO()

    def sendall(self, data: bytes) -> None:
        self._written.write(data)

    def settimeout(self, timeout: object) -> None:
        self._timeout = timeout

    def close(self) -> None:
        """A response outlives its connection, as it does with a real socket."""

    def makefile(self, mode: str) -> io.BufferedReader:
        written, self._written = self._written, io.BytesIO()
        written.seek(0)
        method, target, _ = written.readline().decode("latin-1").split(" ")
        if not target.startswith("/"):
            refuse_proxy()
        lines = (line.partition(b":") for line in iter(lambda: written.readline().rstrip(b"\r\n"), b""))
        headers = [(name.decode("latin-1").lower(), value.strip()) for name, _, value in lines]
        content = _unchunked(written) if ("transfer-encoding", b"chunked") in headers else written.read()
        exchange = Exchange(method, self._scheme, self._authority, target, headers, content, self._timeout)
        return _Response(exchange, lambda error: error).makefile(mode)


def _unchunked(written: io.BytesIO) -> bytes:
    chunks = []
    while size := int(written.readline().partition(b";")[0], 16):
        chunks.append(written.read(size))
        written.readline()
    return b"".join(chunks)


class _Response(io.RawIOBase):
    """A response as the socket that `http.client` would have read it from, so that it streams."""

    def __init__(self, exchange: Exchange, reported: Callable[[RequestFailed], Exception]) -> None:
        self._exchange = exchange
        self._reported = reported
        status, headers = wait(exchange, exchange.head)
        lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, '')}".encode()]
        lines += [name.encode() + b": " + value for name, value in headers]
        self._unread = memoryview(b"\r\n".join(lines) + b"\r\n\r\n")

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            self._unread = self._unread or memoryview(wait(self._exchange, self._exchange.read))
        except RequestFailed as error:
            raise self._reported(error) from None
        chunk, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        self._exchange.close()
        super().close()
