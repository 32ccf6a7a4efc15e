"""Guesses what an application uses outside `paths`, from the names in its code, for warnings."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import PurePosixPath

from adoptgate.config.snapshot import Snapshot
from adoptgate.git import is_under
from adoptgate.trees import Committed, Files

_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|go)$")
_NAMED = re.compile(r"""(?m)^[ \t]*(?:from|import) +\.*(\w+)|(?<=["'/])([\w.-]+)(?=["'/])""")


def used_but_unlisted(
    files: Collection[str], read: Callable[[str], bytes | None], listed: Sequence[str]
) -> list[str]:
    """What the listed code imports or names in a string: its neighbours, and Python packages."""
    names = {
        imported or quoted
        for path in files
        if is_under(path, listed) and _SOURCE.search(path)
        for imported, quoted in _NAMED.findall((read(path) or b"").decode(errors="replace"))
    }
    names |= {".env"} if "dotenv" in names else set()
    paths = [*map(PurePosixPath, files)]
    around = {at for path in listed for at in PurePosixPath(path).parents}
    packages = {path.parent for path in paths if path.name == "__init__.py"}
    return sorted(
        str(at)
        for at in {at for path in paths for at in (path, *path.parents)} - around
        if at.parent in around or (at in packages and at.parent not in packages)
        if names & {at.name, _SOURCE.sub("", at.name)} and not is_under(str(at), listed)
    )


def unlisted_changes(gate: Snapshot, base: str, head: Files) -> list[str]:
    """The files that the head changes, of those that seem to be used but are not listed."""
    if not (gate.application and isinstance(head, Committed)):
        return []
    repository, listed = head.repository, gate.watched_paths
    differing = repository.differing_files(base, head.tree)
    if not (changed := [path for path in differing if not is_under(path, listed)]):
        return []
    blobs = {path: blob for _, blob, path in repository.list_tree(head.tree, "-r")}
    used = used_but_unlisted(blobs, lambda path: repository.read(blobs[path]), listed)
    return [path for path in changed if is_under(path, used)]
