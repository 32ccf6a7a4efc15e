"""What there is to measure. A job fills one series of the table, item by item."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from adoptgate import digests
from adoptgate.config.datasets import Item
from adoptgate.config.lineup import Pairwise
from adoptgate.providers.messages import LLMConfig, Reply, Request
from adoptgate.scoring import prompts, replies
from adoptgate.scoring.normalization import without_thinking
from adoptgate.scoring.prompts import (
    pairwise_requester,
    pairwise_schema,
    pairwise_template,
    read_comparison,
)
from adoptgate.scoring.replies import Grade, Unscored
from adoptgate.trial.lineups import Judge
from adoptgate.trial.measurements import Measurement, Measurements, Series

MOST_ASKS = 3
"""Replies to one request, over all the runs of a trial, before the item stays unscored."""
Answers = Sequence[Reply]
"""The replies of the jobs that a job needs, in their order."""


@dataclass(frozen=True, slots=True)
class JobResult:
    measurement: Measurement
    reply: Reply | None = None
    """For the jobs that need this one. It never reaches the table."""


class Trigger(NamedTuple):
    """Makes a job due on an item whose scores, in other series, all lie in these ranges."""

    ranges: Sequence[tuple[Series, float, float]]
    only: Collection[str] | None = None

    def covers(self, item: str) -> bool:
        return self.only is None or item in self.only

    def fires(self, item: str, table: Measurements) -> bool | None:
        """None while a score that it depends on is still to come."""
        if not self.covers(item):
            return False
        for series, low, high in self.ranges:
            held = table.column(series).get(item)
            if not (is_settled(held) or (held and held.origin == "recorded")):
                return None
            if not scored_within(held, low, high):
                return False
        return True


def scored_within(held: Measurement | None, low: float, high: float) -> bool:
    return held is not None and held.score is not None and low <= held.score <= high


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    series: Series
    needs: Sequence["Call | Computation"] = ()
    only: Collection[str] | None = None
    """The ids of the items to measure, where not all."""
    triggers: Sequence[Trigger] = ()
    """Each adds the items on which it fires to `only`."""

    def covers(self, item: str) -> bool:
        """Whether it measures this item whatever the other scores are."""
        return self.only is None or item in self.only

    def is_due(self, item: str, table: Measurements) -> bool | None:
        """Whether it measures this item. None if that depends on a score still to come."""
        if self.covers(item):
            return True
        fired = {trigger.fires(item, table) for trigger in self.triggers}
        return True if True in fired else None if None in fired else False


@dataclass(frozen=True, eq=False, kw_only=True)
class Call(Job):
    llm: LLMConfig
    request: Callable[[Item, Answers], Request]
    read: Callable[[Item, Answers, Reply], Grade | Unscored]
    """Given finished replies only, unless `takes_unfinished`."""
    takes_unfinished: bool = False
    """A cut-off or refused reply is a result for `read` to judge, and is not asked for again."""
    is_timed: bool = False
    """A rule reads how long its replies take, so it never uses `economy`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Computation(Job):
    """Anything that the budget does not pay for: a check, a command, a recorded answer."""

    compute: Callable[[Item, Answers], Awaitable[JobResult]]


def grading_job(
    judge: Judge,
    answering: Call | Computation | None = None,
    *,
    repeat: int = 0,
    only: Collection[str] | None = None,
) -> Call:
    """One call: a grader grades the reply of `answering`, or else the item's stored answer.

    `grading_jobs` builds on this for judges, which may escalate.
    """
    assert judge.llm
    request = prompts.requester(judge.rubric)

    def answer(item: Item, answers: Answers) -> str:
        return without_thinking(answers[0].text) if answers else item.text("output")

    return Call(
        series=Series(judge.identity, answering.series.instrument if answering else "", repeat),
        needs=[answering] if answering else [],
        only=only,
        llm=judge.llm,
        request=lambda item, answers: request(item, answer(item, answers)),
        read=lambda item, answers, got: replies.read(judge.rubric, got.text, answer(item, answers)),
    )


def is_settled(measurement: Measurement | None) -> bool:
    """Whether there is nothing more to ask."""
    return measurement is not None and (not measurement.failure or measurement.asks >= MOST_ASKS)


def comparison_instrument(judge: Judge, how: Pairwise | None = None) -> str:
    """The identity of a judge as a comparer, which differs from its identity as a grader."""
    how, judge = how or Pairwise(), judge.comparer
    asked = [pairwise_template(how, judge.rubric), pairwise_schema(how), how.pattern, how.verdicts]
    return digests.short([judge.identity, *asked])


def comparison_job(
    judge: Judge,
    shown: Callable[[Item, Answers], tuple[str, str]],
    *,
    series: Series,
    how: Pairwise | None = None,
    needs: Sequence[Call | Computation] = (),
    only: Collection[str] | None = None,
) -> Call:
    """`shown` gives the two answers in their order. The score is 1 if the first one wins."""
    asked, judge = how or Pairwise(), judge.comparer
    assert judge.llm
    request = pairwise_requester(asked, judge.rubric)
    return Call(
        series=series,
        needs=needs,
        only=only,
        llm=judge.llm,
        request=lambda item, answers: request(item, *shown(item, answers)),
        read=lambda item, answers, got: read_comparison(asked, got.text, *shown(item, answers)),
    )


Jobs = Sequence[Call | Computation]


SomeJob = TypeVar("SomeJob", bound=Job)


def merged(jobs: Iterable[SomeJob]) -> list[SomeJob]:
    """One job for each series, which measures every item that any of its jobs would."""
    found: dict[Series, SomeJob] = {}
    for job in jobs:
        if (held := found.setdefault(job.series, job)) is not job and held.only is not None:
            only = None if job.only is None else {*held.only, *job.only}
            found[job.series] = replace(held, only=only, triggers=[*held.triggers, *job.triggers])
    return [*found.values()]


def pending_jobs(jobs: Jobs, item: Item, table: Measurements) -> list[Call | Computation]:
    """With those that a score still to come may trigger."""
    return [
        job
        for job in jobs
        if job.is_due(item.id, table) is not False
        and not is_settled(table.column(job.series).get(item.id))
    ]


def with_needs(jobs: Jobs) -> Iterator[Call | Computation]:
    for job in jobs:
        yield from with_needs(job.needs)
        yield job


def calls_due(items: Sequence[Item], jobs: Jobs, table: Measurements) -> dict[Call, int]:
    """For every call among the jobs and what they need, how many items it has still to measure."""
    if not jobs:
        return {}
    due = Counter(
        job
        for item in items
        for job in set(with_needs(pending_jobs(jobs, item, table)))
        if not is_settled(table.column(job.series).get(item.id))
    )
    return {job: due[job] for job in with_needs(jobs) if isinstance(job, Call)}
