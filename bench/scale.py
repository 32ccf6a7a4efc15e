"""A judge swap between simulated recorded scores, at three sizes."""

import random

from bench import timing, workload
from bench.timing import against
from tests.judge_swap import recorded
from tests.support.project import LINEUP, Project

RULES = [
    *workload.RULES,
    {"metric": "rank_correlation", "min": 0.9},
    {"metric": "kappa", "min": 0.8},
    {"metric": "cost_change", "max": "-30%"},
]


def scores(size):
    """A cheaper judge that differs on a third of the items, by one point."""
    dice = random.Random(size)
    before = [dice.randint(1, 9) for _ in range(size)]
    after = [score + dice.choice((-1, 0, 0, 0, 0, 1)) for score in before]
    costs = [[round(usd * dice.uniform(1, 2), 6) for _ in range(size)] for usd in (0.002, 0.001)]
    return recorded.rows("old", before, costs[0]) + recorded.rows("new", after, costs[1])


def proposed(size):
    gate = Project(timing.scratch() / "repo")
    columns = {
        "system": [f"s{n % workload.SYSTEMS}" for n in range(size)],
        "task": [f"t{n // workload.SYSTEMS}" for n in range(size)],
    }
    recorded.register(gate, size, scores(size), RULES, columns=columns)
    gate.branch()
    gate.write(LINEUP, recorded.lineup("v2", "new"))
    gate.commit()
    return gate


def median_run(size, runs):
    gate, timings = proposed(size), []
    for _ in range(runs):
        timings.append(timing.gate_run(gate))
        gate.git("branch", "-D", "adoptgate-ledger")  # or the next run would be a replay
    return timing.middle(timings)


def main():
    small, usual, large = median_run(10_000, 3), median_run(100_000, 3), median_run(1_000_000, 1)
    step = large.seconds / usual.seconds
    within = usual.seconds <= 10 and usual.megabytes <= 500
    rows = [
        ["10,000", small, "", "", ""],
        [
            "100,000",
            usual,
            f"{usual.seconds / small.seconds:.1f}",
            *against("10 s, 500 MB", within),
        ],
        ["1,000,000", large, f"{step:.1f}", *against("about 10 times: up to 12", step <= 12)],
    ]
    timing.show("Recorded scores", ["Items", "adoptgate", "Times the row above"], rows)


if __name__ == "__main__":
    main()
