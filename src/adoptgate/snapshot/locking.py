"""What belongs in the lock."""

from collections.abc import Mapping

from adoptgate.errors import Invalid
from adoptgate.snapshot.resolved import Lineup
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.lock import Frozen, Lock, Tie
from adoptgate.spec.ratings import Rating, canonical


def lock_for(gate: Snapshot, lineup: Lineup, *earlier: Snapshot) -> Lock:
    """`earlier` are states of the gate whose baseline ties must carry over."""
    data = {key: gate.data(key) for key in gate.criteria.data_files}
    ties = {}
    if "judge_swap.baseline" in data:
        judges = lineup.panel.judges if lineup.panel else []
        in_service = {judge.name: judge.identity for judge in judges}
        for name in gate.baseline().by_rater:
            kept = next(filter(None, (earlier_tie(gate, name, state) for state in earlier)), None)
            identity = kept.identity if kept else in_service.get(name)
            ties[name] = Tie(rows=gate.baseline().digest_of(name), identity=identity)
    frozen = {key: Frozen(digest=held.digest, size=len(held)) for key, held in data.items()}
    return Lock(version=1, data=frozen, baseline_judges=ties)


def earlier_tie(gate: Snapshot, name: str, earlier: Snapshot) -> Tie | None:
    """The tie of the same rows before, so that old scores never pass for a later judge's."""
    try:
        # A judge's own name goes first: two judges may happen to have given the same scores.
        ties = sorted(earlier.lock.baseline_judges.items(), key=lambda tie: tie[0] != name)
        digest, rows = gate.baseline().digest_of(name), gate.baseline().of(name)
        for old_name, tie in ties:
            if tie.rows == digest or _agree(rows, earlier.baseline().by_rater.get(old_name, {})):
                return tie
    except (Invalid, KeyError):  # it had no lock or no baseline
        pass
    return None


def _agree(rows: Mapping[str, Rating], others: Mapping[str, Rating]) -> bool:
    """Adding or dropping rows does not make the rest new."""
    shared = rows.keys() & others.keys()
    same = (canonical(rows[item].value) == canonical(others[item].value) for item in shared)
    return bool(shared) and all(same)
