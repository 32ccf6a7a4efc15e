"""`items.jsonl`: what the evidence keeps of each item. None of its text is kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from adoptgate import digests, jsonlines
from adoptgate.spec.samples import Item, Sample


@dataclass(slots=True)
class StoredItem:
    id: str
    digest: str
    """Of the whole record."""
    text: str | None = None
    """The digest of its input and output, where it has any."""
    length: int | None = None
    """Of the stored answer, in characters."""
    slices: dict[str, str] = field(default_factory=dict)

    @property
    def task(self) -> str:
        """An item with none stands alone."""
        return self.slices.get("task") or f"\0{self.id}"


Named = TypeVar("Named", Item, StoredItem)


def store(sample: Sample, slices: Iterable[str]) -> list[StoredItem]:
    columns = [
        name for name in dict.fromkeys(["task", "system", *slices]) if name in sample.columns
    ]
    stored = []
    for item in sample.items:
        answer = item.text("output")
        words = [" ".join(text.casefold().split()) for text in (item.text("input"), answer)]
        stated = item.text("output_length")
        stored.append(
            StoredItem(
                id=item.id,
                digest=item.digest,
                text=digests.short(words) if any(words) else None,
                length=len(answer) if answer else int(stated) if stated.isdecimal() else None,
                slices={column: item.text(column).strip() for column in columns},
            )
        )
    return stored


def shared(then: Sequence[StoredItem], now: Sequence[StoredItem]) -> dict[str, str]:
    """Today's id for each earlier item that is still there: by text, or else by id."""
    by_id = {item.id: item for item in now}
    by_text = {item.text: item.id for item in now if item.text}
    matches = {}
    for item in then:
        namesake = by_id.get(item.id)
        if namesake and (namesake.text == item.text or not (namesake.text and item.text)):
            matches[item.id] = item.id
        elif item.text in by_text:
            matches[item.id] = by_text[item.text]
    return matches


def seeded_order(sample_digest: str, things: Iterable[Named]) -> list[Named]:
    """The order in which items are measured. Nobody picks it, and anyone can repeat it."""
    return sorted(things, key=lambda one: digests.of_bytes(f"{sample_digest}:{one.id!a}".encode()))


def render(items: Iterable[StoredItem]) -> bytes:
    return jsonlines.render(StoredItem, items)


def parse(content: bytes) -> list[StoredItem]:
    return jsonlines.parse(StoredItem, content)
