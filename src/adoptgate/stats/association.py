"""Correlation and kappa between two raters."""

import math

import numpy as np
from scipy import special

from adoptgate.stats import bootstrap
from adoptgate.stats.arrays import TOLERANCE, Codes, Floats, Interval
from adoptgate.stats.clustering import effective_size
from adoptgate.stats.means import clopper_pearson


def ranks(values: Floats) -> Floats:
    """Average ranks. Values are rounded first, so that float noise does not break a tie."""
    _, position, ties = np.unique(values.round(9), return_inverse=True, return_counts=True)
    return np.asarray((ties.cumsum() - (ties - 1) / 2)[position], dtype=np.float64)


def pearson(x: Floats, y: Floats) -> float:
    """NaN when either side never varies."""
    return bootstrap.estimate(_correlation, _moments(x, y))


def spearman(x: Floats, y: Floats) -> float:
    return pearson(ranks(x), ranks(y))


def kappa(x: Floats, y: Floats) -> float:
    """Cohen's kappa of two columns of 0 and 1. NaN when both use one and the same value."""
    return bootstrap.estimate(_kappa, np.array([x, y, x * y]))


def pearson_interval(x: Floats, y: Floats, tasks: Codes, tail: float, seed: int) -> Interval:
    """The bootstrap, never narrower than Fisher's interval or than unseen items allow."""
    value = pearson(x, y)
    size = effective_size((x - x.mean()) * (y - y.mean()), tasks, tail)
    if size <= 3:
        return -1.0, 1.0
    low, high = bootstrap.interval(_correlation, _moments(x, y), tasks, tail, seed, (-1, 1))
    centre = math.atanh(max(TOLERANCE - 1, min(1 - TOLERANCE, value)))
    reach = -special.ndtri(tail) / math.sqrt(size - 3)
    # This share of items could be unrelated, and the sample would have shown none of them.
    diluted = value * (1 - clopper_pearson(0, size, tail)[1])
    return min(low, math.tanh(centre - reach), diluted), max(
        high, math.tanh(centre + reach), diluted
    )


def kappa_interval(x: Floats, y: Floats, tasks: Codes, tail: float, seed: int) -> Interval:
    """The bootstrap, never narrower than the exact interval for the rate of disagreement."""
    low, high = bootstrap.interval(_kappa, np.array([x, y, x * y]), tasks, tail, seed, (-1, 1))
    differs = np.abs(x - y)
    size = effective_size(differs, tasks, tail)
    fewest, most = clopper_pearson(float(differs.mean()) * size, size, tail)
    by_chance = float(x.mean() + y.mean() - 2 * x.mean() * y.mean())
    return max(-1.0, min(low, 1 - most / by_chance)), max(high, 1 - fewest / by_chance)


def _moments(x: Floats, y: Floats) -> Floats:
    x, y = x - x.mean(), y - y.mean()
    return np.array([x, y, x * x, y * y, x * y])


def _correlation(means: Floats) -> Floats:
    x, y, xx, yy, xy = means
    x_variance, y_variance = xx - x * x, yy - y * y
    varies = np.minimum(x_variance, y_variance) > 1e-14
    return np.where(varies, np.clip((xy - x * y) / np.sqrt(x_variance * y_variance), -1, 1), np.nan)


def _kappa(means: Floats) -> Floats:
    x, y, both = means
    return np.asarray(1 - (x + y - 2 * both) / (x + y - 2 * x * y))
