"""The files of a commit or of the work tree, read through one interface."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from adoptgate import digests
from adoptgate.errors import Invalid, Place
from adoptgate.git import EXECUTABLE_MODE, FOLDER_MODE, LINK_MODE, Repository, is_under

LARGEST_FILE = 2_000_000_000  # bytes

_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1"
_LFS_FIX = "Run `git lfs pull`, or check out with `lfs: true`."


class Files(Protocol):
    def read(self, path: str) -> bytes | None:
        """None where there is no file."""

    def size(self, path: str) -> int:
        """In bytes, without reading it. 0 where there is no file."""

    def read_locked(self, path: str) -> bytes | None:
        """Reads data whose digest is in the lock. If git lacks it, the work tree's copy is used."""

    def version(self, path: str) -> str | None:
        """Equal for two commits when the file is the same in both."""


@dataclass(frozen=True)
class WorkTree:
    root: Path

    def read(self, path: str) -> bytes | None:
        if (file := self._find(path)) is None:
            return None
        try:
            _check_size(path, self.size(path), LARGEST_FILE)
            content = file.read_bytes()
        except OSError as error:
            cause = f"The file cannot be read: {error.strerror}."
            raise Invalid(cause, "Check its permissions.", Place(path)) from error
        if content.startswith(_LFS_POINTER):
            raise Invalid("This is a Git LFS pointer, not the file.", _LFS_FIX, Place(path))
        return content

    def size(self, path: str) -> int:
        return file.stat().st_size if (file := self._find(path)) else 0

    def read_locked(self, path: str) -> bytes | None:
        return self.read(path)

    def version(self, path: str) -> str | None:
        if (file := self._find(path)) is None:
            return None
        try:
            with file.open("rb") as opened:
                return hashlib.file_digest(opened, "sha256").hexdigest()
        except OSError:
            return None

    def _find(self, path: str) -> Path | None:
        """Refuses links out of the repository, or into `.git`, which holds tokens."""
        try:
            file = (self.root / path).resolve()
            steps = file.relative_to(self.root.resolve()).parts
            return file if file.is_file() and ".git" not in map(str.lower, steps) else None
        except (OSError, ValueError, RuntimeError):  # too long, outside, or a loop of links
            return None


@dataclass(frozen=True)
class Committed:
    repository: Repository
    tree: str
    conflicts: frozenset[str] = frozenset()

    def read(self, path: str) -> bytes | None:
        content = self._blob(path)
        if content is None or not content.startswith(_LFS_POINTER):
            return content
        fetched = WorkTree(self.repository.root).read(path)
        if fetched is None or digests.of_bytes(fetched).encode() not in content:
            raise Invalid(
                "Git LFS holds this file, and the work tree lacks the version that is needed.",
                f"{_LFS_FIX} Give changed data a new file name, and keep the old file.",
                Place(path),
            )
        return fetched

    def size(self, path: str) -> int:
        return self.repository.size(f"{self.tree}:{path}") or 0

    def read_locked(self, path: str) -> bytes | None:
        content = self._blob(path)
        if content is None or content.startswith(_LFS_POINTER):
            return WorkTree(self.repository.root).read(path)
        return content

    def version(self, path: str) -> str | None:
        entry = self.repository.entry(self.tree, path)
        if entry and entry.mode != LINK_MODE:
            return entry.id
        return self.repository.object_id(f"{self.tree}:{'' if path == '.' else path}")

    def versions(self, paths: Sequence[str], without: Sequence[str]) -> set[tuple[str, str]]:
        """The path and version of files and folders that cover `paths`, less those in `without`."""
        found: set[tuple[str, str]] = set()
        pending = self.repository.with_link_targets(self.tree, paths)
        for path in pending:
            if is_under(path, without):
                continue
            if not any(is_under(inner, [path]) for inner in without):
                entry = self.repository.entry(self.tree, path)
                mark = " executable" if entry and entry.mode == EXECUTABLE_MODE else ""
                found |= {(path, version + mark)} if (version := self.version(path)) else set()
                continue
            for file, (mode, blob) in self.repository.entries(self.tree, path).items():
                name = file if path == "." else f"{path}/{file}"
                if mode == FOLDER_MODE:
                    pending.append(name)
                elif name not in without:
                    found.add((name, f"{mode} {blob}"))
        return found

    def is_lfs(self, path: str) -> bool:
        return self.size(path) < 1024 and (self._blob(path) or b"").startswith(_LFS_POINTER)

    def _blob(self, path: str) -> bytes | None:
        if path in self.conflicts:
            raise Invalid(
                "The head and the base both changed this file, and the changes conflict.",
                "Merge the base into your branch and resolve the conflict.",
                Place(path),
            )
        _check_size(path, self.size(path), LARGEST_FILE)
        return self.repository.read(f"{self.tree}:{path}")


def read_within(files: Files, path: str, limit: int) -> bytes | None:
    """For a file that should be small. A larger one is refused unread."""
    _check_size(path, files.size(path), limit)
    content = files.read(path)
    _check_size(path, len(content or b""), limit)  # an LFS pointer is smaller than its file
    return content


def _check_size(path: str, size: int, limit: int) -> None:
    if size > limit:
        raise Invalid(
            f"The file has {size:,} bytes, and the limit is {limit:,}.",
            "Check that the path names the right file, or make the file smaller.",
            Place(path),
        )
