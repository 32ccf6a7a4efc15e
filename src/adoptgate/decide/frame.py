"""Measurements as arrays with one row an item, and the estimators that work on them."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from adoptgate.config.criteria import Kind
from adoptgate.reasons import Reason
from adoptgate.stats import agreement, means
from adoptgate.stats.bootstrap import TOLERANCE, Codes, Floats, Interval, Mask
from adoptgate.trial.items import StoredItem
from adoptgate.trial.measurements import Column


class Slicing(NamedTuple):
    names: list[str]
    codes: Codes

    @classmethod
    def of(cls, values: Sequence[str], ranks: Sequence[int] = ()) -> Self:
        """Names are sorted by their rank, where there is one, and otherwise as text."""
        rank = dict(zip(values, ranks, strict=False))
        names = sorted(set(values), key=lambda name: (rank.get(name, 0), name))
        position = {name: index for index, name in enumerate(names)}
        return cls(names, np.array([position[value] for value in values], dtype=np.intp))


@dataclass(frozen=True)
class Frame:
    """Columns come in pairs, such as `before` and `after`. NaN is a missing value."""

    columns: Mapping[str, Floats]
    scored: Mask
    """Which items have every result that is needed, on both sides."""
    slices: Mapping[str, Slicing]
    tasks: Codes
    seed: int
    doubt: Reason | None = None
    """Why no rule can be decided on these columns, whatever their values."""
    ids: NDArray[np.object_] | None = None
    """Each row's item, for reports."""

    @classmethod
    def of(
        cls, items: Sequence[StoredItem], sample: str, columns: Mapping[str, Floats], scored: Mask
    ) -> Self:
        def slicing(column: str, values: Sequence[str]) -> Slicing:
            return Slicing.of(values, [item.ranks.get(column, 0) for item in items])

        names = {name for item in items for name in item.slices}
        slices = {name: slicing(name, [i.slices.get(name, "") for i in items]) for name in names}
        tasks = slicing("task", [item.task for item in items])
        ids = np.array([item.id for item in items], dtype=np.object_)
        return cls(columns, scored, slices, tasks.codes, seed_of(sample), ids=ids)

    def __len__(self) -> int:
        return len(self.scored)

    def __getitem__(self, column: str) -> Floats:
        return self.columns[column]

    def take(self, rows: Mask | Codes) -> Self:
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            scored=self.scored[rows],
            slices={name: Slicing(s.names, s.codes[rows]) for name, s in self.slices.items()},
            tasks=self.tasks[rows],
            ids=None if self.ids is None else self.ids[rows],
        )

    def split(self, column: str | None) -> Iterator[tuple[str, Self]]:
        """With no column, the whole frame is the one slice."""
        if not column:
            yield "", self
            return
        names, codes = self.slices[column]
        order = np.argsort(codes, kind="stable")
        present, starts = np.unique(codes[order], return_index=True)
        for code, rows in zip(present, np.split(order, starts[1:]), strict=False):
            yield names[code], self.take(rows)


def seed_of(sample: str) -> int:
    """From a sample's digest."""
    return int(sample[:8] or "0", 16)


def values(column: Column, items: Iterable[StoredItem], field: str) -> Floats:
    """One field of a series, by item."""
    return np.array(column.field(field, (item.id for item in items)), dtype=np.float64)


def passes(scores: Floats, line: float | None) -> Floats:
    """1 on or above the line, 0 below it, and NaN where there is no score or no line."""
    if line is None:
        return np.full(len(scores), np.nan)
    return np.where(np.isnan(scores), np.nan, scores >= line - TOLERANCE)


class Limit(NamedTuple):
    """The limit that a value missed."""

    at: float
    sign: int
    """1 if the value was too high, and -1 if it was too low."""

    def excess(self, values: Floats) -> Floats:
        return self.sign * (values - self.at)


