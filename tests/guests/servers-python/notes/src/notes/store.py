"""Notes in a JSON file, which is read once, as the server starts."""

import json
import os
from pathlib import Path

FILE = Path(os.environ.get("NOTES_FILE", "/notes/notes.json"))


def load() -> dict[str, str]:
    return dict(json.loads(FILE.read_text())) if FILE.exists() else {}


def save(notes: dict[str, str]) -> None:
    FILE.parent.mkdir(parents=True, exist_ok=True)
    FILE.write_text(json.dumps(notes))
