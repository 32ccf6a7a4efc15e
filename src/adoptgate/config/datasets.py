"""Samples, recorded scores and labels, with the digests that the lock holds."""

import json
import unicodedata
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import chain, compress
from operator import itemgetter
from sys import intern
from typing import Any, NamedTuple, Self

from adoptgate import digests
from adoptgate.columnar import Columnar
from adoptgate.config import conversations, limits, tables
from adoptgate.config.cells import canonical, folded, is_name, public_item_id, whole_number
from adoptgate.config.columns import Layout, Record, is_shown
from adoptgate.config.label_exports import label_rows, plain_labels
from adoptgate.errors import Invalid, Place
from adoptgate.text import code, suggest


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    """As the ledger and reports have it: free text is hashed."""
    line: int
    cells: tables.Row
    digest: str

    @property
    def written_id(self) -> str:
        return self.text("id") or self.id

    def text(self, column: str) -> str:
        cell = self.cells.get(column, "")
        return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


@dataclass(frozen=True)
class Sample:
    path: str
    items: list[Item]
    unsent: Counter[str] = field(default_factory=Counter, compare=False)
    """By the name of a part that no model is sent, how many conversations have it."""

    @cached_property
    def derived(self) -> dict[Hashable, Any]:
        """A cache for what other modules work out from the items."""
        return {}

    @cached_property
    def digest(self) -> str:
        """The order of rows does not matter, so shuffling a sample does not make a new one."""
        return digests.of(sorted(item.digest for item in self.items))

    @cached_property
    def columns(self) -> list[str]:
        return list({column: None for item in self.items for column in item.cells})

    @cached_property
    def ids(self) -> list[str]:
        return [item.id for item in self.items]

    def __len__(self) -> int:
        return len(self.items)

    def require(
        self, columns: Iterable[str], needed_by: str, *, may_be_empty: bool = False
    ) -> None:
        for column in columns:
            if column not in self.columns:
                raise Invalid(
                    f"There is no {code(column)} column, which {needed_by} needs.",
                    "Add it, or map another name with `columns` beside `path`. "
                    + suggest(column, filter(is_shown, self.columns)),
                    Place(self.path),
                )
            for item in self.items:
                if column not in item.cells or not (may_be_empty or item.text(column).strip()):
                    raise Invalid(
                        f"Item {code(item.id)} has no {code(column)}, which {needed_by} needs.",
                        "Fill it in, or remove the item, and freeze again.",
                        Place(self.path, item.line),
                    )


_USUAL = ("id", "input", "output", "reference", *conversations.COLUMNS)


def read_sample(
    path: str, content: bytes, aliases: Mapping[str, str], *, is_graded: bool = False
) -> Sample:
    items: dict[str, Item] = {}
    unsent = Counter[str]()
    reading = tables.read_rows(path, content, ["id"] if "id" in aliases else [], aliases, _USUAL)
    del content  # so that the bytes, which may be a gigabyte, are freed once they are read
    rows = [*reading]
    if not any("id" in row for _, row in rows):
        _give_ids([row for _, row in rows])
    for line, row in rows:
        written = row["id"] = intern(name_in(row.get("id"), "id", path, line))  # scores repeat it
        item_id = public_item_id(written)
        if earlier := items.get(item_id):
            raise Invalid(
                f"The id {code(item_id)} is also on line {earlier.line}.",
                "Give each item its own id.",
                Place(path, line),
            )
        digest = _digest_of(row)  # of the row as it was written, which is what locks hold
        if is_graded:
            conversations.take_answer(row)
        for part in conversations.as_case(row, aliases.get("input")):
            unsent[part] += 1
        items[item_id] = Item(item_id, line, row, digest)
    if not items:
        raise Invalid("The sample has no items.", "Add a row for each item.", Place(path))
    return Sample(path, list(items.values()), unsent)


read_answers = partial(read_sample, is_graded=True)
"""For a sample that judges grade, where a conversation ends in the answer and not a reference."""


def _digest_of(row: tables.Row) -> str:
    return digests.of({column: cell for column, cell in row.items() if cell != ""})


