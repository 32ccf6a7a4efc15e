"""A model swap that rests on judges, and each way for their licence to lapse."""

import pytest

from tests.support.labelled_gates import FIRST, labelled, labels, wrong_on
from tests.support.model_gates import CONCEPTS, grader
from tests.support.models import usual_score
from tests.support.project import CRITERIA, LINEUP

RULES = [
    {"metric": "score", "min": 0.8},
    {"metric": "pass_rate", "min": "90%", "check": "right_amount"},
]


def judge(mistakes=0):
    """Grades the models' answers soundly, and some of the labelled ones wrongly."""
    return lambda ask: grader(ask) if ask.item < FIRST else wrong_on(mistakes)(ask)


@pytest.fixture
def gate(model_gate, server):
    server.models["grader"] = judge()
    return model_gate.set_up(server, judges=["grader"], rules=RULES).add_labels()


@pytest.fixture
def licensed(gate):
    assert gate.calibrate().code == 0
    return gate


def assert_refused(gate, server, why, model="new"):
    calls, result = server.calls(), gate.propose(model).run()
    assert (result.code, result.verdict, server.calls()) == (3, "incomplete", calls)
    assert why in result.report["reason"]
    assert result.rule("score")["status"] == "undecided"
    assert "allow: unlicensed" in result.report["fix"]
    assert gate.cli("verify", result.out).code == 0
    gate.git("checkout", "-q", "main")


def test_a_licence_lets_judges_decide_and_travels_with_their_scores(gate):
    licence = gate.calibrate().report["calibration"]
    result = gate.propose().run()
    assert result.verdict == "adopt"
    graded = [m for m in result.measurements if m["origin"] == "call" and "score" in m]
    assert (len(graded), {m["licence"] for m in graded}) == (40, {licence})
    assert f"Licence {licence}" in result.report["provenance"]
    assert "kappa of 1.000" in result.read("report.md")
    assert gate.cli("verify", result.out).code == 0


def test_judges_that_were_never_measured_decide_nothing(gate, server):
    assert_refused(gate, server, "never measured")
    with gate.editing(CRITERIA) as criteria:
        del criteria["calibration"]
    gate.register()
    assert_refused(gate, server, "never measured")


def test_an_exception_lets_them_and_is_shown(gate):
    gate.allow("unlicensed")
    for _ in ("measured", "replayed"):
        result = gate.propose().run()
        assert (result.verdict, result.report["exceptions"][0]["allow"]) == ("adopt", "unlicensed")
        assert "allow: unlicensed" in result.read("report.md")
        assert not any("licence" in measurement for measurement in result.measurements)


def test_assertions_and_advisory_rules_need_no_licence(gate):
    gate.amend(rules=[RULES[0] | {"advisory": True}, RULES[1]])
    assert gate.propose().run().verdict == "adopt"


def test_a_licence_to_flag_is_not_one_to_gate(gate, server):
    server.models["grader"] = judge(16)
    assert gate.calibrate().report["licensed"] == ["flag"]
    assert_refused(gate, server, "`gate` needs 0.7")


def test_it_lapses_when_the_judges_change(licensed, server):
    with licensed.editing(LINEUP) as lineup:
        lineup["judges"]["panel"][0]["params"] = {"temperature": 1}
    licensed.commit()
    assert_refused(licensed, server, "the judges changed")


def test_it_lapses_when_the_rubric_changes(licensed, server):
    with licensed.editing(LINEUP) as lineup:
        lineup["judges"]["rubric"]["instructions"] = "Be kind."
    licensed.commit()
    assert_refused(licensed, server, "the rubric changed")


@pytest.mark.parametrize(
    "change",
    [
        {"sample": labelled(61)},
        {"given": labels(label=lambda n: usual_score(n) + (n == FIRST))},
        {"pass_line": 0.5},
    ],
)
def test_it_lapses_when_the_labelled_set_changes(licensed, server, change):
    assert_refused(licensed.add_labels(**change), server, "the labelled set")
    assert licensed.calibrate().code == 0
    assert licensed.propose().run().verdict == "adopt"


def test_it_survives_shuffled_rows_and_other_amendments(licensed):
    licensed.add_labels(labelled()[::-1], labels()[::-1], valid_days=30)
    assert licensed.propose().run().verdict == "adopt"


