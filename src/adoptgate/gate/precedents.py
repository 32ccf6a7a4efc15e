"""A trial's standing: what earlier trials on the same items mean for this one."""

from collections.abc import Collection, Sequence
from functools import cached_property

from adoptgate import digests
from adoptgate.gate import amendments, exemptions
from adoptgate.git.files import Committed
from adoptgate.ledger import entries, overlap, reuse, sides
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import SUPERSEDED, Entry, Side
from adoptgate.measurements import Measurements, Series
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec import documents
from adoptgate.spec.criteria import Criteria
from adoptgate.spec.lock import Lock
from adoptgate.spec.model_swap import ModelSwap
from adoptgate.spec.rules import SwapSection
from adoptgate.spec.validation import validate
from adoptgate.swaps.kinds import swap_kind
from adoptgate.swaps.models import judges, needs
from adoptgate.text import code, codes, count
from adoptgate.trial import evidence
from adoptgate.trial.items import StoredItem
from adoptgate.trial.record import Attempt, EarlierRules, Ruling, Standing, Trial


class Precedents:
    def __init__(
        self,
        ledger: Ledger,
        trial: Trial,
        base: Snapshot,
        now: Sequence[StoredItem],
        recorded: Measurements,
        served: Collection[str],
    ) -> None:
        """`served` has the identities of the lineups that have been in service."""
        self._served = served
        self._ledger, self._trial, self._base = ledger, trial, base
        self._now, self._recorded = now, recorded
        self._incumbent = sides.side(trial.incumbent, trial.kind)
        self._candidate = sides.side(trial.candidate, trial.kind)
        self._terms: dict[str, tuple[Criteria, Lock]] = {}
        runs = [
            entry
            for entry in ledger.of(trial.gate)
            if entry.kind == trial.kind and entry.measured and entry.state != SUPERSEDED
        ]
        self._overlaps = overlap.by_sample(ledger, runs, trial.sample, now)
        self._runs = [entry for entry in runs if entry.sample in self._overlaps]
        """Those that measured any of today's items, oldest first."""

    def standing(self) -> Standing:
        lifted = [exemptions.retry_of(self._base.criteria, e.trial) for e in self._runs if e.missed]
        first = next(iter(self._attempts), None)
        changes = []
        if first and first.terms != self._base.terms:
            changes = amendments.between(
                *self._terms_of(first), self._base.criteria, self._base.lock
            )
        return Standing(
            attempts=[
                Attempt(trial=entry.trial, change=entry.change, state=entry.state, at=entry.at)
                for entry in self._latest(self._attempts)
                if entry.trial != self._trial.id
            ],
            earlier_rules=[*map(self._earlier_rules, self._binding)],
            amendments=[*map(str, changes)],
            exceptions=[*dict.fromkeys(filter(None, lifted))],
            ruling=self._rejection() or self._reseating() or self._exhaustion(),
        )

    @cached_property
    def _attempts(self) -> list[Entry]:
        return [
            entry for entry in self._runs if self._same(entry, entry.incumbent, self._incumbent)
        ]

    @cached_property
    def _binding(self) -> list[Entry]:
        """The runs whose rules still bind: one for each set of terms under which one missed."""
        if exemptions.retry_of(self._base.criteria, self._trial.id):
            return []
        adopted = {e.run for e in entries.verdicts(self._runs).values() if e.state == "adopt"}
        first_misses = {e.trial: e for e in reversed(self._runs) if e.missed}.values()
        disowned = {self._base.terms, *(e.terms for e in first_misses if self._lifted(e))}
        binding: dict[str, Entry] = {}
        for entry in self._runs:
            binds = entry.missed and entry.terms not in disowned
            if entry.run in adopted and self._settles_the_matter(entry):
                binding.clear()
            elif binds and (entry.state == "reject" or entry.terms not in binding):
                binding[entry.terms] = entry
        return list(binding.values())

    def _settles_the_matter(self, adoption: Entry) -> bool:
        """Anyone can have a swap adopted that changes nothing, or that is never merged."""
        is_a_change = not adoption.candidate.is_like(adoption.incumbent)
        return is_a_change and adoption.candidate.lineup in self._served

    def _rejection(self) -> Ruling | None:
        for entry in self._latest(self._attempts):
            if entry.missed and not self._lifted(entry) and (reason := self._what_stands(entry)):
                fix, headline = exemptions.way_forward(entry.trial), exemptions.REJECTION_STANDS
                return Ruling(verdict="reject", reason=reason, fix=fix, headline=headline)
        return None

    def _what_stands(self, entry: Entry) -> str | None:
        trial, then, now = code(entry.trial[:7]), entry.candidate, self._candidate
        if entry.state == "reject" and self._same(entry, then, now):
            exact = then.identity == now.identity or then.recorded
            who = "This candidate" if exact else "A candidate that differs only trivially"
            return f"{who} was rejected in trial {trial}, and that rejection stands."
        changed = self._overlaps[entry.sample].changed
        if changed and then.models == now.models and not self._fresh(entry):
            return (
                f"The same models missed a rule in trial {trial}, and an amendment has since "
                f"edited or dropped {count(changed, 'item')} of its sample, so that result stands."
            )
        return None

    def _fresh(self, entry: Entry) -> bool:
        """Recorded scores name no model, so other scores are another candidate."""
        return (
            bool(entry.candidate.recorded) and entry.candidate.recorded != entry.incumbent.recorded
        )

    def _reseating(self) -> Ruling | None:
        """Once judges have scored a model, no edit of a `vendor` may choose among them."""
        if not _is_judged(self._section(self._base.criteria)):
            return None
        for entry in self._latest(self._attempts):
            then, now = entry.candidate, self._candidate
            is_same = self._same(entry, then, now) if now.recorded else then.models == now.models
            if not is_same or self._lifted(entry):
                continue
            names = judges.reseated(reuse.record_of(self._ledger, entry).trial, self._trial)
            if names and _is_judged(self._section(self._terms_of(entry)[0])):
                return Ruling(
                    verdict="invalid",
                    headline="Invalid: the judges would not be the same",
                    reason=f"A `vendor` has changed since this model was measured in trial "
                    f"{code(entry.trial[:7])}, and decides whether {codes(names)} may score it.",
                    fix="Put it back as it was. If it was wrong then, first merge "
                    f"{code(exemptions.retry(entry.trial))} under `exceptions`.",
                )
        return None

    def _exhaustion(self) -> Ruling | None:
        tried = [entry for entry in self._latest(self._attempts) if not self._lifted(entry)]
        if any(entry.trial == self._trial.id for entry in self._attempts):
            return None
        sections = [self._section(self._terms_of(entry)[0]) for entry in self._binding]
        most = min(s.max_attempts for s in (self._section(self._base.criteria), *sections))
        if len(tried) < most:
            return None
        return Ruling(
            verdict="reject",
            headline="Not adopted: no attempt is left on this sample",
            reason=f"{count(len(tried), 'candidate')} already had a turn on this sample, which is "
            f"all that `max_attempts` allows, so this one was not measured.",
            fix="Freeze a fresh sample that shares no item with this one, or merge "
            f"{code(exemptions.retry(tried[-1].trial))} under `exceptions` to free an attempt.",
        )

    def _earlier_rules(self, entry: Entry) -> EarlierRules:
        section = self._section(self._terms_of(entry)[0])
        if entry.state != "reject":  # raising `max_missing` is how an unfinished trial gets done
            today = self._section(self._base.criteria)
            section = section.model_copy(update={"max_missing": today.max_missing})
        assert isinstance(self._base.files, Committed)
        then = Committed(self._base.files.repository, entry.base)
        if self._base.differs_in(then, [*map(self._base.locate, section.files)]):
            section = swap_kind(self._trial.kind).as_of(section, entry.base)
        ids = sorted(set(self._overlaps[entry.sample].ids.values()))
        return EarlierRules(
            trial=entry.trial,
            section=section.model_dump(mode="json", exclude_defaults=True, by_alias=True),
            items=ids if len(ids) < len(self._now) else None,
        )

    def _same(self, entry: Entry, then: Side, now: Side) -> bool:
        if then.essence != now.essence:
            return False
        if then.recorded == now.recorded or entry.sample == self._trial.sample:
            return then.recorded == now.recorded
        # A recorded identity covers one sample's rows, so compare the rows that both have.
        ids = self._overlaps[entry.sample].ids
        earlier = Measurements(reuse.of_run(self._ledger, entry))
        return _rows(earlier, then, [*ids]) == _rows(self._recorded, now, [*ids.values()])

    def _latest(self, runs: Sequence[Entry]) -> list[Entry]:
        """One entry a trial: its verdict, or else its last run."""
        return [*({entry.trial: entry for entry in runs} | entries.verdicts(runs)).values()]

    def _lifted(self, entry: Entry) -> bool:
        return exemptions.retry_of(self._base.criteria, entry.trial) is not None

    def _section(self, criteria: Criteria) -> SwapSection:
        section = criteria.section(self._trial.kind)
        assert section
        return section

    def _terms_of(self, entry: Entry) -> tuple[Criteria, Lock]:
        if entry.terms not in self._terms:
            criteria, lock = (
                documents.parse(f"{entry.folder}/{name}", self._ledger.read(entry, name))
                for name in (evidence.CRITERIA, evidence.LOCK)
            )
            self._terms[entry.terms] = validate(Criteria, criteria), validate(Lock, lock)
        return self._terms[entry.terms]


def _is_judged(section: SwapSection) -> bool:
    return isinstance(section, ModelSwap) and needs.judges(section)


def _rows(table: Measurements, side: Side, ids: Sequence[str]) -> list[str]:
    columns = [table.column(Series(identity)) for identity in side.recorded]
    return sorted(
        digests.of([(m := column.get(item)) and (m.score, m.reply) for item in ids])
        for column in columns
    )
