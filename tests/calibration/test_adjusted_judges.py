"""Calibration of judges that are rescaled, escalate or have dimensions."""

import pytest

from tests.support.labelled_gates import FIRST, labels
from tests.support.model_gates import fenced, prefers_amounts, table
from tests.support.model_gates import wrong_on as model_wrong_on
from tests.support.models import usual_score
from tests.support.project import CRITERIA, LINEUP

SECOND = {"name": "dear", "use": "lab/second"}
ESCALATE = {"between": [5, 6], "to": SECOND}
ESCALATED = sum(usual_score(n) in (5, 6) for n in range(FIRST, FIRST + 60))


def muddled(ask):
    return {5: 6, 6: 5}.get(score := usual_score(ask.item), score)


def by_dimension(size=60):
    """Tone is the reverse of relevance, and has labels for `size` answers."""
    tone = labels(size, lambda n: 11 - usual_score(n))
    return [row | {"dimension": "relevance"} for row in labels()] + [
        row | {"dimension": "Tone"} for row in tone
    ]


def with_dimensions(gate, server, given=None, **section):
    gate.set_up(server, panel=("old", "second"))
    gate.set_judge("old", "v1", dimension="relevance")
    gate.set_judge("second", "v1", 1, dimension="tone")
    gate.git("commit", "-qa", "--amend", "--no-edit")  # so that this lineup is the first
    return gate.add_labels(given=given or by_dimension(), **section)


def test_a_licence_is_for_the_final_scores_and_no_grade_is_bought_twice(gate, server):
    server.models["old"] = muddled
    gate.set_up(server).add_labels()
    assert gate.calibrate().reason == ("unlicensed", "not_licensed")

    gate.propose("old", escalate=ESCALATE)
    gate.merge()
    result = gate.calibrate()

    assert (result.code, result.report["agreement"]["kappa"]) == (0, 1)
    assert (server.calls("old"), server.calls("second")) == (60, ESCALATED)
    assert all(row["licence"] for row in result.measurements)
    assert gate.cli("verify", result.out).code == 0


def test_a_new_rescale_needs_its_own_licence(gate, server):
    gate.set_up(server, section={"rules": [{"metric": "correlation", "min": 0.5}]}).add_labels()
    assert gate.calibrate().code == 0
    gate.propose("old", rescale={0: 0, 8: 5, 10: 10})
    assert gate.run().verdict == "adopt"
    gate.merge()
    assert gate.cli("release", out=True).reason == ("reject", "release_without_licence")
    assert server.calls() == 100


def test_probes_and_drift_follow_the_escalation(gate, server):
    """Only the second judge likes padding, and only it drifts."""
    extra = [0]
    server.models["old"] = lambda ask: 5
    server.models["second"] = lambda ask: (
        usual_score(ask.item) + ("put it another way" in ask.prompt) - extra[0]
    )
    rules = [{"metric": name, "within": 0.5} for name in ("verbosity_bias", "drift")]
    gate.set_up(server).set_judge("old", "v1", escalate=ESCALATE)
    gate.add_labels(rules=rules)
    assert gate.calibrate().rule("verbosity_bias")["value"] == pytest.approx(0.1)
    extra[0] = 2
    assert gate.monitor().rule("drift")["value"] == pytest.approx(-0.2)


def test_a_licence_is_earned_by_dimension(gate, server):
    result = with_dimensions(gate, server, by_dimension(50)).calibrate()

    report = result.report
    kappas = {name: part["kappa"] for name, part in report["dimensions"].items()}
    assert kappas == pytest.approx({"relevance": 1, "tone": -1}, abs=0.01)
    assert (result.code, report["licensed"], report["cause_code"]) == (1, [], "kappa_too_low")
    assert [row[-1] for row in table(result, "Licence by dimension")] == ["flag, gate", "none"]
    assert (server.calls("old"), server.calls("second")) == (60, 50)
    assert gate.cli("verify", result.out).code == 0
    assert gate.cli("release", out=True).reason == ("reject", "release_without_licence")


def test_a_swap_mends_one_dimension_and_brings_its_licence(gate, server):
    server.models["new"] = lambda ask: 11 - usual_score(ask.item)
    rules = [{"metric": "human_kappa", "min": 0.9}, {"metric": "human_kappa_change", "min": 0}]
    with_dimensions(gate, server, pass_line={"relevance": 0.6, "tone": 0.5}, rules=rules[:1])
    gate.amend({"rules": rules})
    gate.propose(position=1, dimension="tone")

    result = gate.run()

    assert result.verdict == "adopt"
    assert {part["name"] for part in result.rule("human_kappa")["slices"]} == {"relevance", "tone"}
    assert gate.cli("verify", result.out).code == 0
    gate.merge()
    assert (gate.cli("release").code, gate.calibrate().code, gate.monitor().code) == (0, 0, 0)


@pytest.mark.parametrize(
    "given", [labels(), by_dimension()[:120], by_dimension() + by_dimension()[:1]]
)
def test_labels_must_cover_each_dimension_once(gate, server, given):
    assert with_dimensions(gate, server, given, register=False).cli("freeze").code == 2


