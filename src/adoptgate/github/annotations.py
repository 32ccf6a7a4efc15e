"""Pins what went wrong to the line that it concerns."""

from adoptgate.errors import Place
from adoptgate.github.job import Job, Level
from adoptgate.report import layout
from adoptgate.report.model import GateReport
from adoptgate.verdicts import EXIT_CODES


def annotate(job: Job, report: GateReport) -> None:
    red = EXIT_CODES[report.verdict] != 0
    missed = [result for result in layout.misses_first(report) if result.status == "fail"]
    if red and not (report.verdict == "reject" and any(result.binding for result in missed)):
        job.annotate("error", report.headline, f"{report.reason} {report.fix}", report.place)
    for result in missed:
        level: Level = "error" if red and result.binding else "warning"
        shown = result.shown
        value = f"{shown.value} ({shown.detail})" if shown.detail else shown.value
        # An inherited rule's line is in a version of the file that has since been amended.
        place = Place(report.gate, None if result.inherited_from else result.line)
        title = f"Missed: {layout.rule_title(result)}".replace("`", "")
        job.annotate(level, title, f"The result is {value}; the limit is {shown.limit}.", place)
