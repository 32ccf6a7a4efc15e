"""From judges' scores of answers to systems' scores."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from adoptgate.stats import bootstrap
from adoptgate.stats.arrays import TOLERANCE, Codes, Floats, Interval, Mask
from adoptgate.stats.means import clopper_pearson

TAIL = 0.025
FEWEST_TASKS_FOR_AN_INTERVAL = 10


def levels(scores: Floats, weights: Floats) -> Floats:
    """How far each row lies above the rest, by least squares on the columns that rows share.

    A row's own mean would not do: it also holds the merit of whichever columns the row has.
    """
    shares = np.isfinite(scores) * weights[:, None]
    totals = np.maximum(shares.sum(axis=0), TOLERANCE)
    values = np.nan_to_num(scores)
    above = (shares * (values - (shares * values).sum(axis=0) / totals)).sum(axis=1)
    links = np.diag(shares.sum(axis=1)) - (shares / totals) @ shares.T
    found = np.linalg.pinv(links.round(9), rcond=1e-9, hermitian=True) @ above
    heard = weights * shares.any(axis=1)
    return np.asarray(found - found @ heard / max(heard.sum(), TOLERANCE))


def are_linked(present: Mask) -> bool:
    """Whether shared columns join up all the rows that have any, so that levels can be matched."""
    rows = present[present.any(axis=1)].astype(np.float64)
    meets = rows @ rows.T > 0
    reached = np.arange(len(rows)) == 0
    for _ in rows:
        reached = meets[reached].any(axis=0)
    return bool(reached.all())


def consensus(scores: Floats, weights: Floats) -> Floats:
    """Each answer's weighted mean. Judges are levelled, so that an absence does not move it."""
    shares = np.isfinite(scores) * weights[:, None]
    levelled = np.nan_to_num(scores - levels(scores, weights)[:, None])
    with np.errstate(invalid="ignore"):
        return np.asarray((shares * levelled).sum(axis=0) / shares.sum(axis=0))


def grid(answers: Floats, systems: Codes, tasks: Codes, system_count: int) -> Floats:
    """Mean scores, with a row for each system and a column for each task that two of them share."""
    known = np.isfinite(answers)
    present, tasks = np.unique(tasks[known], return_inverse=True)
    cell, size = systems[known] * len(present) + tasks, system_count * len(present)
    with np.errstate(invalid="ignore"):
        means = np.bincount(cell, answers[known], size) / np.bincount(cell, minlength=size)
    cells = means.reshape(system_count, len(present))
    return np.asarray(cells[:, np.isfinite(cells).sum(axis=0) > 1])


@dataclass(frozen=True)
class Ranking:
    cells: Floats
    """As from `grid`. A system with no score has no place in the ranking."""
    task_weights: Floats
    scores: Floats

    @property
    def order(self) -> list[int]:
        """The systems that have a score, best first."""
        best_first = np.argsort(-self.scores.round(9), kind="stable")
        return [int(system) for system in best_first if math.isfinite(self.scores[system])]

    def interval(self, system: int, seed: int) -> Interval | None:
        """Bootstrapped over the tasks that the system has, with the judges' weights held fixed."""
        has = np.isfinite(self.cells[system]) & (self.task_weights > 0)
        if has.sum() < FEWEST_TASKS_FOR_AN_INTERVAL:
            return None
        weights, values = self.task_weights[has], self.cells[system, has]
        values = values - np.average(values, weights=weights) + self.scores[system]
        columns, tasks = np.array([weights * values, weights]), np.arange(len(values))
        low, high = bootstrap.interval(lambda m: m[0] / m[1], columns, tasks, TAIL, seed, (0, 1))
        # On this share of tasks it could score anything, and the sample would have shown none.
        score, unseen = float(self.scores[system]), clopper_pearson(0, len(values), TAIL)[1]
        low, high = min(low, score * (1 - unseen)), max(high, score + (1 - score) * unseen)
        return max(0.0, low), min(1.0, high)

    def is_ahead(self, one: int, other: int) -> bool:
        """By more than swapping the two systems' scores, task by task, would give.

        The risk is shared among all the neighbours in the ranking (Bonferroni).
        """
        gaps = np.nan_to_num(self.task_weights * (self.cells[one] - self.cells[other]).round(9))
        critical = -scipy.special.ndtri(TAIL / max(1, len(self.order) - 1))
        return bool(gaps.sum() > critical * math.sqrt(gaps @ gaps))


def rank(cells: Floats, *, weigh_tasks: bool) -> Ranking:
    """A system that misses the hard tasks gains nothing by it."""
    ranked, everyone = np.isfinite(cells).any(axis=1), np.ones(len(cells))
    expected = levels(cells, everyone)[:, None] + consensus(cells, everyone)
    filled = np.where(np.isfinite(cells), cells, expected)
    weights = np.ones(cells.shape[1])
    if weigh_tasks and ranked.any() and (spread := filled[ranked].var(axis=0).round(15)).any():
        weights = spread
    weights = weights / weights.sum()
    return Ranking(cells, weights, np.where(ranked, filled @ weights, np.nan))


def kendall_tau(x: Floats, y: Floats) -> float:
    """Tau-b, over the systems that both rankings have."""
    both = np.isfinite(x + y)
    first, second = (np.sign(np.subtract.outer(v[both], v[both]).round(9)) for v in (x, y))
    untied = np.count_nonzero(first) * np.count_nonzero(second)
    return float((first * second).sum() / math.sqrt(untied)) if untied else math.nan
