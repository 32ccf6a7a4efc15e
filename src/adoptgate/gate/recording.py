"""A trial's entries in the ledger, from its opening to its verdict."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from adoptgate.errors import Incomplete
from adoptgate.gate import deciding, exemptions, reporting
from adoptgate.gate.deciding import Decision
from adoptgate.gate.proposal import Outcome
from adoptgate.host import Host
from adoptgate.ledger import entries, reuse, sides
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import OPENED, SUPERSEDED, Entry
from adoptgate.measure.lab import Lab
from adoptgate.report import folder
from adoptgate.swaps.kind import Work
from adoptgate.swaps.kinds import SWAP_KINDS
from adoptgate.trial.change import describe
from adoptgate.trial.evidence import Evidence
from adoptgate.trial.record import swapped_members


@dataclass(frozen=True)
class Recorder:
    host: Host
    ledger: Ledger
    lab: Lab

    def show(self, evidence: Evidence) -> Outcome:
        """An outcome that leaves nothing to record."""
        return self._conclude(evidence)[0]

    def waive(self, evidence: Evidence) -> Outcome:
        outcome, decision = self._conclude(evidence)
        entry = self._entry(evidence, "waived", decision)
        if not any(_says_the_same(entry, earlier) for earlier in self.ledger.entries):
            self.ledger.write(entry, _files(outcome))
        return outcome

    def open(self, evidence: Evidence) -> None:
        self.ledger.write(self._entry(evidence, OPENED), evidence.files())

    def checkpoint(self, evidence: Evidence) -> None:
        with suppress(Incomplete):  # the journal has it all, and the next save may get through
            self.open(evidence)

    def close(self, evidence: Evidence, work: Work, source: Entry | None) -> Outcome | None:
        """None if another run's verdict landed first. That one is then the trial's."""
        outcome, decision = self._conclude(evidence, work)
        entry = self._entry(evidence, decision.ruling.verdict, decision)
        try:
            if self.ledger.write(
                entry, _files(outcome), unless=lambda: self._overtaken(entry, source)
            ):
                return outcome
            if work.costs_anything:
                self.ledger.write(self._entry(evidence, SUPERSEDED), outcome.evidence)
        except Incomplete as problem:
            if not work.costs_anything:
                raise
            self.ledger.write(entry, _files(outcome), push=False)
            return _unrecorded(outcome, problem)
        return None

    def replay(self, evidence: Evidence, work: Work, source: Entry) -> Outcome:
        """Recorded again only if it now says something else, as after an amendment."""
        outcome, decision = self._conclude(evidence, work)
        entry = self._entry(evidence, decision.ruling.verdict, decision)
        is_news = {"adopt": not _says_the_same(entry, source), "reject": source.state != "reject"}
        if is_news.get(entry.state):
            self.ledger.write(entry, _files(outcome), unless=lambda: self._overtaken(entry, source))
        return outcome

    def _overtaken(self, entry: Entry, source: Entry | None) -> bool:
        return entries.verdicts(self.ledger.entries).get(entry.trial) != source

    def _conclude(self, evidence: Evidence, work: Work | None = None) -> tuple[Outcome, Decision]:
        decision, files = deciding.decide(evidence), evidence.files()
        report = reporting.report(evidence, decision, files)
        if work and decision.frames:
            kind = SWAP_KINDS[evidence.record.trial.kind]
            exhibits = kind.exhibits(decision.seen or evidence, decision.frames, work, self.lab)
            report = report.model_copy(update={"exhibits": exhibits})
        return Outcome(report, files), decision

    def _entry(self, evidence: Evidence, state: str, decision: Decision | None = None) -> Entry:
        trial, run, budget = (
            evidence.record.trial,
            evidence.record.run,
            evidence.criteria.budget_usd,
        )
        old = {member.identity for member in swapped_members(trial.incumbent, trial.kind)}
        new = {member.identity for member in swapped_members(trial.candidate, trial.kind)} - old
        measured = state in (OPENED, "adopt", "reject") or any(
            not m.failure and (m.instrument in new or m.subject in new)
            for m in evidence.measurements
        )
        spent = self.lab.committed_usd
        return Entry(
            version=1,
            run=run.id,
            at=self.host.now(),
            gate=trial.gate,
            kind=trial.kind,
            trial=trial.id,
            state=state,
            change=describe(trial),
            reason=decision.ruling.reason if decision else "",
            base=run.base,
            terms=run.terms,
            sample=trial.sample,
            incumbent=sides.side(trial.incumbent, trial.kind),
            candidate=sides.side(trial.candidate, trial.kind),
            shift=decision and decision.shift,
            results=reuse.tally(evidence.measurements),
            measured=measured,
            missed=bool(decision and decision.missed),
            stopped_early=run.stopped_early,
            replays=run.replays,
            exceptions=[*map(exemptions.digest, evidence.record.standing.exceptions)],
            calls=self.lab.spend.calls,
            usd=spent,
            may_spend=max(0, (budget or 0) - run.spent_before - spent) if state == OPENED else 0,
        )


def _files(outcome: Outcome) -> Mapping[str, bytes]:
    return {**outcome.evidence, **folder.for_the_record(outcome.report)}


def _says_the_same(one: Entry, other: Entry) -> bool:
    fields = ("trial", "state", "terms", "incumbent", "candidate")
    return all(getattr(one, name) == getattr(other, name) for name in fields)


def _unrecorded(outcome: Outcome, problem: Incomplete) -> Outcome:
    """An adoption that the ledger never saw is not one. A red verdict stays red."""
    kept = "The results are kept in this clone; run again here to push them."
    report = outcome.report
    if report.verdict == "adopt":
        changes = {
            "verdict": "incomplete",
            "tone": "warning",
            "headline": "Incomplete: the rules hold, but that could not be recorded",
            "reason": problem.reason,
            "reason_is_in_table": False,
            "fix": f"{problem.fix} {kept}",
        }
        return Outcome(report.model_copy(update=changes), outcome.evidence)
    warnings = [*report.warnings, f"{problem.reason} {kept}"]
    return Outcome(report.model_copy(update={"warnings": warnings}), outcome.evidence)
