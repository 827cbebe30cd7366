"""Schemas, conversions and results of the Python SDK, on an ordinary interpreter."""

from __future__ import annotations

import asyncio
import errno
import json
import sys
import unittest
from dataclasses import dataclass, field
from datetime import date
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, Optional, TypedDict
from urllib.error import URLError

# The SDK's folder is copied into new projects, so it must stay clean.
sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "sdk/python"))

import toolcell
from toolcell import Failure, Field, Output, _tool
from toolcell._failure import as_failure
from toolcell._shape import Mismatch, Shapes


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Point:
    """A place.

    Attributes:
        x: Across.
    """

    x: float
    y: float = 0

    def __post_init__(self):
        if self.x < 0:
            raise ValueError("x is negative")


@dataclass
class Tree:
    children: list[Tree] = field(default_factory=list)


class Shirt(TypedDict):
    colour: Colour
    size: NotRequired[int]


def schema(annotation, output=False):
    shapes = Shapes(output=output)
    return shapes.root(shapes.of(annotation))


def convert(annotation, value):
    return Shapes(output=False).of(annotation).convert(value)


def tool(function):
    return _tool.Tool(_tool.Declaration(function, "query", {}))


def returning(annotation, value):
    def function():
        """Returns."""
        return value

    function.__annotations__ = {"return": annotation}
    return tool(function)


class Schemas(unittest.TestCase):
    def test_built_in_types(self):
        integer = {"type": "integer"}
        for annotation, expected in [
            (Any, {}),
            (list[int], {"type": "array", "items": integer}),
            (set[int], {"type": "array", "items": integer, "uniqueItems": True}),
            (dict[str, int], {"type": "object", "additionalProperties": integer}),
            (int | None, {"anyOf": [integer, {"type": "null"}]}),
            (Optional[int], {"anyOf": [integer, {"type": "null"}]}),  # noqa: UP045
            (Literal[1, "a"], {"type": ["integer", "string"], "enum": [1, "a"]}),
            (Colour, {"type": "string", "enum": ["red", "blue"]}),
            (date, {"type": "string", "format": "date"}),
        ]:
            with self.subTest(annotation):
                self.assertEqual(schema(annotation), expected)

    def test_constraints_follow_the_type(self):
        self.assertEqual(schema(Annotated[int, Field(exclusive_minimum=0)])["exclusiveMinimum"], 0)
        self.assertEqual(schema(Annotated[str | None, Field(max_length=2)])["maxLength"], 2)
        self.assertEqual(schema(Annotated[list[str], Field(min_length=1)])["minItems"], 1)
        self.assertEqual(schema(Annotated[str, "Words."]), {"type": "string", "description": "Words."})
        self.assertEqual(schema(str), {"type": "string"})

    def test_a_dataclass_has_defaults_going_in_and_every_field_coming_out(self):
        self.assertEqual(
            schema(Point),
            {
                "type": "object",
                "description": "A place.",
                "properties": {
                    "x": {"type": "number", "description": "Across."},
                    "y": {"type": "number", "default": 0},
                },
                "required": ["x"],
                "additionalProperties": False,
            },
        )
        self.assertEqual(schema(Point, output=True)["required"], ["x", "y"])

    def test_a_typed_dict_honours_postponed_markers(self):
        self.assertEqual(schema(Shirt)["required"], ["colour"])

    def test_a_recursive_type_refers_to_its_definition(self):
        tree = schema(Tree)
        self.assertEqual(tree["properties"]["children"]["items"], {"$ref": "#/$defs/Tree"})
        self.assertEqual(tree["$defs"]["Tree"]["properties"], tree["properties"])
        self.assertNotIn("description", tree)

    def test_a_docstring_describes_the_tool_and_its_arguments(self):
        def find(text: str, near: Point | None, colour: Colour = Colour.RED) -> None:
            """Finds things.

            Args:
                text (str): What to find,
                    note: on two lines.

            Slowly.
            """

        found = tool(find)
        properties = found.input_schema["properties"]
        self.assertEqual(found.description, "Finds things.\n\nSlowly.")
        self.assertEqual(properties["text"]["description"], "What to find, note: on two lines.")
        self.assertEqual(properties["colour"]["default"], "red")
        self.assertEqual(found.input_schema["required"], ["text"])
        self.assertEqual(found.invoke('{"text": ""}').blocks, [("Done.",)])


