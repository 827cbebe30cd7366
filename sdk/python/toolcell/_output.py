"""Results with several parts, or with images and sound."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

from ._json import dumps, well_formed


class Text(NamedTuple):
    text: str


class Media(NamedTuple):
    kind: Literal["image", "audio"]
    mime_type: str
    data: bytes


class Other(NamedTuple):
    json: str


class Output:
    """A result that is built block by block. A tool that returns one has no output schema."""

    def __init__(self) -> None:
        self.blocks: list[Text | Media | Other] = []
        self.structured_json: str | None = None

    def text(self, text: str) -> Self:
        """Adds text."""
        self.blocks.append(Text(well_formed(text)))
        return self

    def image(self, mime_type: str, data: bytes) -> Self:
        """Adds an image, such as `image/png`."""
        self.blocks.append(Media("image", mime_type, bytes(data)))
        return self

    def audio(self, mime_type: str, data: bytes) -> Self:
        """Adds sound, such as `audio/wav`."""
        self.blocks.append(Media("audio", mime_type, bytes(data)))
        return self

    def block(self, block: Mapping[str, object]) -> Self:
        """Adds another of MCP's content blocks, such as a resource link."""
        self.blocks.append(Other(dumps(block)))
        return self

    def structured(self, value: object) -> Self:
        """Sets the structured output, which should be an object."""
        self.structured_json = dumps(value)
        return self
