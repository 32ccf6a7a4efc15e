"""Early rejection: the point at which a rule is shown to fail on the whole sample."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adoptgate.decide.estimators import Mean
from adoptgate.decide.frame import Frame
from adoptgate.decide.metrics import people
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
class _Limit:
    """One limit of one rule. A lower limit is an upper limit on the negated values."""

    index: int
    rule: Rule
    mean: Mean
    sign: int

    @property
    def highest(self) -> float:
        return self.rule.high if self.sign > 0 else -self.rule.low

    @property
    def span(self) -> list[float]:
        return sorted(self.sign * end for end in self.mean.span)


def _limits(rules: Sequence[Rule]) -> Iterator[_Limit]:
    """The binding limits on a mean over the sample, where a sample could pass them.

    A mean that is past its limit also fails a rule with `confidence`, and fails in some slice.
    """
    for index, rule in enumerate(rules):
        metric = METRICS[rule.metric]
        on_another_sample = metric in people.METRICS
        if isinstance(metric.estimator, Mean) and not (rule.advisory or on_another_sample):
            sides = (_Limit(index, rule, metric.estimator, sign) for sign in (1, -1))
            yield from (limit for limit in sides if limit.highest < limit.span[1])


class Watch:
    """Fed the sample in its seeded order, in pieces of any size, it always stops at one item."""

    def __init__(self, rules: Sequence[Rule], size: int, risk: float) -> None:
        self._limits, self._size, self._risk = [*_limits(rules)], size, risk

    @property
    def can_stop(self) -> bool:
        return bool(self._limits)

    @cached_property
    def _tests(self) -> list[tuple[_Limit, MeanAbove]]:
        share = len(self._limits)
        return [
            (limit, MeanAbove(self._size, limit.highest, limit.span[0], self._risk / share))
            for limit in self._limits
        ]

    def update(self, frames: Callable[[Rule], Frame]) -> Stop | None:
        """`frames` hold the next items only. A missing value counts in the candidate's favour."""
        stops = []
        for limit, test in self._tests:
            frame = frames(limit.rule)
            known = frame.scored & (frame.doubt is None)
            terms = np.where(known, limit.sign * limit.mean.terms(frame), limit.span[0])
            if after := test.update(terms):
                stops.append(Stop(after, limit.index))
        return min(stops, key=lambda stop: stop.after, default=None)

    def likely_wait(self) -> float:
        return min((test.likely_wait() for _, test in self._tests), default=math.inf)
