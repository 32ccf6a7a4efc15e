"""`GateState`: the ledger and the history, folded into what they mean. Pure."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from adoptgate import digests
from adoptgate.config.criteria import KINDS, Criteria, Exemption
from adoptgate.ledger.entries import Entry, LineupKey, verdicts
from adoptgate.reasons import because
from adoptgate.trial.licences import LicenceStatus
from adoptgate.trial.lineups import Lineup
from adoptgate.trial.record import Trial, swapped_members, swapped_part
from adoptgate.trial.verdict import Decision


def exception_digest(entry: Exemption) -> str:
    return digests.short(entry.model_dump(exclude_none=True))


def retry_of(criteria: Criteria, trial: str) -> Exemption | None:
    return next((e for e in criteria.allowed("retry") if trial.startswith(e.trial or "-")), None)


def move_exception(
    criteria: Criteria, name: str, past: Sequence[Criteria], addresses: Collection[tuple[str, str]]
) -> Exemption | None:
    """The `allow: moved` for an endpoint. It covers one move: between `addresses`."""
    for entry in criteria.allowed("moved"):
        seen = filter(None, (then.endpoints.get(name) for then in past if entry in then.exceptions))
        if entry.endpoint in (None, name) and all((at.api, at.url) in addresses for at in seen):
            return entry
    return None


def unmeasured_exception(
    criteria: Criteria, trial: Trial, ledger: Sequence[Entry]
) -> Exemption | None:
    """The `allow: unmeasured` for this candidate. Each entry admits only one."""
    part = swapped_part(trial.candidate, trial.swap_kind)
    identity = part.identity if part else ""
    old = {member.identity for member in swapped_members(trial.incumbent, trial.swap_kind)}
    new = [m for m in swapped_members(trial.candidate, trial.swap_kind) if m.identity not in old]
    names = {getattr(part, "label", None), *(member.source for member in new)}
    for entry in criteria.allowed("unmeasured"):
        spent = any(
            exception_digest(entry) in earlier.exceptions and earlier.candidate.identity != identity
            for earlier in ledger
        )
        named = entry.candidate or "-"
        by_id = trial.id.startswith(entry.trial or "-")
        by_identity = len(named) >= 7 and (identity.startswith(named) or trial.id.startswith(named))
        if not spent and (by_id or by_identity or named in names):
            return entry
    return None


@dataclass(frozen=True)
class Revision:
    """The gate's files, from the commit that changed them until the next change."""

    since: str
    until: str
    criteria: Criteria
    lineup: Lineup
    config_hash: str | None
    """None if it has no lock."""
    continues: Lineup | None = None
    """The lineup before it, if no swap came between. A new sample can change an identity."""
    merged: Sequence[Sequence["Revision"]] = ()
    """If `since` is a merge, the first-parent lines of the branches that it brought in."""


Line = Sequence[Revision]
"""The revisions along a commit's first parents, oldest first, without unreadable ones."""


@dataclass(frozen=True)
class History:
    line: Line
    """Of the commit in question."""
    default_branches: Sequence[Line] = ()
    registration: Line = ()
    """The line on which the gate was registered, by its first revision."""
    whole: bool = True
    """False where a shallow clone hides the beginning."""


def reachable(line: Line) -> Iterator[Revision]:
    """The revisions of a line, and of every branch that was merged into it."""
    pending, seen = [*line], set()
    while pending:
        if (revision := pending.pop()).since not in seen:
            seen.add(revision.since)
            pending += [earlier for branch in revision.merged for earlier in branch]
            yield revision


@dataclass(frozen=True)
class Deployment:
    """One lineup's time in service."""

    revisions: list[Revision]
    admission: Decision
    """`reject` if it never earned its place."""

    @property
    def is_admitted(self) -> bool:
        return self.admission.outcome != "reject"

    @property
    def identities(self) -> set[str]:
        return {revision.lineup.identity for revision in self.revisions}


@dataclass(frozen=True)
class PriorRun:
    """An earlier run that measured some of today's items, set beside today's trial."""

    entry: Entry
    criteria: Criteria
    """As they were then."""
    same_incumbent: bool
    same_candidate: bool
    """The same but for trivial differences."""
    shared_items: Collection[str] = ()
    changed_items: int = 0
    """How many of its items have since been edited or dropped."""
    reassigned_judges: Sequence[str] = ()
    """Judges who may score this model now and could not then, or the reverse."""
    same_code: bool = True
    """False if it ran the team's code, and either side's has changed since."""


