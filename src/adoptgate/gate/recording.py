"""A trial's entries in the ledger, from its opening to its verdict."""

from collections.abc import Callable, Mapping

from adoptgate.calibration import citing
from adoptgate.errors import Incomplete
from adoptgate.gate import deciding, exemptions, reporting
from adoptgate.gate.deciding import Decision
from adoptgate.gate.proposal import Outcome
from adoptgate.ledger import entries, overlap, reuse, sides
from adoptgate.ledger.entries import OPENED, SUPERSEDED, Entry
from adoptgate.ledger.spending import Payer
from adoptgate.report import folder
from adoptgate.swaps.kind import Work
from adoptgate.swaps.kinds import swap_kind
from adoptgate.trial.change import describe
from adoptgate.trial.evidence import Evidence
from adoptgate.trial.record import swapped_members


class Recorder:
    """A write that depends on what other runs have done lands only if that is still so."""

    def __init__(self, payer: Payer) -> None:
        self._payer, self._ledger = payer, payer.ledger
        self._seen = self._states()

    def settle(
        self, evidence: Evidence, work: Work | None = None, source: Entry | None = None
    ) -> Outcome | None:
        """A verdict that took no call. It is recorded only if it is news, as after an amendment."""
        outcome, decision = self._conclude(evidence, work)
        entry = self._entry(evidence, decision.ruling.verdict, decision)
        if source:
            changed = {
                "adopt": not _says_the_same(entry, source),
                "reject": source.state != "reject",
            }
            is_news = changed.get(entry.state, False)
        else:
            repeated = any(_says_the_same(entry, earlier) for earlier in self._ledger.entries)
            is_news = entry.state == "waived" and not repeated
        return outcome if not is_news or self._write(entry, _files(evidence, outcome)) else None

    def open(self, evidence: Evidence) -> bool:
        return self._write(self._entry(evidence, OPENED), _files(evidence))

    def checkpoint(self, evidence: Evidence) -> None:
        self._payer.checkpoint(self._entry(evidence, OPENED), _files(evidence))

    def close(
        self, gather: Callable[[], Evidence], work: Work, resumes: Entry | None
    ) -> Outcome | None:
        """None if another run's verdict landed first. That one is then the trial's."""
        while True:
            self._seen, evidence = self._states(), gather()
            outcome, decision = self._conclude(evidence, work)
            entry = self._entry(evidence, decision.ruling.verdict, decision)
            overtaken = entries.verdicts(self._ledger.entries).get(entry.trial) != resumes
            try:
                if overtaken:
                    if work.costs_anything:
                        self._ledger.write(self._entry(evidence, SUPERSEDED), _files(evidence))
                    return None
                if self._write(entry, _files(evidence, outcome)):
                    return outcome
            except Incomplete as problem:
                if overtaken or not work.costs_anything:
                    raise
                files = _files(evidence, outcome)
                return _unrecorded(outcome, self._payer.keep_locally(entry, files, problem))

    def _write(self, entry: Entry, files: Mapping[str, bytes]) -> bool:
        return self._ledger.write(entry, files, unless=lambda: self._states() != self._seen)

    def _states(self) -> set[tuple[str, str]]:
        return {(entry.run, entry.state) for entry in self._ledger.of(self._payer.gate)}

    def _conclude(self, evidence: Evidence, work: Work | None = None) -> tuple[Outcome, Decision]:
        decision = deciding.decide(evidence)
        citing.stamp_trial(evidence, decision.ruling.verdict)
        files = evidence.files()
        report = reporting.report(evidence, decision, files)
        if work and decision.frames:
            kind = swap_kind(evidence.record.trial.kind)
            exhibits = kind.exhibits(
                decision.seen or evidence, decision.frames, work, self._payer.lab
            )
            report = report.model_copy(update={"exhibits": exhibits})
        return Outcome(report, files), decision

    def _entry(self, evidence: Evidence, state: str, decision: Decision | None = None) -> Entry:
        trial, run = evidence.record.trial, evidence.record.run
        old = {member.identity for member in swapped_members(trial.incumbent, trial.kind)}
        new = {member.identity for member in swapped_members(trial.candidate, trial.kind)} - old
        measured = state in (OPENED, "adopt", "reject") or any(
            not m.failure and (m.instrument in new or m.subject in new)
            for m in evidence.measurements
        )
        return self._payer.entry(
            state,
            kind=trial.kind,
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
            licence=citing.licence_of(evidence, state),
        )


def _files(evidence: Evidence, outcome: Outcome | None = None) -> Mapping[str, bytes]:
    files = (
        {**outcome.evidence, **folder.for_the_record(outcome.report)}
        if outcome
        else evidence.files()
    )
    return files | {overlap.KEYS: overlap.keys(evidence.items)}


def _says_the_same(one: Entry, other: Entry) -> bool:
    fields = ("trial", "state", "terms", "incumbent", "candidate")
    return all(getattr(one, name) == getattr(other, name) for name in fields)


def _unrecorded(outcome: Outcome, problem: Incomplete) -> Outcome:
    """An adoption that the ledger never saw is not one. A red verdict stays red."""
    report = outcome.report
    if report.verdict == "adopt":
        changes = {
            "verdict": "incomplete",
            "tone": "warning",
            "headline": "Incomplete: the rules hold, but that could not be recorded",
            "reason": problem.reason,
            "reason_is_in_table": False,
            "fix": problem.fix,
        }
        return Outcome(report.model_copy(update=changes), outcome.evidence)
    warnings = [*report.warnings, str(problem)]
    return Outcome(report.model_copy(update={"warnings": warnings}), outcome.evidence)
