"""A type annotation as a JSON Schema, and as a conversion from JSON.

The host validates input against the schema. A conversion checks only enough to choose a union's
branch, and to refuse what a schema cannot, such as the 31st of February.
"""

import base64
import dataclasses
import json
import types
import typing
from collections import abc
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Required, get_args, get_origin
from uuid import UUID

from . import _docstring, _pydantic
from ._json import dumps

Schema = dict[str, Any]
NO_DEFAULT: Any = dataclasses.MISSING


@dataclass(frozen=True)
class Field:
    """Describes and constrains a value: `Annotated[int, Field("How many.", minimum=1)]`.

    The lengths count a string's characters, a list's items or a dict's keys.
    """

    description: str | None = None
    _: dataclasses.KW_ONLY
    title: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    exclusive_minimum: float | None = None
    exclusive_maximum: float | None = None
    multiple_of: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    format: str | None = None
    examples: abc.Sequence[object] | None = dataclasses.field(default=None, hash=False)


class Mismatch(Exception):
    """A JSON value that its type cannot hold, and the JSON pointer to it."""

    def __init__(self, problem: str, pointer: str = "") -> None:
        super().__init__(f"{pointer} {problem}".lstrip())
        self.problem = problem
        self.pointer = pointer


class Shape(NamedTuple):
    schema: Schema
    convert: Callable[[Any], Any]

    def convert_at(self, key: object, value: Any) -> Any:
        try:
            return self.convert(value)
        except Mismatch as mismatch:
            raise Mismatch(mismatch.problem, f"/{key}{mismatch.pointer}") from None


class Member(NamedTuple):
    """A function's parameter, or a class's field."""

    name: str
    annotation: Any
    required: bool
    default: Any = NO_DEFAULT


def _expect(value: Any, kind: type, name: str) -> Any:
    if type(value) is not kind:
        raise Mismatch(f"must be {name}")
    return value


def _integer(value: Any) -> Any:
    # To JSON Schema, 2.0 is an integer.
    return int(value) if type(value) is float and value.is_integer() else _expect(value, int, "an integer")


def _number(value: Any) -> Any:
    return float(value) if type(value) is int else _expect(value, float, "a number")


def _written_as(name: str, parse: Callable[[str], object], **keywords: str) -> Shape:
    def convert(value: Any) -> object:
        try:
            return parse(_expect(value, str, name))
        except (ValueError, ArithmeticError):
            raise Mismatch(f"must be {name}") from None

    return Shape({"type": "string", **keywords}, convert)


_SCALARS: dict[object, Shape] = {
    Any: Shape({}, lambda value: value),
    object: Shape({}, lambda value: value),
    types.NoneType: Shape({"type": "null"}, lambda value: _expect(value, types.NoneType, "null")),
    bool: Shape({"type": "boolean"}, lambda value: _expect(value, bool, "true or false")),
    int: Shape({"type": "integer"}, _integer),
    float: Shape({"type": "number"}, _number),
    str: Shape({"type": "string"}, lambda value: _expect(value, str, "a string")),
    bytes: _written_as("base64", lambda text: base64.b64decode(text, validate=True), contentEncoding="base64"),
    date: _written_as("a date like 2030-01-31", date.fromisoformat, format="date"),
    datetime: _written_as("a time like 2030-01-31T09:30:00Z", datetime.fromisoformat, format="date-time"),
    time: _written_as("a time like 09:30:00Z", time.fromisoformat, format="time"),
    Decimal: _written_as('a decimal like "1.50"', Decimal),
    Path: _written_as("a path", Path),
    UUID: _written_as("a UUID", UUID, format="uuid"),
}
_COLLECTIONS: dict[object, type] = {
    list: list,
    abc.Sequence: list,
    set: set,
    abc.Set: frozenset,
    frozenset: frozenset,
}


def _choice(choices: Iterable[Any]) -> Shape:
    pairs = [(choice.value if isinstance(choice, Enum) else choice, choice) for choice in choices]
    values = [value for value, _ in pairs]
    if not all(type(value) in (str, int, float, bool, types.NoneType) for value in values):
        raise TypeError("a Literal or an Enum may hold only strings, numbers, booleans and None")

    def convert(given: Any) -> Any:
        for value, choice in pairs:
            if value == given and isinstance(value, bool) == isinstance(given, bool):
                return choice
        raise Mismatch(f"must be one of {dumps(values)}")

    kinds = list(dict.fromkeys(_SCALARS[type(value)].schema["type"] for value in values))
    return Shape({"type": kinds[0] if len(kinds) == 1 else kinds, "enum": values}, convert)


