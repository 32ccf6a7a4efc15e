"""`release`: was the lineup at this commit ever admitted?"""

from collections.abc import Sequence

from adoptgate.errors import Incomplete, Problem
from adoptgate.gate import licensing, moving, service
from adoptgate.gate.proposal import Proposal
from adoptgate.gate.service import Spell
from adoptgate.git.files import Committed
from adoptgate.host import Host
from adoptgate.ledger import entries
from adoptgate.ledger.branch import Ledger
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
    lineup = resolve(snapshot)
    snapshot.check_frozen()
    ledger = Ledger(host.repository, sync=proposal.sync)
    ours = ledger.of(gate)
    past = service.history_at(host, proposal, commit)
    spells = service.spells(past, ours)
    admitted = spells[-1].admitted
    is_only_registered = admitted and admitted.verdict == "no-swap"
    elsewhere = [entry for entry in ledger.entries if entry.gate != gate]
    if is_only_registered and (stands := moving.rejection(snapshot, lineup, elsewhere)):
        return _refusal(snapshot, stands.reason, stands.fix)
    if admitted:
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
            "Run it again with `--fetch`, which gets the history and the ledger.",
        )
    since = code(spells[-1].states[0].since[:7])
    reason = f"The lineup came into service in {since}, {_why_not(spells[-1], ours)}."
    return _refusal(snapshot, reason, _remedy(spells, commit, ours))


def _refusal(gate: Snapshot, reason: str, fix: str) -> GateReport:
    return GateReport(
        verdict="reject",
        headline="Not cleared for release: this lineup was never adopted",
        tone="bad",
        reason=reason,
        fix=fix,
        title=gate.criteria.title,
        gate=gate.path,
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


def _remedy(spells: Sequence[Spell], commit: str, ledger: Sequence[Entry]) -> str:
    last = next(spell for spell in reversed(spells) if spell.admitted)
    base = last.states[-1].until[:12]
    was_tried = any(
        entry.incumbent.lineup in last.identities
        and entry.candidate.lineup in spells[-1].identities
        for entry in entries.verdicts(ledger).values()
        if entry.state == "reject"
    )
    restore = f"a pull request that puts the lineup back as it was at {code(base)}, which is waived"
    if was_tried:
        return f"Open {restore}."
    fetch = "" if ledger else "This clone has no ledger, so first run this again with `--fetch`. "
    return (
        f"{fetch}Try it against the last adopted lineup with "
        f"`adoptgate run --base {base} --head {commit[:12]} --push`. Or open {restore}, and swap "
        "again."
    )
