"""Functions as resources and prompts. Their arguments arrive as strings, which the annotations convert."""

import base64
import itertools
import json
import re
import typing
from collections.abc import Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar, Unpack, overload

from . import _docstring
from ._failure import Failure
from ._json import dumps, well_formed
from ._output import Media, Other, Output, Text
from ._shape import Mismatch, Schema, Shape, Shapes
from ._tool import F, finished, parameters, prepare

Complete = Callable[[str, str, dict[str, str]], Iterable[str] | Coroutine[Any, Any, Iterable[str]]]

# The host passes on 100. One more tells it that there are others.
_MOST_SUGGESTIONS = 101
_VARIABLE = re.compile(r"\{\+?([^{}]*)\}")
# What holds without a validator, which the host has only for tools.
_KEYWORDS = {"type", "enum", "anyOf", "default", "description", "title", "examples", "format", "contentEncoding"}


class Options(TypedDict, total=False):
    """What a decorator may add.

    Attributes:
        name: Instead of the function's.
        title: A name for people.
        complete: Suggests values, given an argument's name, what was typed of it, and the other arguments so far.
    """

    name: str
    title: str
    complete: Complete


@dataclass(frozen=True)
class Message:
    """A turn of a prompt. Each block of an `Output` becomes a message of its own."""

    role: Literal["user", "assistant"]
    content: str | Output

    def __post_init__(self) -> None:
        if self.role not in ("user", "assistant") or not isinstance(self.content, str | Output):
            raise TypeError('a Message takes "user" or "assistant", and then a str or an Output')


class Argument(NamedTuple):
    name: str
    description: str
    required: bool


class _Served:
    """A function with its annotations resolved, which has to wait until its module is complete."""

    def __init__(self, noun: str, function: Callable[..., Any], options: Options) -> None:
        self._function = function
        self._complete = options.get("complete")
        self.name = options.get("name", function.__name__)
        self.label = f"{noun} `{self.name}`"
        self.extras = {"title": options["title"]} if "title" in options else {}
        self.description, described = _docstring.parse(function.__doc__)
        try:
            if not self.description:
                raise TypeError("give it a docstring: that is what a client shows")
            prepare(function)
            members = parameters(function, typing.get_type_hints(function, include_extras=True))
            self._record = Shapes(output=False).record(members, described, dict)
            self._shapes = {member.name: _scalar(member.name, member.annotation) for member in members}
        except (TypeError, NameError) as error:
            raise TypeError(f"{self.label}: {error}") from None
        required = self._record.schema.get("required", ())
        self.arguments = [
            Argument(name, schema.get("description", ""), name in required)
            for name, schema in self._record.schema["properties"].items()
        ]

    def complete(self, argument: str, typed: str, others: str) -> list[str]:
        if argument not in self._shapes:
            return []
        if self._complete:
            suggestions = finished(self._complete(argument, typed, json.loads(others)))
        else:
            suggestions = (choice for choice in _choices(self._shapes[argument].schema) if choice.startswith(typed))
        return [well_formed(str(each)) for each in itertools.islice(suggestions, _MOST_SUGGESTIONS)]

    def _call(self, arguments: str, refusal: str) -> object:
        given = {name: _value(self._shapes.get(name), text) for name, text in json.loads(arguments).items()}
        try:
            converted = self._record.convert(given)
        except Mismatch as mismatch:
            raise Failure(refusal, str(mismatch).removeprefix("/")) from None
        return finished(self._function(**converted))


class Resource(_Served):
    def __init__(self, function: Callable[..., Any], uri: str, mime_type: str | None, options: Options) -> None:
        super().__init__("resource", function, options)
        self.uri = uri
        self.mime_type = mime_type
        variables = _VARIABLE.findall(uri)
        for variable in variables:
            if variable not in self._shapes:
                raise TypeError(f"{self.label}: give it a parameter for `{variable}` in {uri}")
        for name, _, required in self.arguments:
            if required and name not in variables:
                raise TypeError(f"{self.label}: put {{{name}}} in its URI, or give `{name}` a default")

    def read(self, variables: str) -> str | bytes:
        body = self._call(variables, refusal="not_found")
        if isinstance(body, str):
            return well_formed(body)
        if isinstance(body, bytes | bytearray | memoryview):
            return bytes(body)
        raise TypeError(f"{self.label} returned {type(body).__name__}, not str or bytes")


