"""Calls outside a trial, under the gate's own budget, journal and ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from adoptgate import digests
from adoptgate.errors import Incomplete
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import OPENED, Entry
from adoptgate.ledger.spending import Payer
from adoptgate.measure.jobs import Call
from adoptgate.measurements import Measurements
from adoptgate.report import folder
from adoptgate.report.model import Report
from adoptgate.spec.criteria import Criteria
from adoptgate.spec.samples import Item


class Errand:
    """One piece of paid work. `budget_usd` covers all the runs with the same `subject`."""

    def __init__(
        self, host: Host, gate: str, criteria: Criteria, kind: str, subject: object, *, sync: bool
    ) -> None:
        self._kind, self._budget = kind, criteria.budget_usd
        self._opened, self._what = False, ""
        ledger, name = Ledger(host.repository, sync=sync), digests.short([gate, kind, subject])
        self._payer = Payer(host, ledger, gate, criteria, name)
        self.lab = self._payer.lab

    @contextmanager
    def recorded(self, what: str) -> Iterator[None]:
        """What is spent in here reaches the ledger, however it ends."""
        self._what, state = what, "incomplete"
        try:
            yield
            state = "done"
        finally:
            if self._opened:
                with suppress(Incomplete):  # nothing rests on it, and the next run will push it
                    self._payer.close(self._entry(state), self._page())

    def measure(self, items: Sequence[Item], jobs: Sequence[Call], table: Measurements) -> None:
        """Raises whatever halts it. The journal then has all that a later run needs to go on."""
        self.lab.check(items, jobs, table)
        if jobs and not self._opened:
            self._payer.ledger.write(self._entry(OPENED), self._page())
            self._opened = True
        if halt := self.lab.measure(items, jobs, table, save=self._checkpoint):
            raise halt

    @property
    def bill(self) -> str:
        return self.lab.spend.stated(self._budget)

    def _checkpoint(self) -> None:
        self._payer.checkpoint(self._entry(OPENED), self._page())

    def _page(self) -> dict[str, bytes]:
        page = Report(headline=self._what, tone="neutral", reason=self.bill, spend=self.lab.spend)
        return folder.for_the_record(page)

    def _entry(self, state: str) -> Entry:
        return self._payer.entry(state, kind=self._kind, change=self._what)
