"""The job's checkout, which usually holds one commit, and what it must fetch from `origin`."""

from contextlib import suppress
from functools import cached_property

from adoptgate.errors import Incomplete
from adoptgate.git.repository import GitFailed, Repository
from adoptgate.github.events import Event, MergeGroup, PullRequest
from adoptgate.github.job import Job
from adoptgate.text import code

_TOKEN = "ADOPTGATE_GIT_TOKEN"
_HELPER = rf"""!f() {{ printf 'username=x-access-token\npassword=%s\n' "${_TOKEN}"; }}; f"""
_ACCESS_FIX = "Give the job `permissions: contents: write`, and run it again."


def git_environment(job: Job) -> dict[str, str]:
    """Offers git the token, for the server that issued it and no other.

    Git asks for it only when the server does, so credentials that the checkout kept come first.
    """
    env = dict(job.env)
    if not (job.token and job.server):
        return env
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    # The empty entry turns off the machine's own helpers, which might save the token to disk.
    for index, helper in enumerate(("", _HELPER), first):
        env[f"GIT_CONFIG_KEY_{index}"] = f"credential.{job.server}.helper"
        env[f"GIT_CONFIG_VALUE_{index}"] = helper
    return env | {"GIT_CONFIG_COUNT": str(first + 2), _TOKEN: job.token}


class Checkout:
    def __init__(self, repository: Repository, job: Job, event: Event) -> None:
        self.repository, self._job, self._event = repository, job, event

    def sides(self, event: PullRequest | MergeGroup) -> tuple[str, str]:
        """The base and the head to compare, with enough history to merge them."""
        if isinstance(event, MergeGroup):
            base, head = self.obtain(event.base), self.obtain(event.head)
        elif merge := self._test_merge(event):
            return self.obtain(self.repository.parents(merge)[0]), merge
        else:
            base, head = self.tip(event.target), self.obtain(event.head)
        if base not in (head, *self.repository.parents(head)):
            self.repository.deepen(base)
            self.repository.deepen(head)
        return base, head

    def obtain(self, commit: str) -> str:
        if found := self.repository.find(commit):
            return found
        try:
            self.repository.fetch(commit)
        except GitFailed as failure:
            raise Incomplete(
                f"The commit {code(commit[:7])} cannot be fetched from `origin`: {failure.detail}",
                _ACCESS_FIX,
            ) from failure
        return self.repository.commit(commit)

    def tip(self, branch: str) -> str:
        """The branch as it stands on the server, which may be ahead of the job's event."""
        if not (commit := self._branches.get(f"refs/heads/{branch}")):
            raise Incomplete(
                f"`origin` has no branch {code(branch)}.",
                "Check out the repository that the pull request is for, and not a fork.",
            )
        return self.obtain(commit)

    @cached_property
    def default_branch(self) -> str:
        if self._event.default_branch:
            return self._event.default_branch
        named = self._ask_origin("--symref", "origin", "HEAD")
        return named.removeprefix("ref: refs/heads/").partition("\t")[0]

    def _test_merge(self, pull: PullRequest) -> str | None:
        """GitHub's merge of the head into the base. The event's `base.sha` can lag behind it."""
        if pull.former_target:  # the merge may still be the one with the old target
            return None
        with suppress(Incomplete):
            merge = self.obtain(self._job.commit or self.repository.commit("HEAD"))
            if self.repository.parents(merge)[1:] == [pull.head]:
                return merge
        return None

    @cached_property
    def _branches(self) -> dict[str, str]:
        listed = (
            line.split("\t") for line in self._ask_origin("--heads", "origin").split("\n") if line
        )
        return {ref: commit for commit, ref in listed}

    def _ask_origin(self, *args: str) -> str:
        try:
            return self.repository.text("ls-remote", *args)
        except GitFailed as failure:
            raise Incomplete(f"`origin` cannot be read: {failure.detail}", _ACCESS_FIX) from failure
