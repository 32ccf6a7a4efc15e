"""`plan`: the calls that a trial needs, what they would cost, and what its sample can resolve."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from adoptgate import digests
from adoptgate.config.criteria import KINDS, JudgeSwap, Kind, ModelSwap, SwapSection, line_in
from adoptgate.config.endpoints import known_total
from adoptgate.config.fields import Strict
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide.dimensions import parts_of
from adoptgate.decide.frame import Frame
from adoptgate.decide.metrics import METRICS
from adoptgate.host import Host
from adoptgate.kinds.base import Workload, swap_kind
from adoptgate.kinds.dimensions import scope
from adoptgate.kinds.grading import grading_jobs
from adoptgate.kinds.judge_swap import JudgeWorkload, panels
from adoptgate.kinds.model_frames import model_frames
from adoptgate.kinds.model_series import MOST_ROUNDS
from adoptgate.ledger import formats
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import Entry, verdicts
from adoptgate.pipeline.bills import Bill, bills_by_model
from adoptgate.pipeline.changes import Proposal
from adoptgate.pipeline.decide import decide
from adoptgate.pipeline.forecast import (
    Outlook,
    Prospects,
    prospects,
    simulate_judges,
    simulate_model,
    too_fine,
    unforeseen,
)
from adoptgate.pipeline.pilot import Noise, noise_in, noise_on_record, run_pilot
from adoptgate.pipeline.run import PreparedRun
from adoptgate.pipeline.swap import Swap, SwapPreparation
from adoptgate.report.changes import describe
from adoptgate.report.model import Report, Table, spend_sentence, table
from adoptgate.report.panels import against_itself, panels_in
from adoptgate.report.trials import trial_report
from adoptgate.text import code, count, dollars
from adoptgate.trial.items import StoredItem
from adoptgate.trial.lineups import Lineup, graders_of, resolve
from adoptgate.trial.measurements import Measurements
from adoptgate.trial.record import Evidence, Trial

UNLIKELY = 0.5


class Forecast(Strict):
    kind: Kind
    subject: str
    """The swap that this is for."""
    items: int
    total: Bill
    by_model: dict[str, Bill]
    budget_usd: float | None
    """What is left of it."""
    stops_early: bool
    has_rounds: bool
    own_runs: str = ""
    """What the team's own code does, where it takes the place of calls."""
    rules: list[Outlook]
    chance: float | None
    """That a candidate as good as the incumbent passes all the rules that can be forecast."""
    smallest_harm: float | None
    """The least fall in score, or share of cases broken, that is rejected nine times in ten."""
    basis: str
    """Where the noise was measured."""
    cautions: list[str]

    @property
    def sentence(self) -> str:
        total, budget = self.total, self.budget_usd
        if not total.calls:
            return self.own_runs or f"{self.subject} takes no calls."
        cost = "at an unknown cost"
        if total.likely_usd is not None:
            cost = f"likely {dollars(total.likely_usd)} and at worst {dollars(total.worst_usd)}"
        against = "" if budget is None else f", against a budget of {dollars(budget)}"
        sooner = " A rejection can come much sooner." if self.stops_early else ""
        if total.economy_usd != total.standard_usd:
            sooner += (
                f" It is {dollars(total.economy_usd)} with `economy`, where the provider offers "
                f"that, and {dollars(total.standard_usd)} without."
            )
        if self.has_rounds:
            sooner += f" That is one round. A miss that may be noise gets up to {MOST_ROUNDS}."
        if total.if_escalated:
            sooner += f" That counts {total.if_escalated:,} that only an escalation would make."
        most = "up to " if total.if_escalated else ""
        takes = f"{self.subject} takes {most}{count(total.calls, 'call')}"
        return f"{takes}, {cost}{against}.{sooner} {self.own_runs}".strip()

    @property
    def prospects(self) -> str:
        if self.chance is None:
            return f"No chance of passing is given. {self.basis}"
        left_out = [outlook.title for outlook in self.rules if outlook.chance is None]
        which = f"the rules, leaving out {', '.join(left_out)}," if left_out else "all the rules"
        caught = "No harm that was tried"
        if harm := self.smallest_harm:
            caught = f"A fall of {harm:.3f} in every score"
            if self.kind == "model_swap":
                caught = f"Breaking {count(round(harm * self.items), 'case')} ({harm:.1%})"
        return (
            f"A candidate as good as the incumbent passes {which} {_percent(self.chance)} of the "
            f"time. {caught} is rejected nine times in ten. {self.basis}"
        )

    def tables(self) -> Iterator[Table]:
        if self.chance is None:
            rows = [_row(outlook)[:2] for outlook in self.rules]
            title = f"Rules for a {self.kind.replace('_', ' ')}"
            yield table(title, ["Rule", "Limit"], rows, folded=False)
        else:
            yield table(
                f"What {count(self.items, 'item')} can resolve in a {self.kind.replace('_', ' ')}",
                ["Rule", "Limit", "Expected", "95% interval", "Chance to pass", "Items to settle"],
                [*map(_row, self.rules)],
                "Simulated for a candidate as good as the incumbent. A rule is settled when its "
                "interval clears the limit nine times in ten. An empty row cannot be forecast.",
                folded=False,
            )
        if len(self.by_model) > 1:
            rows = [
                [use, f"{bill.calls:,}", dollars(bill.likely_usd), dollars(bill.worst_usd)]
                for use, bill in self.by_model.items()
            ]
            yield table("Calls", ["Model", "Calls", "Likely", "At worst"], rows, folded=False)


