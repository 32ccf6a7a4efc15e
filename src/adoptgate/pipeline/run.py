"""The one way that any trial runs: open, measure, decide, report and record."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from adoptgate.config.criteria import KINDS
from adoptgate.decide.rules import is_seen_to_miss
from adoptgate.errors import Incomplete, Problem
from adoptgate.kinds.base import Workload, swap_kind
from adoptgate.ledger import reuse
from adoptgate.ledger.entries import OPENED, SUPERSEDED, Entry, LineupKey, State, verdicts
from adoptgate.ledger.reuse import KEYS, item_keys
from adoptgate.pipeline.changes import RunResult
from adoptgate.pipeline.decide import EarlyStopping, decide, needs_another_round, too_many_missing
from adoptgate.pipeline.session import Checkpoint, Session
from adoptgate.policy.state import exception_digest
from adoptgate.reasons import because
from adoptgate.report import folder
from adoptgate.report.changes import describe
from adoptgate.report.model import Report
from adoptgate.report.trials import trial_report
from adoptgate.runner.batcher import BatchPending
from adoptgate.runner.jobs import comparison_instrument
from adoptgate.runner.runner import Runner
from adoptgate.trial.licences import Licence
from adoptgate.trial.record import VERDICT, Context, Evidence, Halt, swapped_members
from adoptgate.trial.verdict import Decision, Verdict


@dataclass(frozen=True, kw_only=True)
class PreparedRun:
    evidence: Evidence
    """With every measurement that is already known."""
    session: Session
    work: Workload | None = None
    is_settled: bool = False
    """Nothing is to be measured: a guard has decided, or this is a replay."""
    replays: Entry | None = None
    """The run with the trial's verdict so far. If this run measures, it is going on from there."""
    stored: Verdict | None = None
    """That verdict, if the rules are still the same."""
    context: Callable[[Evidence], Context] = lambda evidence: evidence.context
    """Reads the context again at the end, since other trials may have ended meanwhile."""
    advise: Callable[[Problem], str] = lambda problem: problem.fix
    """The fix to give for an error that halts the run."""
    report: Callable[[Evidence, Verdict, Workload | None, Runner], Report] = trial_report
    entry: Mapping[str, Any] = field(default_factory=dict)
    """More fields for the run's line in the ledger."""


def run(prepare: Callable[[], PreparedRun]) -> RunResult[Any]:
    """`prepare` is called again whenever another run gets to the ledger first."""
    while True:
        prepared = prepare()
        with prepared.session:
            if result := _Run(prepared).result():
                return result


