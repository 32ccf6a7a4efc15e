"""The line to one model: attempts within the cap and the endpoint's patience, until one answers."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from adoptgate.errors import Incomplete
from adoptgate.measure import limits
from adoptgate.measure.brake import Brake
from adoptgate.measure.budget import Budget, Purse
from adoptgate.measure.throttle import Throttle
from adoptgate.providers.client import Client
from adoptgate.providers.faults import TIMED_OUT, Fault
from adoptgate.providers.messages import Callee, Reply, Request
from adoptgate.providers.prices import Tariff
from adoptgate.spec.endpoints import Endpoint
from adoptgate.spec.usage import Usage
from adoptgate.text import code

LONGEST_WAIT = 120
"""A provider that asks for more seconds than this halts the run."""
# The first wait and the longest, in seconds. Rate limits mostly run by the minute.
BACKOFF = {"passing": (0.1, 4.0), "crowded": (0.4, 30.0)}
TIMEOUT_WEIGHT = 2
"""An attempt that timed out was slow and may have been billed, so it uses up this many retries."""

COME_BACK = "Run again later. Everything measured so far is kept."


@dataclass(slots=True)
class Errand:
    """One request, and what has been spent on it."""

    request: Request
    keep: Callable[[Reply, float], None]
    """Given the reply and its seconds, before the money for it is settled."""
    allowance: int = limits.DEFAULT_OUTPUT
    wasted: list[Usage | None] = field(default_factory=list)


@dataclass(kw_only=True)
class Line:
    callee: Callee
    endpoint: Endpoint
    tariff: Tariff
    client: Client
    throttle: Throttle
    budget: Budget
    purse: Purse
    brake: Brake
    mention: Callable[[str], None]
    replies: int = 0
    unanswered: int = 0
    """Calls given up on, with no reply to any other call since they began."""
    usual_cost: float = 0.0
    _priced: int = 0
    _overrun: float = 0.0
    """The dearest call that cost more than was thought possible."""

    async def call(self, errand: Errand) -> Reply | Fault:
        """Raises a `Problem` where no call could succeed, and `Stopped` if the run is stopping."""
        failures, replies_before = 0, self.replies
        while True:
            async with self.throttle:
                sent_in_round = self.throttle.round
                outcome = await self._attempt(errand)
                if isinstance(outcome, Reply):
                    self.replies, self.unanswered = self.replies + 1, 0
                    self.throttle.answered()
                    return outcome
                self._halt_if_final(outcome)
                if outcome.kind == "crowded":
                    await self._give_way(outcome, sent_in_round)
                    continue
            failures += TIMEOUT_WEIGHT if outcome.cause == TIMED_OUT else 1
            if outcome.kind == "item":
                return outcome
            if failures > self.endpoint.retries:
                self.unanswered += self.replies == replies_before
                return outcome
            await self._back_off(outcome, failures)

    def problem(self, what: str, fault: Fault, fix: str) -> Incomplete:
        return Incomplete(f"{code(self.callee.use)} {what} ({str(fault).rstrip('.')}).", fix)

    def _halt(self, problem: Incomplete) -> Incomplete:
        """Brakes before this call's place is handed to the next."""
        self.brake.pull(problem)
        return problem

    def _halt_if_final(self, fault: Fault) -> None:
        if fault.kind == "fatal":
            raise self._halt(self.problem("cannot be called", fault, fault.fix))
        if fault.wait and fault.wait > LONGEST_WAIT:
            raise self._halt(
                self.problem(f"asks for a wait of {fault.wait:,.0f} s", fault, COME_BACK)
            )

    async def _give_way(self, fault: Fault, sent_in_round: int) -> None:
        """Waits with the call's place held, so that no other call is sent in its stead."""
        self.throttle.crowded(sent_in_round)
        if self.throttle.refusals > self.endpoint.retries:
            raise self._halt(self.problem("stays over its rate limit", fault, COME_BACK))
        await self._back_off(fault, self.throttle.refusals)

    async def _back_off(self, fault: Fault, failures: int) -> None:
        first, longest = BACKOFF[fault.kind]
        ours = min(longest, first * 2 ** max(0, failures - 1))
        self.mention(f"Retrying {self.callee.use} after {fault.cause}.")
        if fault.wait:
            await self.brake.sleep(fault.wait + random.uniform(0, min(ours, fault.wait / 4)))
        else:
            await self.brake.sleep(random.uniform(ours / 2, ours))

    async def _attempt(self, errand: Errand) -> Reply | Fault:
        self.brake.check()
        request = errand.request
        limit = wanted = limits.output_limit(self.callee, self.tariff, errand.allowance)
        content, worst = self.client.content(request, limit), 0.0
        if limit and self.tariff.costs_money:
            limit, worst = await self._afford(request, len(content), limit)
            content = content if limit == wanted else self.client.content(request, limit)
        self.budget.reserve(worst)
        cost, began = None, time.monotonic()
        try:
            outcome = await self.client.send(request, limit, content)
            cost = self._count(outcome, worst)
            if isinstance(outcome, Fault):
                errand.wasted += [outcome.usage] if outcome.usage else []
            elif limit != wanted and outcome.ending == "cut off":
                raise self._out_of_money(request, len(content), wanted or 0)
            else:
                errand.keep(outcome, round(time.monotonic() - began, 4))
        finally:
            self.budget.settle(worst, cost)
        return outcome

    async def _afford(self, request: Request, size: int, limit: int) -> tuple[int, float]:
        """The output limit that the budget allows, and the worst that the call can then cost."""
        if not self._priced:
            self.usual_cost = limits.likely_cost(self.tariff, size, limit)
        given = limits.most_input(request, size)
        worst = self.tariff.worst(given, limit)
        await self.budget.wait_for_room(lambda: max(worst, self._overrun))
        self.brake.check()
        least = limits.output_limit(self.callee, self.tariff, limits.LEAST_OUTPUT) or limit
        affordable = limit
        while max(worst, self._overrun) > self.budget.left:
            if affordable == least:
                raise self._out_of_money(request, size, limit)
            affordable = max(least, affordable * 3 // 4)
            worst = self.tariff.worst(given, affordable)
        return affordable, max(worst, self._overrun)

    def _out_of_money(self, request: Request, size: int, limit: int) -> Incomplete:
        worst = max(self.tariff.worst(limits.most_input(request, size), limit), self._overrun)
        return self._halt(self.budget.exhausted(code(self.callee.use), worst))

    def _count(self, outcome: Reply | Fault, worst: float) -> float | None:
        """What an attempt cost. None is unknown."""
        if isinstance(outcome, Fault) and not outcome.usage:
            return None if outcome.maybe_billed else 0.0
        self.purse.calls += 1
        if (cost := self.tariff.cost(outcome.usage)) is None:
            self.purse.is_known = False
            return None
        self._priced += 1
        self.usual_cost += (cost - self.usual_cost) / self._priced
        if cost > worst:
            self._overrun = max(self._overrun, cost)
        return cost
