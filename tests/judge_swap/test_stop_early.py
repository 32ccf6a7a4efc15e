"""Early rejection, from the first call to `verify` and a retry."""

import random
import time

import pytest

from tests.judge_swap.recorded import rows, statuses, swap
from tests.support.gates import JudgeGate
from tests.support.models import ModelServer, crossing, usual_score

SIZE = 240
RULES = [{"metric": "mean_shift", "within": 0.1}, {"metric": "crossing_rate", "max": "5%"}]


def propose(gate, server, judge, concurrency=64, **section):
    gate.write(".adoptgate/published.csv", rows("judge0", [*map(usual_score, range(SIZE))]))
    section = {"baseline": {"path": "published.csv"}, "stop_early": {}, "rules": RULES} | section
    endpoint = {"api": "openai-chat", "url": server.url, "concurrency": concurrency}
    gate.set_up(server, size=SIZE, section=section, endpoints={"lab": endpoint})
    server.models["new"] = judge
    gate.propose()


def test_a_clear_miss_is_rejected_early_and_reported_as_partial(gate, server):
    propose(gate, server, crossing(80), retest=20)

    result = gate.run()

    assert (result.verdict, result.code) == ("reject", 1)
    assert statuses(result) == ["undecided", "fail"]
    after = result.report["items"]["scored"]
    assert after <= server.calls() == result.report["spend"]["calls"] < SIZE / 2
    assert result.report["items"]["total"] == SIZE
    assert [rule["estimated_from"] for rule in result.report["rules"]] == [after, after]
    assert server.calls("old") == 0
    for text in (result.read("report.md"), " ".join(result.output.split())):
        assert f"after {after} of {SIZE} items" in text
        assert f"estimate from the first {after}" in text
    assert gate.cli("verify", result.out).code == 0
    assert gate.cli("verify", result.report["trial"][:7]).code == 0

    paid, again = server.calls(), gate.run()
    assert (again.report["rules"], server.calls()) == (result.report["rules"], paid)


def test_timing_moves_neither_the_stop_nor_a_figure(tmp_path):
    def crossings_come_first(ask):
        time.sleep(0 if ask.item < 60 else 0.05 * random.Random(ask.item).random())
        return crossing(60)(ask)

    reports = []
    for concurrency, judge in ((1, crossing(60)), (64, crossings_come_first)):
        with ModelServer() as server:
            gate = JudgeGate(tmp_path / str(concurrency))
            propose(gate, server, judge, concurrency)
            reports.append(gate.run().report)

    assert reports[0]["items"]["scored"] < SIZE
    for key in ("verdict", "items", "rules"):
        assert reports[0][key] == reports[1][key]


def test_an_adoption_takes_the_whole_sample(gate, server):
    propose(gate, server, crossing(SIZE // 20))

    result = gate.run()

    assert (result.verdict, server.calls()) == ("adopt", SIZE)
    assert result.rule("crossing_rate")["estimated_from"] is None


@pytest.mark.parametrize(
    ("last", "verdict"),
    [([5] * 12, "adopt"), ([5] * 13, "reject"), ([None] * 13, "incomplete")],
)
def test_with_nothing_to_call_the_last_rows_count_too(project, last, verdict):
    """5% of 240 is 12."""
    after = [7] * (SIZE - len(last)) + last

    result = swap(project, [7] * SIZE, after, RULES, stop_early={})

    assert result.verdict == verdict
    assert result.report["items"]["scored"] == SIZE - last.count(None)
    assert project.cli("verify", result.out).code == 0


def test_unreadable_replies_are_no_evidence_against_a_candidate(gate, server):
    propose(gate, server, lambda ask: usual_score(ask.item) if ask.item % 4 else "Hmm.")

    assert gate.run().verdict == "incomplete"


def test_a_rule_with_each_stops_the_trial_too(gate, server):
    propose(gate, server, crossing(80), rules=[RULES[1] | {"each": "system"}])

    result = gate.run()

    assert (result.verdict, statuses(result)) == ("reject", ["fail"])
    assert server.calls() < SIZE / 2
    assert gate.cli("verify", result.out).code == 0


def retry(gate, stopped, **section):
    entry = {"allow": "retry", "trial": stopped.report["trial"][:7], "reason": "A second look."}
    gate.amend(section, exceptions=[entry])
    gate.propose()
    return gate.run()


def test_a_retry_goes_on_from_the_stop_under_the_amended_rules(gate, server):
    propose(gate, server, crossing(80))

    result = retry(gate, gate.run(), rules=[RULES[1] | {"max": "40%"}])

    assert (result.verdict, server.calls()) == ("adopt", SIZE)
    assert gate.cli("verify", result.out).code == 0


def test_a_retry_under_the_same_rules_takes_the_whole_sample(gate, server):
    propose(gate, server, crossing(80))

    result = retry(gate, gate.run())

    assert (result.verdict, server.calls()) == ("reject", SIZE)
    assert result.rule("crossing_rate")["value"] == 80 / SIZE


def test_looser_rules_alone_do_not_lift_an_early_rejection(gate, server):
    propose(gate, server, crossing(80))
    gate.run()
    paid = server.calls()

    gate.amend({"rules": [RULES[1] | {"max": "40%"}], "stop_early": None})
    gate.propose()

    assert (gate.run().verdict, server.calls()) == ("reject", paid)
