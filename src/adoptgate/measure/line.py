"""The line to one model: attempts at a request until one is answered, or patience runs out."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from adoptgate.errors import Incomplete
from adoptgate.measure import limits
from adoptgate.measure.brake import Brake
from adoptgate.measure.meter import Meter
from adoptgate.measure.throttle import Throttle
from adoptgate.providers.client import Client
from adoptgate.providers.faults import TIMED_OUT, Fault
from adoptgate.providers.messages import Callee, Reply, Request
from adoptgate.spec.endpoints import Endpoint
from adoptgate.spec.usage import Usage
from adoptgate.text import code

LONGEST_WAIT = 120
"""A provider that asks for more seconds than this halts the run."""
BACKOFF = {"passing": (0.1, 4.0), "crowded": (0.4, 30.0)}
"""The first wait and the longest, in seconds. Rate limits mostly run by the minute."""
TIMEOUT_WEIGHT = 2
"""An attempt that timed out was slow and may have been billed, so it uses up this many retries."""
OUTAGE_CALLS = 3
"""This many calls that ran out of retries, while no other was answered, are an outage."""
OUTAGE_LOSSES = 12
"""So are this many attempts in a row that may have been billed, beyond those sent at once."""

_COME_BACK = "Run again later. Everything measured so far is kept."


class Unavailable(Incomplete):
    """A model refuses every call, or answers none, as it would once it is retired."""

    def __init__(self, use: str, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.use = use


@dataclass(slots=True)
class Query:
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
    client: Client
    meter: Meter
    throttle: Throttle
    brake: Brake
    mention: Callable[[str], None]
    is_needed: Callable[[], bool]
    """Whether an outage is a reason to halt the run."""
    _replies: int = 0
    _given_up: int = 0
    _losses: int = 0

    async def call(self, query: Query) -> Reply | Fault:
        """Raises a `Problem` where no call could succeed, and `Stopped` if the run is stopping."""
        failures, replies_before = 0, self._replies
        while True:
            async with self.throttle:
                sent_in_round = self.throttle.round
                outcome = await self._attempt(query)
                if isinstance(outcome, Reply):
                    self._replies, self._given_up, self._losses = self._replies + 1, 0, 0
                    self.throttle.answered()
                    return outcome
                is_too_roomy = (
                    query.allowance > limits.DEFAULT_OUTPUT and outcome.cause == "HTTP 400"
                )
                if outcome.kind == "item" or is_too_roomy:
                    return outcome
                self._halt_if_final(outcome)
                if outcome.kind == "crowded":
                    await self._give_way(outcome, sent_in_round)
                    continue
                failures += TIMEOUT_WEIGHT if outcome.cause == TIMED_OUT else 1
                gives_up = failures > self.endpoint.retries
                self._given_up += gives_up and self._replies == replies_before
                self._losses += outcome.maybe_billed
                self._halt_if_down(outcome)
            if gives_up:
                return outcome
            await self._back_off(outcome, failures)

    async def _attempt(self, query: Query) -> Reply | Fault:
        self.brake.check()
        request, limit = query.request, self.meter.limit(query.allowance)
        content = self.client.content(request, limit)
        quote = await self.meter.quote(request, len(content), limit)
        self.brake.check()
        if quote is None:
            self._halt(self.meter.exhausted(request, len(content), limit))
        if is_squeezed := quote.limit != limit:
            content = self.client.content(request, quote.limit)
        self.meter.budget.reserve(quote.worst)
        cost, began = None, time.monotonic()
        try:
            outcome = await self.client.send(request, quote.limit, content)
            cost = self.meter.count(outcome, quote)
            if isinstance(outcome, Fault):
                query.wasted += [outcome.usage] if outcome.usage else []
                return outcome
            is_usable = not (is_squeezed and outcome.ending == "cut off")
            if is_usable:
                query.keep(outcome, round(time.monotonic() - began, 4))
        finally:
            self.meter.budget.settle(quote.worst, cost)
        if not is_usable:
            self._halt(self.meter.exhausted(request, len(content), limit))
        return outcome

    async def _give_way(self, fault: Fault, sent_in_round: int) -> None:
        """Waits with the call's place held, so that no other call is sent in its stead."""
        self.throttle.crowded(sent_in_round)
        if self.throttle.refusals > self.endpoint.retries:
            fix = f"Lower the endpoint's `concurrency`, or raise the provider's limit. {_COME_BACK}"
            self._halt(Incomplete(self._cause("stays over its rate limit", fault), fix))
        await self._back_off(fault, self.throttle.refusals)

    async def _back_off(self, fault: Fault, failures: int) -> None:
        first, longest = BACKOFF[fault.kind]
        ours = min(longest, first * 2 ** max(0, failures - 1))
        self.mention(f"Retrying {self.callee.use} ({fault.cause}).")
        if fault.wait:
            await self.brake.sleep(fault.wait + random.uniform(0, min(ours, fault.wait / 4)))
        else:
            await self.brake.sleep(random.uniform(ours / 2, ours))

    def _halt_if_final(self, fault: Fault) -> None:
        if fault.kind == "fatal":
            cause = self._cause("cannot be called", fault)
            self._halt(Unavailable(self.callee.use, cause, fault.fix))
        if fault.wait and fault.wait > LONGEST_WAIT:
            cause = self._cause(f"asks for a wait of {fault.wait:,.0f} s", fault)
            self._halt(Incomplete(cause, _COME_BACK))

    def _halt_if_down(self, fault: Fault) -> None:
        is_losing = self._losses >= self.endpoint.concurrency + OUTAGE_LOSSES
        if (is_losing or self._given_up >= OUTAGE_CALLS) and self.is_needed():
            fix = f"Check the endpoint's `url` and the provider's status. {_COME_BACK}"
            self._halt(Unavailable(self.callee.use, self._cause("is not answering", fault), fix))

    def _cause(self, what: str, fault: Fault) -> str:
        return f"{code(self.callee.use)} {what} ({str(fault).rstrip('.')})."

    def _halt(self, problem: Incomplete) -> NoReturn:
        """Brakes before this call's place is handed to the next."""
        self.brake.pull(problem)
        raise problem
