"""The tool stands apart from `app`, since mypy checks only one module of that name in a run."""

import toolcell


@toolcell.query
def echo(text: str) -> str:
    """Returns its text."""
    return text
