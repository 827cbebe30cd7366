"""A `ThreadPoolExecutor` runs each function as it is submitted."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


def _submit(executor: Any, function: Callable[..., object], /, *arguments: object, **options: object) -> Future[object]:
    if executor._shutdown:
        raise RuntimeError("cannot schedule new futures after shutdown")
    if not hasattr(executor, "_worker"):
        executor._worker = executor._create_worker_context()
        executor._worker.initialize()
    future: Future[object] = Future()
    try:
        future.set_result(function(*arguments, **options))
    except BaseException as error:
        future.set_exception(error)
    return future


def adapt(module: Any) -> None:
    module.ThreadPoolExecutor.submit = _submit