class Conversions(unittest.TestCase):
    def test_values_become_their_annotated_types(self):
        for annotation, value, expected in [
            (int, 2.0, 2),
            (float, 2, 2.0),
            (int | bool, True, True),
            (Literal[1, True], True, True),
            (tuple[int, Colour], [1, "red"], (1, Colour.RED)),
            (dict[int, date], {"1": "2030-01-31"}, {1: date(2030, 1, 31)}),
            (bytes, "aGk=", b"hi"),
            (Point | Shirt, {"colour": "blue"}, {"colour": Colour.BLUE}),
            (Tree, {"children": [{}]}, Tree([Tree()])),
        ]:
            with self.subTest(annotation):
                self.assertEqual(repr(convert(annotation, value)), repr(expected))

    def test_a_mismatch_says_where(self):
        with self.assertRaisesRegex(Mismatch, "^/a/1 must be a date"):
            convert(dict[str, list[date]] | None, {"a": ["2030-02-01", "2030-02-31"]})

    def test_a_dataclass_that_refuses_its_fields_is_invalid_input(self):
        def move(to: Point) -> None:
            """Moves."""

        with self.assertRaisesRegex(Failure, "^invalid_input: /to is not valid: x is negative"):
            tool(move).invoke('{"to": {"x": -1}}')


class Results(unittest.TestCase):
    def test_text_and_built_results_have_no_schema(self):
        for annotation, value, text in [(str, "é", "é"), (str, "\ud800", "?"), (Output, Output().text("a"), "a")]:
            made = returning(annotation, value)
            self.assertIsNone(made.output_schema)
            self.assertEqual(made.invoke("{}").blocks, [(text,)])

    def test_objects_are_structured_and_the_rest_is_wrapped(self):
        for annotation, value, expected in [
            (Point, Point(1), {"x": 1, "y": 0}),
            (Shirt, {"colour": Colour.RED}, {"colour": "red"}),
            (set[int], {10, 9}, {"result": [9, 10]}),
            (Point | None, Point(1), {"result": {"x": 1, "y": 0}}),
            (str | None, None, {"result": None}),
        ]:
            with self.subTest(annotation):
                made = returning(annotation, value)
                self.assertEqual(json.loads(made.invoke("{}").structured_json), expected)
                self.assertEqual(made.output_schema["type"], "object")

    def test_only_expected_exceptions_are_failures(self):
        for error, code in [
            (PermissionError(errno.EACCES, "no"), "denied"),
            (OSError(errno.EROFS, "no"), "denied"),
            (FileNotFoundError(errno.ENOENT, "no", "/a"), "not_found"),
            (OSError(errno.ENOSPC, "no"), "full"),
            (URLError(Failure("denied", "no")), "denied"),
            (URLError("unknown url type"), None),
            (KeyError("a"), None),
        ]:
            with self.subTest(error):
                self.assertEqual(getattr(as_failure(error), "code", None), code)


class Mistakes(unittest.TestCase):
    def test_each_names_the_tool_and_the_cure(self):
        def silent() -> None: ...

        def untyped(a) -> None:
            """A."""

        def open_ended():
            """A."""

        def starred(*a: int) -> None:
            """A."""

        def opaque(a: complex) -> None:
            """A."""

        async def waiting() -> None:
            """A."""
            yield

        for function, words in [
            (silent, "docstring"),
            (untyped, "give `a` a type"),
            (open_ended, "what it returns"),
            (starred, "passed by name"),
            (opaque, "`a`: .* no JSON form"),
            (waiting, "not yield"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(TypeError, f"`{function.__name__}`: .*{words}"):
                tool(function)

    def test_an_async_tool_is_run_to_its_end(self):
        async def later(word: str) -> str:
            """A."""
            return await asyncio.sleep(0, word)

        self.assertEqual(tool(later).invoke('{"word": "now"}').blocks, [("now",)])

    def test_a_task_group_fails_as_its_tasks_did_unless_one_crashed(self):
        denied = PermissionError(errno.EACCES, "no", "/a")
        self.assertEqual(as_failure(ExceptionGroup("tasks", [denied])).code, "denied")
        self.assertIsNone(as_failure(ExceptionGroup("tasks", [denied, KeyError()])))

    def test_a_misspelt_option_is_refused(self):
        with self.assertRaisesRegex(TypeError, "destrutive"):
            toolcell.action(destrutive=True)

    def test_two_tools_cannot_share_a_name(self):
        def one() -> None:
            """A."""

        self.addCleanup(_tool.DECLARED.clear)
        self.assertIs(toolcell.query(one), one)
        toolcell.job(name="one")(one)
        with self.assertRaisesRegex(TypeError, "two tools"):
            _tool.resolve(_tool.DECLARED)
