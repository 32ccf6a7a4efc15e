"""The only code that runs git.

It uses plumbing commands, so the work tree and the index are never touched.
"""

import os
import posixpath
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple, Self

from adoptgate.errors import Incomplete, Invalid
from adoptgate.text import code, one_line

NETWORK_SECONDS = 600
# A user's settings must not change what is read. The commands used here have output formats
# that ignore most of them. These override the rest: history rewriting, and how a merge is resolved.
_FIXED_SETTINGS = {
    "advice.graftFileDeprecated": "false",
    "core.attributesFile": os.devnull,
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    "core.useReplaceRefs": "false",
    "diff.algorithm": "histogram",
    "merge.default": "text",
    "merge.directoryRenames": "conflict",
    "merge.renames": "true",
    "merge.renormalize": "false",
}
_FIXED_ENVIRONMENT = {
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_GLOB_PATHSPECS": "0",
    "GIT_GRAFT_FILE": os.devnull,
    "GIT_ICASE_PATHSPECS": "0",
    "GIT_NOGLOB_PATHSPECS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_FETCHED_DEFAULT_BRANCH = "refs/adoptgate/default-branch"
_DEFAULT_BRANCHES = (
    _FETCHED_DEFAULT_BRANCH,
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
    "refs/heads/main",
    "refs/heads/master",
)
_WHOLE_HISTORY = ("--depth=100000000", "--filter=blob:none")
_MOST_LINKS = 40
_ROLES = ("AUTHOR", "COMMITTER")
LINK_MODE = "120000"
FOLDER_MODE, _SUBMODULE_MODE, EXECUTABLE_MODE = "040000", "160000", "100755"
_TREES_KEPT = 256
_ID = re.compile(r"[0-9a-f]{40,64}")


class GitFailed(Incomplete):
    def __init__(self, command: str, detail: str) -> None:
        self.detail = one_line(detail.strip(), 400)
        super().__init__(f"`git {command}` failed: {self.detail}", "Put that right and run again.")


class _Object(NamedTuple):
    id: str
    kind: bytes
    size: int
    content: bytes


class TreeEntry(NamedTuple):
    mode: str
    id: str


class Repository:
    def __init__(self, folder: Path, env: Mapping[str, str], *, trusted: bool = False) -> None:
        """`trusted` is for a container, which sees the checkout under another user's id."""
        self._git = ["git", "--literal-pathspecs", "--no-replace-objects"]
        for name, value in _FIXED_SETTINGS.items():
            self._git += ["-c", f"{name}={value}"]
        if trusted:
            self._git += ["-c", f"safe.directory={folder}"]
        self._env = {**env, **_FIXED_ENVIRONMENT}
        self._reader: subprocess.Popen[bytes] | None = None
        self._tree = lru_cache(_TREES_KEPT)(self._read_tree)
        self._links: dict[str, list[str]] = {}
        self.root = folder
        try:
            found = self.text(
                "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"
            )
        except GitFailed as failure:
            raise Invalid(
                f"{code(folder)} is not in a usable git repository ({failure.detail}).",
                "Run adoptgate inside a checkout, with git 2.38 or later on the PATH.",
            ) from failure
        self.root, self.git_dir = map(Path, found.splitlines())
        self.began_shallow = (self.git_dir / "shallow").exists()
        """True for a CI checkout, where fetches stay shallow. A full clone is kept complete."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._reader:
            self._reader.communicate()
            self._reader = None

    def run(self, *args: str, stdin: bytes | IO[bytes] = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        try:
            done = subprocess.run(
                [*self._git, *args],
                cwd=self.root,
                env=self._env,
                input=stdin if isinstance(stdin, bytes) else None,
                stdin=None if isinstance(stdin, bytes) else stdin,
                capture_output=True,
                timeout=NETWORK_SECONDS,
                start_new_session=True,  # Ctrl-C must not kill the write that saves the work
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitFailed(args[0], str(error)) from error
        if done.returncode not in ok:
            raise GitFailed(args[0], done.stderr.decode(errors="replace"))
        return done.stdout

    def text(self, *args: str, ok: tuple[int, ...] = (0,)) -> str:
        return self.run(*args, ok=ok).decode(errors="replace").strip()

    def fast_import(self, stream: Iterable[bytes]) -> str:
        """The stream goes through a file, since joining it would hold all its content twice."""
        quick = ("-c", "core.compression=1", "-c", "fastimport.unpackLimit=0")
        try:
            with tempfile.TemporaryFile(dir=self.git_dir) as file:
                file.writelines(stream)
                file.seek(0)
                made = self.run(*quick, "fast-import", "--quiet", "--date-format=now", stdin=file)
        except OSError as error:
            raise GitFailed("fast-import", str(error)) from error
        return made.decode().strip()

    def find(self, ref: str) -> str | None:
        """The commit that a ref names, if there is one."""
        return self.object_id(f"{ref}^{{commit}}")

    def commit(self, ref: str) -> str:
        if found := self.find(ref):
            return found
        raise Invalid(
            f"This checkout has no commit {code(ref)}.",
            "Check the spelling, or fetch it first with `git fetch origin`.",
        )

    def parents(self, commit: str) -> list[str]:
        """Read from the commit itself, which names them even in a shallow clone."""
        return self._headers(commit, "parent")

    def committed_at(self, commit: str) -> datetime:
        *_, seconds, offset = self._headers(commit, "committer")[0].split()
        return datetime.fromtimestamp(int(seconds), datetime.strptime(offset, "%z").tzinfo)

    def root_of(self, commit: str) -> str:
        return self.text("rev-list", "--first-parent", "--max-parents=0", commit)

    def is_ancestor(self, commit: str, of: str) -> bool:
        """False if this clone lacks either. A commit is its own ancestor."""
        return commit == of or self.text("merge-base", commit, of, ok=(0, 1, 128)) == commit

    def default_branch_tips(self) -> list[str]:
        """The tips of origin's default branch, `main` and `master`, as far as this clone knows."""
        return [*dict.fromkeys(filter(None, map(self.find, _DEFAULT_BRANCHES)))]

    def fetch_default_branch(self) -> None:
        self.fetch(f"+HEAD:{_FETCHED_DEFAULT_BRANCH}", options=_WHOLE_HISTORY)

    def _headers(self, commit: str, name: str) -> list[str]:
        lines = (self.read(commit) or b"").partition(b"\n\n")[0].decode(errors="replace")
        return re.findall(rf"(?m)^{name} (.*)$", lines)

    def merge(self, base: str, head: str) -> tuple[str, frozenset[str]]:
        """The tree of `head` merged into `base`, and the paths that conflict."""
        if base == head or base in self.parents(head):
            return head, frozenset()
        try:
            merged = self.text(
                "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head,
                ok=(0, 1),
            )  # fmt: skip
        except GitFailed as failure:
            raise Incomplete(
                f"The head cannot be merged into the base ({failure.detail}).",
                "Fetch their shared history with `git fetch --unshallow`; use git 2.38 or later.",
            ) from failure
        tree, *conflicts = merged.strip("\0").split("\0")
        return tree, frozenset(conflicts)

    def changes(self, commit: str, paths: Sequence[str], most: int = -1) -> list[str]:
        """The commits on the first-parent line of `commit` that touched the paths, newest first."""
        watched = self.with_link_targets(commit, paths)
        options = ("--first-parent", f"--max-count={most}")
        return self.text("rev-list", *options, commit, "--", *watched).split()

    def last_change(self, commit: str, paths: Sequence[str]) -> str | None:
        return next(iter(self.changes(commit, paths, most=1)), None)

    def with_link_targets(self, commit: str, paths: Sequence[str]) -> list[str]:
        """The paths, any symbolic link on the way to them or inside them, and where it leads.

        A submodule on the way is included too, since only its commit shows a change inside it.
        """
        found, pending = {*paths}, {*paths}
        for _ in range(_MOST_LINKS):
            inside = [link for path in pending for link in self._links_in(commit, path)]
            reached = set()
            for path in (*pending, *inside):
                for link in map(str, (Path(path), *Path(path).parents)):
                    if (entry := self.entry(commit, link)) and entry.mode == LINK_MODE:
                        written = os.fsdecode(self.read(entry.id) or b"")
                        target = posixpath.join(posixpath.dirname(link), written)
                        reached.add(posixpath.normpath(target + path[len(link) :]))
                    if entry and entry.mode in (LINK_MODE, _SUBMODULE_MODE):
                        found.add(link)
            pending = {path for path in reached - found if path.split("/")[0] not in ("", "..")}
            if not pending:
                break
            found |= pending
        return sorted({*paths, *(path for path in found if not is_under(path, paths))})

    def _links_in(self, commit: str, folder: str) -> list[str]:
        """At any depth. Each tree is searched once, however many commits hold it."""
        if not ((tree := self.entry(commit, folder)) and tree.mode == FOLDER_MODE):
            return []
        if tree.id not in self._links:
            entries = self._tree(tree.id)
            self._links[tree.id] = [name for name, one in entries.items() if one.mode == LINK_MODE]
            self._links[tree.id] += [x for name in entries for x in self._links_in(tree.id, name)]
        return [f"{folder}/{link}" for link in self._links[tree.id]]

    def entry(self, commit: str, path: str) -> TreeEntry | None:
        """It follows no link, and needs no file's content, which a filtered fetch leaves out."""
        folder, name = posixpath.split(path)
        return self.entries(commit, folder or ".").get(name)

    def entries(self, commit: str, folder: str) -> Mapping[str, TreeEntry]:
        """By name."""
        if not folder.strip("/"):
            return {}
        if folder == ".":  # what a ref leads to can change, so only an id is remembered
            return self._tree(commit) if _ID.fullmatch(commit) else self._read_tree(commit)
        found = self.entry(commit, folder)
        return self._tree(found.id) if found and found.mode == FOLDER_MODE else {}

    def _read_tree(self, name: str) -> dict[str, TreeEntry]:
        """`ls-tree` would take a process for each folder of each commit in a long history."""
        if (tree := self._ask("contents", f"{name}^{{tree}}")) is None:
            return {}
        listed = re.findall(rb"(?s)(\d+) ([^\0]+)\0(.{%d})" % (len(tree.id) // 2), tree.content)
        return {
            os.fsdecode(file): TreeEntry(mode.decode().zfill(6), blob.hex())
            for mode, file, blob in listed
        }

    def changed_files(self, base: str, head: str) -> list[str]:
        """What `head` changed since it left `base`. Empty if this clone lacks either."""
        is_on_top = base in self.parents(head) and self.find(base)  # even in a shallow clone
        if not (fork := base if is_on_top else self.text("merge-base", base, head, ok=(0, 1, 128))):
            return []
        return self.differing_files(fork, head)

    def differing_files(self, one: str, other: str) -> list[str]:
        """Between two commits or trees."""
        listed = self.text("diff-tree", "-r", "-z", "--name-only", "--no-renames", one, other)
        return [*filter(None, listed.split("\0"))]

    def author(self, commit: str) -> str:
        return self._headers(commit, "author")[0].rpartition(" <")[0]

    def subject(self, commit: str) -> str:
        message = (self.read(commit) or b"").partition(b"\n\n")[2]
        return message.partition(b"\n")[0].decode(errors="replace")

    def list_tree(self, commit: str, *options: str) -> Iterator[tuple[str, str, str]]:
        """The mode, object id and path of each entry."""
        listing = os.fsdecode(self.run("ls-tree", "-z", "--full-tree", commit, *options))
        for entry in filter(None, listing.split("\0")):
            facts, path = entry.split("\t", 1)
            mode, _, blob = facts.split()
            yield mode, blob, path

    def uncommitted(self, paths: Sequence[str]) -> list[str]:
        """The tracked files among these whose content in the work tree is not that of HEAD."""
        watched = self.with_link_targets("HEAD", paths)
        status = ("--no-optional-locks", "-c", "core.fileMode=false", "status", "--porcelain", "-z")
        listed = self.run(*status, "--no-renames", "--untracked-files=no", "--", *watched)
        changed = [line[3:] for line in os.fsdecode(listed).split("\0") if line]
        # `status` skips files that are marked `assume-unchanged` or `skip-worktree`.
        for line in os.fsdecode(self.run("ls-files", "-v", "-z", "--", *watched)).split("\0"):
            path, file = line[2:], self.root / line[2:]
            if line[:1] in ("h", "s", "S") and file.is_file() and not file.is_symlink():
                is_same = self.text("hash-object", "--", path) == self.object_id(f"HEAD:{path}")
                changed += [] if is_same else [path]
        return changed

    def commit_work_tree(self) -> str:
        """A commit on top of HEAD with every file that git does not ignore. No ref leads to it."""
        with tempfile.TemporaryDirectory() as folder:
            author = {
                f"GIT_{role}_{part}": "adoptgate" for role in _ROLES for part in ("NAME", "EMAIL")
            }
            env = {**self._env, **author, "GIT_INDEX_FILE": str(Path(folder, "index"))}
            with Repository(self.root, env) as scratch:
                scratch.run("read-tree", "HEAD")
                scratch.run("add", "--all")
                tree = scratch.text("write-tree")
                return scratch.text("commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", "try", tree)

    def cut_at(self, commit: str) -> bool:
        """Whether a shallow clone lacks what came before this commit."""
        cuts = self.git_dir / "shallow"
        return cuts.exists() and commit in cuts.read_text() and bool(self.parents(commit))

    def deepen(self, commit: str) -> None:
        """Fetches a commit's history into a shallow clone, without the files' contents."""
        if self.began_shallow:
            # Unlike --unshallow, this leaves other branches shallow.
            self.fetch(commit, options=_WHOLE_HISTORY)

    def fetch(self, *refspecs: str, options: tuple[str, ...] = ()) -> None:
        """Fetch from `origin`. A shallow clone gets only the tips, unless `options` ask more."""
        depth = (options or ("--depth=1",)) if self.began_shallow else ()
        quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-maintenance")
        wanted = "\n".join(refspecs).encode()
        self._tree.cache_clear()  # it may hold that a commit is missing
        # A running `cat-file` would report objects that a filtered fetch omits as missing.
        self.close()
        self.run(
            "fetch", *quiet, "--no-recurse-submodules", *depth, "--stdin", "origin", stdin=wanted
        )

    def prefetch(self, commit: str, paths: Sequence[str]) -> None:
        """Fetches files that a filtered fetch left out, all in one round trip."""
        if not (self.began_shallow and paths):
            return
        self._fetch_blobs(self.text("ls-tree", "--object-only", commit, "--", *paths).split())

    def prefetch_versions(self, commit: str, paths: Sequence[str]) -> None:
        """Like `prefetch`, for every version of these files in the commit's history."""
        if self.began_shallow and paths:
            options = ("--objects", "--missing=print", "--full-history")
            listed = self.text("rev-list", *options, commit, "--", *paths)
            self._fetch_blobs(re.findall(r"(?m)^\?(\w+)", listed))

    def _fetch_blobs(self, blobs: Sequence[str]) -> None:
        if not blobs:
            return
        # This is how git itself asks for a missing object. If it fails, reading one says why.
        self.run(
            "-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--no-tags",
            "--no-write-fetch-head", "--no-auto-maintenance", "--no-recurse-submodules",
            "--filter=blob:none", "--stdin", "origin",
            stdin="\n".join(blobs).encode(), ok=(0, 1, 128),
        )  # fmt: skip

    def read(self, name: str) -> bytes | None:
        """The content of an object such as `COMMIT:PATH`. Links are followed inside the tree."""
        found = self._ask("contents", name)
        return found.content if found and found.kind != b"tree" else None

    def size(self, name: str) -> int | None:
        found = self._ask("info", name)
        return found.size if found else None

    def object_id(self, name: str) -> str | None:
        found = self._ask("info", name)
        return found.id if found else None

    def _ask(self, command: str, name: str) -> _Object | None:
        if self._reader is None:
            self._reader = subprocess.Popen(
                [*self._git, "cat-file", "--batch-command", "--follow-symlinks"],
                cwd=self.root,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        requests, answers = self._reader.stdin, self._reader.stdout
        assert requests and answers
        requests.write(f"{command} {one_line(name, 5000)}\n".encode())
        requests.flush()
        header = answers.readline().split()
        if not header:
            self.close()
            raise GitFailed("cat-file", f"could not read {name}")
        if header[-1] in (b"missing", b"ambiguous"):
            return None
        broken_link = len(header) == 2
        content = b""
        if broken_link or command == "contents":
            content = answers.read(int(header[-1]))
            answers.read(1)
        return (
            None if broken_link else _Object(header[0].decode(), header[1], int(header[2]), content)
        )


def is_under(path: str, others: Sequence[str]) -> bool:
    """Whether the path is one of the others, or inside one."""
    return any(other == "." or f"{path}/".startswith(f"{other}/") for other in others)
