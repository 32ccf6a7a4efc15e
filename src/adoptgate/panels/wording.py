"""A panel's health, as tables and warnings."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from adoptgate.panels.health import Health, length_bias
from adoptgate.report.model import Table, table
from adoptgate.stats import reliability
from adoptgate.stats.arrays import Floats
from adoptgate.text import code, codes, count

# Where chance alone could give more agreement than this, the sample is too small to blame a judge.
_TELLING = 0.3


def figure(value: float, sign: str = "") -> str:
    return f"{round(value, 3) + 0.0:{sign}.3f}" if math.isfinite(value) else ""


def health_table(title: str, health: Health) -> Iterator[Table]:
    order = health.agreement.order
    if len(order) < 2:
        return
    rows = [
        [
            health.names[judge],
            figure(health.agreement.with_rest[judge]),
            figure(health.reliability(order[: position + 1])),
            figure(health.reliability([other for other in order if other != judge])),
        ]
        for position, judge in enumerate(order)
    ]
    columns = ["Judge", "Agreement with the rest", "ICC(3,k) once added", "ICC(3,k) without it"]
    yield table(title, columns, rows, _note(health))


def _note(health: Health) -> str:
    note = (
        "Agreement is the mean Spearman's rho with the judges who agree by more than chance. "
        "ICC(3,k) is the reliability of the judges' plain mean, "
    )
    if health.is_pairwise:
        return note + "from the answers that each two judges share."
    note += f"on the {count(int(health.complete.sum()), 'answer')} that all of them scored."
    _, absolute = reliability.one_way(health.scores[:, health.complete])
    if math.isfinite(absolute):
        note += f" It cannot see a harsher judge; ICC(1,k), which can, is {figure(absolute)}."
    return note


def length_table(scorers: Sequence[tuple[str, Floats]], lengths: Floats) -> Iterator[Table]:
    rows = [[name, figure(length_bias(scores, lengths), "+")] for name, scores in scorers]
    if any(bias for _, bias in rows):
        note = "Pearson's r. Longer answers may really be better, so compare the rows."
        yield table("Length bias", ["Scored by", "Correlation with length"], rows, note)


def warnings(health: Health, panel: str = "The panel") -> Iterator[str]:
    if vendor := health.sole_vendor:
        yield (
            f"{panel} is all from one vendor, {code(vendor)}. Its judges may share their "
            "mistakes, which their agreement cannot show."
        )
    if health.camps:
        larger, smaller = (codes(health.names[judge] for judge in camp) for camp in health.camps)
        between = np.nanmean(health.agreement.pairs[np.ix_(*health.camps)])
        yield (
            f"{panel} splits into two camps, {larger} against {smaller}, whose agreement with each "
            f"other is {between:.2f}. The larger camp sets the consensus even if it is wrong. "
            "Only human labels can say which is right: run `adoptgate calibrate`."
        )
    agreement, in_a_camp = health.agreement, [j for camp in health.camps or () for j in camp]
    strays = [
        name
        for judge, name in enumerate(health.names)
        if agreement.with_rest[judge] <= agreement.chance[judge] < _TELLING
        and judge not in in_a_camp
    ]
    if len(strays) == len(health.names):
        yield f"{panel} has no judge who agrees with the rest by more than chance."
    elif strays:
        verb = "agrees" if len(strays) == 1 else "agree"
        yield f"{panel} holds {codes(strays)}, which {verb} with the rest no more than by chance."
