"""Write a Toolcell capability as ordinary typed functions.

    import toolcell

    @toolcell.query
    def greet(name: str) -> str:
        "Greets someone by name."
        return f"Hello, {name}!"

Files are `open`, variables are `os.environ`, and HTTP is `urllib.request.urlopen`. The package also
imports on an ordinary Python, so that tools can be unit-tested as plain functions.
"""

from . import keyvalue, needs
from ._call import Caller, Folder, caller, folders, progress
from ._extensions import Message, prompt, resource
from ._failure import Failure
from ._output import Output
from ._shape import Field
from ._tool import action, job, query

__all__ = [
    "Caller",
    "Failure",
    "Field",
    "Folder",
    "Message",
    "Output",
    "action",
    "caller",
    "folders",
    "job",
    "keyvalue",
    "needs",
    "progress",
    "prompt",
    "query",
    "resource",
]
