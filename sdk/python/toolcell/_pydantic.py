"""Types and constraints that are pydantic's, which describes and validates them itself."""

import json
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

_LIBRARIES = ("annotated_types", "pydantic", "pydantic_core")


def _comes_from_pydantic(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _LIBRARIES


def owns(annotation: Any) -> bool:
    """Whether the annotation is pydantic's to read. Asking does not import pydantic."""
    if get_origin(annotation) is Annotated:
        return any(_comes_from_pydantic(type(note)) for note in get_args(annotation)[1:])
    marks = ("__get_pydantic_core_schema__", "__pydantic_validator__")
    return isinstance(annotation, type) and any(hasattr(annotation, mark) for mark in marks)


def writes(value: object) -> bool:
    return hasattr(value, "__pydantic_serializer__") or _comes_from_pydantic(type(value))


def plain(value: Any) -> object:
    from pydantic import TypeAdapter

    if hasattr(value, "__pydantic_serializer__"):
        return value.__pydantic_serializer__.to_python(value, mode="json", by_alias=True)
    return TypeAdapter(type(value)).dump_python(value, mode="json")


def adapted(
    annotation: Any, definitions: dict[str, Any], *, output: bool, mismatch: Callable[[str, str], Exception]
) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """The schema and the conversion from JSON. What the schema refers to is added to `definitions`."""
    from pydantic import TypeAdapter, ValidationError

    adapter = TypeAdapter(annotation)
    prefix = ""
    while True:
        schema = adapter.json_schema(
            mode="serialization" if output else "validation", ref_template=f"#/$defs/{prefix}{{model}}"
        )
        own = {prefix + name: each for name, each in schema.pop("$defs", {}).items()}
        if all(definitions.get(name, each) == each for name, each in own.items()):
            break
        prefix += "_"  # Another model has the name.
    definitions.update(own)
    if "$ref" in schema:  # A model that contains itself.
        schema = own[schema.pop("$ref").removeprefix("#/$defs/")] | schema

    def convert(value: Any) -> Any:
        try:
            # As JSON, since a strict model takes a date or an enum from a string only there.
            return adapter.validate_json(json.dumps(value))
        except ValidationError as error:
            first = error.errors()[0]
            raise mismatch(f"is not valid: {first['msg']}", "".join(f"/{key}" for key in first["loc"])) from None

    return schema, convert
