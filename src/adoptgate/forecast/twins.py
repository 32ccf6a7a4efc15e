"""Simulated candidates that are exactly as good as the incumbent: its own second opinion."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from adoptgate.decide.frame import Frame, passes
from adoptgate.stats.arrays import Floats

# What is assumed where no second opinion is on record.
MOVED_SHARE, MOVE = 0.1, 0.1
PASS_RATE, REDRAWN_SHARE = 0.9, 0.1
# A second opinion is drawn from the retested items whose first score was nearest.
NEIGHBOURS = 5


@dataclass(frozen=True)
class Twin:
    draw: Callable[[np.random.RandomState], dict[str, Floats]]
    basis: str
    """Where its noise comes from, as a sentence."""
    knows_the_incumbent: bool
    """Whether the incumbent's own results on this sample went into it."""

    def frames(self, frame: Frame, times: int) -> Iterator[Frame]:
        random, everything = np.random.RandomState(frame.seed), np.ones(len(frame), dtype=bool)
        for _ in range(times):
            yield replace(frame, columns=self.draw(random), scored=everything, doubt=None)


def of_judges(frame: Frame, retest: Frame, line: float | None) -> Twin:
    """`retest` has the incumbent's first grades as `before`, and its second as `after`."""
    size, known = len(frame), np.isfinite(frame["before"])
    retest = retest.take(retest.scored)
    order = np.argsort(retest["before"], kind="stable")
    firsts, moves = retest["before"][order], (retest["after"] - retest["before"])[order]
    seen = frame["before"][known] if known.any() else np.linspace(0, 1, 11)

    def draw(random: np.random.RandomState) -> dict[str, Floats]:
        before = np.where(known, frame["before"], random.choice(seen, size))
        if len(moves):
            low = np.searchsorted(firsts, before - 1e-9)
            high = np.searchsorted(firsts, before + 1e-9)
            slack = np.maximum(0, NEIGHBOURS - (high - low) + 1) // 2
            moved = moves[
                random.randint(np.maximum(0, low - slack), np.minimum(len(moves), high + slack))
            ]
        else:
            chances = [MOVED_SHARE / 2, 1 - MOVED_SHARE, MOVED_SHARE / 2]
            moved = random.choice([-MOVE, 0, MOVE], size, p=chances)
        after = np.clip(before + moved, 0, 1)
        return _columns(before, after, passes(before, line), passes(after, line))

    if len(moves):
        basis = f"Its noise is that of the incumbent's retest on {len(moves):,} items."
    else:
        basis = (
            f"No retest is on record, so this assumes that {MOVED_SHARE:.0%} of scores move by "
            f"{MOVE:g}" + ("." if known.any() else ", from scores spread evenly over the scale.")
        )
    return Twin(draw, basis, bool(known.all()))


def of_model(frame: Frame) -> Twin:
    size, known = len(frame), np.isfinite(frame["passed_before"])
    rate = float(frame["passed_before"][known].mean()) if known.any() else PASS_RATE

    def draw(random: np.random.RandomState) -> dict[str, Floats]:
        before = np.where(known, frame["passed_before"], random.random_sample(size) < rate)
        redrawn = random.random_sample(size) < REDRAWN_SHARE
        after = np.where(redrawn, random.random_sample(size) < rate, before)
        return _columns(before, after, before, after)

    source = "its recorded" if known.any() else "an assumed"
    basis = (
        f"This assumes that {REDRAWN_SHARE:.0%} of cases are left to chance, at {source} pass rate "
        f"of {rate:.0%}."
    )
    return Twin(draw, basis, bool(known.all()))


def _columns(*columns: Floats) -> dict[str, Floats]:
    return dict(zip(("before", "after", "passed_before", "passed_after"), columns, strict=True))