def id_from_text(row: tables.Row) -> str | None:
    """An id from a row's `input` and `output`. It starts with letters, to stay text in a sheet."""
    text = [row.get("input", ""), row.get("output", "")]
    return f"row-{digests.short(text)}" if any(text) else None


def _give_ids(rows: list[tables.Row]) -> None:
    """Rows with the same text are told apart by their other cells, and copies by a number."""
    by_text = [*map(id_from_text, rows)]
    sharing, copies = Counter(by_text), Counter[str]()
    for row, name in zip(rows, by_text, strict=True):
        if name is None or sharing[name] > 1:
            name = f"row-{digests.short(_digest_of(row))}"
        copies[name] += 1
        row["id"] = name if copies[name] == 1 else f"{name}-{copies[name]}"


def name_in(cell: object, column: str, path: str, line: int) -> str:
    """A cell that names something, such as an id or a judge."""
    name = cell.strip() if isinstance(cell, str) else ""
    if 0 < len(name) <= limits.NAME_CHARACTERS:
        return name if name.isascii() else unicodedata.normalize("NFC", name)
    if name:
        cause = f"The {code(column)} is over {limits.NAME_CHARACTERS:,} characters long."
        raise Invalid(cause, "Use a shorter one.", Place(path, line))
    raise Invalid(f"This row has no {code(column)}.", "Fill it in with text.", Place(path, line))


class Rating(NamedTuple):
    line: int
    value: str = ""
    """As written. Empty means missing."""
    cost_usd: str = ""
    input_tokens: str = ""
    output_tokens: str = ""
    thinking_tokens: str = ""


def _by_field(ratings: dict[str, Rating], positions: dict[str, int]) -> Columnar[Rating]:
    lines = array("I")
    rows = Columnar(lambda id, **cells: Rating(lines[positions[id]], **cells), positions)
    cells = {
        name: [getattr(rating, name) or None for rating in ratings.values()]
        for name in Rating._fields[1:]
    }
    rows.put([*ratings], cells)
    lines.extend(ratings[item].line if item in ratings else 0 for item in positions)
    return rows


@dataclass(frozen=True)
class Ratings:
    path: str
    by_rater: dict[str, Columnar[Rating]]
    """Under the first spelling of each name: letter case does not make a second rater."""
    written_ids: dict[str, str] = field(default_factory=dict, repr=False)
    """The ids that were hashed, as the file has them. Digests are of these."""
    _digests: dict[object, str] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of_rows(
        cls, path: str, rows: dict[str, dict[str, Rating]], written_ids: dict[str, str]
    ) -> Self:
        shared = {item: at for at, item in enumerate(dict.fromkeys(chain(*rows.values())))}
        by_rater = {
            # In a crowd, each rater has few of the items, and lists for them all would be wasteful.
            rater: _by_field(ratings, shared if 2 * len(ratings) > len(shared) else {})
            for rater, ratings in rows.items()
        }
        return cls(path, by_rater, written_ids)

    def __len__(self) -> int:
        return sum(map(len, self.by_rater.values()))

    @cached_property
    def digest(self) -> str:
        return digests.of({folded(rater): self.digest_of(rater) for rater in self.by_rater})

    def digest_of(self, rater: str) -> str:
        """The digest of all of one rater's rows."""
        if rater not in self._digests:
            rows = self.of(rater)
            self._digests[rater] = self._digest(rows, rows, Rating._fields[1:])
        return self._digests[rater]

    def digest_of_scores(self, rater: str, sample: Sample | None) -> str:
        """The digest of one rater's scores and costs: on a sample's items, or on all."""
        key = (rater, sample and sample.digest)
        if key not in self._digests:
            rows = self.of(rater)
            ids = sample.ids if sample else [*rows]
            scored = compress(ids, rows.field("value", ids))
            self._digests[key] = self._digest(rows, scored, ("value", "cost_usd"))
        return self._digests[key]

    def of(self, rater: str) -> Columnar[Rating]:
        if rater in self.by_rater:
            return self.by_rater[rater]
        for name, rows in self.by_rater.items():
            if folded(name) == folded(rater):
                return rows
        raise Invalid(
            f"No row is from {code(rater)}.",
            "A judge's `name` must match its rows. "
            + suggest(rater, filter(is_name, self.by_rater)),
            Place(self.path),
        )

    def _digest(self, rows: Columnar[Rating], ids: Iterable[str], fields: Iterable[str]) -> str:
        """Hashes column by column, so that each distinct cell is normalised only once."""
        by_written = {self.written_ids.get(item, item): item for item in ids}
        order = sorted(by_written)
        ids, parts = [by_written[item] for item in order], [digests.of(order)]
        for name in fields:
            cells = rows.field(name, ids)
            meanings = {cell: str(_meaning(name, cell or "")) for cell in set(cells)}
            parts.append(digests.of([*map(meanings.get, cells)]))
        return digests.of(parts)


