"""What the report of a model swap shows besides its rules."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

import numpy as np

from adoptgate.config.lineup import Checklist
from adoptgate.decide.frame import Frame
from adoptgate.decide.metrics import DISCRIMINATING_SPAN
from adoptgate.kinds.base import Workload
from adoptgate.kinds.model_frames import OUTCOMES, PairedResults, flaky
from adoptgate.kinds.model_series import (
    needed_comparisons,
    needs_grades,
    needs_judges,
)
from adoptgate.kinds.model_swap import CaseWorkload
from adoptgate.report import costs
from adoptgate.report.cases import Cases, least_change, passes_of
from adoptgate.report.changes import describe
from adoptgate.report.costs import Participant
from adoptgate.report.misses import Findings
from adoptgate.report.model import Bar, Details, Listing, Table, Visual, table
from adoptgate.report.rules import EMPTY, rule_row
from adoptgate.report.slices import Figures, slice_charts, slice_tables
from adoptgate.runner.jobs import comparison_instrument
from adoptgate.stats.bootstrap import TOLERANCE, Floats
from adoptgate.text import code, codes, count, dollars
from adoptgate.trial.lineups import by_dimension, graders_of
from adoptgate.trial.measurements import Series
from adoptgate.trial.record import Evidence
from adoptgate.trial.verdict import Verdict

_SATURATED = 0.95
_MOST_INCONSISTENT = 1 / 3


def model_swap_details(found: Findings) -> Details:
    paired, evidence, verdict = found.frames, found.evidence, found.verdict
    assert isinstance(paired, PairedResults)
    section, frame, cases = paired.section, paired(None), Cases(paired, found)
    scored, size = frame.take(frame.scored), found.size(len(frame), found.noun)
    columns = sorted(scored.slices.keys() - {"task"})
    by_column = {name: _changes(paired, scored.split(name), found.noun) for name in columns}
    if (section.repeats or 1) > 1:
        size += f", {section.repeats} times each"
    elif verdict.rounds > 1:
        size += f", {verdict.rounds} rounds"
    visuals: list[Visual] = [*slice_charts(by_column, found.rules)]
    if found.texts:
        visuals += [cases.listing(*found.texts), *_error_texts(evidence, found.texts[0])]
    return Details(
        lead=f"{describe(evidence.trial)} · {size}",
        summary=[*_summary(found, paired, scored)] if len(scored) else [],
        warnings=[*_about_the_answers(paired), *_about_the_scoring(paired, scored)],
        tables=[
            *_error_table(paired, found.noun),
            *cases.tables(),
            *slice_tables(by_column, found.rules),
            *_flaky_table(paired, found.noun),
            *costs.unscored_table(evidence, [*_models(paired), *_checks(paired), *_judges(paired)]),
            *_by_check(paired),
            *_by_question(paired),
            *_by_judge(paired),
            *_null_answer(verdict),
            *_spending(paired, folded=not found.misses_on_cost),
        ],
        visuals=visuals,
        quotes=[*cases.quotes(*found.texts)] if found.texts else [],
    )


def model_check_details(found: Findings) -> Details:
    """A scheduled check has one model, so it shows only what failed."""
    assert isinstance(found.frames, PairedResults)
    cases, texts = Cases(found.frames, found), found.texts
    return Details(
        lead="",
        tables=[*cases.tables(), *slice_tables({}, found.rules)],
        visuals=[*slice_charts({}, found.rules), *([cases.listing(*texts)] if texts else [])],
        quotes=[*cases.quotes(*texts)] if texts else [],
    )


def _error_table(paired: PairedResults, noun: str) -> Iterator[Table]:
    cases: dict[tuple[str, str], dict[str, None]] = {}
    for side in (paired.after, paired.before):
        for held in filter(attrgetter("error"), side.measurements):
            cases.setdefault((side.side.name, held.error or ""), {})[held.id] = None
    rows = [[*key, f"{len(ids):,}", min(ids)] for key, ids in cases.items()]
    if rows:
        note = "Each counts as a failure. The log and `report.html` have the text."
        columns = ["Side", "Cause", f"{noun.capitalize()}s", "For example"]
        yield table("Errors", columns, rows, note, folded=False)


def _flaky_table(paired: PairedResults, noun: str) -> Iterator[Table]:
    places, items = np.flatnonzero(np.any(flaky(paired), axis=0)), paired.evidence.items
    rows = [[items[at].id, *passes_of(paired, at)] for at in map(int, places)]
    if rows:
        columns = [noun.capitalize(), "Incumbent passed", "Candidate passed"]
        yield table(f"Flaky {noun}s ({len(rows):,})", columns, rows)


def _about_noise(paired: PairedResults, noun: str) -> Iterator[str]:
    if varied := int(np.any(flaky(paired), axis=0).sum()):
        yield f"{count(varied, f'{noun} is', f'{noun}s are')} flaky: the result varies by round."
        agreements = [
            f"the {side.name} on {1 - varies.mean():.0%}"
            for side, varies in zip(paired.sides, flaky(paired), strict=True)
            if side.repeats > 1
        ]
        yield f"Across rounds, each side agrees with itself: {' and '.join(agreements)} of {noun}s."
    elif any(side.repeats > 1 for side in paired.sides):
        yield f"No {noun}'s result varied by round."
    plan, rounds = paired.evidence.context.rounds, paired.evidence.round
    if plan and rounds == plan.least > 1:
        yield "An earlier candidate was rejected, so one clean round was not enough."
    elif plan and rounds == plan.most:
        yield f"No more than {plan.most} rounds are run."


def _about_the_application(paired: PairedResults, scored: Frame, noun: str) -> Iterator[str]:
    for side, key in ((paired.before, "calls_before"), (paired.after, "calls_after")):
        if side.models and np.isfinite(calls := scored[key].mean()):
            yield f"The {side.side.name} called {codes(side.models)} ({calls:.3g} per {noun})."
    if (new := paired.evidence.run.new_cases) and new.total:
        passed = new.total - len(new.failed)
        yield f"The candidate passes {passed:,} of {count(new.total, f'new or changed {noun}')}."


def _by_check(paired: PairedResults) -> Iterator[Table]:
    parts = [(name, paired.scoped(name, None, None)) for name in paired.before.checks]
    return _changes(paired, parts).tables("check") if parts[1:] else iter(())


def _by_question(paired: PairedResults) -> Iterator[Table]:
    rubrics = [judge.rubric for judge in paired.panel if needs_grades(paired.section)]
    asked = {q: None for one in rubrics if isinstance(one, Checklist) for q in one.questions}
    parts = [(question, paired.scoped(None, question, None)) for question in asked]
    return _changes(paired, parts).tables("question")


def paired_rates(part: Frame) -> tuple[Floats, Floats]:
    """Pass or fail on the items that have both, or the scores where nothing passes or fails."""
    before, after = part["passed_before"], part["passed_after"]
    if np.isnan(before + after).all():
        before, after = part["before"], part["after"]
    known = np.isfinite(before + after)
    return before[known], after[known]


def _changes(
    paired: PairedResults, parts: Iterable[tuple[str, Frame]], noun: str = "case"
) -> Figures:
    measured = [(name, part, *paired_rates(part)) for name, part in parts]
    changes = [
        (round(float((after - before).mean()), 9), name, part, before, after)
        for name, part, before, after in measured
        if len(before)
    ]
    rows, bars = {}, []
    for change, name, part, before, after in sorted(changes, key=lambda found: found[:2]):
        # As in the summary, a flaky case is neither worse nor better.
        least = TOLERANCE if np.isnan(part["passed_after"]).all() else least_change(paired)
        rows[name] = [
            f"{len(before):,}",
            f"{before.mean():.1%}",
            f"{after.mean():.1%}",
            f"{change:+.1%}" if change else "0.0%",
            f"{(before - after > least).sum():,}",
            f"{(after - before > least).sum():,}",
        ]
        bars.append(Bar(name or EMPTY, change, f"{before.mean():.0%} → {after.mean():.0%}"))
    columns = [f"{noun.capitalize()}s", "Incumbent", "Candidate", "Change", "Worse", "Better"]
    return Figures(columns * bool(rows), rows, ("pass_rate", "pass_rate_change"), bars)


def _by_judge(paired: PairedResults) -> Iterator[Table]:
    if (how := needed_comparisons(paired.section)) is None:
        return
    rows = []
    for judge in paired.panel:
        outcomes = paired.after.against(paired.before, judge, how)
        rows.append([judge.name, *(f"{np.nansum(outcomes[name]):,.0f}" for name in OUTCOMES)])
    note = "For the candidate. Each pair is judged in both orders, and counts only if they agree."
    yield table("Pairwise verdicts", ["Judge", *map(str.capitalize, OUTCOMES)], rows, note)


def _spending(paired: PairedResults, *, folded: bool) -> Iterator[Table]:
    if not paired.section.suite or paired.after.models:
        yield from costs.cost_table(
            "Cost by model", paired.evidence, _models(paired), folded=folded
        )
    note = "`cost_change` does not include this."
    yield from costs.cost_table("Cost of judging", paired.evidence, _judges(paired), note)


def _checks(paired: PairedResults) -> list[Participant]:
    return [
        Participant(check.name, scoring.side.name, scoring.side.model, scoring.of(check))
        for scoring in (paired.before, paired.after)
        for check in paired.section.checks
    ]


def _models(paired: PairedResults) -> list[Participant]:
    name = "suite" if paired.section.suite else "model"
    sides = (paired.before, paired.after)
    return [Participant(name, one.side.name, one.side.model, one.series) for one in sides]


def _judges(paired: PairedResults) -> list[Participant]:
    how, members = needed_comparisons(paired.section), []
    for judge in graders_of(paired.panel) if needs_judges(paired.section) else ():
        instruments = {judge.identity, *([comparison_instrument(judge, how)] if how else [])}
        columns: set[Series] = {
            m.series for m in paired.evidence.measurements if m.instrument in instruments
        }
        members.append(Participant(judge.name, "both", judge, sorted(columns)))
    return members


def _summary(found: Findings, paired: PairedResults, scored: Frame) -> Iterator[str]:
    noun = found.noun
    before, after = scored["passed_before"], scored["passed_after"]
    if np.isfinite(before + after).all():
        fell, rose = (
            int((gap > least_change(paired)).sum()) for gap in (before - after, after - before)
        )
        if fell or rose:
            yield f"{count(fell, noun)} regressed and {rose:,} improved."
        was, now = f"{before.mean():.1%}", f"{after.mean():.1%}"
        yield f"The pass rate {f'stays at {now}' if was == now else f'goes from {was} to {now}'}."
    for name in by_dimension(paired.panel) if needs_grades(paired.section) else ():
        part = paired.scoped(None, None, None, name).take(scored["row"].astype(np.intp))
        before, after, of = part["before"], part["after"], f" for {code(name)}" * bool(name)
        if np.isfinite(before + after).all():
            yield f"The judges' score{of} goes from {before.mean():.3f} to {after.mean():.3f}."
    if needed_comparisons(paired.section) and np.isfinite(scored["wins"]).all():
        shares = [f"{scored[outcome].mean():.1%} {outcome}" for outcome in OUTCOMES]
        yield f"Judged in both orders, the candidate has {', '.join(shares)}."
    if found.verdict.outcome != "reject":
        discriminating = _count_discriminating(scored)
        yield (
            f"{discriminating:,} of {count(len(scored), noun)} ({discriminating / len(scored):.0%})"
            f" {'tells' if discriminating == 1 else 'tell'} the two sides apart."
        )
    yield from _about_noise(paired, noun)
    yield from _about_the_application(paired, scored, noun)
    if paired.section.suite and (left_out := len(paired.evidence.items) - len(paired(None))):
        yield (
            f"Left out of the rates: {count(left_out, 'test')}, passing even with a model that "
            "does not exist, or no longer in the suite."
        )


def _count_discriminating(scored: Frame) -> int:
    """Counts the cases that tell the models apart: by verdict, by score or by a judge's choice."""
    signs = [
        np.abs(scored["passed_after"] - scored["passed_before"]) > TOLERANCE,
        np.abs(scored["after"] - scored["before"]) >= DISCRIMINATING_SPAN - TOLERANCE,
        *(scored[outcome] > 0 for outcome in ("wins", "losses") if outcome in scored.columns),
    ]
    return int(np.any(signs, axis=0).sum())


