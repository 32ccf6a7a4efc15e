"""A gate from its registration to its removal, and what `release` says along the way."""

import json
import shutil

import pytest

from tests.support.gates import SAMPLE, JudgeGate, answers
from tests.support.model_gates import RIGHT_AMOUNT, ModelGate
from tests.support.models import ModelServer, crossing, usual_score
from tests.support.project import CRITERIA, LINEUP
from tests.support.server import Response


def allow(what, **more):
    return {"allow": what, "reason": "Agreed in the incident review.", **more}


def adopt(gate, model="new", label="v2", **settings):
    gate.propose(model, label, **settings)
    assert gate.run().verdict == "adopt"
    gate.merge()


def push_directly(gate, model, label):
    gate.git("checkout", "-q", "main")
    gate.set_judge(model, label)
    return gate.commit("Straight to main")


def retired(ask):
    return Response({"error": {"message": "The model `old` was retired."}}, 404)


def test_the_first_pull_request_is_a_registration(gate, server):
    gate.commit("Empty")
    gate.branch("register")
    gate.set_up(server)
    result = gate.run()
    assert (result.code, result.verdict, server.calls()) == (0, "no-swap", 0)
    assert "Registration" in result.output
    assert "≤ 5%" in result.read("report.md")
    gate.merge("register")
    assert gate.cli("release").code == 0


def test_a_registration_with_a_stale_lock_is_invalid(gate, server):
    gate.commit("Empty")
    gate.branch("register")
    gate.set_up(server)
    gate.write(SAMPLE, answers(range(39)))
    gate.commit()
    assert gate.run().verdict == "invalid"


def test_no_gate_on_either_side_is_invalid(project):
    project.commit()
    assert project.run().code == 2


def test_an_unrelated_change_calls_and_writes_nothing(gate, server):
    gate.set_up(server)
    gate.branch()
    gate.write("app.py", "print()")
    gate.commit()
    result = gate.run()
    assert (result.code, result.verdict, server.calls()) == (0, "no-swap", 0)
    assert gate.git("branch", "--list", "adoptgate-ledger") == ""
    assert {"report.json", "report.md", "junit.xml", "measurements.jsonl"} <= {
        file.name for file in result.out.iterdir()
    }


def test_a_stale_branch_is_judged_on_its_merge_not_as_a_swap_back(gate, server):
    gate.set_up(server)
    gate.branch("stale")
    gate.write("app.py", "print()")
    gate.commit()
    adopt(gate)
    assert gate.run("--head", "stale").verdict == "no-swap"


def test_a_conflict_in_the_lineup_is_invalid(gate, server):
    gate.set_up(server)
    gate.propose("other", branch="rival")
    adopt(gate)
    result = gate.run("--head", "rival")
    assert (result.code, server.calls("other")) == (2, 0)
    assert "conflict" in result.report["reason"]


@pytest.mark.parametrize("path", [CRITERIA, ".adoptgate/criteria.lock", SAMPLE])
def test_a_swap_may_not_touch_rules_lock_or_sample(gate, server, path):
    gate.set_up(server)
    gate.propose()
    gate.write(path, (gate.root / path).read_text() + "\n")
    gate.commit()
    result = gate.run()
    assert (result.code, server.calls()) == (2, 0)
    assert path in result.report["reason"]


def test_judges_and_model_may_not_change_at_once(gate, server):
    gate.set_up(server)
    with gate.editing(LINEUP) as lineup:
        lineup["model"] = {"use": "lab/old"}
    gate.commit()
    gate.branch()
    with gate.editing(LINEUP) as lineup:
        lineup["model"] = {"use": "lab/new"}
    gate.commit()
    assert "no rules for a model swap" in gate.run().report["reason"]
    gate.set_judge("new")
    gate.commit()
    assert "at once" in gate.run().report["reason"]
    assert server.calls() == 0


