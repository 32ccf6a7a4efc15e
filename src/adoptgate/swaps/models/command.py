"""Answers from the team's own application, run once for each case."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from adoptgate.errors import Invalid
from adoptgate.measure.jobs import Answers, Computation, Reading
from adoptgate.measurements import Series
from adoptgate.providers.messages import Reply
from adoptgate.spec.programs import Command
from adoptgate.spec.samples import Item
from adoptgate.swaps.kind import Setting
from adoptgate.swaps.models import answers, environment, processes, workshop
from adoptgate.swaps.models.processes import Ended
from adoptgate.swaps.models.series import Side
from adoptgate.swaps.models.workshop import Copy
from adoptgate.text import code

CONTROL_CASES = 3
MOST_FAILURES_IN_A_ROW = 10
_WITHHELD = ("reference", "output")


class Application:
    def __init__(self, setting: Setting, command: Command, sides: Sequence[Side]) -> None:
        self._setting, self.command, self._sides = setting, command, sides
        self._copies: dict[str, Copy] = {}
        self._failures_in_a_row: Counter[str] = Counter()
        self._slots = asyncio.Semaphore(command.concurrency)

    @contextmanager
    def ready(self, cases: Sequence[Item]) -> Iterator[None]:
        """Raises a `Problem` if the application cannot be set up, or ignores the model."""
        setting = self._setting
        with workshop.opened(setting, self.command, setting.base_commit) as shop:
            control = shop.copy_for(self._sides[-1].model, is_control=True)
            tries = [processes.alone(self._run(control, case)) for case in cases[:CONTROL_CASES]]
            if sum(not ended.failure for ended in tries) > len(tries) / 2:
                raise Invalid(
                    "The command still answers with a model that does not exist, so it ignores "
                    "the setting or hides the error.",
                    f"Have it use {code(environment.VARIABLES['model'])}, and exit with an error "
                    "when the model's call fails.",
                    setting.base.criteria_document.place("model_swap", "command"),
                )
            self._copies = {side.name: shop.copy_for(side.model) for side in self._sides}
            yield

    def answering(self, side: Side, repeat: int) -> Computation:
        series = side.answers(repeat)

        async def compute(item: Item, _: Answers) -> Reading:
            async with self._slots:
                if self._failures_in_a_row[side.name] >= MOST_FAILURES_IN_A_ROW:
                    failure = "not run, because the command kept failing"
                    return Reading(series.measurement(item.id, failure=failure))
                ended = await self._run(self._copies[side.name], item)
                reading = self._read(ended, series, item)
                if reading.reply:
                    self._failures_in_a_row[side.name] = 0
                    return reading
                if not self._failures_in_a_row[side.name]:
                    workshop.show(self._setting, f"For the {side.name}, the command", ended)
                self._failures_in_a_row[side.name] += 1
                return reading

        return Computation(series=series, compute=compute)

    async def _run(self, copy: Copy, item: Item) -> Ended:
        case = {column: cell for column, cell in item.cells.items() if column not in _WITHHELD}
        script, seconds = self.command.run, self.command.timeout_seconds
        stdin = json.dumps(case).encode() + b"\n"
        return await processes.run(script, copy.folder, copy.env, seconds, stdin)

    def _read(self, ended: Ended, series: Series, item: Item) -> Reading:
        failure = ended.failure or (
            len(ended.stdout) >= processes.MOST_BYTES and "printed too much"
        )
        printed = ended.stdout.decode(errors="replace")
        reply, cost = Reply(printed.strip()), None
        if not failure and self.command.reply == "json":
            try:
                reply, cost = answers.stated(json.loads(printed))
            except (ValueError, RecursionError):
                failure = "did not print a JSON object with `output`"
        if failure:
            return Reading(series.measurement(item.id, failure=f"the command {failure}"))
        return answers.given(
            series, item.id, reply, "computed", cost_usd=cost, seconds=ended.seconds
        )