def _about_the_answers(paired: PairedResults) -> Iterator[str]:
    for scoring in (paired.before, paired.after):
        side = scoring.side
        if side.model.recorded:
            yield f"The {side.name}'s answers were recorded elsewhere, not measured by the gate."
        is_called = not paired.section.program
        if unfinished := is_called and int(scoring.unfinished.sum()):
            yield (
                f"The {side.name} refused, or was cut off by its output limit, in "
                f"{count(unfinished, 'answer')}. Those fail every check, and score 0."
            )
    if (new := paired.evidence.run.new_cases) and new.failed:
        yield f"These new or changed cases fail, and count once merged: {codes(new.failed)}."
    if paired.evidence.run.stored_rounds:
        yield "The incumbent can no longer be called, so its stored results stand in for it."
    both = [*paired.before.measurements, *paired.after.measurements]
    if paired.section.program and not any(held.calls for held in both):
        stated = sum(held.cost_usd or 0 for held in both)
        yield (
            "No model call of the team's own code went through the meter. What it spent is not "
            "counted here, and the budget cannot cap it."
            + f" The command itself reports {dollars(stated)}."
            * bool(stated)
        )


def _about_the_scoring(paired: PairedResults, scored: Frame) -> Iterator[str]:
    panel = paired.evidence.trial.incumbent.panel
    dropped = [judge.name for judge in panel.judges if judge not in paired.panel] if panel else []
    if dropped and needs_judges(paired.section):
        yield f"{codes(dropped)} judged neither side, for sharing a vendor with one of the models."
    if not len(scored):
        return
    both_pass = np.minimum(scored["passed_before"], scored["passed_after"]).mean()
    if both_pass >= _SATURATED and not _count_discriminating(scored):
        yield "Both sides pass nearly everything, so these cases may be too easy to show a loss."
    if needed_comparisons(paired.section) and scored["inconsistent"].mean() > _MOST_INCONSISTENT:
        yield "The judges often change their verdict with the order, so wins and losses say little."


def _null_answer(verdict: Verdict) -> Iterator[Table]:
    rows = [
        [row.shown.title.replace("`", ""), row.shown.limit, row.shown.value, row.status]
        for row in map(rule_row, verdict.controls)
    ]
    if rows:
        columns = ["Rule", "Limit", "Null answer", "Outcome"]
        note = "A fixed, useless answer in the candidate's place. It must fail at least one rule."
        folded = not verdict.reason.code.startswith("null_answer")
        yield table("Control: the null answer", columns, rows, note, folded=folded)


def _error_texts(evidence: Evidence, work: Workload) -> Iterator[Listing]:
    """For the cases that have no result. Any other error is shown in the place of its answer."""
    texts = work.application.errors if isinstance(work, CaseWorkload) and work.application else {}
    rows = [
        [case, text]
        for (series, case), text in texts.items()
        if not evidence.measurements.result(series, case)
    ]
    if rows:
        yield Listing("Errors", ["Case", "Output"], rows, passages=1)
