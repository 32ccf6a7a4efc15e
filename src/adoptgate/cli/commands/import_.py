import os
from pathlib import Path

import click

from adoptgate.cli import options
from adoptgate.text import count, log_safe


@click.command("import")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--out",
    metavar="DIR",
    required=True,
    type=click.Path(path_type=Path),
    help="A folder for sample.jsonl and scores.csv. Neither is ever overwritten.",
)
def command(files: tuple[Path, ...], out: Path) -> None:
    """Turn other tools' results into a sample and its scores.

    Reads promptfoo results, Inspect AI logs and DeepEval test runs. An answer has the same id in
    every run, so two runs that graded the same answers pair up. A grader's error becomes a
    missing score, never a zero.

    \b
    Example:
      adoptgate import old-judge.json new-judge.json --out .adoptgate
    """
    from adoptgate.importers import advice, merging, reading, writing
    from adoptgate.report import terminal

    writing.check_free(out)
    runs = {str(path): reading.read(path) for path in files}
    merged = merging.merge([*runs.values()])
    writing.write(out, merged)

    click.echo(log_safe(f"Wrote {count(len(merged.answers), 'answer')} to {out / writing.SAMPLE}"))
    if merged.judges:
        click.echo(log_safe(f"Wrote their scores to {out / writing.SCORES}"))
        click.echo("\n" + terminal.grid(advice.judges_table(merged)))
    gate_folder = Path(options.DEFAULT_CRITERIA).parent
    from_gate = Path(os.path.relpath(out, gate_folder))
    paths = ((from_gate / name).as_posix() for name in (writing.SAMPLE, writing.SCORES))
    click.echo("\n" + "\n".join(advice.setup(merged, *paths)))
    for warning in advice.warnings(runs, merged):
        click.echo(f"Warning: {log_safe(warning)}", err=True)
