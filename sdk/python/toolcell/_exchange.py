"""One request over wasi:http, on which every HTTP library is put, since a guest has no sockets."""

import string
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any
from urllib.parse import quote

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, streams
from wit_world.imports import wasi_http_types as wasi

from . import _call
from ._failure import Failure, RequestFailed, RequestTimedOut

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
_READ_BYTES = 65_536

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
    wasi.ErrorCode_TlsCertificateError: (
        "network",
        "Toolcell does not trust the server's certificate, and a tool cannot turn that check off",
        False,
    ),
}
# This call's requests that the policy refused, which a wrapped server may have kept quiet about.
DENIED: list[Failure] = []


class Exchange:
    """A request that was sent, and its response as it arrives.

    No method waits. One that returns None is to be called again once the pollable `ready` is.
    """

    def __init__(
        self,
        method: str,
        scheme: str,
        authority: str,
        target: str,
        headers: Iterable[tuple[str, bytes]],
        content: bytes,
        timeout: object,
    ) -> None:
        self._label = f"{method} {scheme}://{authority}{target}"
        if _call.building:
            raise RequestFailed(Failure("network", f"{self._label}: there is no network during the build"))
        try:
            request = _request(method, scheme, authority, target, headers)
        except (Err, UnicodeError):
            message = f"{scheme}://{authority}{target} is not an http or https URL, or a header is not allowed"
            raise RequestFailed(Failure("invalid_request", message)) from None
        # Dropping a resource before its children traps, and the collector keeps no order.
        self._resources = ExitStack()
        self.close = weakref.finalize(self, self._resources.close)
        body = request.body()
        try:
            self._pending = self._resources.enter_context(outgoing_handler.handle(request, _options(timeout)))
        except Err as error:
            raise self._failed(error.value) from None
        _write(body, content)
        self.ready = self._resources.enter_context(self._pending.subscribe())

    def head(self) -> tuple[int, list[tuple[str, bytes]]] | None:
        """The status and the headers."""
        arrived = self._pending.get()
        if arrived is None:
            return None
        if not isinstance(arrived.value, Ok):
            self.close()
            raise self._failed(arrived.value.value)
        hold = self._resources.enter_context
        response = hold(arrived.value.value)
        with response.headers() as fields:
            # The host has already undone the transfer encoding.
            headers = [(name, value) for name, value in fields.entries() if name != "transfer-encoding"]
        self._stream = hold(hold(response.consume()).stream())
        self.ready = hold(self._stream.subscribe())
        return response.status(), headers

    def read(self) -> bytes | None:
        """More of the body, which is empty at its end."""
        try:
            return self._stream.read(_READ_BYTES) or None
        except Err as error:
            if isinstance(error.value, streams.StreamError_Closed):
                return b""
            code = wasi.http_error_code(error.value.value) or wasi.ErrorCode_HttpResponseIncomplete()
            raise self._failed(code) from None

    def _failed(self, code: object) -> RequestFailed:
        other = ("network", type(code).__name__.removeprefix("ErrorCode_"), False)
        word, message, retryable = _FAILURES.get(type(code), other)
        kind = RequestTimedOut if isinstance(code, wasi.ErrorCode_ConnectionReadTimeout) else RequestFailed
        failure = Failure(word, f"{self._label}: {message}", retryable)
        if word == "denied":
            DENIED.append(failure)
        return kind(failure)


def _request(method: str, scheme: str, authority: str, target: str, headers: Iterable[tuple[str, bytes]]) -> Any:
    fields = wasi.Fields.from_list([(name, value) for name, value in headers if name.lower() not in _HOSTS_OWN])
    request = wasi.OutgoingRequest(fields)
    request.set_method(wasi.Method_Other(method.upper()))
    request.set_scheme(wasi.Scheme_Https() if scheme == "https" else wasi.Scheme_Http())
    name, colon, port = authority.partition(":")
    request.set_authority(authority if name.isascii() else name.encode("idna").decode() + colon + port)
    request.set_path_with_query("/" + quote(target.removeprefix("/"), safe=string.punctuation))
    return request


def _options(timeout: object) -> Any:
    if not isinstance(timeout, int | float):
        return None
    options, nanoseconds = wasi.RequestOptions(), int(min(max(timeout, 0), 86_400) * 1e9)
    options.set_first_byte_timeout(nanoseconds)
    options.set_between_bytes_timeout(nanoseconds)
    return options


def _write(body: Any, content: bytes) -> None:
    try:
        with body.write() as stream:
            for start in range(0, len(content), _WRITE_BYTES):
                stream.blocking_write_and_flush(content[start : start + _WRITE_BYTES])
        wasi.OutgoingBody.finish(body, None)
    except Err:
        pass  # The request was refused, and its response says why.
