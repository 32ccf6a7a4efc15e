"""How a frame's rules would fare on a fresh sample like it, by resampling its tasks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adoptgate.config.criteria import Rule
from adoptgate.decide.frame import PASSED, Estimator, Frame, Kappa, Mean, Rate
from adoptgate.decide.metrics import METRICS
from adoptgate.stats.bootstrap import (
    TOLERANCE,
    Codes,
    Floats,
    Interval,
    Mask,
    evenly_shared,
    renumbered,
)

RESAMPLES = 120
FRESH_SAMPLES = 4000
# A frame that was picked as the best of many is partly lucky, and more so on few items. These two
# widen its errors to allow for that. They were set by simulation.
_SELECTION_ITEMS, _MOST_WIDENING = 100, 1.3

Check = tuple[Rule, Frame]
"""A rule, and the frame that it is decided on. All the frames have the same items."""


@dataclass(frozen=True)
class Outlook:
    """One rule on `FRESH_SAMPLES` simulated samples."""

    met: Mask
    spread: float
    """The standard deviation of its value, in the slice that is most likely to miss."""
    reach: float
    """How much of its margin is taken by `confidence` and by unscored items."""


def outlooks(checks: Sequence[Check], size: int, resamples: int = RESAMPLES) -> list[Outlook]:
    """For a fresh sample of `size` items.

    Two errors lie between a value here and its value there: this sample's and the fresh one's. Each
    is drawn from the resamples, and both are widened as Student's t is where tasks are few.
    """
    first = checks[0][1]
    random, tasks = np.random.default_rng(first.seed), renumbered(first.tasks[first.scored])
    count, scored = int(tasks.max()) + 1, np.flatnonzero(first.scored)
    copies = random.multinomial(count, np.full(count, 1 / count), resamples)
    resampled: list[dict[str, Floats]] = [{} for _ in checks]
    for draw, times in enumerate(copies):
        rows, taken = scored.repeat(times[tasks]), {}
        for (rule, frame), by_slice in zip(checks, resampled, strict=True):
            if id(frame) not in taken:
                taken[id(frame)] = frame.take(rows)
            for name, part in taken[id(frame)].split(rule.each):
                values = by_slice.setdefault(name, np.full(resamples, np.nan))
                values[draw] = METRICS[rule.metric].estimator.value(part)
    freedom = max(1.0, evenly_shared(np.bincount(tasks)) - 1)
    draws = _Draws(
        here=random.integers(resamples, size=FRESH_SAMPLES),
        there=random.integers(resamples, size=FRESH_SAMPLES),
        widening=np.sqrt((freedom + 1) / random.chisquare(freedom, FRESH_SAMPLES)),
        noise=random.standard_normal(FRESH_SAMPLES),
        ratio=math.sqrt(len(first) / size),
    )
    found = []
    for (rule, frame), by_slice in zip(checks, resampled, strict=True):
        parts = [
            draws.outlook(rule, part, by_slice.get(name)) for name, part in frame.split(rule.each)
        ]
        worst = min(parts, key=lambda part: part.met.sum())
        met = np.logical_and.reduce([part.met for part in parts])
        found.append(Outlook(met, worst.spread, worst.reach))
    return found


def chance_of_all(found: Sequence[Outlook]) -> float:
    return float(np.mean(np.logical_and.reduce([outlook.met for outlook in found])))


@dataclass(frozen=True)
class _Draws:
    """All rules share them, so that rules which fail together are not counted twice."""

    here: Codes
    there: Codes
    widening: Floats
    noise: Floats
    ratio: float
    """The fresh sample's standard error over this one's."""

    def outlook(self, rule: Rule, frame: Frame, resampled: Floats | None) -> Outlook:
        estimator, scored = METRICS[rule.metric].estimator, frame.take(frame.scored)
        if resampled is None or not math.isfinite(value := estimator.value(scored)):
            return Outlook(np.zeros(FRESH_SAMPLES, dtype=np.bool_), 1, 0)
        errors = np.nan_to_num(resampled - value)
        # A rank can only fall from a perfect value, so its errors do not cancel.
        here = -errors[self.here] if estimator.has_interval else errors[self.here]
        error = here + errors[self.there] * self.ratio
        least = _least_variance(rule, estimator, scored, value) * (1 + self.ratio**2)
        error = error + self.noise * math.sqrt(max(0.0, least - float(error.var())))
        if errors.any():
            error = error * min(_MOST_WIDENING, math.sqrt(1 + _SELECTION_ITEMS / len(frame)))
        fresh, (down, up) = value + error * self.widening, self._reach(rule, frame, value)
        met = (fresh - down >= rule.low - TOLERANCE) & (fresh + up <= rule.high + TOLERANCE)
        is_nearer_low = value - down - rule.low < rule.high - value - up
        return Outlook(met, float(error.std()), down if is_nearer_low else up)

    def _reach(self, rule: Rule, frame: Frame, value: float) -> Interval:
        """How far below and above the value lie the figures that the gate holds to the limits."""
        estimator, low, high = METRICS[rule.metric].estimator, value, value
        if rule.confidence:
            low, high = estimator.interval(frame.take(frame.scored), 1 - rule.confidence)
        extremes = [] if frame.scored.all() else estimator.extremes(frame)
        worst = [value, *filter(math.isfinite, map(estimator.value, extremes))]
        return (
            (value - low) * self.ratio + value - min(worst),
            (high - value) * self.ratio + max(worst) - value,
        )


def _least_variance(rule: Rule, estimator: Estimator, frame: Frame, value: float) -> float:
    """A sample in which few items cross the line, or none, shows less variance than there may be.

    So items are taken to cross half-way between as often as here and as often as the rule allows.
    """
    if isinstance(estimator, Rate) and math.isfinite(rule.high):
        rate = max((value + rule.high) / 2, 1 / len(frame))
        return rate * (1 - rate) / len(frame)
    if not (isinstance(estimator, Mean | Kappa) and estimator.inputs == PASSED):
        return 0
    before, after = frame[PASSED[0]], frame[PASSED[1]].copy()
    crossed, first = float(np.sum(before != after)), int(np.argmax(before == after))
    after[first] = 1 - after[first]  # to see how far one more crossing moves the value
    move = abs(estimator.value(replace(frame, columns={**frame.columns, PASSED[1]: after})) - value)
    margin = min(value - rule.low, rule.high - value)
    return move**2 * max(1, crossed + margin / move / 2) if move > 0 else 0
