"""The plots and the quoted disagreements, for the HTML report of a calibration."""

import math
from collections.abc import Sequence

import numpy as np

from adoptgate.calibration.disagreements import Disagreements
from adoptgate.calibration.findings import Findings
from adoptgate.calibration.measures import Measures
from adoptgate.calibration.reporting import CalibrationReport
from adoptgate.calibration.tables import PANEL, figure
from adoptgate.measure.lab import Lab
from adoptgate.report.model import Bar, Bars, Exhibit, Scatter
from adoptgate.spec.samples import Item


def exhibits(
    findings: Findings, report: CalibrationReport, items: Sequence[Item], lab: Lab
) -> list[Exhibit]:
    marks, scheme = findings.section.decisions, findings.sitting.scheme
    bars = [_bar(judge.name, judge) for judge in report.judges]
    panel = [_bar(PANEL, report.agreement)] if len(bars) > 1 else []
    note = "The dashed lines are the marks: " + ", ".join(f"{d} {k:g}" for d, k in marks.items())
    found: list[Exhibit] = [
        Bars("Kappa with people", [*panel, *bars], f"{note}.", (*marks.values(),))
    ]
    if scheme.kind == "scores":
        scores = findings.graded.scores(findings.panel)
        shown = findings.people.counted & np.isfinite(scores)
        people, judges = findings.people.means[shown].tolist(), scores[shown].tolist()
        found.append(
            Scatter("People against judges", "People", "Judges", people, judges, scheme.pass_line)
        )
    listing = Disagreements(findings).listing(items, lab)
    return [*found, listing] if listing.rows else found


def _bar(name: str, measures: Measures) -> Bar:
    value = math.nan if measures.kappa is None else measures.kappa
    return Bar(name, value, figure(measures.kappa), measures.intervals.get("kappa"))
