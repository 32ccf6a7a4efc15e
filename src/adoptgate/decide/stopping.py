"""Early rejection: the point at which a rule is shown to fail on the whole sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from adoptgate.decide.estimators import Mean
from adoptgate.decide.frame import Frame
from adoptgate.decide.metrics.registry import METRICS
from adoptgate.spec.rules import Rule
from adoptgate.stats.sequential import MeanAbove


@dataclass(frozen=True)
class Stop:
    after: int
    """How many items it took."""
    rule: int
    """The index of the rule that failed."""


@dataclass(frozen=True)
class _Side:
    """One limit of one rule. A lower limit is an upper limit on the negated values."""

    index: int
    rule: Rule
    mean: Mean
    sign: int
    least: float
    test: MeanAbove


class Watch:
    """Fed the sample in its seeded order, in pieces of any size, it always stops at one item."""

    def __init__(self, rules: Sequence[Rule], size: int, risk: float) -> None:
        limits = [
            (index, rule, mean, sign, sign * limit, min(sign * end for end in mean.span))
            for index, rule in enumerate(rules)
            if not (rule.advisory or rule.each)
            and isinstance(mean := METRICS[rule.metric].estimator, Mean)
            for sign, limit in ((1, rule.high), (-1, rule.low))
            if math.isfinite(limit)
        ]
        self._sides = [
            _Side(index, rule, mean, sign, least, MeanAbove(size, limit, least, risk / len(limits)))
            for index, rule, mean, sign, limit, least in limits
        ]

    @property
    def can_stop(self) -> bool:
        return bool(self._sides)

    def update(self, frames: Callable[[Rule], Frame]) -> Stop | None:
        """`frames` hold the next items only. A missing value counts in the candidate's favour."""
        stops = []
        for side in self._sides:
            frame = frames(side.rule)
            known = frame.scored & (frame.doubt is None)
            terms = np.where(known, side.sign * side.mean.terms(frame), side.least)
            if after := side.test.update(terms):
                stops.append(Stop(after, side.index))
        return min(stops, key=lambda stop: stop.after, default=None)

    def likely_wait(self) -> float:
        return min(side.test.likely_wait() for side in self._sides)