def forecast(subject: str, prepared: PreparedRun, pilot: Evidence | None) -> Forecast:
    evidence, work, runner = prepared.evidence, prepared.work, prepared.session.runner
    assert work
    kind, budget = evidence.trial.swap_kind, evidence.criteria.budget_usd
    section = evidence.criteria.section(kind)
    assert section
    bills = bills_by_model(work, evidence, runner)
    total = sum(bills.values(), Bill())
    left = budget and max(0.0, budget - runner.account.spent_before)
    frame = swap_kind(kind).frames(evidence, section)(None) if evidence.items else None
    each_side = Bill()
    if isinstance(section, JudgeSwap):
        ahead, basis = _judge_prospects(evidence, section, pilot)
    else:
        noise = (
            noise_in(pilot, 0, "the pilot")
            if pilot
            else noise_on_record(prepared.session.ledger, evidence.trial)
        )
        frame, ahead, basis = _model_prospects(frame, evidence.items, section, noise)
        measured = noise.evidence if noise else _last_trial(prepared.session.ledger, evidence.trial)
        if measured and section.program:
            each_side = _bill_of_own_code(measured, len(evidence.items))
    cautions = [*too_fine(section.rules, frame)] if frame else []
    if ahead.chance is not None and ahead.chance < UNLIKELY:
        cautions.append("Even a candidate as good as the incumbent would probably be rejected.")
    if left is not None and (total.likely_usd or 0) + (each_side.likely_usd or 0) > left:
        cautions.insert(0, "The likely cost is over the budget. Raise `budget_usd` first.")
    if pilot:
        basis += f" The pilot: {spend_sentence(pilot.run.spend, budget)}"
    return Forecast(
        kind=kind,
        subject=subject,
        items=len(frame) if frame else len(evidence.items),
        total=total,
        by_model=bills,
        budget_usd=left,
        stops_early=section.stop_early is not None,
        own_runs=_own_runs(section, len(evidence.items), each_side),
        has_rounds=work.has_rounds,
        rules=ahead.outlooks,
        chance=ahead.chance,
        smallest_harm=ahead.smallest_harm,
        basis=basis,
        cautions=cautions,
    )


_UNMEASURED = "The incumbent's noise has not been measured: run `adoptgate plan --pilot 50`."


