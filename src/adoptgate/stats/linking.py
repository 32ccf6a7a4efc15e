"""The mean that earlier judges would have given a batch, from the paired scores of swaps.

Each swap gives the mean shift at each level of the newer judges' score. Where the two sides
disagree at random, that regression pulls every batch towards the swap's own mean. How much it pulls
depends on which side is the noisy one, and pairs cannot show that. The true slope lies between the
regression's and that divided by r squared (Frisch's bounds), so the interval covers both, and the
estimate takes their geometric mean, as linear equating does.

Those bounds take the noise to be the same all along the scale. With `escalate` it is not: some
levels are exact, and others mix good answers with bad. So the interval also covers the case in
which only the mix of the older judges' scores has changed (label shift; Saerens et al., 2002).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from adoptgate.stats import means
from adoptgate.stats.bootstrap import TOLERANCE, Codes, Floats, Interval, evenly_shared, renumbered

STEPS = 10
"""Scores are grouped into levels by rounding them to tenths."""
_LEVELS = STEPS + 1
MOST_GROUPS = 30
"""For the jackknife, which leaves out one group of tasks at a time."""
_LEAST_R_SQUARED = 0.05
_EM_ROUNDS = 200
# The powers of r squared by which a map's slope is divided.
_REGRESSION, _EQUATING, _REVERSE = 0.0, 0.5, 1.0

Map = Callable[[Floats], Floats]


class Pairs(NamedTuple):
    """Two panels' scores of the same answers, from 0 to 1."""

    given: Floats
    wanted: Floats
    tasks: Codes


def linked_mean(
    scores: Floats, tasks: Codes, chain: Sequence[Pairs], tail: float
) -> tuple[float, Interval]:
    """`chain` leads from the judges who gave `scores` to those whose mean is wanted."""
    ends = [_interval(scores, tasks, chain, tail, power) for power in (_REGRESSION, _REVERSE)]
    moved = _under_label_shift(scores, chain) - float(_through(chain, _REVERSE)(scores).mean())
    ends.append((ends[1][0] + moved, ends[1][1] + moved))  # with the reverse regression's width
    mean = float(_through(chain, _EQUATING)(scores).mean())
    low, mean, high = np.clip([min(mean, *map(min, ends)), mean, max(mean, *map(max, ends))], 0, 1)
    return float(mean), (float(low), float(high))


def _through(chain: Sequence[Pairs], power: float) -> Map:
    found: Map = np.asarray
    for pairs in reversed(chain):
        found = _fitted(pairs.given, found(pairs.wanted), power)
    return found


def _under_label_shift(scores: Floats, chain: Sequence[Pairs]) -> float:
    """Weights each swap's pairs to look like the batch, by EM on the levels of `wanted`."""
    mean = float(scores.mean())
    shares = np.bincount(_levels(scores), minlength=_LEVELS) / len(scores)
    for pairs in chain:
        cells = _levels(pairs.given) * _LEVELS + _levels(pairs.wanted)
        counts, shifts = (
            np.bincount(cells, weights, _LEVELS**2).reshape(_LEVELS, _LEVELS)
            for weights in (None, pairs.wanted - pairs.given)
        )
        ratios = np.ones(_LEVELS)
        for _ in range(_EM_ROUNDS):
            weights = np.outer(shares / np.maximum(counts @ ratios, TOLERANCE), ratios)
            ratios = (weights * counts).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        mean, shares = mean + float((weights * shifts).sum()), (weights * counts).sum(axis=0)
    return mean


def _levels(scores: Floats) -> Codes:
    return np.rint(scores * STEPS).astype(np.intp)


def _by_level(given: Floats, values: Floats) -> list[Floats]:
    """The means of both, at each level of `given` that has any."""
    levels = _levels(given)
    sizes = np.bincount(levels)
    return [np.bincount(levels, one)[sizes > 0] / sizes[sizes > 0] for one in (given, values)]


def _fitted(given: Floats, wanted: Floats, power: float) -> Map:
    centres, shifts = _by_level(given, wanted - given)

    def regressed(scores: Floats) -> Floats:
        return np.asarray(scores + np.interp(scores, centres, shifts))

    fitted, mean = regressed(given), wanted.mean()
    centre, spread = fitted.mean(), fitted.var() * wanted.var()
    covariance = ((fitted - centre) * (wanted - mean)).mean()
    r_squared = covariance**2 / spread if spread > TOLERANCE**2 else 1
    stretch = max(r_squared, _LEAST_R_SQUARED) ** -power
    return lambda scores: mean + stretch * (regressed(scores) - centre)


def _interval(
    scores: Floats, tasks: Codes, chain: Sequence[Pairs], tail: float, power: float
) -> Interval:
    """The batch's margin and each swap's are independent, so their squares add."""
    mapped = _through(chain, power)(scores)
    mean, span = float(mapped.mean()), (min(0, mapped.min()), max(1, mapped.max()))
    distinct, counts = np.unique(scores, return_counts=True)
    squares = 0.0
    for index, pairs in enumerate(chain):

        def change(other: Pairs, index: int = index) -> float:
            changed = _through([*chain[:index], other, *chain[index + 1 :]], power)
            return float(changed(distinct) @ counts) / len(scores) - mean

        squares += _squared_margin(pairs, change, tail)
    low, high = means.bounded_mean(mapped, tasks, tail, span)
    margin = math.sqrt(squares)
    return mean - math.hypot(mean - low, margin), mean + math.hypot(high - mean, margin)


def _squared_margin(pairs: Pairs, change: Callable[[Pairs], float], tail: float) -> float:
    """`change` gives how far the estimate moves with other pairs in the place of these."""
    groups = renumbered(pairs.tasks) % MOST_GROUPS
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        return math.inf
    without = [
        change(Pairs(*(column[groups != group] for column in pairs))) for group in range(len(sizes))
    ]
    variance = (len(sizes) - 1) * np.var(without) + sum(_unseen(pairs, change))
    return float(variance * scipy.special.stdtrit(max(1.0, evenly_shared(sizes) - 1), tail) ** 2)


def _unseen(pairs: Pairs, change: Callable[[Pairs], float]) -> Iterator[float]:
    """The variance from answers that the swap could have missed, which no jackknife can show.

    One is at the far end of the scale. One more is at each level, where the other judges may have
    given anything between their means at the next levels down and up that have answers.
    """
    yield 1 / len(pairs.given) ** 2
    centres, wanted = _by_level(pairs.given, pairs.wanted)
    seen = _levels(centres)
    for level in range(_LEVELS):
        given = np.append(pairs.given, level / STEPS)
        low, high = (
            change(pairs._replace(given=given, wanted=np.append(pairs.wanted, end)))
            for end in ([0, *wanted[seen < level]][-1], [*wanted[seen > level], 1][0])
        )
        yield (low**2 + low * high + high**2) / 3  # the mean square, between those two
