"""A baseline's rows stay with the judge that was in service when they were first frozen."""

import pytest

from tests.files.typed import LOCK, scores
from tests.support.project import CRITERIA, LINEUP

BASELINE = ".adoptgate/published.csv"
NAMED = "  baseline: {path: published.csv}\n"
GIVEN = [n % 10 for n in range(100)]


def tied(gate, name="first"):
    return gate.freeze()["baseline_judges"][name].get("identity")


@pytest.fixture
def published(typed):
    typed.write(BASELINE, scores("first", GIVEN))
    typed.replace(CRITERIA, "  pass_line", NAMED + "  pass_line")
    return typed


@pytest.fixture
def first_judge(published):
    """The identity of a judge that has since been swapped out."""
    identity = tied(published)
    assert identity
    published.commit()
    published.replace(LINEUP, "lab/big", "lab/small")
    published.commit()
    return identity


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("first", GIVEN),
        ("first", GIVEN[:3]),
        ("first", [*GIVEN, *GIVEN]),
        ("first", [7, *GIVEN[1:]]),
        ("renamed", GIVEN),
        ("renamed", [f"{value}.0" for value in GIVEN[:50]]),
    ],
    ids=["unchanged", "trimmed", "extended", "corrected", "renamed", "renamed and trimmed"],
)
def test_old_rows_stay_with_the_old_judge(published, first_judge, name, values):
    (published.root / LOCK).unlink()
    published.commit()
    published.write(BASELINE, scores(name, values))
    published.replace(LINEUP, "name: first", f"name: {name}")
    assert tied(published, name) == first_judge


def test_a_spell_with_no_baseline_does_not_make_its_rows_new(published, first_judge):
    published.replace(CRITERIA, NAMED, "")
    published.register()
    published.replace(CRITERIA, "  pass_line", NAMED + "  pass_line")
    assert tied(published) == first_judge


def test_run_refuses_a_lock_that_moves_a_tie(published, first_judge):
    published.write(BASELINE, scores("first", GIVEN[::-1]))
    later_judge = tied(published)
    assert later_judge not in (first_judge, None)
    published.write(BASELINE, scores("first", GIVEN))
    published.replace(CRITERIA, NAMED, "")
    published.register()
    published.branch()
    published.replace(CRITERIA, "  pass_line", NAMED + "  pass_line")
    published.freeze()
    published.replace(LOCK, first_judge, later_judge)
    published.commit()
    assert "tied to another judge" in published.run().report["reason"]


def test_rows_that_git_never_held_stay_with_their_name(published):
    published.write(".gitignore", "published.csv\n")
    identity = tied(published)
    published.commit()
    published.replace(LINEUP, "lab/big", "lab/small")
    published.write(BASELINE, scores("first", GIVEN[:50]))
    assert tied(published) == identity


def test_rows_frozen_for_nobody_never_pass_to_a_later_judge(published):
    published.write(BASELINE, scores("later", GIVEN))
    published.register()
    published.replace(LINEUP, "first, use: lab/big", "later, use: lab/small")
    assert tied(published, "later") is None


def test_a_misspelt_name_can_be_put_right_before_it_is_committed(published):
    published.write(BASELINE, scores("frist", GIVEN))
    assert tied(published, "frist") is None
    published.write(BASELINE, scores("first", GIVEN))
    assert tied(published)
