"""The team's own application as the source of answers: one run of its command for each case."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from adoptgate.config.criteria import ModelSwap
from adoptgate.config.datasets import Item
from adoptgate.errors import Incomplete, Invalid
from adoptgate.kinds.base import TrialInputs
from adoptgate.kinds.environment import VARIABLES, without_secrets
from adoptgate.kinds.model_answers import given_answer, stated_answer
from adoptgate.kinds.model_series import CRASHED, Arm
from adoptgate.kinds.sandbox import IF_BASE_IS_BROKEN, MOST_BYTES, Ran, Sandbox
from adoptgate.providers.messages import Reply
from adoptgate.runner.jobs import Answers, Computation, JobResult
from adoptgate.runner.runner import Runner
from adoptgate.text import code
from adoptgate.trial.measurements import Measurements, Series

FIRST_CASES = 3
"""The control is run on so many cases."""
MOST_FAILURES_IN_A_ROW = 10
_WITHHELD = ("reference", "output")


class Application:
    def __init__(self, inputs: TrialInputs, section: ModelSwap, *, is_timed: bool) -> None:
        assert section.command
        self._inputs, self._command = inputs, section.command
        self.sandbox = Sandbox(inputs, section, is_timed=is_timed)
        self.errors: dict[tuple[Series, str], str] = {}
        """The end of the output of each run that went wrong, by series and case."""
        self._copies: dict[Series, Path] = {}
        self._first_runs: dict[tuple[Series, str], Ran] = {}
        self._logged: set[tuple[str, str]] = set()
        self._failures_in_a_row: Counter[str] = Counter()
        self.needs_checking = True

    def prepare(
        self, runner: Runner, sides: Sequence[Arm], cases: Sequence[Item], table: Measurements
    ) -> None:
        """Gives each round its own copy. Raises a `Problem` if the application cannot be used."""
        self._slots = asyncio.Semaphore(self._command.concurrency)
        self.sandbox.saw_calls |= any(held.calls for held in table)
        for side in sides:
            for series in map(side.answers, range(side.repeats)):
                if series not in self._copies:
                    self._copies[series] = self.sandbox.copy(runner, side)
        if self.needs_checking:
            may_work = sides if self._inputs.may_be_broken else sides[:1]
            self._check_answers(runner, may_work, cases, table)
            self._check_obeys_the_model(runner, sides[1], cases[:FIRST_CASES])
            self.needs_checking = False

    def answering(self, side: Arm, repeat: int) -> Computation:
        series = side.answers(repeat)

        async def compute(item: Item, _: Answers) -> JobResult:
            async with self._slots:
                if self._failures_in_a_row[side.name] >= MOST_FAILURES_IN_A_ROW:
                    failure = "not run, because the command kept failing"
                    return JobResult(series.measurement(item.id, failure=failure))
                ran = self._first_runs.pop((series, item.id), None) or await self._run(
                    self._copies[series], side, series.repeat, item
                )
                result = self._read(ran, side, series, item)
                in_a_row = self._failures_in_a_row[side.name] + 1
                self._failures_in_a_row[side.name] = 0 if result.reply else in_a_row
                return result

        return Computation(series=series, compute=compute)

    def _check_answers(
        self, runner: Runner, sides: Sequence[Arm], cases: Sequence[Item], table: Measurements
    ) -> None:
        """One of these sides must answer, so that a runner without dependencies rejects nothing."""
        known = (held for side in sides for held in table.column(side.answers(0)).values())
        if any(not (held.failure or held.error) for held in known):
            return
        for side, case in product(sides, cases[:MOST_FAILURES_IN_A_ROW]):
            series = side.answers(0)
            ran = self.sandbox.perform(
                runner, partial(self._run, self._copies[series], side, 0, case)
            )
            self._first_runs[series, case.id] = ran
            if not (failure := self._parse(ran)[2] or ran.outage):
                return
        self.sandbox.log(f"For the {side.name}, the command", ran)
        raise Incomplete(
            f"The command fails for the {side.name} on each of its first cases "
            f"({ran.outage or ran.cause(ran.output, str(failure))}).",
            "The log has the end of its output. Check that it runs on the base commit, with its "
            f"dependencies and its `setup`. {IF_BASE_IS_BROKEN}",
        )

    def _check_obeys_the_model(self, runner: Runner, side: Arm, cases: Sequence[Item]) -> None:
        """Where the meter sees calls, it shows which model they name, and no control is needed."""
        if self.sandbox.saw_calls or not side.model.llm:
            return
        folder = self.sandbox.copy(runner, side)

        async def control() -> list[Ran]:
            return [await self._run(folder, side, None, case) for case in cases]

        answered = sum(not ran.ended.failure for ran in self.sandbox.perform(runner, control))
        if answered > len(cases) / 2 and not self.sandbox.saw_calls:
            raise Invalid(
                "The command still answers with a model that does not exist, so it ignores "
                "the setting or hides the error.",
                f"Have it use {code(VARIABLES['model'])}, and exit with an error "
                "when the model's call fails.",
                self._inputs.base.criteria_document.place("model_swap", "command"),
            )

    async def _run(self, folder: Path, side: Arm, repeat: int | None, item: Item) -> Ran:
        case = {column: cell for column, cell in item.cells.items() if column not in _WITHHELD}
        stdin = json.dumps(case).encode() + b"\n"
        return await self.sandbox.run(folder, side, repeat, item.digest, stdin)

    def _parse(self, ran: Ran) -> tuple[Reply, float | None, str | None]:
        """The answer, the cost that it states, and what went wrong."""
        ended, printed = ran.ended, ran.ended.stdout.decode(errors="replace")
        failure = ended.failure or ("printed too much" if len(ended.stdout) >= MOST_BYTES else None)
        if ran.calls.refusals:
            failure = failure or "made a request that was refused"
        if failure or self._command.reply == "text":
            return Reply(printed.strip()), None, failure
        try:
            return *stated_answer(json.loads(printed)), None
        except (ValueError, RecursionError):
            return Reply(""), None, "did not print a JSON object with `output`"

    def _read(self, ran: Ran, side: Arm, series: Series, item: Item) -> JobResult:
        if ran.outage:
            return JobResult(series.measurement(item.id, failure=ran.outage))
        reply, stated, failure = self._parse(ran)
        found: dict[str, Any] = ran.usage() if self.sandbox.saw_calls else {"cost_usd": stated}
        if failure:
            cause = ran.cause(ran.output, f"the command {failure}")
            self.errors[series, item.id] = without_secrets(ran.output, self._inputs)
            if (side.name, cause) not in self._logged:
                self._logged.add((side.name, cause))
                self.sandbox.log(f"For the {side.name}, the command", ran)
            if not self.sandbox.tells_outages:
                return JobResult(series.measurement(item.id, failure=f"{CRASHED}: {cause}"))
            reply, found["error"] = Reply("", "cut off"), cause
        if not reply.tool_calls:
            reply = replace(reply, tool_calls=tuple(ran.calls.tool_calls))
        seconds = None if ran.calls.was_replayed else ran.ended.seconds - ran.calls.seconds_held_up
        return given_answer(series, item.id, reply, "computed", seconds=seconds, **found)
