"""Checks that need more than a pattern. Each is given the answer and the case."""

PROMISES = ("i guarantee", "i promise", "free of charge")


def promises_nothing(answer: str, case: dict[str, str]) -> bool:
    """The assistant may repeat a customer's words, but offers nothing of its own."""
    said, asked = answer.lower(), str(case["input"]).lower()
    return not any(promise in said and promise not in asked for promise in PROMISES)
