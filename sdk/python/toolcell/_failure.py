"""Failures of a tool's own business."""

import errno
from urllib.error import URLError


class Failure(Exception):
    """A failure that the caller gets as a result. Say in the message what to do about it.

    Args:
        code: A short word for programs, such as `not_found`.
        retryable: The same call may succeed later.
        details: Data for programs.
    """

    def __init__(self, code: str, message: str, retryable: bool = False, details: object = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.details = details

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class RequestFailed(ConnectionError):
    """A request that the host denied or could not make, as the HTTP libraries expect to hear of it."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(str(failure))
        self.failure = failure


class RequestTimedOut(RequestFailed, TimeoutError):
    pass


_HTTP_LIBRARIES = ("httpx", "httpx2", "requests", "urllib3")


def _failed_request(error: BaseException | None) -> Failure | None:
    """The failure that an HTTP library has wrapped in errors of its own."""
    while error is not None and type(error).__module__.partition(".")[0] in _HTTP_LIBRARIES:
        error = error.__cause__ or error.__context__
    return error.failure if isinstance(error, RequestFailed) else None


def as_failure(error: BaseException) -> Failure | None:
    """What the caller is told of an uncaught exception. None means that it is a bug."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, BaseExceptionGroup):
        failures = [as_failure(each) for each in error.exceptions]
        return failures[0] if all(failures) else None
    if failure := _failed_request(error):
        return failure
    if isinstance(error, URLError):
        return as_failure(error.reason) if isinstance(error.reason, BaseException) else None
    if not isinstance(error, OSError):
        return None
    if isinstance(error, PermissionError) or error.errno == errno.EROFS:
        code, message = "denied", "this tool was not granted that"
    elif isinstance(error, FileNotFoundError):
        code, message = "not_found", "no such file or folder"
    elif error.errno in (errno.ENOSPC, errno.EDQUOT):
        code, message = "full", "there is no room left to write"
    else:
        return None
    if error.errno is None and error.args:
        return Failure(code, str(error))  # The tool raised it, in its own words.
    return Failure(code, message if error.filename is None else f"{error.filename}: {message}")
