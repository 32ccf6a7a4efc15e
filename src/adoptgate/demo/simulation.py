"""Simulated judges grading simulated answers. No model and no person produced any of it."""

import random
from dataclasses import dataclass
from statistics import NormalDist

Row = dict[str, object]

_ANSWER_TOKENS = (500, 1300)
_VERDICT_TOKENS = (50, 110)


@dataclass(frozen=True)
class Judge:
    name: str
    file: str
    leniency: float
    """Added to every score, out of 10."""
    noise: float
    thinking_tokens: int
    """On average."""
    usd_per_million: tuple[float, float]
    """For input and for output."""


# The candidate is a little harsher and noisier. Its list prices are a twelfth of the
# incumbent's, but it thinks for longer.
JUDGES = (
    Judge("first", "scores/large.csv", 0.0, 0.7, 150, (3.0, 15.0)),
    Judge("second", "scores/second.csv", 0.3, 0.8, 0, (1.0, 5.0)),
    Judge("third", "scores/third.csv", -0.3, 0.8, 0, (0.5, 2.0)),
    Judge("first", "scores/small.csv", -0.3, 1.0, 900, (0.25, 1.25)),
)


def simulate(answers: int, systems: int, seed: int) -> dict[str, list[Row]]:
    """The sample and each judge's scores, by file name."""
    # Python promises a fixed stream for `random()` alone, so every draw is made from it.
    uniform = random.Random(seed).random

    def normal(mean: float, spread: float) -> float:
        return NormalDist(mean, spread).inv_cdf(uniform())

    def between(low: float, high: float) -> int:
        return round(low + uniform() * (high - low))

    files: dict[str, list[Row]] = {"answers.csv": [], **{judge.file: [] for judge in JUDGES}}
    for number in range(answers):
        item, system = f"answer-{number + 1:03}", number % systems
        quality = normal(4.5 + 4 * system / (systems - 1), 1.6)
        read = between(*_ANSWER_TOKENS)
        files["answers.csv"].append({"id": item, "system": f"system-{system + 1:02}"})
        for judge in JUDGES:
            score = round(normal(quality + judge.leniency, judge.noise))
            thought = between(0.5 * judge.thinking_tokens, 1.5 * judge.thinking_tokens)
            written = thought + between(*_VERDICT_TOKENS)
            cost = (read * judge.usd_per_million[0] + written * judge.usd_per_million[1]) / 1e6
            files[judge.file].append({
                "id": item,
                "judge": judge.name,
                "score": min(10, max(0, score)),
                "input_tokens": read,
                "output_tokens": written,
                "thinking_tokens": thought,
                "cost_usd": f"{cost:.6f}",
            })  # fmt: skip
    return files
