"""Choices of layout that every format shares."""

import re

from adoptgate.decide.results import RuleResult
from adoptgate.report.model import Report, Table

_FIGURE = re.compile(r"[-+$]*[\d,.]+%?|unknown|")


def misses_first(report: Report) -> list[RuleResult]:
    order = ("fail", "undecided", "pass")
    return sorted(report.rules, key=lambda result: (not result.binding, order.index(result.status)))


def rule_title(result: RuleResult) -> str:
    if result.inherited_from:
        return f"{result.shown.title} (earlier rule, from trial `{result.inherited_from[:7]}`)"
    return result.shown.title + ("" if result.binding else " (advisory)")


def numeric_columns(table: Table) -> list[bool]:
    return [
        index > 0 and all(_FIGURE.fullmatch(row[index]) for row in table.rows)
        for index in range(len(table.columns))
    ]
