"""What a report says of a panel in itself: its health, and its agreement with itself."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from adoptgate.config.criteria import JudgeSwap, line_in
from adoptgate.decide import rules
from adoptgate.decide.frame import Frame
from adoptgate.decide.metrics import METRICS, judge_scores
from adoptgate.kinds.dimensions import is_about
from adoptgate.kinds.judge_swap import paired_frame, panels, retest_series
from adoptgate.report.model import Table, figure, table
from adoptgate.report.rules import rule_row
from adoptgate.stats.agreement import one_way
from adoptgate.stats.bootstrap import Floats, Mask
from adoptgate.stats.panels import CLEARLY, Health, length_bias, panel_agreement
from adoptgate.text import code, codes, count
from adoptgate.trial.lineups import Judge, Panel, graders_of, replacements, vendor_of
from adoptgate.trial.record import Evidence

# Where chance alone could give more agreement than this, the sample is too small to blame a judge.
_MOST_CHANCE_AGREEMENT = 0.3
_FEWEST_ITEMS = 10
_NOTABLE_RISE_IN_LENGTH_BIAS = 0.2
_SHOWN = ("correlation", "mean_shift", "crossing_rate", "kappa")
# On a part of the sample, means by system and slices are noisier than they are on the whole.
_COMPARABLE = (*_SHOWN, "rank_correlation", "pass_rate_change")


def three_digits(value: float | None, sign: str = "") -> str:
    return figure(value, f"{sign}z.3f", unknown="")


def health_table(title: str, health: Health) -> Iterator[Table]:
    order = health.agreement.order
    if len(order) < 2:
        return
    rows = [
        [
            health.names[judge],
            three_digits(health.agreement.with_rest[judge]),
            three_digits(health.reliability(order[: position + 1])),
            three_digits(health.reliability([other for other in order if other != judge])),
        ]
        for position, judge in enumerate(order)
    ]
    columns = ["Judge", "Agreement with the rest", "ICC(3,k) once added", "ICC(3,k) without it"]
    yield table(title, columns, rows, _note(health))


def _note(health: Health) -> str:
    note = (
        "Agreement is the mean Spearman's rho with the judges who agree by more than chance. "
        "ICC(3,k) is the reliability of the judges' plain mean, "
    )
    if health.is_pairwise:
        return note + "from the answers that each two judges share."
    note += f"on the {count(int(health.complete.sum()), 'answer')} that all of them scored."
    _, absolute = one_way(health.scores[:, health.complete])
    if math.isfinite(absolute):
        note += f" It cannot see a harsher judge; ICC(1,k), which can, is {three_digits(absolute)}."
    return note


def length_table(scorers: Sequence[tuple[str, Floats]], lengths: Floats) -> Iterator[Table]:
    rows = [[name, three_digits(length_bias(scores, lengths), "+")] for name, scores in scorers]
    if any(bias for _, bias in rows):
        note = "Pearson's r. Longer answers may really be better, so compare the rows."
        yield table("Length bias", ["Scored by", "Correlation with length"], rows, note)


def health_warnings(health: Health, panel: str = "The panel") -> Iterator[str]:
    if vendor := health.sole_vendor:
        yield (
            f"{panel} is all from one vendor, {code(vendor)}. Its judges may share their "
            "mistakes, which their agreement cannot show."
        )
    if health.clusters:
        larger, smaller = (
            codes(health.names[judge] for judge in cluster) for cluster in health.clusters
        )
        between = np.nanmean(health.agreement.pairs[np.ix_(*health.clusters)])
        yield (
            f"{panel} splits into two clusters, {larger} against {smaller}, whose agreement with "
            f"each other is {between:.2f}. The larger one sets the consensus even if wrong. "
            "Only human labels can say which is right: run `adoptgate calibrate`."
        )
    agreement = health.agreement
    in_a_cluster = [judge for cluster in health.clusters or () for judge in cluster]
    outliers = [
        name
        for judge, name in enumerate(health.names)
        if agreement.with_rest[judge] <= agreement.chance[judge] < _MOST_CHANCE_AGREEMENT
        and judge not in in_a_cluster
    ]
    if len(outliers) == len(health.names):
        yield f"{panel} has no judge who agrees with the rest by more than chance."
    elif outliers:
        verb = "agrees" if len(outliers) == 1 else "agree"
        yield f"{panel} holds {codes(outliers)}, which {verb} with the rest no more than by chance."


def panels_in(evidence: Evidence, dimension: str) -> tuple[Panel, Panel]:
    """The incumbent's and the candidate's judges of one dimension."""
    old, new = (
        Panel(label=panel.label, judges=[j for j in panel.judges if j.dimension == dimension])
        for panel in panels(evidence)
    )
    return old, new


def health_details(
    evidence: Evidence, frame: Frame, dimension: str
) -> tuple[list[Table], list[str]]:
    """A health table for each panel, and warnings about the candidate's."""
    scored = frame.take(frame.scored)
    if len(scored) < _FEWEST_ITEMS:
        return [], []
    lengths = np.array([item.length for item in evidence.items], dtype=np.float64)[frame.scored]
    old, new = panels_in(evidence, dimension)
    tables: list[Table] = []
    warnings: list[str] = []
    scorers: list[tuple[str, Floats]] = []
    for role, side, panel in (("candidate", "after", new), ("incumbent", "before", old)):
        scorers.append((f"The {role} panel", scored[side]))
        if len(panel.judges) > 1:
            health = _health(panel, judge_scores(scored, side), scored)
            tables += health_table(f"Health of the {role} panel", health)
            scorers += zip(
                (f"{name} ({role})" for name in health.names), health.scores, strict=True
            )
            if panel is new:
                warnings += health_warnings(health, "The candidate panel")
    tables += length_table(scorers, lengths)
    return tables, [*warnings, *_favours_length(scored, lengths)]