def test_it_lapses_with_time_for_replays_and_release_too(licensed, server, days_pass):
    days_pass(89)
    assert licensed.propose().run().verdict == "adopt"
    licensed.git("checkout", "-q", "main")
    assert licensed.cli("release").code == 0
    licensed.add_labels(labelled(61)).calibrate()  # one more label does not make old scores young
    days_pass(1)
    assert_refused(licensed, server, "ran out")
    assert licensed.cli("release").code == 1

    server.received.clear()
    assert (licensed.calibrate().code, server.calls()) == (0, 61)
    assert licensed.cli("release").code == 0
    assert (licensed.propose().run().verdict, server.calls()) == ("adopt", 61)


def test_it_lapses_when_a_registered_slice_has_no_labels(gate, server):
    gate.add_labels(labelled(concept=lambda n: CONCEPTS[n % 3]))
    assert gate.calibrate().code == 0
    gate.amend(rules=[RULES[0] | {"each": "concept"}])
    assert_refused(gate, server, "`concept: accounts`")
    assert gate.calibrate().code == 1
    assert gate.add_labels(labelled(concept=lambda n: CONCEPTS[n % 4])).calibrate().code == 0


def test_stored_figures_are_held_to_todays_marks(gate, server):
    server.models["grader"] = judge(8)
    assert gate.calibrate().code == 0
    assert_refused(gate.add_labels(decisions={"gate": 0.8}), server, "`gate` needs 0.8")


def test_a_new_rule_on_bias_calls_for_a_new_calibration(licensed, server):
    licensed.add_labels(rules=[{"metric": "verbosity_bias", "within": 0.05}])
    assert_refused(licensed, server, "rules of the `calibration` section changed")


def test_criteria_that_were_never_merged_license_nobody(gate, server):
    with type(server)() as oracle:
        gate.branch("private")
        with gate.editing(CRITERIA) as criteria:
            criteria["endpoints"]["lab"]["url"] = oracle.url
        gate.register()
        assert gate.calibrate().code == 0
    gate.git("checkout", "-q", "main")
    assert_refused(gate, server, "never measured")
    server.models["grader"] = judge(30)
    assert (gate.calibrate().code, server.calls()) == (1, 60)


def test_a_licence_from_a_branch_counts_once_it_is_merged(gate, server):
    gate.branch("labels")
    with gate.editing(CRITERIA) as criteria:
        criteria["calibration"]["valid_days"] = 60
    gate.register()
    assert gate.calibrate().code == 0
    assert_refused(gate, server, "history does not show")
    gate.merge("labels")
    assert gate.propose().run().verdict == "adopt"


def test_what_is_left_when_a_vendors_judge_stands_aside_must_qualify(model_gate, server):
    """The panel is sound only because its sharp judge outweighs its blind one."""
    server.models["gpt-judge"] = judge()
    server.models["claude-judge"] = lambda ask: grader(ask) if ask.item < FIRST else 6
    gate = model_gate.set_up(server, judges=["gpt-judge", "claude-judge"], rules=RULES).add_labels()
    assert gate.calibrate().code == 0
    assert_refused(gate, server, "for `claude-judge` to gate", model="gpt-new")
    assert gate.propose("new").run().verdict == "adopt"
    gate.amend(rules=[RULES[0] | {"judge": "claude-judge"}])
    assert_refused(gate, server, "for `claude-judge` to gate", model="other")


def test_another_panels_miss_does_not_end_this_ones_licence(gate, server):
    rules = [{"metric": "human_kappa", "min": 0.9}]
    assert gate.add_labels(rules=rules).calibrate().code == 0
    server.models["other"] = lambda ask: 0
    gate.branch("wider")
    with gate.editing(LINEUP) as lineup:
        lineup["judges"]["panel"].append({"name": "other", "use": "lab/other"})
    gate.commit()
    assert gate.calibrate().code == 1
    assert gate.cli("release", "--head", "main").code == 0


def test_a_licence_at_another_pass_line_is_warned_of(gate):
    gate.amend(pass_line=0.8)
    assert "licensed at a pass line of 0.6" in gate.cli("freeze").output


def test_release_has_a_way_forward(gate):
    assert gate.cli("release").code == 1
    gate.allow("unlicensed")
    result = gate.cli("release", out=True)
    assert (result.code, "allow: unlicensed" in result.read("report.md")) == (0, True)
    assert gate.add_labels(decisions={"flag": 0.4}).cli("release").code == 0
