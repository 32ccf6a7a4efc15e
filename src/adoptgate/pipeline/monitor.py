"""Trials of what is in service: `calibrate` for the judges, and `monitor` for judges and model."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from adoptgate import digests
from adoptgate.config.criteria import Criteria
from adoptgate.config.snapshot import Snapshot
from adoptgate.errors import Invalid, Outcome, Place, Problem
from adoptgate.host import Host
from adoptgate.kinds.base import TrialInputs, Workload, swap_kind
from adoptgate.kinds.calibration import PanelAt, check_recorded_scores, checked_labels
from adoptgate.kinds.calibration_results import calibration_in
from adoptgate.ledger import reuse
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import Entry, LineupKey
from adoptgate.pipeline.changes import Proposal, RunResult
from adoptgate.pipeline.practice import with_sections
from adoptgate.pipeline.run import PreparedRun, run
from adoptgate.pipeline.session import Session
from adoptgate.pipeline.swap import Swap, licence_context
from adoptgate.policy.guards import LICENCE_GUARD
from adoptgate.policy.licences import (
    RERUN,
    CalibrationPlanner,
    calibration_exceptions,
    licence_status,
    needs_licence,
)
from adoptgate.policy.reading import read_state
from adoptgate.reasons import because
from adoptgate.report.calibration import CalibrationReport
from adoptgate.report.model import GateReport
from adoptgate.report.trials import combined, monitored_judges
from adoptgate.runner.executor import discard_other_models
from adoptgate.runner.jobs import calls_due
from adoptgate.trees import Committed
from adoptgate.trial.lineups import Lineup, resolve
from adoptgate.trial.measurements import Measurements
from adoptgate.trial.record import IN_SERVICE, Context, Evidence, Record, Trial
from adoptgate.trial.verdict import Decision, Verdict

_WORST_FIRST: tuple[Outcome, ...] = ("reject", "invalid", "incomplete", "no-swap")


def calibrate(
    host: Host, gate: str, commit: str, *, sync: bool = False, afresh: bool = False
) -> RunResult[CalibrationReport]:
    """Scores that are still in date are used again, unless `afresh`."""
    try:
        config = Snapshot(Committed(host.repository, commit), gate)
        if config.criteria.calibration is None:
            raise Invalid(
                "The criteria have no `calibration` section.",
                "Add one with `sample` and `labels`, run `adoptgate freeze`, and commit. "
                "`adoptgate sheet` writes a sheet to collect labels on.",
                Place(gate),
            )
        ledger = Ledger(host.repository, sync=sync)
        ledger.publish()
        return run(lambda: _prepare_calibration(host, ledger, config, commit, afresh=afresh))
    except Problem as problem:
        return RunResult(CalibrationReport.of_problem(problem, gate))


def monitor(host: Host, gate: str, commit: str, *, sync: bool = False) -> GateReport:
    """The judges go first, since the check of the model may rest on their licence."""
    parts, title = [], None
    try:
        config = Snapshot(Committed(host.repository, commit), gate)
        title, section = config.criteria.title, config.criteria.model_swap
        model = resolve(config).model
        if config.criteria.calibration:
            found = calibrate(host, gate, commit, sync=sync, afresh=True)
            decision = found.verdict and _judges_in_service(found.verdict, config.criteria)
            parts.append(monitored_judges(found.report, decision))
        if model and not model.recorded and section and section.absolute_part():
            ledger = Ledger(host.repository, sync=sync)
            parts.append(run(lambda: _prepare_check(host, ledger, config, commit)).report)
    except Problem as problem:
        parts.append(GateReport.of_problem(problem, gate))
    parts = parts or [GateReport.of("no-swap", because("nothing_to_check"), gate)]
    worst = min(parts, key=lambda part: _WORST_FIRST.index(part.verdict))
    return combined(worst, parts).model_copy(update={"title": title, "head": commit})


def _judges_in_service(verdict: Verdict, criteria: Criteria) -> Decision | None:
    """What a calibration means for the scheduled check. None where it says all that there is."""
    [status], licence = verdict.licences, verdict.calibration
    if licence is None or licence.figures is None:
        return None
    limits = licence.figures.limits
    if status.lost and verdict.outcome != "incomplete":
        reason = because("higher_mark_lost") if status.may_gate else verdict.reason
        return Decision(outcome="reject", reason=reason)
    if limits == "fail":
        return Decision(
            outcome="reject", reason=because("judges_miss_rule", trial=licence.setup.id)
        )
    if verdict.outcome != "unlicensed":
        return None
    # They never held a licence, so none is lost. That is fine only if nothing needs one.
    if needs_licence(criteria) and not criteria.allowed("unlicensed"):
        return Decision(outcome="incomplete", reason=because("licence_needed", status.obstacle))
    if limits == "undecided":
        return Decision(outcome="incomplete", reason=because("judges_rule_undecided"))
    return Decision(outcome="no-swap", reason=because("licence_not_needed", status.obstacle))


def _prepare_calibration(
    host: Host, ledger: Ledger, config: Snapshot, commit: str, *, afresh: bool
) -> PreparedRun:
    panel, now = resolve(config).panel, host.now()
    labelled = checked_labels(config, config, panel)
    assert panel
    planned = CalibrationPlanner(ledger, config, now).plan(
        labelled, PanelAt(panel.judges, config), afresh=afresh
    )
    check_recorded_scores(panel, planned)
    setup, table = planned.setup, Measurements(planned.known)
    discard_other_models(planned.jobs, table)
    state = read_state(host, ledger, config, commit)
    session = Session(host, ledger, config.path, config.criteria, setup.id)
    trial = Trial(
        id=setup.id,
        gate=config.path,
        kind="calibration",
        sample=setup.sample,
        arms={IN_SERVICE: Lineup(panel=panel)},
        scorers={judge.name: judge.identity for judge in panel.judges},
    )
    rates = session.runner.rates(job.llm for job in planned.jobs)
    began = session.begin(config, commit, commit, rates=rates, notes=labelled.warnings)
    context = Context(
        calibration=setup, exceptions=calibration_exceptions(state, config, panel.judges)
    )

    def with_status(evidence: Evidence) -> Context:
        found = None if evidence.run.halt else calibration_in(evidence)
        newest = found.licence(found.results) if found else None
        latest = replace(state, entries=ledger.of(config.path))
        status = licence_status(latest, config, panel.judges, now, newest)
        return context.model_copy(update={"licences": [status]})

    is_due = any(calls_due(planned.order, planned.jobs, table).values())
    record = Record(trial=trial, run=began, context=context)
    return PreparedRun(
        evidence=Evidence.of(config, record, labelled=planned.items, measurements=table),
        session=session,
        work=Workload(order=planned.order, items=[], jobs=planned.jobs if is_due else []),
        context=with_status,
    )


def _prepare_check(host: Host, ledger: Ledger, config: Snapshot, commit: str) -> PreparedRun:
    """The model answers its cases again, and is held to the rules that need no incumbent."""
    lineup, section = resolve(config), config.criteria.model_swap
    state = read_state(host, ledger, config, commit)
    assert lineup.model and section
    absolute = with_sections(config, model_swap=section.absolute_part())
    unchanged = Swap(Proposal(config.path, commit, commit), absolute, absolute, lineup, lineup)
    subject = unchanged.trial("model_swap")
    name, unfinished = _name_check(state.entries, subject.id, host.now())
    # Under an identity of its own, the model gets no stored answer from any earlier trial.
    arm = lineup.model_copy(update={"model": lineup.model.model_copy(update={"identity": name})})
    trial = subject.model_copy(update={"id": name, "kind": "check", "arms": {IN_SERVICE: arm}})
    inputs = TrialInputs(trial, absolute, absolute, commit, host.repository, host.env, log=host.log)
    work = swap_kind("model_swap").work(inputs)
    session = Session(host, ledger, config.path, config.criteria, name)
    record = Record(
        trial=trial.model_copy(update={"scorers": dict(work.scorers)}),
        run=session.begin(config, commit, commit),
        context=licence_context(state, config, trial, work, host.now(), [LICENCE_GUARD]),
    )
    earlier = reuse.of_run(ledger, unfinished) if unfinished else Measurements()
    return PreparedRun(
        evidence=Evidence.of(config, record, measurements=Measurements(work.resumed(earlier))),
        session=session,
        work=work,
        is_settled=bool(record.context.imposed),
        entry={"candidate": LineupKey(lineup=lineup.identity, identity=subject.id)},
    )


def _name_check(entries: Sequence[Entry], subject: str, now: datetime) -> tuple[str, Entry | None]:
    """A recent check that missed or broke off is continued, so a re-run cannot replace it."""
    past = [e for e in entries if e.kind == "check" and e.candidate.identity == subject]
    runs = [entry for entry in past if entry.trial == past[-1].trial]
    if runs and runs[-1].state != "held" and now - runs[0].at < RERUN:
        return runs[-1].trial, runs[-1]
    return digests.short(["check", subject, len(past)]), None