@dataclass(frozen=True)
class GateState:
    criteria: Criteria
    """Today's: those of the base."""
    config_hash: str
    history: History
    entries: Sequence[Entry]
    """This gate's, in the order that they landed."""
    # The rest are about one trial, and are filled in once its sample has been read.
    priors: Sequence[PriorRun] = ()
    moved: Mapping[str, str] = field(default_factory=dict)
    """If the trial was adopted: the URL that it called, for each endpoint that has moved since."""
    licences: Sequence[LicenceStatus] = ()
    """Of the judges that its rules rest on."""

    # Rejections

    def retry_of(self, trial: str) -> Exemption | None:
        return retry_of(self.criteria, trial)

    @cached_property
    def verdicts(self) -> dict[str, Entry]:
        """The adoption or rejection that stands for each trial."""
        return verdicts(self.entries)

    @cached_property
    def rejections(self) -> list[Entry]:
        return [entry for entry in self.verdicts.values() if entry.state == "reject"]

    @cached_property
    def attempts(self) -> list[PriorRun]:
        """For each trial on these items against this incumbent: its verdict, or else last run."""
        runs = {prior.entry.run: prior for prior in self.priors if prior.same_incumbent}
        entries = [prior.entry for prior in runs.values()]
        latest = {entry.trial: entry for entry in entries} | verdicts(entries)
        return [runs[entry.run] for entry in latest.values()]

    def binding_priors(self, trial: Trial) -> list[PriorRun]:
        """The runs whose rules still bind: one for each earlier config under which one missed."""
        if self.retry_of(trial.id):
            return []
        entries = [prior.entry for prior in self.priors]
        adopted = {entry.run for entry in verdicts(entries).values() if entry.state == "adopt"}
        first_misses = {entry.trial: entry for entry in reversed(entries) if entry.missed}.values()
        lifted = {
            self.config_hash,
            *(e.config_hash for e in first_misses if self.retry_of(e.trial)),
        }
        served = {revision.lineup.identity for revision in self.history.line}
        binding: dict[str, PriorRun] = {}
        for prior, entry in zip(self.priors, entries, strict=True):
            # Only a real change that was adopted and then merged clears the earlier rules.
            is_real = not entry.candidate.is_like(entry.incumbent)
            binds = entry.missed and entry.config_hash not in lifted
            if entry.run in adopted and is_real and entry.candidate.lineup in served:
                binding.clear()
            elif binds and (entry.state == "reject" or entry.config_hash not in binding):
                binding[entry.config_hash] = prior
        return [*binding.values()]

    def attempts_allowed(self, trial: Trial) -> float:
        """Raising `max_attempts` after a miss does not help: the lowest that binds counts."""
        criteria = [self.criteria, *(prior.criteria for prior in self.binding_priors(trial))]
        sections = filter(None, (one.section(trial.swap_kind) for one in criteria))
        return min(section.max_attempts or math.inf for section in sections)

    @property
    def attempts_used(self) -> list[str]:
        """The ids of the trials that were rejected. `allow: retry` frees an attempt."""
        rejected = (prior.entry.trial for prior in self.attempts if prior.entry.state == "reject")
        return [trial for trial in rejected if not self.retry_of(trial)]

    def needs_confirming(self, trial: Trial) -> bool:
        """After a rejection that may have had noise in it, one clean round may be a lucky try."""
        used = self.attempts_used
        return any(
            prior.entry.trial in used and not prior.entry.is_steady
            for prior in self.attempts
            if prior.entry.trial != trial.id
        )

    def rounds_adopted_on(self, trial: Trial) -> int:
        """How many of the incumbent's rounds were measured in a trial that adopted it."""
        old = LineupKey.of(trial.incumbent, trial.swap_kind).identity
        adoptions = (entry for entry in self.verdicts.values() if entry.state == "adopt")
        return max((e.rounds for e in adoptions if e.candidate.identity == old), default=0)

    # What is in service

    @cached_property
    def deployments(self) -> list[Deployment]:
        """Along the commit's first parents, oldest first."""
        groups: list[list[Revision]] = []
        for revision in self.history.line:
            if revision.continues is None:
                groups.append([])
            groups[-1].append(revision)
        found: list[Deployment] = []
        served: set[str] = set()
        for group in groups:
            admission = self.admission(group[-1].lineup, served | self._lineups_merged(group))
            if found and admission.outcome != "reject":
                admission = self._step(found[-1].revisions[-1].lineup, group[0].lineup) or admission
            if admission.outcome == "no-swap" and self._same(group[0].lineup.identity) in served:
                admission = Decision(outcome="waived", reason=because("served_before"))
            served |= {self._same(one.lineup.identity) for one in group}
            found.append(Deployment(group, admission))
        return found

    @property
    def is_incumbent_unadopted(self) -> bool:
        """Whether what is in service got there past the gate, in the place of one that did not."""
        admitted = [deployment.is_admitted for deployment in self.deployments]
        return any(admitted) and not admitted[-1]

    def admission(self, lineup: Lineup, served: Collection[str] = ()) -> Decision:
        """Whether a lineup may be in service. `served` has the lineups that came before it.

        It may if it was registered, or if the ledger adopted or waived it in the place of one that
        may. Commits play no part, so merges, squashes and cherry-picks make no difference.
        """
        name = self._same(lineup.identity)
        tried = self._tried.get(name, [])
        against_admitted = [e for e in tried if self._same(e.incumbent.lineup) in self._admitted]
        last = max(against_admitted, key=self._recency, default=None)
        if name in self._admitted and not (last and self._overrules(last, served)):
            return self._admitted[name]
        if last and last.state == "reject":
            return Decision(outcome="reject", reason=because("rejected", trial=last.trial))
        return Decision(outcome="reject", reason=because("not_tried"))

    def predates_history(self, entry: Entry) -> bool:
        """Whether a run's incumbent was on the default branch, which has since been rewritten."""
        is_whole = self.history.whole and bool(self.history.default_branches)
        is_seen = entry.incumbent.lineup in self._lineups_seen
        return entry.on_default_branch and is_whole and not is_seen

    @cached_property
    def _lineups_seen(self) -> set[str]:
        return {revision.lineup.identity for revision in self._revisions}

    def was_merged(self, entry: Entry) -> bool:
        """Whether a run's rules were ever those of this branch or of the default branch."""
        on_lines, anywhere = self._merged_configs
        is_vouched_for = entry.on_default_branch or not self.history.default_branches
        return entry.config_hash in (anywhere if is_vouched_for else on_lines)

    @cached_property
    def _merged_configs(self) -> tuple[set[str | None], set[str | None]]:
        """Those on first-parent lines, and those anywhere, as inside a pull request."""
        on_lines = {self.config_hash, *(one.config_hash for line in self._lines for one in line)}
        return on_lines, on_lines | {revision.config_hash for revision in self._revisions}

    @property
    def _lines(self) -> list[Line]:
        return [self.history.line, self.history.registration, *self.history.default_branches]

    @cached_property
    def _revisions(self) -> list[Revision]:
        lines = [self.history.line, *self.history.default_branches]
        return [*reachable([revision for line in lines for revision in line])]

    @cached_property
    def _aliases(self) -> dict[str, str]:
        """A lineup keeps its place when a new sample or endpoint changes its identity."""
        groups: dict[str, set[str]] = {}
        on_lines = {revision.since for line in self._lines for revision in line}
        for revision in self._revisions:
            if (before := revision.continues) and not _adds_a_part(before, revision.lineup):
                if _code(before) != _code(revision.lineup) and revision.since not in on_lines:
                    continue  # these `paths` existed only inside a pull request
                names = (before.identity, revision.lineup.identity)
                group = set(names).union(*(groups.get(name, ()) for name in names))
                groups |= dict.fromkeys(group, group)
        return {identity: min(group) for identity, group in groups.items()}

    def _same(self, identity: str) -> str:
        return self._aliases.get(identity, identity)

    def _lineups_merged(self, revisions: Sequence[Revision]) -> set[str]:
        return {self._same(revision.lineup.identity) for revision in reachable(revisions[:1])}

    @cached_property
    def _decisions(self) -> list[Entry]:
        """Rejections that stand, and the waivers and standing adoptions under merged rules."""

        def counts(entry: Entry) -> bool:
            standing = self.verdicts.get(entry.trial)
            if entry.state == "reject":
                return standing is entry
            is_adopted = entry.state == "adopt" and standing and standing.state == "adopt"
            return bool(is_adopted or entry.state == "waived") and self.was_merged(entry)

        return [entry for entry in self.entries if entry.kind in KINDS and counts(entry)]

    @cached_property
    def _tried(self) -> dict[str, list[Entry]]:
        """The decisions on each candidate."""
        found: dict[str, list[Entry]] = {}
        for entry in self._decisions:
            found.setdefault(self._same(entry.candidate.lineup), []).append(entry)
        return found

    @cached_property
    def _positions(self) -> dict[str, int]:
        """Where each run is in `_decisions`."""
        return {entry.run: position for position, entry in enumerate(self._decisions)}

    def _step(self, old: Lineup, new: Lineup) -> Decision | None:
        """The last adoption or waiver of exactly this swap."""
        sides = (self._same(old.identity), self._same(new.identity))
        steps = reversed(self._steps)
        return next((decision for needs, name, decision in steps if (needs, name) == sides), None)

    @cached_property
    def _steps(self) -> list[tuple[str | None, str, Decision]]:
        """Each way into service: the lineup that must be admitted first, if any, and the next."""
        # The last decision on the same two sides counts, as when a fresh sample rejects the swap.
        last = {(e.incumbent.identity, e.candidate.identity): e.state for e in self._decisions}
        steps: list[tuple[str | None, str, Decision]] = [*self._registrations()]
        for entry in self._decisions:
            old, new = self._same(entry.incumbent.lineup), self._same(entry.candidate.lineup)
            if entry.state == "waived":
                waived = Decision(outcome="waived", reason=because("waived", trial=entry.trial))
                steps.append((None if entry.exceptions else old, new, waived))
            elif last[entry.incumbent.identity, entry.candidate.identity] != "reject":
                adopted = Decision(outcome="adopt", reason=because("adopted", trial=entry.trial))
                steps.append((old, new, adopted))
        return steps

    @cached_property
    def _admitted(self) -> dict[str, Decision]:
        """Every lineup that a chain of steps leads to from the registration, and its first step."""
        admitted: dict[str, Decision] = {}
        size = -1
        while size < len(admitted):
            size = len(admitted)
            for needs, name, decision in self._steps:
                if needs is None or needs in admitted:
                    admitted.setdefault(name, decision)
        return admitted

    def _registrations(self) -> Iterator[tuple[str | None, str, Decision]]:
        """The first lineup, and each part that an amendment added, with what it was added to."""
        line, swaps = self.history.registration, [e for e in self.entries if e.kind in KINDS]
        before_any_swap = takewhile(lambda entry: entry.kind not in KINDS, self.entries)
        noted = [
            entry.candidate.lineup for entry in before_any_swap if entry.kind == "registration"
        ]
        first = [revision.lineup.identity for revision in line[:1] if self.history.whole]
        found: list[tuple[str | None, str]] = [(None, name) for name in (*first, *noted[-1:])]
        found += [
            (self._same(revision.continues.identity), revision.lineup.identity)
            for other in (line, *self.history.default_branches)
            for revision in other
            if revision.continues and _adds_a_part(revision.continues, revision.lineup)
        ]
        # A lineup that the ledger first knows as a candidate came by a swap, whatever git shows.
        roles: dict[str, str] = {}
        for entry in swaps:
            roles.setdefault(self._same(entry.incumbent.lineup), "incumbent")
            if entry.state != "waived":
                roles.setdefault(self._same(entry.candidate.lineup), "candidate")
        registered = Decision(outcome="no-swap", reason=because("first_registered"))
        for needs, identity in found:
            if self.history.default_branches or roles.get(self._same(identity)) != "candidate":
                yield needs, self._same(identity), registered

    @cached_property
    def _greens(self) -> dict[str, list[int]]:
        """For each lineup, where in `_decisions` it was adopted or waived."""
        found: dict[str, list[int]] = {}
        for position, entry in enumerate(self._decisions):
            if entry.state != "reject":
                found.setdefault(self._same(entry.candidate.lineup), []).append(position)
        return found

    def _recency(self, entry: Entry) -> tuple[int, int]:
        """Orders decisions by how recent their incumbent was, so that a stale branch loses."""
        position = self._positions[entry.run]
        admitted_at = self._greens.get(self._same(entry.incumbent.lineup), ())
        return max((at for at in admitted_at if at < position), default=-1), position

    def _overrules(self, entry: Entry, served: Collection[str]) -> bool:
        """Whether this is a rejection of a lineup that this branch has since gone back to.

        A tag from the time when that lineup was first in service is not affected.
        """
        if entry.state != "reject":
            return False
        admitted_at = max(self._greens.get(self._same(entry.candidate.lineup), [-1]))
        later = {name for name, places in self._greens.items() if places[-1] > admitted_at}
        moved_on = later | {self._same(entry.incumbent.lineup)}
        return not moved_on.isdisjoint(served)


def _adds_a_part(old: Lineup, new: Lineup) -> bool:
    return (bool(old.panel), bool(old.model)) != (bool(new.panel), bool(new.model))


def _code(lineup: Lineup) -> str | None:
    return lineup.model.code if lineup.model else None
