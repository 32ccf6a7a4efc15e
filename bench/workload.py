"""The job that every tool is given: simulated answers of 1 KB, each graded by two judges."""

import random

from bench.timing import scratch
from tests.support.gates import MODELS, SAMPLE
from tests.support.labelled_gates import LabelledJudges
from tests.support.project import CRITERIA, LINEUP

JUDGES = ("old", "new")
INSTRUCTIONS = "Rate the answer."
SYSTEMS = 23
WORDS = [f"{start}{end}" for start in ("par", "re", "sh", "bil") for end in ("cel", "fund", "ip")]
RULES = [
    {"metric": "correlation", "min": 0.9},
    {"metric": "mean_shift", "within": 0.03},
    {"metric": "system_rank_correlation", "min": 0.95},
    {"metric": "largest_system_shift", "max": 0.05},
    {"metric": "crossing_rate", "max": "5%"},
]


def answers(size, first=0):
    dice = random.Random(first)
    return [
        {
            "id": f"a{n}",
            "input": f"question {n}",
            "output": f"answer {n}: {' '.join(dice.choices(WORDS, k=200))}"[:1000],
            "system": f"s{n % SYSTEMS}",
        }
        for n in range(first, first + size)
    ]


def lab(server, concurrency=64):
    """The criteria's keys for calling the stand-in server."""
    endpoint = {"api": "openai-chat", "url": server.url, "concurrency": concurrency}
    prices = {f"lab/{model}": {"input": 1, "output": 2} for model in (*MODELS, "grader")}
    return {"version": 1, "budget_usd": 1000, "endpoints": {"lab": endpoint}, "prices": prices}


def judge_gate(server, items, concurrency=64, *, scale=(0, 10), files=None, **section):
    """A registered gate with five rules, whose judge is `lab/old`."""
    gate = LabelledJudges(scratch() / "repo")
    for path, content in {SAMPLE: items, **(files or {})}.items():
        gate.write(path, content)
    swap = {"sample": {"path": "answers.jsonl"}, "pass_line": 0.6, "rules": RULES, **section}
    gate.write(CRITERIA, lab(server, concurrency) | {"judge_swap": swap})
    rubric = {"kind": "graded", "scale": [*scale], "instructions": INSTRUCTIONS}
    judges = {"label": "v1", "rubric": rubric, "panel": [{"name": "judge0", "use": "lab/old"}]}
    gate.write(LINEUP, {"version": 1, "judges": judges})
    gate.register()
    return gate


def unrelated_change(gate):
    gate.branch()
    gate.write("notes.txt", "Nothing to do with the gate.")
    gate.commit()


def job(forge):
    """A pull request's job, with the ref that `actions/checkout` leaves."""
    started = forge.pull_request()
    started.git("update-ref", "refs/remotes/pull/1/merge", "HEAD")
    return started
