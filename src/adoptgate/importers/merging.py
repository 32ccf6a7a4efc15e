"""Several runs as one sample, in which the same answer has the same id."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from adoptgate import digests
from adoptgate.errors import Invalid
from adoptgate.importers.answers import Answer, Run, Score
from adoptgate.text import code


@dataclass(frozen=True)
class Judge:
    metric: str
    scores: dict[str, Score] = field(default_factory=dict)
    """By item."""

    @property
    def values(self) -> list[float]:
        return [score.value for score in self.scores.values() if score.value is not None]


@dataclass(frozen=True)
class Merged:
    answers: dict[str, Answer]
    """By id."""
    judges: dict[str, Judge]
    """By name."""


def merge(runs: Sequence[Run]) -> Merged:
    merged = Merged({}, {})
    for run in runs:
        answers = dict(_with_ids(run.answers))
        for item, answer in answers.items():
            merged.answers.setdefault(item, answer)
        for (metric, grader), scores in _by_judge(answers).items():
            name = _name_for(metric, grader, scores, merged.judges)
            merged.judges.setdefault(name, Judge(metric)).scores.update(scores)
    return merged


def _with_ids(answers: Iterable[Answer]) -> Iterator[tuple[str, Answer]]:
    """A tool's own ids name a position or a run, so they could pair two different answers.

    The first letter stops a spreadsheet from reading an id as a number.
    """
    times: Counter[str] = Counter()
    for answer in answers:
        item = "a" + digests.short([answer.system, answer.input, answer.reference, answer.output])
        times[item] += 1
        yield item if times[item] == 1 else f"{item}-{times[item]}", answer


def _by_judge(answers: Mapping[str, Answer]) -> dict[tuple[str, str], dict[str, Score]]:
    scores = [(item, score) for item, answer in answers.items() for score in answer.scores]
    graders: dict[str, set[str]] = defaultdict(set)
    for _, score in scores:
        graders[score.metric] |= {score.grader} - {""}
    found: dict[tuple[str, str], dict[str, Score]] = defaultdict(dict)
    for item, score in scores:
        # A score that took no call, as for an empty answer, belongs to the metric's one grader.
        only = min(graders[score.metric]) if len(graders[score.metric]) == 1 else ""
        column = found[score.metric, score.grader or only]
        if item in column:
            raise Invalid(
                f"One answer has two scores named {code(score.metric)}, from one grader.",
                "Give each metric a name of its own, and run the tool again.",
            )
        is_a_number = score.value is not None and math.isfinite(score.value)
        column[item] = score if is_a_number else replace(score, value=None)
    return found


def _name_for(
    metric: str, grader: str, scores: Mapping[str, Score], judges: Mapping[str, Judge]
) -> str:
    """A run that scores the same answers differently is another judge, even by the same name."""
    stem = "@".join(filter(None, [_plain(metric) or "score", _plain(grader)]))
    spellings = {name.casefold(): name for name in judges}  # a gate reads names in any case
    for number in count(1):
        name = stem if number == 1 else f"{stem}-run{number}"
        name = spellings.get(name.casefold(), name)
        held = judges.get(name)
        if held is None or (
            held.metric == metric
            and all(held.scores.get(item, score) == score for item, score in scores.items())
        ):
            break
    return name


def _plain(name: str) -> str:
    """With nothing that a spreadsheet would run as a formula."""
    return re.sub(r"[^\w.:/+@]+", "-", name).strip("-+@.:")[:90]
