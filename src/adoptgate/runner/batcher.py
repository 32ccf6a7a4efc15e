"""Sends one job's requests in batches, so that none is paid for twice, whatever runner dies.

A request whose reply has not come is queued, and its item is deferred. The engine takes deferred
items again once the batches have ended. A batch is on the ledger before it is submitted, and a job
sends nothing new until it has read all of its earlier batches.
"""

import asyncio
import math
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import accumulate, takewhile
from typing import NamedTuple

from adoptgate.config.endpoints import Endpoint
from adoptgate.errors import Incomplete
from adoptgate.providers import batches, caching
from adoptgate.providers.batches import BatchClient, BatchFailure, Results
from adoptgate.providers.client import fault_in
from adoptgate.providers.faults import Fault
from adoptgate.providers.messages import LLMConfig, Reply, Request
from adoptgate.providers.prices import ECONOMY_SHARE, Pricing
from adoptgate.runner.budget import Account, most_input, output_limit
from adoptgate.runner.retry import BACKOFF, Cancellation, PendingRequest
from adoptgate.text import code, count
from adoptgate.trial.batches import Batch
from adoptgate.trial.record import Spend

POLL_SECONDS = (2.0, 60.0)
"""The first wait and the longest."""
MOST_TRIES = 2
"""Batches in which a request may expire or fail before it is sent directly."""
FEWEST_REQUESTS = 20
"""No batch is cut smaller than this to fit the cap or the provider's queue."""
TIME_TO_APPEAR = timedelta(minutes=10)
"""A batch that the provider does not list after this long never reached it."""
TIME_TO_END = timedelta(hours=24)


class Deferred(Exception):
    """Leaves a job, and the jobs that need it, until the batches have ended."""


class BatchPending(Incomplete):
    code = "batch_pending"

    def __init__(self, waiting: Sequence[Batch]) -> None:
        last = max(batch.at for batch in waiting)
        requests = count(sum(batch.requests for batch in waiting), "request")
        super().__init__(
            f"The provider has not yet returned {requests}, sent in batches at half price.",
            f"Run again in an hour, or after {last + TIME_TO_END:%Y-%m-%d %H:%M} UTC, when every "
            "batch will have ended. Any runner can collect them, and nothing is sent twice.",
        )


class _Queued(NamedTuple):
    request: Request
    """Marked for the prompt cache, if it has a start that others could share."""
    limit: int | None
    worst: float


