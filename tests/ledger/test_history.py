"""What `history` lists, and what it says when the clone lacks some of it."""

import json

import pytest

from tests.ledger.steps import adopt
from tests.support.gates import JudgeGate
from tests.support.model_gates import RIGHT_AMOUNT, ModelGate
from tests.support.models import crossing, usual_score
from tests.support.project import CRITERIA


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
