"""A server on the official Python SDK: `stdio` or `http`."""

import asyncio
import base64
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("official", log_level="WARNING")


class Division(BaseModel):
    quotient: float


@server.tool()
def divide(a: float, b: float) -> Division:
    """Divides a by b."""
    if b == 0:
        raise ToolError("cannot divide by zero")
    return Division(quotient=a / b)


@server.tool()
def picture(data: str) -> Image:
    """Returns base64 data as an image."""
    return Image(data=base64.b64decode(data), format="png")


@server.tool()
async def count(steps: int, context: Context) -> str:
    """Reports each step."""
    for step in range(1, steps + 1):
        await context.report_progress(step, steps)
        await asyncio.sleep(0.15)
    return "counted"


if sys.argv[1] == "http":
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
else:
    server.run("stdio")
