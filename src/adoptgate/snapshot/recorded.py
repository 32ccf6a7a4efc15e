"""Rows of a score file, checked against a rubric and turned into measurements."""

from collections.abc import Iterable, Iterator
from functools import cache

from adoptgate.errors import Invalid, Place
from adoptgate.measurements import Measurement, Origin
from adoptgate.spec.ratings import Ratings
from adoptgate.spec.rubrics import Labelled, Rubric
from adoptgate.spec.tables import number
from adoptgate.spec.usage import Usage
from adoptgate.text import code


def measurements(
    scores: Ratings,
    name: str,
    rubric: Rubric,
    items: Iterable[str],
    instrument: str,
    origin: Origin = "recorded",
) -> Iterator[Measurement]:
    """One for each item. An item with no row, or an empty score, is a failure."""
    rows, score = scores.of(name), cache(rubric.score)
    for item in items:
        measurement = Measurement(id=item, instrument=instrument, origin=origin)
        row = rows.get(item)
        if row is None or not row.value:
            measurement.failure = "no recorded score"
        else:
            try:
                measurement.score = score(row.value)
                if isinstance(rubric, Labelled):
                    measurement.label = rubric.label(row.value)
                if row.cost_usd:
                    measurement.cost_usd = _amount(row.cost_usd.removeprefix("$"))
                if row.input_tokens and row.output_tokens:
                    tokens = _amount(row.input_tokens), _amount(row.output_tokens)
                    measurement.usage = Usage(round(tokens[0]), round(tokens[1]))
            except ValueError as error:
                raise Invalid(
                    f"{error}.",
                    "Correct the cell, or leave it empty if the value is not known.",
                    Place(scores.path, row.line),
                ) from error
        yield measurement


def _amount(written: str) -> float:
    if (amount := number(written)) < 0:
        raise ValueError(f"{code(written)} is below zero")
    return amount
