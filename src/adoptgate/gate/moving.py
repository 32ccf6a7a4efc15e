"""A gate that is added again, or under a new path, must not leave its record behind."""

from collections.abc import Sequence

from adoptgate import DEFAULT_CRITERIA
from adoptgate.errors import Invalid, Place
from adoptgate.git.files import Files
from adoptgate.ledger import entries
from adoptgate.ledger.entries import Entry
from adoptgate.snapshot.resolved import Lineup
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.text import code
from adoptgate.trial.record import Ruling

REGISTER_THE_OLD = "Register the gate with the lineup that it last had, then propose the swap."


def check_none_vanishes(head: Snapshot, base: Files, ledger: Sequence[Entry]) -> None:
    for path in sorted(_gone(head, ledger)):
        if base.version(path) and not _may_be_removed(base, path):
            raise Invalid(
                f"This change removes the gate {code(path)}, whose verdicts would not follow it.",
                "First merge `{allow: removal, reason: ...}` under `exceptions` in that file.",
                Place(head.path),
            )


def rejection(gate: Snapshot, lineup: Lineup, ledger: Sequence[Entry]) -> Ruling | None:
    """Of this lineup, by this gate or by one that is no longer there."""
    gates = {gate.path, *_gone(gate, ledger)}
    verdicts = entries.verdicts(entry for entry in ledger if entry.gate in gates).values()
    theirs = [entry for entry in verdicts if entry.candidate.lineup == lineup.identity]
    if not theirs or theirs[-1].state != "reject":
        return None
    reason = f"This lineup was rejected in trial {code(theirs[-1].trial[:7])}."
    return Ruling(verdict="reject", reason=reason, fix=REGISTER_THE_OLD)


def _gone(gate: Snapshot, ledger: Sequence[Entry]) -> set[str]:
    known = {DEFAULT_CRITERIA, *(entry.gate for entry in ledger)}
    return {path for path in known if gate.files.version(path) is None}


def _may_be_removed(base: Files, path: str) -> bool:
    try:
        return bool(Snapshot(base, path).criteria.allowed("removal"))
    except Invalid:
        return False