def _health(panel: Panel, scores: Floats, scored: Frame) -> Health:
    names = [judge.name for judge in panel.judges]
    makers = [*map(vendor_of, panel.judges)]
    return Health(names, makers, scores, panel_agreement(scores, scored.tasks))


def _favours_length(scored: Frame, lengths: Floats) -> Iterator[str]:
    before, after = (length_bias(scored[side], lengths) for side in ("before", "after"))
    by_chance = CLEARLY / math.sqrt(max(1, np.isfinite(lengths).sum()))
    if after - max(before, 0) >= max(_NOTABLE_RISE_IN_LENGTH_BIAS, by_chance):
        yield (
            "The candidate panel favours long answers more than the incumbent does: the "
            f"correlation of score and length goes from {before:+.2f} to {after:+.2f}."
        )


def against_itself(
    evidence: Evidence, judges: Sequence[Judge], line: float | None, question: str | None = None
) -> Frame:
    return paired_frame(evidence, judges, judges, line, question, locate_after=retest_series)


def retest_details(
    evidence: Evidence, section: JudgeSwap, dimension: str
) -> tuple[list[Table], list[str]]:
    """The table, and a warning for each limit that the incumbent misses against itself."""
    old, new = panels_in(evidence, dimension)
    called = [judge for judge in old.judges if any(step.llm for step in judge.chain)]
    if not section.retest:
        return [], []
    if not called:
        return [], ["The retest was skipped: recorded judges cannot grade again."]
    line = line_in(section.pass_line, dimension)
    itself = against_itself(evidence, old.judges, line)
    retested = itself.scored
    if not retested.any():
        again = [retest_series(grader) for grader in graders_of(called) if grader.llm]
        asked = any(map(evidence.measurements.column, again))
        return [], ["The retest gave no scores to compare."] if asked else []

    successors = {before.name: after for before, after in replacements(old, new) if before}
    compared = [
        ("Panel", "itself", itself),
        ("Panel", "the candidate", paired_frame(evidence, old.judges, new.judges, line)),
    ]
    for judge in called if old.judges[1:] or new.judges[1:] else ():  # a lone judge is the panel
        compared.append((judge.name, "itself", against_itself(evidence, [judge], line)))
        if successor := successors.get(judge.name):
            swapped = paired_frame(evidence, [judge], [successor], line)
            compared.append((judge.name, "the candidate", swapped))
    rows = [
        [name, against, *_figures(frame.take(retested & frame.scored))]
        for name, against, frame in compared
    ]
    size = count(int(retested.sum()), "item")
    note = f"On the {size} that the incumbent graded twice."
    if any(judge not in old.without(new) for judge in called):
        note += " A judge that stays adds its noise to the panel's retest, but not to the swap."
    if any(grader.recorded for grader in graders_of(old.judges)):
        note += " Recorded judges cannot grade again, which flatters the panel's figure."
    columns = ["Incumbent", "Against", "Correlation", "Mean shift", "Crossing", "Kappa"]
    shown = table("Retest of the incumbent", columns, rows, note)
    return [shown], [*_too_strict(evidence, section, dimension, retested)]


def _too_strict(
    evidence: Evidence, section: JudgeSwap, dimension: str, retested: Mask
) -> Iterator[str]:
    incumbent, size = panels_in(evidence, dimension)[0], count(int(retested.sum()), "item")
    for rule in section.rules:
        judges = [judge for judge in incumbent.judges if is_about(rule, judge)]
        if rule.metric not in _COMPARABLE or rule.each or not judges:
            continue
        itself = against_itself(
            evidence, judges, line_in(section.pass_line, dimension), rule.question
        )
        plain = rule.model_copy(update={"confidence": None})
        result = rule_row(rules.evaluate(plain, itself.take(retested)))
        if result.status == "fail":
            yield (
                f"{result.shown.title}: the limit ({result.shown.limit}) is stricter than the "
                f"incumbent can meet against itself ({result.shown.value} on {size})."
            )


def _figures(frame: Frame) -> list[str]:
    metrics = [METRICS[name] for name in _SHOWN]
    found = [metric.estimator.value(frame) if len(frame) else math.nan for metric in metrics]
    return [m.show(v) if math.isfinite(v) else "" for m, v in zip(metrics, found, strict=True)]
