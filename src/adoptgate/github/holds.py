"""Why a swap may not be tried yet. A trial costs money and its verdict stands."""

from fnmatch import fnmatchcase

from adoptgate.errors import Incomplete, Invalid
from adoptgate.git.files import Committed
from adoptgate.github.checkout import Checkout
from adoptgate.github.events import MergeGroup, PullRequest
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.text import code, codes


def find(checkout: Checkout, event: PullRequest | MergeGroup, base: Snapshot) -> Incomplete | None:
    if isinstance(event, PullRequest) and event.draft:
        return Incomplete(
            "This swap is a draft, so nothing was called.",
            "Mark the pull request as ready for review to start the trial.",
        )
    if not _takes_swaps(checkout, event.target, base.path):
        default = code(checkout.default_branch)
        return Incomplete(
            f"This swap targets {code(event.target)}, whose rules may not be the registered ones.",
            f"Target {default}, or first list the branch under `branches` in the criteria there.",
        )
    changed = base.differs_in(Committed(checkout.repository, checkout.tip(event.target)))
    if not changed:
        return None
    if isinstance(event, MergeGroup):
        return Incomplete(
            f"A pull request ahead of this one in the queue changes {codes(changed)}.",
            "Queue this swap again once that one has merged.",
        )
    return Incomplete(
        f"{codes(changed)} changed on {code(event.target)} after this job's merge commit was made.",
        "Update the branch. Running this job again would use the same old merge.",
    )


def _takes_swaps(checkout: Checkout, branch: str, gate: str) -> bool:
    """Only the default branch can say so, or any branch could vouch for itself."""
    if branch == checkout.default_branch:
        return True
    files = Committed(checkout.repository, checkout.tip(checkout.default_branch))
    try:
        patterns = Snapshot(files, gate).criteria.branches
    except Invalid:
        return False
    return any(fnmatchcase(branch, pattern) for pattern in patterns)
