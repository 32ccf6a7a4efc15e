"""Score files and label files: who said what about each item."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from adoptgate import digests
from adoptgate.errors import Invalid, Place
from adoptgate.spec import tables
from adoptgate.spec.samples import name_in
from adoptgate.text import code, suggest


class Rating(NamedTuple):
    line: int
    value: str
    """As written. Empty means missing."""
    cost_usd: str = ""
    input_tokens: str = ""
    output_tokens: str = ""


@dataclass(frozen=True)
class Ratings:
    path: str
    by_rater: dict[str, dict[str, Rating]]

    def __len__(self) -> int:
        return sum(map(len, self.by_rater.values()))

    @property
    def digest(self) -> str:
        return digests.of({rater: self.digest_of(rater) for rater in self.by_rater})

    def digest_of(self, rater: str) -> str:
        rows = self.by_rater[rater]
        return digests.of({item: [*map(canonical, rating[1:])] for item, rating in rows.items()})

    def of(self, rater: str) -> dict[str, Rating]:
        if rater not in self.by_rater:
            raise Invalid(
                f"No row is from {code(rater)}.",
                f"A judge's `name` must match its rows. {suggest(rater, self.by_rater)}",
                Place(self.path),
            )
        return self.by_rater[rater]


def canonical(written: str) -> float | str:
    """One value for every spelling: `7`, `7.0` and `7,0`; `Pass` and `pass`."""
    try:
        return tables.number(written) if written else ""
    except ValueError:
        return written.casefold()


def read_scores(path: str, content: bytes, aliases: Mapping[str, str]) -> Ratings:
    return _read(path, content, aliases, "judge", "score")


def read_labels(path: str, content: bytes, aliases: Mapping[str, str]) -> Ratings:
    return _read(path, content, aliases, "annotator", "label")


def _read(path: str, content: bytes, aliases: Mapping[str, str], who: str, what: str) -> Ratings:
    by_rater: dict[str, dict[str, Rating]] = {}
    columns = (what, *Rating._fields[2:])
    for line, row in tables.rows(path, content, ["id", who, what], aliases):
        item, rater = name_in(row, "id", path, line), name_in(row, who, path, line)
        ratings = by_rater.setdefault(rater, {})
        if item in ratings:
            raise Invalid(
                f"{code(rater)} already rated {code(item)} on line {ratings[item].line}.",
                "Keep one of the two rows.",
                Place(path, line),
            )
        ratings[item] = Rating(line, *[str(row.get(name, "")).strip() for name in columns])
    if not by_rater:
        raise Invalid("The file has no rows.", f"Add a row for each {what}.", Place(path))
    return Ratings(path, by_rater)
