"""What the component's exports need of a tool, a resource and a prompt, whether a function or a server is behind it."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ._output import Output
from ._tool import Kind


class _Described(Protocol):
    name: str
    description: str

    @property
    def extras(self) -> Mapping[str, object]: ...


class Tool(_Described, Protocol):
    kind: Kind
    destructive: bool
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None

    def invoke(self, arguments: str) -> Output: ...


class _Completed(_Described, Protocol):
    def complete(self, argument: str, typed: str, others: str) -> list[str]: ...


class Resource(_Completed, Protocol):
    uri: str
    mime_type: str | None

    def read(self, variables: str) -> str | bytes: ...


class Prompt(_Completed, Protocol):
    @property
    def arguments(self) -> Sequence[tuple[str, str, bool]]: ...

    def render(self, arguments: str) -> list[tuple[str, str]]: ...
