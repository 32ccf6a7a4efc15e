"""Reads the ledger and the repository's history into a `GateState`. It decides nothing."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

from adoptgate import digests
from adoptgate.config import documents
from adoptgate.config.criteria import KINDS, Criteria, Lock
from adoptgate.config.snapshot import Snapshot, lock_path
from adoptgate.config.validation import validate
from adoptgate.errors import Invalid
from adoptgate.git import GitFailed, Repository
from adoptgate.host import Host
from adoptgate.kinds.model_answers import reassigned_judges
from adoptgate.kinds.model_series import needs_judges
from adoptgate.ledger import reuse
from adoptgate.ledger.branch import Ledger
from adoptgate.ledger.entries import SUPERSEDED, Entry, LineupKey
from adoptgate.ledger.reuse import overlaps_by_sample
from adoptgate.policy.state import GateState, History, Line, PriorRun, Revision
from adoptgate.trees import Committed, Files
from adoptgate.trial.items import StoredItem
from adoptgate.trial.lineups import Lineup, resolve
from adoptgate.trial.measurements import Measurements, Series
from adoptgate.trial.record import CRITERIA, Trial, swapped_parts

_CHANGES_LISTED = 200  # at a time, since an earlier revision may watch other paths
_DEPENDENCIES = re.compile(
    r"(^|/)(requirements[^/]*(/[^/]+)?\.(txt|in)|pyproject\.toml|package(-lock)?\.json|go\.(mod|sum)"
    r"|pnpm-lock\.yaml|(uv|poetry|pdm|Pipfile|yarn|bun|Cargo|Gemfile)\.lock)$"
)


def read_history(
    repository: Repository,
    gate: str,
    commit: str,
    entries: Sequence[Entry] = (),
    *,
    sharing: Snapshot | None = None,
) -> History:
    """`entries` are the gate's. `sharing` is a snapshot whose data need not be parsed again."""
    reader = _Reader(repository, gate, sharing)
    line, whole = reader.line(commit)
    found = [*map(reader.line, repository.default_branch_tips())]
    defaults = [default for default, _ in found if default]
    whole = whole and all(is_whole for _, is_whole in found)
    # A release branch can get the gate late, by a merge or a squash, so the default branch says
    # which lineup came first.
    first = min(
        defaults or [line], key=lambda one: repository.committed_at(one[0].since) if one else 0
    )
    # If the gate arrived by a merge, the other branch is either the pull request that registered
    # it, or one on which it was already in use.
    tried_on = next((entry.base for entry in entries if entry.kind in KINDS), None)
    while first and (branches := [branch for branch in first[0].merged if branch]):
        if defaults and not (tried_on and repository.is_ancestor(tried_on, branches[0][-1].until)):
            break
        first = branches[0]
    return History(line, defaults, first, whole)


def fetch_history(repository: Repository, commit: str) -> None:
    """If a fetch fails, what is at hand serves, and `History.whole` says if that is enough."""
    with suppress(GitFailed):
        repository.deepen(commit)
    with suppress(GitFailed):
        repository.fetch_default_branch()