def read_scores(path: str, content: bytes, aliases: Mapping[str, str]) -> Ratings:
    records = tables.read_records(path, content, ("id", "judge", "score"), aliases)
    return _read(path, records, "judge", "score")


def read_labels(path: str, content: bytes, aliases: Mapping[str, str]) -> Ratings:
    if not aliases.keys() & {"input", "output"}:  # with these, an export's `id` may not count
        with suppress(Invalid):  # the slower reader below takes every form, or words the error
            return _read(path, plain_labels(path, content, aliases), "annotator", "label")
    return _read(path, _label_records(path, content, aliases), "annotator", "label")


def _label_records(path: str, content: bytes, aliases: Mapping[str, str]) -> Iterator[Record]:
    columns = ("id", "annotator", "label", *Rating._fields[2:])
    layout = Layout({name: index for index, name in enumerate(columns)})
    for line, row in label_rows(path, content, aliases):
        if (item := row["id"] if "id" in row else id_from_text(row)) is None:
            raise Invalid(
                "There is no `id` column, and no `input` or `output` to find the item by.",
                "Map one with `columns` beside `path`. `id: id` takes Label Studio's task numbers.",
                Place(path, line),
            )
        yield line, layout, [item, *(row.get(name, "") for name in columns[1:])]


def _read(path: str, records: Iterable[Record], who: str, what: str) -> Ratings:
    by_rater: dict[str, dict[str, Rating]] = {}
    first_spellings: dict[str, str] = {}
    raters: dict[str, str] = {}
    written_ids: dict[str, str] = {}
    public_id = cache(public_item_id)
    columns, last_layout = ("id", who, what, *Rating._fields[2:]), None
    for line, layout, cells in records:
        if layout is not last_layout:
            pick, last_layout = itemgetter(*(layout.get(name, -1) for name in columns)), layout
        cells.append("")  # for the columns that the file lacks
        try:
            # Values repeat from row to row, so each is held once.
            item, written_rater, *values = map(intern, map(str.strip, pick(cells)))
        except TypeError as error:
            cause = "This row has a list or a mapping where one value belongs."
            raise Invalid(cause, f"Give each {what} a row.", Place(path, line)) from error
        if written_rater not in raters:
            rater = name_in(written_rater, who, path, line)
            raters[written_rater] = first_spellings.setdefault(folded(rater), rater)
            by_rater.setdefault(raters[written_rater], {})
        written, ratings = name_in(item, "id", path, line), by_rater[raters[written_rater]]
        if (item := public_id(written)) != written:
            written_ids[item] = written
        if item in ratings:
            raise Invalid(
                f"This {who} already rated {code(item)} on line {ratings[item].line}.",
                f"Keep one of the two rows, or tell them apart in the {code(who)} column.",
                Place(path, line),
            )
        ratings[item] = Rating(line, *values)
    if not by_rater:
        raise Invalid("The file has no rows.", f"Add a row for each {what}.", Place(path))
    return Ratings.of_rows(path, by_rater, written_ids)


def _meaning(field: str, cell: str) -> float | str:
    if field.endswith("_tokens"):
        with suppress(ValueError):
            return whole_number(cell)
    return canonical(cell)
