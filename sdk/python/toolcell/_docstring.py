"""A docstring as a description, and one for each name under `Args:` or `Attributes:`."""

import inspect
import re

_SECTION = re.compile(r"^(?:Args|Arguments|Parameters|Attributes):[ \t]*\n((?:[ \t]+.*(?:\n|\Z)|\n)*)", re.MULTILINE)
_ENTRY = re.compile(r"(\w+)\s*(?:\(.*?\))?:(.*)")


def parse(docstring: str | None) -> tuple[str, dict[str, str]]:
    text = inspect.cleandoc(docstring or "")
    described: dict[str, str] = {}
    for section in _SECTION.findall(text):
        name = None
        for line in inspect.cleandoc("\n" + section).splitlines():
            if entry := _ENTRY.match(line):
                name = entry[1]
                described[name] = entry[2].strip()
            elif name:
                described[name] = f"{described[name]} {line.strip()}".strip()
    return _SECTION.sub("", text).strip(), described
