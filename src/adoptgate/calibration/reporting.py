"""A calibration, worded as a report. Pure, so that `verify` can write it again."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np

from adoptgate import digests
from adoptgate.calibration import citing, measures, tables, validity
from adoptgate.calibration.disagreements import Disagreements
from adoptgate.calibration.evidence import CalibrationEvidence
from adoptgate.calibration.findings import Findings
from adoptgate.calibration.measures import Measures
from adoptgate.calibration.tables import figure
from adoptgate.errors import Place, Problem
from adoptgate.report.model import Report, Table, Tone, table
from adoptgate.snapshot.resolved import panel_identity
from adoptgate.spec.criteria import Exemption
from adoptgate.stats.arrays import defined
from adoptgate.text import code, codes, count
from adoptgate.trial.licence import Held

Outcome = Literal["licensed", "unlicensed", "lost", "invalid", "incomplete"]
EXIT_CODES: dict[Outcome, int] = {
    "licensed": 0,
    "unlicensed": 1,
    "lost": 1,
    "invalid": 2,
    "incomplete": 3,
}
_TONES: dict[int, Tone] = {0: "good", 1: "bad", 2: "bad", 3: "warning"}
_RUN_AGAIN = "Mend the cause and run again: only the missing calls are made."


class PanelMeasures(Measures):
    human_alpha: float | None = None
    """Krippendorff's alpha among the annotators."""
    human_agreement: float | None = None
    """What `min_human_agreement` is held against: kappa for two with no gaps, or else alpha."""


class JudgeMeasures(Measures):
    name: str


class CalibrationReport(Report):
    outcome: Outcome
    """`licensed` is to `gate`."""
    gate: str
    calibration: str | None = None
    head: str | None = None
    agreement: PanelMeasures = PanelMeasures()
    judges: list[JudgeMeasures] = []
    licensed: list[str] = []
    """The decisions that the panel may take today."""
    licence: Held | None = None
    exceptions: list[Exemption] = []
    place: Place | None = None
    evidence: dict[str, str] = {}
    """The SHA-256 of each file that the figures rest on."""


def of_problem(problem: Problem, gate: str) -> CalibrationReport:
    outcome: Outcome = "invalid" if problem.verdict == "invalid" else "incomplete"
    return CalibrationReport(
        outcome=outcome,
        headline=f"{outcome.capitalize()}: the judges were not calibrated",
        tone=_TONES[EXIT_CODES[outcome]],
        reason=problem.reason,
        fix=problem.fix,
        gate=gate,
        place=problem.place,
    )


def report(evidence: CalibrationEvidence, files: Mapping[str, bytes]) -> CalibrationReport:
    record, findings = evidence.record, evidence.findings
    held, people, scheme = record.held, findings.people, record.sitting.scheme
    assert held
    outcome = _outcome(evidence, held)
    measured = [(name, measures.measure(findings, js)) for name, js in tables.seats(findings.panel)]
    slice_tables, slice_warnings = tables.by_slice(findings)
    halt, size = record.run.halt, count(len(evidence.items), "labelled answer")
    annotators = count(len(people.annotators), "annotator")
    bias_tables = [
        one.model_copy(update={"note": " ".join([one.note, *tables.people_and_length(people)])})
        for one in tables.probed(findings.graded)
    ]
    return CalibrationReport(
        outcome=outcome,
        headline=_headline(outcome, held),
        tone=_TONES[EXIT_CODES[outcome]],
        reason=halt.reason if halt else _reason(held, findings),
        fix=halt.fix if halt else held.fix or _RUN_AGAIN * (outcome == "incomplete"),
        title=evidence.criteria.title,
        lead=" · ".join([f"Judges {code(record.panel.label)}", size, annotators]),
        rules=findings.results,
        summary=[*_coverage(findings), *_circumstances(evidence, held)],
        warnings=[
            *record.run.notes,
            *_origins(findings),
            *tables.drift_warnings(findings.graded),
            *slice_warnings,
        ],
        tables=[
            *_unscored(findings),
            tables.among_people(people, record.sitting.sample),
            tables.against_people(measured),
            *(
                [tables.other_measures(measured, scheme), tables.confusion(measured, scheme)]
                if any(m.items for _, m in measured)
                else []
            ),
            *bias_tables,
            *slice_tables,
            *Disagreements(findings).tables(),
            *tables.smaller_panels(findings),
        ],
        provenance={
            "Calibration": f"{code(record.sitting.id)}, run {code(record.run.id)}",
            "Criteria": f"{code(record.gate)} at {code(record.run.head[:12])}",
            "Measured": citing.record(record.sitting),
            "Tool": f"adoptgate {record.run.tool}",
            "To verify": f"`git fetch origin`, then `adoptgate verify {record.sitting.id[:7]}`",
        },
        spend=record.run.spend,
        gate=record.gate,
        calibration=record.sitting.id,
        head=record.run.head,
        agreement=PanelMeasures(
            **dict(measured[0][1]),
            human_alpha=defined(people.alpha.value),
            human_agreement=people.figures.human,
        ),
        judges=[
            JudgeMeasures(name=name, **dict(m)) for name, m in measured[-len(findings.panel) :]
        ],
        licensed=held.decisions,
        licence=held,
        exceptions=record.exceptions,
        evidence={name: digests.of_bytes(content) for name, content in files.items()},
    )


