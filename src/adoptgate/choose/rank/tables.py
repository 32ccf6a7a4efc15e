"""A ranking's results as tables, and as exhibits for the HTML report."""

import math
from collections.abc import Iterator

from adoptgate.choose.rank.results import RankReport, SystemResult
from adoptgate.choose.rank.scoresheet import Scoresheet
from adoptgate.choose.rank.standings import Standings
from adoptgate.panels import wording
from adoptgate.report.model import Bar, Bars, Exhibit, Listing, Table, table
from adoptgate.stats.arrays import Interval


def tables(report: RankReport, sheet: Scoresheet, standings: Standings) -> Iterator[Table]:
    yield _ranking(report)
    yield from _domains(report, sheet.layout.domain_column)
    yield _judges(report)
    for health in wording.health_table("Panel health", standings.health):
        yield health.model_copy(update={"folded": False})
    scorers = [
        ("The panel", standings.answers),
        *zip(sheet.layout.judges, sheet.scores, strict=True),
    ]
    for length in wording.length_table(scorers, sheet.lengths):
        yield length.model_copy(update={"folded": False})


def exhibits(report: RankReport, sheet: Scoresheet, standings: Standings) -> Iterator[Exhibit]:
    systems, layout = report.systems, sheet.layout
    charts = {
        "Weighted scores": [_bar(s.name, s.score, s.interval) for s in systems],
        "Plain scores": [_bar(s.name, s.plain, s.plain_interval) for s in systems],
        "Judges' weights": [_bar(judge.name, judge.weight) for judge in report.judges],
    }
    yield from (Bars(title, [*filter(None, bars)]) for title, bars in charts.items() if any(bars))
    rows = [
        [item, layout.systems.names[system], *map(wording.figure, (panel, *scores))]
        for item, system, panel, scores in zip(
            layout.ids,
            layout.systems.codes,
            standings.answers.tolist(),
            sheet.scores.T.tolist(),
            strict=True,
        )
    ]
    yield Listing("Every answer", ["Item", "System", "Panel", *layout.judges], rows)


def _ranking(report: RankReport) -> Table:
    tied = {second for _, second in report.ties}
    weighted = any(system.score is not None for system in report.systems)

    def place(system: SystemResult, field: str) -> str:
        if (own := getattr(system, field)) is None:
            return ""
        return str(1 + sum(round((getattr(s, field) or 0) - own, 9) > 0 for s in report.systems))

    rows = [
        [
            place(system, "score" if weighted else "plain") + " ≈" * (system.name in tied),
            system.name,
            _figure(system.score),
            _range(system.interval),
            _figure(system.plain),
            _range(system.plain_interval),
            place(system, "plain"),
        ]
        for system in report.systems
    ]
    columns = ["Rank", "System", "Weighted", "95% interval", "Plain", "95% interval", "Plain rank"]
    note = "Scores run from 0 to 1." + " ≈ cannot be told apart from the row above." * bool(tied)
    return table("Ranking", columns, rows, note, folded=False)


def _domains(report: RankReport, column: str) -> Iterator[Table]:
    if len(report.domains) < 2:
        return
    leaders = [
        [
            domain.name,
            f"{domain.tasks:,}",
            domain.systems[0].name,
            "yes" if domain.leader_is_clear else "no",
            ", ".join(system.name for system in domain.systems[1:4]),
        ]
        for domain in report.domains
    ]
    columns = [column.capitalize(), "Tasks", "First", "Clear lead", "Then"]
    yield table(f"By {column}", columns, leaders, folded=False)
    pairs = [[*pair.domains, _figure(pair.tau)] for pair in report.domain_agreement]
    note = "1 is the same order of systems, and -1 the reverse."
    yield table(
        "Agreement between them", ["One", "Other", "Kendall's tau"], pairs, note, folded=False
    )
    for domain in report.domains:
        rows = [[system.name, _figure(system.score)] for system in domain.systems]
        yield table(f"Ranking in {domain.name}", ["System", "Score"], rows)


def _judges(report: RankReport) -> Table:
    rows = [
        [
            judge.name,
            judge.vendor or "unknown",
            "" if judge.weight is None else f"{judge.weight:.1%}",
            f"{judge.missing:,}",
            ", ".join(judge.sits_out),
        ]
        for judge in report.judges
    ]
    unknown = not (all(j.vendor for j in report.judges) and all(s.vendor for s in report.systems))
    note = "A name that does not show its vendor matches none. Declare it: --vendor NAME=VENDOR."
    columns = ["Judge", "Vendor", "Weight", "Unscored", "Sits out for"]
    return table("Judges", columns, rows, note if unknown else "", folded=False)


def _bar(label: str, value: float | None, interval: Interval | None = None) -> Bar | None:
    return None if value is None else Bar(label, value, _figure(value), interval)


def _figure(value: float | None) -> str:
    return wording.figure(math.nan if value is None else value)


def _range(interval: Interval | None) -> str:
    return " to ".join(map(_figure, interval or ()))
