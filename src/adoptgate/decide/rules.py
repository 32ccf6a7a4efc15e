"""The rule engine: one rule and one frame in, one result out."""

import math
from dataclasses import dataclass

import numpy as np

from adoptgate.decide.frame import Frame
from adoptgate.decide.metrics.metric import Metric
from adoptgate.decide.metrics.registry import METRICS
from adoptgate.decide.results import RuleResult, Shown, SliceResult
from adoptgate.spec.rules import Rule
from adoptgate.stats.arrays import TOLERANCE, Interval, defined
from adoptgate.text import code, codes, count
from adoptgate.verdicts import Status

SHOWN_TAIL = 0.025
_WORST_FIRST = ("fail", "undecided", "pass")


@dataclass(frozen=True)
class _Finding:
    name: str
    scored: Frame
    value: float
    decided_on: Interval
    status: Status
    why: str = ""


def margin(rule: Rule, decided_on: Interval) -> float:
    """How far inside its limit a value or a pair of bounds lies. Negative is a miss."""
    above_low = decided_on[0] - rule.low
    return above_low if rule.high == math.inf else min(above_low, rule.high - decided_on[1])


def holds(rule: Rule, decided_on: Interval) -> bool:
    """NaN holds nothing."""
    low, high = decided_on
    return low >= rule.low - TOLERANCE and high <= rule.high + TOLERANCE


def evaluate(rule: Rule, frame: Frame, doubt: str | None = None) -> RuleResult:
    """With a `doubt`, the value is worked out but decides nothing."""
    metric = METRICS[rule.metric]
    if absent := {rule.each or "", *(metric.needs & {"system"})} - {"", *frame.slices}:
        frame, doubt = frame.take(np.arange(0)), f"the sample has no {codes(sorted(absent))}"
    parts = frame.split(rule.each) if rule.each and len(frame) else [("", frame)]
    findings = sorted(
        (_find(rule, metric, name, part, doubt or frame.doubt) for name, part in parts),
        key=lambda found: (_WORST_FIRST.index(found.status), _margin_or_least(rule, found)),
    )
    worst = findings[0]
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
        estimated_from=len(worst.scored) if not frame.scored.all() else None,
        why=worst.why,
        slices=slices if rule.each else [],
        shown=Shown(
            title=title(rule),
            limit=limit(rule),
            value=_show_against(rule, worst.value) if has_value else "no value",
            detail="; ".join(filter(None, _details(rule, metric, findings))),
            interval=" to ".join(map(metric.show, interval)) if interval else "",
        ),
    )


def _find(rule: Rule, metric: Metric, name: str, frame: Frame, doubt: str | None) -> _Finding:
    estimator, scored = metric.estimator, frame if frame.scored.all() else frame.take(frame.scored)

    def decided_on(frame: Frame) -> Interval:
        if rule.confidence:
            return estimator.interval(frame, 1 - rule.confidence)
        return (value := estimator.value(frame)), value

    value = estimator.value(scored) if len(scored) else math.nan
    if not math.isfinite(value):
        why = metric.undefined if len(scored) else "no item was scored on both sides"
        return _Finding(name, scored, value, (value, value), "undecided", doubt or why)
    bounds = decided_on(scored)
    if doubt:
        return _Finding(name, scored, value, bounds, "undecided", doubt)
    if not holds(rule, bounds):
        return _Finding(name, scored, value, bounds, "fail")
    missing = len(frame) - len(scored)
    if missing and not all(holds(rule, decided_on(worst)) for worst in estimator.extremes(frame)):
        why = f"{count(missing, 'missing item')} could take it past the limit"
        return _Finding(name, scored, value, bounds, "undecided", why)
    return _Finding(name, scored, value, bounds, "pass")


def title(rule: Rule) -> str:
    scopes = {
        "check": rule.check,
        "question": rule.question,
        "judge": rule.judge,
        "each": rule.each,
    }
    metric = METRICS[rule.metric].title if rule.metric in METRICS else code(rule.metric)
    return ", ".join([metric, *(f"{word} {code(name)}" for word, name in scopes.items() if name)])


def limit(rule: Rule) -> str:
    show = METRICS[rule.metric].show_limit if rule.metric in METRICS else str
    if rule.within is not None:
        written = f"within ±{show(rule.within)}"
    elif rule.min is not None and rule.max is not None:
        written = f"{show(rule.min)} to {show(rule.max)}"
    else:
        written = f"≤ {show(rule.high)}" if rule.min is None else f"≥ {show(rule.low)}"
    return f"{written} at {rule.confidence * 100:g}% confidence" if rule.confidence else written


def _details(rule: Rule, metric: Metric, findings: list[_Finding]) -> list[str]:
    worst = findings[0]
    details = []
    if rule.each:
        missed = sum(found.status == "fail" for found in findings)
        others = f", and {count(missed - 1, 'more miss', 'more misses')}" if missed > 1 else ""
        details.append(f"worst: {code(worst.name or '(empty)')}{others}")
    if math.isfinite(worst.value):
        details.append(metric.estimator.tally(worst.scored))
        if rule.confidence:
            nearest = min(worst.decided_on, key=lambda end: margin(rule, (end, end)))
            details.append(f"bound {_show_against(rule, nearest)}")
    return [*details, worst.why]


def _show_against(rule: Rule, value: float) -> str:
    """With enough digits that a miss reads as a miss, and a pass as a pass."""
    metric = METRICS[rule.metric]
    for extra_digits in range(10):
        shown = metric.show(value, extra_digits)
        read = float(shown.removesuffix("%")) / (100 if metric.percent else 1)
        if holds(rule, (read, read)) == holds(rule, (value, value)):
            break
    return shown


def _margin_or_least(rule: Rule, found: _Finding) -> float:
    return margin(rule, found.decided_on) if math.isfinite(found.value) else -math.inf
