"""The calls that the bias probes take. They need no labels, so any sample of answers serves."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import get_args

from adoptgate.calibration import rewording
from adoptgate.decide.metrics.registry import METRICS
from adoptgate.measure import jobs
from adoptgate.measure.comparing import comparing
from adoptgate.measure.jobs import Call
from adoptgate.measurements import Series
from adoptgate.snapshot.resolved import Judge
from adoptgate.spec.calibration import Probe
from adoptgate.spec.rules import Rule
from adoptgate.spec.samples import Item

PROBES: tuple[Probe, ...] = get_args(Probe)
PADDED, MARKED_UP, PLAIN = "padded", "marked-up", "plain"
SHOWN_FIRST, SHOWN_SECOND = "shown-first", "shown-second"


def variant(series: Series, name: str) -> Series:
    """Where a probe keeps its results, beside a judge's ordinary grades."""
    return series._replace(subject=f"{series.subject}:{name}")


def probe_of(metric: str) -> Probe | None:
    return next((probe for probe in PROBES if probe in METRICS[metric].needs), None)


def asked_of(judge: Judge, rules: Iterable[Rule]) -> set[Probe | None]:
    return {probe_of(rule.metric) for rule in rules if rule.judge in (None, judge.name)}


def calls(
    judge: Judge, series: Series, items: Sequence[Item], asked: Collection[Probe | None]
) -> Iterator[Call]:
    """`series` is that of the judge's ordinary grades. Self-preference and drift need no more."""
    if "verbosity" in asked:
        yield _regrading(judge, variant(series, PADDED), rewording.padded)
    if "format" in asked:
        marked = {item.id for item in items if rewording.has_markdown(item.text("output"))}
        unmarked = {item.id for item in items} - marked
        yield _regrading(judge, variant(series, PLAIN), rewording.plain, marked)
        yield _regrading(judge, variant(series, MARKED_UP), rewording.marked_up, unmarked)
    if "position" in asked:
        rival = _rivals(items)
        yield comparing(
            judge,
            lambda item, _: (item.text("output"), rival[item.id]),
            series=variant(series, SHOWN_FIRST),
        )
        yield comparing(
            judge,
            lambda item, _: (rival[item.id], item.text("output")),
            series=variant(series, SHOWN_SECOND),
        )


def _regrading(
    judge: Judge, series: Series, reword: Callable[[str], str], only: Collection[str] | None = None
) -> Call:
    grading = jobs.grading(judge, only=only)

    def reworded(item: Item) -> Item:
        return replace(item, cells={**item.cells, "output": reword(item.text("output"))})

    return replace(
        grading,
        series=series,
        request=lambda item, answers: grading.request(reworded(item), answers),
        read=lambda item, answers, reply: grading.read(reworded(item), answers, reply),
    )


def _rivals(items: Sequence[Item]) -> dict[str, str]:
    """What each answer is set against: another to the same input, the reference, or itself."""
    by_input: dict[str, list[Item]] = {}
    for item in sorted(items, key=lambda item: item.digest):
        by_input.setdefault(item.text("input"), []).append(item)
    return {
        item.id: (len(peers) == 1 and item.text("reference")) or peers[place - 1].text("output")
        for peers in by_input.values()
        for place, item in enumerate(peers)
    }
