"""`release` passes only a lineup that was registered, adopted or waived."""

import pytest

from tests.ledger.steps import push_directly
from tests.support.gates import JudgeGate, answers
from tests.support.model_gates import ModelGate
from tests.support.models import crossing, usual_score
from tests.support.project import CRITERIA, Project


@pytest.mark.parametrize("how", ["squash", "rebase"])
def test_release_works_after_a_squash_or_a_rebase(gate, server, how):
    gate.set_up(server)
    gate.propose("other")
    gate.set_judge("new")
    gate.commit("Second thoughts")
    trial = gate.run().report["trial"]
    gate.git("checkout", "-q", "main")
    gate.commit("Meanwhile")
    if how == "squash":
        gate.git("merge", "-q", "--squash", "swap")
        gate.commit("Squashed")
    else:
        gate.git("cherry-pick", "main..swap")
    gate.git("branch", "-D", "swap")
    gate.git("reflog", "expire", "--expire=now", "--all")
    gate.git("gc", "-q", "--prune=now")
    assert gate.cli("release").code == 0
    assert gate.cli("verify", trial).code == 0


def test_release_accepts_a_registration_that_took_several_commits(gate, server):
    gate.commit("Empty")
    gate.add_origin()
    gate.branch("register")
    gate.set_up(server, panel=["other"])
    gate.set_judge("old", "v1")
    gate.commit()
    assert gate.run("--push").verdict == "no-swap"
    gate.git("checkout", "-q", "main")
    gate.git("merge", "-q", "--ff-only", "register")
    assert gate.cli("release").code == 0


def test_release_fails_after_a_direct_push_and_its_advice_works(gate, server):
    gate.set_up(server)
    gate.add_origin()
    first = gate.git("rev-parse", "HEAD")
    push_directly(gate, "new", "v2")
    result = gate.cli("release", out=True)
    assert result.code == 1
    assert gate.cli("release", "--head", first).code == 0
    advice = result.report["fix"].split("`adoptgate ")[1].split("`")[0]
    assert gate.cli(*advice.split()).code == 0
    assert gate.cli("release").code == 0


def test_release_fails_after_an_administrator_merges_a_rejection(gate, server):
    gate.set_up(server)
    server.models["new"] = crossing(9)
    gate.propose()
    gate.run()
    gate.merge()
    result = gate.cli("release", out=True)
    assert (result.code, result.report["cause_code"]) == (1, "rejected")


def test_a_rejection_on_a_fresh_sample_overturns_an_unmerged_adoption(gate, server):
    gate.set_up(server)
    gate.propose()
    assert gate.run().verdict == "adopt"
    gate.amend(sample=answers(range(100, 140)))
    server.models["new"] = crossing(120)
    gate.propose()
    assert gate.run().verdict == "reject"
    gate.merge()
    assert gate.cli("release").code == 1


def test_a_forced_lineup_is_not_laundered_by_a_later_swap(gate, server):
    gate.set_up(server)
    server.models["new"] = server.models["other"] = crossing(9)
    push_directly(gate, "new", "v2")
    gate.propose("other", "v3")
    result = gate.run()
    assert "never adopted" in result.read("report.md")
    gate.merge()
    assert gate.cli("release").code == 1


def test_an_adoption_under_rules_that_were_never_merged_does_not_release(gate, server):
    gate.set_up(server)
    server.models["new"] = crossing(9)
    gate.branch("lax")
    with gate.editing(CRITERIA) as criteria:
        criteria["judge_swap"]["rules"][0]["max"] = "50%"
    gate.commit()
    gate.git("checkout", "-q", "-b", "private")
    gate.set_judge("new")
    gate.commit()
    assert gate.run(base="lax").verdict == "adopt"
    push_directly(gate, "new", "v2")
    assert gate.cli("release").code == 1


