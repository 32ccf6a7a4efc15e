"""The commands that help to choose a candidate."""

import os
from pathlib import Path

import click

from adoptgate.cli import options
from adoptgate.errors import EXIT_CODES


@click.command("compare")
@click.argument("candidates", nargs=-1, required=True, type=options.PATH)
@options.base
@click.option(
    "--by",
    metavar="METRIC",
    help="The rule that orders the candidates who pass.  [default: cost_change, or the first]",
)
@options.criteria
@options.out
@options.push
def compare_command(
    candidates: tuple[Path, ...],
    base: str,
    by: str | None,
    criteria: Path | None,
    out: Path | None,
    push: bool,
) -> None:
    """Try several candidate lineups against the incumbent, under one budget.

    Each file is read as if it were the gate's lineup. With a `dev_sample` this is practice, and
    uses no attempt; without one, each is a trial on the sample. The exit code is 0 if one meets
    every rule, 1 if none does, 2 for invalid and 3 for incomplete.

    \b
    Example:
      adoptgate compare --base origin/main small.yaml medium.yaml local.yaml
    """
    from adoptgate.pipeline.changes import Proposal
    from adoptgate.report import folder
    from adoptgate.tools.compare import compare
    from adoptgate.tools.compare_report import confirmation_steps, shortlist_report

    with options.host() as host:
        gate, commit = options.gate_path(host, criteria), host.repository.commit(base)
        shortlist = compare(host, Proposal(gate, commit, commit, push), candidates, by)
        root = host.repository.root
        report = shortlist_report(
            shortlist, lambda winner: confirmation_steps(winner, root, base, criteria)
        )
    for listed, outcome in zip(shortlist.shortlisted, shortlist.outcomes, strict=True):
        if out:
            folder.write(out / listed.trial.id[:7], outcome.report, outcome.files)
    options.show(report, out)
    raise SystemExit(report.exit_code)


@click.command("fit")
@click.argument("candidates", nargs=-1, required=True, type=options.PATH)
@options.base
@options.criteria
@click.option(
    "--out",
    metavar="DIR",
    type=options.PATH,
    required=True,
    help="A folder for the lineup and reports.",
)
@options.push
def fit_command(
    candidates: tuple[Path, ...], base: str, criteria: Path | None, out: Path, push: bool
) -> None:
    """Find the cheapest rescale and escalate with which new judges meet the rules.

    Each file is read as if it were the gate's lineup, and grades the `dev_sample`. No attempt is
    used. If one meets the rules with room for sampling error, it is written to DIR/lineup.yaml
    and the exit code is 0. Otherwise it is 1, or 2 for invalid and 3 for incomplete.

    \b
    Example:
      adoptgate fit --base origin/main small.yaml medium.yaml --out fitted
    """
    from adoptgate.pipeline.changes import Proposal
    from adoptgate.tools import files
    from adoptgate.tools.fit import LINEUP, clear_folder, fit
    from adoptgate.tools.fit_report import fit_report

    with options.host() as host:
        gate, commit = options.gate_path(host, criteria), host.repository.commit(base)
        clear_folder(out, candidates)
        fitting = fit(host, Proposal(gate, commit, commit, push), candidates)
        in_service = host.repository.root / fitting.base.lineup_document.path
    if fitting.is_offered:
        files.create_file(out / LINEUP, fitting.candidates[0].lineup)
    report = fit_report(fitting, files.copy_command(out / LINEUP, in_service))
    options.show(report, out)
    raise SystemExit(report.exit_code)


