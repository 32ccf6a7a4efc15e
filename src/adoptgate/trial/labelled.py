"""`labelled.jsonl`: what the evidence keeps of the answers that people labelled."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from pydantic import TypeAdapter

from adoptgate.trial.items import StoredItem


@dataclass(slots=True)
class LabelledItem(StoredItem):
    labels: dict[str, float] = field(default_factory=dict)
    """By annotator, as the sitting's scheme reads them."""
    tuning: bool = False
    """It is in the part whose disagreements are listed."""
    seen: bool = False
    """It may have been listed for an earlier rubric, so it cannot vouch for this one."""


def render(items: Iterable[LabelledItem]) -> bytes:
    dump = _format().serializer.to_json
    return b"".join(dump(item, exclude_defaults=True) + b"\n" for item in items)


def parse(content: bytes) -> list[LabelledItem]:
    return [*map(_format().validate_json, content.splitlines())]


@cache
def _format() -> TypeAdapter[LabelledItem]:
    return TypeAdapter(LabelledItem)