def test_a_swap_needs_a_new_label(gate, server):
    gate.set_up(server)
    gate.propose(label="v1")
    assert (gate.run().code, server.calls()) == (2, 0)


def test_a_label_is_not_handed_on_to_other_judges(gate, server):
    gate.set_up(server)
    adopt(gate)
    gate.propose("other", label="v1")
    result = gate.run()
    assert (result.code, server.calls("other")) == (2, 0)
    assert "`v1`" in result.report["reason"]


def test_an_amendment_says_what_became_looser_or_stricter(gate, server):
    rules = [
        {"metric": "crossing_rate", "max": "5%"},
        {"metric": "correlation", "min": 0.9},
        {"metric": "kappa", "min": 0.8},
    ]
    gate.set_up(server, section={"rules": rules})
    gate.branch()
    with gate.editing(CRITERIA) as criteria:
        criteria["judge_swap"]["max_missing"] = "1%"
        criteria["judge_swap"]["rules"] = [
            {"metric": "crossing_rate", "max": "7%"},
            {"metric": "correlation", "min": 0.9, "confidence": 0.95},
            {"metric": "mean_shift", "within": 0.03},
        ]
    gate.commit()
    result = gate.run()
    directions = {row[0]: row[3] for row in result.report["tables"][0]["rows"]}
    assert result.verdict == "no-swap"
    assert directions == {
        "Items crossing the pass line": "looser",
        "Kappa on pass and fail": "looser",
        "judge_swap.max_missing": "looser",
        "Correlation with the incumbent": "stricter",
        "Shift in mean score": "stricter",
    }


def test_a_revert_is_waived_and_recorded(gate, server):
    gate.set_up(server)
    adopt(gate)
    server.received.clear()
    gate.propose("old", label="v1")
    result = gate.run()
    assert (result.code, result.verdict, server.calls()) == (0, "waived", 0)
    assert "not measured" in result.read("report.md")
    gate.merge()
    assert gate.cli("release").code == 0
    assert "waived" in gate.cli("history").output
    assert gate.cli("verify", result.report["trial"]).code == 0


def test_only_the_lineup_last_in_service_is_a_restore(gate, server):
    gate.set_up(server)
    adopt(gate)
    adopt(gate, "other", "v3")
    gate.propose("old", label="v1")
    assert gate.run().verdict == "adopt"


def test_a_lineup_that_was_forced_in_cannot_be_restored(gate, server):
    gate.set_up(server)
    server.models["new"] = crossing(9)
    push_directly(gate, "new", "v2")
    gate.propose("old", label="v1")
    assert gate.run().verdict == "waived"
    gate.merge()
    gate.propose("new")
    assert gate.run().verdict == "reject"


def test_a_retired_incumbents_stored_measurements_serve(gate, server):
    gate.set_up(server, section={"retest": 5})
    adopt(gate, "old", params={"temperature": 0})
    server.models["old"] = retired
    gate.propose("new", label="v3")
    result = gate.run()
    assert result.verdict == "adopt"
    assert "retest was skipped" in result.read("report.md")


def test_a_retired_incumbent_with_no_measurements_needs_an_exception(gate, server):
    gate.set_up(server)
    server.models["old"] = retired
    gate.propose()
    stuck = gate.run()
    assert stuck.verdict == "incomplete"
    assert f"allow: unmeasured, trial: {stuck.report['trial'][:7]}" in stuck.report["fix"]
    gate.amend(exceptions=[allow("unmeasured", trial=stuck.report["trial"][:7])])
    gate.propose("other")
    assert gate.run().verdict == "incomplete"
    gate.propose()
    result = gate.run()
    assert result.verdict == "waived"
    assert "Agreed in the incident review." in result.read("report.md")
    gate.merge()
    assert gate.cli("release").code == 0


