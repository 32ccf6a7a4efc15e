"""`report.json` of a ranking. Scores are on the 0 to 1 scale, and null is undefined."""

import math
from itertools import combinations

import numpy as np

from adoptgate.choose.rank.scoresheet import Scoresheet
from adoptgate.choose.rank.standings import Standings
from adoptgate.decide.frame import seed_of
from adoptgate.panels import ranking
from adoptgate.panels.health import length_bias
from adoptgate.panels.ranking import Ranking
from adoptgate.report.model import Report
from adoptgate.spec.fields import Strict
from adoptgate.stats.arrays import Interval, defined


class JudgeResult(Strict):
    name: str
    weight: float | None
    agreement: float
    vendor: str | None
    missing: int
    """Answers that it may score, and did not."""
    sits_out: list[str]
    """The systems from its own vendor."""
    length_bias: float | None


class Scored(Strict):
    name: str
    score: float | None


class SystemResult(Scored):
    interval: Interval | None
    plain: float | None
    """With equal weights for judges and for tasks."""
    plain_interval: Interval | None
    tasks: int
    vendor: str | None


class DomainResult(Strict):
    name: str
    tasks: int
    systems: list[Scored]
    """Best first."""
    leader_is_clear: bool


class DomainPair(Strict):
    domains: tuple[str, str]
    tau: float | None


class RankReport(Report):
    judges: list[JudgeResult]
    """Heaviest first."""
    systems: list[SystemResult]
    """Best first, and those with no score last."""
    ties: list[tuple[str, str]]
    """Neighbours that cannot be told apart."""
    domains: list[DomainResult]
    domain_agreement: list[DomainPair]
    panel_reliability: float | None
    discriminating_share: float | None
    licensed: bool

    @property
    def fails(self) -> bool:
        return False


def judges(sheet: Scoresheet, standings: Standings) -> list[JudgeResult]:
    layout, agreed = sheet.layout, standings.health.agreement
    missing = np.delete(np.isnan(sheet.scores) & layout.allowed, [*sheet.forfeits], 1).sum(axis=1)
    found = [
        JudgeResult(
            name=layout.judges[judge],
            weight=None if agreed.weights is None else agreed.weights[judge],
            agreement=agreed.with_rest[judge],
            vendor=layout.vendors[layout.judges[judge]],
            missing=missing[judge],
            sits_out=[layout.systems.names[s] for s in np.flatnonzero(layout.sits_out[judge])],
            length_bias=defined(length_bias(sheet.scores[judge], sheet.lengths)),
        )
        for judge in agreed.order
    ]
    return sorted(found, key=lambda judge: -round(judge.weight or 0, 9))


def systems(sheet: Scoresheet, standings: Standings) -> list[SystemResult]:
    names, order = sheet.layout.systems.names, standings.leading.order
    weighted, plain, seed = standings.weighted, standings.plain, seed_of(sheet.sample.digest)
    return [
        SystemResult(
            name=names[system],
            score=_score(weighted, system) if weighted else None,
            interval=weighted.interval(system, seed) if weighted else None,
            plain=_score(plain, system),
            plain_interval=plain.interval(system, seed),
            tasks=np.isfinite(standings.leading.cells[system]).sum(),
            vendor=sheet.layout.vendors[names[system]],
        )
        for system in [*order, *(system for system in range(len(names)) if system not in order)]
    ]


def domains(sheet: Scoresheet, standings: Standings) -> list[DomainResult]:
    names = sheet.layout.systems.names
    return [
        DomainResult(
            name=name,
            tasks=len(found.task_weights),
            systems=[Scored(name=names[s], score=_score(found, s)) for s in found.order],
            leader_is_clear=found.is_ahead(*found.order[:2]),
        )
        for name, found in standings.domains.items()
    ]


def domain_agreement(standings: Standings) -> list[DomainPair]:
    """Least alike first."""
    pairs = [
        DomainPair(
            domains=(one, other), tau=defined(ranking.kendall_tau(first.scores, second.scores))
        )
        for (one, first), (other, second) in combinations(standings.domains.items(), 2)
    ]
    return sorted(pairs, key=lambda pair: math.inf if pair.tau is None else pair.tau)


def _score(found: Ranking, system: int) -> float | None:
    """Levelling the judges can carry a score just past the end of the scale."""
    return defined(np.clip(found.scores[system], 0, 1))
