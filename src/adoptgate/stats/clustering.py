"""How much less a sample says when its items share tasks."""

import numpy as np
import scipy

from adoptgate.stats.arrays import TOLERANCE, Codes, Floats


def renumbered(tasks: Codes) -> Codes:
    """Codes from 0 with no gaps, so that the work on a slice does not grow with the sample."""
    return np.unique(tasks, return_inverse=True)[1]


def evenly_shared(amounts: Floats | Codes) -> float:
    """The number of equal shares that these amounts are worth (Kish)."""
    return float(amounts.sum() ** 2 / (amounts**2).sum())


def effective_size(values: Floats, tasks: Codes, tail: float) -> float:
    """The number of independent items that would pin the mean down as well (Korn and Graubard).

    Where few tasks show any variation, the data cannot say how alike a task's items are, so the
    answer leans towards the cautious one: that each task counts once.
    """
    size, tasks = len(values), renumbered(tasks)
    task_sizes = np.bincount(tasks)
    if len(task_sizes) == size:
        return float(size)
    cautious = size / evenly_shared(task_sizes)
    residuals = values - values.mean()
    variation = np.bincount(tasks, residuals**2)
    if len(task_sizes) == 1 or variation.sum() < TOLERANCE**2:
        return size / cautious

    # A task pulls the mean towards itself, and so shrinks its own residual, by its share.
    squares = np.bincount(tasks, residuals) ** 2 / (1 - task_sizes / size)
    observed = float(squares.sum() / variation.sum())
    # Normal totals spread their squares over about a third of the tasks. Skewed ones use fewer.
    telling = min(len(task_sizes), 3 * evenly_shared(squares + TOLERANCE**2))
    few_tasks = (
        scipy.special.stdtrit(telling - 1, tail) / scipy.special.stdtrit(size - 1, tail)
    ) ** 2
    estimated = min(observed * few_tasks, max(observed, cautious))
    doubt = 1 / evenly_shared(variation) ** 2
    effect = (1 - doubt) * max(1.0, estimated) + doubt * cautious
    return max(1.0, float(size / effect))
