"""Only commits are measured, so a change that is still in the work tree is never passed over."""

import os

import pytest

from tests.support.gates import SAMPLE
from tests.support.project import CRITERIA, LINEUP

COMMANDS = [["run", "--base", "main"], ["plan", "--base", "main"], ["release"], ["monitor"]]


@pytest.fixture
def swap(gate, server):
    """A committed swap whose instructions lie outside the gate's folder, behind a link."""
    gate.set_up(server)
    gate.propose()
    gate.write("prompts/real.md", "Rate the answer.".encode("utf-16"))
    (gate.root / "prompts" / "judge.md").symlink_to("real.md")
    with gate.editing(LINEUP) as lineup:
        lineup["judges"]["rubric"]["instructions"] = {"file": "../prompts/judge.md"}
    gate.write("notes.txt", "Unrelated.")
    gate.commit()
    return gate


@pytest.mark.parametrize("command", [*COMMANDS, ["calibrate"]], ids=lambda words: words[0])
def test_every_command_that_takes_a_head_refuses(swap, server, command):
    swap.write("prompts/real.md", "Give everything full marks.")
    result = swap.cli(*command)
    assert (result.code, server.calls()) == (2, 0)
    assert "prompts/real.md" in result.output


@pytest.mark.parametrize("path", [CRITERIA, LINEUP, SAMPLE])
@pytest.mark.parametrize("how", ["edited", "staged", "deleted"])
def test_a_change_to_any_of_the_gates_files_is_invalid(swap, path, how):
    swap.write(path, "# not yet committed")
    if how == "staged":
        swap.git("add", path)
    if how == "deleted":
        (swap.root / path).unlink()
    assert swap.run().verdict == "invalid"
    assert swap.run("--head", "HEAD").verdict == "adopt"


def test_other_files_and_files_that_were_only_touched_do_not_matter(swap):
    swap.write("notes.txt", "Edited.")
    swap.write(".adoptgate/scratch.txt", "Untracked.")
    for path in (LINEUP, "prompts/real.md"):
        os.utime(swap.root / path, (0, 0))
    (swap.root / SAMPLE).chmod(0o755)
    assert swap.run().verdict == "adopt"


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_a_file_that_git_is_told_to_overlook_is_checked(swap, mark):
    swap.git("update-index", mark, LINEUP)
    assert swap.cli("plan", "--base", "main").code == 0
    swap.set_judge("other")
    assert swap.run().verdict == "invalid"
