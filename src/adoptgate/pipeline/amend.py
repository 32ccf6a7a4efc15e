"""Changes to the gate itself: a registration, an amendment, a repair or a removal."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from adoptgate import digests
from adoptgate.config.criteria import Exemption, Lock
from adoptgate.config.endpoints import Price, public_url
from adoptgate.config.snapshot import Snapshot, lock_path
from adoptgate.errors import Incomplete, Invalid, Place
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger, Write
from adoptgate.ledger.entries import Entry, LineupKey
from adoptgate.pipeline.changes import Proposal
from adoptgate.pipeline.freeze import check_ties, validate_gate
from adoptgate.pipeline.plan import plan_gate
from adoptgate.pipeline.release import former_gates, rejected_by_a_former_gate
from adoptgate.pipeline.swap import Swap
from adoptgate.policy.guards import reuses_a_label
from adoptgate.policy.reading import fetch_history, read_history, read_state
from adoptgate.policy.state import GateState, Revision, move_exception
from adoptgate.providers.messages import LLMConfig
from adoptgate.providers.prices import Pricing
from adoptgate.reasons import because, explain
from adoptgate.report import folder
from adoptgate.report.changes import (
    Amendment,
    amendments_between,
    tally_amendments,
    with_row_counts,
)
from adoptgate.report.model import GateReport, table
from adoptgate.text import code, codes
from adoptgate.trees import Committed
from adoptgate.trial.lineups import resolve
from adoptgate.trial.record import Trial, swapped_parts


def register(host: Host, proposal: Proposal, head: Snapshot) -> GateReport:
    warnings, lineup = validate_gate(host, head), resolve(head)
    ledger, state = _state(host, proposal, head)
    for last in state.history.line[-1:]:
        check_ties(head, _config_at(host, proposal, last))
    is_first = not (state.history.line or state.history.registration)
    if state.admission(lineup).outcome == "reject":
        _check_no_gate_vanishes(host, proposal, head, ledger)
        if reason := rejected_by_a_former_gate(head, ledger.entries):
            return GateReport.of("reject", reason, proposal.gate)
        if not is_first:
            warnings.append(" ".join(explain(because("registers_unadopted_lineup"))).strip())
    plan = plan_gate(host, proposal, head)
    report = GateReport.of(
        "no-swap",
        because("registration"),
        proposal.gate,
        title=head.criteria.title,
        summary=plan.summary,
        warnings=[*warnings, *plan.warnings],
        tables=plan.tables,
    )
    if is_first and state.history.whole and proposal.sync and not proposal.from_fork:
        # A rebase merge lands each commit, so history alone cannot say which lineup was meant.
        _note(host, proposal, report, "registration", LineupKey(lineup=lineup.identity))
    return report


def amend(host: Host, proposal: Proposal, base: Snapshot, head: Snapshot) -> GateReport:
    warnings, old_lock = validate_gate(host, head), Lock(version=1)
    with suppress(Invalid):  # this change may be repairing it
        old_lock = base.lock
    if proposal.sync and head.lock.baseline_judges != old_lock.baseline_judges:
        fetch_history(host.repository, proposal.base)  # earlier locks have ties too
    check_ties(head, base)
    _check_label(host, proposal, base, head)
    exceptions = [*_check_moves(host, proposal, base, head)]
    changes = amendments_between(base.criteria, old_lock, head.criteria, head.lock)
    changes = [with_row_counts(change, base, head) for change in changes]
    scripts = sorted(set(base.differs_in(head.files, base.rule_files)))
    changes += [Amendment(path, "as it was", "edited", "changed") for path in scripts]
    if not changes:
        return GateReport.of("no-swap", because("same_meaning"), proposal.gate, warnings=warnings)
    plan = plan_gate(host, proposal, head)
    columns = ["What", "Before", "After", "Direction"]
    return GateReport.of(
        "no-swap",
        because("amendment", changes=len(changes), tally=tally_amendments(changes)),
        proposal.gate,
        title=head.criteria.title,
        warnings=[*warnings, *plan.warnings],
        exceptions=exceptions,
        tables=[
            table("Changes", columns, [[*change] for change in changes], folded=False),
            *(forecast.model_copy(update={"folded": True}) for forecast in plan.tables),
        ],
    )


def with_additions(host: Host, swap: Swap, amended: Sequence[str]) -> Swap:
    """A model swap may bring new cases, changed tests and a price for a model that has none."""
    base, head, section = swap.base, swap.head, swap.base.criteria.model_swap
    old, new = swap.incumbent.model, swap.candidate.model
    allowed, prices = set[str](), dict[str, Price]()
    if section and old and new and not (old.recorded or new.recorded) and old != new:
        prices = {use: p for use, p in head.criteria.prices.items() if not _has_price(base, use)}
        priced = base.criteria.model_copy(update={"prices": base.criteria.prices | prices})
        allowed |= {base.path} if head.criteria == priced else set()
        allowed |= {*map(base.locate, section.suite.tests if section.suite else ())}
        if section.sample and base.path in allowed and _only_adds_cases(base, head):
            allowed |= {base.locate(section.sample.path), lock_path(base.path)}
    if others := [path for path in amended if path not in allowed]:
        raise Invalid(
            f"This swap comes together with a change to {codes(others)}.",
            "Merge that change first, in a pull request of its own. A model swap may bring only "
            "new cases, changed tests, and a price for a model that has none.",
            Place(others[0]),
        )
    validate_gate(host, head)
    note = f"This swap also changes {codes(amended)}. The verdict uses the base branch's version."
    proposal = replace(swap.proposal, notes=[*swap.proposal.notes, note])
    return replace(swap, proposal=proposal, prices=prices)


def _has_price(gate: Snapshot, use: str) -> bool:
    name, _, model = use.partition("/")
    if use in gate.criteria.prices or (endpoint := gate.criteria.endpoints.get(name)) is None:
        return True
    llm = LLMConfig(endpoint=name, api=endpoint.api, model=model)
    return Pricing(llm, endpoint, None).rates is not None


def _only_adds_cases(base: Snapshot, head: Snapshot) -> bool:
    key = "model_swap.sample"
    if head.lock != base.lock.model_copy(
        update={"data": base.lock.data | {key: head.lock.data.get(key)}}
    ):
        return False
    before, after = (
        {item.digest for item in side.sample("model_swap").items} for side in (base, head)
    )
    return before <= after


def repair(host: Host, proposal: Proposal, merged: Committed, broken: Invalid) -> GateReport:
    """The base's files are broken, as after a direct push. A change may mend them, and no more."""
    if proposal.sync:
        fetch_history(host.repository, proposal.base)
    line = read_history(host.repository, proposal.gate, proposal.base).line
    last = _config_at(host, proposal, line[-1]) if line else None
    if merged.version(proposal.gate) is None:
        if last is None:
            raise broken
        return remove(host, proposal, last)
    head = Snapshot(merged, proposal.gate)
    if last:
        if not swapped_parts(line[-1].lineup, resolve(head, last)):
            return amend(host, proposal, last, head)
        fix = f"Repair the base first, with the lineup as it was in {code(line[-1].until[:7])}."
    else:
        changed = set(head.differs_in(Committed(host.repository, proposal.base)))
        registered = set(head.registered_paths)
        if changed <= registered or changed.isdisjoint(registered):
            return register(host, proposal, head)
        fix = "Repair the base first, in a pull request that leaves the lineup alone."
    raise Invalid(f"The base's gate is broken. {broken.reason}", f"{broken.fix} {fix}")


