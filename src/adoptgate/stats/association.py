"""Correlation and kappa between two raters."""

import math
from itertools import product

import numpy as np

from adoptgate.stats import bootstrap
from adoptgate.stats.arrays import Codes, Floats, Interval
from adoptgate.stats.bootstrap import Unseen
from adoptgate.stats.clustering import effective_size


def ranks(values: Floats) -> Floats:
    """Average ranks. Values are rounded first, so that float noise does not break a tie."""
    _, position, ties = np.unique(values.round(9), return_inverse=True, return_counts=True)
    return np.asarray((ties.cumsum() - (ties - 1) / 2)[position], dtype=np.float64)


def pearson(x: Floats, y: Floats) -> float:
    """NaN when either side never varies."""
    return bootstrap.estimate(_correlation, _moments(x - x.mean(), y - y.mean()))


def spearman(x: Floats, y: Floats) -> float:
    return pearson(ranks(x), ranks(y))


def kappa(x: Floats, y: Floats) -> float:
    """Cohen's kappa of two columns of 0 and 1. NaN when both use one and the same value."""
    return bootstrap.estimate(_kappa, np.array([x, y, x * y]))


def pearson_interval(x: Floats, y: Floats, tasks: Codes, tail: float, seed: int) -> Interval:
    """The bootstrap, allowing for an ordinary item that one side puts at the end of the scale."""
    return _correlation_interval(x, y, np.zeros(len(x)), 0.5, tasks, tail, seed)


def spearman_interval(x: Floats, y: Floats, tasks: Codes, tail: float, seed: int) -> Interval:
    """As for Pearson's r. Each resample is ranked afresh, to first order, with no sorting.

    The median rank is always half way, so the unseen item starts from a quartile.
    """
    x, y = ranks(x), ranks(y)
    value = pearson(x, y)
    if math.isnan(value):
        return -1.0, 1.0
    reranking = _push_on_ranks(x, y, value) + _push_on_ranks(y, x, value)
    return _correlation_interval(x, y, reranking, 0.25, tasks, tail, seed)


def _push_on_ranks(x: Floats, y: Floats, value: float) -> Floats:
    """What one more copy of each item does to the correlation, by raising the ranks above it."""
    slopes = (y - y.mean()) / y.std() - value * (x - x.mean()) / x.std()
    _, level = np.unique(x, return_inverse=True)
    by_level = np.bincount(level, slopes)
    above = by_level.sum() - by_level.cumsum() + by_level / 2
    push = above[level] / x.std()
    return np.asarray(push - push.mean())


def _correlation_interval(
    x: Floats, y: Floats, reranking: Floats, ordinary: float, tasks: Codes, tail: float, seed: int
) -> Interval:
    """An item is ordinary if it lies between the `ordinary` quantile and its mirror image."""
    value = pearson(x, y)
    if math.isnan(value) or len(x) <= 3:
        return -1.0, 1.0
    (x, x_usual, x_ends), (y, y_usual, y_ends) = (_standardised(v, ordinary) for v in (x, y))
    columns = np.array([x, y, x * x, y * y, x * y + reranking])
    influence = columns[4] - value * (columns[2] + columns[3]) / 2
    # About as far out as the items that carry the variance, with the trend and against it.
    far = math.sqrt((columns[2:4] ** 2).mean(axis=1).max() / 2)
    points = [*product(x_usual, y_ends), *product(x_ends, y_usual), (far, far), (far, -far)]
    unseen = Unseen(_moments(*np.array(points).T), len(x) / effective_size(influence, tasks, tail))
    low, high = bootstrap.interval(_correlation, columns, tasks, tail, seed, (-1, 1), unseen)
    return min(low, value), max(high, value)


def kappa_interval(x: Floats, y: Floats, tasks: Codes, tail: float, seed: int) -> Interval:
    """The bootstrap, allowing for one more item in any cell of the table."""
    value = kappa(x, y)
    cells = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 1]], dtype=np.float64)
    unseen = Unseen(cells, len(x) / effective_size(np.abs(x - y), tasks, tail))
    columns = np.array([x, y, x * y])
    low, high = bootstrap.interval(_kappa, columns, tasks, tail, seed, (-1, 1), unseen)
    return min(low, value), max(high, value)


def _standardised(values: Floats, ordinary: float) -> tuple[Floats, Floats, Floats]:
    """The values, the two ordinary ones, and the ends of the scale."""
    ordered, mean, spread = np.sort(values), values.mean(), values.std()
    place = int(ordinary * (len(values) - 1))
    usual = ordered[[place, -1 - place]]
    ends = np.array([min(0, ordered[0]), max(1, ordered[-1])])
    return (values - mean) / spread, (usual - mean) / spread, (ends - mean) / spread


def _moments(x: Floats, y: Floats) -> Floats:
    return np.array([x, y, x * x, y * y, x * y])


def _correlation(means: Floats) -> Floats:
    x, y, xx, yy, xy = means
    x_variance, y_variance = xx - x * x, yy - y * y
    varies = np.minimum(x_variance, y_variance) > 1e-14
    return np.where(varies, np.clip((xy - x * y) / np.sqrt(x_variance * y_variance), -1, 1), np.nan)


def _kappa(means: Floats) -> Floats:
    x, y, both = means
    return np.asarray(1 - (x + y - 2 * both) / (x + y - 2 * x * y))
