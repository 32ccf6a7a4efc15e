"""The interval for what earlier judges would have given a batch, on simulated judges."""

import numpy as np
import pytest

from adoptgate.stats.linking import Pairs, linked_mean

TAIL = 0.025


def judge(curve=1.0, noise=0.05, steps=10):
    def scores(quality, random):
        seen = np.clip(quality**curve + random.normal(0, noise, len(quality)), 0, 1)
        return np.rint(seen * steps) / steps

    return scores


def answers(size, centre, per_task, random):
    """Qualities from 0 to 1, which a task's answers mostly share."""
    tasks = np.arange(size) // per_task
    latent = 0.9 * random.normal(size=size)[tasks] + 0.45 * random.normal(size=size)
    return 1 / (1 + np.exp(-(centre + latent))), tasks


# The judges from newest to oldest, the sizes of a swap and of a batch, how far the batch's quality
# has moved, and the answers to a task.
WORLDS = {
    "curved": ([judge(), judge(2)], 200, 300, 0.8, 1),
    "small swap, large batch": ([judge(), judge(2)], 60, 5000, -0.5, 1),
    "noisy new judge": ([judge(noise=0.15), judge(noise=0)], 1000, 5000, 0.8, 1),
    "noisy old judge": ([judge(noise=0), judge(noise=0.15)], 1000, 5000, 0.8, 1),
    "pass or fail": ([judge(1, 0.1, 1), judge(1.3, 0.1, 1)], 300, 2000, 0.5, 1),
    "few tasks": ([judge(), judge(2)], 400, 400, 0, 20),
    "continuous": ([judge(steps=1000), judge(0.5, steps=1000)], 200, 2000, -0.8, 1),
    "three swaps": ([judge(), judge(2, steps=4), judge(0.7), judge(1.5)], 200, 1000, 0.6, 1),
}


def simulate(world, runs):
    """The share of intervals that cover the truth, their mean width, and the estimate's bias."""
    judges, swap_size, batch_size, moved, per_task = WORLDS[world]
    random = np.random.default_rng(1)
    truth = judges[-1](answers(400_000, moved, 1, random)[0], random).mean()
    found = []
    for _ in range(runs):
        quality, tasks = answers(swap_size, 0, per_task, random)
        graded = [one(quality, random) for one in judges]  # a gate's swaps share their sample
        chain = [Pairs(*graded[n : n + 2], tasks) for n in range(len(judges) - 1)]
        quality, tasks = answers(batch_size, moved, per_task, random)
        mean, (low, high) = linked_mean(judges[0](quality, random), tasks, chain, TAIL)
        found.append([low <= truth <= high, high - low, mean - truth])
    return np.mean(found, axis=0)


@pytest.mark.parametrize("world", WORLDS)
def test_the_interval_covers_what_the_old_judges_would_give(world):
    covered, width, bias = simulate(world, 30)
    assert covered >= 0.9
    assert width < 0.3
    assert abs(bias) < 0.04


def test_a_level_that_the_swap_never_saw_leaves_the_interval_open():
    high = np.tile([0.8, 0.9, 1.0], 200)
    chain, tasks = [Pairs(high, high, np.arange(600))], np.arange(600)
    seen = np.diff(linked_mean(high, tasks, chain, TAIL)[1])
    unseen = np.diff(linked_mean(high - 0.7, tasks, chain, TAIL)[1])
    assert seen < 0.05 < 0.5 < unseen


def test_a_swap_on_one_task_shows_nothing():
    scores = np.tile([0.2, 0.8], 50)
    chain = [Pairs(scores, scores, np.zeros(100, dtype=int))]
    assert linked_mean(scores, np.arange(100), chain, TAIL) == (pytest.approx(0.5), (0, 1))


@pytest.mark.parametrize("mix", [(0, 1, 1, 1), (2, 1, 1, 1), (1, 2, 1, 1)])
def test_the_interval_covers_a_new_mix_of_answers_under_escalation(mix):
    def graded(size, mix):
        old = random.choice(4, size, p=np.divide(mix, sum(mix)))
        cheap = (old - 0.6 + random.normal(0, 0.45, size)).round().clip(0, 3)
        return np.select([cheap == 0, cheap == 3], [0.45, 3], old) / 3, old / 3

    random, tasks, covered = np.random.default_rng(1), np.arange(2000), 0
    for _ in range(20):
        chain, (new, old) = [Pairs(*graded(2000, (1, 1, 1, 1)), tasks)], graded(2000, mix)
        low, high = linked_mean(new, tasks, chain, TAIL)[1]
        covered += low <= old.mean() <= high
    assert covered >= 17