def remove(host: Host, proposal: Proposal, base: Snapshot) -> GateReport:
    if not (allowed := base.criteria.allowed("removal")):
        raise Invalid(
            "This change removes the gate.",
            "First merge `{allow: removal, reason: ...}` under `exceptions` in the criteria.",
            Place(proposal.gate),
        )
    report = GateReport.of("waived", because("removal"), proposal.gate, exceptions=allowed)
    _note(host, proposal, report, "removal", LineupKey())
    return report


def _check_no_gate_vanishes(host: Host, proposal: Proposal, head: Snapshot, ledger: Ledger) -> None:
    base = Committed(host.repository, proposal.base)
    for path in filter(base.version, former_gates(head, ledger.entries)):
        with suppress(Invalid):
            if Snapshot(base, path).criteria.allowed("removal"):
                continue
        raise Invalid(
            f"This change removes the gate {code(path)}, whose verdicts would not follow it.",
            "First merge `{allow: removal, reason: ...}` under `exceptions` in that file.",
            Place(head.path),
        )


def _check_label(host: Host, proposal: Proposal, base: Snapshot, head: Snapshot) -> None:
    old, new = resolve(base), resolve(head, base)
    if old.panel and new.panel and old.panel.label != new.panel.label:
        arms = {"incumbent": old, "candidate": new}
        trial = Trial(id="", gate=proposal.gate, kind="judge_swap", sample="", arms=arms)
        for reason in reuses_a_label(_state(host, proposal, base)[1], trial):
            raise Invalid.because(reason, head.lineup_document.place("judges", "label"))


