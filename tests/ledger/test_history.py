"""What `history` lists, and what it says when the clone lacks some of it."""

import json

import pytest

from tests.ledger.steps import adopt
from tests.support.gates import JudgeGate
from tests.support.model_gates import RIGHT_AMOUNT, ModelGate
from tests.support.models import crossing, usual_score
from tests.support.programs import output_of
from tests.support.project import CRITERIA, LINEUP


def test_history_lists_trials_amendments_and_the_chain_of_labels(gate, server):
    gate.set_up(server)
    server.models["try0"] = crossing(9)
    server.models["new"] = lambda ask: usual_score(ask.item) + 0.5
    gate.propose("try0")
    gate.run()
    gate.amend({"rules": [{"metric": "crossing_rate", "max": "7%"}]})
    adopt(gate)
    history = json.loads(gate.cli("history", "--format", "json").output)
    assert [(t["verdict"], t["calls"]) for t in history["trials"]] == [
        ("reject", 80),
        ("adopt", 40),
    ]
    assert [(a["before"], a["after"], a["direction"]) for a in history["amendments"]] == [
        ("≤ 5%", "≤ 7%", "looser")
    ]
    assert [(link["label"], link["shift"]) for link in history["labels"]] == [
        ("v1", None),
        ("v2", pytest.approx(0.05)),
    ]
    assert "| v2 |" in gate.cli("history", "--format", "markdown").output
    shown = gate.cli("history").output
    assert max(map(len, shown.splitlines())) <= 80
    assert all(trial["trial"][:7] in shown for trial in history["trials"])
    for link in gate.git("show", "adoptgate-ledger:README.md").split("](")[1:]:
        assert gate.git("show", f"adoptgate-ledger:{link.split(')')[0]}").startswith("## ")


def test_a_thin_clone_says_what_it_lacks_and_can_fetch_it(gate, server, tmp_path):
    gate.set_up(server)
    adopt(gate)
    thin = JudgeGate(tmp_path / "thin", clone_of=gate.add_origin(), depth=1)
    assert "This clone has no ledger. This clone has no full history." in thin.cli("history").output
    assert "--fetch" in thin.cli("release").output
    fetched = json.loads(thin.cli("history", "--fetch", "--format", "json").output)
    assert (fetched["gaps"], [trial["verdict"] for trial in fetched["trials"]]) == ([], ["adopt"])
    assert thin.cli("release").code == 0


def test_dropping_a_check_is_a_loosening_and_history_names_the_models(tmp_path, server):
    polite = {"name": "polite", "lacks": "idiot"}
    gate = ModelGate(tmp_path / "repo").set_up(server, checks=[RIGHT_AMOUNT, polite])
    assert gate.propose().run().verdict == "adopt"
    gate.merge()
    models = json.loads(gate.cli("history", "--format", "json").output)["models"]
    assert [row["model"].split()[0] for row in models] == ["lab/old", "lab/new"]
    gate.branch()
    with gate.editing(CRITERIA) as criteria:
        criteria["model_swap"]["checks"] = [polite]
    gate.commit()
    assert gate.run().report["headline"] == "Amendment: 1 change (1 looser)"


def test_a_label_does_not_pass_to_other_judges_in_a_change_of_its_own(gate, server):
    gate.set_up(server)
    adopt(gate)
    gate.propose("new", label="v1")
    result = gate.run()
    assert (result.verdict, "`v1` already names" in result.report["reason"]) == ("invalid", True)

    gate.propose("new", label="spring")
    assert gate.run().verdict == "no-swap"
    gate.merge()
    history = json.loads(gate.cli("history", "--format", "json").output)
    assert [link["label"] for link in history["labels"]] == ["v1", "v2", "spring"]


def test_a_gate_that_never_was_has_no_history(gate, server):
    result = gate.set_up(server).cli("history", "--criteria", "nope.yaml")
    assert (result.code, "never been a gate" in result.output) == (2, True)


def history(gate, *flags):
    return json.loads(gate.cli("history", "--format", "json", *flags).output)


def test_a_shift_has_its_interval_and_the_change_in_pass_rate(gate, server):
    gate.set_up(server, section={"rules": [{"metric": "mean_shift", "within": 0.03}]})
    server.models["new"] = lambda ask: usual_score(ask.item) + (ask.item < 8)
    gate.propose()
    reported = gate.run().rule("mean_shift")["interval"]
    gate.merge()
    link = history(gate)["labels"][1]
    # Eight of 40 answers gain a point, and one of those goes from 5 to 6.
    assert (link["shift"], link["pass_rate_change"]) == pytest.approx((0.02, 1 / 40))
    assert link["shift_interval"] == pytest.approx(reported)


