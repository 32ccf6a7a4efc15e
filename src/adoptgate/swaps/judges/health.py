"""What the report of a judge swap says about each panel in itself."""

import math
from collections.abc import Iterator

import numpy as np

from adoptgate.decide.frame import Frame
from adoptgate.decide.metrics.panel import judge_scores
from adoptgate.panels import agreement, wording
from adoptgate.panels.health import Health, length_bias
from adoptgate.report.model import Table
from adoptgate.snapshot import vendors
from adoptgate.snapshot.resolved import Panel
from adoptgate.stats.arrays import Floats
from adoptgate.swaps.judges.frames import panels
from adoptgate.trial.evidence import Evidence

_FEWEST_ITEMS = 10
_NOTABLE_RISE_IN_LENGTH_BIAS = 0.2


def tell(evidence: Evidence, frame: Frame) -> tuple[list[Table], list[str]]:
    """Both panels get a table. Only the candidate is warned about: it is what would change."""
    scored = frame.take(frame.scored)
    if len(scored) < _FEWEST_ITEMS:
        return [], []
    lengths = np.array([item.length for item in evidence.items], dtype=np.float64)[frame.scored]
    old, new = panels(evidence)
    tables: list[Table] = []
    warnings: list[str] = []
    scorers: list[tuple[str, Floats]] = []
    for role, side, panel in (("candidate", "after", new), ("incumbent", "before", old)):
        scorers.append((f"The {role} panel", scored[side]))
        if len(panel.judges) > 1:
            health = _health(panel, judge_scores(scored, side), scored)
            tables += wording.health_table(f"Health of the {role} panel", health)
            scorers += zip(
                (f"{name} ({role})" for name in health.names), health.scores, strict=True
            )
            if panel is new:
                warnings += wording.warnings(health, "The candidate panel")
    tables += wording.length_table(scorers, lengths)
    return tables, [*warnings, *_favours_length(scored, lengths)]


def _health(panel: Panel, scores: Floats, scored: Frame) -> Health:
    names = [judge.name for judge in panel.judges]
    makers = [*map(vendors.of, panel.judges)]
    return Health(names, makers, scores, agreement.measure(scores, scored.tasks))


def _favours_length(scored: Frame, lengths: Floats) -> Iterator[str]:
    before, after = (length_bias(scored[side], lengths) for side in ("before", "after"))
    by_chance = agreement.CLEARLY / math.sqrt(max(1, np.isfinite(lengths).sum()))
    if after - max(before, 0) >= max(_NOTABLE_RISE_IN_LENGTH_BIAS, by_chance):
        yield (
            "The candidate panel favours long answers more than the incumbent does: the "
            f"correlation of score and length goes from {before:+.2f} to {after:+.2f}."
        )
