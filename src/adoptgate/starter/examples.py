"""Made-up data, so that a new gate runs before its team has written a sample."""

import random
from collections.abc import Iterator

from adoptgate.spec.rendering import as_csv

SIZE, PRACTICE_SIZE = 40, 200
# By judge: how often its grade is one point off, and what a call costs.
PRACTICE_JUDGES = {"large": (0.0, 0.0100), "medium": (0.1, 0.0040), "tiny": (0.9, 0.0005)}


def answers(size: int) -> str:
    rows = [
        [name, question, f"It is {product + wrong_by}.", f"bot-{'abcd'[number % 4]}"]
        for number, (name, question, product) in enumerate(_questions(size))
        for wrong_by in [10 * (number % 3 == 0)]
    ]
    return as_csv([["id", "input", "output", "system"], *rows])


def cases() -> str:
    return as_csv([["id", "input", "reference"], *_questions(SIZE)])


def practice_scores() -> str:
    """Simulated grades for `answers(PRACTICE_SIZE)`."""
    uniform = random.Random(1).random
    rows: list[list[object]] = []
    for number, (name, _, _) in enumerate(_questions(PRACTICE_SIZE)):
        grade = (2 if number % 3 == 0 else 5) + int(uniform() * (2 + number % 4))
        for judge, (slips, cost) in PRACTICE_JUDGES.items():
            slip = (uniform() < slips) * (1 if uniform() < 0.5 else -1)
            rows.append([name, judge, grade + slip, cost])
    return as_csv([["id", "judge", "score", "cost_usd"], *rows])


def _questions(size: int) -> Iterator[tuple[str, str, int]]:
    for number in range(size):
        left, right = 12 + number // 7, 13 + number % 7
        yield f"made-up-{number + 1}", f"What is {left} times {right}?", left * right
