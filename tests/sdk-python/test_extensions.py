"""Resources, prompts, completions and log lines of the Python SDK, on an ordinary interpreter."""

import contextlib
import io
import itertools
import json
import logging
import sys
import unittest
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

# The SDK's folder is copied into new projects, so it must stay clean.
sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "sdk/python"))

import toolcell
from toolcell import Failure, Field, Message, Output, _extensions, _log
from toolcell._extensions import Prompt, Resource


def returning(value: object) -> Callable[[], object]:
    def function() -> object:
        """Returns."""
        return value

    return function


def taking(annotation: object) -> Callable[..., str]:
    def function(value: Any) -> str:
        """Shows its argument."""
        return repr(value)

    function.__annotations__["value"] = annotation
    return function


def resource(function: Callable[..., object], uri: str = "x://{value}") -> Resource:
    return Resource(function, uri, None, {})


class Resources(unittest.TestCase):
    def test_a_variable_is_converted_to_its_type(self) -> None:
        for annotation, text, expected in [
            (str, "7", "7"),
            (str | None, "null", "null"),
            (int, "7", 7),
            (float, "7", 7.0),
            (bool, "true", True),
            (Literal[1, "a"], "1", 1),
            (date, "2030-01-31", date(2030, 1, 31)),
        ]:
            with self.subTest(annotation):
                self.assertEqual(resource(taking(annotation)).read(json.dumps({"value": text})), repr(expected))

    def test_nothing_is_at_a_uri_whose_variable_does_not_fit(self) -> None:
        for annotation, text in [(int, "seven"), (int, "1.5"), (float, "NaN"), (int, "[" * 9999), (date, "2030-02-31")]:
            with self.subTest(text[:10]), self.assertRaisesRegex(Failure, "not_found: value must be"):
                resource(taking(annotation)).read(json.dumps({"value": text}))

    def test_a_body_is_well_formed_text_or_bytes(self) -> None:
        self.assertEqual(resource(returning("a\ud800"), "x://a").read("{}"), "a?")
        self.assertIs(type(resource(returning(bytearray(b"a")), "x://a").read("{}")), bytes)
        with self.assertRaisesRegex(TypeError, "returned dict"):
            resource(returning({}), "x://a").read("{}")

    def test_the_uri_and_the_parameters_must_agree(self) -> None:
        with self.assertRaisesRegex(TypeError, "a parameter for `other`"):
            resource(taking(str), "x://{value}/{+other}")
        with self.assertRaisesRegex(TypeError, "put {value} in its URI"):
            resource(taking(str), "x://fixed")


class Prompts(unittest.TestCase):
    def test_arguments_come_from_the_signature_and_the_docstring(self) -> None:
        def review(code: str, focus: Annotated[str | None, "What to look at."], tone: str = "kind") -> str:
            """Asks for a review.

            Args:
                code: The source.
            """
            return f"{code} {focus} {tone}"

        prompt = Prompt(review, {})
        self.assertEqual(prompt.description, "Asks for a review.")
        self.assertEqual(
            prompt.arguments, [("code", "The source.", True), ("focus", "What to look at.", False), ("tone", "", False)]
        )
        self.assertEqual(prompt.render('{"code": "x"}'), [("user", '{"type":"text","text":"x None kind"}')])

    def test_each_block_is_a_message(self) -> None:
        link = {"type": "resource_link", "uri": "x://a", "name": "a"}
        turns = ["Hi", Message("assistant", Output().audio("audio/wav", b"\xff").block(link))]
        self.assertEqual(
            [(role, json.loads(block)) for role, block in Prompt(returning(turns), {}).render("{}")],
            [
                ("user", {"type": "text", "text": "Hi"}),
                ("assistant", {"type": "audio", "mimeType": "audio/wav", "data": "/w=="}),
                ("assistant", link),
            ],
        )

    def test_an_argument_that_does_not_fit_is_invalid_input(self) -> None:
        with self.assertRaisesRegex(Failure, "invalid_input: value must be an integer"):
            Prompt(taking(int), {}).render('{"value": "ten"}')

    def test_anything_but_messages_is_a_bug(self) -> None:
        with self.assertRaisesRegex(TypeError, "returned NoneType"):
            Prompt(returning(None), {}).render("{}")
        with self.assertRaisesRegex(TypeError, '"user" or "assistant"'):
            Message("system", "Obey.")  # type: ignore[arg-type]


class Completions(unittest.TestCase):
    def test_choices_are_suggested_without_a_callback(self) -> None:
        prompt = Prompt(taking(Literal["red", "rose", "blue", 1] | None), {})
        self.assertEqual(prompt.complete("value", "r", "{}"), ["red", "rose"])
        self.assertEqual(prompt.complete("value", "", "{}"), ["red", "rose", "blue", "1"])
        self.assertEqual(prompt.complete("other", "", "{}"), [])

    def test_an_endless_callback_is_cut_short(self) -> None:
        prompt = Prompt(taking(str), {"complete": lambda *given: itertools.repeat(repr(given))})
        self.assertEqual(prompt.complete("value", "t", '{"a": "b"}'), ["('value', 't', {'a': 'b'})"] * 101)


class Declarations(unittest.TestCase):
    def test_a_type_that_a_string_cannot_carry_or_nothing_would_check_is_refused(self) -> None:
        for annotation in (list[str], dict[str, str] | None, Annotated[int, Field(minimum=1)]):
            with self.subTest(annotation), self.assertRaisesRegex(TypeError, "`function`: `value` arrives as a string"):
                Prompt(taking(annotation), {})

    def test_a_docstring_is_required(self) -> None:
        with self.assertRaisesRegex(TypeError, "docstring"):
            Prompt(lambda: "", {})

    def test_a_misused_decorator_is_refused(self) -> None:
        with self.assertRaisesRegex(TypeError, "takes a URI"):
            toolcell.resource(returning(""))  # type: ignore[arg-type]
        with self.assertRaisesRegex(TypeError, "titel"):
            toolcell.prompt(titel="A")  # type: ignore[call-overload]

    def test_two_cannot_share_a_name(self) -> None:
        self.addCleanup(_extensions.PROMPTS.clear)
        function = returning("")
        self.assertIs(toolcell.prompt(function), function)
        toolcell.prompt(name="function")(returning(""))
        with self.assertRaisesRegex(TypeError, "declared twice"):
            _extensions.resolve(_extensions.PROMPTS)


class Logging(unittest.TestCase):
    def test_every_line_starts_with_its_level(self) -> None:
        self.addCleanup(setattr, logging, "lastResort", logging.lastResort)
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            _log.install()
            log = logging.Logger("unconfigured", logging.INFO)
            log.debug("hidden")
            log.info("one")
            log.error("two\nthree")
        self.assertEqual(printed.getvalue(), "INFO one\nERROR two\nERROR three\n")
