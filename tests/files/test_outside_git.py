"""Links, Git LFS, and data that git does not hold."""

import hashlib

import pytest

from tests.files.typed import SAMPLE, SCORES
from tests.support import gates
from tests.support.project import LINEUP


def pointer_to(content):
    digest = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"


@pytest.mark.parametrize("target", ["../../outside.md", "../.git/HEAD", "prompt.md", "."])
def test_a_link_must_lead_to_a_file_of_the_repository(typed, target):
    typed.register()
    typed.branch()
    (typed.root.parent / "outside.md").write_text("Rate it.")
    (typed.root / ".adoptgate/prompt.md").symlink_to(target)
    typed.replace(LINEUP, "Rate it.", "{file: prompt.md}")
    typed.commit()
    says = "lineup.yaml, line 4: There is no file `.adoptgate/prompt.md`"
    assert says in typed.refusal()
    assert says in typed.run().report["reason"]


def test_a_change_behind_a_link_is_a_swap(typed):
    typed.write("prompt.md", "Rate it.")
    (typed.root / ".adoptgate/link.md").symlink_to("../prompt.md")
    typed.replace(LINEUP, "Rate it.", "{file: link.md}")
    typed.register()
    typed.write("prompt.md", "Rate it kindly.")
    assert typed.is_swap()


@pytest.mark.parametrize("held_by", ["lfs", "nothing"])
def test_data_from_the_work_tree_must_match_the_lock(gate, server, held_by):
    gate.set_up(server, size=4)
    file = gate.root / gates.SAMPLE
    content = file.read_bytes()
    if held_by == "lfs":
        file.write_text(pointer_to(content))
    else:
        file.unlink()
    gate.commit()
    gate.propose()
    assert ("git lfs pull" if held_by == "lfs" else "There is no file") in gate.run().output
    file.write_bytes(content.replace(b"answer 3", b"answer 2"))
    assert "not the data that the lock holds" in gate.run().report["reason"]
    assert server.calls() == 0
    file.write_bytes(content)
    assert gate.run().verdict == "adopt"


def test_recorded_scores_in_lfs_must_be_the_committed_ones(typed):
    typed.register()
    typed.branch()
    content = (typed.root / SCORES).read_bytes()
    typed.write(SCORES, pointer_to(content))
    typed.commit()
    assert "This is a Git LFS pointer" in typed.refusal()
    typed.write(SCORES, content)
    assert typed.run().verdict == "no-swap"
    typed.write(SCORES, content.replace(b"7", b"8"))
    assert "lacks the version" in typed.run().report["reason"]


def test_freeze_warns_of_files_that_git_ignores(typed):
    typed.write(".gitignore", "*.csv\n")
    output = typed.cli("freeze").output
    assert f"Git ignores `{SAMPLE}`, so CI must fetch it" in output
    assert f"Git ignores `{SCORES}`, so add it" in output
