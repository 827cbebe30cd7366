"""The default transports of httpx and httpx2, over wasi:http."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .._exchange import Exchange
from .._failure import RequestFailed, RequestTimedOut
from .._http import refuse_proxy, wait

T = TypeVar("T")


async def _awaited(exchange: Exchange, step: Callable[[], T | None]) -> T:
    loop: Any = asyncio.get_running_loop()
    while (result := step()) is None:
        await loop.until_ready(exchange.ready)
    return result


def _configure(transport: object, verify: object = True, cert: object = None, *_: object, **options: object) -> None:
    if options.get("proxy") or options.get("uds"):
        refuse_proxy()
    if isinstance(verify, str):
        ssl.create_default_context(cafile=verify)
    if cert:
        ssl.create_default_context().load_cert_chain(str(cert))


def adapt(httpx: Any) -> None:
    @contextmanager
    def reported_as(kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except RequestFailed as error:
            raise (httpx.ReadTimeout if isinstance(error, RequestTimedOut) else kind)(str(error)) from error

    def send(request: Any, content: bytes) -> Exchange:
        url = request.url
        if url.scheme not in ("http", "https"):
            raise httpx.UnsupportedProtocol(f"{url} does not start with http:// or https://")
        headers = [(name.decode("latin-1"), value) for name, value in request.headers.raw]
        timeout = request.extensions.get("timeout", {}).get("read")
        return Exchange(
            request.method, url.scheme, url.netloc.decode(), url.raw_path.decode(), headers, content, timeout
        )

    class Body(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, exchange: Exchange) -> None:
            self._exchange = exchange

        def __iter__(self) -> Iterator[bytes]:
            with reported_as(httpx.ReadError):
                while chunk := wait(self._exchange, self._exchange.read):
                    yield chunk

        async def __aiter__(self) -> AsyncIterator[bytes]:
            with reported_as(httpx.ReadError):
                while chunk := await _awaited(self._exchange, self._exchange.read):
                    yield chunk

        def close(self) -> None:
            self._exchange.close()

        async def aclose(self) -> None:
            self._exchange.close()

    def handle_request(transport: object, request: Any) -> Any:
        with reported_as(httpx.ConnectError):
            exchange = send(request, b"".join(request.stream))
            status, headers = wait(exchange, exchange.head)
        return httpx.Response(status, headers=headers, stream=Body(exchange))

    async def handle_async_request(transport: object, request: Any) -> Any:
        with reported_as(httpx.ConnectError):
            exchange = send(request, b"".join([chunk async for chunk in request.stream]))
            try:
                status, headers = await _awaited(exchange, exchange.head)
            except asyncio.CancelledError:
                exchange.close()
                raise
        return httpx.Response(status, headers=headers, stream=Body(exchange))

    # There is no pool to open or close, which is how the base classes behave.
    for name in ("__enter__", "__exit__", "close"):
        setattr(httpx.HTTPTransport, name, getattr(httpx.BaseTransport, name))
    for name in ("__aenter__", "__aexit__", "aclose"):
        setattr(httpx.AsyncHTTPTransport, name, getattr(httpx.AsyncBaseTransport, name))
    httpx.HTTPTransport.__init__ = httpx.AsyncHTTPTransport.__init__ = _configure
    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request