@click.command("rank")
@click.option(
    "--sample",
    metavar="FILE",
    type=options.PATH,
    required=True,
    help="The answers, or with --model the cases.",
)
@click.option(
    "--scores", metavar="FILE", type=options.PATH, help="Recorded scores: id, judge, score."
)
@click.option(
    "--scale", metavar="LOW HIGH", type=(float, float), help="The scale of the recorded scores."
)
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    help="A model to call on each case: ENDPOINT/MODEL, or a lineup file. Repeatable.",
)
@click.option("--by", metavar="COLUMN", help="Also rank within each value.  [default: domain]")
@click.option(
    "--vendor",
    "vendors",
    metavar="NAME=VENDOR",
    multiple=True,
    callback=options.parse_pairs,
    help="Who made a judge or a system, where its name does not say. Repeatable.",
)
@click.option(
    "--keep-own-vendor", is_flag=True, help="Let judges score their own vendor's systems."
)
@click.option(
    "--dimension", metavar="NAME", help="The dimension to rank on, if the judges have several."
)
@options.columns
@options.criteria
@options.out
@options.push
def rank_command(
    sample: Path,
    scores: Path | None,
    scale: tuple[float, float] | None,
    models: tuple[str, ...],
    by: str | None,
    vendors: dict[str, str],
    keep_own_vendor: bool,
    dimension: str | None,
    columns: dict[str, str],
    criteria: Path | None,
    out: Path | None,
    push: bool,
) -> None:
    """Rank systems with a panel of judges, without labels.

    With --scores it needs no gate and calls nothing. Otherwise the lineup's judges are called,
    under the criteria's budget. Missing scores are reported, and do not stop the ranking.

    \b
    Examples:
      adoptgate rank --sample answers.csv --scores scores.csv --scale 1 5
      adoptgate rank --sample cases.jsonl --model lab/small --model lab/big
    """
    from adoptgate.config.datasets import read_answers, read_sample, read_scores
    from adoptgate.tools import files
    from adoptgate.tools.rank_report import rank_report
    from adoptgate.tools.rank_scores import Choices
    from adoptgate.trial.record import MEASUREMENTS

    if bool(scores) != bool(scale):
        raise click.UsageError("--scores and --scale go together.")
    if scores and models:
        raise click.UsageError("--scores are for stored answers, so they do not go with --model.")
    of_scores = options.pop_score_columns(columns)
    items = files.read_data(read_sample if models else read_answers, sample, columns)
    choices = Choices(by, vendors, keep_own_vendor, dimension)
    if scores and scale:
        from adoptgate.tools.rank import recorded_scoresheet

        ratings = files.read_data(read_scores, scores, of_scores)
        sheet = recorded_scoresheet(items, ratings, scale, choices)
        scored = {MEASUREMENTS: sheet.measurements.render(items.ids)}
        return options.show(rank_report(sheet), out, scored)

    from adoptgate.tools.rank import rank

    with options.host() as host:
        gate = options.gate_path(host, criteria)
        result = rank(host, gate, items, models, choices, sync=push)
    options.show(result.report, out, result.files)
    assert result.verdict
    raise SystemExit(EXIT_CODES[result.verdict.outcome])


_BLUEPRINT = "blueprint.yaml"

_blueprint = click.option(
    "--blueprint",
    metavar="FILE",
    type=options.PATH,
    help=f"The file between the two steps.  [default: {_BLUEPRINT}, beside the criteria]",
)


@click.group("generate")
def generate_command() -> None:
    """Have teacher models write a fresh sample, in two steps with a file to edit between them.

    \b
    Example:
      adoptgate generate attributes "Answer billing questions" --teacher lab/big
      adoptgate generate cases
    """


@generate_command.command("attributes")
@click.argument("task")
@click.option(
    "--teacher",
    "teachers",
    metavar="ENDPOINT/MODEL",
    multiple=True,
    required=True,
    help="A model that proposes attributes, and later writes cases. Repeatable.",
)
@click.option(
    "--candidate",
    "candidates",
    metavar="MODEL",
    multiple=True,
    help="A model that will be tried on the cases, to check for a shared vendor. Repeatable.",
)
@click.option("--size", type=int, default=100, show_default=True, help="How many cases to plan.")
@click.option(
    "--max-output-tokens", type=int, default=4000, show_default=True, help="For each reply."
)
@click.option(
    "--param",
    "params",
    metavar="NAME=VALUE",
    multiple=True,
    callback=options.parse_typed_pairs,
    help="Sent to every teacher, such as reasoning_effort=low. Repeatable.",
)
@_blueprint
@options.criteria
@options.push
def attributes(
    task: str,
    teachers: tuple[str, ...],
    candidates: tuple[str, ...],
    size: int,
    max_output_tokens: int,
    params: dict[str, object],
    blueprint: Path | None,
    criteria: Path | None,
    push: bool,
) -> None:
    """Propose attributes and a rubric for TASK, in a blueprint. It takes one call a teacher.

    \b
    Example:
      adoptgate generate attributes "Answer billing questions" --teacher lab/big --size 200
    """
    from adoptgate.tools import files
    from adoptgate.tools.generate_teachers import propose

    settings = {"max_output_tokens": max_output_tokens, "params": params}
    teaching = [{"use": use, **settings} for use in dict.fromkeys(teachers)]
    wanted = {"task": task, "teachers": teaching, "size": size, "candidates": [*candidates]}
    given = {"blueprint": blueprint, "criteria": criteria}
    flags = "".join(f" --{name} {files.shell_path(path)}" for name, path in given.items() if path)
    with options.host() as host:
        gate = options.gate_path(host, criteria)
        path = blueprint or _beside(host.repository.root / gate)
        next_step = f"adoptgate generate cases{flags}"
        options.show(propose(host, gate, wanted, path, next_step, sync=push), None)


@generate_command.command("cases")
@_blueprint
@options.criteria
@options.push
def cases(blueprint: Path | None, criteria: Path | None, push: bool) -> None:
    """Write the cases that a blueprint asks for. An interrupted run can be resumed.

    \b
    Example:
      adoptgate generate cases
    """
    from adoptgate.tools.generate import write_cases

    with options.host() as host:
        gate = options.gate_path(host, criteria)
        path = blueprint or _beside(host.repository.root / gate)
        options.show(write_cases(host, gate, path, sync=push), None)


def _beside(criteria: Path) -> Path:
    return Path(os.path.relpath(criteria.with_name(_BLUEPRINT)))
