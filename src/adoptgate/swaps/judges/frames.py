"""Two panels' measurements as a frame."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from adoptgate.decide.frame import Frame, passes, values
from adoptgate.measurements import Series
from adoptgate.snapshot.resolved import Judge, Panel
from adoptgate.spec.judge_swap import JudgeSwap
from adoptgate.spec.rules import SwapSection
from adoptgate.stats.arrays import Floats
from adoptgate.swaps.kind import Frames
from adoptgate.trial.evidence import Evidence


def panels(evidence: Evidence) -> tuple[Panel, Panel]:
    trial = evidence.record.trial
    assert trial.incumbent.panel and trial.candidate.panel
    return trial.incumbent.panel, trial.candidate.panel


def series(judges: Sequence[Judge], repeat: int = 0) -> list[Series]:
    return [Series(judge.identity, repeat=repeat) for judge in judges]


def frames(evidence: Evidence, section: SwapSection) -> Frames:
    assert isinstance(section, JudgeSwap)
    line = section.pass_line

    @cache
    def scoped(name: str | None, question: str | None) -> Frame:
        before, after = (
            series([judge for judge in panel.judges if name in (None, judge.name)])
            for panel in panels(evidence)
        )
        return compare(evidence, before, after, line, question)

    return lambda rule: scoped(rule and rule.judge, rule and rule.question)


def compare(
    evidence: Evidence,
    before: Sequence[Series],
    after: Sequence[Series],
    pass_line: float | None,
    question: str | None = None,
) -> Frame:
    """An item that one judge of a panel did not score has no panel score."""
    columns: dict[str, Floats] = {}
    for side, panel in (("before", before), ("after", after)):
        scores = [scores_of(evidence, one, question) for one in panel]
        costs = [
            values(evidence.measurements.column(one), evidence.items, "cost_usd") for one in panel
        ]
        nothing = np.full(len(evidence.items), np.nan)
        columns[side] = np.mean(scores, axis=0) if panel else nothing
        columns |= {f"{side}_judge_{seat}": one for seat, one in enumerate(scores)}
        columns[f"passed_{side}"] = passes(columns[side], pass_line)
        columns[f"cost_{side}"] = np.sum(costs, axis=0) if panel else nothing
    scored = np.isfinite(columns["before"] + columns["after"])
    return Frame.of(evidence.items, evidence.record.trial.sample, columns, scored)


def scores_of(evidence: Evidence, one: Series, question: str | None = None) -> Floats:
    column = evidence.measurements.column(one)
    if question is None:
        return values(column, evidence.items, "score")
    parts = (column[item.id].parts if item.id in column else None for item in evidence.items)
    return np.array([(answers or {}).get(question) for answers in parts], dtype=np.float64)
