"""The ledger as a git branch.

Each run owns one folder and one line of the index, so two histories always merge: the result is
their union. A push that loses a race is rebuilt on the new tip and tried again.
"""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from adoptgate.content import Content, reader
from adoptgate.errors import Incomplete
from adoptgate.git import GitFailed, Repository
from adoptgate.ledger import formats
from adoptgate.ledger.entries import Entry
from adoptgate.text import cell_prose, code, dollars, escape_markdown

MOST_ROWS = 200

_INTRODUCTION = """\
# The adoptgate ledger

Every trial of a judge or model swap in this repository, newest first. adoptgate writes this
branch; do not edit it. `adoptgate verify TRIAL` works a verdict out again from its folder, and
`adoptgate history` lists everything, amendments included.

| When (UTC) | Trial | Outcome | Change | Spent | Gate |
| --- | --- | --- | --- | --: | --- |
"""


def _front_page(entries: Sequence[Entry]) -> bytes:
    rows = "".join(map(_row, reversed(entries[-MOST_ROWS:])))
    older = "\nOlder runs are in [index.jsonl](index.jsonl).\n" if len(entries) > MOST_ROWS else ""
    return (_INTRODUCTION + rows + older).encode()


def _row(entry: Entry) -> str:
    page = "/report.md" if entry.is_concluded else ""
    is_unconfirmed = entry.may_spend or entry.unconfirmed_usd
    cells = [
        f"{entry.at:%Y-%m-%d %H:%M}",
        f"[{entry.trial[:7]}]({entry.folder}{page})",
        entry.state,
        cell_prose(entry.change),
        f"at most {dollars(entry.most_usd)}" if is_unconfirmed else dollars(entry.usd),
        escape_markdown(entry.gate),
    ]
    return f"| {' | '.join(cells)} |\n"


BRANCH = "adoptgate-ledger"
LOCAL = f"refs/heads/{BRANCH}"
REMOTE = f"refs/remotes/origin/{BRANCH}"
INDEX = "index.jsonl"
_COMMITTER = "adoptgate <ledger@adoptgate.invalid>"
MOST_RACES = 40
PART_BYTES = 40 * 2**20
"""A larger file is stored as `NAME`, `NAME.2` and so on. GitHub refuses one over 100 MiB."""


class Unwritable(Incomplete):
    code = "ledger_unwritable"

    def __init__(self, detail: str) -> None:
        super().__init__(
            f"The ledger branch {code(BRANCH)} cannot be written: {detail}",
            "Mend what git's message names. A job needs `permissions: contents: write` and the "
            "checkout's credentials, and no rule may stop it from pushing to that branch.",
        )


class Write(NamedTuple):
    """One commit of the ledger."""

    entries: Sequence[Entry]
    files: Mapping[str, Content]
    """For the folder of the last entry."""


@dataclass(frozen=True)
class _Tip:
    commit: str | None
    entries: list[Entry]
    lines: dict[tuple[str, int], bytes] = field(default_factory=dict)
    """By run and revision, as stored, so that a line in an earlier format is never rewritten."""