def _union(branches: list[Shape]) -> Shape:
    def convert(value: Any) -> Any:
        mismatches = []
        for branch in branches:
            try:
                return branch.convert(value)
            except Mismatch as mismatch:
                mismatches.append(mismatch)
        # The branch that got furthest is most likely the one that was meant.
        raise max(mismatches, key=lambda mismatch: mismatch.pointer.count("/"))

    return Shape({"anyOf": [branch.schema for branch in branches]}, convert)


def _collection(make: type, item: Shape) -> Shape:
    def convert(value: Any) -> Any:
        return make(item.convert_at(index, each) for index, each in enumerate(_expect(value, list, "an array")))

    unique = {"uniqueItems": True} if make in (set, frozenset) else {}
    return Shape({"type": "array", "items": item.schema, **unique}, convert)


def _tuple(items: list[Shape]) -> Shape:
    def convert(value: Any) -> tuple[Any, ...]:
        if len(_expect(value, list, "an array")) != len(items):
            raise Mismatch(f"must have {len(items)} items")
        return tuple(item.convert_at(index, value[index]) for index, item in enumerate(items))

    schemas = [item.schema for item in items]
    return Shape({"type": "array", "prefixItems": schemas, "minItems": len(items), "maxItems": len(items)}, convert)


def _mapping(key: Shape, item: Shape) -> Shape:
    schema = {"type": "object", "additionalProperties": item.schema}
    if key is _SCALARS[int]:
        key = _written_as("an integer", int, pattern="^-?[0-9]+$")
    if key.schema not in ({}, {"type": "string"}):
        schema["propertyNames"] = key.schema

    def convert(value: Any) -> dict[Any, Any]:
        entries = _expect(value, dict, "an object").items()
        return {key.convert_at(name, name): item.convert_at(name, each) for name, each in entries}

    return Shape(schema, convert)


def _annotated(shape: Shape, notes: Iterable[object]) -> Shape:
    schema = dict(shape.schema)
    for note in notes:
        if isinstance(note, str):
            schema["description"] = note
        elif isinstance(note, Field):
            schema |= _keywords(note, schema)
    return Shape(schema, shape.convert)


def _keywords(field: Field, schema: Schema) -> Schema:
    keywords = {}
    for name, value in json.loads(dumps(field)).items():
        if value is None:
            continue
        first, _, second = name.partition("_")
        if second != "length":
            keywords[first + second.title()] = value
            continue
        for branch in schema.get("anyOf", [schema]):
            for kind, counted in (("string", "Length"), ("array", "Items"), ("object", "Properties")):
                if branch.get("type") == kind:
                    keywords[first + counted] = value
    return keywords


def _is_key(annotation: Any) -> bool:
    """Whether the `json` module can write a value of this type as an object's key."""
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[0] is not int and _is_key(get_args(annotation)[0])
    if get_origin(annotation) is Literal:
        return all(isinstance(choice, str) for choice in get_args(annotation))
    kind = getattr(annotation, "__supertype__", annotation)
    return kind in (Any, int) or (isinstance(kind, type) and issubclass(kind, str))


def _allows_null(schema: Schema) -> bool:
    return {"type": "null"} in schema.get("anyOf", ())


