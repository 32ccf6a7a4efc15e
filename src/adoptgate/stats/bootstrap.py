"""A seeded bootstrap by task, for any statistic that is a function of column means."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from adoptgate.stats.arrays import Codes, Floats, Interval

DRAWS = 2000
# Beyond this, tasks are pooled at random, which keeps the variance and bounds the work.
MOST_GROUPS = 1000

Statistic = Callable[[Floats], Floats]
"""From column means, along the first axis, to a value. NaN where it is undefined."""


def estimate(statistic: Statistic, columns: Floats) -> float:
    with np.errstate(all="ignore"):
        return float(statistic(columns.mean(axis=1)))


def interval(
    statistic: Statistic, columns: Floats, tasks: Codes, tail: float, seed: int, span: Interval
) -> Interval:
    """Percentiles, widened for few tasks (Hesterberg, 2015). An undefined draw counts against."""
    _, groups = np.unique(tasks, return_inverse=True)
    count = int(groups.max()) + 1
    if count < 2:
        return span
    if count > MOST_GROUPS:
        groups = np.random.RandomState(seed).permutation(count)[groups] % MOST_GROUPS
        count = MOST_GROUPS
    totals = np.array([np.bincount(groups, column) for column in columns])
    times = _times_drawn(count, seed)
    with np.errstate(all="ignore"):
        draws = statistic(totals @ times / (np.bincount(groups) @ times))
    widened = special.ndtr(math.sqrt(count / (count - 1)) * special.stdtrit(count - 1, tail))
    low = np.quantile(np.where(np.isfinite(draws), draws, span[0]), widened, method="lower")
    high = np.quantile(np.where(np.isfinite(draws), draws, span[1]), 1 - widened, method="higher")
    return float(low), float(high)


@lru_cache(maxsize=1)
def _times_drawn(count: int, seed: int) -> Floats:
    # NumPy promises that RandomState's stream never changes, so old verdicts can be verified.
    picks = np.random.RandomState(seed).randint(count, size=(DRAWS, count), dtype=np.int32)
    return np.array([np.bincount(draw, minlength=count) for draw in picks], dtype=np.float64).T