class _Run:
    def __init__(self, prepared: PreparedRun) -> None:
        self._prepared, self._session, self._work = prepared, prepared.session, prepared.work
        self._evidence = prepared.evidence

    def result(self) -> RunResult[Any] | None:
        work, session = self._work, self._session
        if work is None or self._prepared.is_settled:
            return self._record(was_measured=False)
        try:
            work.check(self._evidence.measurements, session.runner)
            if work.costs_anything and not session.open(lambda: self._checkpoint(OPENED)):
                return None
        except Incomplete as problem:
            self._halt(problem)
            return self._conclude(self._prepared.context(self._so_far()))
        with closing(work):
            self._measure(work)
        return self._record(was_measured=True)

    def _measure(self, work: Workload) -> None:
        """The sample, then the candidate's calibration, then the optional jobs."""
        runner, table, section = (
            self._session.runner,
            self._evidence.measurements,
            self._evidence.section,
        )
        stopping = None
        if (
            self._evidence.trial.kind in KINDS
            and section
            and section.stop_early
            and not self._evidence.context.imposed
        ):
            may_stop = work.can_stop_early and not self._prepared.replays
            stopping = EarlyStopping(self._evidence, section) if may_stop else None
        halt = self._measure_round(work, stopping)
        if stopping and stopping.stop:
            self._evidence = self._evidence.with_run(stopped_early=True)
        while not halt and needs_another_round(self._so_far()):
            self._evidence = self._evidence.at_round(self._evidence.round + 1)
            halt = self._measure_round(work, None)
        is_whole = not (halt or self._evidence.run.stopped_early)
        if is_whole and work.new_cases:
            self._measure_new_cases(work)
        if is_whole and (work.calibration or work.optional_jobs) and self._can_reach_a_verdict():
            if work.calibration:
                halt = runner.measure(work.calibration.order, work.calibration.jobs, table)
            if not halt and (skipped := self._measure_optional(work)):
                if isinstance(skipped, BatchPending):  # it is paid for, so it is collected
                    halt = skipped
                else:
                    self._note(f"The retest was skipped or cut short. {skipped.reason}")
        if halt:
            self._halt(halt)

    def _measure_round(self, work: Workload, stopping: EarlyStopping | None) -> Problem | None:
        table, runner = self._evidence.measurements, self._session.runner
        work.begin_round(self._evidence)
        halt = work.measure(table, runner, stopping.start_limit if stopping else None)
        is_first = halt and not self._evidence.run.stored_rounds
        if halt and is_first and (stored := work.stored_rounds(halt, table)):
            self._evidence = self._evidence.with_run(stored_rounds=stored)
            return self._measure_round(work, None)
        return halt

    def _measure_new_cases(self, work: Workload) -> None:
        """They decide nothing, so trouble with them is only noted."""
        try:
            found = work.measure_new_cases(self._so_far(), self._session.runner)
            self._evidence = self._evidence.with_run(new_cases=found)
        except Problem as problem:
            self._note(f"The new cases were not all run. {problem.reason}")

    def _note(self, note: str) -> None:
        self._evidence = self._evidence.with_run(notes=[*self._evidence.run.notes, note])

    def _can_reach_a_verdict(self) -> bool:
        evidence, section = self._so_far(), self._evidence.section
        assert section
        frames = swap_kind(evidence.trial.swap_kind).frames(evidence, section)
        return not too_many_missing(frames(None), section)

    def _measure_optional(self, work: Workload) -> Problem | None:
        runner, table = self._session.runner, self._evidence.measurements
        try:
            runner.check(work.order, work.optional_jobs, table)
            return runner.measure(work.order, work.optional_jobs, table)
        except Problem as problem:
            return problem

    def _halt(self, problem: Problem) -> None:
        halt = Halt.of(problem).model_copy(update={"fix": self._prepared.advise(problem)})
        self._evidence = self._evidence.with_run(halt=halt)

    def _record(self, *, was_measured: bool) -> RunResult[Any] | None:
        """None if another run's verdict landed first. That one is then the trial's."""
        prepared, session = self._prepared, self._session
        was_open, result = session.is_open, None

        def conclude() -> tuple[State, Checkpoint] | None:
            nonlocal result
            result, trial = None, self._evidence.trial
            others = [e for e in session.ledger.entries if e.run != session.run_id]
            if verdicts(others).get(trial.id) != prepared.replays and was_measured:
                return (SUPERSEDED, self._checkpoint(SUPERSEDED)) if was_open else None
            if session.is_stale() and not was_measured:
                return None
            result = self._conclude(prepared.context(self._so_far()) if was_measured else None)
            assert result.verdict
            state = result.verdict.outcome
            fields, files = self._checkpoint(state, result)
            if was_open or self._is_news(state, fields, was_measured=was_measured):
                return state, (fields, files)
            return None

        try:
            session.close(conclude)
        except Incomplete as problem:
            if not (was_open and result):
                raise
            return self._unrecorded(result, problem)
        return result

    def _is_news(self, state: State, fields: Mapping[str, Any], *, was_measured: bool) -> bool:
        """Whether a run that made no call says anything that the ledger does not."""
        trial, source = self._evidence.trial, self._prepared.replays
        said = {"state": state} | {
            name: fields[name] for name in fields.keys() & {"config_hash", "incumbent", "candidate"}
        }
        runs = [e for e in self._session.ledger.of(trial.gate) if e.trial == trial.id]

        def repeats(entry: Entry) -> bool:
            return all(getattr(entry, name) == value for name, value in said.items())

        if self._session.is_practice:
            return False
        if was_measured:
            return not (runs and repeats(runs[-1]) and runs[-1].licence == fields["licence"])
        if source:
            return not repeats(source) if state == "adopt" else state == "reject" != source.state
        return state == "waived" and not any(map(repeats, runs))

    def _unrecorded(self, result: RunResult[Any], problem: Incomplete) -> RunResult[Any]:
        """A red verdict stays red. A green one does not count until the ledger has it."""
        run, context = self._evidence.run, self._prepared.context(self._so_far())
        kept = f"{problem} The results are kept in this clone; run again here to push them."
        if self._session.is_practice:
            return result
        if self._evidence.trial.kind in ("calibration", "check") and not result.report.fails:
            raise Incomplete(problem.reason, kept.removeprefix(problem.reason).strip())
        if result.verdict and result.verdict.outcome == "adopt":
            imposed = Decision(outcome="incomplete", reason=because("not_recorded"))
            context = context.model_copy(update={"imposed": imposed})
        # This clone's ledger has the run as it ended, so the report is of a replay of that.
        changes = {"id": f"{run.id}-unrecorded", "replays": run.id, "notes": [*run.notes, kept]}
        self._evidence = self._evidence.with_run(**changes)
        return self._conclude(context)

    def _so_far(self) -> Evidence:
        evidence = self._evidence.with_run(**self._session.spending())
        return replace(evidence, items=self._work.items) if self._work else evidence

    def _conclude(self, context: Context | None) -> RunResult[Any]:
        evidence = self._so_far().with_context(context or self._evidence.context)
        verdict = decide(evidence, self._prepared.stored)
        report = self._prepared.report(evidence, verdict, self._work, self._session.runner)
        files = evidence.files(_licence_ids(evidence, verdict))
        files[VERDICT] = verdict.model_dump_json(indent=2).encode() + b"\n"
        report = report.model_copy(update={"evidence": folder.digests_of(files)})
        self._evidence = evidence
        return RunResult(report, folder.render(report, files), verdict, evidence)

    def _checkpoint(self, state: State, result: RunResult[Any] | None = None) -> Checkpoint:
        """The run's fields and files for the ledger. Without a `result`, it has no verdict yet."""
        evidence, verdict = self._so_far(), result.verdict if result else None
        trial, run, setup = evidence.trial, evidence.run, evidence.context.calibration
        files = folder.for_the_ledger(result.files) if result else evidence.files({})
        fields = {
            "kind": trial.kind,
            "change": describe(trial),
            "reason": result.report.reason if result else "",
            "base": run.base,
            "config_hash": run.config_hash,
            "sample": trial.sample,
            "exceptions": [*map(exception_digest, evidence.context.exceptions)],
            "licence": verdict.calibration if verdict else setup and Licence(setup=setup),
            **self._prepared.entry,
        }
        if trial.kind in KINDS:
            fields |= _swap_fields(evidence, state, verdict)
            files[KEYS] = item_keys(evidence.items)
        return fields, files


