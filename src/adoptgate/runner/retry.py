"""Retries, rate limits and cancellation, for the calls to one model."""

import asyncio
import json
import math
import random
import signal
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NoReturn

from adoptgate.config.endpoints import Endpoint, Usage
from adoptgate.errors import Incomplete, Problem
from adoptgate.providers import caching, model_names
from adoptgate.providers.client import Client
from adoptgate.providers.faults import OTHER_MODEL, OVERLOADED, TIMED_OUT, TOO_LONG, Fault
from adoptgate.providers.messages import LLMConfig, Reply, Request
from adoptgate.runner.budget import DEFAULT_OUTPUT, CostTracker
from adoptgate.runner.cache_warmer import CacheWarmer
from adoptgate.text import code


class Stopped(Exception):
    """Leaves a job unmeasured, because the run is stopping."""


class Cancellation:
    def __init__(self) -> None:
        self.problem: Problem | None = None
        self._cancelled = asyncio.Event()

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self, problem: Problem | None = None) -> None:
        """Stops the run. The first reason is kept, so a late error cannot undo an early stop."""
        if not self.is_cancelled:
            self.problem = problem
            self._cancelled.set()

    def check(self) -> None:
        if self.is_cancelled:
            raise Stopped

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._cancelled.wait(), seconds)
        self.check()


@contextmanager
def on_signals(react: Callable[[], None]) -> Iterator[None]:
    """Handles SIGINT and SIGTERM. A container's first process would otherwise ignore them."""
    loop = asyncio.get_running_loop()
    is_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(react))
        for number in ((signal.SIGINT, signal.SIGTERM) if is_main else ())
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


_LEAST_GAIN = 0.1


class ConcurrencyLimit:
    def __init__(self, most: int) -> None:
        self._most, self._limit, self._busy = most, float(most), 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self.round = 0
        """Goes up each time that the limit is halved, so that one burst of 429s counts once."""
        self.refusals = 0
        """Bursts since the last reply."""
        self.refused_since = 0.0
        """When the first of those came."""

    async def __aenter__(self) -> None:
        if not self._waiting and self._busy < int(self._limit):
            self._busy += 1
            return
        # Waiters are only ever cancelled all together, so a cancelled one need not release a slot.
        self._waiting.append(turn := asyncio.get_running_loop().create_future())
        await turn

    async def __aexit__(self, *_: object) -> None:
        self._busy -= 1
        while self._waiting and self._busy < int(self._limit):
            if not (turn := self._waiting.popleft()).done():
                self._busy += 1
                turn.set_result(None)

    def answered(self) -> None:
        self.refusals = 0
        self._limit = min(self._most, self._limit + max(1 / self._limit, _LEAST_GAIN))

    def rate_limited(self, sent_in_round: int) -> None:
        if sent_in_round == self.round:
            if not self.refusals:
                self.refused_since = time.monotonic()
            self.round += 1
            self.refusals += 1
            self._limit = max(1.0, min(self._limit, self._busy) / 2)


LONGEST_WAIT = 120
"""A provider that asks for more seconds than this halts the run."""
BACKOFF = {"transient": (0.2, 20.0), "rate_limited": (0.4, 30.0)}
"""The first wait and the longest, in seconds. Rate limits mostly run by the minute."""
ECONOMY_PATIENCE = 15
"""The flex tier may lack capacity for a while, so its refusals are waited out this much longer."""
BAD_REQUEST_REFUSALS = 8
"""This many items refused in a row show a bad request, and not a few odd items."""
RESULTS_PER_REFUSAL = 4
"""One more is allowed for each this many results: a resumed run has only refused items left."""
RETRIES_USED = {TIMED_OUT: 2, OTHER_MODEL: 3}
"""These failures are slow or cost money, so each uses up several retries."""
OUTAGE_CALLS = 3
"""This many calls that ran out of retries, while no other was answered, are an outage."""
OUTAGE_LOSSES = 12
"""So are this many attempts in a row that may have been billed, beyond those sent at once."""
LOSSES_TO_SLOW_DOWN = 3
"""After this many such attempts in a row, further ones are sent singly, with waits between."""
LONGEST_PACE = 4
"""The most seconds between those."""
OTHER_MODEL_REPLIES = 5
"""This many replies from another model halt the run. Two from the right one cancel one."""

