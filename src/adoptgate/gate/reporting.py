"""A decision, worded as a report."""

from collections import Counter
from collections.abc import Iterator, Mapping

from adoptgate import digests
from adoptgate.calibration import citing
from adoptgate.gate import exemptions
from adoptgate.gate.deciding import Decision
from adoptgate.report.model import TONES, GateReport, ItemCount, Table, table
from adoptgate.text import code, count
from adoptgate.trial.evidence import Evidence
from adoptgate.trial.record import Standing, swapped_part


def report(evidence: Evidence, decision: Decision, files: Mapping[str, bytes]) -> GateReport:
    trial, run, standing = evidence.record.trial, evidence.record.run, evidence.record.standing
    ruling, story = decision.ruling, decision.story
    explained = ruling != standing.ruling and ruling.verdict in ("adopt", "reject")
    licences = citing.held_after(evidence, ruling.verdict)
    return GateReport(
        verdict=ruling.verdict,
        headline=ruling.headline or _headline(decision),
        tone=TONES[ruling.verdict],
        reason=ruling.reason,
        reason_is_in_table=explained,
        fix=ruling.fix,
        title=evidence.criteria.title,
        lead=story.lead,
        rules=[*decision.rules],
        summary=[
            *_coverage(evidence, decision),
            *story.summary,
            *citing.swap_summary(evidence, licences),
            *_circumstances(evidence),
        ],
        warnings=[
            *map(exemptions.stated, standing.exceptions),
            *_amended(standing),
            *run.notes,
            *story.warnings,
            *citing.warnings(evidence, licences),
        ],
        tables=[*story.tables, *citing.swap_tables(evidence), *_attempts(standing)],
        provenance=_provenance(evidence) | citing.provenance(licences),
        spend=run.spend,
        gate=trial.gate,
        trial=trial.id,
        kind=trial.kind,
        base=run.base,
        head=run.head,
        items=ItemCount(total=len(evidence.items), scored=decision.scored),
        exceptions=standing.exceptions,
        evidence={name: digests.of_bytes(content) for name, content in files.items()},
    )


def _headline(decision: Decision) -> str:
    statuses = [result.status for result in decision.rules if result.binding]
    rules = count(len(statuses), "rule")
    match decision.ruling.verdict:
        case "adopt":
            return f"Adopted: {len(statuses)} of {rules} met"
        case "reject":
            early = ", and the trial stopped early" if decision.stop else ""
            return f"Not adopted: {statuses.count('fail')} of {rules} missed{early}"
        case "waived":
            return "Waived: not measured"
        case "invalid":
            return "Invalid: this trial cannot tell good from bad"
        case _:
            return "Incomplete: no verdict yet"


def _coverage(evidence: Evidence, decision: Decision) -> Iterator[str]:
    total, section = len(evidence.items), evidence.criteria.section(evidence.record.trial.kind)
    if decision.stop and section and section.stop_early:
        after = decision.stop.after
        begun = Counter(
            m.series for m in evidence.measurements if not (m.repeat or citing.is_aside(m))
        )
        unasked = total - min(begun.values())
        saved = f"Stopping saved the calls for {count(unasked, 'item')} ({unasked / total:.0%}). "
        yield (
            f"Stopped after {after:,} of {total:,} items. A swap that would pass on the whole "
            f"sample is stopped at most {section.stop_early.risk * 100:g}% of the time. "
            f"{saved if unasked else ''}"
            f"Every figure here is from those {after:,} items only."
        )
    elif 0 < decision.scored < total:
        yield f"Every figure here is from the {decision.scored:,} scored items of {total:,}."


def _circumstances(evidence: Evidence) -> Iterator[str]:
    run, budget = evidence.record.run, evidence.criteria.budget_usd
    if not evidence.items:
        return
    if run.registered:
        yield f"Rules registered in {code(run.registered[:7])}, before this swap."
    else:
        yield f"Rules read from the base, {code(run.base[:7])}."
    earlier = len(evidence.record.standing.attempts)
    yield f"Attempt {earlier + 1} on this sample." if earlier else "First attempt on this sample."
    if run.replays and not run.spend.calls:
        yield "Replayed from the ledger, with no calls."
    else:
        yield run.spend.stated(budget, run.spent_before)


def _amended(standing: Standing) -> Iterator[str]:
    if standing.amendments:
        rest = len(standing.amendments) - 5
        listed = "; ".join(standing.amendments[:5]) + (f"; and {rest} more" if rest > 0 else "")
        yield f"The criteria were amended after the first attempt on this sample. {listed}."


def _attempts(standing: Standing) -> Iterator[Table]:
    rows = [
        [
            f"{attempt.at:%Y-%m-%d}",
            attempt.trial[:7],
            attempt.state,
            attempt.change.replace("`", ""),
        ]
        for attempt in standing.attempts
    ]
    if rows:
        columns = ["Date", "Trial", "Outcome", "Change"]
        yield table(f"Other attempts on this sample ({len(rows)})", columns, rows)


def _provenance(evidence: Evidence) -> dict[str, str]:
    trial, run = evidence.record.trial, evidence.record.run
    old, new = (swapped_part(side, trial.kind) for side in (trial.incumbent, trial.candidate))
    facts = {
        "Trial": f"{code(trial.id)}, run {code(run.replays or run.id)}",
        "Rules": f"{code(trial.gate)} at the base, {code(run.base[:12])}",
        "Head": code(run.head[:12]),
        "Sample": trial.sample and f"SHA-256 {code(trial.sample[:16])}",
        "Identities": f"{code(old and old.identity)} → {code(new and new.identity)}",
        "Tool": f"adoptgate {run.tool}",
        "To verify": f"`adoptgate verify {trial.id[:7]}`, in a full clone",
    }
    return {name: fact for name, fact in facts.items() if fact}
