"""anyio's worker threads are the event loop's inline jobs."""

import asyncio
import contextvars
import importlib
import sys
from collections.abc import Callable
from typing import Any


def adapt(anyio: Any) -> None:
    backend: Any = importlib.import_module("anyio._backends._asyncio")

    async def run_sync(
        func: Callable[..., object], args: tuple[object, ...], abandon_on_cancel: bool = False, limiter: object = None
    ) -> object:
        await backend.AsyncIOBackend.checkpoint()
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        if sniffio := sys.modules.get("sniffio"):
            context.run(sniffio.current_async_library_cvar.set, None)

        def job() -> object:
            # One job can start while another waits for the loop, and they share the only thread.
            outer = dict(vars(backend.threadlocals))
            try:
                with backend.claim_worker_thread(backend.AsyncIOBackend, loop):
                    backend.threadlocals.current_cancel_scope = scope._parent_scope or scope
                    return context.run(func, *args)
            finally:
                vars(backend.threadlocals).clear()
                vars(backend.threadlocals).update(outer)

        with backend.CancelScope(shield=not abandon_on_cancel) as scope:
            return await loop.run_in_executor(None, job)

    backend.AsyncIOBackend.run_sync_in_worker_thread = staticmethod(run_sync)
