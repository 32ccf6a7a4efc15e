"""What the report of a judge swap shows besides its rules."""

from collections.abc import Iterable, Iterator, Sequence

from adoptgate.config.criteria import line_in
from adoptgate.config.lineup import Checklist, Graded
from adoptgate.decide.dimensions import parts_of
from adoptgate.decide.frame import Frame
from adoptgate.decide.metrics import METRICS
from adoptgate.decide.rules import slice_name
from adoptgate.kinds.judge_swap import grades_in, grades_the_sample, paired_frame, panels
from adoptgate.report import costs
from adoptgate.report.changes import describe
from adoptgate.report.costs import Participant
from adoptgate.report.dimensions import sentences_in, tables_in, visuals_in
from adoptgate.report.misses import Findings
from adoptgate.report.model import Bar, Details, Scatter, Table, Visual
from adoptgate.report.moved_items import MovedItems
from adoptgate.report.panels import health_details, panels_in, retest_details
from adoptgate.report.rules import EMPTY
from adoptgate.report.slices import Figures, slice_charts, slice_tables
from adoptgate.text import code, codes, count
from adoptgate.trial.lineups import Panel, by_dimension, graders_of, replacements
from adoptgate.trial.measurements import Series
from adoptgate.trial.record import Evidence
from adoptgate.trial.verdict import RuleResult

_ENOUGH_TO_SUSPECT_THE_SCALE = 10


def judge_swap_details(found: Findings) -> Details:
    evidence, frame = found.evidence, found.frames(None)
    section = evidence.criteria.judge_swap
    assert section
    members, lead = _participants(*panels(evidence)), describe(evidence.trial)
    warnings = [*_origins(evidence, members)]
    if not grades_the_sample(evidence):
        why = "Every rule is on agreement with people, so the sample was not graded."
        sliced, charts = [*slice_tables({}, found.rules)], slice_charts({}, found.rules)
        return Details(lead, [why], warnings, sliced, [*charts])
    size = found.size(len(frame), "answer")
    if "system" in frame.slices:
        size += f", {count(len(frame.slices['system'].names), 'system')}"
    summary = [*_escalations(evidence)]
    warnings += _scales(evidence)
    moved, by_column = MovedItems(evidence, frame, found.misses), _by_column(frame)
    visuals: list[Visual] = [*slice_charts(by_column, found.rules)]
    tables = [
        *costs.unscored_table(evidence, members),
        *_by_dimension(frame),
        *slice_tables(by_column, found.rules),
        *moved.tables(),
        *_by_judge(evidence),
    ]
    for name, part in parts_of(frame).items():
        if name and not any(replacements(*panels_in(evidence, name))):
            summary.append(f"The judges of {code(name)} are unchanged.")
            continue
        scored, line = part.take(part.scored), line_in(section.pass_line, name)
        retest_tables, retest_warnings = retest_details(evidence, section, name)
        health_tables, health_warnings = health_details(evidence, part, name)
        if line is not None and len(scored):
            summary += sentences_in(name, [" ".join(_crossings(scored, found.rules))])
        warnings += sentences_in(name, [*retest_warnings, *health_warnings])
        tables += tables_in(name, [*_by_question(evidence, name), *retest_tables, *health_tables])
        before, after = scored["before"].tolist(), scored["after"].tolist()
        plot = Scatter("Incumbent against candidate", "Incumbent", "Candidate", before, after, line)
        visuals += visuals_in(name, [plot])
    tables += _cost_table(found, members)
    visuals += [moved.listing(*found.texts)] if found.texts else []
    return Details(f"{lead} · {size}", summary, warnings, tables, visuals)


def _participants(old: Panel, new: Panel) -> list[Participant]:
    """Each grader once, whichever judges it is part of, under each name that it has."""
    before, after = ({g.identity: g for g in graders_of(side.judges)} for side in (old, new))
    found = []
    for identity, grader in (before | after).items():
        names = [side[identity].name for side in (before, after) if identity in side]
        side = "both" if names[1:] else "incumbent" if identity in before else "candidate"
        found.append(
            Participant(" / ".join(dict.fromkeys(names)), side, grader, [Series(identity)])
        )
    return sorted(found, key=lambda member: member.side == "both")


def _cost_table(found: Findings, members: Sequence[Participant]) -> Iterator[Table]:
    evidence, note, folded = found.evidence, "", not found.misses_on_cost
    if any(judge.escalate for panel in panels(evidence) for judge in panel.judges):
        # List prices say nothing of a bill that depends on how many items are escalated.
        evidence = evidence.with_run(rates={})
        note = "A judge that is escalated to is paid only for the items that reach it."
    return costs.cost_table("Cost by judge", evidence, members, note, folded=folded)


