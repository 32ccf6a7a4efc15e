"""The ledger as a git branch.

Each run owns one folder and one line of the index, so two histories always merge: the result is
their union. A push that loses a race is rebuilt on the new tip and tried again.
"""

import random
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from adoptgate.errors import Incomplete
from adoptgate.git.repository import GitFailed, Repository
from adoptgate.ledger import entries, front_page
from adoptgate.ledger.entries import Entry
from adoptgate.text import code

BRANCH = "adoptgate-ledger"
LOCAL = f"refs/heads/{BRANCH}"
REMOTE = f"refs/remotes/origin/{BRANCH}"
INDEX = "index.jsonl"
MOST_RACES = 40


class Unwritable(Incomplete):
    def __init__(self, detail: str) -> None:
        super().__init__(
            f"The ledger branch {code(BRANCH)} cannot be written: {detail}",
            "Give the job `permissions: contents: write`, keep the checkout's credentials, and "
            "let it push to that branch.",
        )


@dataclass(frozen=True)
class _Tip:
    commit: str | None
    entries: list[Entry]


class Ledger:
    def __init__(self, repository: Repository, *, sync: bool = False) -> None:
        """Reads the local and the remote-tracking branch. With `sync`, it fetches and pushes."""
        self._repository, self._sync = repository, sync
        self._local = self._remote = _Tip(None, [])
        self.entries: list[Entry] = []
        """In the order that they landed."""
        self.refresh()

    def refresh(self) -> None:
        if self._sync:
            self._fetch()
        self._load()

    def of(self, gate: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.gate == gate]

    def read(self, entry: Entry, name: str) -> bytes:
        tip = self._local if entry in self._unpublished else self._remote
        if (content := self._repository.read(f"{tip.commit}:{entry.folder}/{name}")) is None:
            raise Incomplete(
                f"The ledger lacks {code(f'{entry.folder}/{name}')}.",
                "Revert the commit that removed it.",
            )
        return content

    def prefetch(self, wanted: Iterable[tuple[Entry, str]]) -> None:
        if self._sync and self._remote.commit:
            paths = [f"{entry.folder}/{name}" for entry, name in wanted]
            self._repository.prefetch(self._remote.commit, paths)

    def write(
        self,
        entry: Entry,
        files: Mapping[str, bytes],
        *,
        unless: Callable[[], bool] = lambda: False,
        push: bool = True,
    ) -> bool:
        """Adds a run, or updates it. False if `unless` came true first, on the newest entries."""
        return self._land([entry], files, unless, push=push and self._sync)

    def publish(self) -> None:
        """Pushes what earlier runs wrote on this machine only."""
        if self._sync:
            self._land([], {}, lambda: not self._unpublished, push=True)

    def _land(
        self,
        new: list[Entry],
        files: Mapping[str, bytes],
        unless: Callable[[], bool],
        *,
        push: bool,
    ) -> bool:
        for race in range(MOST_RACES):
            if unless():
                return False
            commit = self._commit(new, files)
            landed = self._push(commit) if push else self._advance(commit)
            self._load()
            if landed:
                return True
            time.sleep(random.uniform(0, min(0.05 * 2**race, 1)))
            if push:
                self.refresh()
        raise Unwritable("other runs kept getting there first.")

    def _fetch(self) -> None:
        try:
            thin = ("--depth=1", "--filter=blob:none")
            self._repository.fetch(f"+{LOCAL}:{REMOTE}", options=thin)
        except GitFailed as failure:
            if "couldn't find remote ref" not in failure.detail:
                raise Incomplete(
                    f"The ledger cannot be fetched from `origin`: {failure.detail}",
                    "Check that the clone has an `origin` that it can read. A job needs "
                    "`permissions: contents: write`.",
                ) from failure

    def _load(self) -> None:
        self._remote = self._tip(REMOTE)
        self._local = self._tip(LOCAL)
        published = {entry.run: entry.revision for entry in self._remote.entries}
        self._unpublished = [
            entry for entry in self._local.entries if entry.revision > published.get(entry.run, -1)
        ]
        self.entries = _joined(self._remote.entries, self._unpublished)

    def _tip(self, ref: str) -> _Tip:
        commit = self._repository.find(ref)
        for known in (self._remote, self._local):
            if known.commit == commit:
                return known
        if commit is None:
            return _Tip(None, [])
        if (index := self._repository.read(f"{commit}:{INDEX}")) is None:
            raise Incomplete(
                f"{code(ref)} has no {code(INDEX)}, so it is not a ledger.",
                "Revert the commit that removed it, or give that branch another name.",
            )
        return _Tip(commit, entries.parse(index))

    def _commit(self, new: list[Entry], files: Mapping[str, bytes]) -> str:
        held = {entry.run: entry.revision for entry in self.entries}
        new = [entry.model_copy(update={"revision": held.get(entry.run, -1) + 1}) for entry in new]
        index = _joined(self.entries, new)
        contents = {INDEX: entries.render(index), "README.md": front_page.render(index)}
        contents |= {f"{entry.folder}/{name}": files[name] for entry in new for name in files}
        subject = f"Record {new[0].trial[:7]}: {new[0].state}" if new else "Join two ledgers"
        parents = self._parents()
        scratch = "refs/adoptgate/scratch"
        stream = [
            f"commit {scratch}\nmark :1\n".encode(),
            b"committer adoptgate <ledger@adoptgate.invalid> now\n",
            *_data(subject.encode()),
            *(f"{word} {parent}\n".encode() for word, parent in zip(("from", "merge"), parents)),  # noqa: B905
        ]
        for entry in self._unpublished if len(parents) > 1 else ():
            tree = self._repository.object_id(f"{self._local.commit}:{entry.folder}")
            stream.append(f"M 040000 {tree} {entry.folder}\n".encode())
        for path, content in contents.items():
            stream += [f"M 100644 inline {path}\n".encode(), *_data(content)]
        stream.append(f"\nget-mark :1\nreset {scratch}\n\n".encode())  # so no ref is written
        quick = ("-c", "core.compression=1", "-c", "fastimport.unpackLimit=0")
        try:
            made = self._repository.run(
                *quick, "fast-import", "--quiet", "--date-format=now", stdin=b"".join(stream)
            )
        except GitFailed as failure:
            raise Unwritable(failure.detail) from failure
        return made.decode().strip()

    def _parents(self) -> list[str]:
        local, remote = self._local.commit, self._remote.commit
        if not (local and self._unpublished):
            return [remote] if remote else []
        if not remote or remote == self._repository.text("merge-base", local, remote, ok=(0, 1)):
            return [local]
        return [remote, local]

    def _advance(self, commit: str) -> bool:
        try:
            self._repository.run("update-ref", LOCAL, commit, self._local.commit or "")
        except GitFailed as failure:
            if "cannot lock ref" not in failure.detail:
                raise Unwritable(failure.detail) from failure
            return False
        return True

    def _push(self, commit: str) -> bool:
        try:
            self._repository.run("push", "--quiet", "--no-verify", "origin", f"{commit}:{LOCAL}")
        except GitFailed as failure:
            tip = self._remote.commit
            self.refresh()
            if self._remote.commit == tip and "cannot lock ref" not in failure.detail:
                raise Unwritable(failure.detail) from failure
            return False
        # Another process in this clone may hold the lock; the next fetch mends that.
        self._repository.run("update-ref", REMOTE, commit, ok=(0, 128))
        self._advance(commit)
        return True


def _joined(earlier: Sequence[Entry], later: Sequence[Entry]) -> list[Entry]:
    rewritten = {entry.run for entry in later}
    return [*(entry for entry in earlier if entry.run not in rewritten), *later]


def _data(content: bytes) -> list[bytes]:
    return [b"data %d\n" % len(content), content, b"\n"]
