"""Holds rules against frames: at the end of a trial, or part-way for an early rejection."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from adoptgate.config.criteria import Kind, Rule, SwapSection
from adoptgate.config.documents import Document
from adoptgate.decide.calibration_metrics import CALIBRATION_METRICS
from adoptgate.decide.dimensions import parts_of
from adoptgate.decide.frame import Frame, Mean, Metric
from adoptgate.decide.metrics import METRICS
from adoptgate.errors import Invalid, Place, Status
from adoptgate.reasons import Reason, because
from adoptgate.stats import bootstrap
from adoptgate.stats.bootstrap import TOLERANCE, Interval, defined
from adoptgate.stats.means import MeanAbove
from adoptgate.text import code, suggest
from adoptgate.trial.verdict import Methods, RuleResult, SliceResult

METHODS = Methods(version=2, bootstrap_draws=bootstrap.DRAWS)
"""Raise `version` with any change to how an interval or a bound is worked out."""
SHOWN_TAIL = 0.025
_WORST_FIRST = ("fail", "undecided", "pass")


@dataclass(frozen=True)
class _Finding:
    name: str
    scored: Frame
    value: float
    decided_on: Interval
    status: Status
    doubt: Reason | None = None


def margin(rule: Rule, decided_on: Interval) -> float:
    """How far inside its limit a value or a pair of bounds lies. Negative is a miss."""
    above_low = decided_on[0] - rule.low
    return above_low if rule.high == math.inf else min(above_low, rule.high - decided_on[1])


def least_margin(rule: Rule, frame: Frame) -> float:
    """How far inside its limit the rule's value lies, in its worst slice."""
    found = [METRICS[rule.metric].estimator.value(part) for _, part in frame.split(rule.each)]
    return min(margin(rule, (v, v)) if math.isfinite(v) else -math.inf for v in found)


def ends_of(stored: tuple[float, float | None]) -> Interval:
    """A result stores an infinite upper end as None, since JSON has no infinity."""
    return stored[0], math.inf if stored[1] is None else stored[1]


def holds(rule: Rule, decided_on: Interval) -> bool:
    """NaN holds nothing."""
    low, high = decided_on
    return low >= rule.low - TOLERANCE and high <= rule.high + TOLERANCE


def evaluate(rule: Rule, frame: Frame, doubt: Reason | None = None) -> RuleResult:
    """With a `doubt`, the value is worked out but decides nothing."""
    metric = METRICS[rule.metric]
    findings = sorted(
        (
            found
            for dimension, part in parts_of(frame).items()
            for found in _findings(rule, dimension, part, doubt or frame.doubt)
        ),
        key=lambda found: (_WORST_FIRST.index(found.status), _margin_or_least(rule, found)),
    )
    worst, parts = findings[0], parts_of(frame)
    is_complete = all(part.scored.all() for part in parts.values())
    is_sliced = rule.each or not ("" in parts or rule.dimension)
    has_value = math.isfinite(worst.value)
    interval = None
    if has_value and metric.estimator.has_interval:
        interval = metric.estimator.interval(worst.scored, SHOWN_TAIL)
    slices = [
        SliceResult(name=f.name, items=len(f.scored), value=defined(f.value), status=f.status)
        for f in findings
    ]
    return RuleResult(
        metric=rule.metric,
        value=defined(worst.value),
        interval=interval and (interval[0], defined(interval[1])),
        status=worst.status,
        rule=rule,
        bounds=(worst.decided_on[0], defined(worst.decided_on[1]))
        if has_value and rule.confidence
        else None,
        estimated_from=len(worst.scored) if not (is_complete or _lacking(rule, frame)) else None,
        doubt=worst.doubt,
        tally=metric.estimator.tally(worst.scored) if has_value else None,
        slices=slices if is_sliced else [],
    )


def _findings(rule: Rule, dimension: str, frame: Frame, doubt: Reason | None) -> Iterator[_Finding]:
    """One for each slice of a dimension."""
    metric = METRICS[rule.metric]
    if lacking := _lacking(rule, frame):
        frame, doubt = frame.take(np.arange(0)), lacking
    for name, part in frame.split(rule.each if len(frame) else None):
        yield _find(
            rule, metric, slice_name(dimension, name, rule.each), part, doubt or frame.doubt
        )


def slice_name(dimension: str, name: str, column: str | None) -> str:
    """As a rule's `slices` have it."""
    return f"{dimension}: {name}" if dimension and column else dimension or name


def _lacking(rule: Rule, frame: Frame) -> Reason | None:
    absent = {rule.each or "", *(METRICS[rule.metric].needs & {"system"})} - {"", *frame.slices}
    return because("no_such_column", columns=sorted(absent)) if absent else None


def with_stored_bounds(result: RuleResult, stored: RuleResult) -> RuleResult:
    """Today's values, held to the bounds that an earlier version of the methods gave."""
    rule, kept = result.rule, {"interval": stored.interval, "bounds": stored.bounds}
    if not (rule.confidence and result.bounds and stored.bounds):
        return result.model_copy(update=kept)
    slices = _as_stored(result.slices, stored.slices)
    values = [part.value for part in slices] or [result.value]
    ranges = [ends_of(stored.bounds)]
    ranges += [(value, value) for value in values if value is not None]
    status, doubt = result.status, result.doubt
    if doubt is None or doubt.code == "missing_could_fail":  # the bounds decided it
        status = "undecided" if stored.status == "undecided" else "pass"
        status = status if all(holds(rule, ends) for ends in ranges) else "fail"
        doubt = (stored.doubt or doubt or because("partial")) if status == "undecided" else None
    value = slices[0].value if slices else result.value
    decided = {"value": value, "slices": slices, "status": status, "doubt": doubt}
    return result.model_copy(update={**kept, **decided})


