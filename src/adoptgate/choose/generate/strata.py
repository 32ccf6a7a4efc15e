"""Spreads cases over the combinations of attribute values."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement

import numpy as np

Cell = tuple[int, ...]
"""For each attribute, the index of its value."""

# Choice matters most for a small sample; a large one evens out by itself.
_CONSIDERED = 256
_CONSIDERED_IN_ALL = 250_000


def spread(widths: Sequence[int], size: int) -> Counter[Cell]:
    """Every combination equally often. What is left over evens out values and pairs of values."""
    rounds, rest = divmod(size, math.prod(widths))
    quotas = Counter(dict.fromkeys(np.ndindex(*widths), rounds) if rounds else {})
    quotas.update(_balanced(widths, rest))
    return quotas


def pairs_covered(cells: Sequence[Cell], widths: Sequence[int]) -> tuple[int, int]:
    """How many pairs of values occur together, and how many could."""
    pairs = [*combinations(range(len(widths)), 2)]
    seen = {(a, b, cell[a], cell[b]) for cell in cells for a, b in pairs}
    return len(seen), sum(widths[a] * widths[b] for a, b in pairs)


def _balanced(widths: Sequence[int], size: int) -> Iterator[Cell]:
    """Distinct cells, each the one of some random few whose values and pairs are used least."""
    random, taken = np.random.RandomState(0), set[Cell]()
    first, second = np.array([*combinations_with_replacement(range(len(widths)), 2)]).T
    pair = np.arange(len(first))
    weights = np.where(first == second, len(widths), 1)  # a single value counts for more
    used = np.zeros((len(pair), max(widths), max(widths)), dtype=np.int64)
    while len(taken) < size:
        considered = min(_CONSIDERED, _CONSIDERED_IN_ALL // size)
        drawn = random.randint(widths, size=(considered, len(widths)))
        wear = used[pair, drawn[:, first], drawn[:, second]] @ weights
        for row in drawn[np.argsort(wear, kind="stable")]:
            if (cell := tuple(row.tolist())) not in taken:
                taken.add(cell)
                used[pair, row[first], row[second]] += 1
                yield cell
                break
