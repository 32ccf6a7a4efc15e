"""The scheduled check: is what is in service still what it was when it was admitted?"""

from collections.abc import Iterator, Sequence

from adoptgate.calibration import reporting
from adoptgate.calibration.reporting import CalibrationReport
from adoptgate.errors import Problem
from adoptgate.gate import calibrating, licensing, rechecking, service
from adoptgate.gate.licensing import Licences
from adoptgate.gate.proposal import Proposal
from adoptgate.git.files import Committed
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger
from adoptgate.report import model
from adoptgate.report.model import TONES, GateReport, Report
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.criteria import Criteria
from adoptgate.trial.record import Spend
from adoptgate.verdicts import Verdict

_WORST_FIRST: tuple[Verdict, ...] = ("reject", "invalid", "incomplete", "no-swap")


def monitor(host: Host, gate: str, commit: str, *, sync: bool = False) -> GateReport:
    """`reject` when a licence is lost or the model misses an absolute rule; else `no-swap`."""
    try:
        snapshot = Snapshot(Committed(host.repository, commit), gate)
        parts = [*_checks(host, Proposal(gate, commit, commit, sync), snapshot)]
        report = _together(parts, gate).model_copy(update={"title": snapshot.criteria.title})
    except Problem as problem:
        report = model.of_problem(problem, gate)
    return report.model_copy(update={"head": commit})


def _checks(host: Host, proposal: Proposal, gate: Snapshot) -> Iterator[GateReport]:
    """The judges come first, since the check of the model may rest on their licence."""
    criteria, lineup, commit = gate.criteria, resolve(gate), proposal.head
    if criteria.calibration:
        found = calibrating.calibrate(host, gate.path, commit, sync=proposal.sync, afresh=True)
        yield _of_the_judges(found.report, criteria)
    if lineup.model and lineup.model.callee and rechecking.absolute_part(criteria.model_swap):
        try:
            ledger = Ledger(host.repository, sync=proposal.sync)
            licences = Licences(
                ledger, gate, service.history_at(host, proposal, commit), host.now()
            )
            yield rechecking.Recheck(host, proposal, gate, lineup, ledger).report(licences)
        except Problem as problem:
            yield model.of_problem(problem, gate.path)


def _of_the_judges(report: CalibrationReport, criteria: Criteria) -> GateReport:
    verdict: Verdict = "no-swap"
    fields = {name: getattr(report, name) for name in Report.model_fields}
    held = report.licence
    if report.outcome == "invalid":
        verdict = "invalid"
    elif report.outcome == "incomplete":
        verdict = "incomplete"
    elif held and held.lost:
        verdict, fields["headline"] = "reject", reporting.lost(held)
        if held.may_gate:
            fields["reason"] = "They may still gate, but have missed a higher mark of `decisions`."
            fields["fix"] = "Mend the rubric, swap the judges, or remove that decision."
    elif report.outcome != "licensed":
        # They never held it, so nothing is lost. All is well only if nothing calls for it.
        if licensing.called_for(criteria) and not criteria.allowed("unlicensed"):
            verdict, fields["fix"] = "incomplete", f"{report.fix} {licensing.ESCAPE}"
        else:
            fields["fix"] = ""
    fields["tone"] = TONES[verdict]
    return GateReport(**fields, verdict=verdict, gate=report.gate, exceptions=report.exceptions)


def _together(parts: Sequence[GateReport], gate: str) -> GateReport:
    if not parts:
        return GateReport(
            verdict="no-swap",
            headline="Nothing to check",
            tone="neutral",
            reason="The criteria have no `calibration` section, and no absolute rule on a called "
            "model, so nothing was measured.",
            gate=gate,
        )
    worst, *others = sorted(parts, key=lambda part: _WORST_FIRST.index(part.verdict))
    joined = {
        name: [entry for part in parts for entry in getattr(part, name)]
        for name in ("rules", "tables", "exhibits")
    }
    return worst.model_copy(
        update={
            **joined,
            "tone": "good" if worst.verdict == "no-swap" else worst.tone,
            "summary": [*(part.reason for part in others), *(s for p in parts for s in p.summary)],
            "warnings": [*dict.fromkeys(w for part in parts for w in part.warnings)],
            "exceptions": [*dict.fromkeys(e for part in parts for e in part.exceptions)],
            "provenance": {name: fact for p in parts for name, fact in p.provenance.items()},
            "spend": Spend.total([part.spend for part in parts]),
        }
    )
