"""One run's line in the ledger, from opening to closing, and the money that it may spend.

Before a run spends, the ledger holds the most that it may spend. Every other run counts that
against the caps, so they hold even if this runner is killed and its disk is lost.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self

from adoptgate import __version__
from adoptgate.config.criteria import Criteria
from adoptgate.config.endpoints import check_urls
from adoptgate.config.snapshot import Snapshot
from adoptgate.content import Content
from adoptgate.errors import Incomplete
from adoptgate.host import Host
from adoptgate.ledger.branch import Ledger, Write
from adoptgate.ledger.entries import OPENED, Entry, State
from adoptgate.pipeline.changes import SharedCap
from adoptgate.reasons import because
from adoptgate.runner.budget import Account, Cap, SpendFiles, Spent
from adoptgate.runner.runner import Runner
from adoptgate.trial.batches import Batch, collected, reserved_usd
from adoptgate.trial.record import Run, Spend

WINDOW = timedelta(days=30)
LEASE = timedelta(minutes=10)
"""A run renews its lease with each save. Until it runs out, other runners leave the trial alone."""
PAUSES = (0.5,)
"""Seconds before a refused push is tried again."""
LAST_PUSH_PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)
_LOCK_POLL_SECONDS = 0.2

Checkpoint = tuple[Mapping[str, Any], Mapping[str, Content]]
"""The fields of the run's entry, and the files of its folder."""