def _outcome(evidence: CalibrationEvidence, held: Held) -> Outcome:
    if halt := evidence.record.run.halt:
        return "invalid" if halt.verdict == "invalid" else "incomplete"
    if held.undecided or (not held.lost and _leaves_open(evidence.findings, held)):
        return "incomplete"
    return "licensed" if held.may_gate else "lost" if held.lost else "unlicensed"


def _leaves_open(findings: Findings, held: Held) -> bool:
    """Whether the licence is an earlier sitting's, which this one could neither renew nor end."""
    bench, section = panel_identity(held.judges), findings.section
    statuses = [validity.status(findings.licence, bench, section, one) for one in held.decisions]
    return "undecided" in statuses


def lost(held: Held) -> str:
    return f"Licence lost: the judges may no longer {codes(held.lost)}"


def _headline(outcome: Outcome, held: Held) -> str:
    licensed = f"Licensed to {codes(held.decisions)}"
    match outcome:
        case "licensed":
            return licensed
        case "lost":
            return lost(held)
        case "unlicensed":
            return f"{licensed}, but not to `gate`" if held.decisions else "No licence"
        case _:
            return f"{outcome.capitalize()}: the calibration is not finished"


def _reason(held: Held, findings: Findings) -> str:
    if not held.may_gate:
        return f"The judges may not gate: {held.why}."
    if _leaves_open(findings, held):
        return "Too much went unscored to renew the licence or to end it, so it stands as it was."
    return (
        f"The judges' kappa with people is {figure(citing.kappa_of(held))}, and `gate` needs "
        f"{findings.section.decisions[validity.GATE]:g}."
    )


def _coverage(findings: Findings) -> Iterator[str]:
    people, figures = findings.people, findings.licence.figures
    assert figures
    if seen := sum(item.seen for item in findings.items):
        yield (
            f"The rubric changed after disagreements were listed, so the judges' figures leave out "
            f"the {count(seen, 'item')} that those came from."
        )
    if tied := int(np.isnan(people.consensus).sum()):
        yield f"People were evenly split on {count(tied, 'item')}, so no judge is measured there."
    kappa = figures.kappas[panel_identity(findings.sitting.judges)]
    if unscored := int(np.isnan(findings.classes(findings.panel))[people.counted].sum()):
        yield (
            f"{count(unscored, 'item')} went unscored. A licence counts each as a disagreement, "
            f"which makes kappa {figure(kappa.worst)}."
        )


def _circumstances(evidence: CalibrationEvidence, held: Held) -> Iterator[str]:
    run, budget = evidence.record.run, evidence.criteria.budget_usd
    if held.until:
        yield f"The licence to {codes(held.decisions)} lasts until {held.until:%Y-%m-%d}."
    yield run.spend.stated(budget, run.spent_before)


def _origins(findings: Findings) -> Iterator[str]:
    if names := [judge.name for judge in findings.panel if judge.recorded]:
        yield f"The scores of {codes(names)} were recorded elsewhere, not measured by the gate."


def _unscored(findings: Findings) -> Iterator[Table]:
    names = {judge.identity: judge.name for judge in findings.panel}
    failed = Counter((names[m.instrument], m.failure) for m in findings.table if m.failure)
    rows = [[name, cause, f"{size:,}"] for (name, cause), size in sorted(failed.items())]
    if rows:
        yield table("Unscored items", ["Judge", "Cause", "Items"], rows, folded=False)
