"""Intervals for rates and bounded means. Each end is wrong with chance `tail`."""

import math

import numpy as np
from scipy import special

from adoptgate.stats.arrays import Codes, Floats, Interval
from adoptgate.stats.clustering import effective_size


def clopper_pearson(events: float, size: float, tail: float) -> Interval:
    low = special.betaincinv(events, size - events + 1, tail) if events > 0 else 0.0
    high = special.betaincinv(events + 1, size - events, 1 - tail) if events < size else 1.0
    return float(low), float(high)


def rate(events: Floats, tasks: Codes, tail: float) -> Interval:
    size = effective_size(events, tasks, tail)
    return clopper_pearson(float(events.mean()) * size, size, tail)


def tango(gains: float, losses: float, size: float, tail: float) -> Interval:
    """Tango's (1998) score interval for the change in a paired rate."""
    critical = -special.ndtri(tail)

    def upper(gains: float, losses: float) -> float:
        low, high = (gains - losses) / size, 1.0
        for _ in range(50):
            change = (low + high) / 2
            linear = -gains - losses + (2 * size - gains + losses) * change
            root = math.sqrt(max(0.0, linear**2 + 8 * size * losses * change * (1 - change)))
            loss_rate = (root - linear) / (4 * size)
            spread = math.sqrt(max(0.0, size * (2 * loss_rate + change * (1 - change))))
            inside = size * change - (gains - losses) <= critical * spread
            low, high = (change, high) if inside else (low, change)
        return high

    return -upper(losses, gains), upper(gains, losses)


def rate_change(changes: Floats, tasks: Codes, tail: float) -> Interval:
    size = effective_size(changes, tasks, tail)
    gains, losses = np.maximum(changes, 0).mean(), np.maximum(-changes, 0).mean()
    return tango(float(gains) * size, float(losses) * size, size, tail)


def bounded_mean(values: Floats, tasks: Codes, tail: float, span: Interval) -> Interval:
    """A Bayesian bootstrap with one more item at the far end of `span` (Gaffke's bound).

    The added item keeps the interval open when every value is the same. The quantile comes from
    the first three moments, which are known exactly, so nothing is drawn.
    """
    size = effective_size(values, tasks, tail)
    weights = np.append(np.full(len(values), size / len(values)), 1.0) / (size + 1)

    def upper(values: Floats, end: float) -> float:
        points = np.append(values, end)
        mean = float(weights @ points)
        variance = float(weights @ (points - mean) ** 2) / (size + 2)
        third = 2 * float(weights @ (points - mean) ** 3) / ((size + 2) * (size + 3))
        if variance <= 0:
            return end
        return min(end, mean + math.sqrt(variance) * _skewed_quantile(third / variance**1.5, tail))

    return -upper(-values, -span[0]), upper(values, span[1])


def _skewed_quantile(skew: float, tail: float) -> float:
    """The upper quantile of a standardised Pearson III distribution."""
    if abs(skew) < 1e-4:
        return float(-special.ndtri(tail))
    shape = 4 / skew**2
    quantile = special.gammaincinv(shape, 1 - tail if skew > 0 else tail)
    return float((quantile - shape) * skew / 2)