def _escalations(evidence: Evidence) -> Iterator[str]:
    grades = grades_in(evidence)
    for side, panel in zip(("incumbent", "candidate"), panels(evidence), strict=True):
        for judge in panel.judges:
            for step, asked in [*grades.asked(judge)][1:]:
                yield (
                    f"The {side}'s {code(judge.name)} escalated {count(int(asked.sum()), 'item')} "
                    f"({asked.mean():.1%}) to {code(step.name)}."
                )


def _crossings(scored: Frame, results: Sequence[RuleResult]) -> Iterator[str]:
    before, after = scored["passed_before"], scored["passed_after"]
    fell, rose = int((after < before).sum()), int((after > before).sum())
    if fell or rose:
        yield f"{count(fell, 'item')} fell below the line and {rose:,} rose above it."
        yield f"The pass rate goes from {before.mean():.1%} to {after.mean():.1%}."
    else:
        yield f"No item crossed the line, so the pass rate stays at {before.mean():.1%}."
    if any(result.metric == "kappa" for result in results):
        agreed = f"The panels agree on pass or fail for {(before == after).mean():.1%} of items"
        skewed = abs((before.mean() + after.mean()) / 2 - 0.5) > 0.4
        why = "; nearly all are on one side, so chance explains most of that and kappa is low"
        yield agreed + (why if skewed and fell + rose else "") + "."


def _origins(evidence: Evidence, members: Sequence[Participant]) -> Iterator[str]:
    yield from costs.recorded_warning(graders_of(j for p in panels(evidence) for j in p.judges))
    stored = (one for one in members if "baseline" in one.results(evidence, "origin"))
    if names := dict.fromkeys(member.name for member in stored):
        yield f"The incumbent's scores from {codes(names)} are the registered baseline's."


def _scales(evidence: Evidence) -> Iterator[str]:
    for judge in graders_of(judge for panel in panels(evidence) for judge in panel.judges):
        if isinstance(judge.rubric, Graded) and judge.rubric.scale[1] >= 2:
            low, high = judge.rubric.scale
            column = evidence.measurements.column(Series(judge.identity))
            scores = [score for score in column.field("score") if score is not None]
            if (
                len(scores) >= _ENOUGH_TO_SUSPECT_THE_SCALE
                and low + max(scores) * (high - low) <= 1
            ):
                yield (
                    f"{code(judge.name)} ({code(judge.source)}) gave no score above 1 on a scale "
                    f"to {high:g}. It may be grading from 0 to 1."
                )


def _shifts(parts: Iterable[tuple[str, Frame]]) -> Figures:
    scored = ((name, part.take(part.scored)) for name, part in parts)
    means = [(n, len(p), p["before"].mean(), p["after"].mean()) for n, p in scored if len(p)]
    rows, bars = {}, []
    for name, size, before, after in sorted(means, key=lambda m: -abs(round(m[3] - m[2], 9))):
        shift = METRICS["mean_shift"].show(after - before)
        rows[name] = [f"{size:,}", f"{before:.3f}", f"{after:.3f}", shift]
        bars.append(Bar(name or EMPTY, round(float(after - before), 9), shift))
    return Figures(["Items", "Incumbent", "Candidate", "Shift"], rows, ("mean_shift",), bars)


def _by_column(frame: Frame) -> dict[str, Figures]:
    return {
        column: _shifts(
            (slice_name(dimension, name, column), part)
            for dimension, whole in parts_of(frame).items()
            for name, part in whole.take(whole.scored).split(column)
        )
        for column in sorted(frame.slices.keys() - {"task"})
    }


def _by_dimension(frame: Frame) -> Iterator[Table]:
    parts = [(name, part) for name, part in parts_of(frame).items() if name]
    return _shifts(parts).tables("dimension", folded=False)


def _by_judge(evidence: Evidence) -> Iterator[Table]:
    """Opposite shifts cancel in a panel's mean, and show here. An odd judge out faces the panel."""
    parts, dimensions = [], by_dimension(panels(evidence)[1].judges)
    for dimension in dimensions:
        old, new = panels_in(evidence, dimension)
        kept = [(judge, judge) for judge in new.judges if judge not in new.without(old)]
        for before, after in [*kept, *replacements(old, new)]:
            names = dict.fromkeys(one.name if one else "the panel" for one in (before, after))
            sides = [before] if before else old.judges, [after] if after else new.judges
            name = " → ".join(names) + f" ({dimension})" * bool(dimension)
            parts.append((name, paired_frame(evidence, *sides, None)))
    if len(parts) > len(dimensions):
        yield from _shifts(parts).tables("judge")


def _by_question(evidence: Evidence, dimension: str) -> Iterator[Table]:
    old, new = panels_in(evidence, dimension)
    rubric = old.judges[0].rubric
    questions = rubric.questions if isinstance(rubric, Checklist) else ()
    parts = ((q, paired_frame(evidence, old.judges, new.judges, None, q)) for q in questions)
    return _shifts(parts).tables("question")
