"""How many calls a rejection takes with `stop_early`, and what the ramp costs an adoption.

    ADOPTGATE_TEST_DATA=... python -m bench.early_rejection [DRAWS]

Each draw is 960 items of WildBench (Lin et al., arXiv:2406.04770), with GPT-4 Turbo's scores as
the baseline. A loopback server plays back GPT-4o's scores after a simulated delay, and counts
every request that reaches it.
"""

import csv
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.gates import JudgeGate
from tests.support.models import ModelServer
from tests.support.project import CRITERIA, LINEUP, real_data

OLD, NEW = "gpt-4-turbo-2024-04-09", "gpt-4o-2024-05-13"
SIZE, CONCURRENCY, TARGET = 960, 64, 192
MEDIAN_SECONDS = 0.2
RULES = [
    {"metric": "correlation", "min": 0.9},
    {"metric": "mean_shift", "within": 0.03},
    {"metric": "system_rank_correlation", "min": 0.95},
    {"metric": "largest_system_shift", "max": 0.05},
    {"metric": "crossing_rate", "max": "5%"},
]


def read_pairs():
    """(system, old score, new score) for each item that both judges scored."""
    with (real_data("wildbench") / "scores.csv").open(newline="") as file:
        scores = {(row["id"], row["judge"]): row["score"] for row in csv.DictReader(file)}
    return [
        (item.partition(":")[2], int(scores[item, OLD]), int(scores[item, NEW]))
        for item in sorted({item for item, _ in scores})
        if scores.get((item, OLD)) and scores.get((item, NEW))
    ]


def set_up(gate, server, pairs, stop_early):
    items = [
        {
            "id": f"a{n}",
            "input": f"question {n}",
            "output": f"answer {n}: {pair}",
            "system": pair[0],
        }
        for n, pair in enumerate(pairs)
    ]
    baseline = [{"id": f"a{n}", "judge": "judge0", "score": p[1]} for n, p in enumerate(pairs)]
    gate.write(".adoptgate/answers.jsonl", items)
    gate.write(".adoptgate/published.csv", baseline)
    section = {
        "sample": {"path": "answers.jsonl"},
        "baseline": {"path": "published.csv"},
        "pass_line": 0.55,
        "rules": RULES,
    }
    criteria = {
        "version": 1,
        "budget_usd": 100,
        "endpoints": {"lab": {"api": "openai-chat", "url": server.url, "concurrency": CONCURRENCY}},
        "prices": {f"lab/{model}": {"input": 1, "output": 2} for model in ("old", "new")},
        "judge_swap": section | ({"stop_early": {"risk": 0.001}} if stop_early else {}),
    }
    gate.write(CRITERIA, criteria)
    rubric = {"kind": "graded", "scale": [1, 10], "instructions": "Rate the answer."}
    judges = {"rubric": rubric, "panel": [{"name": "judge0", "use": "lab/old"}]}
    gate.write(LINEUP, {"version": 1, "judges": judges})
    gate.git("config", "user.name", "Benchmark")
    gate.git("config", "user.email", "bench@example.invalid")
    gate.register()
    gate.propose()


def trial(pairs, *, stop_early=True):
    """The report, the requests that the server saw, and the seconds from the first to the last."""
    answered = []

    def candidate(ask):
        answered.append(time.monotonic())
        time.sleep(MEDIAN_SECONDS * random.Random(ask.item).lognormvariate(0, 0.4))
        answered.append(time.monotonic())
        return pairs[ask.item][2]

    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        server.models["new"] = candidate
        gate, out = JudgeGate(Path(folder) / "repo"), Path(folder) / "out"
        set_up(gate, server, pairs, stop_early)
        output, _ = gate.spawn("run", "--base", "main", "--out", out).communicate()
        assert answered, output
        report = json.loads((out / "report.json").read_text())
        return report, server.calls(), max(answered) - min(answered)


def main(draws="21"):
    everything = read_pairs()
    samples = [random.Random(seed).sample(everything, SIZE) for seed in range(int(draws))]
    reports, calls, _ = zip(*map(trial, samples), strict=True)
    rejected = sum(report["verdict"] == "reject" for report in reports)
    needed = median(report["items"]["scored"] for report in reports)
    print(f"{rejected} of {len(samples)} draws rejected, at concurrency {CONCURRENCY}")
    print(f"items needed: median {needed:g}")
    print(
        f"calls, with those in flight: median {median(calls):g}, from {min(calls)} to {max(calls)} "
        f"(target {TARGET}; both judges on the whole sample take {2 * SIZE:,})"
    )

    faithful = [(system, old, old) for system, old, _ in samples[0]]
    for stop_early in (False, True):
        runs = [trial(faithful, stop_early=stop_early) for _ in range(3)]
        (report, made, _), seconds = runs[0], median(run[2] for run in runs)
        print(
            f"a candidate that agrees, {'with' if stop_early else 'without'} stop_early: "
            f"{report['verdict']} after {made} calls in {seconds:.1f} s"
        )
    return 0 if rejected == len(samples) and median(calls) <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
