"""The files of one commit, or of the work tree, by their path from the repository's root."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from adoptgate import digests
from adoptgate.errors import Invalid, Place
from adoptgate.git.repository import Repository

_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"


class Files(Protocol):
    def read(self, path: str) -> bytes | None: ...

    def read_locked(self, path: str) -> bytes | None:
        """For data that a lock vouches for, and that git therefore need not hold."""

    def version(self, path: str) -> str | None:
        """Equal for two commits when the file is the same in both."""


@dataclass(frozen=True)
class WorkTree:
    root: Path

    def read(self, path: str) -> bytes | None:
        file = (self.root / path).resolve()
        if not file.is_relative_to(self.root.resolve()) or not file.is_file():
            return None
        return file.read_bytes()

    def read_locked(self, path: str) -> bytes | None:
        return self.read(path)

    def version(self, path: str) -> str | None:
        content = self.read(path)
        return None if content is None else digests.of_bytes(content)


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
                "Check out with LFS on (`lfs: true`), and give changed data a new file name.",
                Place(path),
            )
        return fetched

    def read_locked(self, path: str) -> bytes | None:
        content = self.read(path)
        return WorkTree(self.repository.root).read(path) if content is None else content

    def version(self, path: str) -> str | None:
        return self.repository.object_id(f"{self.tree}:{path}")

    def _blob(self, path: str) -> bytes | None:
        if path in self.conflicts:
            raise Invalid(
                "The head and the base both changed this file, and the changes conflict.",
                "Merge the base into your branch and resolve the conflict.",
                Place(path),
            )
        return self.repository.read(f"{self.tree}:{path}")
