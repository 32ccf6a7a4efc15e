"""`try`, and what a swap may bring along."""

import json

import pytest

from tests.support.github import GitHub
from tests.support.jobs import Forge
from tests.support.model_gates import CASES, cases, good, table, wrong_on
from tests.support.project import CRITERIA, LINEUP, ledger_index


def edit(gate, model="new"):
    """In the work tree alone."""
    with gate.editing(LINEUP) as lineup:
        lineup["model"]["use"] = f"lab/{model}"
    return gate


def test_it_measures_the_work_tree_and_leaves_only_its_spending(gate, server):
    server.models["new"] = wrong_on(range(12))
    result = edit(gate.set_up(server, max_attempts=1)).cli("try", out=True)
    assert (result.code, result.verdict, server.calls()) == (1, "reject", 40)
    assert gate.git("status", "--porcelain") == f"M {LINEUP}"
    [entry] = ledger_index(gate.root)
    assert (entry["kind"], entry["state"], entry["calls"]) == ("try", "done", 40)
    assert gate.cli("verify", result.out).code == 2
    assert (gate.cli("try").code, server.calls()) == (1, 40)

    server.models["new"] = wrong_on(())
    gate.git("checkout", "-q", ".")
    assert (gate.propose().run().verdict, server.calls()) == ("adopt", 80)
    assert gate.cli("history").code == 0


def test_a_lucky_try_adopts_nothing(gate, server):
    assert edit(gate.set_up(server)).cli("try").code == 0
    gate.commit("Straight to main")
    assert gate.cli("release").code == 1


def test_only_some_cases_and_only_those_that_failed(gate, server):
    server.models.update(new=wrong_on({3, 4}), other=wrong_on({4}))
    gate.set_up(server, repeats=1)
    assert edit(gate).cli("try", "--failed").code == 2
    assert gate.cli("try", "--only", "c1", "--only", "c2").code == 0
    assert server.calls() == 4
    assert gate.cli("try", "--only", "c99").code == 2
    assert gate.cli("try").code == 1
    result = edit(gate, "other").cli("try", "--failed", out=True)
    assert (server.calls("other"), table(result, "Regressions")[0][0]) == (2, "c4")


def test_it_takes_the_dev_sample_which_shares_nothing_with_the_sample(gate, server):
    gate.write(".adoptgate/dev.jsonl", cases(25)[19:])
    gate.write_files(server, dev_sample="dev.jsonl")
    assert gate.cli("freeze").code == 2
    gate.write(".adoptgate/dev.jsonl", cases(25)[20:])
    gate.register()
    result = edit(gate).cli("try", out=True)
    assert {m["id"] for m in result.measurements} == {f"c{n}" for n in range(20, 25)}
    assert (result.code, server.calls()) == (0, 10)


def test_a_fix_travels_with_its_cases(gate, server):
    server.models.update(old=wrong_on({20, 21}), new=wrong_on({21}))
    gate.set_up(server, rules=[{"metric": "pass_rate", "min": 1}]).propose()
    gate.write(CASES, cases(22))
    gate.register()
    result = gate.run()
    assert (result.verdict, result.report["items"]["total"]) == ("adopt", 20)
    assert json.loads(result.read("trial.json"))["run"]["new_cases"]["failed"] == ["c21"]
    assert (server.calls(), gate.cli("verify", result.out).code) == (42, 0)

    gate.write(CASES, cases(23))
    gate.register()
    assert json.loads(gate.run().read("trial.json"))["run"]["new_cases"]["total"] == 3
    assert server.calls() == 43
    gate.merge()
    assert gate.cli("release").code == 0


@pytest.mark.parametrize(
    "rows", [cases(20)[1:], [cases(1)[0] | {"reference": "$"}, *cases(21)[1:]]]
)
def test_a_swap_cannot_drop_or_edit_a_case(gate, server, rows):
    gate.set_up(server).propose().write(CASES, rows)
    gate.register()
    assert (gate.run().verdict, server.calls()) == ("invalid", 0)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda criteria: None, "adopt"),
        (lambda criteria: criteria["prices"]["lab/old"].update(input=9), "invalid"),
        (lambda criteria: criteria.update(budget_usd=99), "invalid"),
    ],
)
def test_a_new_model_may_bring_its_price_and_nothing_else(gate, server, change, verdict):
    server.models["fresh"] = lambda ask: good(ask.item)
    gate.set_up(server).propose("fresh")
    with gate.editing(CRITERIA) as criteria:
        criteria["prices"]["lab/fresh"] = {"input": 3, "output": 0}
        change(criteria)
    gate.commit()
    result = gate.run()
    assert result.verdict == verdict
    if verdict == "adopt":
        assert result.report["spend"]["usd"] == pytest.approx(20 * (140 + 300) / 1e6)


@pytest.mark.parametrize(("together", "code"), [((), 0), (range(12), 1)])
def test_a_push_tries_a_merge_that_nobody_measured(gate, server, together, code):
    def model(ask):
        both = ask.model == "new" and "Be brief." in ask.prompt
        return wrong_on(together if both else ())(ask)

    server.models.update(old=model, new=model)
    gate.write(".adoptgate/prompt.md", "Be kind.")
    gate.set_up(server, model={"use": "lab/old", "system_prompt": {"file": "prompt.md"}})
    with GitHub() as github:
        forge = Forge(gate, github)
        gate.propose()
        gate.branch("brief")
        gate.write(".adoptgate/prompt.md", "Be brief.")
        gate.commit()
        for branch in ("swap", "brief"):
            assert forge.pull_request(branch).act().verdict == "adopt"
        gate.merge("swap")
        gate.merge("brief")
        calls = server.calls()
        assert (gate.cli("release", "--fetch").code, server.calls()) == (1, calls)
        gate.git("tag", "v1")
        assert (forge.on("push", "refs/tags/v1").act().code, server.calls()) == (1, calls)

        assert forge.on("push").act().code == code
        calls = server.calls()
        assert (forge.on("push").act().code, server.calls()) == (code, calls)
        assert gate.cli("release", "--fetch").code == code


def test_a_prompt_in_the_lineup_is_the_users_turn(gate, server):
    gate.set_up(server, size=2).propose("old", prompt="On {{ concept }}: {{ input }}")
    assert gate.run().verdict == "adopt"
    sent = {received.body["messages"][-1]["content"] for received in server.received}
    assert sent == {"question 0", "question 1", "On refunds: question 0", "On shipping: question 1"}
    assert gate.propose("old", prompt="{{ absent }}").run().verdict == "invalid"


def test_judges_score_their_own_vendor_only_by_exception(gate, server):
    rules = [{"metric": "score", "min": 0.5}]
    gate.set_up(server, judges=["gpt-judge"], rules=rules)
    assert gate.propose("gpt-new").run().verdict == "invalid"
    gate.git("checkout", "-q", "main")
    with gate.editing(CRITERIA) as criteria:
        criteria["exceptions"].append({"allow": "own_vendor", "reason": "We have one vendor."})
    gate.register()
    result = gate.propose("gpt-new").run()
    assert result.verdict == "adopt"
    assert "own_vendor" in [entry["allow"] for entry in result.report["exceptions"]]
    assert gate.cli("verify", result.out).code == 0


def test_a_prompt_cannot_show_the_model_the_right_answer(gate, server):
    result = gate.set_up(server).propose(prompt="{{ input }} Say {{ reference }}.").run()
    assert (result.verdict, server.calls()) == ("invalid", 0)
