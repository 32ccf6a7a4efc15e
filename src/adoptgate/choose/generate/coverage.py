"""Where a generated sample came from, and how well it covers its blueprint."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from adoptgate.choose.generate import overlap, strata
from adoptgate.choose.generate.blueprint import Blueprint
from adoptgate.choose.generate.collecting import DUPLICATE, OVERLAPPING, Collection
from adoptgate.report.model import Table, table
from adoptgate.spec.fields import Strict
from adoptgate.text import codes, count

MODEL_WRITTEN = "model-written"


class Coverage(Strict):
    cases: int
    combinations: tuple[int, int]
    """Those with a case, and all that there are."""
    pairs: tuple[int, int]
    """The same for pairs of values."""
    by_value: dict[str, dict[str, int]]
    dropped: dict[str, int]
    too_short_to_check: int


class Provenance(Strict):
    origin: str
    written: datetime
    tool: str
    sample: str
    digest: str
    """The one that `freeze` gives the sample, as long as it is not edited."""
    served_by: list[str]
    """The models that the providers say answered."""
    checked_against: list[str]
    unusable_replies: dict[str, int]
    coverage: Coverage
    warnings: list[str]
    blueprint: Blueprint


def measure(blueprint: Blueprint, collection: Collection) -> Coverage:
    cells = [case.cell for case in collection.cases]
    widths = [*map(len, blueprint.attributes.values())]
    counts = Counter(pair for cell in cells for pair in collection.values(cell).items())
    return Coverage(
        cases=len(cells),
        combinations=(len({*cells}), math.prod(widths)),
        pairs=strata.pairs_covered(cells, widths),
        by_value={
            name: {value: counts[name, value] for value in values}
            for name, values in blueprint.attributes.items()
        },
        dropped=collection.dropped,
        too_short_to_check=collection.unchecked,
    )


def summary(provenance: Provenance) -> Iterator[str]:
    found = provenance.coverage
    pairs = ", and {:,} of {:,} pairs of values".format(*found.pairs) if found.pairs[1] else ""
    yield "They cover {:,} of {:,} combinations{}.".format(*found.combinations, pairs)
    yield f"Dropped {count(found.dropped[DUPLICATE], 'duplicate')}."
    if not provenance.checked_against:
        yield "There was no corpus or earlier sample to check for overlap."
        return
    yield (
        f"Dropped {count(found.dropped[OVERLAPPING], 'case')} for {overlap.RUN}-gram overlap with "
        f"{codes(provenance.checked_against)}. That rules out copies, not that a model has seen "
        "their like."
    )
    if found.too_short_to_check:
        yield (
            f"{count(found.too_short_to_check, 'case is', 'cases are')} under "
            f"{overlap.FEWEST_WORDS} words, too short for that check."
        )


def shortfall(provenance: Provenance) -> Iterator[str]:
    written, wanted = provenance.coverage.cases, provenance.blueprint.size
    if written < wanted:
        unusable = count(sum(provenance.unusable_replies.values()), "reply was", "replies were")
        yield (
            f"Only {written:,} of {count(wanted, 'case')} were written: too many were dropped, and "
            f"{unusable} unusable. More attributes, or another teacher, bring more variety."
        )


def by_value(provenance: Provenance) -> Table:
    rows = [
        [name, value, f"{cases:,}"]
        for name, values in provenance.coverage.by_value.items()
        for value, cases in values.items()
    ]
    return table("Coverage", ["Attribute", "Value", "Cases"], rows, folded=False)
