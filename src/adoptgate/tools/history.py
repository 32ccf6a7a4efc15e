"""`history`: a gate's trials, its amendments, and the chain of its judges."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from adoptgate.config.criteria import KINDS, Criteria, Rule
from adoptgate.config.fields import Strict
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide.rules import evaluate
from adoptgate.errors import Invalid
from adoptgate.git import Repository
from adoptgate.host import Host
from adoptgate.kinds.base import swap_kind
from adoptgate.ledger import entries, formats, reuse
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import Entry
from adoptgate.policy.reading import fetch_history, read_history
from adoptgate.policy.state import Deployment, GateState, Line, Revision
from adoptgate.reasons import explain
from adoptgate.report.changes import amendments_between
from adoptgate.report.model import Table, figure, span
from adoptgate.text import code, dollars
from adoptgate.trees import Committed
from adoptgate.trial.record import FILES, RECORD
from adoptgate.trial.verdict import RuleResult

_NEVER = "no adoption is on record"
# GitHub's subjects for a merge commit and for a squashed pull request.
_PULL_REQUEST = re.compile(r"^Merge pull request #(\d{1,9}) |\(#(\d{1,9})\)$")
_FILES_SHOWN = 3


class Origin(Strict):
    """Where a trial's candidate came from, as far as that is known."""

    pull_request: int | None = None
    author: str | None = None
    files: list[str] = []
    """Those that it changed."""

    @property
    def cells(self) -> list[str]:
        more = len(self.files) - _FILES_SHOWN
        files = ", ".join(self.files[:_FILES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
        return [f"#{self.pull_request}" if self.pull_request else "", self.author or "", files]


class TrialRow(Origin):
    trial: str
    date: str
    kind: str
    verdict: str
    change: str
    reason: str
    runs: int
    calls: int
    usd: float
    """The most that its runs may have spent."""
    unconfirmed_usd: float
    """The part of that which no reply confirmed, as when a runner was killed."""
    is_unmetered: bool = False
    """The team's own code ran and no call of its was seen, so what it spent is unknown."""

    @property
    def spent(self) -> str:
        if self.is_unmetered:
            return "unknown"
        unconfirmed = f" ({dollars(self.unconfirmed_usd)} unconfirmed)"
        return dollars(self.usd) + (unconfirmed if self.unconfirmed_usd else "")


class AmendmentRow(Strict):
    commit: str
    date: str
    what: str
    before: str
    after: str
    direction: str


class Shift(Strict):
    """From the label before. Each figure is None where it was not measured."""

    shift: float | None = None
    """In mean score."""
    shift_interval: tuple[float, float | None] | None = None
    """Two-sided, at 95%."""
    pass_rate_change: float | None = None

    @property
    def cells(self) -> list[str]:
        return [
            figure(self.shift, "+z.3f", unknown=""),
            span(self.shift_interval, "+z.3f"),
            figure(self.pass_rate_change, "+z.1%", unknown=""),
        ]


class LabelRow(Shift):
    label: str
    commit: str
    date: str
    admitted: str | None


class ModelRow(Strict):
    model: str
    commit: str
    date: str
    admitted: str | None


class GateHistory(Strict):
    gate: str
    trials: list[TrialRow]
    amendments: list[AmendmentRow]
    labels: list[LabelRow]
    models: list[ModelRow]
    gaps: list[str]
    """What this clone lacks, which may leave the rest incomplete."""

    def tables(self) -> list[Table]:
        trials = [
            [t.date, t.trial[:7], verdict, t.change, *t.cells, f"{t.calls:,}", t.spent]
            for t in self.trials
            for verdict in ["practice" if t.kind == "try" else t.verdict]
        ]
        amended = [
            [a.date, a.commit[:7], a.what, a.before, a.after, a.direction] for a in self.amendments
        ]
        labels = [
            [link.label, link.date, link.commit[:7], *link.cells, link.admitted or _NEVER]
            for link in self.labels
        ]
        models = [[m.model, m.date, m.commit[:7], m.admitted or _NEVER] for m in self.models]
        of_trials = "Date, Trial, Verdict, Change, Pull request, Author, Files, Calls, Spent"
        of_labels = (
            "Label, Since, Commit, Shift, 95% interval, Pass rate change, In service because"
        )
        return [
            Table(title=title, columns=columns.split(", "), rows=rows, note="" if rows else "None.")
            for title, columns, rows in (
                ("Trials", of_trials, trials),
                ("Amendments", "Date, Commit, What, Before, After, Direction", amended),
                ("Judges in service", of_labels, labels),
                ("Models in service", "Model, Since, Commit, In service because", models),
            )
            if rows or "service" not in title
        ]


def history(host: Host, gate: str, commit: str, *, sync: bool = False) -> GateHistory:
    repository, ledger = host.repository, Ledger(host.repository, sync=sync)
    if sync:
        fetch_history(repository, commit)
    entries = ledger.of(gate)
    past = read_history(repository, gate, commit, entries)
    if past.whole and not (past.line or entries or Committed(repository, commit).version(gate)):
        raise Invalid(
            f"There has never been a gate at {code(gate)}.",
            "Name its criteria file with `--criteria`, or run `adoptgate init`.",
        )
    deployments = GateState(Criteria(version=1), "", past, entries).deployments
    lacks = {"ledger": not (ledger.entries or sync), "full history": not past.whole}
    return GateHistory(
        gate=gate,
        trials=[*_trials(ledger, entries, _Origins(repository, ledger, entries, past.line))],
        amendments=[*_amendments(repository, gate, [one for one in past.line if one.config_hash])],
        labels=[*_labels(repository, ledger, deployments, entries)],
        models=[*_models(repository, deployments)],
        gaps=[f"This clone has no {what}." for what, is_lacking in lacks.items() if is_lacking],
    )


class _Origins:
    def __init__(
        self, repository: Repository, ledger: Ledger, runs: Sequence[Entry], line: Line
    ) -> None:
        self._repository, self._ledger = repository, ledger
        self._arrivals: dict[tuple[str, str], str] = {}
        """By the lineups before and after, the commit that went from one to the other."""
        for old, new in pairwise(line):
            self._arrivals.setdefault((old.lineup.identity, new.lineup.identity), new.since)
        ledger.prefetch((run, RECORD) for run in runs if run.kind in KINDS and not run.pull_request)

    def of(self, run: Entry) -> Origin:
        """What the ledger recorded, with the gaps filled from git."""
        recorded = {name: value for name in Origin.model_fields if (value := getattr(run, name))}
        return (Origin() if run.pull_request else self._from_git(run)).model_copy(update=recorded)

    def _from_git(self, run: Entry) -> Origin:
        """From the commit that merged the candidate, or else from the one that was tried."""
        repository, commit = self._repository, None
        if run.kind not in KINDS:
            return Origin()
        if commit := self._arrivals.get((run.incumbent.lineup, run.candidate.lineup)):
            base = repository.parents(commit)[0]
        elif self._ledger.find(run, RECORD):
            base, commit = run.base, repository.find(reuse.record_of(self._ledger, run).run.head)
        if not commit:
            return Origin()
        number = _PULL_REQUEST.search(repository.subject(commit))
        parents = repository.parents(commit)
        written = repository.find(parents[1]) if len(parents) > 1 else None
        return Origin(
            pull_request=int(number[1] or number[2]) if number else None,
            author=repository.author(written or commit),
            files=run.files or repository.changed_files(base, commit),
        )


def _trials(ledger: Ledger, all_runs: Sequence[Entry], origins: _Origins) -> Iterator[TrialRow]:
    by_trial: dict[str, list[Entry]] = {}
    for entry in all_runs:
        by_trial.setdefault(entry.trial, []).append(entry)
    for trial, runs in by_trial.items():
        last = entries.verdicts(runs).get(trial, runs[-1])
        earlier_reject = last.state != "reject" and any(run.state == "reject" for run in runs)
        yield TrialRow(
            **dict(origins.of(last)),
            trial=trial,
            date=f"{last.at:%Y-%m-%d}",
            kind=last.kind,
            verdict=last.state,
            change=last.change.replace("`", "") + (" (after a rejection)" * earlier_reject),
            reason=last.reason,
            runs=len(runs),
            calls=sum(run.calls for run in runs),
            usd=sum(run.most_usd for run in runs),
            unconfirmed_usd=sum(run.unconfirmed_usd + run.may_spend for run in runs),
            is_unmetered=not any(run.calls for run in runs)
            and any(_spent_unseen(ledger, run) for run in runs),
        )


def _spent_unseen(ledger: Ledger, run: Entry) -> bool:
    has_record = run.kind == "model_swap" and ledger.find(run, RECORD)
    return bool(has_record) and reuse.record_of(ledger, run).run.spend.usd is None


def _amendments(
    repository: Repository, gate: str, revisions: Sequence[Revision]
) -> Iterator[AmendmentRow]:
    for old, new in pairwise(revisions):
        was, now = (Snapshot(Committed(repository, one.until), gate) for one in (old, new))
        changes = amendments_between(was.criteria, was.lock, now.criteria, now.lock)
        date = _date(repository, new.since) if changes else ""
        for change in changes:
            yield AmendmentRow(commit=new.since, date=date, **change._asdict())


def _labels(
    repository: Repository, ledger: Ledger, deployments: Sequence[Deployment], runs: Sequence[Entry]
) -> Iterator[LabelRow]:
    adoptions = [run for run in runs if (run.kind, run.state) == ("judge_swap", "adopt")]
    ledger.prefetch((run, name) for run in adoptions for name in FILES)
    earlier, deployments = None, _without_drafts(deployments)
    for before, deployment in zip([None, *deployments], deployments, strict=False):
        measured = [
            entry
            for entry in adoptions
            if entry.candidate.lineup in deployment.identities
            and before
            and entry.incumbent.lineup in before.identities
        ]
        for revision in deployment.revisions:
            panel, is_first = revision.lineup.panel, revision is deployment.revisions[0]
            is_swap = is_first and (panel and panel.identity) != (earlier and earlier.identity)
            if panel and (is_swap or not earlier or panel.label != earlier.label):
                yield LabelRow(
                    label=panel.label,
                    commit=revision.since,
                    date=_date(repository, revision.since),
                    **dict(_shift(ledger, measured[-1]) if measured and is_swap else Shift()),
                    admitted=_admission(deployment),
                )
            earlier = panel


def _without_drafts(deployments: Sequence[Deployment]) -> list[Deployment]:
    """A pull request that is not squashed also lands its earlier commits, under the same label."""

    def label(deployment: Deployment) -> str | None:
        return panel.label if (panel := deployment.revisions[0].lineup.panel) else None

    kept: list[Deployment] = []
    for one in deployments:
        is_adopted = one.admission.outcome == "adopt"
        while is_adopted and kept and not kept[-1].is_admitted and label(kept[-1]) == label(one):
            kept.pop()
        kept.append(one)
    return kept


def _shift(ledger: Ledger, adoption: Entry) -> Shift:
    """With dimensions, each figure is that of the one that moved furthest."""
    evidence = formats.read_evidence(partial(ledger.find, adoption))
    section = evidence.criteria.judge_swap
    if not section or adoption.shift is None:
        return Shift(shift=adoption.shift)
    frames = swap_kind("judge_swap").frames(evidence, section)

    def measured(metric: str) -> RuleResult:
        return evaluate(rule := Rule(metric=metric, within=1), frames(rule))

    return Shift(
        shift=adoption.shift,
        shift_interval=measured("mean_shift").interval,
        pass_rate_change=None if section.pass_line is None else measured("pass_rate_change").value,
    )


def _models(repository: Repository, deployments: Sequence[Deployment]) -> Iterator[ModelRow]:
    identity = None
    for deployment in deployments:
        for revision in deployment.revisions:
            if (model := revision.lineup.model) and model.identity != identity:
                identity, date = model.identity, _date(repository, revision.since)
                name = f"{model.source} ({identity[:7]})"
                yield ModelRow(
                    model=name, commit=revision.since, date=date, admitted=_admission(deployment)
                )


def _admission(deployment: Deployment) -> str | None:
    return (
        explain(deployment.admission.reason).text.replace("`", "")
        if deployment.is_admitted
        else None
    )


def _date(repository: Repository, commit: str) -> str:
    return f"{repository.committed_at(commit):%Y-%m-%d}"
