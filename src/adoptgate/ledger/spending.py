"""What the ledger says has been spent."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from adoptgate.ledger.entries import OPENED, Entry
from adoptgate.measure.lab import Account
from adoptgate.spec.criteria import Criteria

WINDOW = timedelta(days=30)
# A run saves every few minutes. One that has been silent for longer is taken to be dead.
SILENCE = timedelta(minutes=15)


def account(
    entries: Sequence[Entry], gate: str, criteria: Criteria, name: str, run: str, now: datetime
) -> Account:
    """`name` is a trial's id, or that of anything else that has a budget of its own."""
    left = criteria.budget_usd_30_days
    for entry in entries:
        if left is not None and entry.gate == gate and now - entry.at < WINDOW:
            running = entry.state == OPENED and entry.trial != name and now - entry.at < SILENCE
            left = max(0.0, left - entry.usd - (entry.may_spend if running else 0))
    spent = {entry.run: entry.usd for entry in entries if entry.trial == name}
    return Account(name, run, spent, {} if left is None else {"`budget_usd_30_days`": left})
