"""The search behind `fit`: how often its offers hold, its maps, and the hint after a rejection."""

from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression

from adoptgate.kinds.fitting import what_may_help
from adoptgate.pipeline.decide import decide
from adoptgate.stats import score_maps
from bench.fitting import JUDGES, evidence, one_run
from tests.support.project import LINEUP
from tests.support.simulated_judges import Simulated, fit, lineup, propose_the_offer, register


def test_offers_are_adopted_on_fresh_samples_four_times_in_five():
    runs = [
        one_run(JUDGES[name], shape, step, seed)
        for name in ("harsher", "noisier")
        for shape in ((12, 25), (300, 1))
        for step, seed in ((1, 100), (1, 200), (0.01, 300))
    ]
    offers = [*filter(None, runs)]
    assert len(offers) >= 8 and fmean(adopted for adopted, _ in offers) >= 0.8


@pytest.mark.parametrize("name", ["too noisy", "too dear"])
def test_nothing_is_offered_where_there_is_no_saving(name):
    assert not any(one_run(JUDGES[name], (100, 2), 1, seed) for seed in range(4))


@pytest.mark.parametrize(
    "rule", [{"metric": "crossing_rate", "max": 0}, {"metric": "kappa", "min": 0.97}]
)
def test_a_small_sample_with_no_crossing_promises_nothing(project, rule):
    register(project, {"new": Simulated(shift=-0.7, noise=1.1)}, size=100, rules=[rule])
    assert fit(project, "new.yaml").code == 1


def test_an_offer_is_not_released_without_its_own_trial(project):
    register(project, {"new": Simulated(shift=-1, noise=0.5)})
    project.write(LINEUP, fit(project, "new.yaml").read("lineup.yaml"))
    project.commit()
    assert project.cli("release").code == 1


def test_the_judges_that_are_left_make_up_for_one_that_is_dropped(project):
    others = {"even": Simulated(noise=0.5, cost=1), "kind": Simulated(shift=1.5, noise=0.5, cost=1)}
    register(project, others, panel=("dear", *others))
    project.write("two.yaml", lineup("dear", "even"))
    assert propose_the_offer(project, fit(project, "two.yaml")).verdict == "adopt"


@pytest.mark.parametrize(
    ("judge", "hint"),
    [
        (Simulated(shift=-2), "rescale"),
        (Simulated(noise=1), "escalate"),
        (Simulated(noise=5), None),
        (Simulated(cost=0.9), None),
        (Simulated(), None),
    ],
)
def test_a_rejection_says_what_may_help(judge, hint):
    trial = evidence(judge, (200, 2), 1, seed=1)
    assert what_may_help(trial, decide(trial)) == hint


def test_the_mean_map_is_isotonic_regression():
    random = np.random.default_rng(0)
    own = random.integers(0, 11, 60).astype(float)
    target = (own / 2 + random.normal(3, 3, 60)).clip(0, 10)
    scores, counted = np.array(score_maps.by_mean(own, target, None, 2)).T
    assert counted == pytest.approx(
        IsotonicRegression().fit(own, target).predict(scores), abs=0.006
    )


SCORES = st.one_of(st.integers(0, 10).map(float), st.floats(0, 10))


@given(st.lists(st.tuples(SCORES, SCORES), min_size=1, max_size=60), st.floats(0, 10))
def test_every_map_is_a_valid_rescale(pairs, line):
    own, target = np.array(pairs).T
    for method in (score_maps.by_mean, score_maps.by_rank, score_maps.by_line):
        points = np.array(method(own, target, line, 2)).reshape(-1, 2)
        assert len(points) != 1 and ((points >= 0) & (points <= 10)).all()
        assert (np.diff(points[:, 0]) > 0).all() and (np.diff(points[:, 1]) >= 0).all()
