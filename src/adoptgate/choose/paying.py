"""Calls outside a trial, under the gate's own budget, journal and ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from adoptgate import digests
from adoptgate.errors import Incomplete
from adoptgate.host import Host
from adoptgate.ledger import spending
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import OPENED, Entry
from adoptgate.measure.jobs import Call
from adoptgate.measure.lab import Lab
from adoptgate.measurements import Measurements
from adoptgate.report import folder
from adoptgate.report.model import Report
from adoptgate.spec.criteria import Criteria
from adoptgate.spec.samples import Item
from adoptgate.text import count, dollars
from adoptgate.trial.record import Spend


def bill(spend: Spend, budget: float | None) -> str:
    if not (spend.calls or spend.unconfirmed_usd):
        return "No calls were made."
    amount = "an unknown amount" if spend.usd is None else dollars(spend.usd)
    of_budget = "" if budget is None else f" of {dollars(budget)}"
    unknown = f", and up to {dollars(spend.unconfirmed_usd)} on calls whose outcome is unknown"
    more = unknown if spend.unconfirmed_usd else ""
    return f"Spent {amount}{of_budget} on {count(spend.calls, 'call')}{more}."


class Errand:
    """One piece of paid work. `budget_usd` covers all the runs with the same `subject`."""

    def __init__(
        self, host: Host, gate: str, criteria: Criteria, kind: str, subject: object, *, sync: bool
    ) -> None:
        self._host, self._gate, self._criteria, self._kind = host, gate, criteria, kind
        self._name, self._run = digests.short([gate, kind, subject]), host.new_run_id()
        self._opened, self._what = False, ""
        self._ledger = Ledger(host.repository, sync=sync)
        account = spending.account(
            self._ledger.entries, gate, criteria, self._name, self._run, host.now()
        )
        self.lab = Lab(
            criteria, account, env=host.env, git_dir=host.repository.git_dir, progress=host.log
        )

    @contextmanager
    def recorded(self, what: str) -> Iterator[None]:
        """What is spent in here reaches the ledger, however it ends."""
        self._what, state = what, "incomplete"
        try:
            yield
            state = "done"
        finally:
            if self._opened:
                self._close(state)

    def measure(self, items: Sequence[Item], jobs: Sequence[Call], table: Measurements) -> None:
        """Raises whatever halts it. The journal then has all that a later run needs to go on."""
        self.lab.check(items, jobs, table)
        if jobs and not self._opened:
            self._ledger.write(self._entry(OPENED), self._page())
            self._opened = True
        if halt := self.lab.measure(items, jobs, table, save=self._checkpoint):
            raise halt

    @property
    def bill(self) -> str:
        return bill(self.lab.spend, self._criteria.budget_usd)

    def _checkpoint(self) -> None:
        with suppress(Incomplete):  # the journal has it all, and the next save may get through
            self._ledger.write(self._entry(OPENED), self._page())

    def _close(self, state: str) -> None:
        try:
            self._ledger.write(self._entry(state), self._page())
        except Incomplete:  # the next run that syncs will publish it
            self._ledger.write(self._entry(state), self._page(), push=False)

    def _page(self) -> dict[str, bytes]:
        page = Report(headline=self._what, tone="neutral", reason=self.bill, spend=self.lab.spend)
        return folder.for_the_record(page)

    def _entry(self, state: str) -> Entry:
        lab = self.lab
        left = (self._criteria.budget_usd or 0) - lab.spent_before - lab.committed_usd
        return Entry(
            version=1,
            run=self._run,
            at=self._host.now(),
            gate=self._gate,
            kind=self._kind,
            trial=self._name,
            state=state,
            change=self._what,
            calls=lab.spend.calls,
            usd=lab.committed_usd,
            may_spend=max(0, left) if state == OPENED else 0,
        )