class Estimator:
    """`value`, `interval` and `against` are given scored items only, and at least one."""

    has_interval: ClassVar[bool] = True
    unit: ClassVar[str] = ""
    """What `tally` counts, if not items."""

    def value(self, frame: Frame) -> float:
        """NaN where it is undefined or unknown."""
        raise NotImplementedError

    def interval(self, frame: Frame, tail: float) -> Interval:
        """Each end is a one-sided bound that is wrong with chance `tail`."""
        raise NotImplementedError

    def extremes(self, frame: Frame) -> list[Frame]:
        """Copies of the frame with its missing values at their worst, in each direction."""
        return []

    def tally(self, frame: Frame) -> tuple[int, int] | None:
        """The count behind a rate, such as 63 of 960."""
        return None

    def against(self, frame: Frame, limit: Limit) -> Floats:
        """How much each item counts against a missed limit. Only what is above 0 does.

        It is for reports, and decides nothing.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Mean(Estimator):
    """The mean over items of a term whose inputs each lie between 0 and 1."""

    inputs: tuple[str, ...]
    term: Callable[..., Floats] = lambda only: only
    span: Interval = (0, 1)

    def terms(self, frame: Frame) -> Floats:
        return self.term(*(frame[name] for name in self.inputs))

    def value(self, frame: Frame) -> float:
        return float(self.terms(frame).mean())

    def interval(self, frame: Frame, tail: float) -> Interval:
        return means.bounded_mean(self.terms(frame), frame.tasks, tail, self.span)

    def against(self, frame: Frame, limit: Limit) -> Floats:
        """A change counts if it goes the wrong way, and a level if it is past the limit."""
        return (limit._replace(at=0) if self.span[0] < 0 else limit).excess(self.terms(frame))

    def extremes(self, frame: Frame) -> list[Frame]:
        ends = [[np.nan_to_num(frame[name], nan=end) for end in (0, 1)] for name in self.inputs]
        corners = np.array([*itertools.product(*ends)])
        terms = np.array([self.term(*corner) for corner in corners])
        items = np.arange(len(frame))
        return [
            replace(
                frame,
                columns={
                    **frame.columns,
                    **dict(zip(self.inputs, corners[pick, :, items].T, strict=True)),
                },
            )
            for pick in (terms.argmin(axis=0), terms.argmax(axis=0))
        ]


class Rate(Mean):
    def interval(self, frame: Frame, tail: float) -> Interval:
        return means.rate(self.terms(frame), frame.tasks, tail)

    def tally(self, frame: Frame) -> tuple[int, int] | None:
        events = float(self.terms(frame).sum())
        return (int(events), len(frame)) if events.is_integer() else None

    def against(self, frame: Frame, limit: Limit) -> Floats:
        return self.terms(frame) if limit.sign > 0 else 1 - self.terms(frame)


class RateChange(Mean):
    def interval(self, frame: Frame, tail: float) -> Interval:
        return means.rate_change(self.terms(frame), frame.tasks, tail)


@dataclass(frozen=True)
class Association(Estimator):
    """How two columns go together."""

    inputs: tuple[str, str]
    statistic: Callable[[Floats, Floats], float]
    bounds: Callable[[Floats, Floats, Codes, float, int], Interval]

    def value(self, frame: Frame) -> float:
        return self.statistic(*self._columns(frame))

    def interval(self, frame: Frame, tail: float) -> Interval:
        return self.bounds(*self._columns(frame), frame.tasks, tail, frame.seed)

    def against(self, frame: Frame, limit: Limit) -> Floats:
        """Of standardised columns x and y, r is the mean of xy, and of 1 - (x - y)² / 2."""
        columns = self._columns(frame)
        used = map(agreement.ranks, columns) if self.statistic is agreement.spearman else columns
        x, y = ((column - column.mean()) / column.std() for column in used)
        if limit.sign < 0 < limit.at:  # the columns should have agreed
            return limit.excess(1 - (x - y) ** 2 / 2) * np.not_equal(*columns)
        return limit.excess(x * y)

    def _columns(self, frame: Frame) -> tuple[Floats, Floats]:
        return frame[self.inputs[0]], frame[self.inputs[1]]


@dataclass(frozen=True)
class Kappa(Estimator):
    """Cohen's kappa of two columns of classes."""

    inputs: tuple[str, str]

    def value(self, frame: Frame) -> float:
        return self._agreement(frame).value

    def interval(self, frame: Frame, tail: float) -> Interval:
        return self._agreement(frame).interval(frame.tasks, tail, frame.seed)

    def against(self, frame: Frame, limit: Limit) -> Floats:
        return np.where((frame[self.inputs[0]] == frame[self.inputs[1]]) == (limit.sign > 0), 1, 0)

    def _agreement(self, frame: Frame) -> agreement.Agreement:
        return agreement.kappa(*(frame[name] for name in self.inputs))


@dataclass(frozen=True)
class RelativeChange(Estimator):
    """One column's total over another's, minus 1. One unknown value makes it unknown."""

    before: str
    after: str

    def value(self, frame: Frame) -> float:
        before, after = float(frame[self.before].sum()), float(frame[self.after].sum())
        return after / before - 1 if before > 0 else math.nan

    def interval(self, frame: Frame, tail: float) -> Interval:
        before, after = frame[self.before], frame[self.after]
        return means.relative_change(before, after, frame.tasks, tail, frame.seed)

    def against(self, frame: Frame, limit: Limit) -> Floats:
        return limit.sign * (frame[self.after] - frame[self.before] * (1 + limit.at))


PASSED = ("passed_before", "passed_after")
SCORES = ("before", "after")
SHIFT = Mean(SCORES, lambda before, after: after - before, (-1, 1))


Better = Literal["higher", "lower", "nearer zero"]


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    title: str
    meaning: str
    """One sentence, for the reference."""
    kinds: tuple[Kind, ...]
    estimator: Estimator
    span: Interval
    """The values it can take."""
    better: Better
    percent: bool = False
    signed: bool = False
    """It is a change, so it is printed with its sign."""
    needs: frozenset[str] = frozenset()
    """What a trial must have to decide it, such as `pass_line`, `system` or `cost`."""
    undefined: str = "nothing_scored"
    """The reason code for when it has no value."""

    def show(self, value: float, extra_digits: int = 0) -> str:
        digits = (1 if self.percent else 3) + extra_digits
        number = round(value * 100 if self.percent else value, digits) + 0.0  # no minus zero
        sign = "+" if self.signed and number > 0 else ""
        return f"{sign}{number:.{digits}f}{'%' if self.percent else ''}"

    def show_limit(self, limit: float) -> str:
        if self.percent:
            return f"{limit * 100:.10g}%"
        return f"{limit:.2f}" if round(limit, 2) == limit else f"{limit:.10g}"
