"""`release`: was the lineup at this commit ever admitted?"""

from collections.abc import Sequence

from adoptgate.errors import Incomplete, Problem
from adoptgate.gate import licensing, service
from adoptgate.gate.proposal import Proposal
from adoptgate.gate.service import Spell
from adoptgate.git.files import Committed
from adoptgate.host import Host
from adoptgate.ledger import entries
from adoptgate.ledger.branch import BRANCH, Ledger
from adoptgate.ledger.entries import Entry
from adoptgate.report import model
from adoptgate.report.model import GateReport
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.text import code


def release(host: Host, gate: str, commit: str, *, sync: bool = False) -> GateReport:
    try:
        report = _release(host, Proposal(gate, commit, commit, sync))
    except Problem as problem:
        report = model.of_problem(problem, gate)
    return report.model_copy(update={"head": commit})


def _release(host: Host, proposal: Proposal) -> GateReport:
    gate, commit = proposal.gate, proposal.head
    snapshot = Snapshot(Committed(host.repository, commit), gate)
    resolve(snapshot)
    ledger = Ledger(host.repository, sync=proposal.sync)
    ours = ledger.of(gate)
    past = service.history_at(host, proposal, commit)
    spells = service.spells(past, ours)
    if admitted := spells[-1].admitted:
        cleared = GateReport(
            verdict=admitted.verdict,
            headline="Cleared for release",
            tone="good",
            reason=f"The lineup at {code(commit[:7])} may be released: {admitted.reason}.",
            title=snapshot.criteria.title,
            gate=gate,
        )
        licences = licensing.Licences(ledger, snapshot, past, host.now())
        return licensing.clear_for_release(cleared, licences, snapshot)
    if not past.whole:
        raise Incomplete(
            "This shallow clone hides how the lineup came into service.",
            f"Run `git fetch --unshallow origin` and `git fetch origin {BRANCH}`, then try again.",
        )
    return GateReport(
        verdict="reject",
        headline="Not cleared for release: this lineup was never adopted",
        tone="bad",
        reason=f"The lineup came into service in {code(spells[-1].states[0].since[:7])}, "
        f"{_why_not(spells[-1], ours)}.",
        fix=_remedy(spells, commit, has_ledger=bool(ours)),
        title=snapshot.criteria.title,
        gate=gate,
    )


def _why_not(spell: Spell, ledger: Sequence[Entry]) -> str:
    for entry in reversed(entries.verdicts(ledger).values()):
        if entry.candidate.lineup in spell.identities:
            trial = code(entry.trial[:7])
            if entry.state == "reject":
                return f"although trial {trial} rejected it"
            return (
                f"but trial {trial} adopted it against a lineup that was itself never adopted, "
                "or under rules that were never merged"
            )
    return "and no trial adopted it"


def _remedy(spells: Sequence[Spell], commit: str, *, has_ledger: bool) -> str:
    last = next(spell for spell in reversed(spells) if spell.admitted).states[-1].until[:12]
    fetch = "" if has_ledger else "If this clone lacks the ledger, run `git fetch origin` first. "
    return (
        f"{fetch}Try it against the last adopted lineup with "
        f"`adoptgate run --base {last} --head {commit[:12]} --push`. Or open a pull request that "
        f"puts the lineup back as it was at {code(last)}, which is waived, and swap again."
    )
