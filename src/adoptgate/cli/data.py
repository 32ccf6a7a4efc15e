"""The commands that prepare data: samples, labels and other tools' results."""

import os
from itertools import starmap
from pathlib import Path

import click

from adoptgate import DEFAULT_CRITERIA
from adoptgate.cli import options
from adoptgate.config.datasets import Sample
from adoptgate.errors import Invalid
from adoptgate.text import code, count, log_safe, suggest


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.PATH)
@click.option(
    "--out",
    metavar="DIR",
    required=True,
    type=options.PATH,
    help="A folder for the files. None is ever overwritten.",
)
def import_command(files: tuple[Path, ...], out: Path) -> None:
    """Turn other tools' results, or promptfoo's tests, into a sample.

    Reads promptfoo results, Inspect AI logs and DeepEval test runs. An answer has the same id in
    every run, so two runs that graded the same answers pair up. A grader's error becomes a
    missing score, never a zero.

    From a promptfoo config, or its tests in YAML or CSV, it writes cases and checks for a model
    swap, and lists what it left out.

    \b
    Example:
      adoptgate import old-judge.json new-judge.json --out .adoptgate
      adoptgate import promptfooconfig.yaml --out .adoptgate
    """
    from adoptgate.report import terminal
    from adoptgate.tools.import_tests import holds_tests
    from adoptgate.tools.importing import (
        SAMPLE,
        SCORES,
        check_free,
        import_warnings,
        judges_table,
        merge,
        read_results,
        setup_advice,
        write_imported,
    )

    if any(are_tests := [*map(holds_tests, files)]):
        if not all(are_tests):
            raise Invalid(
                "Some of these are tests, and some results.", "Import them in separate commands."
            )
        return _import_tests(files, out)
    check_free(out)
    runs = {str(path): read_results(path) for path in files}
    merged = merge([*runs.values()])
    write_imported(out, merged)

    click.echo(log_safe(f"Wrote {count(len(merged.answers), 'answer')} to {out / SAMPLE}"))
    if merged.judges:
        click.echo(log_safe(f"Wrote their scores to {out / SCORES}"))
        click.echo("\n" + terminal.grid(judges_table(merged)))
    gate_folder = Path(DEFAULT_CRITERIA).parent
    from_gate = Path(os.path.relpath(out, gate_folder))
    paths = ((from_gate / name).as_posix() for name in (SAMPLE, SCORES))
    click.echo("\n" + "\n".join(setup_advice(merged, *paths)))
    for warning in import_warnings(runs, merged):
        click.echo(f"Warning: {log_safe(warning)}", err=True)
    return None


