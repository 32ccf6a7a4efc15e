"""Repositories that earlier releases wrote: their criteria, locks, ledgers and reports still open.

If a report's wording changes, raise `__version__`: `verify` holds a release to its own wording.
"""

import json
from pathlib import Path

import pytest

from tests.support.project import Project

BUNDLES = sorted(Path(__file__).parent.glob("*.bundle"))


@pytest.fixture(params=BUNDLES, ids=lambda bundle: bundle.stem)
def clone(request, project):
    project.git("fetch", "-q", "--update-head-ok", str(request.param), "refs/heads/*:refs/heads/*")
    project.git("reset", "-q", "--hard", "main")
    return project


def trials(clone: Project):
    return json.loads(clone.cli("history", "--format", "json").output)["trials"]


def test_there_are_examples():
    assert len(BUNDLES) >= 2


def test_every_trial_verifies(clone):
    assert [trial["verdict"] for trial in trials(clone)][-2:] == ["reject", "adopt"]
    for trial in trials(clone):
        result = clone.cli("verify", trial["trial"])
        assert (result.code, "Not checked" in result.output) == (0, False), result.output


def test_the_lock_is_the_one_that_freeze_writes(clone):
    assert clone.cli("freeze").code == 0
    assert clone.git("status", "--porcelain") == ""


def test_the_rejection_is_still_the_same_trial(clone):
    """Identities and digests have not moved, or this would call a server that is long gone."""
    result = clone.run("--head", "rejected", base="rejected~1")
    assert (result.report["trial"], result.report["spend"]["calls"]) == (
        trials(clone)[-2]["trial"],
        0,
    )
    assert result.verdict == "reject"