def _as_stored(slices: Sequence[SliceResult], stored: Sequence[SliceResult]) -> list[SliceResult]:
    """Today's slices, in the stored order and with the stored statuses.

    A free-text name may have been hashed since, so slices with new names pair by their figures.
    """
    same = {part.name for part in slices} & {part.name for part in stored}

    def key(part: SliceResult) -> tuple[bool, str, int, float]:
        is_same = part.name in same
        return not is_same, part.name if is_same else "", part.items, round(part.value or 0, 9)

    todays = sorted(slices, key=key)
    paired = {was.name: now for was, now in zip(sorted(stored, key=key), todays, strict=False)}
    kept = [
        paired[was.name].model_copy(update={"status": was.status})
        for was in stored
        if was.name in paired
    ]
    return kept + todays[len(stored) :]


def is_seen_to_miss(result: RuleResult) -> bool:
    """Whether a reader of the report sees a binding limit being passed, decided or not."""
    if not result.binding or result.value is None:
        return False
    return result.status == "fail" or not holds(result.rule, (result.value, result.value))


def _find(rule: Rule, metric: Metric, name: str, frame: Frame, doubt: Reason | None) -> _Finding:
    estimator, scored = metric.estimator, frame if frame.scored.all() else frame.take(frame.scored)

    def decided_on(frame: Frame) -> Interval:
        if rule.confidence:
            return estimator.interval(frame, 1 - rule.confidence)
        return (value := estimator.value(frame)), value

    value = estimator.value(scored) if len(scored) else math.nan
    if not math.isfinite(value):
        why = because(metric.undefined if len(scored) else "nothing_scored")
        return _Finding(name, scored, value, (value, value), "undecided", doubt or why)
    bounds = decided_on(scored)
    if doubt:
        return _Finding(name, scored, value, bounds, "undecided", doubt)
    if not holds(rule, bounds):
        return _Finding(name, scored, value, bounds, "fail")
    missing = len(frame) - len(scored)
    if missing and not all(holds(rule, decided_on(worst)) for worst in estimator.extremes(frame)):
        why = because("missing_could_fail", missing=missing)
        return _Finding(name, scored, value, bounds, "undecided", why)
    return _Finding(name, scored, value, bounds, "pass")


def _margin_or_least(rule: Rule, found: _Finding) -> float:
    return margin(rule, found.decided_on) if math.isfinite(found.value) else -math.inf


def check_rules(kind: Kind, section: SwapSection, document: Document) -> None:
    available = [name for name, metric in METRICS.items() if kind in metric.kinds]
    for index, rule in enumerate(section.rules):
        check_rule(rule, available, kind, document.place(kind, "rules", index))


def check_rule(rule: Rule, available: Sequence[str], section: str, place: Place) -> None:
    name = code(rule.metric)
    if rule.metric not in available:
        raise Invalid(
            f"{name} is not a metric of {code(section)}.", suggest(rule.metric, available), place
        )
    metric = METRICS[rule.metric]
    low, high = metric.span
    for limit in (rule.min, rule.max, rule.within):
        if limit is not None and not low <= limit <= high:
            raise Invalid(
                f"{metric.show_limit(limit)} is outside the range of {name}, which runs from "
                f"{metric.show_limit(low)} to {metric.show_limit(high)}.",
                "Correct the limit. Scores are on the 0 to 1 scale, and `5%` is `0.05`.",
                place,
            )
    if rule.confidence and not metric.estimator.has_interval:
        raise Invalid(f"{name} has no sound interval.", "Remove `confidence`.", place)


def backwards_rules(section: SwapSection) -> Iterator[str]:
    """Warns of a rule that limits only the good side, such as a `max` on `correlation`."""
    for rule in section.rules:
        better = METRICS[rule.metric].better
        if rule.within is None and {"higher": rule.min, "lower": rule.max}.get(better, 0) is None:
            wanted = "min" if better == "higher" else "max"
            yield (
                f"A {better} {code(rule.metric)} is better, but its rule has no {code(wanted)}, "
                "so the worst candidates meet it."
            )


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
        on_another_sample = metric in CALIBRATION_METRICS
        if isinstance(metric.estimator, Mean) and not (rule.advisory or on_another_sample):
            sides = (_Limit(index, rule, metric.estimator, sign) for sign in (1, -1))
            yield from (limit for limit in sides if limit.highest < limit.span[1])


class SequentialTest:
    """Takes the sample in its seeded order. Where it stops does not depend on the batch sizes."""

    def __init__(self, rules: Sequence[Rule], size: int, risk: float) -> None:
        self._limits, self._size, self._risk = [*_limits(rules)], size, risk
        self._tests: dict[tuple[int, int, str], MeanAbove] = {}

    @property
    def can_stop(self) -> bool:
        return bool(self._limits)

    def update(self, frames: Callable[[Rule], Frame]) -> Stop | None:
        """`frames` hold the next items only. A missing value counts in the candidate's favour."""
        watched = [
            (limit, dimension, frame)
            for limit in self._limits
            for dimension, frame in parts_of(frames(limit.rule)).items()
        ]
        stops, risk = [], self._risk / max(1, len(watched))
        for limit, dimension, frame in watched:
            if (key := (limit.index, limit.sign, dimension)) not in self._tests:
                self._tests[key] = MeanAbove(self._size, limit.highest, limit.span[0], risk)
            known = frame.scored & (frame.doubt is None)
            terms = np.where(known, limit.sign * limit.mean.terms(frame), limit.span[0])
            if after := self._tests[key].update(terms):
                stops.append(Stop(after, limit.index))
        return min(stops, key=lambda stop: stop.after, default=None)

    def likely_wait(self) -> float:
        return min((test.likely_wait() for test in self._tests.values()), default=math.inf)
