"""A typed function as a tool: schemas from its annotations, and JSON in and out."""

import importlib
import inspect
import json
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from . import _docstring
from ._failure import Failure
from ._output import Output
from ._shape import NO_DEFAULT, Member, Mismatch, Schema, Shapes

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["query", "action", "job"]


class Options(TypedDict, total=False):
    """What a decorator may add.

    Attributes:
        destructive: The call may destroy or overwrite something.
        name: Instead of the function's.
        title: A name for people.
        record: A template for a call in a person's words, such as `Close ticket {id}`.
    """

    destructive: bool
    name: str
    title: str
    record: str


@dataclass(frozen=True)
class Declaration:
    function: Callable[..., Any]
    kind: Kind
    options: Options


DECLARED: list[Declaration] = []


class Decorator:
    """Makes a function a tool of one kind, and leaves it an ordinary function."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind

    @overload
    def __call__(self, function: F, /) -> F: ...
    @overload
    def __call__(self, /, **options: Unpack[Options]) -> Callable[[F], F]: ...
    def __call__(self, function: Any = None, /, **options: Unpack[Options]) -> Any:
        known = typing.get_type_hints(Options)
        for name, value in options.items():
            if name not in known or not isinstance(value, known[name]):
                raise TypeError(f"@{self._kind} takes destructive=True, and name, title and record as text: {name}")

        def declare(function: F) -> F:
            if not callable(function):
                raise TypeError(f"@{self._kind} takes its options by name, as in name={function!r}")
            DECLARED.append(Declaration(function, self._kind, options))
            return function

        return declare if function is None else declare(function)


query = Decorator("query")
"""Reads only: it runs without the policy's write grants."""
action = Decorator("action")
"""May write, and answers within the call."""
job = Decorator("job")
"""May write, may run long, and can run as a task."""


class Tool:
    """A declaration with its annotations resolved, which has to wait until its module is complete."""

    def __init__(self, declaration: Declaration) -> None:
        self._function = function = declaration.function
        options = declaration.options
        self.name = options.get("name", function.__name__)
        self.kind = declaration.kind
        self.destructive = options.get("destructive", False)
        self.extras = {key: value for key, value in options.items() if key in ("title", "record")}
        self.description, described = _docstring.parse(function.__doc__)
        try:
            self._check()
            hints = typing.get_type_hints(function, include_extras=True)
            shapes = Shapes(output=False)
            self._arguments = shapes.record(parameters(function, hints), described, dict)
            self.input_schema = shapes.root(self._arguments)
            self.output_schema, self._wrapped = _output_schema(hints)
        except (TypeError, NameError) as error:
            raise TypeError(f"tool `{self.name}`: {error}") from None

    def _check(self) -> None:
        if not self.description:
            raise TypeError("give it a docstring: that is what the model reads")
        prepare(self._function)

    def invoke(self, arguments: str) -> Output:
        try:
            converted = self._arguments.convert(json.loads(arguments))
        except Mismatch as mismatch:
            raise Failure("invalid_input", f"{mismatch}. Correct it and call again.") from None
        returned = finished(self._function(**converted))
        if self.output_schema is not None:
            return Output().structured({"result": returned} if self._wrapped else returned)
        if isinstance(returned, Output):
            return returned
        if returned is None or isinstance(returned, str):
            return Output().text("Done." if returned is None else returned)
        raise TypeError(f"`{self.name}` returned {type(returned).__name__}, which is not what its annotation says")


def resolve(declarations: list[Declaration]) -> dict[str, Tool]:
    """The tools by name."""
    tools: dict[str, Tool] = {}
    for tool in map(Tool, declarations):
        if tools.setdefault(tool.name, tool) is not tool:
            raise TypeError(f"two tools are named `{tool.name}`; give one another with name=")
    return tools


def prepare(function: Callable[..., Any]) -> None:
    """Refuses a generator, and takes asyncio into the snapshot for a function that needs it."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("it must return its result, not yield it")
    if inspect.iscoroutinefunction(function):
        importlib.import_module("asyncio")


def finished(returned: Any) -> Any:
    """What a function returned, or for an `async def` what it returns once it has run."""
    return importlib.import_module("asyncio").run(returned) if inspect.iscoroutine(returned) else returned


def parameters(function: Callable[..., Any], hints: dict[str, Any]) -> list[Member]:
    members = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"`{name}` must be a parameter that can be passed by name")
        if name not in hints:
            raise TypeError(f"give `{name}` a type, as in `{name}: str`")
        required = parameter.default is parameter.empty
        members.append(Member(name, hints[name], required, NO_DEFAULT if required else parameter.default))
    return members


def _output_schema(hints: dict[str, Any]) -> tuple[Schema | None, bool]:
    """The schema, and whether the value goes under `result` because MCP needs an object."""
    if "return" not in hints:
        raise TypeError("say what it returns, as in `-> str` or `-> None`")
    returned = hints["return"]
    bare = typing.get_args(returned)[0] if typing.get_origin(returned) is typing.Annotated else returned
    if bare in (str, types.NoneType, Output):
        return None, False
    shapes = Shapes(output=True)
    shape = shapes.of(returned)
    wrapped = shape.schema.get("type") != "object"
    return shapes.root(shapes.record([Member("result", returned, True)], {}, dict) if wrapped else shape), wrapped
