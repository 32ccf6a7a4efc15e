"""Takes single measurements, by call or by computation, with what all of a run's jobs share."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from adoptgate.errors import Incomplete
from adoptgate.measure.asking import Asking, is_settled
from adoptgate.measure.brake import Brake
from adoptgate.measure.budget import Budget, Purse
from adoptgate.measure.jobs import Answers, Call, Computation, Reading
from adoptgate.measure.journal import Journal, Record
from adoptgate.measure.line import COME_BACK, Line
from adoptgate.measure.throttle import Throttle
from adoptgate.measurements import Measurement, Measurements, Series
from adoptgate.providers.client import Client
from adoptgate.providers.faults import Fault
from adoptgate.providers.messages import Callee
from adoptgate.providers.prices import Tariff
from adoptgate.spec.endpoints import Endpoint
from adoptgate.spec.samples import Item
from adoptgate.text import code

COMPUTATIONS_AT_ONCE = 8
OUTAGE_CALLS = 3
"""This many calls that ran out of retries, while no other was answered, are an outage."""
HOPELESS_ITEMS = 50
"""A job with this many failures and no result is not worth paying for further."""


@dataclass(frozen=True)
class Equipment:
    """What lasts from one `Lab.measure` to the next."""

    endpoints: Mapping[str, Endpoint]
    env: Mapping[str, str]
    account: str
    tariff: Callable[[Callee], Tariff]
    check_prices: Callable[[list[Callee]], None]
    journal: Journal
    purse: Purse


class Bench:
    def __init__(
        self,
        equipment: Equipment,
        table: Measurements,
        calls_due: Mapping[Call, int],
        brake: Brake,
        mention: Callable[[str], None],
    ) -> None:
        self._equipment, self._table, self._brake = equipment, table, brake
        self._mention = mention
        self._due = Counter(calls_due)
        self._budget = Budget(equipment.purse, self._still_needed)
        self._tariffs = {job: equipment.tariff(job.callee) for job in calls_due}
        self._lines: dict[Call, Line] = {}
        self._throttles: dict[str, Throttle] = {}
        self._computing = asyncio.Semaphore(COMPUTATIONS_AT_ONCE)
        self._fruitful: set[Series] = {
            job.series
            for job in calls_due
            if any(not held.failure for held in table.column(job.series).values())
        }
        self._failures: Counter[Series] = Counter()
        self.held_back: list[Measurement] | None = None
        """While this is a list, measurements wait in it and the table is left alone."""
        self.is_last_batch = False

    def note(self, measurement: Measurement) -> None:
        if self.held_back is None:
            self._table.add(measurement)
        else:
            self.held_back.append(measurement)

    async def compute(self, job: Computation, item: Item, answers: Answers) -> Reading:
        async with self._computing:
            self._brake.check()
            reading = await job.compute(item, answers)
        taken, reply = reading.measurement, reading.reply
        if reply and taken.origin != "recorded":
            taken.reply = taken.reply or reply.digest
            self._equipment.journal.add(job.series, item.id, Record(reply, taken.reply))
        self.note(taken)
        return reading

    async def call(self, job: Call, item: Item, answers: Answers) -> Reading:
        equipment = self._equipment
        asking = Asking(
            job, item, answers, journal=equipment.journal, tariff=self._tariffs[job],
            url=equipment.endpoints[job.callee.endpoint].url, account=equipment.account,
        )  # fmt: skip
        asking.recall(self._table.column(job.series).get(item.id))
        if asking.reading.measurement.asks:
            self.note(asking.reading.measurement)
        fault = None
        if not is_settled(asking.reading.measurement):
            fault = await asking.ask(self._line(job), self.note)
        self._due[job] -= 1
        if failure := asking.reading.measurement.failure:
            self._halt_if_hopeless(job, failure, fault)
        else:
            self._fruitful.add(job.series)
        return asking.reading

    async def close(self) -> None:
        for line in self._lines.values():
            await line.client.close()

    def _halt_if_hopeless(self, job: Call, failure: str, fault: Fault | None) -> None:
        barren = job.series not in self._fruitful
        self._failures[job.series] += 1
        # With nothing left to begin, a few failed items are for `max_missing` to judge.
        if (
            fault
            and self._lines[job].unanswered >= OUTAGE_CALLS
            and (barren or not self.is_last_batch)
        ):
            fix = f"Check the endpoint's `url` and the provider's status. {COME_BACK}"
            self._brake.pull(self._lines[job].problem("is not answering", fault, fix))
        elif barren and self._failures[job.series] >= HOPELESS_ITEMS:
            self._brake.pull(
                Incomplete(
                    f"{code(job.callee.use)} gave no result for any of {HOPELESS_ITEMS} items "
                    f"({fault or failure}).",
                    "The rest were not paid for. Correct its settings or its prompt.",
                )
            )

    def _line(self, job: Call) -> Line:
        if job not in self._lines:
            self._equipment.check_prices([job.callee])
            name = job.callee.endpoint
            endpoint = self._equipment.endpoints[name]
            self._lines[job] = Line(
                callee=job.callee,
                endpoint=endpoint,
                tariff=self._tariffs[job],
                client=Client(job.callee, endpoint, self._equipment.env),
                throttle=self._throttles.setdefault(name, Throttle(endpoint.concurrency)),
                budget=self._budget,
                purse=self._equipment.purse,
                brake=self._brake,
                mention=self._mention,
            )
        return self._lines[job]

    def _still_needed(self) -> float:
        """What the calls that are still due will probably cost."""
        return sum(line.usual_cost * max(0, self._due[job]) for job, line in self._lines.items())
