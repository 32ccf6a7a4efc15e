"""The tables of a model swap's report. They name cases, and quote none."""

from collections.abc import Iterator, Sequence

import numpy as np

from adoptgate.decide.frame import Frame
from adoptgate.measure import comparing
from adoptgate.measurements import Series
from adoptgate.report.model import Table, table
from adoptgate.spec.rubrics import Checklist
from adoptgate.stats.arrays import TOLERANCE, Floats
from adoptgate.swaps import costs
from adoptgate.swaps.costs import Seat
from adoptgate.swaps.models import needs, series
from adoptgate.swaps.models.frames import OUTCOMES, Contest

_FEW_ENOUGH_TO_UNFOLD = 20


def regressed(contest: Contest, scored: Frame) -> dict[int, str]:
    """What got worse on each such case, by its place in the evidence. The furthest fall first."""
    fall = scored["passed_before"] - scored["passed_after"]
    if np.isnan(fall).all():  # nothing passes or fails, so go by the judges
        fall = np.fmax(scored["before"] - scored["after"], scored["losses"])
    worse = {
        name: contest.after.checks[name].mean(axis=0) < results.mean(axis=0)
        for name, results in contest.before.checks.items()
    }
    before, after = scored["before"], scored["after"]
    found = {}
    for at in np.argsort(-fall.round(9), kind="stable"):
        if fall[at] > TOLERANCE:
            row = int(scored["row"][at])
            causes = [name for name, fell in worse.items() if fell[row]]
            if needs.grades(contest.section) and after[at] < before[at]:
                causes.append(f"score {before[at]:.2f} → {after[at]:.2f}")
            if needs.comparisons(contest.section) and scored["losses"][at] > 0:
                causes.append("lost the comparison")
            if contest.after.unfinished[:, row].any():
                causes = ["cut off or refused"]
            found[row] = ", ".join(causes)
    return found


def regressions(contest: Contest, scored: Frame) -> Iterator[Table]:
    causes = regressed(contest, scored) if len(scored) else {}
    items = [contest.evidence.items[row] for row in causes]
    columns = {"Test" if contest.section.suite else "Case": [item.id for item in items]}
    if "concept" in scored.slices:
        columns["Concept"] = [item.slices.get("concept", "") for item in items]
    if not contest.section.suite:
        columns["What got worse"] = [*causes.values()]
    if rows := [[*cells] for cells in zip(*columns.values(), strict=True)]:
        folded = len(rows) > _FEW_ENOUGH_TO_UNFOLD
        yield table(f"Regressions ({len(rows):,})", [*columns], rows, folded=folded)


def by_concept(scored: Frame) -> Iterator[Table]:
    parts = [*scored.split("concept")] if "concept" in scored.slices and len(scored) else []
    named = [(name or "(none)", part) for name, part in parts]
    return _changes("By concept", "Concept", named, folded=len(parts) > _FEW_ENOUGH_TO_UNFOLD)


def by_check(contest: Contest) -> Iterator[Table]:
    parts = [(name, contest.scoped(name, None, None)) for name in contest.before.checks]
    return _changes("By check", "Check", parts)


def by_question(contest: Contest) -> Iterator[Table]:
    rubrics = [judge.rubric for judge in contest.panel if needs.grades(contest.section)]
    asked = {q: None for one in rubrics if isinstance(one, Checklist) for q in one.questions}
    parts = [(question, contest.scoped(None, question, None)) for question in asked]
    return _changes("By question", "Question", parts)


def rates(part: Frame) -> tuple[Floats, Floats]:
    """Pass or fail on the items that have both, or the scores where nothing passes or fails."""
    before, after = part["passed_before"], part["passed_after"]
    if np.isnan(before + after).all():
        before, after = part["before"], part["after"]
    known = np.isfinite(before + after)
    return before[known], after[known]


def _changes(
    title: str, name: str, parts: Sequence[tuple[str, Frame]], *, folded: bool = True
) -> Iterator[Table]:
    measured = [(part, *rates(frame)) for part, frame in parts]
    changes = [
        (round(float((after - before).mean()), 9) + 0.0, part, before, after)
        for part, before, after in measured
        if len(before)
    ]
    rows = [
        [
            part,
            f"{len(before):,}",
            f"{before.mean():.1%}",
            f"{after.mean():.1%}",
            f"{change:+.1%}" if change else "0.0%",
            f"{(after < before).sum():,}",
            f"{(after > before).sum():,}",
        ]
        for change, part, before, after in sorted(changes, key=lambda found: found[:2])
    ]
    if rows:
        columns = [name, "Cases", "Incumbent", "Candidate", "Change", "Worse", "Better"]
        yield table(title, columns, rows, folded=folded)


def by_judge(contest: Contest) -> Iterator[Table]:
    if (how := needs.comparisons(contest.section)) is None:
        return
    rows = []
    for judge in contest.panel:
        outcomes = contest.after.against(contest.before, judge, how)
        rows.append([judge.name, *(f"{np.nansum(outcomes[name]):,.0f}" for name in OUTCOMES)])
    note = "For the candidate. Each pair is judged in both orders, and counts only if they agree."
    yield table("Pairwise verdicts", ["Judge", *map(str.capitalize, OUTCOMES)], rows, note)


def unscored(contest: Contest) -> list[Table]:
    checks = [
        Seat(check.name, scoring.side.name, scoring.side.model, scoring.of(check))
        for scoring in (contest.before, contest.after)
        for check in contest.section.checks
    ]
    seats = [*_models(contest), *checks, *_judges(contest)]
    return [  # a missing answer is listed once, and not again for all that would have scored it
        found.model_copy(update={"rows": [r for r in found.rows if "no answer to score" not in r]})
        for found in costs.unscored_table(contest.evidence, seats)
    ]


def spending(contest: Contest) -> Iterator[Table]:
    if not contest.section.suite:
        yield costs.cost_table("Cost by model", contest.evidence, _models(contest))
    if seats := _judges(contest):
        judging = costs.cost_table("Cost of judging", contest.evidence, seats)
        yield judging.model_copy(update={"note": "This is no part of `cost_change`."})


def _models(contest: Contest) -> list[Seat]:
    seats = []
    for side in contest.sides:
        columns = [*map(side.answers, range(side.repeats))]
        if contest.section.suite:
            suite = series.of_suite(contest.section)
            columns = [side.scored_by(suite, repeat) for repeat in range(side.repeats)]
        seats.append(
            Seat("suite" if contest.section.suite else "model", side.name, side.model, columns)
        )
    return seats


def _judges(contest: Contest) -> list[Seat]:
    how, seats = needs.comparisons(contest.section), []
    for judge in contest.panel if needs.judges(contest.section) else ():
        instruments = {judge.identity, *([comparing.instrument(judge, how)] if how else [])}
        columns: set[Series] = {
            m.series for m in contest.evidence.measurements if m.instrument in instruments
        }
        seats.append(Seat(judge.name, "both", judge, sorted(columns)))
    return seats
