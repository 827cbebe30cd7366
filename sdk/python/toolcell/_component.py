"""The component's exports. `load` runs once, during the build, and the methods of its classes run in calls."""

import gc
import importlib
import inspect
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn, TypeVar

from componentize_py_types import Err
from wit_world.exports import completions as wit_completions
from wit_world.exports import prompts as wit_prompts
from wit_world.exports import provider as wit
from wit_world.exports import resources as wit_resources

from . import _call, _extensions, _http, _log, _snapshot, _tool, needs
from ._failure import Failure, as_failure
from ._json import dumps, well_formed
from ._output import Media, Other, Output, Text
from ._served import Prompt, Resource, Tool

T = TypeVar("T")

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


class Offer(NamedTuple):
    """What a component serves: an app's functions, or what a wrapped server lists."""

    description: str
    tools: Mapping[str, Tool]
    resources: Mapping[str, Resource]
    prompts: Mapping[str, Prompt]
    extras: dict[str, object]


def load(name: str) -> tuple[type, ...]:
    """Imports the project's `app`, and returns a class for each interface that the component exports."""
    with building():
        app = importlib.import_module("app")
    tools = _tool.resolve(_tool.DECLARED)
    resources, prompts = _extensions.resolve(_extensions.RESOURCES), _extensions.resolve(_extensions.PROMPTS)
    if not (tools or resources or prompts):
        raise TypeError("there are no tools; put @toolcell.query, @toolcell.action or @toolcell.job on a function")
    extras: dict[str, object] = {"name": name, "needs": needs.DECLARED}
    if hasattr(app, "__version__"):
        extras["version"] = str(app.__version__)
    classes = exports(Offer(inspect.cleandoc(app.__doc__ or name), tools, resources, prompts, extras))
    freeze(whole_project=False)
    return classes


@contextmanager
def building() -> Iterator[None]:
    """Surrounds the project's code during the build."""
    _http.install()
    _log.install()
    with _log.held_back(), _http.without_sockets():
        yield


def exports(offer: Offer) -> tuple[type, ...]:
    described = [_described(tool) for tool in offer.tools.values()]
    manifest = wit.Manifest(offer.description, described, dumps({**offer.extras, "scratch": True}))

    class Provider:
        def describe(self) -> Any:
            return manifest

        def invoke(self, name: str, arguments: str) -> Any:
            return _answer(lambda: _output(_named(offer.tools, name, "unknown_tool").invoke(arguments)), _tool_failure)

    return Provider, _resources(offer.resources), _prompts(offer.prompts), _completions(offer.resources, offer.prompts)


def freeze(*, whole_project: bool, precompiled: Iterable[str] = ()) -> None:
    """Readies the interpreter for its snapshot."""
    for module in _PRELOADED:
        importlib.import_module(module)
    sysconfig.get_config_vars()  # Its first use looks at files, as when `zoneinfo` is imported.
    _snapshot.keep_sources(whole_project=whole_project, precompiled=precompiled)
    _call.building = False
    # A collection that visited the snapshot's objects would copy their pages in every call.
    gc.collect()
    gc.freeze()


def _resources(resources: Mapping[str, Resource]) -> type:
    entries = [
        wit_resources.Entry(each.name, each.description, each.uri, each.mime_type, dumps(each.extras))
        for each in resources.values()
    ]

    class Resources:
        def describe(self) -> Any:
            return entries

        def read(self, name: str, variables: str) -> Any:
            body = _answer(
                lambda: _named(resources, name, "not_found").read(variables),
                lambda failure: wit_resources.Failure(*_words(failure)),
            )
            return wit_resources.Body_Text(body) if isinstance(body, str) else wit_resources.Body_Blob(body)

    return Resources


def _prompts(prompts: Mapping[str, Prompt]) -> type:
    entries = []
    for each in prompts.values():
        arguments = [wit_prompts.Argument(*argument) for argument in each.arguments]
        entries.append(wit_prompts.Entry(each.name, each.description, arguments, dumps(each.extras)))

    class Prompts:
        def describe(self) -> Any:
            return entries

        def render(self, name: str, arguments: str) -> Any:
            messages = _answer(
                lambda: _named(prompts, name, "not_found").render(arguments),
                lambda failure: wit_prompts.Failure(*_words(failure)),
            )
            return [wit_prompts.Message(wit_prompts.Role[role.upper()], content) for role, content in messages]

    return Prompts


def _completions(resources: Mapping[str, Resource], prompts: Mapping[str, Prompt]) -> type:
    class Completions:
        def complete(self, target: Any, argument: str, typed: str, others: str) -> list[str]:
            served = (prompts if isinstance(target, wit_completions.Target_Prompt) else resources).get(target.value)
            _forget_the_toolchains_loop()
            try:
                return served.complete(argument, typed, others) if served else []
            except BaseException as error:
                # The interface has no failures, so one is logged, and there are no suggestions.
                print(_log.leveled("WARNING", str(as_failure(error) or _crash(error))), file=sys.stderr)
                return []

    return Completions


def _described(tool: Tool) -> Any:
    return wit.Tool(
        name=tool.name,
        description=tool.description,
        kind=wit.Kind[tool.kind.upper()],
        destructive=tool.destructive,
        input_schema=dumps(tool.input_schema),
        output_schema=None if tool.output_schema is None else dumps(tool.output_schema),
        extras=dumps(tool.extras),
    )


def _named(served: Mapping[str, T], name: str, code: str) -> T:
    if name not in served:
        raise Failure(code, f"nothing is named {name}")
    return served[name]


def _answer(run: Callable[[], T], record: Callable[[Failure], Any]) -> T:
    """What `run` returns. A failure is raised as the interface's own record, and any other exception is a crash."""
    _forget_the_toolchains_loop()
    try:
        try:
            return run()
        except Exception as error:
            failure = as_failure(error)
            if failure is None:
                raise
            refusal = record(failure)
    except BaseException as error:
        _crash(error)
    raise Err(refusal)


def _forget_the_toolchains_loop() -> None:
    """componentize-py marks a loop of its own as running, which serves only WIT's async functions."""
    if asyncio := sys.modules.get("asyncio"):
        asyncio._set_running_loop(None)


def _words(failure: Failure) -> tuple[str, str]:
    return str(failure.code), well_formed(str(failure.message))


def _tool_failure(failure: Failure) -> Any:
    extras: dict[str, object] = {"retryable": True} if failure.retryable else {}
    if failure.details is not None:
        extras["details"] = failure.details
    return wit.Failure(*_words(failure), dumps(extras))


def _output(output: Output) -> Any:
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
        report = "".join(traceback.format_exception(type(error), error, frames))
        print(_log.leveled("ERROR", report), file=sys.stderr, flush=True)
    finally:
        os.abort()
