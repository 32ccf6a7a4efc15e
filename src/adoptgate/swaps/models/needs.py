"""What each rule of a model swap rests on. Nothing else is measured, or paid for."""

from typing import Literal

from adoptgate.decide.metrics.registry import METRICS
from adoptgate.spec.checks import Check
from adoptgate.spec.model_swap import ModelSwap
from adoptgate.spec.pairwise import Pairwise
from adoptgate.spec.rules import Rule, SwapSection

Basis = Literal["pass_line", "grades", "comparisons", "cost", "latency", "scores"]
_STATED: tuple[Basis, ...] = ("pass_line", "grades", "comparisons", "cost", "latency")


def basis(rule: Rule) -> Basis:
    """`pass_line` is pass or fail. `scores` are the judges', or else the share of checks passed."""
    needs = METRICS[rule.metric].needs if rule.metric in METRICS else frozenset()
    return next((one for one in _STATED if one in needs), "scores")


def is_about_quality(rule: Rule) -> bool:
    return basis(rule) not in ("cost", "latency")


def grades(section: ModelSwap) -> bool:
    """Whether judges grade each answer."""
    return section.pass_line is not None or any(
        basis(rule) == "grades" or rule.question for rule in section.rules
    )


def comparisons(section: ModelSwap) -> Pairwise | None:
    """How judges compare the two answers, if they do."""
    wanted = any(basis(rule) == "comparisons" for rule in section.rules)
    return (section.pairwise or Pairwise()) if wanted else None


def judges(section: ModelSwap) -> bool:
    return grades(section) or comparisons(section) is not None


def timing(section: ModelSwap) -> bool:
    return any(basis(rule) == "latency" for rule in section.rules)


def rests_on_judges(rule: Rule, section: ModelSwap) -> bool:
    if rule.check or not is_about_quality(rule):
        return False
    if basis(rule) == "pass_line":
        return bool(rule.question) or section.pass_line is not None
    return basis(rule) == "comparisons" or grades(section)


def named_check(rule: Rule, section: ModelSwap) -> Check | None:
    return next((check for check in section.checks if check.name == rule.check), None)


def is_on_every_item(section: SwapSection, rule: Rule) -> bool:
    assert isinstance(section, ModelSwap)
    check = named_check(rule, section)
    return not (check and check.when)
