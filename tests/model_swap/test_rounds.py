"""Noisy models, all simulated: a miss by chance gets more rounds, and a real one is rejected."""

import json
import zlib
from collections import Counter

import numpy as np
import pytest

from tests.support import noise
from tests.support.model_gates import good, table, wrong_on
from tests.support.models import no_such_model

RULES = [
    {"metric": "pass_rate", "min": "90%"},
    {"metric": "pass_rate_change", "min": "-2.5%"},
    {"metric": "regression_rate", "max": "3%"},
]


def noisy(chances):
    """Its draws depend on the prompt and on how often that was asked, and not on timing."""
    asked = Counter()

    def answer(ask):
        asked[ask.prompt] += 1
        seed = zlib.crc32(f"{ask.model} {ask.prompt} {asked[ask.prompt]}".encode())
        return good(ask.item) if np.random.default_rng(seed).random() < chances[ask.item] else "No."

    return answer


def in_turn(*rounds):
    """A model that is wrong on these cases in each round, and then as in the last."""
    asked = Counter()

    def answer(ask):
        asked[ask.item] += 1
        return wrong_on(rounds[min(asked[ask.item], len(rounds)) - 1])(ask)

    return answer


def outcome(result):
    return result.verdict, result.report["rounds"]


@pytest.mark.parametrize(
    ("candidate", "rejected", "most_rounds"),
    [("equal", (0, 0.05), 2), ("5% broken", (0.95, 1), 3.5), ("8% worse", (0.9, 1), 4.5)],
)
def test_the_yardstick(candidate, rejected, most_rounds):
    population = noise.YARDSTICK
    share, rounds = noise.rates(population.chances, population.candidates()[candidate], 80)
    assert rejected[0] <= share <= rejected[1]
    assert rounds <= most_rounds


def test_forty_harmless_edits_in_a_row(gate, server):
    server.models["old"] = noisy(noise.YARDSTICK.chances)
    gate.set_up(server, size=60, rules=RULES)
    verdicts = Counter()
    for edit in range(40):
        result = gate.propose("old", system_prompt=f"Edit {edit}.").run()
        verdicts[result.verdict] += 1
        if result.verdict == "adopt":
            gate.merge()
    assert verdicts["adopt"] >= 38
    assert gate.cli("release").code == 0


def test_twenty_tries_of_a_worse_candidate(gate, server):
    chances = noise.YARDSTICK.chances
    server.models.update(old=noisy(chances), new=noisy(chances * 0.92))
    gate.set_up(server, size=60, rules=RULES)
    verdicts = Counter(gate.propose(system_prompt=f"Try {n}.").run().verdict for n in range(20))
    assert verdicts["reject"] >= 19


def test_a_miss_by_chance_gets_another_round_and_verify_follows(gate, server):
    server.models.update(old=in_turn((), {0, 1}), new=in_turn({0, 1}, ()))
    result = gate.set_up(server).propose().run()
    assert (outcome(result), server.calls()) == (("adopt", 2), 80)
    assert table(result, "Flaky cases") == [[case, "1 of 2", "1 of 2"] for case in ("c0", "c1")]
    assert gate.cli("verify", result.out).code == 0
    assert (outcome(gate.run()), server.calls()) == (("adopt", 2), 80)

    kept = [m for m in result.measurements if not m.get("repeat")]
    (result.out / "measurements.jsonl").write_text("".join(json.dumps(m) + "\n" for m in kept))
    assert gate.cli("verify", result.out).code == 1


@pytest.mark.parametrize(("broken", "rounds"), [(0, 1), (1, 3), (2, 2), (12, 1)])
def test_a_deterministic_model_pays_for_little_confirmation(gate, server, broken, rounds):
    server.models["new"] = wrong_on(range(broken))
    result = gate.set_up(server, rules=[{"metric": "regression_rate", "max": 0}]).propose().run()
    assert outcome(result) == ("reject" if broken else "adopt", rounds)


def test_gains_do_not_hide_steady_losses(gate, server):
    server.models.update(old=wrong_on(range(10, 16)), new=wrong_on({0, 1}))
    assert outcome(gate.set_up(server).propose().run()) == ("reject", 2)


def test_a_floor_that_both_sides_steadily_miss_takes_two_rounds(gate, server):
    server.models.update(old=wrong_on(range(4)), new=wrong_on(range(4)))
    assert outcome(gate.set_up(server, rules=RULES).propose().run()) == ("reject", 2)


@pytest.mark.parametrize(
    ("first", "rounds"), [(in_turn({0, 1}), 1), (in_turn({0, 1, 2, 3}, {0, 1, 2}), 2)]
)
def test_after_a_noisy_rejection_one_clean_round_does_not_adopt(gate, server, first, rounds):
    server.models["new"] = first
    assert gate.set_up(server).propose().run().verdict == "reject"
    assert outcome(gate.propose("other").run()) == ("adopt", rounds)


