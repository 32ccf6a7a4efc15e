"""A JSON Schema for answers. A keyword that would be ignored is refused, as an unknown key is."""

from collections.abc import Iterator
from typing import Any

from adoptgate.text import code, one_line, suggest

# Keywords that assert nothing themselves, or that a neighbouring keyword reads.
_PASSIVE = (
    "$schema", "$id", "$defs", "definitions", "$anchor", "$dynamicAnchor", "$comment", "title",
    "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "then", "else",
    "minContains", "maxContains", "contentMediaType", "contentEncoding", "discriminator",
)  # fmt: skip


def checked(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(
            f"This is not a JSON Schema of draft 2020-12 ({one_line(error.message, 200)}). Mend it."
        ) from error
    if schema.keys().isdisjoint(Draft202012Validator.VALIDATORS):
        raise ValueError("This schema accepts anything. Write it out here, starting with `type`.")
    known = [*Draft202012Validator.VALIDATORS, *_PASSIVE]
    for part in _parts(schema):
        for keyword in part:
            if keyword not in known and not keyword.startswith("x-"):
                hint = suggest(keyword, known)
                raise ValueError(f"{code(keyword)} means nothing in draft 2020-12. {hint}")
        for target in filter(None, (part.get("$ref"), part.get("$dynamicRef"))):
            if not target.startswith("#"):
                raise ValueError(f"{code(target)} is never fetched. Copy it under `$defs`.")
        if "patternProperties" in part:
            raise ValueError(
                "`patternProperties` cannot be given a time limit. "
                "Use `propertyNames` with `additionalProperties`."
            )
        # A part that names its own draft would be checked without the time limit.
        part.pop("$schema", None)
    return schema


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    from referencing.jsonschema import DRAFT202012

    if isinstance(schema, dict):
        yield schema
        for inner in DRAFT202012.subresources_of(schema):
            yield from _parts(inner)