@dataclass(kw_only=True)
class Batcher:
    llm: LLMConfig
    series: str
    endpoint: Endpoint
    client: BatchClient
    pricing: Pricing
    account: Account
    cancellation: Cancellation
    save: Callable[[], Awaitable[None]]
    log: Callable[[str], None]
    deadline: float
    """On the monotonic clock."""
    unread: dict[str, Batch]
    """By name, this job's batches whose results are not in memory. At first, earlier runs'."""
    _replies: dict[str, Reply] = field(default_factory=dict)
    _faults: dict[str, list[Fault]] = field(default_factory=lambda: defaultdict(list))
    _queue: dict[str, _Queued] = field(default_factory=dict)
    _queued_bytes: int = 0
    _is_closed: bool = False
    """Nothing more is sent until the unread batches have ended."""
    _lacks_room: bool = False
    _has_polled: bool = False
    _polling: asyncio.Lock = field(default_factory=asyncio.Lock)
    _empty_batches: int = 0
    _goes_directly: bool = False
    _queue_limit: int | None = None
    """The most requests to have at the provider, once its queue has been found full."""
    _others: set[str] = field(default_factory=set)
    """The ids of batches that looked like one of ours, and were not."""

    async def reply(self, query: PendingRequest, *, may_queue: bool) -> Reply | None:
        """A batch's reply, or None if the request is to be sent directly. Raises `Deferred`."""
        async with self._polling:
            if not self._has_polled:
                await self.poll()
                self._has_polled, self._is_closed = True, bool(self.unread)
        if reply := self._replies.pop(query.key, None):
            if (fault := fault_in(reply, self.llm, query.request)) is None:
                return reply
            self._faults[query.key].append(replace(fault, kind="item"))
        if self._is_closed:
            raise Deferred
        faults = self._faults.get(query.key, [])
        # A direct call can tell one bad item from a bad request, and can adjust to a refusal.
        is_refused = any(fault.kind in ("item", "fatal") for fault in faults)
        if is_refused or len(faults) >= MOST_TRIES or self._goes_directly or not may_queue:
            query.wasted += [fault.usage for fault in faults if fault.usage]
            return None
        await self._enqueue(query)
        raise Deferred

    async def _enqueue(self, query: PendingRequest) -> None:
        request = replace(query.request, cache_key=caching.prefix_digest(query.request))
        limit = output_limit(self.llm, self.pricing, query.allowance)
        size = len(self.client.content(request, limit))
        worst = ECONOMY_SHARE * self.pricing.worst(most_input(request, size), limit or 0)
        self._queue[query.key] = _Queued(request, limit, worst)
        self._queued_bytes += size
        if len(self._queue) >= batches.MOST_REQUESTS or self._queued_bytes >= batches.MOST_BYTES:
            await self.submit()

    async def submit(self) -> None:
        """Sends as much of the queue as there is room for. The rest is queued again later."""
        queue, self._queue, self._queued_bytes = self._queue, {}, 0
        if not queue:
            return
        room = self.account.room_for_batches
        totals = [*takewhile(lambda usd: usd <= room, accumulate(q.worst for q in queue.values()))]
        if len(totals) < len(queue):
            self.log(
                f"The cap has room for {len(totals):,} of {len(queue):,} batched calls to "
                f"{self.llm.use}. For more at once, raise it or set `max_output_tokens`."
            )
        if len(totals) < min(len(queue), FEWEST_REQUESTS):
            self._is_closed = self._lacks_room = True
            return
        totals = totals[: self._queue_limit]
        self._is_closed = len(totals) < len(queue) or self._queue_limit is not None
        batch = Batch(
            name=secrets.token_hex(6),
            series=self.series,
            at=datetime.now(UTC).replace(microsecond=0),
            requests=len(totals),
            worst_usd=totals[-1],
        )
        await self._create(batch, self._bodies(dict([*queue.items()][: batch.requests])))

    def _bodies(self, queue: dict[str, _Queued]) -> dict[str, bytes]:
        """A start that only one request has is not marked, since nothing would read it."""
        sharing = Counter(queued.request.cache_key for queued in queue.values())
        return {
            key: self.client.content(
                request if sharing[request.cache_key] > 1 else replace(request, cache_key=""), limit
            )
            for key, (request, limit, _) in queue.items()
        }

    async def _create(self, batch: Batch, bodies: dict[str, bytes]) -> None:
        self._note(batch)
        may_exist, cap = False, self.account.cap
        try:
            await self.save()
            if self.account.cap != cap and not self.account.room_for_batches:
                return  # another runner reserved the money first, so these are queued again
            for attempt in range(self.endpoint.retries + 1):
                self.cancellation.check()
                may_exist = True
                try:
                    id = await self.client.submit(batch.name, bodies)
                except BatchFailure as failure:
                    if may_exist := failure.fault.maybe_billed:
                        return  # `poll` finds out
                    await self._back_off(failure.fault, attempt)
                else:
                    self._note(batch.model_copy(update={"id": id}))
                    self.log(f"Sent {count(batch.requests, 'request')} to {self.llm.use} as {id}.")
                    return
        finally:
            if not may_exist:
                self._forget(batch)

    async def _back_off(self, fault: Fault, attempt: int) -> None:
        if fault.kind not in BACKOFF or attempt == self.endpoint.retries:
            raise self._problem("cannot be sent a batch", fault)
        first, longest = BACKOFF[fault.kind]
        await self.cancellation.sleep(min(longest, fault.wait or first * 2**attempt))

    async def poll(self) -> None:
        """Reads the batches that have ended."""
        for batch in [*self.unread.values()]:
            try:
                results = await (self.client.results(batch.id) if batch.id else self._find(batch))
            except BatchFailure as failure:
                self._failed_to_read(batch, failure.fault)
            else:
                if results:
                    self._collect(batch, results)

    async def _find(self, batch: Batch) -> Results | None:
        """For a batch whose submission was cut short, so that it may or may not exist."""
        is_due = datetime.now(UTC) - batch.at >= TIME_TO_APPEAR
        known = {other.id for other in self.account.all_batches} | self._others
        is_any_running = False
        for id in await self.client.candidates(batch.name, batch.at, batch.requests):
            if id in known:
                continue
            if (results := await self.client.results(id)) is None:
                is_any_running = True
            elif all(name.startswith(batch.name) for name in results.outcomes):
                return results
            else:
                self._others.add(id)
        if is_due and not is_any_running:
            self._forget(batch)
            self._count_empty()
        return None

    def _failed_to_read(self, batch: Batch, fault: Fault) -> None:
        is_uncollected = batch.name in self.account.batches and not batch.spend
        is_recent = datetime.now(UTC) - batch.at <= 2 * TIME_TO_END
        is_lost = fault.cause == "HTTP 404" and not (is_uncollected and is_recent)
        # A server with no batch API may give any error, and so can never say that it has none.
        if is_lost or not (batch.id or self.endpoint.uses_batches):
            self.log(f"The batch {batch.id or batch.name} is given up ({fault.cause}).")
            self._settle(batch, Spend(unconfirmed_usd=batch.worst_usd))
        elif fault.kind in BACKOFF and (batch.id or time.monotonic() < self.deadline):
            self.log(f"A batch of {self.llm.use} could not be read this time ({fault.cause}).")
        else:
            raise self._problem("has a batch that cannot be read", fault)

    def _collect(self, batch: Batch, results: Results) -> None:
        billed = []
        for name, outcome in results.outcomes.items():
            key = name.removeprefix(f"{batch.name}-")
            if isinstance(outcome, Reply):
                self._replies.setdefault(key, outcome)
            else:
                self._faults[key].append(outcome)
            if isinstance(outcome, Reply) or outcome.usage:
                billed.append(outcome.usage)
        costs = [cost for usage in billed if (cost := self.pricing.cost(usage)) is not None]
        unknown = len(billed) - len(costs)
        self.account.is_known &= not unknown or batch.spend is not None
        spend = Spend(
            calls=len(billed),
            usd=sum(costs),
            failed_requests=max(0, batch.requests - len(billed)),
            unconfirmed_usd=batch.worst_usd * unknown / batch.requests,
            saved_usd=max(0.0, sum(map(self.pricing.saving, billed))),
        )
        self._settle(batch.model_copy(update={"id": results.id}), spend)
        if results.refusal:
            self.log(f"{self.llm.use} refused a batch: {results.refusal}")
        if results.was_queue_full:
            self._make_smaller(batch)
        elif results.refusal:
            self._go_directly("its batch was refused")
        elif not billed:
            self._count_empty()

    def _make_smaller(self, batch: Batch) -> None:
        self._queue_limit = max(FEWEST_REQUESTS, batch.requests // 2)
        if batch.requests <= FEWEST_REQUESTS and not batch.spend:
            raise Incomplete(
                f"The provider's batch queue for {code(self.llm.use)} is full.",
                "Run again when your other batches have ended.",
            )

    def _count_empty(self) -> None:
        self._empty_batches += 1
        if self._empty_batches >= MOST_TRIES:
            self._go_directly("its batches bring no replies")

    def _go_directly(self, why: str) -> None:
        self._goes_directly = True
        self.log(f"{self.llm.use} is called directly, since {why}.")

    def reopen(self, *, has_waited: bool) -> None:
        """Only a batch that ends can make room under the cap."""
        if self._lacks_room and not has_waited:
            self._go_directly("the cap is too tight for a batch")
        self._is_closed = self._lacks_room = False

    def _note(self, batch: Batch) -> None:
        self.unread[batch.name] = self.account.batches[batch.name] = batch

    def _forget(self, batch: Batch) -> None:
        del self.unread[batch.name], self.account.batches[batch.name]

    def _settle(self, batch: Batch, spend: Spend) -> None:
        """A batch that is on another run's account is not counted again."""
        del self.unread[batch.name]
        if batch.spend is None and batch.name in self.account.batches:
            self.account.batches[batch.name] = batch.model_copy(update={"spend": spend})

    def _problem(self, what: str, fault: Fault) -> Incomplete:
        if fault.reason:
            self.log(f"{self.llm.use} ({fault.cause}): {fault.reason}")
        return Incomplete(
            f"{code(self.llm.use)} {what} ({fault.cause}).",
            "Check the provider's status, and that the key is still of the same workspace or "
            "project. If the endpoint has no batch API, turn `economy` off.",
        )


async def submit_and_wait(batchers: Collection[Batcher]) -> None:
    """Returns when every batch has been read. Raises `BatchPending` once the time is up."""
    for batcher in batchers:
        await batcher.submit()
    pause, longest = POLL_SECONDS
    has_waited = False
    while waiting := [batcher for batcher in batchers if batcher.unread]:
        first = waiting[0]
        left = max(batcher.deadline for batcher in waiting) - time.monotonic()
        if left <= 0:
            raise BatchPending([batch for one in waiting for batch in one.unread.values()])
        if not has_waited:
            has_waited = True
            await first.save()  # with the provider's ids, which spare the next run a search
            first.log(f"Waiting up to {count(math.ceil(left / 60), 'minute')} for batches.")
        await first.cancellation.sleep(min(pause, left))
        pause = min(longest, 1.5 * pause)
        for batcher in waiting:
            await batcher.poll()
    for batcher in batchers:
        batcher.reopen(has_waited=has_waited)
