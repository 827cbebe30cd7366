"""What the server lists, as the component's tools, resources and prompts."""

import atexit
import base64
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

from .. import _component, _exchange
from .._failure import Failure
from .._json import dumps, well_formed
from .._output import Output
from .._tool import Kind
from . import denials, rehearsal
from .program import Program
from .session import METHOD_NOT_FOUND, Json, Refusal, Script

_VARIABLE = re.compile(r"\{(\+?)([^{}]*)\}")
# What a path segment may hold as it is. The host has decoded each variable, and the server wants the URI.
_UNESCAPED = "!$&'()*+,;=:@"


def load(name: str, settings: Mapping[str, Any]) -> tuple[type, ...]:
    """Lists the server, and returns a class for each interface that the component exports."""
    program = Program(name, settings)
    with _component.building():
        server, lists = rehearsal.listing(program, settings)
    if not any(lists.values()):
        raise TypeError("the server lists no tools, resources or prompts")
    about = server["serverInfo"]
    extras: dict[str, object] = {"name": name, "needs": settings.get("needs", [])}
    if about.get("version"):
        extras["version"] = about["version"]
    if settings["keeps_state"]:
        extras["keeps_state"] = settings["keeps_state"]
    offer = _component.Offer(
        description=server.get("instructions") or about.get("description") or about.get("name") or name,
        tools=_by_name(Tool(program, each) for each in lists["tools"]),
        resources=_by_name(Resource(program, each) for each in lists["resources"] + lists["resourceTemplates"]),
        prompts=_by_name(Prompt(program, each) for each in lists["prompts"]),
        extras=extras,
    )
    classes = _component.exports(offer)
    _component.freeze(whole_project=True, precompiled=program.own_modules)
    denials.watch(program.own_paths)
    return classes


class _Listed:
    def __init__(self, program: Program, listed: Json) -> None:
        self._program = program
        self.name: str = listed["name"]
        self.description: str = listed.get("description") or self.name
        title = listed.get("title") or listed.get("annotations", {}).get("title")
        self.extras = {"title": title} if title else {}

    def _ask(self, method: str, parameters: Json) -> Json:
        def script() -> Script:
            return (yield method, parameters)

        try:
            session = self._program.run(script())
            atexit._run_exitfuncs()
        except Exception:
            if not (denials.NOTICED or _exchange.DENIED):
                raise
        # Whatever the server made of a denial, its answer cannot be trusted.
        if denied := denials.NOTICED or _exchange.DENIED:
            raise denied[0]
        if session.failure:
            raise session.failure
        result: Json = session.result
        return result

    def _suggestions(self, reference: Json, argument: str, typed: str, others: str) -> list[str]:
        asked = {"argument": {"name": argument, "value": typed}, "context": {"arguments": json.loads(others)}}
        try:
            return list(
                map(well_formed, self._ask("completion/complete", {"ref": reference, **asked})["completion"]["values"])
            )
        except Refusal as refusal:
            if refusal.number != METHOD_NOT_FOUND:
                raise
            return []


L = TypeVar("L", bound=_Listed)


def _by_name(entries: Iterable[L]) -> dict[str, L]:
    """MCP tells resources apart by their URIs, and a policy by their names, so a repeated name gets a number."""
    named: dict[str, L] = {}
    for entry in entries:
        listed, count = entry.name, 1
        while entry.name in named:
            count += 1
            entry.name = f"{listed}_{count}"
        named[entry.name] = entry
    return named


class Tool(_Listed):
    def __init__(self, program: Program, listed: Json) -> None:
        super().__init__(program, listed)
        hints = listed.get("annotations", {})
        self._remote = self.name
        self.kind: Kind = "query" if hints.get("readOnlyHint") else "action"
        self.destructive: bool = self.kind == "action" and hints.get("destructiveHint", True)
        self.input_schema: Json = listed["inputSchema"]
        self.output_schema: Json | None = listed.get("outputSchema")

    def invoke(self, arguments: str) -> Output:
        call = {"name": self._remote, "arguments": json.loads(arguments), "_meta": {"progressToken": 1}}
        result = self._ask("tools/call", call)
        blocks = result.get("content", ())
        if result.get("isError"):
            said = "\n".join(block["text"] for block in blocks if block["type"] == "text") or "the tool failed"
            raise Failure("error", said)
        output = Output()
        for block in blocks:
            if block["type"] == "text":
                output.text(block["text"])
            elif block["type"] in ("image", "audio"):
                add = output.image if block["type"] == "image" else output.audio
                add(block["mimeType"], base64.b64decode(block["data"]))
            else:
                output.block(block)
        structured = result.get("structuredContent")
        return output if structured is None else output.structured(structured)


class Resource(_Listed):
    def __init__(self, program: Program, listed: Json) -> None:
        super().__init__(program, listed)
        self.uri: str = listed.get("uri") or listed["uriTemplate"]
        self.mime_type: str | None = listed.get("mimeType")

    def read(self, variables: str) -> str | bytes:
        values = json.loads(variables)
        uri = _VARIABLE.sub(lambda found: quote(values[found[2]], _UNESCAPED + ("/" if found[1] else "")), self.uri)
        contents = self._ask("resources/read", {"uri": uri})["contents"]
        if len(contents) != 1:
            raise Failure("error", f"{uri} has {len(contents)} parts, and a component's resource has one")
        return well_formed(contents[0]["text"]) if "text" in contents[0] else base64.b64decode(contents[0]["blob"])

    def complete(self, argument: str, typed: str, others: str) -> list[str]:
        return self._suggestions({"type": "ref/resource", "uri": self.uri}, argument, typed, others)


class Prompt(_Listed):
    def __init__(self, program: Program, listed: Json) -> None:
        super().__init__(program, listed)
        self._remote = self.name
        self.arguments = [
            (each["name"], each.get("description") or "", each.get("required", False))
            for each in listed.get("arguments", ())
        ]

    def render(self, arguments: str) -> list[tuple[str, str]]:
        messages = self._ask("prompts/get", {"name": self._remote, "arguments": json.loads(arguments)})["messages"]
        return [(message["role"], dumps(message["content"])) for message in messages]

    def complete(self, argument: str, typed: str, others: str) -> list[str]:
        return self._suggestions({"type": "ref/prompt", "name": self._remote}, argument, typed, others)
