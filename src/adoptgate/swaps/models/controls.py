"""Whether the trial could have told a good model from a useless one."""

from collections.abc import Sequence
from typing import NamedTuple

from adoptgate.decide import rules
from adoptgate.decide.frame import Frame
from adoptgate.decide.results import RuleResult
from adoptgate.report.model import Table, table
from adoptgate.swaps.models import needs, series
from adoptgate.swaps.models.frames import Contest
from adoptgate.trial.record import Ruling


class Control(NamedTuple):
    ruling: Ruling | None = None
    tables: Sequence[Table] = ()


def run(contest: Contest, results: Sequence[RuleResult]) -> Control:
    """A trial that stopped early is a rejection, and has too few results for a control."""
    if contest.evidence.record.run.stopped_early:
        return Control()
    would_adopt = all(result.status == "pass" for result in results if result.binding)
    control = _null_answer(contest, would_adopt=would_adopt)
    if would_adopt and not control.ruling and _nothing_passes(contest(None)):
        return control._replace(
            ruling=Ruling(
                verdict="invalid",
                reason="Neither model passes a single case, so the rules hold on nothing.",
                fix="Look for a check that no answer can pass, and amend it.",
            )
        )
    return control


def _nothing_passes(frame: Frame) -> bool:
    scored = frame.take(frame.scored)
    return bool(len(scored)) and bool((scored["passed_before"] + scored["passed_after"] == 0).all())


def _null_answer(contest: Contest, *, would_adopt: bool) -> Control:
    """It stands in for the candidate. It is free and instant, so only quality can stop it."""
    section = contest.section
    if section.null_answer is None:
        return Control()
    sides = contest.sides[0], series.null_side(section.null_answer)
    null = Contest(contest.evidence, section, sides)
    results = [
        rules.evaluate(rule, null(rule))
        for rule in section.rules
        if not rule.advisory and needs.is_about_quality(rule)
    ]
    statuses, ruling = {result.status for result in results}, None
    if statuses <= {"pass"}:
        ruling = Ruling(
            verdict="invalid",
            reason="The null answer meets the rules too, so meeting them shows nothing.",
            fix="Add a check or a rule that a useless answer fails, in a pull request of its own.",
        )
    elif would_adopt and "fail" not in statuses:
        ruling = Ruling(
            verdict="incomplete",
            reason="Too many of the null answer's scores are missing to show that it fails.",
            fix="Run again: only the missing calls are made.",
        )
    rows = [
        [r.shown.title.replace("`", ""), r.shown.limit, r.shown.value, r.status] for r in results
    ]
    columns = ["Rule", "Limit", "Null answer", "Outcome"]
    note = "A fixed, useless answer in the candidate's place. It must fail at least one rule."
    tables = [table("Control: the null answer", columns, rows, note, folded=not ruling)]
    return Control(ruling, tables if rows else [])
