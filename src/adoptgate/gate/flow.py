"""Sorts a proposal into what it is: unrelated, a registration, an amendment or a swap.

Nearly every pull request is unrelated, so the code for the others is imported only when needed.
"""

from adoptgate.errors import Invalid, Place, Problem
from adoptgate.gate.proposal import Outcome, Proposal, Swap
from adoptgate.git.files import Committed
from adoptgate.host import Host
from adoptgate.report import model
from adoptgate.report.model import GateReport
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.text import code, codes
from adoptgate.trial.record import swapped_parts


def run(host: Host, proposal: Proposal) -> Outcome:
    try:
        outcome = classify(host, proposal)
        if isinstance(outcome, Swap):
            from adoptgate.gate import trying

            outcome = trying.try_swap(host, outcome)
    except Problem as problem:
        outcome = Outcome(model.of_problem(problem, proposal.gate))
    report = outcome.report.model_copy(update={"base": proposal.base, "head": proposal.head})
    return Outcome(report, outcome.evidence, outcome.touches_gate)


def classify(host: Host, proposal: Proposal) -> Outcome | Swap:
    """The outcome, unless there is a swap to try."""
    gate, repository = proposal.gate, host.repository
    base_files = Committed(repository, proposal.base)
    merged = Committed(repository, *repository.merge(proposal.base, proposal.head))
    if base_files.version(gate) is None:
        if merged.version(gate) is None:
            raise Invalid(
                f"Neither the base nor the head has {code(gate)}.",
                "Run `adoptgate init` and commit its files, or name the criteria file.",
            )
        from adoptgate.gate import registering

        return registering.register(host, proposal, Snapshot(merged, gate))
    try:
        base = Snapshot(base_files, gate)
        if not base.differs_in(merged):
            return Outcome(unchanged(gate), touches_gate=False)
        incumbent = resolve(base)
    except Invalid as broken:
        from adoptgate.gate import registering

        return registering.repair(host, proposal, merged, broken)

    if merged.version(gate) is None:
        from adoptgate.gate import registering

        return registering.remove(host, proposal, base)
    head = Snapshot(merged, gate, sharing=base)
    amended = base.differs_in(merged, base.registered_paths)
    candidate = resolve(head, base)
    if not swapped_parts(incumbent, candidate, amended=bool(amended)):
        from adoptgate.gate import registering

        return registering.amend(host, proposal, base, head)
    if amended:
        raise Invalid(
            f"The lineup changes together with {codes(amended)}.",
            "Rules and data come first: merge that change in a pull request of its own, then swap.",
            Place(amended[0]),
        )
    return Swap(proposal, base, head, incumbent, candidate)


def unchanged(gate: str) -> GateReport:
    return GateReport(
        verdict="no-swap",
        headline="No swap",
        tone="neutral",
        reason="The lineup is unchanged, so nothing was called.",
        gate=gate,
    )
