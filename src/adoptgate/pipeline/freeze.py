"""`freeze`: checks everything about a gate's files that takes no call, and writes their lock."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from adoptgate.config.cells import canonical, folded
from adoptgate.config.criteria import KINDS, Frozen, Kind, Lock, Tie
from adoptgate.config.datasets import Rating
from adoptgate.config.endpoints import check_urls
from adoptgate.config.snapshot import Snapshot, lock_path
from adoptgate.decide.rules import backwards_rules, check_rules
from adoptgate.errors import Invalid, Place
from adoptgate.host import Host
from adoptgate.kinds.base import swap_kind
from adoptgate.kinds.calibration import validate_calibration
from adoptgate.pipeline.practice import DevSnapshot
from adoptgate.runner.budget import Account
from adoptgate.runner.runner import Runner
from adoptgate.text import code, count
from adoptgate.trees import Committed, WorkTree
from adoptgate.trial import items
from adoptgate.trial.lineups import Lineup, resolve

CORRECTED_SHARE = 0.02  # of the scores; a judge that grades afresh changes far more of them
TELLING_OVERLAP = 20  # items; on fewer, two judges may well agree by chance


def lock_for(gate: Snapshot, lineup: Lineup, *earlier: Snapshot) -> Lock:
    """The lock. `earlier` are past states of the gate, whose baseline ties are carried over."""
    data = {key: gate.data(key) for key in gate.criteria.data_files}
    ties = {}
    if "judge_swap.baseline" in data:
        judges = [s.grader for j in (lineup.panel.judges if lineup.panel else ()) for s in j.chain]
        in_service = {folded(judge.name): judge.identity for judge in judges}
        for name in sorted(gate.baseline().by_rater):
            kept = next(filter(None, (_tie_in(gate, name, state) for state in earlier)), None)
            identity = kept.identity if kept else in_service.get(folded(name))
            ties[name] = Tie(rows=gate.baseline().digest_of(name), identity=identity)
    frozen = {key: Frozen(digest=held.digest, size=len(held)) for key, held in data.items()}
    return Lock(version=1, data=frozen, baseline_judges=ties)


def earlier_tie(gate: Snapshot, name: str, earlier: Snapshot) -> Tie | None:
    """The judge that these baseline rows were first tied to. They may not be tied to another."""
    past = frozen_states(gate, earlier.files) if isinstance(earlier.files, Committed) else ()
    return next(filter(None, (_tie_in(gate, name, state) for state in [*past, earlier])), None)


def frozen_states(gate: Snapshot, upto: Committed) -> Iterator[Snapshot]:
    """The gate at each commit that changed its lock, oldest first.

    Looking at all of them means that deleting the lock for a while does not untie a baseline.
    """
    for commit in reversed(upto.repository.changes(upto.tree, [lock_path(gate.path)])):
        with suppress(Invalid):
            yield Snapshot(Committed(upto.repository, commit), gate.path, sharing=gate)


def _tie_in(gate: Snapshot, name: str, earlier: Snapshot) -> Tie | None:
    try:
        ties = earlier.lock.baseline_judges
        digest, rows = gate.baseline().digest_of(name), gate.baseline().of(name)
    except (Invalid, KeyError):  # it had no lock, or the gate has no baseline
        return None
    # A judge's own name goes first: two judges may happen to have given the same scores.
    for old_name in sorted(ties, key=lambda old: folded(old) != folded(name)):
        is_namesake = folded(old_name) == folded(name)
        try:
            if ties[old_name].rows == digest or _agree(rows, earlier.baseline().of(old_name)):
                return ties[old_name]
        except (Invalid, KeyError):
            # Git never held the old rows, so nothing shows that these are different ones.
            if is_namesake:
                return ties[old_name]
    return None


def _agree(rows: Mapping[str, Rating], others: Mapping[str, Rating]) -> bool:
    """Whether these are the same scores, apart from a few rows added, dropped or corrected."""
    scored = [item for item, rating in rows.items() if rating.value]
    shared = [item for item in scored if item in others and others[item].value]
    changed = sum(canonical(rows[item].value) != canonical(others[item].value) for item in shared)
    is_telling = len(shared) >= min(TELLING_OVERLAP, len(scored) / 2)
    return bool(shared) and is_telling and changed <= CORRECTED_SHARE * len(shared)


def validate_gate(host: Host, gate: Snapshot) -> list[str]:
    """Raises `Invalid`, or returns warnings."""
    criteria, lineup = gate.criteria, resolve(gate)
    check_urls(criteria.endpoints, gate.path)
    sections = {kind: section for kind in KINDS if (section := criteria.section(kind))}
    if not (sections or criteria.calibration):
        raise Invalid(
            "The criteria register nothing.",
            "Add a `judge_swap`, `model_swap` or `calibration` section.",
            Place(gate.path),
        )
    warnings = []
    for kind, section in sections.items():
        check_rules(kind, section, gate.criteria_document)
    for key in criteria.data_files:
        gate.data(key)
    for kind, section in sections.items():
        warnings += [*backwards_rules(section), *swap_kind(kind).validate(gate, lineup)]
        _check_dev_sample(gate, kind)
    warnings += validate_calibration(gate, lineup)
    runner = Runner(
        criteria, Account(""), env={}, git_dir=host.repository.git_dir, progress=host.log
    )
    programs = criteria.model_swap and criteria.model_swap.program
    called_by_the_team = lineup.model if programs else None
    runner.check_prices(m.llm for m in lineup.members if m.llm and m is not called_by_the_team)
    return warnings


def _check_dev_sample(gate: Snapshot, kind: Kind) -> None:
    if (dev := gate.dev_sample(kind)) is None:
        return
    sample, place = gate.sample(kind), gate.criteria_document.place(kind, "dev_sample")
    tasks = [{item.text("task").strip() for item in one.items} - {""} for one in (dev, sample)]
    same = items.shared(items.store(dev, ()), items.store(sample, ()))
    for found, noun in ((same, "item"), (tasks[0] & tasks[1], "task")):
        if found:
            raise Invalid(
                f"`dev_sample` shares {count(len(found), noun)} with `sample`, so the gate would "
                "not meet unseen items.",
                "Divide them with `adoptgate split`, which keeps each task on one side.",
                place,
            )
    for_practice = DevSnapshot(gate)
    swap_kind(kind).validate(for_practice, resolve(for_practice))


def check_ties(gate: Snapshot, earlier: Snapshot) -> None:
    """Refuses a lock that ties an existing baseline's rows to a different judge."""
    for name, tie in gate.lock.baseline_judges.items():
        kept = earlier_tie(gate, name, earlier)
        if kept and tie.identity not in (kept.identity, None):
            raise Invalid(
                f"The baseline rows of {code(name)} are unchanged, but are tied to another judge.",
                "Restore the base's lock, then run `adoptgate freeze` again.",
                Place(lock_path(gate.path)),
            )


