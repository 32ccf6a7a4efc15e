"""The report for a terminal or a CI log."""

import textwrap

import click

from adoptgate.report import layout
from adoptgate.report.model import Report, Table
from adoptgate.text import count, log_safe

MOST_ROWS = 30

_TONE_COLOURS = {"good": "green", "bad": "red", "warning": "yellow", "neutral": None}
_STATUS = {"pass": ("pass", "green"), "fail": ("FAIL", "red"), "undecided": ("undecided", "yellow")}


def render(report: Report, width: int = 100) -> str:
    """With colour codes, which `click.echo` drops where there is no terminal."""

    def wrapped(text: str) -> str:
        lines = textwrap.wrap(log_safe(text), width, break_long_words=False, break_on_hyphens=False)
        return "\n".join(map(log_safe, lines))

    headline = click.style(log_safe(report.headline), _TONE_COLOURS[report.tone], bold=True)
    blocks = [
        "\n".join(filter(None, [headline, wrapped(report.lead)])),
        _rules(report) if any(result.value is not None for result in report.rules) else "",
        # Unwrapped, so that a search of the log finds the whole of a message.
        "\n".join([log_safe(report.reason), wrapped(" ".join(report.summary))]).strip(),
        *(grid(table) for table in report.tables if not table.folded),
        *(wrapped(f"Warning: {warning}") for warning in report.warnings),
        report.fix and log_safe(f"Next: {report.fix}"),
    ]
    return "\n\n".join(filter(None, blocks))


def _rules(report: Report) -> str:
    rows = []
    for result in layout.misses_first(report):
        word, colour = _STATUS[result.status]
        shown = result.shown
        value = f"{shown.value} ({shown.detail})" if shown.detail else shown.value
        cells = [layout.rule_title(result), shown.limit, value, shown.interval]
        rows.append([click.style(word, colour), *map(log_safe, cells)])
    return _tabulate(rows, ["", "Rule", "Limit", "Result", "95% interval"], None)


def grid(table: Table, most_rows: int = MOST_ROWS) -> str:
    rows = [[log_safe(cell, 200) for cell in row] for row in table.rows[:most_rows]]
    aligned = ["right" if numeric else "left" for numeric in layout.numeric_columns(table)]
    left_out = table.omitted + len(table.rows) - len(rows)
    parts = [
        click.style(log_safe(table.title), bold=True),
        _tabulate(rows, [*map(log_safe, table.columns)], aligned) if rows else "",
        f"({count(left_out, 'more row')})" if left_out else "",
        log_safe(table.note),
    ]
    return "\n".join(filter(None, parts))


def _tabulate(rows: list[list[str]], header: list[str], aligned: list[str] | None) -> str:
    from tabulate import tabulate

    return tabulate(rows, header, disable_numparse=True, colalign=aligned)