class _Reader:
    """Reads each revision once, however many lines lead to it."""

    def __init__(self, repository: Repository, gate: str, sharing: Snapshot | None) -> None:
        self._repository, self._gate, self._sharing = repository, gate, sharing
        self._lines: dict[str, tuple[Line, bool]] = {}
        """By the commit at its tip, with whether it reaches the root."""
        self._changes: dict[tuple[str, ...], dict[str, str | None]] = {}
        """By the paths watched, and then by commit: the last change to them at or before it."""
        self._configs: dict[str, Snapshot] = {}
        self._lineups: dict[str, Lineup] = {}
        """Both by commit."""
        self._prefetched: set[str] = set()

    def line(self, commit: str) -> tuple[Line, bool]:
        repository, steps, tip = self._repository, [], commit
        while commit not in self._lines:
            config, since = self._last_change(commit)
            parents = repository.parents(since) if since and not repository.cut_at(since) else []
            if since in self._lines and since != commit:  # the same line, reached from further on
                line, whole = self._lines[since]
                extended = [replace(line[-1], until=commit)] if config else line[-1:]
                self._lines[commit] = [*line[:-1], *extended], whole
                break
            steps.append((commit, config, since, parents[1:]))
            if not parents:
                self._lines[""] = [], not repository.cut_at(since or repository.root_of(commit))
            commit = parents[0] if parents else ""
        line, whole = self._lines[commit]
        self._lines.pop("", None)
        for until, config, since, others in reversed(steps):
            if config and since:
                merged = [self.line(parent)[0] for parent in others]
                line = [*line, self._revision(config, since, until, line[-1:], merged)]
            self._lines[until] = self._lines[since or until] = line, whole
        return self._lines[tip]

    def _last_change(self, commit: str) -> tuple[Snapshot | None, str | None]:
        """The gate at a commit if its files can be read, and the commit that last changed them."""
        files, paths, config = Committed(self._repository, commit), [self._gate], None
        if files.version(self._gate):
            paths = [posixpath.dirname(self._gate) or "."]
            with suppress(Invalid):
                self._sharing = Snapshot(files, self._gate, sharing=self._sharing)
                paths = self._sharing.watched_paths
                self._prefetch(commit, self._sharing)
                self._lineups[commit] = resolve(self._sharing)
                config = self._configs[commit] = self._sharing
        return config, self._last_change_to(commit, paths)

    def _last_change_to(self, commit: str, paths: Sequence[str]) -> str | None:
        """One listing serves every revision that watches the same paths."""
        repository = self._repository
        known = self._changes.setdefault((*repository.with_link_targets(commit, paths),), {})
        if commit not in known:
            changes = repository.changes(commit, paths, most=_CHANGES_LISTED)
            known[commit] = next(iter(changes), None)
            known |= {repository.parents(later)[0]: one for later, one in pairwise(changes)}
        return known[commit]

    def _prefetch(self, commit: str, config: Snapshot) -> None:
        """A CI checkout would otherwise fetch each past version of each file by itself."""
        wanted = {self._gate, lock_path(self._gate), *config.lineup_paths}
        self._repository.prefetch_versions(commit, sorted(wanted - self._prefetched))
        self._prefetched |= wanted

    def _revision(
        self, config: Snapshot, since: str, until: str, before: Line, merged: Sequence[Line]
    ) -> Revision:
        lineup, config_hash = self._lineups[until], None
        with suppress(Invalid):
            config_hash = config.config_hash
        same = (old.lineup for old in before if not self._is_swap(old, config, lineup, since))
        continues = next(same, None)
        return Revision(since, until, config.criteria, lineup, config_hash, continues, merged)

    def _is_swap(self, old: Revision, config: Snapshot, lineup: Lineup, since: str) -> bool:
        if old.lineup.identity == lineup.identity:
            return False
        try:
            then = self._configs[old.until]
            if then.application != config.application:  # what left `paths` may have changed since
                config = Snapshot(Committed(self._repository, since), self._gate, sharing=config)
            amended = bool(then.differs_in(config.files, then.registered_paths))
            return bool(swapped_parts(old.lineup, resolve(config, then), amended=amended))
        except Invalid:
            return True


Parsed = TypeVar("Parsed", Criteria, Lock)


def read_state(host: Host, ledger: Ledger, config: Snapshot, commit: str) -> GateState:
    """For the gate at `commit`, whose files are `config`."""
    if ledger.is_synced:
        fetch_history(host.repository, commit)
    entries, config_hash = ledger.of(config.path), ""
    history = read_history(host.repository, config.path, commit, entries, sharing=config)
    with suppress(Invalid):  # a change may be repairing the lock
        config_hash = config.config_hash
    return GateState(config.criteria, config_hash, history, entries)


