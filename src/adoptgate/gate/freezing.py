"""`freeze`: checks the work tree's files, and writes their lock."""

from contextlib import suppress
from pathlib import Path

from adoptgate.errors import Invalid, Place
from adoptgate.gate import reviewing
from adoptgate.git.files import Committed, WorkTree
from adoptgate.host import Host
from adoptgate.snapshot import locking
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.snapshot import Snapshot, lock_path
from adoptgate.spec.lock import Lock
from adoptgate.text import code


def freeze(host: Host, path: str) -> tuple[Lock, list[str]]:
    """The lock, and any warnings. Nothing is written unless every check passes."""
    work_tree = WorkTree(host.repository.root)
    if work_tree.version(path) is None:
        raise Invalid(
            f"There is no file {code(path)} in the repository.",
            "Run `adoptgate init` to write one, or name yours with `--criteria`.",
        )
    gate = Snapshot(work_tree, path, frozen=False)
    gate.lock = locking.lock_for(gate, resolve(gate), *_earlier_states(host, gate))
    warnings = [*reviewing.review(host, gate), *_ignored(host, gate)]
    _write(gate, work_tree.root)
    return gate.lock, warnings


def _earlier_states(host: Host, gate: Snapshot) -> list[Snapshot]:
    if "judge_swap.baseline" not in gate.criteria.data_files:
        return []
    states: list[Snapshot] = []
    if head := host.repository.find("HEAD"):
        states += locking.frozen_states(gate, Committed(host.repository, head))
    with suppress(Invalid):
        # A lock that was never committed keeps only the ties of the very same rows. Rows that it
        # tied to nobody are free too, so that a misspelt name can be put right.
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