def _judge_prospects(
    evidence: Evidence, section: JudgeSwap, pilot: Evidence | None
) -> tuple[Prospects, str]:
    """Those of the dimension in which an equal candidate is least likely to pass."""
    serving, found = panels(evidence)[0].judges, []
    unknown, retested = Prospects([*map(unforeseen, section.rules)]), 0
    if not any(grader.llm for grader in graders_of(serving)):
        return unknown, "Recorded judges cannot grade again, so their noise is unknown."
    table = Measurements(evidence.measurements, pilot.measurements if pilot else ())
    evidence = replace(evidence, measurements=table)
    whole = swap_kind("judge_swap").frames(evidence, section)(None) if evidence.items else None
    for name, part in parts_of(whole).items() if whole else ():
        judges, line = panels_in(evidence, name)[0].judges, line_in(section.pass_line, name)
        again = against_itself(evidence, judges, line)
        if retested := int(again.scored.sum()):
            own = [
                r if name in scope(r, serving) else r.model_copy(update={"advisory": True})
                for r in section.rules
            ]
            found.append(
                prospects(own, part, simulate_judges(part, again.take(again.scored), line))
            )
    basis = f"The noise is that of the incumbent's retest on {count(retested, 'item')}."
    worst = min(found, key=lambda one: one.chance or 0, default=unknown)
    return worst, basis if found else _UNMEASURED


def _model_prospects(
    frame: Frame | None, cases: Sequence[StoredItem], section: ModelSwap, noise: Noise | None
) -> tuple[Frame | None, Prospects, str]:
    if noise is None:
        return frame, Prospects([*map(unforeseen, section.rules)]), _UNMEASURED
    measured = noise.evidence
    if frame is None:  # a suite's tests are known only from a run
        frame = model_frames(measured, section)(None)
        passed = noise.passed[:, frame["row"].astype(int)]
    else:
        place = {item.id: index for index, item in enumerate(cases)}
        passed = np.full((len(noise.passed), len(frame)), np.nan)
        passed[:, [place[item.id] for item in measured.items]] = noise.passed
    seen = count(int(np.isfinite(passed).all(axis=0).sum()), "case")
    basis = f"The noise is that of {len(passed)} rounds of {seen} in {noise.source}."
    return frame, prospects(section.rules, frame, simulate_model(frame, passed, section)), basis


def _last_trial(ledger: Ledger, trial: Trial) -> Evidence | None:
    decided = verdicts(entry for entry in ledger.of(trial.gate) if entry.kind == trial.kind)
    last = next((entry for entry in reversed(decided.values()) if not entry.stopped_early), None)
    return formats.read_evidence(partial(ledger.find, last)) if last else None


def _bill_of_own_code(measured: Evidence, cases: int) -> Bill:
    """For a round of the dearer side, from what the meter saw, perhaps on fewer cases."""
    scale = cases / len(measured.items) if cases and measured.items else 1
    seen = [
        (sum(filter(None, column.field("calls"))), known_total(column.field("cost_usd")))
        for column in measured.measurements.columns.values()
    ]
    calls, usd = max(seen, key=lambda one: (one[1] or 0, one[0]), default=(0, None))
    return Bill(calls=round(calls * scale), likely_usd=usd and usd * scale) if calls else Bill()


def _own_runs(section: SwapSection, size: int, measured: Bill) -> str:
    if not isinstance(section, ModelSwap) or not (section.suite or section.command):
        return ""
    each_side = count((section.repeats or 1) * (1 if section.suite else size), "time")
    what = "suite" if section.suite else "command"
    cost = "The meter counts its calls against the budget."
    if measured.calls:
        took = f"{count(measured.calls, 'call')} and {dollars(measured.likely_usd)}"
        cost = f"By the last measurement, one side's round takes {took}."
    if not section.meter:
        cost = "The budget cannot see or cap what it spends."
    return (
        f"Your {what} runs {each_side} for each side{' in a round' * (not section.repeats)}. {cost}"
    )


def _percent(chance: float) -> str:
    """A few hundred simulations cannot show a certainty."""
    return "over 99%" if chance > 0.99 else f"{chance:.0%}"


def _row(outlook: Outlook) -> list[str]:
    show, known = METRICS[outlook.metric].show, [outlook.title.replace("`", ""), outlook.limit]
    if outlook.value is None or outlook.chance is None:
        return [*known, "", "", "", ""]
    interval = " to ".join(map(show, outlook.interval or ()))
    size = f"{outlook.size:,}" if outlook.size else "never" if outlook.interval else ""
    return [*known, show(outlook.value), interval, _percent(outlook.chance), size]


class Plan(Report):
    calls: int = 0
    """For the swap at hand. With none, nothing is called."""
    forecasts: list[Forecast] = []