def set_panel(gate, *panel):
    with gate.editing(LINEUP) as lineup:
        lineup["judges"]["panel"] = [*panel]
    gate.register()


def test_a_model_swap_is_scored_through_the_escalation(model_gate, server):
    server.models |= {"new": model_wrong_on({0, 1}), "other": lambda ask: 0}
    rules = [{"metric": "score", "min": 0.5}]
    model_gate.set_up(server, judges=["grader"], checks=None, rules=rules)
    escalate = {"between": [0, 2], "to": {"name": "b", "use": "lab/other"}}
    judge = {"name": "a", "use": "lab/grader", "rescale": {0: 0, 9: 10}, "escalate": escalate}
    set_panel(model_gate, judge)

    result = model_gate.propose().run()

    assert result.rule("score")["value"] == pytest.approx(0.9)
    assert (server.calls("grader"), server.calls("other")) == (40, 2)
    assert model_gate.cli("verify", result.out).code == 0


def test_the_last_judge_of_a_chain_compares_answers(model_gate, server):
    server.models |= {
        "new": model_wrong_on(range(10)),
        "grader": prefers_amounts,
        "other": lambda ask: '{"winner": "tie"}',
    }
    rules = [{"metric": "loss_rate", "max": "30%"}, {"metric": "pass_rate", "min": "10%"}]
    model_gate.set_up(server, judges=["grader"], rules=rules)
    escalate = {"between": [0, 8], "to": {"name": "dear", "use": "lab/grader"}}
    set_panel(model_gate, {"name": "cheap", "use": "lab/other", "escalate": escalate})
    result = model_gate.propose().run()
    assert (result.rule("loss_rate")["value"], server.calls("other")) == (0.5, 0)
    assert model_gate.cli("verify", result.out).code == 0


def test_the_position_probe_asks_the_judge_who_compares(gate, server):
    def liking_the_first(ask):
        return '{"winner": "first"}' if "comparing two" in ask.prompt else usual_score(ask.item)

    server.models["second"] = liking_the_first
    gate.set_up(server).set_judge("old", "v1", escalate=ESCALATE)
    gate.add_labels(rules=[{"metric": "position_bias", "max": 0.1}])
    assert (gate.calibrate().rule("position_bias")["value"], server.calls("old")) == (1, 60)


def test_a_judge_may_not_escalate_to_the_vendor_of_the_model(model_gate, server):
    model_gate.set_up(server, judges=["grader"], rules=[{"metric": "score", "min": 0.5}])
    escalate = {"between": [0, 2], "to": {"name": "b", "use": "lab/gpt-judge"}}
    set_panel(model_gate, {"name": "a", "use": "lab/grader", "escalate": escalate})
    assert (model_gate.propose("gpt-new").run().verdict, server.calls()) == ("invalid", 0)


def test_a_model_swap_is_held_to_each_dimension_and_its_licence(model_gate, server):
    def judge(on_good, on_bad):
        def grade(ask):
            if ask.item >= FIRST:
                return usual_score(ask.item)
            return on_good if "$" in fenced(ask, "answer") else on_bad

        return grade

    server.models |= {"new": model_wrong_on(range(20))}
    server.models |= {"grader": judge(8, 6), "claude-judge": judge(6, 8)}
    change = {"metric": "score_change", "min": -0.05}
    model_gate.set_up(server, judges=["grader"], checks=None, rules=[change])
    relevance = {"name": "a", "use": "lab/grader", "dimension": "relevance"}
    set_panel(model_gate, relevance, {"name": "b", "use": "lab/claude-judge", "dimension": "tone"})
    result = model_gate.propose().run()
    found = {part["name"]: part["value"] for part in result.rule("score_change")["slices"]}
    assert (result.verdict, found) == ("reject", pytest.approx({"relevance": -0.2, "tone": 0.2}))

    model_gate.add_labels(given=by_dimension())
    assert model_gate.calibrate().code == 1
    assert model_gate.propose("other").run().reason == ("incomplete", "no_licence")
    model_gate.amend(rules=[change | {"dimension": "relevance"}])
    with model_gate.editing(CRITERIA) as criteria:
        criteria["exceptions"] = [
            {"allow": "retry", "trial": result.report["trial"], "reason": "So."}
        ]
    model_gate.register()
    assert model_gate.propose("other").run().verdict == "adopt"


def test_a_model_swap_has_a_pass_line_for_each_dimension(model_gate, server):
    server.models |= {"new": model_wrong_on({0, 1}), "claude-judge": lambda ask: 4}
    rules = [{"metric": "pass_rate", "min": 0.8}]
    model_gate.set_up(server, judges=["grader"], checks=None, rules=rules, pass_line=0.5)
    relevance = {"name": "a", "use": "lab/grader", "dimension": "relevance"}
    set_panel(model_gate, relevance, {"name": "b", "use": "lab/claude-judge", "dimension": "tone"})
    model_gate.amend(pass_line={"relevance": 0.9, "tone": 0.4})

    result = model_gate.propose().run()

    found = {part["name"]: part["value"] for part in result.rule("pass_rate")["slices"]}
    assert (result.verdict, found) == ("adopt", pytest.approx({"relevance": 0.9, "tone": 1}))
