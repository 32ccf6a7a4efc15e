"""How many calls a rejection takes with `stop_early`, and what the ramp costs an adoption.

Each draw is 960 items of WildBench (Lin et al., arXiv:2406.04770), with GPT-4 Turbo's scores as
the baseline. The server plays back GPT-4o's scores after a simulated delay, and counts every
request that reaches it. ADOPTGATE_TEST_DATA names the folder that holds the data.
"""

import csv
import random
from statistics import median

import pytest

from bench import timing, workload
from bench.server import QuickServer
from tests.support.project import real_data

OLD, NEW = "gpt-4-turbo-2024-04-09", "gpt-4o-2024-05-13"
DRAWS, SIZE, TARGET = 21, 960, 192
MEDIAN_SECONDS = 0.2


def read_pairs():
    """(system, old score, new score) for each item that both judges scored."""
    with (real_data("wildbench") / "scores.csv").open(newline="") as file:
        scores = {(row["id"], row["judge"]): row["score"] for row in csv.DictReader(file)}
    return [
        (item.partition(":")[2], int(scores[item, OLD]), int(scores[item, NEW]))
        for item in sorted({item for item, _ in scores})
        if scores.get((item, OLD)) and scores.get((item, NEW))
    ]


def latency(ask):
    return MEDIAN_SECONDS * random.Random(ask.item).lognormvariate(0, 0.4)


def trial(server, pairs, verdict, *, stop_early=True):
    """The requests that the server saw, and the seconds that the run took."""
    items = [
        {"id": f"a{n}", "input": f"question {n}", "output": f"answer {n}: {p}", "system": p[0]}
        for n, p in enumerate(pairs)
    ]
    baseline = [{"id": f"a{n}", "judge": "judge0", "score": p[1]} for n, p in enumerate(pairs)]
    gate = workload.judge_gate(
        server,
        items,
        scale=(1, 10),
        files={".adoptgate/published.csv": baseline},
        baseline={"path": "published.csv"},
        pass_line=0.55,
        **({"stop_early": {"risk": 0.001}} if stop_early else {}),
    )
    gate.propose()
    server.reset()
    server.models["new"] = lambda ask: pairs[ask.item][2]
    took = timing.gate_run(gate, verdict=verdict)
    return len(server.asks), took.seconds


def main():
    server, everything = QuickServer(latency), read_pairs()
    samples = [random.Random(seed).sample(everything, SIZE) for seed in range(DRAWS)]
    calls, seconds = zip(*(trial(server, pairs, "reject") for pairs in samples), strict=True)
    made = f"{median(calls)} ({min(calls)} to {max(calls)})"
    target = timing.against(f"{TARGET} calls", median(calls) <= TARGET)
    rows = [[f"Rejected, in each of {DRAWS} draws", made, f"{median(seconds):.1f} s", *target]]

    faithful = [(system, old, old) for system, old, _ in samples[0]]
    for stop_early, word in ((True, "with"), (False, "without")):
        made, took = trial(server, faithful, "adopt", stop_early=stop_early)
        rows.append([f"Adopted, {word} `stop_early`", str(made), f"{took:.1f} s", "", ""])
    timing.show("Early rejection", ["Candidate", "Calls", "Time"], rows)


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as skipped:
        raise SystemExit(f"Early rejection was not measured: {skipped}.") from None
