"""How well judges agree with each other, and the weight that this earns them.

Scores have one row a judge and one column an answer. NaN is a missing score.
"""

import math
from dataclasses import dataclass

import numpy as np

from adoptgate.stats.arrays import Codes, Floats
from adoptgate.stats.association import ranks

FEWEST_TO_WEIGH = 3
# A judge who scores at random gets this many standard errors above zero one time in 200.
CLEARLY = 2.576
_FEWEST_SHARED = 3


@dataclass(frozen=True)
class Agreement:
    pairs: Floats
    """Spearman's rho of each two judges. NaN for those who share too few answers."""
    with_rest: Floats
    """Each judge's mean rho with the other judges who earn a weight."""
    chance: Floats
    """The most of that which chance could explain."""
    weights: Floats | None
    """They sum to 1. None where no two judges agree by more than chance."""

    @property
    def order(self) -> list[int]:
        """The judges, from the one who agrees most."""
        return [*map(int, np.argsort(-self.with_rest.round(9), kind="stable"))]


def correlations(rows: Floats) -> Floats:
    """Pearson's r of each two rows, over what both have. A row that never varies has r = 0."""
    present = np.isfinite(rows).astype(np.float64)
    values = np.nan_to_num(rows)
    shared = present @ present.T
    with np.errstate(all="ignore"):
        means = values @ present.T / shared
        variances = values**2 @ present.T / shared - means**2
        found = (values @ values.T / shared - means * means.T) / np.sqrt(variances * variances.T)
    found = np.where(np.minimum(variances, variances.T) > 1e-12, found.clip(-1, 1), 0.0)
    return np.where(shared >= _FEWEST_SHARED, found, np.nan)


def standardised(values: Floats) -> Floats:
    """With mean 0 and variance 1, or all 0 if they never vary. Gaps stay."""
    known = values[np.isfinite(values)]
    if not len(known) or known.std() < 1e-12:
        return values * 0
    return np.asarray((values - known.mean()) / known.std())


def measure(scores: Floats, tasks: Codes) -> Agreement:
    """Judges are set aside one by one, worst first, so that none drags the others down."""
    ranked = np.array([standardised(_ranks(row)) for row in scores])
    pairs, judges = correlations(ranked), range(len(scores))

    def with_rest(judge: int, trusted: list[int]) -> float:
        found = pairs[judge, [other for other in trusted if other != judge]]
        return float(np.nanmean(found)) if np.isfinite(found).any() else 0.0

    def chance(judge: int, trusted: list[int]) -> float:
        rest = [other for other in trusted if other != judge]
        return _chance(ranked[judge], ranked[rest], tasks)

    trusted = [*judges]
    while len(trusted) > 1:
        worst_first = sorted(trusted, key=lambda judge: round(with_rest(judge, trusted), 9))
        doubted = (j for j in worst_first if with_rest(j, trusted) <= chance(j, trusted))
        if (judge := next(doubted, None)) is None:
            break
        trusted.remove(judge)

    peers = trusted if len(trusted) > 1 else [*judges]
    agreed = np.array([with_rest(judge, peers) for judge in judges])
    chances = np.array([chance(judge, peers) for judge in judges])
    if len(scores) < FEWEST_TO_WEIGH:
        return Agreement(pairs, agreed, chances, np.full(len(scores), 1 / len(scores)))
    if len(trusted) < 2:
        return Agreement(pairs, agreed, chances, None)
    # Close to the agreement itself where that is clear, and nothing where it only just is.
    earned = np.zeros(len(scores))
    earned[trusted] = agreed[trusted] - chances[trusted] ** 2 / agreed[trusted]
    return Agreement(pairs, agreed, chances, earned / earned.sum())


def _ranks(row: Floats) -> Floats:
    ranked, known = row.copy(), np.isfinite(row)
    ranked[known] = ranks(row[known])
    return ranked


def _chance(own: Floats, rest: Floats, tasks: Codes) -> float:
    """The mean rho that a judge who knew nothing would seldom pass."""
    voices = np.isfinite(rest).sum(axis=0)
    shared = np.isfinite(own) & (voices > 0)
    if (size := int(shared.sum())) < _FEWEST_SHARED:
        return 1.0
    consensus, tasks = np.nansum(rest, axis=0)[shared] / voices[shared], tasks[shared]
    # Answers to one task say less than as many strangers, if both sides score them alike (Kish).
    sizes = np.bincount(tasks)
    pairs = float((sizes * (sizes - 1)).sum())
    effect = 1.0
    if pairs:
        own_alike, rest_alike = (
            np.clip(((np.bincount(tasks, side) ** 2).sum() - side @ side) / pairs, 0, 1)
            for side in map(standardised, (own[shared], consensus))
        )
        effect += pairs / size * own_alike * rest_alike
    return CLEARLY * float(consensus.std()) * math.sqrt(effect / (size - 1))
