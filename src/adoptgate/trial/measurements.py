"""`measurements.jsonl`: the one table of results, whether called, recorded or computed."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from itertools import compress, groupby, islice, repeat
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeVar, cast

from pydantic import TypeAdapter

from adoptgate.columnar import Columnar
from adoptgate.config import limits
from adoptgate.config.cells import parse_number, quoted_cell, whole_number
from adoptgate.config.datasets import Ratings
from adoptgate.config.endpoints import Usage
from adoptgate.config.lineup import Labelled, Rubric
from adoptgate.content import Compressed
from adoptgate.errors import Invalid, Place

_Line = TypeVar("_Line")


def render_lines(kind: type, records: Iterable[object]) -> Compressed:
    dump = _adapter(kind).serializer.to_json
    return Compressed(dump(record, exclude_defaults=True) + b"\n" for record in records)


def parse_lines(kind: type[_Line], content: bytes) -> list[_Line]:
    return [*map(_adapter(cast(type, kind)).validate_json, io.BytesIO(content))]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


Origin = Literal["call", "recorded", "baseline", "computed"]


class Series(NamedTuple):
    """One column of the table."""

    instrument: str
    """The identity of the judge, check or model."""
    subject: str = ""
    """The identity of the model whose answer is scored. Empty for the sample's own answers."""
    repeat: int = 0

    def measurement(self, item: str, origin: Origin = "computed", **found: Any) -> "Measurement":
        return Measurement(
            id=item,
            instrument=self.instrument,
            subject=self.subject,
            repeat=self.repeat,
            origin=origin,
            **found,
        )


@dataclass(slots=True, kw_only=True)
class Measurement:
    id: str
    """The item."""
    instrument: str
    subject: str = ""
    repeat: int = 0
    origin: Origin
    score: float | None = None
    """From 0 to 1. A failure has none, and neither has a model's answer."""
    label: str | None = None
    parts: dict[str, float] | None = None
    """Each question of a checklist, as 0 or 1."""
    failure: str | None = None
    """Why there is no result. Our own words, never a model's."""
    error: str | None = None
    """How the team's code went wrong, where that is its result. Our own words too."""
    calls: float | None = None
    """How many model calls the team's code made for this, where the meter saw them."""
    models: tuple[str, ...] = ()
    """What it called, as `ENDPOINT/MODEL`."""
    asks: int = 0
    """How many replies were paid for."""
    usage: Usage | None = None
    wasted: tuple[Usage | None, ...] = ()
    """Attempts before the last that were billed and gave no result."""
    cost_usd: float | None = None
    """Wasted attempts included. None is unknown, which is not free."""
    served_by: str | None = None
    """The model that the provider says answered."""
    seconds: float | None = None
    request: str | None = None
    """The digest of what was sent."""
    reply: str | None = None
    """The digest of what came back."""
    licence: str | None = None
    """The licence that the judge held."""

    @property
    def series(self) -> Series:
        return Series(self.instrument, self.subject, self.repeat)


Column = Columnar[Measurement]
"""One series, by item."""

_STORED = {
    field.name: field.default
    for field in fields(Measurement)
    if field.name not in ("id", *Series._fields)
}
"""The fields that a column holds, with their defaults."""
_SERIES = attrgetter(*Series._fields)


