"""An echo server on the official Python SDK: `python_sdk.py stdio|http`."""

import sys

import uvloop
from mcp.server.mcpserver import MCPServer

server = MCPServer("peer", log_level="ERROR")
# An echo needs neither tracing nor sealed request state.
server.middleware.clear()


# A plain function would go to a thread for each call, and structured output would send the text twice.
@server.tool(structured_output=False)
async def echo(text: str) -> str:
    """Returns its text."""
    return text


if sys.argv[1] == "stdio":
    uvloop.run(server.run_stdio_async())
else:
    import uvicorn

    uvicorn.run(
        server.streamable_http_app(stateless_http=True, json_response=True),
        port=0,
        loop="uvloop",
        http="httptools",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
    )
