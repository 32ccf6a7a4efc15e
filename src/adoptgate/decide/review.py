"""Rules checked against the metrics they name, before anything is measured."""

from collections.abc import Iterator, Sequence

from adoptgate.decide.metrics.registry import METRICS
from adoptgate.errors import Invalid, Place
from adoptgate.spec.criteria import Kind
from adoptgate.spec.documents import Document
from adoptgate.spec.rules import Rule, SwapSection
from adoptgate.text import code, suggest


def check_rules(kind: Kind, section: SwapSection, document: Document) -> None:
    available = [name for name, metric in METRICS.items() if kind in metric.kinds]
    for index, rule in enumerate(section.rules):
        check_rule(rule, available, kind, document.place(kind, "rules", index))


def check_rule(rule: Rule, available: Sequence[str], section: str, place: Place) -> None:
    name = code(rule.metric)
    if rule.metric not in available:
        raise Invalid(
            f"{name} is not a metric of {code(section)}.", suggest(rule.metric, available), place
        )
    metric = METRICS[rule.metric]
    low, high = metric.span
    for limit in (rule.min, rule.max, rule.within):
        if limit is not None and not low <= limit <= high:
            raise Invalid(
                f"{metric.show_limit(limit)} is outside the range of {name}, which runs from "
                f"{metric.show_limit(low)} to {metric.show_limit(high)}.",
                "Correct the limit. Scores are on the 0 to 1 scale, and `5%` is `0.05`.",
                place,
            )
    if rule.confidence and not metric.estimator.has_interval:
        raise Invalid(f"{name} has no sound interval.", "Remove `confidence`.", place)


def backwards_rules(section: SwapSection) -> Iterator[str]:
    """Warnings for limits on the side where nothing goes wrong."""
    for rule in section.rules:
        better = METRICS[rule.metric].better
        if rule.within is None and {"higher": rule.min, "lower": rule.max}.get(better, 0) is None:
            wanted = "min" if better == "higher" else "max"
            yield (
                f"A {better} {code(rule.metric)} is better, but its rule has no {code(wanted)}, "
                "so the worst candidates meet it."
            )