class Ledger:
    def __init__(self, repository: Repository, *, sync: bool = False) -> None:
        """Reads the local and the remote-tracking branch. With `sync`, it fetches and pushes."""
        self._repository, self.is_synced = repository, sync
        self._local = self._remote = _Tip(None, [])
        self.entries: list[Entry] = []
        """In the order that they landed."""
        self.refresh()

    def refresh(self) -> None:
        if self.is_synced:
            self._fetch()
        self._load()

    def of(self, gate: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.gate == gate]

    def read(self, entry: Entry, name: str) -> bytes:
        if (content := self.find(entry, name)) is None:
            raise Incomplete(
                f"The ledger lacks {code(f'{entry.folder}/{name}')}.",
                "Revert the commit that removed it.",
            )
        return content

    def find(self, entry: Entry, name: str) -> bytes | None:
        tip = self._tip_with(entry)
        parts: list[bytes] = []
        while not parts or len(parts[-1]) == PART_BYTES:
            path = _part_name(f"{entry.folder}/{name}", len(parts))
            if (part := self._repository.read(f"{tip.commit}:{path}")) is None:
                break
            parts.append(part)
        return b"".join(parts) if parts else None

    def was_edited(self, entry: Entry) -> bool:
        """Whether a run's folder differs from what adoptgate last wrote to it."""
        repository, tip = self._repository, self._tip_with(entry).commit or ""
        ours = ("rev-list", "-1", "--first-parent", "--fixed-strings", f"--committer={_COMMITTER}")
        written = repository.text(*ours, tip, "--", entry.folder)
        trees = {
            repository.object_id(f"{commit}:{entry.folder}") for commit in (tip, written or tip)
        }
        return len(trees) > 1

    def prefetch(self, wanted: Iterable[tuple[Entry, str]]) -> None:
        if self.is_synced and self._remote.commit:
            paths = [f"{entry.folder}/{name}" for entry, name in wanted]
            self._repository.prefetch(self._remote.commit, paths)

    def write(
        self, plan: Callable[[], Write | None], *, push: bool = True, pauses: Sequence[float] = ()
    ) -> bool:
        """Commits what `plan` gives, or returns False if it gives nothing.

        If another run lands first, `plan` is called again on the newer entries. If the push is
        refused, it is tried again after each of the `pauses`, in seconds.
        """
        push, waits = push and self.is_synced, iter(pauses)
        for race in range(MOST_RACES):
            if (write := plan()) is None:
                return False
            commit = self._commit(write)
            try:
                landed = self._push(commit) if push else self._advance(commit)
            except Incomplete:
                if (pause := next(waits, None)) is None:
                    raise
                time.sleep(pause)
                continue
            self._load()
            if landed:
                return True
            time.sleep(random.uniform(0, min(0.05 * 2**race, 1)))
            if push:
                with suppress(Incomplete):  # the next push then fails, and says why
                    self.refresh()
        raise Unwritable("other runs kept getting there first.")

    def publish(self) -> None:
        """Pushes what earlier runs wrote on this machine only."""
        if self.is_synced:
            self.write(lambda: Write([], {}) if self._unpublished else None)

    def _tip_with(self, entry: Entry) -> _Tip:
        return self._local if self._unpublished.get(entry.run) == entry else self._remote

    def _fetch(self) -> None:
        try:
            thin = ("--depth=1", "--filter=blob:none")
            self._repository.fetch(f"+{LOCAL}:{REMOTE}", options=thin)
        except GitFailed as failure:
            if "couldn't find remote ref" not in failure.detail:
                raise Incomplete(
                    f"The ledger cannot be fetched from `origin`: {failure.detail}",
                    "Check that the clone has an `origin` that it can read, or leave out `--push`. "
                    "A job needs `permissions: contents: write`.",
                ) from failure

    def _load(self) -> None:
        self._remote = self._tip(REMOTE)
        self._local = self._tip(LOCAL)
        published = {entry.run: entry.revision for entry in self._remote.entries}
        self._unpublished = {
            e.run: e for e in self._local.entries if e.revision > published.get(e.run, -1)
        }
        self.entries = _joined(self._remote.entries, [*self._unpublished.values()])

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
        lines = index.splitlines()
        parsed = [*map(formats.read_entry, lines)]
        stored = {(e.run, e.revision): line for e, line in zip(parsed, lines, strict=True)}
        return _Tip(commit, parsed, stored)

    def _commit(self, write: Write) -> str:
        revisions = {entry.run: entry.revision + 1 for entry in self.entries}
        new = [e.model_copy(update={"revision": revisions.get(e.run, 0)}) for e in write.entries]
        index = _joined(self.entries, new)
        stored = self._local.lines | self._remote.lines  # both may have revised the same line
        lines = [stored.get((entry.run, entry.revision)) or entry.line() for entry in index]
        at_the_top = {INDEX: b"\n".join([*lines, b""]), "README.md": _front_page(index)}
        subject = f"Record {new[-1].trial[:7]}: {new[-1].state}" if new else "Join two ledgers"
        parents = self._parents()
        scratch = "refs/adoptgate/scratch"
        stream = [
            f"commit {scratch}\nmark :1\n".encode(),
            f"committer {_COMMITTER} now\n".encode(),
            *_data(subject.encode()),
            *(f"{word} {parent}\n".encode() for word, parent in zip(("from", "merge"), parents)),  # noqa: B905
        ]
        for entry in self._unpublished.values() if len(parents) > 1 else ():
            # A `try` has a line in the index, and no folder.
            if tree := self._repository.object_id(f"{self._local.commit}:{entry.folder}"):
                stream.append(f"M 040000 {tree} {entry.folder}\n".encode())
        for path, data in at_the_top.items():
            stream += [f"M 100644 inline {path}\n".encode(), *_data(data)]
        files = (_in_parts(f"{new[-1].folder}/{name}", one) for name, one in write.files.items())
        end = f"\nget-mark :1\nreset {scratch}\n\n".encode()  # so no ref is written
        try:
            return self._repository.fast_import(chain(stream, *files, [end]))
        except GitFailed as failure:
            raise Unwritable(failure.detail) from failure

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
        plainly = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        try:
            self._repository.run("push", *plainly, "origin", f"{commit}:{LOCAL}")
        except GitFailed as failure:
            tip = self._remote.commit
            self.refresh()
            if self._remote.commit == tip and "cannot lock ref" not in failure.detail:
                raise Unwritable(failure.detail) from failure
            return self._remote.commit == commit  # it landed, and only the reply was lost
        # Another process in this clone may hold the lock; the next fetch mends that.
        self._repository.run("update-ref", REMOTE, commit, ok=(0, 128))
        self._advance(commit)
        return True


def _joined(earlier: Sequence[Entry], later: Sequence[Entry]) -> list[Entry]:
    rewritten = {entry.run for entry in later}
    return [*(entry for entry in earlier if entry.run not in rewritten), *later]


def _data(content: bytes) -> list[bytes]:
    return [b"data %d\n" % len(content), content, b"\n"]


def _in_parts(path: str, content: Content) -> Iterator[bytes]:
    """The last part is always short, even if empty, so a reader knows where to stop."""
    file = reader(content)
    for part, start in enumerate(range(0, len(content) + 1, PART_BYTES)):
        left = min(PART_BYTES, len(content) - start)
        yield f"M 100644 inline {_part_name(path, part)}\ndata {left}\n".encode()
        while left:
            yield (chunk := file.read(min(left, 2**20)))
            left -= len(chunk)
        yield b"\n"


def _part_name(path: str, part: int) -> str:
    return f"{path}.{part + 1}" if part else path
