"""A document checked against its model, with errors worded for the person who wrote it."""

from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from adoptgate.errors import Invalid
from adoptgate.spec.documents import Document, Key
from adoptgate.text import code, suggest

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], document: Document) -> Model:
    if not isinstance(document.data, dict):
        raise Invalid("The file holds no keys.", "Start it with `version: 1`.", document.place())
    try:
        return model.model_validate(document.data)
    except ValidationError as failure:
        # A misspelt key also shows up as a missing one; the spelling is the useful half.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        key = _key_in(document.data, error)
        raise Invalid(*_explain(error, key, model), document.place(*key)) from failure


def _key_in(data: Any, error: ErrorDetails) -> Key:
    """Pydantic's location, less the names that it adds for the members of a union."""
    key: list[str | int] = []
    for step in error["loc"]:
        if step in (range(len(data)) if isinstance(data, list) else data):
            key.append(step)
            data = data[step] if isinstance(data[step], dict | list) else ()
    return (*key, error["loc"][-1]) if error["type"] == "missing" else tuple(key)


def _explain(error: ErrorDetails, key: Key, model: type[BaseModel]) -> tuple[str, str]:
    name = code("".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in key).lstrip("."))
    match error["type"]:
        case "extra_forbidden":
            known = dict.fromkeys(_keys_at(model, key[:-1]))
            if key[-1] in known:
                return f"{name} does not go with the keys beside it.", "Remove it."
            return f"Unknown key {name}.", suggest(str(key[-1]), known)
        case "missing":
            return f"{name} is missing.", "Add it."
        case "value_error":
            cause, _, fix = str(error["ctx"]["error"]).rpartition(". ")
            return f"In {name}: {cause}." if key else f"{cause}.", fix
        case "too_short" | "string_too_short":
            return f"{name} is empty or too short.", "Fill it in."
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"{name} must hold keys and values.", "Write it like `{key: value}`."
        case _:
            wanted = error["msg"].replace("Input should", "It should")
            return f"{name} cannot be {code(error['input'])}.", f"{wanted}."


def _keys_at(annotation: Any, key: Key) -> Iterator[str]:
    """The keys that the models at a place accept."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        for inner in get_args(annotation):
            yield from _keys_at(inner, key)
    elif not key:
        yield from (field.alias or name for name, field in annotation.model_fields.items())
    elif field := annotation.model_fields.get(str(key[0])):
        yield from _keys_at(field.annotation, key[1:])
    else:  # an index into a list, or a name in a mapping
        yield from _keys_at(annotation, key[1:])
