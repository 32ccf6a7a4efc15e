"""A panel's audit of itself, which needs no labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adoptgate.panels import camps
from adoptgate.panels.agreement import Agreement, correlations, standardised
from adoptgate.stats import reliability
from adoptgate.stats.arrays import Floats, Mask


@dataclass(frozen=True)
class Health:
    names: Sequence[str]
    vendors: Sequence[str | None]
    scores: Floats
    """One row a judge, and one column an answer. NaN is a missing score."""
    agreement: Agreement

    @cached_property
    def complete(self) -> Mask:
        """The answers that every judge scored."""
        return np.asarray(np.isfinite(self.scores).all(axis=0))

    @property
    def is_pairwise(self) -> bool:
        """Too few answers are complete, as when each judge sits out for its own vendor."""
        return int(self.complete.sum()) < max(2, len(self.complete) / 2)

    def reliability(self, judges: Sequence[int]) -> float:
        """ICC(3,k) of these judges."""
        return reliability.consistency_from(self._covariance[np.ix_(judges, judges)])

    @cached_property
    def camps(self) -> tuple[camps.Camp, camps.Camp] | None:
        typical = int(np.median(np.isfinite(self.scores).sum(axis=1)))
        return camps.split(self.agreement.pairs, typical)

    @property
    def sole_vendor(self) -> str | None:
        return self.vendors[0] if len(self.names) > 1 and len(set(self.vendors)) == 1 else None

    @cached_property
    def _covariance(self) -> Floats:
        if not self.is_pairwise:
            return np.atleast_2d(np.cov(self.scores[:, self.complete]))
        known = [row[np.isfinite(row)] for row in self.scores]
        spreads = [row.std() if len(row) else math.nan for row in known]
        return correlations(self.scores) * np.outer(spreads, spreads)


def length_bias(scores: Floats, lengths: Floats) -> float:
    """Pearson's r of length and score. NaN where either is unknown or never varies."""
    known = np.isfinite(scores + lengths)
    rows = np.array([standardised(scores[known]), standardised(lengths[known])])
    return float(correlations(rows)[0, 1]) if rows.any(axis=1).all() else math.nan
