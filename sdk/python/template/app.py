"""Greetings."""

import toolcell

__version__ = "0.1.0"

# Say what the tools need, and `toolcell add` asks the user for it:
# toolcell.needs.read("/data", "to read your notes")
# toolcell.needs.url("https://api.example.com/", "to look up orders")


@toolcell.query
def greet(name: str) -> str:
    """Greets someone by name.

    Args:
        name: Who to greet.
    """
    return f"Hello, {name}!"