def plan_swap(host: Host, swap: Swap, pilot: int | None = None) -> Plan:
    prepared = SwapPreparation(host, swap, Ledger(host.repository)).prepare()
    evidence, runner = prepared.evidence, prepared.session.runner
    lead = describe(evidence.trial)
    if prepared.is_settled or prepared.work is None:
        verdict = decide(evidence, prepared.stored)
        reason = f"This swap takes no calls: its verdict is already {code(verdict.outcome)}."
        why = trial_report(evidence, verdict).reason
        return Plan(headline="Plan", tone="neutral", lead=lead, reason=reason, summary=[why])
    runner.check_prices(job.llm for job in prepared.work.calls)
    kind, base = evidence.trial.swap_kind, swap.proposal.base
    measured = run_pilot(host, swap.base, base, kind, pilot) if pilot else None
    ahead = forecast("This swap", prepared, measured)
    plan = _plan([ahead], ahead.sentence, [ahead.prospects])
    return plan.model_copy(update={"lead": lead, "calls": ahead.total.calls})


def plan_gate(host: Host, proposal: Proposal, gate: Snapshot, pilot: int | None = None) -> Plan:
    forecasts = [*_for_a_like_candidate(host, proposal, gate, pilot)]
    reason = "No swap is proposed, so this is for a candidate like the incumbent."
    return _plan(forecasts, reason, [f"{ahead.sentence} {ahead.prospects}" for ahead in forecasts])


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


def _for_a_like_candidate(
    host: Host, proposal: Proposal, gate: Snapshot, pilot: int | None
) -> Iterator[Forecast]:
    incumbent, offline = resolve(gate), replace(proposal, sync=False)
    for kind in KINDS:
        if gate.criteria.section(kind):
            subject, candidate = _like(incumbent, kind)
            swap = Swap(offline, gate, gate, incumbent, candidate)
            preparation = SwapPreparation(host, swap, Ledger(host.repository), kind)
            found = preparation.prepare_without_guards()
            assert found.work
            measured = run_pilot(host, gate, proposal.head, kind, pilot) if pilot else None
            ahead = forecast(subject, found, measured)
            gaps = _ungraded(found.evidence, found.work, preparation.state.entries)
            yield ahead.model_copy(update={"cautions": [*ahead.cautions, *gaps]})


def _ungraded(evidence: Evidence, work: Workload, entries: Sequence[Entry]) -> Iterator[str]:
    """Warns where a judge in service has grades on record, but not for all of today's sample."""
    if not (isinstance(work, JudgeWorkload) and work.judges):
        return
    table, serving = evidence.measurements, panels(evidence)[0].judges
    for job in grading_jobs(serving):
        graded = table.column(job.series)
        left = sum(
            item.id not in graded and bool(job.is_due(item.id, table)) for item in work.order
        )
        key = f"{job.series.instrument}/"
        elsewhere = any(key in e.results and e.sample != evidence.trial.sample for e in entries)
        if left and (elsewhere or any(m.origin == "baseline" for m in graded.values())):
            yield (
                f"The incumbent {code(job.llm.use)} has not graded {left:,} of the sample's "
                f"{count(len(work.order), 'item')}. Once it is retired, no swap can be measured "
                "on those: swap it before then, or register its scores as a `baseline`."
            )


def _like(lineup: Lineup, kind: Kind) -> tuple[str, Lineup]:
    """A lineup with one member that is called as the incumbent's is, but has no results yet."""
    unmeasured = {"identity": digests.short("a candidate like the incumbent")}
    if kind == "model_swap" and lineup.model:
        model = lineup.model.model_copy(update=unmeasured if lineup.model.llm else {})
        return "A swap to a model of the same price", Lineup(panel=lineup.panel, model=model)
    assert lineup.panel
    called = next((judge for judge in lineup.panel.judges if judge.llm), None)
    if called and called.grader_identity:
        unmeasured["grader_identity"] = digests.short("its grader")
    judges = [j.model_copy(update=unmeasured) if j is called else j for j in lineup.panel.judges]
    panel = lineup.panel.model_copy(
        update={"judges": judges, "label": f"after {lineup.panel.label}"}
    )
    subject = (
        f"Swapping {code(called.name)} for a judge of the same price" if called else "A judge swap"
    )
    return subject, Lineup(panel=panel, model=lineup.model)