_COME_BACK = "Run again later. Everything measured so far is kept."
# How servers refuse an output limit that is too high for the model.
_LIMIT_REFUSED = ("HTTP 400", "HTTP 422", TOO_LONG)
_USUALLY_THE_ENDPOINT = ("HTTP 402", "HTTP 404")


class Unavailable(Incomplete):
    """A model refuses every call, or answers none, as it would once it is retired."""

    def __init__(self, use: str, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.use = use


@dataclass(slots=True)
class PendingRequest:
    """One request, and what has been spent on it."""

    request: Request
    keep: Callable[[Reply, float], None]
    """Given the reply and its seconds (0 from a batch), before the money for it is settled."""
    allowance: int = DEFAULT_OUTPUT
    wasted: list[Usage | None] = field(default_factory=list)
    key: str = ""
    """Names it in a batch. Every run gives the same ask the same key."""


@dataclass(kw_only=True)
class RetryingClient:
    llm: LLMConfig
    endpoint: Endpoint
    client: Client
    costs: CostTracker
    limiter: ConcurrencyLimit
    cancellation: Cancellation
    log: Callable[[str], None]
    is_needed: Callable[[], bool]
    """Whether an outage is a reason to halt the run."""
    results: Callable[[], int] = lambda: 0
    """How many items have a result, from this run or an earlier one."""
    calls_due: Callable[[], float] = lambda: math.inf
    """How many items are still to be measured, with those in flight."""
    warmer: CacheWarmer = field(default_factory=CacheWarmer)
    _replies: int = 0
    _refused_in_a_row: int = 0
    _in_flight: int = 0
    _evidence: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when a reply comes, or when no attempt is left in flight."""
    _adjustments_logged: int = 0
    _given_up: int = 0
    _losses: int = 0
    _other_models: float = 0
    _pacing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def call(self, query: PendingRequest) -> Reply | Fault:
        """Raises a `Problem` where no call could succeed, and `Stopped` if the run is stopping."""
        failures, replies_before, may_raise_limit = 0, self._replies, True
        prefix = caching.prefix_digest(query.request)
        while True:
            async with self._turn(query.request, prefix) as request, self.limiter:
                await self._pace()
                sent_in_round = self.limiter.round
                allowance = max(query.allowance, self.costs.allowance if may_raise_limit else 0)
                outcome = await self._attempt(query, request, allowance)
                if isinstance(outcome, Reply):
                    self._replies, self._given_up, self._losses = self._replies + 1, 0, 0
                    self._other_models = max(0, self._other_models - 0.5)
                    self._refused_in_a_row = 0
                    self.limiter.answered()
                    was_read = outcome.usage != Usage(0, 0)  # and not stopped by a filter
                    if was_read and request is not query.request:
                        self.warmer.prefix(self.llm.digest, prefix).is_cached = True
                    return outcome
                is_limit_refused = outcome.cause in _LIMIT_REFUSED and (
                    self.costs.limit(allowance) != self.costs.limit(DEFAULT_OUTPUT)
                )
                if is_limit_refused and allowance > query.allowance:
                    may_raise_limit = False
                    continue
                if outcome.kind == "item" or is_limit_refused:
                    return self._logged(outcome)
                if outcome.may_be_item and not await self._is_bad_request(outcome):
                    return self._logged(replace(outcome, kind="item"))
                self._halt_if_final(outcome)
                if outcome.kind == "rate_limited":
                    if await self._wait_out_rate_limit(outcome, sent_in_round):
                        continue
                    return self._logged(replace(outcome, kind="item"))
                failures += RETRIES_USED.get(outcome.cause, 1)
                self._losses += outcome.maybe_billed
                gives_up = failures > self.endpoint.retries or self._is_losing
                self._given_up += gives_up and self._replies == replies_before
                self._halt_if_down(outcome)
            if gives_up:
                return self._logged(outcome)
            await self._back_off(outcome, failures)

    @asynccontextmanager
    async def _turn(self, request: Request, prefix: str) -> AsyncIterator[Request]:
        """Waits while another call writes the prompt cache, and gives the request to send."""
        if not prefix:
            yield request
            return
        shared = self.warmer.prefix(self.llm.digest, prefix)
        async with shared.turn(is_last=self.calls_due() <= 1) as is_marked:
            yield replace(request, cache_key=prefix) if is_marked else request

    async def _is_bad_request(self, fault: Fault) -> bool:
        """Whether a refusal is of every request, going by how other items fare.

        Refusals come sooner than replies, so this waits for those in flight, holding its slot.
        """
        self._refused_in_a_row += 1
        if self._in_flight:
            self._evidence.clear()
            await self._evidence.wait()
        if not self._refused_in_a_row:
            return False
        results = max(self._replies, self.results())
        is_likely_the_endpoint = fault.cause.startswith(_USUALLY_THE_ENDPOINT)
        # An application may make too few calls to show that a model is retired, or credit spent.
        cannot_wait = is_likely_the_endpoint and math.isinf(self.calls_due())
        if not results and (self.calls_due() <= 1 or cannot_wait):
            return True
        most = BAD_REQUEST_REFUSALS + results // RESULTS_PER_REFUSAL
        return self._refused_in_a_row >= most and (is_likely_the_endpoint or self.is_needed())

    async def _pace(self) -> None:
        """Each failed attempt counts against the cap, so an outage is probed one call at a time."""
        async with self._pacing:
            if self._losses >= LOSSES_TO_SLOW_DOWN:
                first, longest = BACKOFF["transient"]
                wait = first * 2 ** min(self._losses, 10)
                await self.cancellation.sleep(min(wait, longest, LONGEST_PACE))

    async def _attempt(
        self, query: PendingRequest, request: Request, allowance: int
    ) -> Reply | Fault:
        self._in_flight += 1
        try:
            outcome = await self._send_within_budget(query, request, allowance)
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._evidence.set()
        if isinstance(outcome, Reply):
            self._evidence.set()
        for adjustment in self.client.adjustments[self._adjustments_logged :]:
            self.log(f"{self.llm.use} {adjustment}.")
            self._adjustments_logged += 1
        return outcome

    async def _send_within_budget(
        self, query: PendingRequest, request: Request, allowance: int
    ) -> Reply | Fault:
        self.cancellation.check()
        limit, adjustments = self.costs.limit(allowance), len(self.client.adjustments)
        content = self.client.content(request, limit)
        reservation = await self.costs.reservation(request, len(content), limit)
        self.cancellation.check()
        if reservation is None:
            self._halt(self.costs.exhausted(request, len(content), limit))
        is_lowered = reservation.limit != limit
        if is_lowered or len(self.client.adjustments) > adjustments:
            content = self.client.content(request, reservation.limit)
        self.costs.budget.reserve(reservation.worst)
        cost, began = None, time.monotonic()
        try:
            outcome = await self.client.send(request, reservation.limit, content)
            cost = self.costs.count(outcome, reservation)
            if isinstance(outcome, Fault):
                query.wasted += [outcome.usage] if outcome.usage else []
                return outcome
            is_usable = not (is_lowered and outcome.ending == "cut off")
            if is_usable:
                query.keep(outcome, round(time.monotonic() - began, 4))
        finally:
            self.costs.budget.settle(reservation.worst, cost)
        if not is_usable:
            self._halt(self.costs.exhausted(request, len(content), limit))
        return outcome

    async def _wait_out_rate_limit(self, fault: Fault, sent_in_round: int) -> bool:
        """Waits while holding the call's slot, so that no other call is sent meanwhile.

        False gives the item up: it may be larger than the limit, which the next ones will show.
        """
        self.limiter.rate_limited(sent_in_round)
        # A limit by the minute can refuse many bursts in a few seconds, so time counts as well.
        patience = self.endpoint.retries * BACKOFF["rate_limited"][1] / 2
        patience *= ECONOMY_PATIENCE if self.endpoint.uses_flex else 1
        is_overdue = time.monotonic() - self.limiter.refused_since >= patience
        if is_overdue and self.limiter.refusals > self.endpoint.retries:
            if self.endpoint.uses_flex:
                what, fix = "has no room on its flex tier", "If that lasts, turn `economy` off. "
            elif fault.cause == OVERLOADED:
                what, fix = "stays overloaded", ""
            elif self.results() and (self._given_up < OUTAGE_CALLS or not self.is_needed()):
                self._given_up += 1
                return False
            else:
                what = "stays over its rate limit"
                fix = "Lower the endpoint's `concurrency`, or raise the provider's limit. "
            self._halt(Incomplete(self._cause(what, fault), fix + _COME_BACK))
        await self._back_off(fault, self.limiter.refusals)
        return True

    async def _back_off(self, fault: Fault, failures: int) -> None:
        first, longest = BACKOFF[fault.kind]
        ours = min(longest, first * 2 ** min(max(0, failures - 1), 20))
        self.log(f"Retrying {self.llm.use} ({fault.cause}).")
        if fault.wait:
            await self.cancellation.sleep(fault.wait + random.uniform(0, min(ours, fault.wait / 4)))
        else:
            await self.cancellation.sleep(random.uniform(ours / 2, ours))

    def _halt_if_final(self, fault: Fault) -> None:
        if fault.kind == "fatal":
            cause = self._cause("cannot be called", fault)
            self._halt(Unavailable(self.llm.use, cause, fault.fix))
        if fault.wait and fault.wait > LONGEST_WAIT:
            cause = self._cause(f"asks for a wait of {fault.wait:,.0f} s", fault)
            self._halt(Incomplete(cause, _COME_BACK))
        self._other_models += fault.cause == OTHER_MODEL
        if self._other_models >= OTHER_MODEL_REPLIES:
            self._halt(self._other_model(self._logged(fault).reason))

    @property
    def _is_losing(self) -> bool:
        return self._losses >= self.endpoint.concurrency + OUTAGE_LOSSES

    def _halt_if_down(self, fault: Fault) -> None:
        if (self._is_losing or self._given_up >= OUTAGE_CALLS) and self.is_needed():
            if fault.cause == OTHER_MODEL:
                self._halt(self._other_model(self._logged(fault).reason))
            fix = f"Check the endpoint's `url` and the provider's status. {_COME_BACK}"
            self._halt(Unavailable(self.llm.use, self._cause("is not answering", fault), fix))

    def _other_model(self, served_by: str) -> Unavailable:
        name = model_names.storable(served_by)
        line = f"answers_as: {json.dumps([*self.llm.answers_as, name or 'NAME'])}"
        return Unavailable(
            self.llm.use,
            f"{code(self.llm.use)} was asked, but "
            f"{code(name) if name else 'another model, whose name is in the log,'} answered.",
            "If a gateway fell back to it, turn that off and run again. If it is the same model, "
            f"add {code(line)} beside its `use` in the lineup. For the incumbent, "
            "merge that in a pull request of its own.",
        )

    def _logged(self, fault: Fault) -> Fault:
        """The log is the only place for a provider's own words, which may quote an item."""
        if fault.reason:
            self.log(f"{self.llm.use} ({fault.cause}): {fault.reason}")
        return fault

    def _cause(self, what: str, fault: Fault) -> str:
        details = " The log has the details." if self._logged(fault).reason else ""
        return f"{code(self.llm.use)} {what} ({fault.cause}).{details}"

    def _halt(self, problem: Incomplete) -> NoReturn:
        """Cancels the run before this call's slot can pass to the next."""
        self.cancellation.cancel(problem)
        raise problem