def test_an_exception_by_label_admits_one_candidate_and_lifts_no_rejection(gate, server):
    gate.set_up(server)
    server.models["try0"] = server.models["try1"] = crossing(9)
    gate.propose("try0")
    assert gate.run().verdict == "reject"
    gate.amend(exceptions=[allow("unmeasured", candidate="v2")])
    for model, verdict in [("try0", "reject"), ("new", "waived"), ("try1", "reject")]:
        gate.propose(model)
        assert gate.run().verdict == verdict


def test_an_exception_in_the_same_pull_request_does_not_count(gate, server):
    gate.set_up(server)
    gate.propose()
    with gate.editing(CRITERIA) as criteria:
        criteria["exceptions"] = [allow("unmeasured", candidate="v2")]
    gate.commit()
    assert gate.run().verdict == "invalid"


def test_an_endpoint_in_service_moves_only_by_exception_and_only_once(gate, server):
    def change(**settings):
        gate.branch()
        with gate.editing(CRITERIA) as criteria:
            criteria["endpoints"]["lab"] |= settings
        gate.commit()
        return gate.run()

    gate.set_up(server)
    assert change(key_env="OTHER_KEY", concurrency=3).verdict == "no-swap"
    assert change(url="http://127.0.0.1:9/v1").verdict == "invalid"
    gate.amend(exceptions=[allow("moved")])
    assert "allow: moved" in change(url="http://127.0.0.1:9/v1").read("report.md")
    gate.merge()
    assert gate.cli("release").code == 0
    assert change(url="http://127.0.0.1:10/v1").verdict == "invalid"


def test_an_adoption_does_not_follow_its_endpoint_to_another_server(gate, server):
    with ModelServer() as first:
        endpoints = {name: {"api": "openai-chat", "url": first.url} for name in ("lab", "trial")}
        prices = {use: {"input": 0, "output": 0} for use in ("lab/old", "trial/new")}
        gate.set_up(first, endpoints=endpoints, prices=prices)
        gate.propose(use="trial/new")
        assert gate.run().verdict == "adopt"
    gate.amend(endpoints=endpoints | {"trial": {"api": "openai-chat", "url": server.url}})
    gate.propose(use="trial/new")
    assert gate.run().verdict == "invalid"


def test_only_its_own_unspent_exception_lets_an_adoption_follow_its_endpoint(gate, server):
    def at(url):
        return {
            "lab": {"api": "openai-chat", "url": server.url},
            "trial": {"api": "openai-chat", "url": url},
        }

    def propose_after(**amendment):
        gate.amend(**amendment)
        gate.propose(use="trial/new")
        return gate.run()

    prices = {use: {"input": 0, "output": 0} for use in ("lab/old", "trial/new")}
    gate.set_up(server, endpoints=at(server.url), prices=prices)
    gate.propose(use="trial/new")
    assert gate.run().verdict == "adopt"
    gate.amend(endpoints=at(f"{server.url}/second"))
    assert propose_after(exceptions=[allow("moved", endpoint="lab")]).verdict == "invalid"
    followed = propose_after(exceptions=[allow("moved", endpoint="trial")])
    assert followed.verdict == "adopt" and "allow: moved" in followed.read("report.md")
    assert "allow: moved" in gate.run().read("report.md")
    gate.amend(endpoints=at(f"{server.url}/third"))
    assert propose_after(endpoints=at(f"{server.url}/fourth")).verdict == "invalid"


def test_removal_needs_an_exception_and_a_gate_added_again_inherits_its_ledger(gate, server):
    def remove():
        gate.branch()
        shutil.rmtree(gate.root / ".adoptgate")
        gate.commit()
        return gate.run()

    gate.set_up(server)
    server.models["new"] = crossing(9)
    gate.propose()
    assert gate.run().verdict == "reject"
    assert remove().verdict == "invalid"
    gate.amend(exceptions=[allow("removal")])
    assert remove().code == 0
    gate.merge()

    gate.branch()
    gate.set_up(server, panel=["new"])
    assert gate.run().verdict == "reject"
    gate.branch()
    gate.set_up(server, section={"rules": [{"metric": "crossing_rate", "max": "50%"}]})
    assert gate.run().verdict == "no-swap"
    gate.merge()
    gate.propose()
    assert gate.run().verdict == "reject"


