"""The job's files. The pull request chose what is there, and the runner's user owns it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from adoptgate.errors import Invalid
from adoptgate.report import folder
from adoptgate.report.model import Report
from adoptgate.text import code


def locate_gate(workspace: Path, criteria: str) -> tuple[Path, str]:
    """The checkout's root, and the path of the criteria file from there."""
    file = Path(os.path.normpath(workspace / criteria))
    if workspace not in file.parents:
        raise Invalid(
            f"The `criteria` input, {code(criteria)}, is not a file in the workspace.",
            "Give the file's path from the repository's root.",
        )
    inside = [parent for parent in reversed(file.parents) if parent.is_relative_to(workspace)]
    for root in inside:
        if (root / ".git").exists():
            return root, file.relative_to(root).as_posix()
    raise Invalid(
        "The workspace holds no git checkout.", "Put `actions/checkout` before this step."
    )


class ReportFolder:
    def __init__(self, workspace: Path, out: str) -> None:
        """Raises `Invalid` now, before anything is paid for, if the reports cannot go there."""
        self._path = Path(os.path.normpath(workspace / out))
        inside = self._path.is_relative_to(workspace)
        self.name = self._path.relative_to(workspace).as_posix() if inside else str(self._path)
        """As later steps, which are outside the container, can find it."""
        way_there = [self._path, *self._path.parents]
        if inside:
            _refuse_links(path for path in way_there if workspace in path.parents)
        self._new_folders = [path for path in way_there if not path.exists()]
        folder.prepare(self._path)
        if inside and self._path != workspace:
            _refuse_links(_all_under(self._path))  # an upload of the folder would follow them
        self._found = set(self._path.glob("*"))

    def write(self, report: Report, evidence: Mapping[str, bytes]) -> None:
        folder.write(self._path, report, evidence)

    @property
    def written(self) -> list[Path]:
        return [*self._new_folders, *(set(self._path.glob("*")) - self._found)]


def hand_back(workspace: Path, trees: Iterable[Path]) -> None:
    """A container writes as root. Later steps and jobs must be able to change what it wrote."""
    owner = workspace.stat()
    if owner.st_uid == 0 or os.geteuid() != 0:
        return
    for tree in trees:
        for path in (tree, *_all_under(tree)):
            with suppress(OSError):
                if path.lstat().st_uid == 0:
                    os.lchown(path, owner.st_uid, owner.st_gid)


def _all_under(tree: Path) -> Iterator[Path]:
    for parent, folders, files in () if tree.is_symlink() else os.walk(tree):
        yield from (Path(parent, name) for name in (*folders, *files))


def _refuse_links(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_symlink():
            raise Invalid(
                f"{code(path.name)} is a symbolic link, where the reports are to go.",
                "Remove the link, or set the `out` input to another folder.",
            )
