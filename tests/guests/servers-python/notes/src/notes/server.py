"""A packaged server on the second major version of the official SDK, which knows nothing of Toolcell."""

import sys
from importlib.metadata import version

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations

from . import store

server = MCPServer("notes", version=version("notes"))
notes = store.load()
views = 0


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def titles() -> list[str]:
    """Lists the notes."""
    global views
    views += 1
    return sorted(notes)


@server.tool()
def write(title: str, text: str, context: Context) -> str:
    """Writes a note."""
    notes[title] = text
    store.save(notes)
    anyio.from_thread.run(context.report_progress, 1, 1)
    return f"{sys.argv[1]} wrote {title}"


@server.resource("notes://note/{title}")
def note(title: str) -> str:
    """One note."""
    return notes[title]


@server.prompt()
def review(title: str) -> str:
    """Asks for a review."""
    return f"Review: {notes[title]}"


def main() -> None:
    server.run()