class Session:
    def __init__(
        self,
        host: Host,
        ledger: Ledger,
        gate: str,
        criteria: Criteria,
        trial: str,
        shared_cap: SharedCap | None = None,
        *,
        is_practice: bool = False,
    ) -> None:
        """`trial` is a trial's id, or that of any other work with a budget of its own."""
        check_urls(criteria.endpoints, gate)
        self.ledger, self.run_id, self.is_open = ledger, host.new_run_id(), False
        self._host, self._gate, self._criteria = host, gate, criteria
        self._trial, self._shared_cap, self.is_practice = trial, shared_cap, is_practice
        self._seen, self._is_on_default_branch = self._states(), False
        self._checkpoint: Callable[[], Checkpoint] = lambda: ({}, {})
        git_dir = host.repository.git_dir
        self._files = SpendFiles(git_dir / "adoptgate" / "spend", trial)
        self._account = Account(trial, criteria.budget_usd, recorded=0, persist=self._files.write)
        self.runner = Runner(
            criteria,
            self._account,
            env=host.env,
            git_dir=git_dir,
            progress=host.log,
            save=self._save,
            is_practice=is_practice,
        )
        self._update_caps()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """After an error, releases the lease and what was reserved, and keeps the results."""
        with suppress(Incomplete):
            if self.is_open:
                self.close(lambda: (OPENED, self._checkpoint()))
        self._files.unlock()

    def begin(self, config: Snapshot, base: str, head: str, **fields: Any) -> Run:
        """`base` is empty for a run that reads the work tree."""
        repository = self._host.repository
        tips = repository.default_branch_tips() if base else []
        self._is_on_default_branch = any(repository.is_ancestor(base, tip) for tip in tips)
        return Run(
            id=self.run_id,
            started=self._host.now(),
            tool=__version__,
            base=base,
            head=head,
            config_hash=config.config_hash if base else "",
            **fields,
        )

    def spending(self) -> dict[str, Any]:
        """The fields of a `Run` that say what this run and the trial's others have spent."""
        others = [entry for entry in self._others() if entry.trial == self._trial]
        unconfirmed = sum(entry.unconfirmed_usd + entry.may_spend for entry in others)
        return {
            "spend": Spend.total([self._account.spend, Spend(unconfirmed_usd=unconfirmed)]),
            "spent_before": sum(entry.usd - entry.unconfirmed_usd for entry in others),
            "unrecorded_runs": [entry.run for entry in others if entry.state == OPENED],
        }

    def is_stale(self) -> bool:
        """Whether another run of this gate has begun or ended since this one was prepared."""
        return self._states() != self._seen

    def open(self, checkpoint: Callable[[], Checkpoint]) -> bool:
        """Takes the lease on the trial. False if the ledger has moved on, so prepare it again."""
        if not self._files.lock(self.run_id):
            print(
                "Waiting for another run of this trial in this clone.",
                file=self._host.log,
                flush=True,
            )
            while not self._files.lock(self.run_id):
                time.sleep(_LOCK_POLL_SECONDS)
            self.ledger.refresh()
        self._checkpoint = checkpoint

        def plan() -> Write | None:
            if self.is_stale():
                return None
            self._check_leases()
            # The lock is ours, so any run that left a spend file in this clone is over.
            others = self._take_over_batches()
            stored = {entry.run: entry for entry in self.ledger.entries}
            settled = [entry for entry in others if entry != stored.get(entry.run)]
            return self._write(OPENED, checkpoint(), settled, lease=True)

        try:
            self.is_open = self.ledger.write(plan, pauses=PAUSES)
        finally:
            if not self.is_open:
                self._account.batches = {}
        self._update_caps()
        return self.is_open

    def _take_over_batches(self) -> list[Entry]:
        """Moves the trial's uncollected batches to this run. Returns what the others keep."""
        others, batches, shared = [], list[Batch](), list[Batch]()
        for entry in self._others():
            # As with the journal, a trial never gets the replies that a practice run has seen.
            is_alike = (entry.kind == "try") == self.is_practice
            is_ours = is_alike and entry.trial == self._trial
            if is_alike and not is_ours:
                shared += [batch for batch in entry.batches if batch.id and not batch.spend]
            kept = [batch for batch in entry.batches if batch.spend or not is_ours]
            batches += entry.batches if is_ours else ()
            if kept == entry.batches:
                others.append(entry)
            else:
                may_spend = max(0, round(entry.may_spend - reserved_usd(entry.batches), 12))
                others.append(entry.model_copy(update={"batches": kept, "may_spend": may_spend}))
        self._account.batches = {batch.name: batch for batch in batches if not batch.spend}
        self._account.earlier_batches = [batch for batch in batches if batch.spend] + shared
        return others

    def close(self, conclude: Callable[[], tuple[State, Checkpoint] | None]) -> bool:
        """Records how the run ended. `conclude` is asked again if another run lands first.

        If the push keeps failing, this raises `Incomplete`. A run that was opened is then kept in
        this clone, and the next run here pushes it.
        """

        def plan() -> Write | None:
            concluded = conclude()
            return concluded and self._write(*concluded)

        was_open, self.is_open = self.is_open, False
        try:
            return self.ledger.write(plan, pauses=LAST_PUSH_PAUSES if was_open else PAUSES)
        except Incomplete:
            if was_open:
                self.ledger.write(plan, push=False)
            raise

    def _save(self) -> None:
        account, checkpoint = self._account, self._checkpoint()

        def recorded() -> float:
            return max(account.recorded, min(account.wanted, account.direct_cap))

        def plan() -> Write:
            self._update_caps()
            return self._write(OPENED, checkpoint, lease=True, most_usd=recorded())

        self.ledger.write(plan, pauses=PAUSES)
        account.recorded = recorded()

    def _write(
        self,
        state: State,
        checkpoint: Checkpoint,
        settled: Sequence[Entry] = (),
        *,
        lease: bool = False,
        most_usd: float = 0,
    ) -> Write:
        (fields, files), spent, now = checkpoint, self._account.spent, self._host.now()
        if self.is_practice:  # the ledger gets only what it spent
            fields, files = {"kind": "try", "change": fields.get("change", "")}, {}
            state = state if state == OPENED else "done"
        entry = Entry(
            version=2,
            run=self.run_id,
            at=now,
            gate=self._gate,
            trial=self._trial,
            state=state,
            on_default_branch=self._is_on_default_branch,
            **_figures(spent, [*self._account.batches.values()], max(0, most_usd - spent.usd)),
            lease_until=now + LEASE if lease else None,
            **fields,
        )
        return Write([*settled, entry], files)

    def _others(self) -> Iterator[Entry]:
        """The gate's other runs. An unfinished one that ran in this clone has its exact figures."""
        for entry in self.ledger.of(self._gate):
            is_unfinished = (entry.trial, entry.state) == (self._trial, OPENED)
            if entry.run == self.run_id:
                continue
            if is_unfinished and (spent := self._files.read(entry.run)):
                figures = _figures(spent, entry.batches, may_spend=0)
                figures |= {"calls": max(entry.calls, figures["calls"]), "lease_until": None}
                yield entry.model_copy(update=figures)
            else:
                yield entry

    def _check_leases(self) -> None:
        for entry in self._others():
            until = entry.lease_until
            if entry.trial == self._trial and until and until > self._host.now():
                reason = because("another_run_is_open", run=entry.run, until=f"{until:%H:%M:%S}")
                raise Incomplete.because(reason)

    def _update_caps(self) -> None:
        criteria, others, now = self._criteria, [*self._others()], self._host.now()
        own = [entry for entry in others if entry.trial == self._trial]
        recent = [entry for entry in others if now - entry.at < WINDOW]
        caps = [
            ("`budget_usd`", criteria.budget_usd, own),
            ("`budget_usd_30_days`", criteria.budget_usd_30_days, recent),
        ]
        if shared := self._shared_cap:
            caps.append((shared.name, shared.usd, [e for e in others if e.trial in shared.trials]))
        left = [
            Cap(name, math.inf if usd is None else usd - sum(entry.most_usd for entry in runs))
            for name, usd, runs in caps
        ]
        self._account.cap = min(left, key=lambda cap: cap.usd)
        self._account.spent_before = sum(entry.most_usd for entry in own)

    def _states(self) -> set[tuple[str, str]]:
        runs = self.ledger.of(self._gate)
        return {(entry.run, entry.state) for entry in runs if entry.run != self.run_id}


def _figures(direct: Spent, batches: list[Batch], may_spend: float) -> dict[str, Any]:
    """The fields of an entry that say what its direct calls and its batches cost."""
    batched = collected(batches)
    return {
        "calls": int(direct.calls) + batched.calls,
        "usd": direct.usd + (batched.usd or 0) + batched.unconfirmed_usd,
        "unconfirmed_usd": direct.unconfirmed_usd + batched.unconfirmed_usd,
        "may_spend": may_spend + reserved_usd(batches),
        "batches": batches,
    }
