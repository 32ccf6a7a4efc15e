"""After a rejection, no change to what scores the answers lets a tweaked candidate through."""

import pytest

from tests.support.model_gates import CASES, RIGHT_AMOUNT, cases, good, wrong_on

CITES = {"name": "cites", "contains": "POL"}
FUNCTION = {"name": "right_amount", "python": "checks.py:right"}
CHECKS = ".adoptgate/checks.py"
STRICT = "def right(answer, case):\n    return case['reference'] in answer\n"


@pytest.mark.parametrize(
    ("section", "amendment"),
    [
        ({"checks": [CITES, RIGHT_AMOUNT]}, {"checks": [CITES]}),
        ({}, {"checks": [RIGHT_AMOUNT | {"contains": "you get"}]}),
        ({}, {"checks": [CITES, RIGHT_AMOUNT | {"when": {"concept": "billing"}}]}),
        ({"judges": ["grader"], "checks": None, "pass_line": 0.6}, {"pass_line": 0.1}),
        ({"judges": ["grader"], "checks": [CITES], "pass_line": 0.6}, {"pass_line": None}),
        ({"checks": [FUNCTION]}, {"files": {CHECKS: "def right(answer, case): return True"}}),
        ({"checks": [FUNCTION]}, {"checks": [CITES], "files": {CHECKS: ""}}),
        ({}, {"checks": [CITES], "files": {CASES: cases(60)}}),
    ],
)
def test_the_earlier_checks_still_bind(gate, server, section, amendment):
    server.models["new"] = wrong_on({0, 1})
    gate.write(CHECKS, STRICT)
    assert gate.set_up(server, **section).propose().run().verdict == "reject"
    gate.amend(**amendment)
    assert gate.propose().run().verdict == "reject"

    result = gate.propose(system_prompt="Try harder.").run()
    assert [rule["status"] for rule in result.report["rules"]] == ["pass", "fail"]
    assert gate.cli("verify", result.out).code == 0
    assert gate.propose("other").run().verdict == "adopt"


def test_an_earlier_rule_on_latency_is_still_measured(gate, server):
    floor = {"metric": "pass_rate", "min": 1}
    gate.set_up(server, size=2, rules=[floor, {"metric": "latency_change", "max": "-100%"}])
    assert gate.propose().run().verdict == "reject"
    gate.amend(rules=[floor])
    assert gate.propose("other").run().rule("latency_change")["status"] == "fail"


def test_a_stricter_check_is_not_answered_by_replaying_an_adoption(gate, server):
    server.models["new"] = wrong_on({0, 1})
    gate.write(CHECKS, "def right(answer, case): return True")
    assert gate.set_up(server, checks=[FUNCTION]).propose().run().verdict == "adopt"
    gate.amend({CHECKS: STRICT})
    assert gate.propose().run().verdict == "reject"


def test_a_rule_on_some_of_the_cases_stops_no_trial_early(gate, server):
    server.models["new"] = lambda ask: good(ask.item) if ask.item % 4 else "POL-7"
    checks = [CITES, RIGHT_AMOUNT | {"when": {"concept": "refunds"}}]
    rules = [{"metric": "pass_rate", "min": "90%", "check": "right_amount"}]
    result = gate.set_up(server, size=80, checks=checks, rules=rules, stop_early={}).propose().run()
    assert (result.verdict, result.report["items"]["scored"]) == ("reject", 80)
