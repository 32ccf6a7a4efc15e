"""The report as GitHub Markdown: the comment, the job summary and `report.md`."""

import re

from adoptgate.decide.results import RuleResult
from adoptgate.report import layout
from adoptgate.report.model import Report, Table
from adoptgate.text import count, one_line

# GitHub refuses a comment of over 65,536 characters. The rest is room for its marker.
MOST_CHARACTERS = 60_000

_TONE_ICONS = {"good": "✅", "bad": "❌", "warning": "⚠️", "neutral": "⚪"}
_STATUS_ICONS = {"pass": "✅", "fail": "❌", "undecided": "❔"}
_ENTITIES = str.maketrans({"<": "&lt;", ">": "&gt;", "&": "&amp;"})
_MARKUP = re.compile(r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])|\$(?![\d.,]+(?:[ ).,;]|$))")
# GitHub finds mentions, references, links and emoji after rendering, so escapes do not stop them.
_LIVE = re.compile(r"[@#]|:(?=[/\w+-])|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)
_STARTS_A_BLOCK = re.compile(r"^(\d*)([-+=.)])(?=\s|[-=]|$)")


def escape(text: str) -> str:
    """Text that stays text."""
    inert = _LIVE.sub("\\g<0>\N{WORD JOINER}", one_line(text))
    return _MARKUP.sub(r"\\\g<0>", inert).translate(_ENTITIES)


def prose(text: str) -> str:
    """One of our sentences, in which backticks mark code."""
    pieces = re.split(r"(`[^`]+`)", one_line(text).strip())
    joined = "".join(
        piece if index % 2 else escape(piece) or " " * (0 < index < len(pieces) - 1)
        for index, piece in enumerate(pieces)
    )
    return _STARTS_A_BLOCK.sub(r"\1\\\2", joined)


def render(report: Report) -> str:
    """As much detail as fits. The verdict and the rules are the last to be cut."""
    for most_rows in (50, 10, 0):
        if len(text := _render(report, most_rows)) <= MOST_CHARACTERS:
            return text
    cut = text[: MOST_CHARACTERS - 100].rpartition("\n")[0]
    return f"{cut}\n\nCut for length. The rest is in `report.json`.\n"


def _render(report: Report, most_rows: int) -> str:
    lead = " · ".join(filter(None, [report.title and escape(report.title), prose(report.lead)]))
    blocks = [f"## {_TONE_ICONS[report.tone]} {prose(report.headline)}", lead]
    if not report.reason_is_in_table:
        blocks.append(prose(report.reason))
    if any(result.value is not None for result in report.rules):
        blocks.append(_rules(report))
    blocks.append(" ".join(map(prose, report.summary)))
    blocks += [f"> ⚠️ {prose(warning)}" for warning in report.warnings]
    blocks.append(report.fix and f"**Next:** {prose(report.fix)}")
    blocks += [_section(table, most_rows) for table in report.tables]
    if report.provenance:
        facts = [f"- {escape(name)}: {prose(fact)}" for name, fact in report.provenance.items()]
        blocks.append(_folded("Provenance", "\n".join(facts)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _rules(report: Report) -> str:
    header = ["", "Rule", "Limit", "Result", "95% interval"]
    return _grid(header, [":-:", *["---"] * 4], [*map(_rule_row, layout.misses_first(report))])


def _rule_row(result: RuleResult) -> list[str]:
    shown = result.shown
    strong = "**" if result.binding and result.status == "fail" else ""
    icon = _STATUS_ICONS[result.status] if result.binding else f"({_STATUS_ICONS[result.status]})"
    detail = f" ({_cell_prose(shown.detail)})" if shown.detail else ""
    return [
        icon,
        f"{strong}{_cell_prose(layout.rule_title(result))}{strong}",
        escape(shown.limit),
        f"{strong}{escape(shown.value)}{strong}{detail}",
        escape(shown.interval),
    ]


def _cell_prose(text: str) -> str:
    # A pipe ends a cell even inside code, and no escape survives a backslash before it.
    return prose(text.replace("|", "\N{BROKEN BAR}"))


def grid(table: Table, most_rows: int) -> str:
    aligned = ["--:" if numeric else "---" for numeric in layout.numeric_columns(table)]
    rows = [[escape(one_line(cell, 200)) for cell in row] for row in table.rows[:most_rows]]
    return _grid([*map(escape, table.columns)], aligned, rows) if rows else ""


def _section(table: Table, most_rows: int) -> str:
    left_out = table.omitted + len(table.rows[most_rows:])
    more = f"{count(left_out, 'more row')} left out for length." if left_out else ""
    body = "\n\n".join(filter(None, [grid(table, most_rows), more, prose(table.note)]))
    return _folded(table.title, body) if table.folded else f"**{escape(table.title)}**\n\n{body}"


def _grid(header: list[str], aligned: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, aligned, *rows])


def _folded(title: str, body: str) -> str:
    summary = _LIVE.sub("\\g<0>\N{WORD JOINER}", one_line(title)).translate(_ENTITIES)
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
