"""Sorts a proposal into what it is: unrelated, a change to the gate itself, or a swap.

Nearly every pull request is unrelated, so the code for the others is imported only when needed.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from adoptgate.config.snapshot import Snapshot
from adoptgate.content import Content
from adoptgate.errors import Invalid, Problem
from adoptgate.host import Host
from adoptgate.reasons import because
from adoptgate.report.model import GateReport, Report
from adoptgate.text import code
from adoptgate.trees import Committed
from adoptgate.trial.lineups import resolve
from adoptgate.trial.record import Evidence, swapped_parts
from adoptgate.trial.verdict import Verdict

Reported = TypeVar("Reported", bound=Report)


class SharedCap(NamedTuple):
    """A cap on several trials together."""

    name: str
    usd: float
    trials: Collection[str]


@dataclass(frozen=True)
class Proposal:
    """A change to be judged: a head commit, and the base that it would be merged into."""

    gate: str
    """The path of the criteria file, from the repository's root."""
    base: str
    head: str
    sync: bool = False
    """Fetch and push the ledger, and fetch any history that is needed."""
    from_fork: bool = False
    pull_request: int | None = None
    author: str | None = None
    notes: Sequence[str] = ()
    """Warnings that the trial's record keeps, so that a replay shows them too."""
    shared_cap: SharedCap | None = None
    is_practice: bool = False
    """It uses no attempt, no earlier verdict applies, and only its spending is recorded."""
    only: Collection[str] | None = None
    """In practice, the ids of the items to measure, where not all."""
    hold: Callable[[Snapshot], Problem | None] = lambda base: None
    """Why a swap may not be tried yet, such as that it is a draft."""


@dataclass(frozen=True)
class RunResult(Generic[Reported]):
    report: Reported
    files: Mapping[str, Content] = field(default_factory=dict)
    """For the report folder. Formats that are not here yet are rendered when it is written."""
    verdict: Verdict | None = None
    evidence: Evidence | None = None
    touches_gate: bool = True
    """False for a pull request that has nothing to do with the gate."""


if TYPE_CHECKING:
    from adoptgate.pipeline.swap import Swap


def run_gate(host: Host, proposal: Proposal) -> RunResult[GateReport]:
    try:
        result = classify(host, proposal)
        if not isinstance(result, RunResult):
            from adoptgate.pipeline.swap import try_swap

            result = try_swap(host, result)
    except Problem as problem:
        result = RunResult(GateReport.of_problem(problem, proposal.gate))
    report = result.report.model_copy(update={"base": proposal.base, "head": proposal.head})
    return replace(result, report=report)


def classify(host: Host, proposal: Proposal) -> "RunResult[GateReport] | Swap":
    """The result, unless there is a swap to try."""
    gate, repository = proposal.gate, host.repository
    base_files = Committed(repository, proposal.base)
    merged = Committed(repository, *repository.merge(proposal.base, proposal.head))
    with suppress(Invalid):
        base = Snapshot(base_files, gate)
        has_new_code = base.application and base.code_digest(merged) != base.code_digest(base_files)
        if not (has_new_code or base.differs_in(merged)):
            return RunResult(
                GateReport.of("no-swap", because("unchanged"), gate), touches_gate=False
            )

    from adoptgate.pipeline import amend
    from adoptgate.pipeline.swap import Swap

    if base_files.version(gate) is None:
        if merged.version(gate) is None:
            raise Invalid(
                f"Neither the base nor the head has {code(gate)}.",
                "Run `adoptgate init` and commit its files, or name the criteria file.",
            )
        return RunResult(amend.register(host, proposal, Snapshot(merged, gate)))
    try:
        base = Snapshot(base_files, gate)
        incumbent = resolve(base)
    except Invalid as broken:
        return RunResult(amend.repair(host, proposal, merged, broken))
    if merged.version(gate) is None:
        return RunResult(amend.remove(host, proposal, base))
    head = Snapshot(merged, gate, sharing=base)
    amended, candidate = base.differs_in(merged, base.registered_paths), resolve(head, base)
    if not swapped_parts(incumbent, candidate, amended=bool(amended)):
        return RunResult(amend.amend(host, proposal, base, head))
    swap = Swap(proposal, base, head, incumbent, candidate)
    return amend.with_additions(host, swap, amended) if amended else swap
