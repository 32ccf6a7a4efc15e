"""The files that a report is written as."""

from collections.abc import Mapping
from pathlib import Path

from adoptgate.errors import Invalid
from adoptgate.report import layout, markdown
from adoptgate.report.model import Report
from adoptgate.text import code
from adoptgate.trial import evidence

JSON = "report.json"
MARKDOWN = "report.md"
HTML = "report.html"
JUNIT = "junit.xml"


def for_the_record(report: Report) -> dict[str, bytes]:
    """The formats that quote no item and no reply, and so may go to the ledger."""
    return {
        JSON: layout.log_safe_json(report.model_dump_json(indent=2)).encode() + b"\n",
        MARKDOWN: markdown.render(report).encode(),
    }


def write(folder: Path, report: Report, evidence_files: Mapping[str, bytes]) -> None:
    from adoptgate.report import html, junit  # slow, and not needed before the calls

    files = {
        evidence.MEASUREMENTS: b"",
        **evidence_files,
        **for_the_record(report),
        JUNIT: junit.render(report),
        HTML: html.render(report),
    }
    prepare(folder)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def prepare(folder: Path) -> None:
    """Call before anything is paid for. No earlier run's file is left to pass for this one's."""
    ours = (*evidence.FILES, JSON, MARKDOWN, JUNIT, HTML)
    # Users give their own files these names too. Ours always come with a record.
    names = (evidence.CRITERIA, evidence.LOCK, evidence.ITEMS, evidence.LABELLED)
    theirs = [name for name in names if (folder / name).exists()]
    if theirs and not (folder / evidence.RECORD).exists():
        raise Invalid(
            f"{code(folder)} holds {code(theirs[0])}, which the reports would overwrite.",
            "Give the reports a folder of their own.",
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in ours:
            (folder / name).unlink(missing_ok=True)  # also any link that a pull request planted
        (folder / JSON).touch()
        (folder / JSON).unlink()
    except OSError as error:
        raise Invalid(
            f"The reports cannot be written to {code(folder)}: {error.strerror}.",
            "Name a folder that can be written to.",
        ) from error
