"""`urllib.request` over wasi:http, since a guest has no sockets."""

import io
import string
import urllib.request
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from http.client import HTTPResponse, responses
from typing import Any
from urllib.error import URLError
from urllib.parse import quote

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, streams
from wit_world.imports import wasi_http_types as wasi

from ._failure import Failure

# Headers about the connection, which is the host's. It refuses a request that sets one.
_HOSTS_OWN = frozenset(
    (
        "connection",
        "content-length",
        "host",
        "http2-settings",
        "keep-alive",
        "proxy-connection",
        "transfer-encoding",
        "upgrade",
    )
)
# The most that `blocking-write-and-flush` takes.
_WRITE_BYTES = 4096

_UNREACHABLE = ("network", "the server cannot be reached", True)
_FAILURES: dict[type, tuple[str, str, bool]] = {
    wasi.ErrorCode_HttpRequestDenied: ("denied", "this tool was not granted that request", False),
    wasi.ErrorCode_DestinationIpProhibited: (
        "denied",
        "the host is at a private address, which this tool was not granted",
        False,
    ),
    wasi.ErrorCode_DnsError: ("network", "the host's name is not known", True),
    wasi.ErrorCode_ConnectionRefused: _UNREACHABLE,
    wasi.ErrorCode_ConnectionTimeout: _UNREACHABLE,
    wasi.ErrorCode_ConnectionReadTimeout: ("network", "the server did not answer in time", True),
}


def install() -> None:
    """Changes the handler that every opener starts with. Without `ssl` there is none for HTTPS, so it does both."""
    handler: Any = urllib.request.HTTPHandler
    handler.http_open = handler.https_open = staticmethod(_send)
    handler.https_request = handler.http_request


def _failed(request: urllib.request.Request, error: object) -> URLError:
    other = ("network", type(error).__name__.removeprefix("ErrorCode_"), False)
    code, message, retryable = _FAILURES.get(type(error), other)
    return URLError(Failure(code, f"{request.get_method()} {request.full_url}: {message}", retryable))


def _head(request: urllib.request.Request) -> Any:
    try:
        headers = [
            (name, value if isinstance(value, bytes) else str(value).encode("latin-1"))
            for name, value in request.header_items()
            if name.lower() not in _HOSTS_OWN
        ]
        head = wasi.OutgoingRequest(wasi.Fields.from_list(headers))
        head.set_method(wasi.Method_Other(request.get_method().upper()))
        head.set_scheme(wasi.Scheme_Https() if request.type == "https" else wasi.Scheme_Http())
        name, colon, port = request.host.partition(":")
        head.set_authority(request.host if name.isascii() else name.encode("idna").decode() + colon + port)
        head.set_path_with_query("/" + quote(request.selector.removeprefix("/"), safe=string.punctuation))
    except (Err, UnicodeError):
        message = f"{request.full_url} is not an http or https URL, or a header is not allowed"
        raise URLError(Failure("invalid_request", message)) from None
    return head


def _options(timeout: object) -> Any:
    if not isinstance(timeout, int | float):
        return None
    options, nanoseconds = wasi.RequestOptions(), int(min(max(timeout, 0), 86_400) * 1e9)
    options.set_first_byte_timeout(nanoseconds)
    options.set_between_bytes_timeout(nanoseconds)
    return options


def _content(data: Any) -> bytes:
    if data is None:
        return b""
    if hasattr(data, "read"):
        data = data.read()
    if isinstance(data, str):
        return data.encode()
    return bytes(data) if isinstance(data, bytes | bytearray | memoryview) else b"".join(data)


def _write(body: Any, content: bytes) -> None:
    try:
        with body.write() as stream:
            for start in range(0, len(content), _WRITE_BYTES):
                stream.blocking_write_and_flush(content[start : start + _WRITE_BYTES])
        wasi.OutgoingBody.finish(body, None)
    except Err:
        pass  # The request was refused, and its response says why.


def _send(request: urllib.request.Request) -> HTTPResponse:
    head, content = _head(request), _content(request.data)
    body = head.body()
    try:
        pending = outgoing_handler.handle(head, _options(request.timeout))
    except Err as error:
        raise _failed(request, error.value) from None
    with pending:
        _write(body, content)
        with pending.subscribe() as ready:
            ready.block()
        answer = pending.get().value
    if not isinstance(answer, Ok):
        raise _failed(request, answer.value)
    connection: Any = _Connection(request, answer.value)
    response: Any = HTTPResponse(connection, method=request.get_method())
    response.begin()
    response.url, response.msg = request.full_url, response.reason
    result: HTTPResponse = response
    return result


def _as_sent(status: int, headers: Iterable[tuple[str, bytes]]) -> bytes:
    lines = [f"HTTP/1.1 {status} {responses.get(status, '')}".encode()]
    # The host has already undone the transfer encoding.
    lines += [name.encode() + b": " + value for name, value in headers if name != "transfer-encoding"]
    return b"\r\n".join(lines) + b"\r\n\r\n"


class _Connection(io.RawIOBase):
    """A response as the socket that `http.client` would have read it from, so that it streams."""

    def __init__(self, request: urllib.request.Request, response: Any) -> None:
        self._request = request
        # Dropping a resource before its children traps, and the collector keeps no order.
        resources = ExitStack()
        self._release = weakref.finalize(self, resources.close)
        resources.enter_context(response)
        with response.headers() as headers:
            self._unread = _as_sent(response.status(), headers.entries())
        self._stream = resources.enter_context(resources.enter_context(response.consume()).stream())

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            while not self._unread:
                self._unread = self._stream.blocking_read(len(buffer))
        except Err as error:
            if isinstance(error.value, streams.StreamError_Closed):
                return 0
            code = wasi.http_error_code(error.value.value) or wasi.ErrorCode_HttpResponseIncomplete()
            raise _failed(self._request, code) from None
        chunk, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        self._release()
        super().close()
