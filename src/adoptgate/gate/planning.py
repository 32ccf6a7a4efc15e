"""`plan`: the forecast for the swap at hand, or for one that is yet to be proposed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from adoptgate import digests
from adoptgate.forecast.outline import Forecast, forecast
from adoptgate.gate import deciding
from adoptgate.gate.proposal import Proposal, Swap
from adoptgate.gate.trying import Pending, Trying
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger
from adoptgate.report.model import Report
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.resolved import Lineup
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.criteria import KINDS, Kind
from adoptgate.text import code
from adoptgate.trial.change import describe


class Plan(Report):
    calls: int = 0
    """For the swap at hand. With none, nothing is called."""
    forecasts: list[Forecast] = []


def of_swap(host: Host, swap: Swap) -> Plan:
    found = Trying(host, swap, Ledger(host.repository)).survey()
    lead = describe(found.evidence.record.trial)
    if not isinstance(found, Pending):
        ruling = deciding.decide(found.evidence).ruling
        reason = f"This swap takes no calls: its verdict is already {code(ruling.verdict)}."
        return Plan(
            headline="Plan", tone="neutral", lead=lead, reason=reason, summary=[ruling.reason]
        )
    found.lab.check_prices(job.callee for job in found.work.calls)
    ahead = forecast("This swap", found.evidence, found.work, found.lab)
    plan = _plan([ahead], ahead.sentence, [])
    return plan.model_copy(update={"lead": lead, "calls": ahead.total.calls})


def of_gate(host: Host, proposal: Proposal, gate: Snapshot) -> Plan:
    forecasts = [*_for_a_like_candidate(host, proposal, gate)]
    reason = "No swap is proposed, so nothing would be called yet."
    return _plan(forecasts, reason, [ahead.sentence for ahead in forecasts])


def _plan(forecasts: Sequence[Forecast], reason: str, summary: list[str]) -> Plan:
    return Plan(
        headline="Plan",
        tone="neutral",
        reason=reason,
        summary=summary,
        warnings=[caution for ahead in forecasts for caution in ahead.cautions],
        tables=[table for ahead in forecasts for table in ahead.tables()],
        forecasts=[*forecasts],
    )


def _for_a_like_candidate(host: Host, proposal: Proposal, gate: Snapshot) -> Iterator[Forecast]:
    incumbent, offline = resolve(gate), replace(proposal, sync=False)
    for kind in KINDS:
        if gate.criteria.section(kind):
            subject, candidate = _like(incumbent, kind)
            swap = Swap(offline, gate, gate, incumbent, candidate)
            found = Trying(host, swap, Ledger(host.repository), kind).imagined()
            yield forecast(subject, found.evidence, found.work, found.lab)


def _like(lineup: Lineup, kind: Kind) -> tuple[str, Lineup]:
    """A lineup with one member that is called as the incumbent's is, but has no results yet."""
    unmeasured = {"identity": digests.short("a candidate like the incumbent")}
    if kind == "model_swap" and lineup.model:
        model = lineup.model.model_copy(update=unmeasured if lineup.model.callee else {})
        return "A swap to a model of the same price", Lineup(panel=lineup.panel, model=model)
    assert lineup.panel
    called = next((judge for judge in lineup.panel.judges if judge.callee), None)
    judges = [j.model_copy(update=unmeasured) if j is called else j for j in lineup.panel.judges]
    panel = lineup.panel.model_copy(
        update={"judges": judges, "label": f"after {lineup.panel.label}"}
    )
    subject = (
        f"Swapping {code(called.name)} for a judge of the same price" if called else "A judge swap"
    )
    return subject, Lineup(panel=panel, model=lineup.model)
