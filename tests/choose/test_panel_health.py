"""Panel health and its two metrics, in the report of a judge swap. The scores are simulated."""

import numpy as np
import pandas as pd
import pingouin
import pytest
from scipy import stats

from tests.support.project import CRITERIA, LINEUP

SIZE = 120
TRUTH = np.random.RandomState(0).uniform(2, 8, SIZE)
LENGTHS = np.random.RandomState(1).randint(20, 400, SIZE)
ANY = {"metric": "mean_shift", "within": 1}


def noisy(seed, signal=TRUTH):
    return (signal + np.random.RandomState(seed + 10).normal(0, 0.7, SIZE)).clip(0, 10).round(2)


def seat(project, label, judges):
    rows = [
        {"id": f"a{n}", "judge": name, "score": "" if np.isnan(score) else score}
        for name, scores in judges.items()
        for n, score in enumerate(scores)
    ]
    project.write(f".adoptgate/{label}.csv", rows)
    panel = [{"name": name, "recorded": f"{label}.csv"} for name in judges]
    rubric = {"kind": "graded", "scale": [0, 10]}
    project.write(
        LINEUP, {"version": 1, "judges": {"label": label, "rubric": rubric, "panel": panel}}
    )


def swap(project, judges, rule=ANY, **section):
    sample = [
        {"id": f"a{n}", "task": f"t{n // 3}", "system": f"s{n % 3}", "output": "x" * length}
        for n, length in enumerate(LENGTHS.tolist())
    ]
    project.write(".adoptgate/answers.jsonl", sample)
    section |= {"sample": {"path": "answers.jsonl"}, "rules": [rule]}
    project.write(CRITERIA, {"version": 1, "judge_swap": section})
    seat(project, "v1", {"old": noisy(99)})
    project.register()
    project.branch()
    seat(project, "v2", judges)
    project.commit()
    return project.run()


def rows_of(result, title):
    table = next(table for table in result.report["tables"] if table["title"] == title)
    assert table["folded"]
    return {row[0]: row[1:] for row in table["rows"]}


def about_the_panel(result):
    return [warning for warning in result.report["warnings"] if "candidate panel" in warning]


def alpha(*scores):
    return pingouin.cronbach_alpha(pd.DataFrame(np.array(scores).T))[0]


def test_a_sound_panel_gets_folded_tables_and_no_warning(project):
    a, b, c = noisy(1), noisy(2), noisy(3)
    result = swap(project, {"a": a, "b": b, "c": c}, {"metric": "panel_reliability", "min": 0.9})
    assert result.verdict == "adopt" and not about_the_panel(result)
    assert result.rule("panel_reliability")["value"] == pytest.approx(alpha(a, b, c))
    rows = rows_of(result, "Health of the candidate panel")
    agreement = (stats.spearmanr(a, b)[0] + stats.spearmanr(a, c)[0]) / 2
    assert (rows["a"][0], rows["a"][2]) == (f"{agreement:.3f}", f"{alpha(b, c):.3f}")
    assert [*rows.values()][-1][1] == f"{alpha(a, b, c):.3f}"
    bias = rows_of(result, "Length bias")["b (candidate)"]
    assert bias == [f"{stats.pearsonr(b, LENGTHS)[0]:+.3f}"]
    assert project.cli("verify", result.out).code == 0


def test_a_random_judge_is_named_and_costs_the_panel_its_reliability(project):
    judges = {"a": noisy(1), "b": noisy(2), "dice": np.random.RandomState(5).uniform(0, 10, SIZE)}
    result = swap(project, judges, {"metric": "panel_reliability", "min": 0.8})
    assert result.verdict == "reject"
    [warning] = about_the_panel(result)
    assert "`dice`" in warning and "`a`" not in warning


def test_a_panel_from_one_vendor_is_warned_about(project):
    [warning] = about_the_panel(swap(project, {"gpt-4o": noisy(1), "o3-mini": noisy(2)}))
    assert "one vendor, `openai`" in warning


def test_a_candidate_that_rewards_length_is_warned_about(project):
    [warning] = about_the_panel(swap(project, {"wordy": noisy(1, TRUTH / 2 + LENGTHS / 80)}))
    assert "favours long answers" in warning


def test_one_judge_never_meets_a_rule_on_reliability(project):
    result = swap(project, {"alone": noisy(1)}, {"metric": "panel_reliability", "min": 0})
    assert result.verdict == "invalid" and "needs two judges" in result.report["reason"]


def ten_tasks_separate():
    """Of 40. A span of exactly 0.15 counts."""
    return np.array([[5.5, 6, 7]] * 10 + [[5.6, 6, 7]] * 30).ravel()


def test_the_discriminating_share_counts_tasks(project):
    rule = {"metric": "discriminating_share", "min": "25%"}
    result = swap(project, {"new": ten_tasks_separate()}, rule)
    found = result.rule("discriminating_share")
    assert (result.verdict, found["value"]) == ("adopt", 0.25)
    assert found["interval"] == pytest.approx(list(stats.binomtest(10, 40).proportion_ci()))


def test_unscored_tasks_do_not_lift_the_discriminating_share(project):
    scores = ten_tasks_separate()
    scores[-30:] = np.nan  # 10 of the 30 tasks that are left
    rule = {"metric": "discriminating_share", "min": "30%"}
    result = swap(project, {"new": scores}, rule, max_missing="50%")
    assert result.rule("discriminating_share")["value"] == pytest.approx(1 / 3)
    assert result.verdict == "incomplete"
