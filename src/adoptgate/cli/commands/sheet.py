from pathlib import Path
from typing import TYPE_CHECKING

import click

from adoptgate.cli import options
from adoptgate.errors import Invalid
from adoptgate.text import code, count, log_safe

if TYPE_CHECKING:
    from adoptgate.spec.samples import Sample

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("sheet")
@click.argument("filled", nargs=-1, type=_FILE, metavar="[FILLED_SHEET]...")
@click.option(
    "--sample",
    metavar="FILE",
    type=_FILE,
    help="The answers to label.  [default: the sample of the `calibration` section]",
)
@options.criteria
@click.option("--annotator", metavar="NAME", help="Write an empty sheet for this person.")
@click.option(
    "--column",
    "columns",
    metavar="NAME",
    multiple=True,
    help="A column to show; give it once for each.  [default: input, reference and output]",
)
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The CSV file to write.",
)
def command(
    filled: tuple[Path, ...],
    sample: Path | None,
    criteria: Path | None,
    annotator: str | None,
    columns: tuple[str, ...],
    out: Path,
) -> None:
    """Write a blind, shuffled sheet for an annotator, or collect filled ones.

    A sheet shows no system, score or id. Once its `label` column is filled in, it is a labels
    file. Name several to collect them into one, without the answers' text.

    \b
    Example:
      adoptgate sheet --sample labelled.jsonl --annotator first --out first.csv
      adoptgate sheet --sample labelled.jsonl first.csv second.csv --out labels.csv
    """
    from adoptgate.calibration import sheet
    from adoptgate.spec.ratings import read_labels

    if bool(filled) == bool(annotator):
        raise click.UsageError("Give either --annotator, or the sheets that were filled in.")
    if out.suffix.lower() != ".csv":
        raise Invalid(f"{code(out)} is not a CSV file.", "Give --out a name that ends in `.csv`.")
    if out.exists() and not any(map(out.samefile, filled)):
        raise Invalid(
            f"{code(out)} exists, and may hold someone's labels.",
            "Choose another name. To add to a labels file, name it among the filled sheets too.",
        )
    answers = _answers(sample, criteria)
    if annotator:
        content, held = (
            sheet.render(answers, annotator.strip(), columns),
            count(len(answers), "answer"),
        )
    else:
        content, size = sheet.collect(
            answers, [read_labels(str(f), f.read_bytes(), {}) for f in filled]
        )
        held = count(size, "label")
    try:
        out.write_bytes(content)
    except OSError as error:
        raise Invalid(
            f"{code(out)} cannot be written: {error.strerror}.", "Choose another place."
        ) from error
    click.echo(log_safe(f"Wrote {held} to {click.format_filename(out)}"))


def _answers(sample: Path | None, criteria: Path | None) -> "Sample":
    from adoptgate.git.files import WorkTree
    from adoptgate.snapshot.snapshot import Snapshot
    from adoptgate.spec.samples import read_sample

    if sample:
        return read_sample(str(sample), sample.read_bytes(), {})
    with options.host() as host:
        files, path = WorkTree(host.repository.root), options.gate_path(host, criteria)
    gate = Snapshot(files, path, frozen=False)
    if gate.criteria.calibration is None:
        raise Invalid("The criteria have no `calibration` section.", "Name a file with --sample.")
    return gate.sample("calibration")
