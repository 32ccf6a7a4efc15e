"""An anytime-valid test on a finite population that is sampled without replacement.

The method is the betting martingale of Waudby-Smith and Ramdas (2020, 2024).
"""

import math

import numpy as np

from adoptgate.stats.arrays import TOLERANCE, Floats

# The wealth is split evenly over these stakes, since the best one is not known beforehand.
_STAKES = (0.015, 0.03, 0.05, 0.08, 0.12, 0.17, 0.25, 0.35, 0.5, 0.7, 0.95)


class MeanAbove:
    """Tests whether the population's mean exceeds `limit`, given that no value is below `least`.

    If it does not, the chance of ever saying so is at most `risk`, however often one looks.
    """

    def __init__(self, size: int, limit: float, least: float, risk: float) -> None:
        self._size, self._limit, self._least = size, limit + TOLERANCE, least
        self._goal = -math.log(risk)
        self._seen, self._total = 0, 0.0
        self._log_wealth = np.zeros(len(_STAKES))

    def update(self, values: Floats) -> int | None:
        """Takes the next values. Returns how many had been seen when it was shown, if it now is."""
        seen = self._seen + np.arange(1, len(values) + 1)
        totals = self._total + np.cumsum(values)
        allowed = self._size * self._limit
        # What the next value would average, were the population's mean exactly on the limit.
        expected = (allowed - totals + values) / (self._size - seen + 1)
        room = np.maximum(expected - self._least, TOLERANCE)
        gains = np.maximum((values - expected) / room, -1)
        wealth = self._log_wealth + np.cumsum(np.log1p(np.outer(gains, _STAKES)), axis=0)
        certain = totals + (self._size - seen) * self._least > allowed
        shown = certain | (_mixed(wealth) >= self._goal)
        self._seen, self._total, self._log_wealth = int(seen[-1]), float(totals[-1]), wealth[-1]
        return int(seen[shown.argmax()]) if shown.any() else None

    def likely_wait(self) -> float:
        """How many more values it would take, at the pace of the best stake so far."""
        best, wanting = float(self._log_wealth.max()), self._goal - float(_mixed(self._log_wealth))
        return wanting * self._seen / best if best > 0 else math.inf


def _mixed(log_wealth: Floats) -> Floats:
    return np.asarray(np.logaddexp.reduce(log_wealth, axis=-1) - math.log(len(_STAKES)))