def _check_moves(
    host: Host, proposal: Proposal, base: Snapshot, head: Snapshot
) -> Iterator[Exemption]:
    """An endpoint in service moves only by exception. Yields those that this change relies on."""
    for name in sorted(resolve(base).endpoints):
        was, now = base.criteria.endpoints[name], head.criteria.endpoints.get(name)
        if now and (now.api, now.url) == (was.api, public_url(was.url)):
            continue
        past = [revision.criteria for revision in _state(host, proposal, base)[1].history.line]
        if not (exception := move_exception(base.criteria, name, past, [(was.api, was.url)])):
            line = f"{{allow: moved, endpoint: {name}, reason: ...}}"
            raise Invalid(
                f"The endpoint {code(name)} is in service, and another model may answer at its "
                "new address.",
                f"If it is the same model, first merge {code(line)} under `exceptions`. If not, "
                "add it as a new endpoint and propose a swap.",
                head.criteria_document.place("endpoints", name, "url"),
            )
        yield exception


def _state(host: Host, proposal: Proposal, config: Snapshot) -> tuple[Ledger, GateState]:
    try:
        ledger = Ledger(host.repository, sync=proposal.sync)
    except Incomplete:
        if read_history(host.repository, proposal.gate, proposal.base).line:
            raise
        ledger = Ledger(host.repository)  # a first registration can do without the remote one
    return ledger, read_state(host, ledger, config, proposal.base)


def _config_at(host: Host, proposal: Proposal, revision: Revision) -> Snapshot:
    return Snapshot(Committed(host.repository, revision.until), proposal.gate)


def _note(
    host: Host,
    proposal: Proposal,
    report: GateReport,
    kind: Literal["registration", "removal"],
    candidate: LineupKey,
) -> None:
    """Records the event if it can. These verdicts need no write access."""
    entry = Entry(
        version=2,
        run=host.new_run_id(),
        at=host.now(),
        gate=proposal.gate,
        kind=kind,
        trial=digests.short([proposal.gate, kind]),
        state=report.verdict,
        change=f"The gate's {kind}",
        base=proposal.base,
        candidate=candidate,
    )
    with suppress(Incomplete):
        ledger = Ledger(host.repository, sync=proposal.sync)
        if [(e.kind, e.candidate) for e in ledger.of(proposal.gate)[-1:]] != [(kind, candidate)]:
            ledger.write(lambda: Write([entry], folder.for_the_ledger(folder.render(report))))
