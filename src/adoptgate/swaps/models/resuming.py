"""Going on with a trial of the team's own code, after that code may have changed."""

from collections.abc import Collection, Iterable, Iterator

from adoptgate.measurements import Measurement, Measurements, Series
from adoptgate.swaps.kind import Setting
from adoptgate.swaps.models.series import Side

OUTDATED = "measured on an earlier version of the application"


def has_changed_since(setting: Setting, commit: str) -> bool:
    """Any file may be part of the application, except the gate's own."""
    changed = setting.repository.changed_paths(commit, setting.base_commit)
    return changed is None or not changed <= set(setting.base.registered_paths)


def in_whole_pairs(
    earlier: Iterable[Measurement], columns: Collection[Series], candidate: Side
) -> Iterator[Measurement]:
    """A case that is not in all of `columns` is run again, so both sides meet the same code.

    Where the candidate failed it, that stands: running it again would be a second roll.
    """
    table = Measurements(earlier)
    its_own = {c for c in columns if candidate.subject == c.subject or candidate.gave(c)}
    failed = {m.id for column in its_own for m in table.column(column).values() if m.score == 0}
    begun = {case for column in columns for case in table.column(column)}
    whole = {case for case in begun if all(table.result(column, case) for column in columns)}
    for held in table:
        stands = held.id in whole or (held.id in failed and held.series in its_own)
        if stands or held.series not in columns:
            yield held
        else:  # as a gap, not an absence: a suite knows its tests only from its measurements
            yield held.series.measurement(held.id, held.origin, label=held.label, failure=OUTDATED)