def _swap_fields(evidence: Evidence, state: State, verdict: Verdict | None) -> dict[str, Any]:
    trial, kind = evidence.trial, evidence.trial.swap_kind
    old, new = ({m.identity for m in swapped_members(side, kind)} for side in trial.arms.values())
    if kind == "judge_swap" and trial.candidate.panel:  # their grades are their graders'
        new = {j.grader.identity for j in trial.candidate.panel.judges if j.identity not in old}
        old = set()
    with_results = evidence.measurements.series_with_results
    return {
        "incumbent": LineupKey.of(trial.incumbent, kind),
        "candidate": LineupKey.of(trial.candidate, kind),
        "shift": verdict and verdict.shift,
        "results": reuse.tally(evidence.measurements),
        "measured": state in (OPENED, "adopt", "reject")
        or any({series.instrument, series.subject} & (new - old) for series in with_results),
        "missed": bool(verdict and state != "waived" and any(map(is_seen_to_miss, verdict.rules))),
        "code": trial.code,
        "rounds": verdict.rounds if verdict else 1,
        "is_steady": bool(verdict and verdict.is_steady),
        "stopped_early": evidence.run.stopped_early,
        "replays": evidence.run.replays,
    }


def _licence_ids(evidence: Evidence, verdict: Verdict) -> dict[str, str]:
    """The licence that each judge holds, by the `instrument` of its grades and comparisons."""
    ids = {
        judge: status.licence.setup.id
        for status in verdict.licences
        if status.licence and status.decisions
        for judge in status.judges
    }
    panel, section = evidence.trial.candidate.panel, evidence.criteria.model_swap
    for judge in panel.judges if panel else ():
        if judge.identity in ids:
            ids |= {step.grader.identity: ids[judge.identity] for step in judge.chain}
            ids[comparison_instrument(judge, section.pairwise if section else None)] = ids[
                judge.identity
            ]
    return ids
