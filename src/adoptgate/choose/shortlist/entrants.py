"""A shortlist, checked in full before the first call."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adoptgate.choose import candidates
from adoptgate.errors import Invalid, Place
from adoptgate.gate import admission, exemptions
from adoptgate.gate.proposal import Proposal, Swap
from adoptgate.gate.trying import Pending, Trying
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.text import code, count
from adoptgate.trial.record import Standing, Trial, swapped_parts


@dataclass(frozen=True)
class Entrant:
    file: Path
    swap: Swap
    trial: Trial


def enter(
    host: Host, proposal: Proposal, base: Snapshot, ledger: Ledger, paths: Sequence[Path]
) -> list[Entrant]:
    incumbent = resolve(base)
    entrants: list[Entrant] = []
    unmeasured: dict[str, Standing] = {}
    for path in paths:
        with candidates.blaming(path, base):
            head = candidates.overlay(base, path, host.repository.root)
            swap = Swap(proposal, base, head, incumbent, resolve(head, base))
            if not swapped_parts(incumbent, swap.candidate):
                raise Invalid("This is the lineup in service.", "Leave it off the shortlist.")
            entrant = Entrant(path, swap, admission.name_trial(swap))
            found = Trying(host, swap, ledger).survey()
            _check_among(entrant, entrants)
            if isinstance(found, Pending):
                found.work.check(found.evidence.measurements, found.lab)
                unmeasured[entrant.trial.id] = found.evidence.record.standing
        entrants.append(entrant)
    _check_attempts(base, entrants[0].trial, ledger, unmeasured)
    return entrants


def _check_among(entrant: Entrant, others: Sequence[Entrant]) -> None:
    for other in others:
        if other.trial.id == entrant.trial.id:
            raise Invalid(f"This is the same candidate as {code(other.file)}.", "Keep one of them.")
        if other.trial.kind != entrant.trial.kind:
            raise Invalid(
                f"This is a {code(entrant.trial.kind)}, and {code(other.file)} is not.",
                "Compare judges and models in two shortlists.",
            )


def _check_attempts(
    base: Snapshot, trial: Trial, ledger: Ledger, unmeasured: dict[str, Standing]
) -> None:
    """The gate would turn the last ones away, but only after the first had been paid for."""
    section = base.criteria.section(trial.kind)
    begun = {entry.trial for entry in ledger.of(base.path) if entry.measured}
    if not (section and (new := [name for name in unmeasured if name not in begun])):
        return
    standing = unmeasured[new[0]]
    earlier = [old.read(section) for old in standing.earlier_rules]
    most = min(rules.max_attempts for rules in (section, *earlier))
    used = sum(not exemptions.retry_of(base.criteria, one.trial) for one in standing.attempts)
    if len(new) > most - used:
        raise Invalid(
            f"The shortlist has {count(len(new), 'new candidate')}, and `max_attempts` leaves "
            f"{most - used} of {most} on this sample.",
            "Shorten it, or first register a higher `max_attempts` or a fresh sample.",
            Place(base.path),
        )
