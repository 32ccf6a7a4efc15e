"""Finds groups of judges who agree among themselves, and much less with each other."""

import math
from itertools import combinations

import numpy as np

from adoptgate.panels.agreement import CLEARLY
from adoptgate.stats.arrays import Floats

# Judges who differ only in how noisy they are leave no gap at all. This much is a second opinion.
LEAST_GAP = 0.2

Camp = list[int]


def split(pairs: Floats, answers: int) -> tuple[Camp, Camp] | None:
    """The two fullest camps, larger first, found by average linkage."""
    gap = max(LEAST_GAP, CLEARLY * math.sqrt(2 / max(answers, 1)))
    groups = [[judge] for judge in range(len(pairs))]
    links = np.where(np.eye(len(pairs), dtype=bool), np.nan, pairs)
    splits: list[tuple[Camp, Camp]] = []
    while len(groups) > 1:
        between = np.nan_to_num(_mean_links(links, groups), nan=-np.inf)
        within = between.diagonal().copy()
        np.fill_diagonal(between, -np.inf)
        splits += [
            (groups[one], groups[other])
            for one, other in combinations(np.flatnonzero(within >= gap), 2)
            if -np.inf < between[one, other] <= min(within[one], within[other]) - gap
        ]
        first, second = sorted(divmod(int(between.round(9).argmax()), len(groups)))
        if between[first, second] < gap:
            break
        groups[first] = sorted(groups[first] + groups.pop(second))
    if not splits:
        return None
    larger, smaller = sorted(max(splits, key=lambda s: len(s[0] + s[1])), key=len, reverse=True)
    return larger, smaller


def _mean_links(links: Floats, groups: list[Camp]) -> Floats:
    members = np.zeros((len(groups), len(links)))
    for row, group in enumerate(groups):
        members[row, group] = 1
    with np.errstate(invalid="ignore"):
        totals = members @ np.nan_to_num(links) @ members.T
        return np.asarray(totals / (members @ np.isfinite(links) @ members.T))
