"""`release`: may the lineup at this commit ship?"""

from collections.abc import Sequence
from dataclasses import replace

from adoptgate import DEFAULT_CRITERIA
from adoptgate.config.snapshot import Snapshot
from adoptgate.errors import Incomplete, Problem
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import Entry, verdicts
from adoptgate.policy.guards import judges_have_no_licence
from adoptgate.policy.licences import calibration_exceptions, licence_status, needs_licence
from adoptgate.policy.reading import read_state
from adoptgate.policy.state import GateState
from adoptgate.reasons import Reason, because
from adoptgate.report.agreement import licence_provenance, licence_summary
from adoptgate.report.model import GateReport
from adoptgate.trees import Committed
from adoptgate.trial.lineups import resolve


def release(host: Host, gate: str, commit: str, *, sync: bool = False) -> GateReport:
    try:
        config = Snapshot(Committed(host.repository, commit), gate)
        report = _release(host, config, commit, Ledger(host.repository, sync=sync))
        return report.model_copy(update={"head": commit, "title": config.criteria.title})
    except Problem as problem:
        return GateReport.of_problem(problem, gate).model_copy(update={"head": commit})


def last_admitted(host: Host, gate: str, commit: str) -> str | None:
    """The last commit before this one, on its line, with a lineup that may be released."""
    config = Snapshot(Committed(host.repository, commit), gate)
    deployments = read_state(host, Ledger(host.repository), config, commit).deployments
    return next((one.revisions[-1].until for one in reversed(deployments) if one.is_admitted), None)


def rejected_by_a_former_gate(config: Snapshot, entries: Sequence[Entry]) -> Reason | None:
    """A gate that is added again, or moved to a new path, must not leave its rejections behind."""
    gates, lineup = {config.path, *former_gates(config, entries)}, resolve(config).identity
    standing = verdicts(entry for entry in entries if entry.gate in gates).values()
    last = [entry for entry in standing if entry.candidate.lineup == lineup][-1:]
    if last and last[0].state == "reject":
        return because("registers_rejected_lineup", trial=last[0].trial)
    return None


def former_gates(config: Snapshot, entries: Sequence[Entry]) -> list[str]:
    known = {DEFAULT_CRITERIA, *(entry.gate for entry in entries)}
    return sorted(path for path in known if config.files.version(path) is None)


def _release(host: Host, config: Snapshot, commit: str, ledger: Ledger) -> GateReport:
    gate, panel = config.path, resolve(config).panel
    config.check_frozen()
    state = read_state(host, ledger, config, commit)
    current = state.deployments[-1]
    if not current.is_admitted:
        return GateReport.of("reject", _why_not(state, commit), gate)
    elsewhere = [e for e in ledger.entries if e.gate != gate or state.predates_history(e)]
    is_only_registered = current.admission.outcome == "no-swap"
    if is_only_registered and (reason := rejected_by_a_former_gate(config, elsewhere)):
        return GateReport.of("reject", reason, gate)
    licences, exceptions = [], []
    if panel and needs_licence(config.criteria):
        licences = [licence_status(state, config, panel.judges, host.now())]
        for reason in judges_have_no_licence(replace(state, licences=licences)):
            if not (exceptions := config.criteria.allowed("unlicensed")[:1]):
                return GateReport.of("reject", because("release_without_licence", reason), gate)
        exceptions += calibration_exceptions(state, config, panel.judges)
    return GateReport.of(
        current.admission.outcome,
        because("cleared", current.admission.reason, commit=commit),
        gate,
        tone="good",
        exceptions=exceptions,
        summary=[*licence_summary(licences)],
        provenance=licence_provenance(licences),
    )


def _why_not(state: GateState, commit: str) -> Reason:
    if not state.history.whole:
        raise Incomplete(
            "This clone is shallow, so it cannot show where the lineup came from.",
            "Run it again with `--fetch`, which gets the history and the ledger.",
        )
    current = state.deployments[-1]
    admitted = [one.revisions[-1] for one in state.deployments if one.is_admitted]
    lines = (*state.history.default_branches, state.history.registration)
    elsewhere = [r for line in lines for r in line if state.admission(r.lineup).outcome != "reject"]
    base = [revision.until for revision in admitted or elsewhere][-1:] or ["COMMIT"]
    cause = current.admission.reason
    cause = replace(cause, facts={**cause.facts, "base": base[0], "head": commit})
    return because("never_adopted", cause, since=current.revisions[0].since)
