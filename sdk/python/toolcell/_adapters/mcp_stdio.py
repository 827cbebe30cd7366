"""The MCP SDK's stdio transport talks to the session in memory."""

from typing import Any

from .._server import session


def adapt(stdio: Any) -> None:
    stdio_server = stdio.stdio_server

    def in_memory(stdin: object = None, stdout: object = None) -> Any:
        pipes = session.current()
        return stdio_server(pipes, pipes)

    stdio.stdio_server = in_memory