def freeze(host: Host, path: str) -> tuple[Lock, list[str]]:
    """The lock, and any warnings. Nothing is written unless every check passes."""
    work_tree = WorkTree(host.repository.root)
    if work_tree.version(path) is None:
        raise Invalid(
            f"There is no file {code(path)} in the repository.",
            "Run `adoptgate init` to write one, or name yours with `--criteria`.",
        )
    gate = Snapshot(work_tree, path, frozen=False)
    gate.lock = lock_for(gate, resolve(gate), *_earlier_states(host, gate))
    warnings = [*validate_gate(host, gate), *_ignored(host, gate)]
    _write(gate, work_tree.root)
    return gate.lock, warnings


def _earlier_states(host: Host, gate: Snapshot) -> list[Snapshot]:
    if "judge_swap.baseline" not in gate.criteria.data_files:
        return []
    states: list[Snapshot] = []
    if head := host.repository.find("HEAD"):
        states += frozen_states(gate, Committed(host.repository, head))
    with suppress(Invalid):
        # From an uncommitted lock, keep only the ties of identical rows. Rows that were tied to no
        # judge are left free, so that a misspelt name can be corrected.
        draft = Snapshot(gate.files, gate.path, sharing=gate)
        ties = {
            name: tie
            for name, tie in draft.lock.baseline_judges.items()
            if tie.identity and tie.rows in map(gate.baseline().digest_of, gate.baseline().by_rater)
        }
        draft.lock = draft.lock.model_copy(update={"baseline_judges": ties})
        states.append(draft)
    return states


def _ignored(host: Host, gate: Snapshot) -> list[str]:
    """Files that are here now, but would be missing from a pull request."""
    listed = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *gate.paths)
    data = {gate.locate(file.path) for file in gate.criteria.data_files.values()}
    return [
        f"Git ignores {code(path)}, so "
        + (
            "CI must fetch it before the gate runs."
            if path in data
            else "add it with `git add -f`."
        )
        for path in filter(None, host.repository.text(*listed).split("\0"))
    ]


def _write(gate: Snapshot, root: Path) -> None:
    path = lock_path(gate.path)
    if [*gate.registered_paths, *gate.lineup_paths].count(path) > 1:
        cause = "The lock would overwrite another of the gate's files."
        raise Invalid(cause, "Rename that file.", Place(path))
    try:
        (root / path).unlink(missing_ok=True)  # never write through a link
        (root / path).write_text(gate.lock.render(), "utf-8", newline="\n")
    except OSError as error:
        cause = f"The lock cannot be written: {error.strerror}."
        raise Invalid(cause, "Make way for it, and freeze again.", Place(path)) from error