class Prompt(_Served):
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        super().__init__("prompt", function, options)

    def render(self, arguments: str) -> list[tuple[str, str]]:
        """Each message's role, and its content block as JSON."""
        returned = self._call(arguments, refusal="invalid_input")
        messages: list[tuple[str, str]] = []
        for turn in returned if isinstance(returned, list | tuple) else [returned]:
            if not isinstance(turn, str | Message):
                raise TypeError(f"{self.label} returned {type(turn).__name__}, not a str, a Message or a list of them")
            role, content = ("user", turn) if isinstance(turn, str) else (turn.role, turn.content)
            output = Output().text(content) if isinstance(content, str) else content
            messages += [(role, _block(block)) for block in output.blocks]
        return messages


RESOURCES: list[Callable[[], Resource]] = []
PROMPTS: list[Callable[[], Prompt]] = []


def resource(uri: str, /, *, mime_type: str | None = None, **options: Unpack[Options]) -> Callable[[F], F]:
    """Serves the str or bytes that a function returns at a URI. It runs as a query does.

    Args:
        uri: `{x}` stands for one path segment and `{+x}` for several, which the parameter `x` receives.
    """
    if not isinstance(uri, str) or not isinstance(mime_type, str | None):
        raise TypeError('@resource takes a URI, as in @resource("notes://{id}", mime_type="text/plain")')
    _check("resource", options)

    def declare(function: F) -> F:
        RESOURCES.append(lambda: Resource(function, uri, mime_type, options))
        return function

    return declare


@overload
def prompt(function: F, /) -> F: ...
@overload
def prompt(**options: Unpack[Options]) -> Callable[[F], F]: ...
def prompt(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Offers the str, `Message` or list of them that a function returns as a prompt. It runs as a query does."""
    _check("prompt", options)

    def declare(function: F) -> F:
        if not callable(function):
            raise TypeError(f"@prompt takes its options by name, as in name={function!r}")
        PROMPTS.append(lambda: Prompt(function, options))
        return function

    return declare if function is None else declare(function)


S = TypeVar("S", bound=_Served)


def resolve(declarations: Iterable[Callable[[], S]]) -> dict[str, S]:
    """The resources or the prompts by name."""
    named: dict[str, S] = {}
    for declaration in declarations:
        served = declaration()
        if named.setdefault(served.name, served) is not served:
            raise TypeError(f"{served.label} is declared twice; give one another name with name=")
    return named


def _check(noun: str, options: Options) -> None:
    for name, value in options.items():
        if not (callable(value) if name == "complete" else name in ("name", "title") and isinstance(value, str)):
            raise TypeError(f"@{noun} takes name and title as text, and complete as a function: {name}")


def _branches(schema: Schema) -> Iterator[Schema]:
    yield schema
    for branch in schema.get("anyOf", ()):
        yield from _branches(branch)


def _scalar(name: str, annotation: Any) -> Shape:
    shape = Shapes(output=False).of(annotation)
    if any(branch.keys() - _KEYWORDS for branch in _branches(shape.schema)):
        raise TypeError(f"`{name}` arrives as a string, so it must be a single value with no Field constraints")
    return shape


def _choices(schema: Schema) -> list[str]:
    values = [value for branch in _branches(schema) for value in branch.get("enum", ()) if value is not None]
    return [value if isinstance(value, str) else dumps(value) for value in values]


def _value(shape: Shape | None, text: str) -> object:
    """The text itself if its type takes that, and otherwise the number or boolean that it spells."""
    try:
        if shape:
            shape.convert(text)
    except Mismatch:
        try:
            return json.loads(text, parse_constant=str)
        except (ValueError, RecursionError):
            return text
    return text


def _block(block: Text | Media | Other) -> str:
    if isinstance(block, Text):
        return dumps({"type": "text", "text": block.text})
    if isinstance(block, Other):
        return block.json
    return dumps({"type": block.kind, "mimeType": block.mime_type, "data": base64.b64encode(block.data).decode()})
