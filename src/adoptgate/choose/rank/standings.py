"""Everything that a scoresheet says about its systems. Pure."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from adoptgate.choose.rank.scoresheet import Scoresheet
from adoptgate.decide.metrics.panel import discriminating
from adoptgate.errors import Invalid
from adoptgate.panels import agreement, ranking
from adoptgate.panels.health import Health
from adoptgate.panels.ranking import Ranking
from adoptgate.stats.arrays import Floats, Mask


@dataclass(frozen=True)
class Standings:
    health: Health
    plain: Ranking
    weighted: Ranking | None
    """None where no judge earned a weight."""
    answers: Floats
    """The panel's score for each answer."""
    domains: dict[str, Ranking]
    discriminating: Mask
    """For each task that two systems share."""
    judges_are_linked: bool

    @property
    def leading(self) -> Ranking:
        """The ranking that the report is ordered by."""
        return self.weighted or self.plain

    @property
    def ties(self) -> list[tuple[int, int]]:
        """The neighbours that cannot be told apart."""
        return [pair for pair in pairwise(self.leading.order) if not self.leading.is_ahead(*pair)]


def work_out(sheet: Scoresheet) -> Standings:
    layout = sheet.layout
    systems, tasks = layout.systems.codes, layout.tasks.codes
    scores = np.where(layout.allowed, sheet.scores, np.nan)
    agreed, equal = agreement.measure(scores, tasks), np.ones(len(scores))
    weighable = agreed.weights is not None
    weights = equal if agreed.weights is None else agreed.weights
    answers, unweighted = ranking.consensus(scores, weights), ranking.consensus(scores, equal)
    answers[[*sheet.forfeits]] = unweighted[[*sheet.forfeits]] = 0

    def rank(answers: Floats, *, weigh_tasks: bool) -> Ranking:
        cells = ranking.grid(answers, systems, tasks, len(layout.systems.names))
        return ranking.rank(cells, weigh_tasks=weigh_tasks)

    plain = rank(unweighted, weigh_tasks=False)
    weighted = rank(answers, weigh_tasks=True) if weighable else None
    if not (weighted or plain).order:
        fix = "Score more answers."
        if layout.sits_out.any():
            fix = "Add judges from other vendors, or pass `--keep-own-vendor`."
        raise Invalid("No task has scores that count for two systems.", fix)
    domains = {
        name: rank(np.where(layout.domains.codes == code, answers, np.nan), weigh_tasks=weighable)
        for code, name in enumerate(layout.domains.names if layout.domains else ())
        if layout.domains
    }
    known = np.isfinite(answers)
    makers = [layout.vendors[name] for name in layout.judges]
    return Standings(
        health=Health(layout.judges, makers, sheet.scores, agreed),
        plain=plain,
        weighted=weighted,
        answers=answers,
        domains={name: found for name, found in domains.items() if found.order},
        discriminating=discriminating(answers[known], tasks[known], systems[known]),
        judges_are_linked=ranking.are_linked(np.isfinite(scores[weights > 0])),
    )