class Measurements:
    def __init__(self, *parts: Iterable[Measurement]) -> None:
        self._columns: dict[Series, Column] = {}
        self._positions: dict[str, int] = {}
        for part in parts:
            self.extend(part)

    def add(self, measurement: Measurement) -> None:
        """Adds a measurement. It may replace a failure, but never a result."""
        held = self.column(measurement.series).get(measurement.id)
        if held is None or (
            held.failure and (not measurement.failure or measurement.asks >= held.asks)
        ):
            self.replace(measurement)

    def replace(self, *measurements: Measurement) -> None:
        """They are of one series."""
        stated = {}
        for name, default in _STORED.items():
            values = [*map(attrgetter(name), measurements)]
            if values.count(default) < len(values):
                stated[name] = values
        self.column(measurements[0].series).put([one.id for one in measurements], stated)

    def extend(self, measurements: Iterable[Measurement]) -> None:
        """As `add` for each, but faster."""
        if isinstance(measurements, Measurements):
            for series, column in measurements.columns.items():
                if self.column(series):
                    self.extend(column.values())
                else:
                    self.column(series).update(column)
            return
        remaining = iter(measurements)
        while batch := [*islice(remaining, 5000)]:
            for key, group in groupby(sorted(batch, key=_SERIES), key=_SERIES):
                rows, column = [*group], self.column(Series(*key))
                ids = {row.id for row in rows}
                if len(ids) == len(rows) and not any(column.field("origin", ids)):
                    self.replace(*rows)
                else:
                    for row in rows:
                        self.add(row)

    def column(self, series: Series) -> Column:
        """Failures included."""
        if series not in self._columns:
            build = partial(Measurement, **series._asdict())
            self._columns[series] = Columnar(build, self._positions)
        return self._columns[series]

    @property
    def columns(self) -> dict[Series, Column]:
        """Those that have any measurement."""
        return {series: column for series, column in self._columns.copy().items() if column}

    @property
    def series_with_results(self) -> list[Series]:
        return [series for series, one in self.columns.items() if not all(one.field("failure"))]

    def result(self, series: Series, item: str) -> Measurement | None:
        held = self.column(series).get(item)
        return None if held is None or held.failure else held

    def __iter__(self) -> Iterator[Measurement]:
        for column in self.columns.values():
            yield from column.values()

    def render(self, order: Iterable[str], licences: Mapping[str, str] | None = None) -> Compressed:
        """JSON Lines, item by item in the given order, however the replies arrived."""

        def licensed(row: Measurement) -> Measurement:
            row.licence = licences.get(row.instrument) if licences and not row.failure else None
            return row

        columns = [column for _, column in sorted(self.columns.items())]
        rows = (column[item] for item in order for column in columns if item in column)
        return render_lines(Measurement, map(licensed, rows))


def parse_measurements(content: bytes) -> Measurements:
    return Measurements(map(_adapter(Measurement).validate_json, io.BytesIO(content)))


_DEAREST_ITEM = 999  # in dollars; with this bound, `1,250` is read as 1.25


def recorded_measurements(
    scores: Ratings,
    name: str,
    rubric: Rubric,
    items: Sequence[str],
    series: Series,
    origin: Origin = "recorded",
) -> Measurements:
    """One for each item. An item with no row, or an empty score, is a failure."""
    rows, table = scores.of(name), Measurements()
    scored = [*compress(items, rows.field("value", items))]

    def read(meaning: Callable[..., object], *names: str) -> Iterator[object]:
        meaning = cache(meaning)
        for item, *cells in zip(scored, *(rows.field(n, scored) for n in names), strict=True):
            try:
                yield meaning(*cells)
            except ValueError as error:
                raise Invalid(
                    f"{error}.",
                    "Correct the cell, or leave it empty if the value is not known.",
                    Place(scores.path, rows[item].line),
                ) from error

    found = {
        "origin": repeat(origin),
        "score": read(rubric.score, "value"),
        "cost_usd": read(_cost, "cost_usd"),
        "usage": read(_usage, "input_tokens", "output_tokens", "thinking_tokens"),
    }
    if isinstance(rubric, Labelled):
        found["label"] = read(rubric.label, "value")
    column = table.column(series)
    column.put(scored, found)
    unscored = [item for item in items if item not in column]
    column.put(unscored, {"origin": repeat(origin), "failure": repeat("no recorded score")})
    return table


def _cost(written: str | None) -> float | None:
    if not written:
        return None
    cost = parse_number(written.strip("$"), _DEAREST_ITEM)
    if not 0 <= cost <= limits.NUMBER:
        raise ValueError(f"{quoted_cell(written)} cannot be a cost")
    return cost


def _usage(*written: str | None) -> Usage | None:
    read, wrote, thought = (whole_number(count) if count else None for count in written)
    if not (read and wrote):
        # Half a count cannot be priced, and tools write 0 for a reply from their own cache.
        return None
    if thought is not None and thought > wrote:
        raise ValueError(
            f"`output_tokens` must include `thinking_tokens`, but {wrote:,} is below {thought:,}"
        )
    return Usage(read, wrote, thinking=thought)
