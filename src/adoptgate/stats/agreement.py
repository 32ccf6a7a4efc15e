"""Chance-corrected agreement: Cohen's kappa, plain and weighted, and Krippendorff's alpha.

Each is one minus the disagreement seen over the disagreement expected by chance. Both are
functions of per-item means, so the work is linear in the items and one bootstrap serves all.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from adoptgate.stats import bootstrap, means
from adoptgate.stats.arrays import Codes, Floats, Interval
from adoptgate.stats.association import ranks
from adoptgate.stats.clustering import effective_size

_NO_VARIATION = 1e-13


@dataclass(frozen=True)
class Agreement:
    columns: Floats
    """One column an item. The first row is the item's disagreement."""
    by_chance: bootstrap.Statistic
    """From the rows' means to the disagreement that chance would give."""
    nominal: bool = False

    def of_means(self, row_means: Floats) -> Floats:
        expected = self.by_chance(row_means)
        return np.where(expected > _NO_VARIATION, 1 - row_means[0] / expected, np.nan)

    @property
    def value(self) -> float:
        """NaN where there is nothing to compare, or only one class was ever used."""
        return bootstrap.estimate(self.of_means, self.columns) if self.columns.size else np.nan

    @property
    def expected(self) -> float:
        return bootstrap.estimate(self.by_chance, self.columns)

    def interval(self, tasks: Codes, tail: float, seed: int) -> Interval:
        """The bootstrap by task, kept open where few disagreements were seen."""
        low, high = bootstrap.interval(self.of_means, self.columns, tasks, tail, seed, (-1, 1))
        differs = self.columns[0]
        if self.nominal and np.isin(differs, (0, 1)).all():
            fewest, most = means.rate(differs, tasks, tail)
            low, high = min(low, 1 - most / self.expected), max(high, 1 - fewest / self.expected)
        # This share of items could be rated at random, and the sample would have shown none.
        unseen = means.clopper_pearson(0, effective_size(differs, tasks, tail), tail)[1]
        diluted = self.value * (1 - unseen)
        return min(max(-1.0, min(low, diluted)), self.value), max(high, diluted)


def kappa(x: Floats, y: Floats) -> Agreement:
    """Cohen's kappa of two raters, over any number of classes."""
    classes = np.intersect1d(x, y)[:, None]
    size = len(classes)
    columns = np.vstack([x != y, x == classes, y == classes]).astype(np.float64)
    return Agreement(
        columns, lambda m: 1 - (m[1 : size + 1] * m[size + 1 :]).sum(axis=0), nominal=True
    )


def weighted_kappa(x: Floats, y: Floats) -> Agreement:
    """Cohen's kappa with quadratic weights, which also serves means that lie between grades."""
    columns = np.array([(x - y) ** 2, x, y, x * x + y * y])
    return Agreement(columns, lambda m: m[3] - 2 * m[1] * m[2])


def alpha(ratings: Floats, level: Literal["nominal", "ordinal", "interval"]) -> Agreement:
    """Krippendorff's alpha of raters (rows) on items (columns). NaN is a missing rating."""
    raters = np.isfinite(ratings).sum(axis=0)
    rated = np.isfinite(ratings) & (raters > 1)  # a lone rating has nothing to be paired with
    size, items, values = len(raters), np.nonzero(rated)[1], ratings[rated].round(9)
    paired = np.bincount(items, minlength=size).astype(np.float64)
    others = np.maximum(paired - 1, 1)

    if level == "nominal":
        counts = [np.bincount(items[values == one], minlength=size) for one in np.unique(values)]
        differs = (paired**2 - sum(count**2 for count in counts)) / others
        return Agreement(
            np.array([differs, paired, *counts]),
            lambda m: (m[1] ** 2 - (m[2:] ** 2).sum(axis=0)) / (m[1] - 1 / size),
            nominal=True,
        )
    if level == "ordinal":  # its distances are those between average ranks
        values = ranks(values) / max(1, len(values))
    sums, squares = (np.bincount(items, values**power, size) for power in (1, 2))
    return Agreement(
        np.array([(paired * squares - sums**2) / others, paired, sums, squares]),
        lambda m: (m[1] * m[3] - m[2] ** 2) / (m[1] - 1 / size),
    )


def kappa_change_interval(
    before: Agreement, after: Agreement, tasks: Codes, tail: float, seed: int
) -> Interval:
    """For two raters against the same truth: a paired bootstrap, never narrower than Tango's."""
    split = len(before.columns)

    def change(row_means: Floats) -> Floats:
        return after.of_means(row_means[split:]) - before.of_means(row_means[:split])

    both = np.vstack([before.columns, after.columns])
    low, high = bootstrap.interval(change, both, tasks, tail, seed, (-2, 2))
    gains = before.columns[0] - after.columns[0]
    down, up = (
        after.value - before.value + (end - float(gains.mean())) / after.expected
        for end in means.rate_change(gains, tasks, tail)
    )
    return max(-2.0, min(low, down)), min(2.0, max(high, up))
