"""An event loop that waits on WASI's pollables, and runs inline what another loop would give to a thread."""

import asyncio
import concurrent.futures
import contextvars
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NoReturn

from wit_world.imports import monotonic_clock, poll

# The loops that stand still while a function that they would have given to a thread runs.
_interrupted: list["Loop"] = []


class Loop(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        self._waiting: dict[asyncio.Future[None], Any] = {}
        self._jobs: deque[tuple[asyncio.Future[Any], Callable[[], object]]] = deque()

    async def until_ready(self, pollable: Any) -> None:
        future = self.create_future()
        self._waiting[future] = pollable
        try:
            await future
        finally:
            del self._waiting[future]

    def select(self, timeout: float | None) -> list[asyncio.Future[None]]:
        """The futures whose pollables are ready. `BaseEventLoop` asks this of its selector."""
        timeout = 0 if self._jobs else timeout
        futures = [future for future in self._waiting if not future.done()]
        if not futures:
            if timeout is None:
                raise RuntimeError("every task waits for another, and no request or timer is left to wake one")
            if timeout:
                time.sleep(timeout)
            return []
        with ExitStack() as resources:
            pollables = [self._waiting[future] for future in futures]
            if timeout is not None:
                pollables.append(resources.enter_context(monotonic_clock.subscribe_duration(int(timeout * 1e9))))
            return [futures[index] for index in poll.poll(pollables) if index < len(futures)]

    def _process_events(self, ready: list[asyncio.Future[None]]) -> None:
        for future in ready:
            future.set_result(None)
        # No task or callback is under way here, so a job may turn this loop, or run one of its own.
        if self._jobs:
            self._run_job(*self._jobs.popleft())

    def _run_job(self, future: asyncio.Future[Any], job: Callable[[], object]) -> None:
        if future.cancelled():
            return
        outcome: concurrent.futures.Future[object] = concurrent.futures.Future()
        _interrupted.append(self)
        asyncio._set_running_loop(None)
        try:
            outcome.set_result(contextvars.Context().run(job))
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            asyncio._set_running_loop(_interrupted.pop())
        internals: Any = asyncio.futures
        internals._copy_future_state(outcome, future)

    def run_in_executor(self, executor: object, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        future = self.create_future()
        self._jobs.append((future, lambda: func(*args)))
        return future

    def _write_to_self(self) -> None:
        """There is no other thread to wake the loop from."""

    def add_signal_handler(self, sig: int, callback: Callable[..., object], *args: Any) -> None:  # type: ignore[override]
        """No signal reaches a component."""

    def remove_signal_handler(self, sig: int) -> bool:
        return False

    async def create_connection(self, *arguments: object, **options: object) -> NoReturn:
        raise OSError("asyncio has no sockets in a component; make HTTP requests with httpx")

    async def create_server(self, *arguments: object, **options: object) -> NoReturn:
        raise OSError("a component cannot listen; an MCP server must serve over stdio")

    async def _make_subprocess_transport(self, *arguments: object, **options: object) -> None:
        raise OSError("a component cannot start a process; run this server with `toolcell add pypi:`")


_result = concurrent.futures.Future.result


def _result_from_the_loop(future: concurrent.futures.Future[Any], timeout: float | None = None) -> Any:
    """Turns the loop that a job waits for, as after `run_coroutine_threadsafe`."""
    if _interrupted and not future.done():
        loop: Any = _interrupted[-1]
        running = asyncio._get_running_loop()
        expired = loop.create_future()
        timer = None if timeout is None else loop.call_later(timeout, expired.set_result, None)
        asyncio._set_running_loop(loop)
        try:
            while not (future.done() or expired.done()):
                loop._run_once()
        finally:
            asyncio._set_running_loop(running)
            if timer:
                timer.cancel()
    return _result(future, 0)


def adapt(module: Any) -> None:
    module.EventLoop = module.SelectorEventLoop = module.unix_events._UnixDefaultEventLoopPolicy._loop_factory = Loop
    future: Any = concurrent.futures.Future
    future.result = _result_from_the_loop