def _import_tests(paths: tuple[Path, ...], out: Path) -> None:
    from adoptgate.tools import import_tests
    from adoptgate.tools.import_tests import CASES, CHECKS, UNCHECKED
    from adoptgate.tools.importing import write_all

    imported = import_tests.read_tests(paths)
    files = import_tests.as_files(imported)
    write_all(out, files)
    for name in filter(files.__contains__, (CASES, UNCHECKED)):
        size = files[name].count("\n")
        click.echo(log_safe(f"Wrote {count(size, 'case')} to {out / name}"))
    if UNCHECKED in files:
        click.echo("No check applies to those. Give them one, or have judges grade them.")
    if CHECKS in files:
        click.echo(log_safe(f"Wrote the checks to {out / CHECKS}"))
    has_input = all("input" in row for row, _ in imported.cases)
    flags = f"--sample {out / CASES}" + " --column input=VARIABLE" * (not has_input)
    then = ", and put these checks in the place of its own" * (CHECKS in files)
    click.echo("\n" + log_safe(f"Next: run `adoptgate init --kind model {flags}`{then}."))
    for warning in import_tests.left_out_warnings(imported):
        click.echo(f"Warning: {log_safe(warning)}", err=True)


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
    "--dimension",
    "dimensions",
    metavar="NAME",
    multiple=True,
    help="A dimension to label; give it once for each.  [default: those of the gate's judges]",
)
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The `.csv` or `.xlsx` file to write.",
)
def sheet_command(
    filled: tuple[Path, ...],
    sample: Path | None,
    criteria: Path | None,
    annotator: str | None,
    columns: tuple[str, ...],
    dimensions: tuple[str, ...],
    out: Path,
) -> None:
    """Write a blind, shuffled sheet for an annotator, or collect filled ones.

    A sheet shows no system, score or id. Once its `label` column is filled in, it is a labels
    file. Name several to collect them into one, without the answers' text. If the judges
    have dimensions, each answer has a row for each.

    \b
    Example:
      adoptgate sheet --sample labelled.jsonl --annotator first --out first.csv
      adoptgate sheet --sample labelled.jsonl first.csv second.csv --out labels.csv
    """
    from adoptgate.kinds import sheet
    from adoptgate.tools.files import read_file

    if bool(filled) == bool(annotator):
        raise click.UsageError("Give either --annotator, or the sheets that were filled in.")
    if (suffix := out.suffix.lower()) not in sheet.WRITERS:
        cause = f"{code(out)} is not a CSV file or a workbook."
        raise Invalid(cause, "Give --out a name that ends in `.csv` or `.xlsx`.")
    if out.exists() and not any(map(out.samefile, filled)):
        raise Invalid(
            f"{code(out)} exists, and may hold someone's labels.",
            "Choose another name. To add to a labels file, name it among the filled sheets too.",
        )
    answers, graded = _to_label(sample, criteria)
    asked = [*dict.fromkeys(filter(None, map(str.strip, dimensions)))] or graded
    if graded and (unknown := [name for name in asked if name not in graded]):
        cause = f"The judges have no dimension {code(unknown[0])}."
        raise Invalid(cause, suggest(unknown[0], graded))
    if annotator:
        content = sheet.render(answers, annotator.strip(), columns, suffix, asked)
        held = count(len(answers), "answer")
    else:
        sheets = {str(path): read_file(path) for path in filled}
        by_dimension = bool(asked) or all(starmap(sheet.names_dimensions, sheets.items()))
        content, size = sheet.collect(answers, sheets, suffix, by_dimension=by_dimension)
        held = count(size, "label")
    try:
        out.write_bytes(content)
    except OSError as error:
        raise Invalid(
            f"{code(out)} cannot be written: {error.strerror}.", "Choose another place."
        ) from error
    click.echo(log_safe(f"Wrote {held} to {click.format_filename(out)}"))


def _to_label(sample: Path | None, criteria: Path | None) -> tuple[Sample, list[str]]:
    """The answers, and the dimensions of the gate's judges. With `sample`, no gate is needed."""
    from adoptgate.config.datasets import read_answers
    from adoptgate.config.snapshot import Snapshot
    from adoptgate.tools.files import read_file
    from adoptgate.trees import WorkTree

    answers = read_answers(str(sample), read_file(sample), {}) if sample else None
    try:
        with options.host() as host:
            files, path = WorkTree(host.repository.root), options.gate_path(host, criteria)
        gate = Snapshot(files, path, frozen=False)
    except Invalid:
        if answers is None or criteria:
            raise
        return answers, []
    if answers is None and gate.criteria.calibration is None:
        raise Invalid("The criteria have no `calibration` section.", "Name a file with --sample.")
    dimensions = filter(None, gate.lineup.judges.rubrics if gate.lineup.judges else ())
    return answers or gate.sample("calibration"), [*dimensions]


@click.command("split")
@click.argument("sample", type=options.PATH)
@click.option(
    "--screening",
    metavar="PERCENT",
    type=click.IntRange(1, 99),
    default=50,
    show_default=True,
    help="The share of items to screen candidates on.",
)
@options.columns
def split_command(sample: Path, screening: int, columns: dict[str, str]) -> None:
    """Split a sample into a `dev_sample` to practise on, and a `sample` for the gate.

    Items that share a task or an input stay together. Both parts are written beside the sample.

    \b
    Example:
      adoptgate split .adoptgate/cases.jsonl --screening 40
    """
    from adoptgate.tools.split import next_step, split

    parts = split(sample, screening / 100, columns)
    for path, size in parts.items():
        click.echo(log_safe(f"Wrote {path}: {count(size, 'item')}"))
    click.echo(log_safe(next_step(*parts)))
