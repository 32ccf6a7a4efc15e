"""Intraclass correlations (Shrout and Fleiss, 1979). Scores have one row a rater, and no gaps."""

import math

import numpy as np
import scipy

from adoptgate.stats import bootstrap
from adoptgate.stats.arrays import Codes, Floats, Interval
from adoptgate.stats.clustering import effective_size
from adoptgate.stats.means import clopper_pearson

_NO_VARIANCE = 1e-14


def one_way(scores: Floats) -> tuple[float, float]:
    """ICC(1) and ICC(1,k), which count a difference in level as disagreement."""
    raters, targets = scores.shape
    if raters < 2 or targets < 2:
        return math.nan, math.nan
    between = raters * float(scores.mean(axis=0).var(ddof=1))
    within = float(scores.var(axis=0, ddof=1).mean())
    if between < _NO_VARIANCE:
        return math.nan, math.nan
    return (between - within) / (between + (raters - 1) * within), (between - within) / between


def consistency(scores: Floats) -> float:
    """ICC(3,k): how reliable the raters' mean is. It cannot see a rater who is always harsher."""
    raters, targets = scores.shape
    return consistency_from(np.cov(scores)) if raters > 1 and targets > 1 else math.nan


def consistency_from(covariance: Floats) -> float:
    """(MSR - MSE) / MSR, written in the raters' covariances."""
    raters, total = len(covariance), float(covariance.sum())
    if raters < 2 or not total > _NO_VARIANCE:
        return math.nan
    return raters / (raters - 1) * (1 - float(covariance.trace()) / total)


def spearman_brown(correlation: float, raters: int) -> float:
    """The reliability of the mean of so many raters, any two of whom correlate this well."""
    return raters * correlation / (1 + (raters - 1) * correlation)


def consistency_interval(scores: Floats, tasks: Codes, tail: float, seed: int) -> Interval:
    """The bootstrap, never narrower than the F interval or than unseen items allow. Floor: 0."""
    raters, value = len(scores), consistency(scores)
    centred = scores - scores.mean(axis=1, keepdims=True)
    total, squares = centred.sum(axis=0), (centred**2).sum(axis=0)
    size = effective_size(total**2 - squares, tasks, tail)
    if size <= 3 or not math.isfinite(value):
        return 0.0, 1.0
    columns = np.array([total**2, squares, *centred])
    low, high = bootstrap.interval(_from_means, columns, tasks, tail, seed, (0, 1))
    freedom = size - 1, (size - 1) * (raters - 1)
    f_low, f_high = (1 - (1 - value) * scipy.special.fdtri(*freedom, p) for p in (1 - tail, tail))
    # On this share of items the raters could be unrelated, and the sample would have shown none.
    unseen = clopper_pearson(0, size, tail)[1]
    pairwise = max(0.0, value / (raters - (raters - 1) * value))
    diluted = spearman_brown(pairwise * (1 - unseen), raters)
    return float(max(0.0, min(low, f_low, diluted))), float(min(1.0, max(high, f_high, 0.0)))


def _from_means(means: Floats) -> Floats:
    raters = means[2:]
    total = means[0] - raters.sum(axis=0) ** 2
    separate = means[1] - (raters**2).sum(axis=0)
    value = len(raters) / (len(raters) - 1) * (1 - separate / total)
    return np.where(total > _NO_VARIANCE, value, np.nan)
