"""The client's side of one MCP session, in the place of the server's stdin and stdout."""

import asyncio
import json
import sys
from collections.abc import Generator
from typing import Any, Self

from .. import _call, _log
from .._failure import Failure

Json = dict[str, Any]
# It yields each request's method and parameters, and is sent the result, or thrown a `Refusal`.
Script = Generator[tuple[str, Json], Json, Any]

METHOD_NOT_FOUND = -32601
_CODES = {-32602: "invalid_input", -32002: "not_found"}
_GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"roots": {}},
    "clientInfo": {"name": "toolcell", "version": "1"},
}


class Refusal(Failure):
    """A JSON-RPC error."""

    def __init__(self, error: Json) -> None:
        super().__init__(_CODES.get(error["code"], "error"), error["message"])
        self.number = error["code"]


class Session:
    """Greets the server, runs a script, and then ends the server's input.

    Attributes:
        server: The result of `initialize`.
        connected: The server has opened its transport.
        finished: The script has run to its end, and left its `result` or its `failure`.
    """

    def __init__(self, script: Script) -> None:
        self.server: Json = {}
        self.connected = False
        self.finished = False
        self.result: Any = None
        self.failure: Failure | None = None
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        self._asked = 0
        self._script = self._after_greeting(script)
        self._ask(*next(self._script))

    def _after_greeting(self, script: Script) -> Script:
        self.server = yield "initialize", _GREETING
        self._send({"method": "notifications/initialized"})
        return (yield from script)

    def __enter__(self) -> Self:
        _open.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _open.pop()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        line = await self._lines.get()
        if line is None:
            raise StopAsyncIteration
        return line

    async def write(self, line: str) -> None:
        message = json.loads(line)
        if "method" not in message:
            self._answered(message)
        elif "id" in message:
            self._send({"id": message["id"], **_reply(message["method"])})
        else:
            _notified(message["method"], message.get("params", {}))

    async def flush(self) -> None:
        pass

    def _send(self, message: Json) -> None:
        self._lines.put_nowait(json.dumps({"jsonrpc": "2.0", **message}))

    def _ask(self, method: str, parameters: Json) -> None:
        self._asked += 1
        self._send({"id": self._asked, "method": method, "params": parameters})

    def _answered(self, message: Json) -> None:
        try:
            if "error" in message:
                self._ask(*self._script.throw(Refusal(message["error"])))
            else:
                self._ask(*self._script.send(message["result"]))
            return
        except StopIteration as end:
            self.result = end.value
        except Failure as failure:
            self.failure = failure
        self.finished = True
        self._lines.put_nowait(None)


_open: list[Session] = []


def current() -> Session:
    """The session for a transport that is being opened."""
    if not _open:
        raise RuntimeError("a tool cannot serve MCP itself; make a project for a server with `toolcell new --from`")
    _open[-1].connected = True
    return _open[-1]


def _reply(method: str) -> Json:
    if method == "ping":
        return {"result": {}}
    if method == "roots/list":
        return {"result": {"roots": [{"uri": folder.path.as_uri()} for folder in granted()]}}
    message = f"a component cannot ask its client for {method}; run this server with `toolcell add pypi:`"
    return {"error": {"code": METHOD_NOT_FOUND, "message": message}}


def granted() -> list[_call.Folder]:
    return [] if _call.building else _call.folders()


def _notified(method: str, parameters: Json) -> None:
    if method == "notifications/progress" and not _call.building:
        _call.progress(parameters["progress"], parameters.get("total"), parameters.get("message"))
    elif method == "notifications/message":
        data = parameters.get("data")
        print(_log.leveled(parameters["level"], data if isinstance(data, str) else json.dumps(data)), file=sys.stderr)
