"""Lineups and models that are named outside the gate's own files."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from adoptgate import digests
from adoptgate.choose import files
from adoptgate.errors import Invalid, Place, Problem
from adoptgate.git.files import Files, WorkTree
from adoptgate.providers.messages import Callee
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.criteria import Criteria
from adoptgate.text import code, suggest


@dataclass(frozen=True)
class _Overlay:
    """The base's rules and data, the candidate's lineup, and what it names from the work tree."""

    base: Files
    registered: Collection[str]
    lineup_path: str
    lineup: bytes
    work_tree: WorkTree

    def read(self, path: str) -> bytes | None:
        content = self._overlaid(path)
        return self.base.read(path) if content is None else content

    def read_locked(self, path: str) -> bytes | None:
        return self.base.read_locked(path)

    def size(self, path: str) -> int:
        if path == self.lineup_path:
            return len(self.lineup)
        return (path not in self.registered and self.work_tree.size(path)) or self.base.size(path)

    def version(self, path: str) -> str | None:
        content = self._overlaid(path)
        return self.base.version(path) if content is None else digests.of_bytes(content)

    def _overlaid(self, path: str) -> bytes | None:
        if path == self.lineup_path:
            return self.lineup
        return None if path in self.registered else self.work_tree.read(path)


def overlay(base: Snapshot, candidate: Path, root: Path) -> Snapshot:
    """The gate as it would be with this file in the place of its lineup."""
    lineup = base.lineup_document.path
    laid = _Overlay(
        base.files, base.registered_paths, lineup, files.read(candidate), WorkTree(root)
    )
    return Snapshot(laid, base.path, sharing=base, frozen=False)


@contextmanager
def blaming(candidate: Path, base: Snapshot) -> Iterator[None]:
    """A problem that arises in here names the candidate's file, not the one that it stands for."""
    try:
        yield
    except Problem as problem:
        cause, line = problem.reason, None
        if problem.place and problem.place.file == base.lineup_document.path:
            cause, line = cause.removeprefix(f"{problem.place}: "), problem.place.line
        raise type(problem)(cause, problem.fix, Place(str(candidate), line)) from problem


def callee(use: str, criteria: Criteria, place: Place | None = None) -> Callee:
    name, _, model = use.partition("/")
    if not (name and model):
        raise Invalid(f"{code(use)} is not `ENDPOINT/MODEL`.", "Write it like `openai/gpt-6-luna`.")
    if name not in criteria.endpoints:
        raise Invalid(
            f"The criteria have no endpoint {code(name)}.",
            f"Add it under `endpoints`. {suggest(name, criteria.endpoints)}",
            place,
        )
    return Callee(endpoint=name, api=criteria.endpoints[name].api, model=model)
