"""A ranking, worded as a report."""

from collections.abc import Iterator

import numpy as np

from adoptgate import __version__
from adoptgate.choose.rank import results, tables
from adoptgate.choose.rank.results import RankReport
from adoptgate.choose.rank.scoresheet import Scoresheet
from adoptgate.choose.rank.standings import Standings, work_out
from adoptgate.decide.metrics.panel import DISCRIMINATING_SPAN
from adoptgate.panels import agreement, ranking, wording
from adoptgate.stats.arrays import defined
from adoptgate.text import code, codes, count


def report(sheet: Scoresheet) -> RankReport:
    standings, layout = work_out(sheet), sheet.layout
    names, first_two = layout.systems.names, standings.leading.order[:2]
    first, second = (code(names[system]) for system in first_two)
    if standings.leading.is_ahead(*first_two):
        headline, reason = f"{first} ranks first", f"{first} is clearly ahead of {second}."
    else:
        headline = "No clear winner"
        reason = f"{first} ranks first, but cannot be told apart from {second}."
    sizes = {
        "system": len(names),
        "task": len(standings.leading.task_weights),
        "judge": len(layout.judges),
    }
    found = RankReport(
        headline=headline,
        tone="neutral" if standings.weighted else "warning",
        reason=reason,
        lead=" · ".join(count(size, noun) for noun, size in sizes.items()),
        provenance={
            "Sample": f"{code(sheet.sample.path)}, SHA-256 {code(sheet.sample.digest[:16])}",
            "Tool": f"adoptgate {__version__}",
        },
        spend=sheet.spend,
        judges=results.judges(sheet, standings),
        systems=results.systems(sheet, standings),
        ties=[(names[one], names[other]) for one, other in standings.ties],
        domains=results.domains(sheet, standings),
        domain_agreement=results.domain_agreement(standings),
        panel_reliability=defined(standings.health.reliability(range(len(layout.judges)))),
        discriminating_share=standings.discriminating.mean(),
        licensed=sheet.licensed,
    )
    worded = {
        "summary": [*_summary(found, standings), *sheet.notes],
        "warnings": [*sheet.warnings, *_doubts(found, standings), *_gaps(found, sheet, standings)],
        "tables": [*tables.tables(found, sheet, standings)],
        "exhibits": [*tables.exhibits(found, sheet, standings)],
    }
    return found.model_copy(update=worded)


def _summary(report: RankReport, standings: Standings) -> Iterator[str]:
    leader, tasks = report.systems[0].name, standings.discriminating
    if upsets := [domain.name for domain in report.domains if domain.systems[0].name != leader]:
        yield f"{code(leader)} is first overall, but not in {codes(upsets)}."
    yield (
        f"{tasks.sum():,} of {count(len(tasks), 'task')} separate the systems by "
        f"{DISCRIMINATING_SPAN} or more."
    )
    if len(report.judges) < agreement.FEWEST_TO_WEIGH:
        yield "Weighing judges takes three or more, so only the tasks are weighted."
    if len(tasks) < ranking.FEWEST_TASKS_FOR_AN_INTERVAL:
        yield f"Intervals take {ranking.FEWEST_TASKS_FOR_AN_INTERVAL} tasks or more."
    yield "A weighted score orders the systems: a gap in it is no effect size, and decides no rule."


def _doubts(report: RankReport, standings: Standings) -> Iterator[str]:
    if not report.licensed:
        yield (
            "These judges are unlicensed: nothing on record shows that they agree with people. "
            "`adoptgate calibrate` measures that."
        )
    if not standings.weighted:
        yield (
            "No two judges clearly agree on this sample, so the weighted ranking is undefined. "
            "The order shown is the plain one."
        )
    yield from wording.warnings(standings.health)
    if not standings.judges_are_linked:
        yield (
            "Some judges scored no answer in common with the rest, so a harsh judge cannot be told "
            "from a weak system. Add a judge that scores every system."
        )
    if not ranking.are_linked(np.isfinite(standings.leading.cells)):
        yield "Some systems share no task with the rest, so their places against them mean nothing."


def _gaps(report: RankReport, sheet: Scoresheet, standings: Standings) -> Iterator[str]:
    if sheet.forfeits:
        names, systems = sheet.layout.systems
        whose = codes(names[system] for system in np.unique(systems[[*sheet.forfeits]]))
        yield (
            f"{count(len(sheet.forfeits), 'answer')} of {whose} scored 0 for being cut off or "
            "refused."
        )
    if missing := sum(judge.missing for judge in report.judges):
        yield (
            f"{count(missing, 'score is', 'scores are')} missing. The other judges stand in, each "
            "corrected for how harsh it is."
        )
    tasks = len(standings.leading.task_weights)
    if partial := [system.name for system in report.systems if 0 < system.tasks < tasks]:
        yield (
            f"Some tasks have no score for {codes(partial)}. Each gap is filled in from how hard "
            "the task is and how the system does elsewhere."
        )
    if unranked := [system.name for system in report.systems if not system.tasks]:
        fix = ""
        if any(name in judge.sits_out for name in unranked for judge in report.judges):
            fix = " Add a judge from another vendor, or pass `--keep-own-vendor`."
        yield f"Not ranked, with no score that counts on a shared task: {codes(unranked)}.{fix}"
