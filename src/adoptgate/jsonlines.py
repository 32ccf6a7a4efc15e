"""Dataclasses as JSON Lines, without the fields that are at their defaults."""

import io
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

Record = TypeVar("Record")


def render(kind: type, records: Iterable[object]) -> bytes:
    dump, written = _adapter(kind).serializer.to_json, io.BytesIO()
    written.writelines(dump(record, exclude_defaults=True) + b"\n" for record in records)
    return written.getvalue()  # `join` would hold every line twice


def parse(kind: type[Record], content: bytes) -> list[Record]:
    return [*map(_adapter(cast(type, kind)).validate_json, content.splitlines())]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
