"""`freeze`: checks the work tree's files, and writes their lock."""

from contextlib import suppress

from adoptgate.errors import Invalid
from adoptgate.gate import reviewing
from adoptgate.git.files import Committed, Files, WorkTree
from adoptgate.host import Host
from adoptgate.snapshot import locking
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.snapshot import Snapshot, lock_path
from adoptgate.spec.lock import Lock


def freeze(host: Host, path: str) -> tuple[Lock, list[str]]:
    """The lock, and any warnings. Nothing is written unless every check passes."""
    work_tree = WorkTree(host.repository.root)
    gate = Snapshot(work_tree, path, frozen=False)
    sources: list[Files] = [work_tree]
    if head := host.repository.find("HEAD"):
        sources.insert(0, Committed(host.repository, head))
    earlier = []
    for files in sources:
        with suppress(Invalid):
            earlier.append(Snapshot(files, path, sharing=gate))
    gate.lock = locking.lock_for(gate, resolve(gate), *earlier)
    warnings = reviewing.review(host, gate)
    (work_tree.root / lock_path(path)).write_text(gate.lock.render(), "utf-8", newline="\n")
    return gate.lock, warnings
