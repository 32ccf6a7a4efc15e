"""`items.jsonl` and `labelled.jsonl`: what the evidence keeps of each item. No text is kept."""

import heapq
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

from adoptgate import digests
from adoptgate.config.cells import HASHED, is_name, public_item_id
from adoptgate.config.conversations import turns_in
from adoptgate.config.datasets import Item, Sample
from adoptgate.content import Compressed
from adoptgate.trial.lineups import vendor_in_name
from adoptgate.trial.measurements import parse_lines, render_lines

KEY_ITEMS = 16
"""How many items' text goes into the key for hashing slice values."""
_JSON_LIST = re.compile(r'\s*\[\s*\{\s*"')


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
    """By column, as `slice_names` gives them."""
    ranks: dict[str, int] = field(default_factory=dict)
    """For each column with hashed values: where this item's value came when they were sorted."""
    vendor: str | None = None
    """Who made the system that answered, where the system's name is hashed."""
    turn: int | None = None
    """Its place in `seeded_order`, where the sample has hashed ids."""
    unwrapped: bool = False
    """Its input is read as a conversation, though not a list. Early releases sent it as text."""

    @property
    def task(self) -> str:
        """An item with none stands alone."""
        return self.slices.get("task") or f"\0{self.id}"


Named = TypeVar("Named", Item, StoredItem)
Stored = TypeVar("Stored", bound=StoredItem)


def store(sample: Sample, slices: Iterable[str]) -> list[StoredItem]:
    wanted = dict.fromkeys(["task", "system", *slices])
    columns = tuple(name for name in wanted if name in sample.columns)
    if (store, columns) not in sample.derived:  # `fit` and `compare` ask for each candidate
        sample.derived[store, columns] = _stored(sample, columns)
    return [*sample.derived[store, columns]]


def _stored(sample: Sample, columns: Sequence[str]) -> list[StoredItem]:
    names = {column: slice_names(sample, column) for column in columns}
    hashed_systems = (value for value, name in names.get("system", {}).items() if name != value)
    vendor = {system: vendor_in_name(system) for system in hashed_systems}
    ranks = _ranks(sample, names)
    turns = {}
    if any(item.id != item.written_id for item in sample.items):
        turns = {item.id: n for n, item in enumerate(seeded_order(sample.digest, sample.items))}
    interned: Callable[..., dict[str, Any]] = cache(dict)  # for items with equal slices or ranks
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
                slices=interned(tuple((c, names[c][item.text(c).strip()]) for c in columns)),
                ranks=interned(tuple((c, rank[_written(item, c)]) for c, rank in ranks.items())),
                vendor=vendor.get(item.text("system").strip()),
                turn=turns.get(item.id),
                unwrapped=_is_wrapped_conversation(item.cells.get("input")),
            )
        )
    return stored


def _is_wrapped_conversation(cell: object) -> bool:
    if isinstance(cell, list) or (isinstance(cell, str) and _JSON_LIST.match(cell)):
        return False
    try:
        return turns_in(cell) is not None
    except ValueError:
        return False


def slice_names(sample: Sample, column: str) -> dict[str, str]:
    """What the ledger and comments call each value of a column.

    A value stays readable if it is shaped like a name and at least two tasks have it. The rest are
    hashed with a key made from the sample's text, so that a short value cannot be found by trying
    every possibility. `task` only groups items, so it is always hashed.
    """
    first_task: dict[str, str] = {}
    repeated = set()
    for item in sample.items:
        value = item.text(column).strip()
        task = item.text("task").strip() or item.text("input") or item.id
        if first_task.setdefault(value, task) != task:
            repeated.add(value)
    key_items = heapq.nsmallest(KEY_ITEMS, sample.items, key=attrgetter("digest"))
    key = digests.of([dict(item.cells) for item in key_items])
    return {
        value: value
        if not value or (value in repeated and is_name(value))
        else HASHED + digests.short([key, value])
        for value in first_task
    }


def _ranks(sample: Sample, names: Mapping[str, Mapping[str, str]]) -> dict[str, dict[str, int]]:
    """Each order that hashing changed, since seeded draws are dealt out in order."""
    ranks = {}
    for column in dict.fromkeys(["task", *names]):
        is_hashed = any(name != value for value, name in names.get(column, {}).items())
        if is_hashed or (column == "task" and any(i.id != i.written_id for i in sample.items)):
            written = sorted({_written(item, column) for item in sample.items})
            ranks[column] = {value: index for index, value in enumerate(written)}
    return ranks


def _written(item: Item, column: str) -> str:
    return item.text(column).strip() or (f"\0{item.written_id}" if column == "task" else "")


def is_test(item: StoredItem) -> bool:
    """A suite's test, whose id was made public when its report was read."""
    return item.digest == digests.of(item.id)


def with_public_ids(stored: Iterable[Stored]) -> list[Stored]:
    """Items from the ledger, where early releases stored free-text ids as they were written."""
    return [
        item
        if (name := public_item_id(item.id)) == item.id or is_test(item)
        else replace(item, id=name)
        for item in stored
    ]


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
    """The order in which items are measured: pseudo-random, and fixed by the sample's digest."""

    def place(one: Named) -> tuple[int, str]:
        name, turn = (one.written_id, 0) if isinstance(one, Item) else (one.id, one.turn or 0)
        return turn, digests.of_bytes(f"{sample_digest}:{name!a}".encode())

    return sorted(things, key=place)


def render_items(items: Iterable[StoredItem]) -> Compressed:
    return render_lines(StoredItem, items)


def parse_items(content: bytes) -> list[StoredItem]:
    return parse_lines(StoredItem, content)


@dataclass(slots=True)
class LabelledItem(StoredItem):
    labels: dict[str, float] = field(default_factory=dict)
    """By annotator, as the `LabelScheme` reads them. Annotators are numbered, not named."""
    task_digest: str | None = None
    """The same in every version of the labelled set, unlike the keyed hash in `slices`."""
    tuning: bool = False
    """It is in the part whose disagreements are listed."""
    seen: bool = False
    """It may have been listed for an earlier rubric, so it does not count for this one."""


def render_labelled(items: Iterable[LabelledItem]) -> Compressed:
    return render_lines(LabelledItem, items)


def parse_labelled(content: bytes) -> list[LabelledItem]:
    return parse_lines(LabelledItem, content)
