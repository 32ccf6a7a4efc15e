"""The cap: each attempt's worst case is set aside before it is sent, and settled after."""

import asyncio
import math
from collections.abc import Callable

from adoptgate.errors import Incomplete
from adoptgate.measure.account import Account, Tab
from adoptgate.text import dollars
from adoptgate.trial.record import Spend

_ROUNDING = 1e-12


class Purse:
    """One run's money, over all of its measuring."""

    def __init__(self, budget_usd: float | None, account: Account, tab: Tab) -> None:
        self.budget_usd, self._account, self.tab = budget_usd, account, tab
        self.spent_before = tab.spent_before()
        self.calls = 0
        self.paid = 0.0
        self.is_known = True
        """Whether every reply had a cost."""
        self.unconfirmed = 0.0
        """The worst cases of attempts whose cost never became known."""
        self.reserved = 0.0

    @property
    def spend(self) -> Spend:
        usd = self.paid if self.is_known else None
        return Spend(calls=self.calls, usd=usd, unconfirmed_usd=self.unconfirmed)

    @property
    def committed(self) -> float:
        return self.paid + self.unconfirmed + self.reserved

    def tightest_cap(self) -> tuple[str, float]:
        """Its name, and what it leaves for this run."""
        unrecorded = max(0.0, self.spent_before - sum(self._account.spent_by_run.values()))
        caps = {name: usd - unrecorded for name, usd in self._account.ceilings.items()}
        budget = math.inf if self.budget_usd is None else self.budget_usd
        caps = {"`budget_usd`": budget - self.spent_before, **caps}
        return min(caps.items(), key=lambda cap: cap[1])


class Budget:
    """Lets attempts draw on a purse, first come first served."""

    def __init__(self, purse: Purse, still_needed: Callable[[], float]) -> None:
        self._purse, self._still_needed = purse, still_needed
        self._cap, self._allowed = purse.tightest_cap()
        self._queue, self._settled, self._in_flight = asyncio.Lock(), asyncio.Event(), 0
        self._understated = False
        """A call cost more than was set aside, so those still in flight may too."""

    @property
    def left(self) -> float:
        """Were the calls in flight to cost nothing."""
        return self._allowed - self._purse.paid - self._purse.unconfirmed + _ROUNDING

    async def wait_for_room(self, worst: Callable[[], float]) -> None:
        """Returns when `worst` can be set aside, or when no call is in flight to wait for."""
        async with self._queue:
            while self._in_flight and self._purse.reserved + worst() > self._room():
                self._settled.clear()
                await self._settled.wait()

    def reserve(self, worst: float) -> None:
        """Until it is settled, this counts as spent for any run that comes after a kill."""
        self._purse.tab.write(self._purse.committed + worst)
        self._purse.reserved += worst
        self._in_flight += 1

    def count_call(self, *, is_priced: bool) -> None:
        self._purse.calls += 1
        self._purse.is_known &= is_priced

    def settle(self, worst: float, cost: float | None) -> None:
        """An unknown cost stays on the books at its worst."""
        purse = self._purse
        self._in_flight -= 1
        purse.reserved = purse.reserved - worst if self._in_flight else 0.0
        if cost is None:
            purse.unconfirmed += worst
        else:
            purse.paid += cost
        self._understated = bool(self._in_flight) and (self._understated or (cost or 0) > worst > 0)
        self._settled.set()
        # Otherwise the figure on disk is still a bound, and the next reservation refreshes it.
        if not self._in_flight or (cost or 0) > worst:
            purse.tab.write(purse.committed)

    def exhausted(self, use: str, worst: float) -> Incomplete:
        short = max(0.0, self._still_needed()) + worst - max(0.0, self.left)
        unconfirmed = self._purse.unconfirmed
        note = f" Calls of unknown cost count as {dollars(unconfirmed)}." if unconfirmed else ""
        return Incomplete(
            f"The budget ran out: {self._cap} leaves {dollars(max(0.0, self.left))}, and the next "
            f"call to {use} could cost {dollars(worst)}.{note} "
            f"About {dollars(math.ceil(short * 110) / 100)} more is needed.",
            f"Raise {self._cap} in a pull request of its own, then run again. "
            "Everything measured so far is kept.",
        )

    def _room(self) -> float:
        """What may be in flight: half of what the job can spare.

        A killed run forfeits its reservations, and the job must still be able to finish.
        """
        if self._understated:
            return 0.0
        spare = self.left - self._still_needed()
        return (spare if spare > 0 else self.left) / 2
