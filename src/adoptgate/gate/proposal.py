"""What the gate is asked, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from adoptgate.errors import Problem
from adoptgate.report.model import GateReport
from adoptgate.snapshot.resolved import Lineup
from adoptgate.snapshot.snapshot import Snapshot


@dataclass(frozen=True)
class Proposal:
    gate: str
    """The path of the criteria file, from the repository's root."""
    base: str
    head: str
    sync: bool = False
    """Fetch and push the ledger, and fetch any history that is needed."""
    from_fork: bool = False
    notes: Sequence[str] = ()
    """Warnings that the trial's record keeps, so that a replay shows them too."""
    ceilings: Mapping[str, float] = field(default_factory=dict)
    """Caps on this run besides the criteria's, by the names to give them in a message."""
    hold: Callable[[Snapshot], Problem | None] = lambda base: None
    """Why a swap may not be tried yet, such as that it is a draft."""


@dataclass(frozen=True)
class Swap:
    """A proposal that changes what is in service, and nothing else."""

    proposal: Proposal
    base: Snapshot
    head: Snapshot
    incumbent: Lineup
    candidate: Lineup


@dataclass(frozen=True)
class Outcome:
    report: GateReport
    evidence: Mapping[str, bytes] = field(default_factory=dict)
    touches_gate: bool = True
    """False for a pull request that has nothing to do with the gate."""
