"""Whose money is spent, and the running figure on disk that outlives a killed run."""

import fcntl
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from adoptgate import digests
from adoptgate.measure.journal import writing

_WIDTH = 24


@dataclass(frozen=True)
class Account:
    """Whose money is spent. `budget_usd` covers all the runs of one `name`."""

    name: str
    run: str
    spent_by_run: Mapping[str, float] = field(default_factory=dict)
    """What the ledger knows of earlier runs."""
    ceilings: Mapping[str, float] = field(default_factory=dict)
    """What other caps leave for this run, by their names, such as `budget_usd_30_days`."""


class Tab:
    """One small file for each run of an account, holding the most that the run may have spent."""

    def __init__(self, folder: Path, account: Account) -> None:
        self._folder, self._account = folder / digests.short(account.name), account
        self._lock = self._own = -1

    def spent_before(self) -> float:
        """For each other run, the greater of the ledger's figure and this machine's."""
        spent = {digests.short(run): usd for run, usd in self._account.spent_by_run.items()}
        for file in self._folder.glob("*.usd"):
            with suppress(ValueError, OSError):
                here = float(file.read_bytes()[:_WIDTH])
                spent[file.stem] = max(here, spent.get(file.stem, 0))
        spent.pop(digests.short(self._account.run), None)
        return sum(spent.values())

    def open(self) -> bool:
        """False while another process spends on this account, or both would pay for each call."""
        with writing(self._folder):
            if self._lock < 0:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._lock = os.open(self._folder / "lock", os.O_WRONLY | os.O_CREAT, 0o666)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            own = self._folder / f"{digests.short(self._account.run)}.usd"
            self._own = os.open(own, os.O_WRONLY | os.O_CREAT, 0o666)
        return True

    def write(self, usd: float) -> None:
        with writing(self._folder):
            os.pwrite(self._own, b"%-*.12f" % (_WIDTH, usd), 0)

    def close(self) -> None:
        for descriptor in (self._own, self._lock):
            if descriptor >= 0:
                os.close(descriptor)
        self._lock = self._own = -1
