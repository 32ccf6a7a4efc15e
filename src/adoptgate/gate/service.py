"""What has been in service, read from the main line of the repository's own history."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from adoptgate.errors import Invalid
from adoptgate.gate.proposal import Proposal
from adoptgate.git.files import Committed
from adoptgate.git.repository import GitFailed, Repository
from adoptgate.host import Host
from adoptgate.ledger import entries
from adoptgate.ledger.entries import Entry
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.resolved import Lineup
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.criteria import Criteria
from adoptgate.text import code
from adoptgate.trial.record import Ruling, swapped_parts


@dataclass(frozen=True)
class State:
    """The gate from one commit until its next change."""

    since: str
    until: str
    snapshot: Snapshot
    lineup: Lineup

    @property
    def terms(self) -> str | None:
        try:
            return self.snapshot.terms
        except Invalid:
            return None


@dataclass
class Spell:
    """One lineup's time in service. Its identity can change with the sample or an endpoint."""

    states: list[State]
    identities: set[str] = field(default_factory=set)
    admitted: Ruling | None = None
    """How it earned its place, if it did."""


@dataclass(frozen=True)
class History:
    states: list[State]
    """Oldest first, without those whose files could not be read."""
    whole: bool
    """False where a shallow clone hides the beginning."""

    @property
    def criteria(self) -> list[Criteria]:
        return [state.snapshot.criteria for state in self.states]


def fetch_history(host: Host, proposal: Proposal, commit: str) -> None:
    if proposal.sync:
        with suppress(GitFailed):  # what is at hand serves, and says that it is not whole
            host.repository.deepen(commit)


def history_at(
    host: Host, proposal: Proposal, commit: str, sharing: Snapshot | None = None
) -> History:
    fetch_history(host, proposal, commit)
    return history(host.repository, proposal.gate, commit, sharing)


def history(
    repository: Repository, gate: str, commit: str, sharing: Snapshot | None = None
) -> History:
    """`sharing` is a snapshot whose data files need not be parsed again."""
    states: list[State] = []
    last: Snapshot | None = None
    while True:
        files, paths = Committed(repository, commit), [gate]
        lineup = None
        if files.version(gate):
            paths = [posixpath.dirname(gate) or "."]
            try:
                last = Snapshot(files, gate, sharing=last or sharing)
                paths = last.paths
                lineup = resolve(last)
            except Invalid:
                pass
        since = repository.last_change(commit, paths)
        if last and lineup and since:
            states.append(State(since, commit, last, lineup))
        if since is None or repository.cut_at(since) or not (parents := repository.parents(since)):
            root = since or repository.text("rev-list", "--first-parent", "--max-parents=0", commit)
            return History(states[::-1], whole=not repository.cut_at(root))
        commit = parents[0]


def spells(past: History, ledger: Sequence[Entry]) -> list[Spell]:
    """Oldest first, each marked with whether it was admitted. `ledger` is this gate's entries."""
    found = [*_grouped(past.states)]
    registered_terms = {state.terms for state in past.states}
    greens = [*_greens(ledger)]
    registration = [entry for entry in ledger if entry.kind == "registration"][-1:]
    admitted: set[str] = set()
    last: Spell | None = None
    for spell in found:
        if (spell is found[0] and past.whole) or any(
            entry.candidate.lineup in spell.identities for entry in registration
        ):
            spell.admitted = Ruling(verdict="no-swap", reason="it is the first one registered")
        for entry in greens:
            # An adoption counts only under rules that were merged, and against a sound incumbent.
            sound = entry.incumbent.lineup in admitted or (
                entry.state == "waived" and entry.exceptions
            )
            if (
                sound
                and entry.candidate.lineup in spell.identities
                and entry.terms in registered_terms
            ):
                spell.admitted = _admission(entry)
        if not spell.admitted and spell.identities & admitted:
            spell.admitted = Ruling(verdict="waived", reason="it was in service before")
        if last and spell.admitted and _was_turned_away(spell, last, ledger):
            spell.admitted = None
        if spell.admitted:
            admitted, last = admitted | spell.identities, spell
    return found


def _was_turned_away(spell: Spell, before: Spell, ledger: Sequence[Entry]) -> bool:
    """Having served once does not outweigh a rejection of this very swap."""
    swaps = [
        entry
        for entry in ledger
        if entry.incumbent.lineup in before.identities
        and entry.candidate.lineup in spell.identities
    ]
    standing = entries.verdicts(swaps)
    words = [e.state for e in swaps if e.state == "waived" or standing.get(e.trial) is e]
    return words[-1:] == ["reject"]


def _admission(entry: Entry) -> Ruling:
    trial = code(entry.trial[:7])
    if entry.state == "adopt":
        return Ruling(verdict="adopt", reason=f"it was adopted in trial {trial}")
    return Ruling(verdict="waived", reason=f"it was waived, not measured, in trial {trial}")


def _greens(ledger: Sequence[Entry]) -> Iterator[Entry]:
    """Waivers, and adoptions that no later verdict on the same two sides has overturned."""

    def sides(entry: Entry) -> tuple[str, str]:
        return entry.incumbent.identity, entry.candidate.identity

    standing = entries.verdicts(ledger)
    last_word = {sides(e): e.state for e in ledger if standing.get(e.trial) is e}
    for entry in ledger:
        adopted = entry.state == "adopt" and standing[entry.trial].state == "adopt"
        if entry.state == "waived" or (adopted and last_word[sides(entry)] == "adopt"):
            yield entry


def _grouped(states: Sequence[State]) -> Iterator[Spell]:
    spell: Spell | None = None
    for state in states:
        if spell is None or _is_swap(spell.states[-1], state):
            if spell:
                yield spell
            spell = Spell([])
        spell.states.append(state)
        spell.identities.add(state.lineup.identity)
    if spell:
        yield spell


def _is_swap(old: State, new: State) -> bool:
    if old.lineup.identity == new.lineup.identity:
        return False
    amended = bool(old.snapshot.differs_in(new.snapshot.files, old.snapshot.registered_paths))
    try:
        return bool(swapped_parts(old.lineup, resolve(new.snapshot, old.snapshot), amended=amended))
    except Invalid:
        return True
