"""Records today's formats: `python -m tests.stored.record NAME`. Everything in them is simulated.

Run it once for each new format version, and never replace a bundle that a release wrote.
"""

import sys
import tempfile
from pathlib import Path

from tests.support.gates import JudgeGate
from tests.support.labelled_gates import LabelledModel
from tests.support.model_gates import grader, wrong_on
from tests.support.models import ModelServer, crossing, usual_score

RULES = [
    {"metric": "crossing_rate", "max": "5%"},
    {"metric": "correlation", "min": 0.8, "confidence": 0.9},
    {"metric": "rank_correlation", "min": 0.8},
    {"metric": "mean_shift", "within": 0.1, "each": "system"},
    {"metric": "pass_rate_change", "min": "-5%"},
    {"metric": "kappa", "min": 0.8},
    {"metric": "system_rank_correlation", "min": 0.9, "advisory": True},
    {"metric": "largest_system_shift", "max": 0.1},
    {"metric": "cost_change", "max": "1%"},
]


def judge_swaps(root, server):
    """A rejection that stopped early, an amendment, then an adoption."""
    gate, size = JudgeGate(root), 90
    rows = [{"id": f"a{n}", "judge": "judge1", "score": usual_score(n)} for n in range(size)]
    gate.write(".adoptgate/published.csv", [row | {"cost_usd": 0.001} for row in rows])
    section = {"rules": RULES, "retest": 10, "stop_early": {}, "baseline": "published.csv"}
    gate.set_up(server, size=size, panel=["old", "second"], section=section)
    server.models["other"] = lambda ask: 0
    server.models["new"] = crossing(3)
    gate.propose("other", branch="rejected")
    assert gate.run().verdict == "reject"
    gate.amend({"max_missing": "2%"})
    gate.propose("new")
    assert gate.run().verdict == "adopt"
    gate.merge()
    return gate


def model_swaps(root, server):
    """A calibration, then a rejection and an adoption that rest on its licence."""
    gate = LabelledModel(root)
    rules = [{"metric": "regression_rate", "max": "5%"}, {"metric": "score", "min": 0.5}]
    gate.set_up(server, judges=["grader"], rules=rules).add_labels()
    server.models["grader"] = lambda ask: usual_score(ask.item) if ask.item > 99 else grader(ask)
    assert gate.calibrate().code == 0
    server.models["other"] = wrong_on(range(5))
    assert gate.propose("other").run().verdict == "reject"
    gate.git("branch", "rejected")
    assert gate.propose("new").run().verdict == "adopt"
    gate.merge()
    return gate


if __name__ == "__main__":
    for story in (judge_swaps, model_swaps):
        with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
            bundle = Path(__file__).with_name(f"{sys.argv[1]}-{story.__name__}.bundle")
            story(Path(folder, "repo"), server).git("bundle", "create", str(bundle), "--all")
