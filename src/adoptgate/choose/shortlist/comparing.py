"""Puts each candidate through the gate, one after another, under one budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from adoptgate.choose.shortlist.entrants import Entrant, enter
from adoptgate.errors import Invalid, Problem
from adoptgate.gate import trying
from adoptgate.gate.proposal import Outcome, Proposal
from adoptgate.git.files import Committed
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger
from adoptgate.measure.engine import interruption
from adoptgate.report import model
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.rules import SwapSection
from adoptgate.text import code, log_safe, suggest

_SHARED_BUDGET = "the shortlist's shared `budget_usd`"


@dataclass(frozen=True)
class Shortlist:
    base: Snapshot
    section: SwapSection
    entrants: list[Entrant]
    outcomes: list[Outcome]
    deciding_rule: int
    """The index of the rule that orders the candidates who meet them all."""


def compare(host: Host, proposal: Proposal, paths: Sequence[Path], by: str | None) -> Shortlist:
    base = Snapshot(Committed(host.repository, proposal.base), proposal.gate)
    if len(paths) > 1:
        note = (
            f"This candidate was one of {len(paths)} that were compared on this sample. The best "
            "of several tends to look better than it is: confirm it on items that it has not seen."
        )
        proposal = replace(proposal, notes=[note])
    ledger = Ledger(host.repository, sync=proposal.sync)
    entrants = enter(host, proposal, base, ledger, paths)
    kind = entrants[0].trial.kind
    if (section := base.criteria.section(kind)) is None:
        raise Invalid(f"The base has no {code(kind)} rules to compare by.", "Register them first.")
    deciding_rule = _deciding_rule(section, by)
    return Shortlist(base, section, entrants, [*_try_each(host, base, entrants)], deciding_rule)


def _deciding_rule(section: SwapSection, by: str | None) -> int:
    metrics = [rule.metric for rule in section.rules]
    if by and by not in metrics:
        raise Invalid(f"No rule is on {code(by)}.", suggest(by, dict.fromkeys(metrics)))
    if (wanted := by or "cost_change") in metrics:
        return metrics.index(wanted)
    return next(index for index, rule in enumerate(section.rules) if not rule.advisory)


def _try_each(host: Host, base: Snapshot, entrants: Sequence[Entrant]) -> Iterator[Outcome]:
    trials, budget = {entrant.trial.id for entrant in entrants}, base.criteria.budget_usd
    for number, entrant in enumerate(entrants, 1):
        print(log_safe(f"Candidate {number} of {len(entrants)}: {entrant.file}"), file=host.log)
        # Read from the ledger, so that running the command again does not renew the budget.
        spent = sum(entry.usd for entry in Ledger(host.repository).entries if entry.trial in trials)
        ceilings = {} if budget is None else {_SHARED_BUDGET: max(0.0, budget - spent)}
        proposal = replace(entrant.swap.proposal, ceilings=ceilings)
        try:
            outcome = trying.try_swap(host, replace(entrant.swap, proposal=proposal))
        except Problem as problem:
            outcome = Outcome(model.of_problem(problem, base.path))
        if outcome.report.reason == interruption().reason:
            raise interruption()
        yield outcome