def test_a_broken_base_can_be_repaired_but_not_swapped(gate, server):
    gate.set_up(server)
    sound = (gate.root / CRITERIA).read_text()
    gate.write(CRITERIA, sound + "budgte: 1\n")
    gate.commit()
    gate.branch()
    gate.write(CRITERIA, sound)
    gate.commit()
    assert gate.run().verdict == "no-swap"
    gate.set_judge("new")
    gate.commit()
    assert (gate.run().verdict, server.calls()) == ("invalid", 0)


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
    result = gate.cli("release")
    assert result.code == 1
    assert "rejected it" in result.output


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

    def use(name):
        with gate.editing(LINEUP) as lineup:
            lineup["judges"] |= {"label": name, "panel": [{"name": name, "recorded": "scores.csv"}]}

    use("before")
    gate.git("add", "-A")
    gate.git("commit", "-q", "--amend", "-m", "Register")
    gate.branch()
    use("after")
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


def test_two_gates_in_one_repository_keep_their_own_verdicts(gate, server):
    gate.set_up(server)
    gate.write(".adoptgate/lax.yaml", (gate.root / CRITERIA).read_text().replace("5%", "50%"))
    assert gate.cli("freeze", "--criteria", ".adoptgate/lax.yaml").code == 0
    gate.commit()
    server.models["new"] = crossing(9)
    gate.propose()
    assert gate.run().verdict == "reject"
    assert gate.run("--criteria", ".adoptgate/lax.yaml").verdict == "adopt"
    assert gate.run().verdict == "reject"


def test_a_thin_clone_says_what_it_lacks_and_can_fetch_it(gate, server, tmp_path):
    gate.set_up(server)
    adopt(gate)
    thin = JudgeGate(tmp_path / "thin", clone_of=gate.add_origin(), depth=1)
    assert "This clone has no ledger. This clone has no full history." in thin.cli("history").output
    assert "--fetch" in thin.cli("release").output
    fetched = json.loads(thin.cli("history", "--fetch", "--format", "json").output)
    assert (fetched["gaps"], [trial["verdict"] for trial in fetched["trials"]]) == ([], ["adopt"])
    assert thin.cli("release").code == 0


def test_a_gate_with_no_lock_is_not_released(gate, server):
    gate.set_up(server)
    gate.git("rm", "-q", ".adoptgate/criteria.lock")
    gate.commit()
    assert gate.cli("release").code == 2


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


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"exceptions": [allow("removal") | {"reason": "..."}]}, "placeholder"),
        ({"model_swap": None}, "has no value"),
    ],
)
def test_a_half_written_amendment_is_refused(gate, server, change, cause):
    gate.set_up(server)
    with gate.editing(CRITERIA) as criteria:
        criteria |= change
    result = gate.cli("freeze")
    assert (result.code, cause in result.output) == (2, True)


def test_a_judge_whose_endpoint_moved_while_out_of_service_is_measured_again(gate, server):
    def endpoints(lab):
        return {
            name: {"api": "openai-chat", "url": at.url}
            for name, at in [("lab", lab), ("next", server)]
        }

    prices = {use: {"input": 0, "output": 0} for use in ("lab/old", "next/new")}
    gate.set_up(server, endpoints=endpoints(server), prices=prices)
    adopt(gate, use="next/new")
    with ModelServer() as elsewhere:
        elsewhere.models["old"] = crossing(9)
        gate.amend(endpoints=endpoints(elsewhere))
        gate.propose("old", label="v1")
        assert (gate.run().verdict, elsewhere.calls(), server.calls("new")) == ("reject", 40, 40)
    gate.merge()
    assert gate.cli("release").code == 1
