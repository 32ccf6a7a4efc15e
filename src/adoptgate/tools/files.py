"""Files, lineups and models that are named on the command line. No file is ever overwritten."""

import json
import os
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from adoptgate import digests
from adoptgate.config.criteria import Criteria
from adoptgate.config.snapshot import Data, Reader, Snapshot
from adoptgate.errors import Invalid, Place, Problem
from adoptgate.git import Repository
from adoptgate.providers.messages import LLMConfig
from adoptgate.text import code, suggest
from adoptgate.trees import LARGEST_FILE, Committed, Files, WorkTree


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise Invalid(f"{code(path)} is over {LARGEST_FILE:,} bytes.", "Use fewer rows.")
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error


def read_data(reader: Reader[Data], path: Path, columns: Mapping[str, str]) -> Data:
    """A sample or a score file. Here, other names for its columns come from `--column`."""
    try:
        return reader(str(path), read_file(path), columns)
    except Invalid as problem:
        problem.fix = problem.fix.replace("`columns` beside `path`", "`--column OURS=THEIRS`")
        raise


def unreadable(path: Path, error: Exception) -> Invalid:
    why = getattr(error, "strerror", None) or error
    return Invalid(f"{code(path)} cannot be read: {why}.", "Check the path and the file.")


def check_new(*paths: Path) -> None:
    """Call before anything is paid for."""
    for path in paths:
        if os.path.lexists(path):
            raise Invalid(
                f"{code(path)} already exists, and is never overwritten.",
                "Name another file, or move that one away.",
            )
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise Invalid(
                f"{code(path)} cannot be written.", "Name a folder that can be written to."
            )


def create_file(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise Invalid(
            f"{code(path)} cannot be written: {error.strerror}.", "Name another file."
        ) from error


def json_lines(rows: Iterable[Mapping[str, object]]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def shell_path(path: Path) -> str:
    """The path as one would type it in a shell, in the current folder."""
    return shlex.quote(Path(os.path.relpath(path)).as_posix())


def copy_command(source: Path, target: Path) -> str:
    return f"cp {shell_path(source)} {shell_path(target)}"


@dataclass(frozen=True, kw_only=True)
class _Overlay(Committed):
    """The base's rules and data, the candidate's lineup, and what it names from the work tree."""

    base: Files
    registered: Collection[str]
    lineup_path: str
    lineup: bytes
    work_tree: WorkTree

    def versions(self, paths: Sequence[str], without: Sequence[str]) -> set[tuple[str, str]]:
        """The application is the base's."""
        return Committed(self.repository, self.tree).versions(paths, without)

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
        """An unchanged file keeps the base's version, and so is not parsed again."""
        content = self._overlaid(path)
        if content is None or (
            self.base.size(path) == len(content) and self.base.read(path) == content
        ):
            return self.base.version(path)
        return digests.of_bytes(content)

    def _overlaid(self, path: str) -> bytes | None:
        if path == self.lineup_path:
            return self.lineup
        return None if path in self.registered else self.work_tree.read(path)


def with_lineup(base: Snapshot, candidate: Path | str, repository: Repository) -> Snapshot:
    """The gate as it would be with this file, or this text, in the place of its lineup."""
    lineup = base.lineup_document.path
    laid = _Overlay(
        repository,
        base.files.tree if isinstance(base.files, Committed) else "HEAD",
        base=base.files,
        registered=[*base.registered_paths],
        lineup_path=lineup,
        lineup=read_file(candidate) if isinstance(candidate, Path) else candidate.encode(),
        work_tree=WorkTree(repository.root),
    )
    return Snapshot(laid, base.path, sharing=base, frozen=False)


@contextmanager
def naming_the_file(candidate: Path, base: Snapshot) -> Iterator[None]:
    """A problem that arises in here names the candidate's file, not the one that it stands for."""
    try:
        yield
    except Problem as problem:
        cause, line = problem.reason, None
        if problem.place and problem.place.file == base.lineup_document.path:
            cause, line = cause.removeprefix(f"{problem.place}: "), problem.place.line
        raise type(problem)(cause, problem.fix, Place(str(candidate), line)) from problem


def named_llm(use: str, criteria: Criteria, place: Place | None = None) -> LLMConfig:
    name, _, model = use.partition("/")
    if not (name and model):
        raise Invalid(f"{code(use)} is not `ENDPOINT/MODEL`.", "Write it like `openai/gpt-6-luna`.")
    if name not in criteria.endpoints:
        raise Invalid(
            f"The criteria have no endpoint {code(name)}.",
            f"Add it under `endpoints`. {suggest(name, criteria.endpoints)}",
            place,
        )
    return LLMConfig(endpoint=name, api=criteria.endpoints[name].api, model=model)