def test_the_round_that_got_the_incumbent_adopted_does_not_flatter_it(gate, server):
    """`new` was lucky once. `other` is as good as it usually is."""
    server.models.update(new=in_turn((), {0, 1}), other=wrong_on({0, 1}))
    assert outcome(gate.set_up(server).propose().run()) == ("adopt", 1)
    gate.merge()
    result = gate.propose("other").run()
    assert (outcome(result), result.rule("regression_rate")["value"]) == (("adopt", 2), 0)
    assert gate.cli("verify", result.out).code == 0


def test_a_retired_incumbent_gives_its_stored_rounds(gate, server):
    server.models["other"] = wrong_on({0, 1})
    gate.set_up(server).propose().run()
    server.models["old"] = no_such_model
    result = gate.propose("other").run()
    assert (outcome(result), gate.cli("verify", result.out).code) == (("reject", 2), 0)


def test_a_budget_that_ends_between_rounds_decides_nothing(gate, server):
    server.models["new"] = wrong_on({0, 1})
    gate.set_up(server)
    with gate.editing(".adoptgate/criteria.yaml") as criteria:
        criteria["budget_usd"] = 0.008
    gate.register()
    assert gate.propose().run().reason == ("incomplete", "budget_ran_out")
    gate.git("checkout", "-q", "main")
    with gate.editing(".adoptgate/criteria.yaml") as criteria:
        criteria["budget_usd"] = 1
    gate.register()
    assert (outcome(gate.propose().run()), server.calls()) == (("reject", 2), 80)


@pytest.mark.parametrize(("worse", "verdict"), [(1, "adopt"), (0.3, "reject")])
def test_stop_early_spares_an_equal_but_noisy_candidate(gate, server, worse, verdict):
    chances = noise.Population(300, 150).chances
    server.models.update(old=noisy(chances), new=noisy(chances * worse))
    result = gate.set_up(server, size=300, stop_early={}).propose().run()
    assert (result.verdict, server.calls() < 300) == (verdict, verdict == "reject")
    assert gate.cli("verify", result.out).code == 0


def test_only_rejections_use_attempts_and_a_model_swap_has_no_limit(gate, server):
    server.models["new"] = wrong_on(range(12))
    gate.set_up(server)
    assert {gate.propose(system_prompt=f"{n}").run().reason[1] for n in range(6)} == {"rule_missed"}
    gate.amend(max_attempts=7)
    assert {gate.propose("other", system_prompt=f"{n}").run().verdict for n in range(3)} == {
        "adopt"
    }
    assert gate.propose(system_prompt="7").run().reason == ("reject", "rule_missed")
    assert gate.propose("other").run().reason == ("reject", "no_attempts_left")


def forecast(gate, *options):
    result = gate.cli("plan", "--base", "main", *options, out=True)
    assert result.code == 0, result.output
    return result.report["forecasts"][0]


def test_plan_gives_a_chance_only_from_measured_noise(gate, server):
    server.models["old"] = noisy(noise.YARDSTICK.chances)
    gate.set_up(server, size=60, rules=RULES)
    ahead = forecast(gate)
    assert (ahead["chance"], ahead["smallest_harm"]) == (None, None)
    assert {rule["chance"] for rule in ahead["rules"]} == {None}

    ahead = forecast(gate, "--pilot", 60)
    assert (server.calls(), 0.85 < ahead["chance"] <= 1) == (120, True)
    assert 2 <= ahead["smallest_harm"] * 60 <= 4
    assert forecast(gate)["chance"] is None

    server.models["new"] = noisy(noise.YARDSTICK.candidates()["5% broken"])
    assert gate.propose().run().report["rounds"] > 1
    gate.git("checkout", "-q", "main")
    assert forecast(gate)["chance"] > 0.85


def test_plan_knows_that_one_draw_of_a_noisy_model_often_fails(gate, server):
    """With 30 coin flips, 7.5 regressions are expected, and the rules allow one."""
    server.models["old"] = noisy(noise.Population(60, 30).chances)
    gate.set_up(server, size=60, rules=RULES[1:], repeats=1)
    assert forecast(gate, "--pilot", 40)["chance"] < 0.15
    assert server.calls() == 80


def test_a_large_and_flaky_sample_does_not_make_noise_look_real():
    chances = noise.Population(600, 300).chances
    assert noise.rates(chances, chances, 25)[0] <= 0.08


def test_the_report_sets_a_real_regression_apart_from_flaky_cases(gate, server):
    server.models["new"] = in_turn({0, 1, 2, 3, 4, 9}, {0, 1, 2, 3, 4})
    result = gate.set_up(server, quote=True).propose().run()
    passed = {row[0]: row[-1] for row in table(result, "Regressions")}
    assert (passed["c0"], passed["c9"]) == ("2 of 2 → 0 of 2", "2 of 2 → 1 of 2")
    assert "5 cases regressed" in result.read("report.md")
    assert "question 9" not in result.read("report.md")


def test_the_report_gives_each_sides_agreement_with_itself(gate, server):
    server.models.update(old=in_turn((), {0, 1}), new=in_turn({0, 1, 2}, ()))
    summary = " ".join(gate.set_up(server, repeats=2).propose().run().report["summary"])
    assert "the incumbent on 90% and the candidate on 85% of cases" in summary
