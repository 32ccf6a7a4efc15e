"""The commands that measure the judges in service, and that grade with them."""

import gc
import math
from functools import partial
from pathlib import Path

import click

from adoptgate import DEFAULT_CRITERIA
from adoptgate.cli import options
from adoptgate.errors import EXIT_CODES, Problem

_Scale = tuple[float, float]


def _rising(_: click.Context, __: click.Parameter, scale: _Scale | None) -> _Scale | None:
    if scale and not (scale[0] < scale[1] and math.isfinite(scale[1] - scale[0])):
        raise click.BadParameter("give the worst score first, like 1 5")
    return scale


_scale = partial(click.option, metavar="LOW HIGH", type=(float, float), callback=_rising)


@click.command("calibrate")
@click.option(
    "--scores", metavar="FILE", type=options.PATH, help="Recorded scores: id, judge, score."
)
@click.option(
    "--labels", metavar="FILE", type=options.PATH, help="People's labels: id, annotator, label."
)
@click.option(
    "--sample", metavar="FILE", type=options.PATH, help="Their answers, for tasks and systems."
)
@_scale("--scale", help="The scale of the scores. Without it, scores and labels are names.")
@_scale("--label-scale", help="The scale of the labels, if it is another.")
@click.option(
    "--pass-line",
    metavar="SHARE",
    type=click.FloatRange(0, 1),
    help="The least score that passes, from 0 to 1.  [default: 0.5]",
)
@options.columns
@options.head
@options.criteria
@options.out
@options.push
def calibrate_command(
    scores: Path | None,
    labels: Path | None,
    sample: Path | None,
    scale: _Scale | None,
    label_scale: _Scale | None,
    pass_line: float | None,
    columns: dict[str, str],
    head: str | None,
    criteria: Path | None,
    out: Path | None,
    push: bool,
) -> None:
    """Measure the judges against people's labels, and record their licence.

    It measures commits, not the work tree. Scores in the ledger are reused for `valid_days`.
    The exit code is 0 if the judges are licensed to gate (or, if `decisions` has no `gate`, to all
    that it has), 1 if not, 2 for invalid and 3 for incomplete.

    With --scores and --labels it needs no repository, calls nothing and records no licence.

    \b
    Examples:
      adoptgate calibrate --push --out calibration-report
      adoptgate calibrate --scores scores.csv --labels labels.csv --scale 1 5
    """
    from adoptgate.pipeline.changes import RunResult
    from adoptgate.pipeline.monitor import calibrate
    from adoptgate.report.calibration import CalibrationReport
    from adoptgate.tools.agreement import Given, calibrate_files

    needs_scale = label_scale or pass_line is not None
    if (scores or labels or sample or scale or columns or needs_scale) and not (scores and labels):
        raise click.UsageError("Give both --scores and --labels, or use the gate's own files.")
    if scores and (head or criteria or push):
        raise click.UsageError("--scores needs no gate: leave out --head, --criteria and --push.")
    if pass_line is not None and math.isnan(pass_line):
        raise click.UsageError("--pass-line must be a number from 0 to 1.")
    if needs_scale and not scale:
        raise click.UsageError("--pass-line and --label-scale need --scale.")
    try:
        if scores and labels:
            given = Given(scores, labels, sample, scale, label_scale, pass_line, columns)
            found = calibrate_files(given)
        else:
            with options.host() as host:
                gate = options.gate_path(host, criteria)
                found = calibrate(host, gate, options.head_commit(host, gate, head), sync=push)
    except Problem as problem:
        gate = str(criteria or DEFAULT_CRITERIA)
        found = RunResult(CalibrationReport.of_problem(problem, gate))
    options.show(found.report, out, found.files)
    if found.report.licensed and not (push or scores):
        click.echo("Note: CI sees a licence only after a run with --push.", err=True)
    raise SystemExit(EXIT_CODES[found.report.outcome])


@click.command("monitor")
@options.head
@options.criteria
@options.out
@options.push
def monitor_command(head: str | None, criteria: Path | None, out: Path | None, push: bool) -> None:
    """Measure the judges and model in service again, as the scheduled workflow does.

    The judges grade the labelled set again, and the model answers its cases again. The exit code
    is 0 if all is well, 1 if a licence is lost or the model misses an absolute rule, 2 for invalid
    and 3 for incomplete.

    \b
    Example:
      adoptgate monitor --push
    """
    from adoptgate.pipeline.monitor import monitor

    with options.host() as host:
        gate = options.gate_path(host, criteria)
        commit = options.head_commit(host, gate, head)
        report = monitor(host, gate, commit, sync=push)
    options.show(report, out)
    raise SystemExit(EXIT_CODES[report.verdict])


@click.command("score")
@click.option("--sample", metavar="FILE", type=options.PATH, required=True, help="The new answers.")
@click.option(
    "--scores",
    metavar="FILE",
    type=options.PATH,
    help="Their scores, for judges that are `recorded`.  [default: the lineup's files]",
)
@options.columns
@options.head
@options.criteria
@options.out
@options.push
def score_command(
    sample: Path,
    scores: Path | None,
    columns: dict[str, str],
    head: str | None,
    criteria: Path | None,
    out: Path | None,
    push: bool,
) -> None:
    """Grade new answers with the judges in service.

    It writes a row for each answer to scores.csv under --out, and estimates the mean that each
    earlier label's judges would have given. One batch may spend `budget_usd`. The exit code is 0
    when it is done, 2 for invalid and 3 for incomplete.

    \b
    Example:
      adoptgate score --sample this-week.jsonl --out this-week
    """
    from adoptgate.config.datasets import read_answers, read_scores
    from adoptgate.tools.files import read_data
    from adoptgate.tools.score import score
    from adoptgate.tools.score_report import SCORES, clear_scores, score_report, scores_csv
    from adoptgate.trial.record import MEASUREMENTS

    if out:
        clear_scores(out, *filter(None, [sample, scores]))
    of_scores = options.pop_score_columns(columns)
    recorded = read_data(read_scores, scores, of_scores) if scores else None
    with options.host() as host:
        gate = options.gate_path(host, criteria)
        commit = options.head_commit(host, gate, head)
        read = partial(read_data, read_answers, sample)
        batch = score(host, gate, commit, read, columns=columns, recorded=recorded, sync=push)
    gc.collect()  # the runner's reference cycles still hold the answers
    report, measured = score_report(batch), batch.grades.table.render(batch.grades.ids)
    options.show(report, out, {SCORES: scores_csv(batch), MEASUREMENTS: measured})
    raise SystemExit(EXIT_CODES[report.outcome])
