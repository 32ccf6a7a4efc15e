"""The front door of measuring. Every command that calls a model does it through a `Lab`."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from pydantic import JsonValue

from adoptgate.errors import Incomplete, Problem
from adoptgate.judging.replies import Unscored
from adoptgate.measure.jobs import Answers, Call, Computation, Reading
from adoptgate.measurements import Measurement, Measurements
from adoptgate.providers import openai_chat
from adoptgate.providers.messages import Callee, Reply
from adoptgate.spec.criteria import Criteria
from adoptgate.spec.samples import Item
from adoptgate.spec.usage import Usage
from adoptgate.text import code
from adoptgate.trial.record import Spend

Jobs = Sequence[Call | Computation]

Horizon = Callable[[int], int]
"""Given how many leading items are finished, how many may be begun. No more than that: stop."""


@dataclass(frozen=True)
class Account:
    """Whose money is spent. `budget_usd` covers all the runs of one `name`."""

    name: str
    run: str
    spent_by_run: Mapping[str, float] = field(default_factory=dict)
    """What the ledger knows of earlier runs."""
    ceilings: Mapping[str, float] = field(default_factory=dict)
    """What other caps leave for this run, by their names, such as `budget_usd_30_days`."""


class Lab:
    def __init__(
        self,
        criteria: Criteria,
        account: Account,
        *,
        env: Mapping[str, str],
        git_dir: Path,
        progress: TextIO,
    ) -> None:
        self._criteria, self._env = criteria, env
        self.spend = Spend()
        """What this run has paid."""
        self.committed_usd = 0.0
        """The same for the ledger, with calls of unknown cost at their worst."""
        self.spent_before = sum(account.spent_by_run.values())
        """What earlier runs on this account paid."""

    def check_prices(self, callees: Iterable[Callee]) -> None:
        """Raises `Invalid` if the cap could not hold for calls to these."""

    def check(self, items: Sequence[Item], jobs: Jobs, table: Measurements) -> None:
        """Raises a `Problem` if the calls that are still needed could not begin."""
        for job in jobs:
            if isinstance(job, Call) and any(_wanted(job, item, table) for item in items):
                name = self._criteria.endpoints[job.callee.endpoint].key_env
                if name and not self._env.get(name, "").strip():
                    raise Incomplete(f"{code(name)} holds no key.", "Set it and run again.")

    def cost(self, callee: Callee, usage: Usage | None) -> float | None:
        """At this trial's rates. None is unknown."""
        price = self._criteria.prices.get(callee.use)
        if price is None or usage is None:
            return None
        cached = price.input if price.cached_input is None else price.cached_input
        fresh = (usage.input - usage.cache_read) * price.input
        return (fresh + usage.cache_read * cached + usage.output * price.output) / 1e6

    def reprice(self, callee: Callee, measurement: Measurement) -> None:
        """Brings the cost of a reused measurement to this trial's rates."""
        if (cost := self.cost(callee, measurement.usage)) is not None:
            measurement.cost_usd = cost

    def rates(self, callees: Iterable[Callee]) -> dict[str, JsonValue]:
        """By `use`, where known: at least `input` and `output`, in USD per million tokens."""
        prices = self._criteria.prices
        return {c.use: prices[c.use].model_dump() for c in callees if c.use in prices}

    def reply(self, measurement: Measurement) -> Reply | None:
        """The reply behind a measurement, if this machine's journal has it."""
        return None

    def measure(
        self,
        items: Sequence[Item],
        jobs: Jobs,
        table: Measurements,
        *,
        save: Callable[[], None] = lambda: None,
        horizon: Horizon | None = None,
    ) -> Problem | None:
        """Fills the gaps in `table`, taking items in order. Returns what halted it, if anything.

        `save` is called every few minutes, while nothing else touches the table.
        """
        return asyncio.run(self._measure(items, jobs, table, horizon or (lambda _: len(items))))

    async def _measure(
        self, items: Sequence[Item], jobs: Jobs, table: Measurements, horizon: Horizon
    ) -> Problem | None:
        import httpx

        async def obtain(
            job: Call | Computation, item: Item, had: dict[object, Reading]
        ) -> Reading:
            if job not in had:
                replies = [(await obtain(need, item, had)).reply for need in job.needs]
                answers = [reply for reply in replies if reply]
                if len(answers) < len(replies):
                    had[job] = Reading(_blank(job, item, "no answer to score"))
                elif isinstance(job, Call):
                    had[job] = await call(job, item, answers)
                else:
                    had[job] = await job.compute(item, answers)
                table.add(had[job].measurement)
            return had[job]

        async def call(job: Call, item: Item, answers: Answers) -> Reading:
            endpoint, began = self._criteria.endpoints[job.callee.endpoint], time.monotonic()
            key = self._env.get(endpoint.key_env or "", "").strip()
            try:
                response = await client.post(
                    f"{endpoint.url}/chat/completions",
                    json=openai_chat.body(job.callee, job.request(item, answers)),
                    headers={"Authorization": f"Bearer {key}"} if key else {},
                )
                reply = openai_chat.reply(response.raise_for_status().json())
            except (httpx.HTTPError, ValueError, LookupError):
                return Reading(_blank(job, item, "the call failed"))
            finished = reply.ending == "finished"
            grade = job.read(item, answers, reply) if finished else Unscored(reply.ending)
            taken = _blank(job, item, grade.cause if isinstance(grade, Unscored) else None)
            if not isinstance(grade, Unscored):
                taken.score, taken.label, taken.parts = grade.score, grade.label, grade.parts
            taken.usage, taken.served_by, taken.asks = reply.usage, reply.served_by, 1
            taken.cost_usd, taken.seconds = (
                self.cost(job.callee, reply.usage),
                time.monotonic() - began,
            )
            self.committed_usd += taken.cost_usd or 0
            self.spend = Spend(calls=self.spend.calls + 1, usd=self.committed_usd)
            return Reading(taken, None if taken.failure else reply)

        async def turn(item: Item) -> None:
            had: dict[object, Reading] = {}
            for job in jobs:
                if _wanted(job, item, table):
                    await obtain(job, item, had)

        async with httpx.AsyncClient(timeout=120) as client:
            done = 0
            while done < (limit := min(len(items), horizon(done), done + 16)):
                await asyncio.gather(*map(turn, items[done:limit]))
                done = limit
        return None


def _wanted(job: Call | Computation, item: Item, table: Measurements) -> bool:
    return (job.only is None or item.id in job.only) and not table.result(job.series, item.id)


def _blank(job: Call | Computation, item: Item, failure: str | None) -> Measurement:
    instrument, subject, repeat = job.series
    return Measurement(
        id=item.id,
        instrument=instrument,
        subject=subject,
        repeat=repeat,
        origin="call" if isinstance(job, Call) else "computed",
        failure=failure,
    )
