"""How much less a sample says when its items share tasks."""

import numpy as np
from scipy import special

from adoptgate.stats.arrays import TOLERANCE, Codes, Floats


def effective_size(values: Floats, tasks: Codes, tail: float) -> float:
    """The number of independent items that would pin the mean down as well (Korn and Graubard).

    Where few tasks show any variation, the data cannot say how alike a task's items are, so the
    answer leans towards the cautious one: that each task counts once.
    """
    size = len(values)
    task_sizes = np.bincount(tasks)
    groups = int(np.count_nonzero(task_sizes))
    if groups == size:
        return float(size)
    cautious = float((task_sizes**2).sum() / size)
    residuals = values - values.mean()
    variation = np.bincount(tasks, residuals**2)
    if groups == 1 or variation.sum() < TOLERANCE**2:
        return size / cautious
    observed = (np.bincount(tasks, residuals) ** 2).sum() / variation.sum() * groups / (groups - 1)
    few_tasks = (special.stdtrit(groups - 1, tail) / special.stdtrit(size - 1, tail)) ** 2
    telling_tasks = variation.sum() ** 2 / (variation**2).sum()
    doubt = 1 / telling_tasks**2
    effect = (1 - doubt) * max(1.0, observed * few_tasks) + doubt * cautious
    return max(1.0, float(size / effect))
