"""Score files and label files: who said what about each item."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from sys import intern
from typing import NamedTuple

from adoptgate import digests
from adoptgate.errors import Invalid, Place
from adoptgate.spec import tables
from adoptgate.spec.numbers import canonical
from adoptgate.spec.samples import Sample, name_in
from adoptgate.text import code, suggest

__all__ = ["Rating", "Ratings", "canonical", "read_labels", "read_scores"]


class Rating(NamedTuple):
    line: int
    value: str
    """As written. Empty means missing."""
    cost_usd: str = ""
    input_tokens: str = ""
    output_tokens: str = ""
    thinking_tokens: str = ""


@dataclass(frozen=True)
class Ratings:
    path: str
    by_rater: dict[str, dict[str, Rating]]
    """Under the first spelling of each name: letter case does not make a second rater."""
    _digests: dict[object, str] = field(default_factory=dict, compare=False, repr=False)

    def __len__(self) -> int:
        return sum(map(len, self.by_rater.values()))

    @cached_property
    def digest(self) -> str:
        return digests.of({rater.casefold(): self.digest_of(rater) for rater in self.by_rater})

    def digest_of(self, rater: str) -> str:
        """Of all that one rater's rows hold."""
        if rater not in self._digests:
            rows = self.of(rater).items()
            cells = {item: [*map(canonical, rating[1:])] for item, rating in rows}
            self._digests[rater] = digests.of(cells)
        return self._digests[rater]

    def digest_of_scores(self, rater: str, sample: Sample | None) -> str:
        """Of the scores and costs that one rater gave a sample's items, or else any item."""
        key = (rater, sample and sample.digest)
        if key not in self._digests:
            rows = self.of(rater)
            self._digests[key] = digests.of({
                item: (canonical(rating.value), canonical(rating.cost_usd))
                for item in (sample.ids if sample else rows)
                if (rating := rows.get(item)) and rating.value
            })  # fmt: skip
        return self._digests[key]

    def of(self, rater: str) -> dict[str, Rating]:
        for name, rows in self.by_rater.items():
            if name.casefold() == rater.casefold():
                return rows
        raise Invalid(
            f"No row is from {code(rater)}.",
            f"A judge's `name` must match its rows. {suggest(rater, self.by_rater)}",
            Place(self.path),
        )


def read_scores(path: str, content: bytes, aliases: Mapping[str, str]) -> Ratings:
    rows = tables.rows(path, content, ["id", "judge", "score"], aliases)
    return _collect(path, rows, "judge", "score")


def read_labels(path: str, content: bytes, aliases: Mapping[str, str]) -> Ratings:
    rows = tables.rows(path, content, ["id", "annotator", "label"], aliases)
    return _collect(path, rows, "annotator", "label")


def _collect(path: str, rows: Iterator[tuple[int, tables.Row]], who: str, what: str) -> Ratings:
    by_rater: dict[str, dict[str, Rating]] = {}
    spellings: dict[str, str] = {}
    columns = (what, *Rating._fields[2:])
    for line, row in rows:
        item, rater = name_in(row, "id", path, line), name_in(row, who, path, line)
        if rater not in by_rater:
            rater = spellings.setdefault(rater.casefold(), rater)
            by_rater.setdefault(rater, {})
        ratings = by_rater[rater]
        if item in ratings:
            raise Invalid(
                f"{code(rater)} already rated {code(item)} on line {ratings[item].line}.",
                "Keep one of the two rows.",
                Place(path, line),
            )
        # Values repeat from row to row, so each is held once.
        cells = [intern(str(row[name]).strip()) if name in row else "" for name in columns]
        ratings[item] = Rating(line, *cells)
    if not by_rater:
        raise Invalid("The file has no rows.", f"Add a row for each {what}.", Place(path))
    return Ratings(path, by_rater)