def read_priors(
    ledger: Ledger,
    trial: Trial,
    config: Snapshot,
    now: Sequence[StoredItem],
    recorded: Measurements,
) -> list[PriorRun]:
    """The runs that measured any of these items, oldest first. `recorded` has today's scores."""
    criteria = config.criteria
    runs = [
        entry
        for entry in ledger.of(trial.gate)
        if entry.kind == trial.kind and entry.measured and entry.state != SUPERSEDED
    ]
    overlaps = overlaps_by_sample(ledger, runs, trial.sample, now)
    runs = [entry for entry in runs if entry.sample in overlaps]
    one_each = {entry.config_hash: entry for entry in runs}
    ledger.prefetch((entry, CRITERIA) for entry in one_each.values())
    criteria_then = {key: stored_file(ledger, e, CRITERIA, Criteria) for key, e in one_each.items()}
    incumbent, candidate = (LineupKey.of(side, trial.swap_kind) for side in trial.arms.values())

    def is_same(entry: Entry, then: LineupKey, today: LineupKey) -> bool:
        if then.fingerprint != today.fingerprint:
            return False
        if then.recorded == today.recorded or entry.sample == trial.sample:
            return then.recorded == today.recorded
        # A recorded identity covers one sample's rows, so compare the rows that both have.
        ids, earlier = overlaps[entry.sample].ids, reuse.of_run(ledger, entry)
        return _rows(earlier, then, [*ids]) == _rows(recorded, today, [*ids.values()])

    def prior(entry: Entry) -> PriorRun:
        same_incumbent = is_same(entry, entry.incumbent, incumbent)
        same_candidate = same_incumbent and is_same(entry, entry.candidate, candidate)
        same_model = (
            same_candidate if candidate.recorded else entry.candidate.models == candidate.models
        )
        then, reassigned = criteria_then[entry.config_hash], []
        if same_model and trial.kind == "model_swap" and _is_judged(criteria) and _is_judged(then):
            reassigned = reassigned_judges(criteria, reuse.record_of(ledger, entry).trial, trial)
        shared, changed = overlaps[entry.sample].ids.values(), overlaps[entry.sample].changed
        same_code = not (trial.code or entry.code) or _code_of(entry, config) in (trial.code, None)
        return PriorRun(
            entry, then, same_incumbent, same_candidate, shared, changed, reassigned, same_code
        )

    return [*map(prior, runs)]


def both_trees(config: Snapshot, incumbent: Files, candidate: Files) -> str:
    """For `Trial.code`. With `paths`, only the dependency files that the candidate changes."""
    section = config.criteria.model_swap
    if not (section and section.program):
        return ""
    if not section.paths:
        return digests.short([config.code_digest(incumbent), config.code_digest(candidate)])
    assert isinstance(incumbent, Committed) and isinstance(candidate, Committed)
    changed = incumbent.repository.differing_files(incumbent.tree, candidate.tree)
    versions = {path: candidate.version(path) for path in changed if _DEPENDENCIES.search(path)}
    return digests.short(versions) if versions else ""


def as_first_recorded(ledger: Ledger, trial: Trial, config: Snapshot) -> Trial:
    """Format 1 left the code out of a trial's id. Such a trial goes on if the code is the same."""
    plain = trial.model_copy(update={"code": ""})
    runs = [entry for entry in ledger.of(trial.gate) if entry.trial == plain.inputs_hash]
    if trial.code and runs and all(_code_of(entry, config) == trial.code for entry in runs):
        return plain.model_copy(update={"id": plain.inputs_hash})
    return trial


def _code_of(entry: Entry, config: Snapshot) -> str | None:
    """None is unknown. A run that recorded no code ran its base commit on both sides."""
    assert isinstance(config.files, Committed)
    base = Committed(config.files.repository, entry.base)
    return entry.code or (both_trees(config, base, base) if base.version(".") else None)


def stored_file(ledger: Ledger, entry: Entry, name: str, model: type[Parsed]) -> Parsed:
    """A run's copy of the criteria or the lock."""
    return validate(model, documents.parse(f"{entry.folder}/{name}", ledger.read(entry, name)))


def _is_judged(criteria: Criteria) -> bool:
    return bool(criteria.model_swap and needs_judges(criteria.model_swap))


def _rows(table: Measurements, side: LineupKey, ids: Sequence[str]) -> list[str]:
    columns = [table.column(Series(identity)) for identity in side.recorded]
    return sorted(
        digests.of([(m := column.get(item)) and (m.score, m.reply) for item in ids])
        for column in columns
    )