@pytest.mark.parametrize("how", ["--ff-only", "--no-ff"])
def test_a_pull_request_that_was_mended_has_one_row(gate, server, how):
    gate.set_up(server)
    server.models["try0"] = crossing(9)
    server.models["new"] = lambda ask: usual_score(ask.item) + 0.5
    gate.propose("try0")
    assert gate.run().verdict == "reject"
    gate.set_judge("new")
    gate.commit()
    assert gate.run().verdict == "adopt"
    gate.git("checkout", "-q", "main")
    gate.git("merge", "-q", "--no-edit", how, "swap")
    found = history(gate)
    shifts = [(link["label"], link["shift"]) for link in found["labels"]]
    assert shifts == [("v1", None), ("v2", pytest.approx(0.05))]
    assert [trial["files"] for trial in found["trials"]] == [[LINEUP]] * 2


@pytest.mark.parametrize("how", ["--squash", "--no-ff"])
def test_a_merged_trial_has_its_pull_request_author_and_files(gate, server, how):
    gate.set_up(server).propose()
    gate.write("notes.md", "Why.")
    gate.git("add", ".")
    gate.git("commit", "-qm", "Explain", "--author", "Proposer <p@example.invalid>")
    gate.run()
    gate.git("checkout", "-q", "main")
    gate.git("merge", "-q", "--no-commit", how, "swap")
    if how == "--squash":
        gate.git("commit", "-qm", "Swap (#12)", "--author", "Proposer <p@example.invalid>")
    else:
        gate.commit("Merge pull request #12 from team/swap")
    (trial,) = history(gate)["trials"]
    assert (trial["pull_request"], trial["author"]) == (12, "Proposer")
    assert trial["files"] == [LINEUP, "notes.md"]


def test_more_trials_take_no_more_git_processes(gate, server, tmp_path):
    gate.set_up(server, size=4)
    server.models |= {f"try{number}": crossing(2) for number in range(4)}
    processes = []
    for number in range(4):
        gate.propose(f"try{number}")
        gate.commit("More")
        gate.run()
        gate.git("checkout", "-q", "main")
        gate.env["GIT_TRACE"] = str(trace := tmp_path / f"trace{number}")
        assert [trial["files"] for trial in history(gate)["trials"]] == [[LINEUP]] * (number + 1)
        processes.append(trace.read_text().count("built-in: git"))
    assert processes == processes[:1] * 4


def test_practice_is_listed_with_what_it_spent(tmp_path, server):
    gate = ModelGate(tmp_path / "repo").set_up(server).propose()
    assert gate.cli("try").code == 0
    (trial,) = history(gate)["trials"]
    assert (trial["kind"], trial["calls"]) == ("try", server.calls())
    assert "| practice |" in gate.cli("history", "--format", "markdown").output


def test_run_names_another_gate(gate, server):
    gate.set_up(server)
    for name in ("Chart.yaml", "Chart.lock"):
        gate.write(name, "name: not a gate")
    gate.commit()
    assert gate.run().report["warnings"] == []
    gate.cli("init", "--practice", "--criteria", "second/criteria.yaml")
    gate.cli("freeze", "--criteria", "second/criteria.yaml")
    gate.commit()
    (warning,) = gate.run().report["warnings"]
    assert "--criteria second/criteria.yaml" in warning
    assert gate.run("--criteria", CRITERIA).report["warnings"] == []


def test_a_long_history_of_an_included_file_takes_a_few_fetches(gate, server, tmp_path):
    gate.write("settings.yaml", "judge: lab/old\n")
    gate.set_up(server)
    gate.set_judge("old", "v1", use={"file": "../settings.yaml", "key": "judge"})
    script = f"reset refs/heads/main\nfrom {gate.commit()}\n" + "".join(
        "commit refs/heads/main\ncommitter Test <test@example.invalid> 2000000000 +0000\ndata 0\n"
        f"M 644 inline settings.yaml\ndata <<END\njudge: lab/old\nworkers: {number}\nEND\n"
        for number in range(250)
    )
    output_of("git", "fast-import", "--quiet", input=script, cwd=gate.root)
    thin = JudgeGate(tmp_path / "thin", clone_of=gate.add_origin(), depth=1)
    thin.env["GIT_TRACE"] = str(trace := tmp_path / "trace")
    assert thin.cli("release", "--fetch").code == 0
    assert 0 < trace.read_text().count("built-in: git fetch") <= 6
    assert trace.read_text().count("built-in: git") < 80