class Shapes:
    """Makes the shapes of one schema. Types are inlined, but for those that contain themselves."""

    def __init__(self, *, output: bool) -> None:
        self._output = output
        self._named: dict[object, Shape | None] = {}
        self._recursive: dict[object, str] = {}
        self._models: Schema = {}

    def root(self, shape: Shape) -> Schema:
        """The whole schema, with the definitions that it refers to."""
        definitions = self._models | {name: self._finished(kind).schema for kind, name in self._recursive.items()}
        return {**shape.schema, "$defs": definitions} if definitions else shape.schema

    def of(self, annotation: Any) -> Shape:
        annotation = types.NoneType if annotation is None else annotation
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if _pydantic.owns(annotation):
            shape = Shape(*_pydantic.adapted(annotation, self._models, output=self._output, mismatch=Mismatch))
            return _annotated(shape, arguments[1:] if origin is Annotated else ())
        if origin is Annotated:
            return _annotated(self.of(arguments[0]), arguments[1:])
        if origin in (Required, NotRequired):
            return self.of(arguments[0])
        if origin is Literal:
            return _choice(arguments)
        if origin in (typing.Union, types.UnionType):
            return _union([self.of(branch) for branch in arguments])
        if origin in _SCALARS:
            return _SCALARS[origin]
        if origin in _COLLECTIONS:
            return _collection(_COLLECTIONS[origin], self.of(arguments[0] if arguments else Any))
        if origin is tuple:
            if arguments and arguments[-1] is not Ellipsis:
                return _tuple([self.of(item) for item in arguments])
            return _collection(tuple, self.of(arguments[0] if arguments else Any))
        if origin in (dict, abc.Mapping):
            key, item = arguments or (str, Any)
            if not _is_key(key):
                raise TypeError("a dict's keys must be str, int, a StrEnum or a Literal of strings")
            return _mapping(self.of(key), self.of(item))
        if isinstance(annotation, typing.NewType):
            return self.of(annotation.__supertype__)
        if isinstance(annotation, type) and issubclass(annotation, Enum):
            return _choice(annotation)
        if not arguments and (dataclasses.is_dataclass(annotation) or typing.is_typeddict(annotation)):
            return self._once(annotation, self._class)
        if type(annotation).__name__ == "TypeAliasType":
            return self._once(annotation, lambda alias: self.of(alias.__value__))
        raise TypeError(f"{annotation!r} has no JSON form; use a dataclass, a TypedDict, a model or a built-in type")

    def record(self, members: Iterable[Member], described: dict[str, str], make: Callable[..., object]) -> Shape:
        """An object with these members, which `make` takes by name."""
        shapes: dict[str, Shape] = {}
        properties: Schema = {}
        required: list[str] = []
        implied: dict[str, None] = {}
        for name, annotation, is_required, default in members:
            try:
                if type(default).__name__ == "FieldInfo":
                    raise TypeError("put pydantic's Field in the annotation, as in `Annotated[int, Field(ge=1)] = 1`")
                shapes[name] = self.of(annotation)
                schema = properties[name] = dict(shapes[name].schema)
                if default is not NO_DEFAULT and default is not None and not self._output:
                    schema["default"] = json.loads(dumps(default))
            except (TypeError, ValueError) as error:
                raise TypeError(f"`{name}`: {error}") from None
            if name in described:
                schema["description"] = described[name]
            # Many clients cannot send null, so leaving the member out has to mean the same.
            if is_required and not self._output and _allows_null(schema):
                implied[name] = None
            elif is_required:
                required.append(name)

        def convert(value: Any) -> object:
            for name in _expect(value, dict, "an object"):
                if name not in shapes:
                    raise Mismatch("is not expected", f"/{name}")
            for name in required:
                if name not in value:
                    raise Mismatch("is required", f"/{name}")
            fields = implied | {name: shapes[name].convert_at(name, each) for name, each in value.items()}
            try:
                return make(**fields)
            except ValueError as error:  # From a dataclass's own `__post_init__`.
                raise Mismatch(f"is not valid: {error}") from None

        whole: Schema = {"type": "object", "properties": properties}
        if required:
            whole["required"] = required
        if not self._output:
            whole["additionalProperties"] = False
        return Shape(whole, convert)

    def _class(self, kind: Any) -> Shape:
        hints = typing.get_type_hints(kind, include_extras=True)
        if typing.is_typeddict(kind):
            members = [Member(name, hint, _is_required_key(kind, name, hint)) for name, hint in hints.items()]
        else:
            members = [
                Member(field.name, hints[field.name], self._output or not _has_default(field), field.default)
                for field in dataclasses.fields(kind)
                if field.init or self._output
            ]
        # A dataclass with no docstring is given its signature as one.
        docstring = None if (kind.__doc__ or "").startswith(f"{kind.__name__}(") else kind.__doc__
        description, described = _docstring.parse(docstring)
        return _annotated(self.record(members, described, kind), [description] if description else [])

    def _once(self, kind: Any, build: Callable[[Any], Shape]) -> Shape:
        if kind not in self._named:
            self._named[kind] = None
            self._named[kind] = build(kind)
        if shape := self._named[kind]:
            return shape
        taken = kind.__name__ in (*self._recursive.values(), *self._models)
        name = self._recursive.setdefault(kind, f"{kind.__name__}{len(self._recursive) if taken else ''}")
        return Shape({"$ref": f"#/$defs/{name}"}, lambda value: self._finished(kind).convert(value))

    def _finished(self, kind: object) -> Shape:
        shape = self._named[kind]
        assert shape is not None
        return shape


def _has_default(field: dataclasses.Field[Any]) -> bool:
    return field.default is not NO_DEFAULT or field.default_factory is not NO_DEFAULT


def _is_required_key(kind: Any, name: str, hint: Any) -> bool:
    # `__required_keys__` misses the markers under `from __future__ import annotations`.
    marker = get_origin(get_args(hint)[0] if get_origin(hint) is Annotated else hint)
    return marker is Required or (marker is not NotRequired and name in kind.__required_keys__)
