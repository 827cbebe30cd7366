"""The component's exports. All but `describe` and `invoke` runs once, during the build."""

import gc
import importlib
import inspect
import os
import sys
import sysconfig
import traceback
from typing import Any, NoReturn

from componentize_py_types import Err
from wit_world.exports import provider as wit

from . import _http, _snapshot, _tool, needs
from ._failure import Failure, as_failure
from ._json import dumps, well_formed
from ._output import Media, Other, Text

# Common imports that happen inside the standard library's functions. Any other works too, but is
# compiled again in every call that needs it.
_PRELOADED = (
    "_strptime",
    "encodings.ascii",
    "encodings.cp1252",
    "encodings.idna",
    "encodings.latin_1",
    "encodings.utf_16",
    "encodings.utf_8_sig",
    # componentize-py seeds this module's generator, and fills `os.environ`, at the start of each call.
    "random",
)


def load(name: str) -> type:
    """Imports the project's `app`, and returns the class that componentize-py exports."""
    _http.install()
    app = importlib.import_module("app")
    tools = _tool.resolve(_tool.DECLARED)
    extras = {"name": name, "needs": needs.DECLARED}
    if hasattr(app, "__version__"):
        extras["version"] = str(app.__version__)
    description = inspect.cleandoc(app.__doc__ or name)
    manifest = wit.Manifest(description, [_described(tool) for tool in tools.values()], dumps(extras))

    class Provider:
        def describe(self) -> Any:
            return manifest

        def invoke(self, name: str, arguments: str) -> Any:
            try:
                result = _outcome(tools, name, arguments)
            except BaseException as error:
                _crash(error)
            if isinstance(result, wit.Failure):
                raise Err(result)
            return result

    for module in _PRELOADED:
        importlib.import_module(module)
    sysconfig.get_config_vars()  # Its first use looks at files, as when `zoneinfo` is imported.
    _snapshot.keep_sources(project=os.path.dirname(app.__file__ or ""))
    # A collection that visited the snapshot's objects would copy their pages in every call.
    gc.collect()
    gc.freeze()
    return Provider


def _described(tool: _tool.Tool) -> Any:
    return wit.Tool(
        name=tool.name,
        description=tool.description,
        kind=wit.Kind[tool.kind.upper()],
        destructive=tool.destructive,
        input_schema=dumps(tool.input_schema),
        output_schema=None if tool.output_schema is None else dumps(tool.output_schema),
        extras=dumps(tool.extras),
    )


def _outcome(tools: dict[str, _tool.Tool], name: str, arguments: str) -> Any:
    try:
        if name not in tools:
            raise Failure("unknown_tool", f"there is no tool {name}")
        output = tools[name].invoke(arguments)
    except Exception as error:
        failure = as_failure(error)
        if failure is None:
            raise
        extras: dict[str, object] = {"retryable": True} if failure.retryable else {}
        if failure.details is not None:
            extras["details"] = failure.details
        return wit.Failure(str(failure.code), well_formed(str(failure.message)), dumps(extras))
    return wit.Output(output.structured_json, [_content(block) for block in output.blocks], None)


def _content(block: Text | Media | Other) -> Any:
    if isinstance(block, Text):
        return wit.Content_Text(block.text)
    if isinstance(block, Other):
        return wit.Content_Other(block.json)
    media = wit.Media(block.mime_type, block.data)
    return wit.Content_Image(media) if block.kind == "image" else wit.Content_Audio(media)


def _crash(error: BaseException) -> NoReturn:
    """Prints the traceback from the tool's own code on, and traps, so that the host reports `crashed`."""
    try:
        frames = error.__traceback__
        while frames and frames.tb_next and frames.tb_frame.f_globals.get("__package__") == __package__:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.stderr.flush()
    finally:
        os.abort()
