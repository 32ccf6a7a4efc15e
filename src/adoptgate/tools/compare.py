"""`compare`: several candidates through the real gate, under one budget, in one report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from adoptgate.config.criteria import SwapSection
from adoptgate.config.snapshot import Snapshot
from adoptgate.errors import Invalid, Place, Problem
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger
from adoptgate.pipeline.changes import Proposal, RunResult, SharedCap
from adoptgate.pipeline.practice import in_practice, untried_warnings, without_evidence
from adoptgate.pipeline.swap import Swap, SwapPreparation, try_swap
from adoptgate.policy.state import GateState
from adoptgate.report.model import (
    GateReport,
)
from adoptgate.runner.engine import interruption
from adoptgate.text import code, count, log_safe, suggest
from adoptgate.tools.files import naming_the_file, with_lineup
from adoptgate.trees import Committed
from adoptgate.trial.lineups import resolve
from adoptgate.trial.record import Trial, swapped_parts


@dataclass(frozen=True)
class ShortlistEntry:
    file: Path
    swap: Swap
    trial: Trial


def prepare_shortlist(
    host: Host, proposal: Proposal, base: Snapshot, ledger: Ledger, paths: Sequence[Path]
) -> list[ShortlistEntry]:
    incumbent = resolve(base)
    shortlisted: list[ShortlistEntry] = []
    new: list[tuple[Trial, GateState]] = []
    for path in paths:
        with naming_the_file(path, base):
            head = with_lineup(base, path, host.repository)
            swap = Swap(proposal, base, head, incumbent, resolve(head, base))
            if not (kinds := swapped_parts(incumbent, swap.candidate)):
                raise Invalid("This is the lineup in service.", "Leave it off the shortlist.")
            if base.dev_sample(kinds[0]):
                swap = in_practice(swap)
            listed = ShortlistEntry(path, swap, swap.trial())
            preparation = SwapPreparation(host, swap, ledger)
            found = preparation.prepare()
            _check_among(listed, shortlisted)
            if found.work and not found.is_settled:
                found.work.check(found.evidence.measurements, found.session.runner)
                tried = [prior.entry.trial for prior in preparation.state.attempts]
                if not (swap.proposal.is_practice or listed.trial.id in tried):
                    new.append((listed.trial, preparation.state))
        shortlisted.append(listed)
    if new:
        _check_attempts(*new[0], len(new))
    return shortlisted


def _check_among(listed: ShortlistEntry, others: Sequence[ShortlistEntry]) -> None:
    for other in others:
        if other.trial.id == listed.trial.id:
            raise Invalid(f"This is the same candidate as {code(other.file)}.", "Keep one of them.")
        if other.trial.kind != listed.trial.kind:
            raise Invalid(
                f"This is a {code(listed.trial.kind)}, and {code(other.file)} is not.",
                "Compare judges and models in two shortlists.",
            )


def _check_attempts(trial: Trial, state: GateState, wanted: int) -> None:
    """Refuses, before any call, a shortlist whose rejections could lock out its last entry."""
    most = state.attempts_allowed(trial)
    if wanted > (left := most - len(state.attempts_used)):
        raise Invalid(
            f"The shortlist has {count(wanted, 'new candidate')}, and `max_attempts` leaves "
            f"{max(0, left)} of {count(int(most), 'rejection')} on this sample.",
            "Shorten it, or first register a `dev_sample`, where comparing uses no attempt.",
            Place(trial.gate),
        )


_SHARED_BUDGET = "the shortlist's shared `budget_usd`"


@dataclass(frozen=True)
class Shortlist:
    base: Snapshot
    section: SwapSection
    """With only the rules that were tried."""
    shortlisted: list[ShortlistEntry]
    outcomes: list[RunResult[GateReport]]
    deciding_rule: int
    """The index of the rule that orders the candidates who meet them all."""

    @property
    def is_practice(self) -> bool:
        """It is on the `dev_sample`."""
        return self.shortlisted[0].swap.proposal.is_practice

    @property
    def is_of_judges(self) -> bool:
        return self.shortlisted[0].trial.kind == "judge_swap"

    @property
    def untried(self) -> list[str]:
        """A warning, if some rules were left out."""
        return untried_warnings(self.base) if self.is_practice and self.is_of_judges else []


def compare(host: Host, proposal: Proposal, paths: Sequence[Path], by: str | None) -> Shortlist:
    base = Snapshot(Committed(host.repository, proposal.base), proposal.gate)
    if len(paths) > 1:
        note = (
            f"This candidate was one of {len(paths)} that were compared on this sample. The best "
            "of several tends to look better than it is: confirm it on items that it has not seen."
        )
        proposal = replace(proposal, notes=[note])
    ledger = Ledger(host.repository, sync=proposal.sync)
    shortlisted = prepare_shortlist(host, proposal, base, ledger, paths)
    kind = shortlisted[0].trial.swap_kind
    if (section := shortlisted[0].swap.base.criteria.section(kind)) is None:
        raise Invalid(f"The base has no {code(kind)} rules to compare by.", "Register them first.")
    deciding_rule = _deciding_rule(section, by)
    return Shortlist(
        base, section, shortlisted, [*_try_each(host, base, shortlisted)], deciding_rule
    )


def _deciding_rule(section: SwapSection, by: str | None) -> int:
    metrics = [rule.metric for rule in section.rules]
    if by and by not in metrics:
        cause = f"No rule is on {code(by)}, among those that `compare` tries."
        raise Invalid(cause, suggest(by, dict.fromkeys(metrics)))
    if (wanted := by or "cost_change") in metrics:
        return metrics.index(wanted)
    return next(index for index, rule in enumerate(section.rules) if not rule.advisory)


def _try_each(
    host: Host, base: Snapshot, shortlisted: Sequence[ShortlistEntry]
) -> Iterator[RunResult[GateReport]]:
    trials, budget = {listed.trial.id for listed in shortlisted}, base.criteria.budget_usd
    cap = None if budget is None else SharedCap(_SHARED_BUDGET, budget, trials)
    for number, listed in enumerate(shortlisted, 1):
        print(log_safe(f"Candidate {number} of {len(shortlisted)}: {listed.file}"), file=host.log)
        swap = replace(listed.swap, proposal=replace(listed.swap.proposal, shared_cap=cap))
        try:
            result = try_swap(host, swap)
            result = without_evidence(result) if swap.proposal.is_practice else result
        except Problem as problem:
            result = RunResult(GateReport.of_problem(problem, base.path))
        if result.report.reason_code == "interrupted":
            raise interruption()
        yield result