def test_two_swaps_that_merge_into_an_unmeasured_lineup_do_not_release(gate, server):
    gate.set_up(server, panel=["old", "second", "third"])
    for branch, model, position in (("one", "new", 0), ("two", "other", 2)):
        gate.propose(model, branch=branch, position=position)
        assert gate.run().verdict == "adopt"
    gate.merge("one")
    last_adopted = gate.git("rev-parse", "HEAD")
    gate.merge("two")
    assert gate.cli("release").code == 1
    server.received.clear()
    gate.set_judge("new", "v3")
    gate.commit("Name the lineup that the two made")
    assert (gate.run(base=last_adopted).verdict, server.calls()) == ("adopt", 0)
    assert gate.cli("release").code == 0


def test_recorded_judges_stay_released_when_the_sample_changes(gate, server):
    gate.set_up(server)
    rows = [
        {"id": f"a{n}", "judge": name, "score": usual_score(n) + shift}
        for name, shift in (("before", 0), ("after", 0.1))
        for n in range(100)
    ]
    gate.write(".adoptgate/scores.csv", rows)
    gate.set_recorded_judge("before", "scores.csv", label="before")
    gate.git("add", "-A")
    gate.git("commit", "-q", "--amend", "-m", "Register")
    gate.branch()
    gate.set_recorded_judge("after", "scores.csv", label="after")
    gate.commit()
    assert gate.run().verdict == "adopt"
    gate.merge()
    gate.amend(sample=answers(range(50, 100)))
    assert gate.cli("release").code == 0


def test_a_shallow_clone_never_passes_for_the_first_registration(gate, server, tmp_path):
    gate.set_up(server)
    push_directly(gate, "new", "v2")
    shallow = JudgeGate(tmp_path / "shallow", clone_of=gate.add_origin(), depth=1)
    assert shallow.cli("release").code == 3
    assert shallow.cli("release", "--fetch").code == 1


def test_a_gate_with_no_lock_is_not_released(gate, server):
    gate.set_up(server)
    gate.git("rm", "-q", ".adoptgate/criteria.lock")
    gate.commit()
    assert gate.cli("release").code == 2


@pytest.mark.parametrize("path", ["library", "library/prompt.txt", "run.sh"])
def test_a_new_commit_of_a_submodule_or_a_new_mode_is_a_swap(tmp_path, server, path):
    gate, library = ModelGate(tmp_path / "repo"), Project(tmp_path / "repo" / "library")
    library.write("prompt.txt", "Be exact.")
    library.commit()
    gate.write("run.sh", "echo '$0.50 $1.50'")
    (gate.root / "run.sh").chmod(0o755)
    gate.set_up(server, size=2, command={"run": "./run.sh"}, paths=[f"../{path}"])
    assert gate.cli("release").code == 0
    gate.branch()
    library.write("prompt.txt", "Guess.")
    library.commit()
    (gate.root / "run.sh").chmod(0o644)
    gate.commit()
    assert gate.run().code != 0
    gate.merge()
    assert gate.cli("release").code == 1


@pytest.fixture
def application(tmp_path, server):
    gate = ModelGate(tmp_path / "repo")
    for folder in ("app", "scripts"):
        gate.write(f"{folder}/code", "First.")
    command = {"run": "echo '$0.50 $1.50'"}
    return gate.set_up(server, size=2, command=command, paths=["../app", "../scripts"])


def watch(gate, *folders):
    with gate.editing(CRITERIA) as criteria:
        criteria["model_swap"]["paths"] = [f"../{folder}" for folder in folders]
    gate.register()


@pytest.mark.parametrize("merge", ["--ff-only", "--no-ff"])
def test_a_folder_that_has_left_paths_may_change(application, merge):
    application.branch()
    watch(application, "app")
    application.git("checkout", "-q", "main")
    application.git("merge", "-q", "--no-edit", merge, "swap")
    for folder, expected in (("scripts", 0), ("app", 1)):
        application.write(f"{folder}/code", "Second.")
        application.commit()
        assert application.cli("release").code == expected


def test_but_not_if_it_left_only_inside_a_pull_request(application):
    application.branch()
    watch(application, "app")
    application.write(CRITERIA, (application.root / CRITERIA).read_text() + "# For now.\n")
    application.write("scripts/code", "Second.")
    application.commit()
    watch(application, "app", "scripts")
    application.merge()
    assert application.cli("release").code == 1
