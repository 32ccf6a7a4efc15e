"""The commands that run, check and audit a gate."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from adoptgate import DEFAULT_CRITERIA
from adoptgate.cli import options
from adoptgate.errors import EXIT_CODES, Invalid, Problem
from adoptgate.host import Host
from adoptgate.text import code, count, log_safe

if TYPE_CHECKING:
    from adoptgate.pipeline.changes import RunResult
    from adoptgate.report.model import GateReport


@click.command("run")
@options.base
@options.head
@options.criteria
@options.out
@options.push
def run_command(
    base: str, head: str | None, criteria: Path | None, out: Path | None, push: bool
) -> None:
    """Run the gate on the merge of the head into the base.

    It measures commits, not the work tree. The exit code is 0 for adopt, no-swap and waived, 1 for
    reject, 2 for invalid and 3 for incomplete.

    \b
    Example:
      adoptgate run --base origin/main --out adoptgate-report
    """
    from adoptgate.pipeline.changes import Proposal, run_gate

    def run(host: Host, gate: str) -> "RunResult[GateReport]":
        rules = host.repository.commit(base)
        proposal = Proposal(gate, rules, options.head_commit(host, gate, head), sync=push)
        if proposal.base == proposal.head:
            click.echo("Note: the base and the head are the same commit.", err=True)
        result = run_gate(host, proposal)
        if criteria or result.files or result.report.verdict not in ("no-swap", "invalid"):
            return result
        warnings = [*result.report.warnings, *_other_gates(host, proposal.head, gate)]
        return replace(result, report=result.report.model_copy(update={"warnings": warnings}))

    _report_and_exit(run, criteria, out)


def _report_and_exit(
    work: Callable[[Host, str], "RunResult[GateReport]"], criteria: Path | None, out: Path | None
) -> None:
    """A problem gets a report too, so that `--out` always has one."""
    from adoptgate.pipeline.changes import RunResult
    from adoptgate.report.model import GateReport

    try:
        with options.host() as host:
            result = work(host, options.gate_path(host, criteria))
    except Problem as problem:
        result = RunResult(GateReport.of_problem(problem, str(criteria or DEFAULT_CRITERIA)))
    options.show(result.report, out, result.files)
    raise SystemExit(EXIT_CODES[result.report.verdict])


def _other_gates(host: Host, commit: str, gate: str) -> Iterator[str]:
    """A warning for each. A gate is a criteria file with its lock beside it."""
    from adoptgate.config.snapshot import Snapshot, lock_path
    from adoptgate.trees import Committed

    paths = {path for _, _, path in host.repository.list_tree(commit, "-r")}
    for path in sorted(path for path in paths - {gate} if path.endswith((".yaml", ".yml"))):
        if lock_path(path) in paths:
            with suppress(Invalid):  # other tools have such pairs too
                Snapshot(Committed(host.repository, commit), path)
                yield f"There is another gate, which was not run: add {code(f'--criteria {path}')}."


@click.command("try")
@click.option(
    "--base", metavar="REF", help="The commit with the rules.  [default: the default branch]"
)
@click.option("--only", metavar="ID", multiple=True, help="Run only this case. Repeatable.")
@click.option("--failed", is_flag=True, help="Run only the cases that failed in the last try.")
@options.criteria
@options.out
def try_command(
    base: str | None, only: tuple[str, ...], failed: bool, criteria: Path | None, out: Path | None
) -> None:
    """Test your uncommitted changes against the base's rules.

    This is practice, and does not count as an attempt. It uses the `dev_sample` if there is one,
    and has the exit codes of `run`.

    \b
    Example:
      adoptgate try --failed
    """
    from adoptgate.pipeline.changes import Proposal
    from adoptgate.pipeline.practice import practise, usual_base

    def run(host: Host, gate: str) -> "RunResult[GateReport]":
        rules = host.repository.commit(base) if base else usual_base(host.repository)
        proposal = Proposal(gate, rules, host.repository.commit_work_tree(), only=only or None)
        return practise(host, proposal, only_failed=failed)

    _report_and_exit(run, criteria, out)


@click.command("plan")
@options.base
@options.head
@options.criteria
@options.out
@click.option(
    "--pilot",
    metavar="N",
    type=click.IntRange(min=1),
    help="First have the incumbent do N items twice, to measure its noise. This makes calls.",
)
def plan_command(
    base: str, head: str | None, criteria: Path | None, out: Path | None, pilot: int | None
) -> None:
    """Estimate a trial's cost, and how small a regression it can detect.

    Without --pilot, it calls nothing and needs no key. With no swap between the base and the
    head, it plans for a candidate like the incumbent.

    \b
    Example:
      adoptgate plan --base origin/main
    """
    from adoptgate.config.snapshot import Snapshot
    from adoptgate.pipeline.changes import Proposal, classify
    from adoptgate.pipeline.plan import plan_gate, plan_swap
    from adoptgate.pipeline.swap import Swap
    from adoptgate.trees import Committed

    with options.host() as host:
        repository, gate = host.repository, options.gate_path(host, criteria)
        proposal = Proposal(gate, repository.commit(base), options.head_commit(host, gate, head))
        found = classify(host, proposal)
        if isinstance(found, Swap):
            plan = plan_swap(host, found, pilot=pilot)
        elif found.report.verdict == "no-swap":
            merged = Committed(repository, *repository.merge(proposal.base, proposal.head))
            plan = plan_gate(host, proposal, Snapshot(merged, gate), pilot=pilot)
        else:
            options.show(found.report, out)
            raise SystemExit(EXIT_CODES[found.report.verdict])
    options.show(plan, out)


@click.command("freeze")
@options.criteria
def freeze_command(criteria: Path | None) -> None:
    """Check the gate's files and write their lock.

    Commit the lock with the criteria and the data, in a pull request of its own.

    \b
    Example:
      adoptgate freeze
    """
    from adoptgate.config.snapshot import lock_path
    from adoptgate.pipeline.freeze import freeze

    with options.host() as host:
        gate = options.gate_path(host, criteria)
        lock, warnings = freeze(host, gate)
    for key, frozen in lock.data.items():
        click.echo(f"{key}: {count(frozen.size, 'row')}, digest {frozen.digest[:12]}")
    for warning in warnings:
        click.echo(f"Warning: {log_safe(warning)}", err=True)
    click.echo(f"Wrote {log_safe(lock_path(gate))}. Commit it with the criteria.")


@click.command("release")
@options.head
@options.criteria
@options.out
@options.fetch
def release_command(head: str | None, criteria: Path | None, out: Path | None, fetch: bool) -> None:
    """Check that the lineup at a commit may be released.

    The exit code is 0 only if it was adopted or waived, or is the first one ever registered.
    If the criteria have a `calibration` section with `gate`, the judges also need a live licence.

    \b
    Example:
      adoptgate release --head v2.3.0
    """
    from adoptgate.pipeline.release import release

    with options.host() as host:
        gate = options.gate_path(host, criteria)
        commit = options.head_commit(host, gate, head)
        report = release(host, gate, commit, sync=fetch)
    options.show(report, out)
    raise SystemExit(EXIT_CODES[report.verdict])


MOST_DIFFERENCES = 20


@click.command("verify")
@click.argument("target", metavar="DIR_OR_TRIAL")
@options.criteria
def verify_command(target: str, criteria: Path | None) -> None:
    """Recompute a verdict from its evidence, offline.

    Give a report folder, or a trial's id from the ledger. The evidence names its own gate, so
    --criteria is not needed. The exit code is 0 only if everything agrees.

    \b
    Example:
      adoptgate verify 3f9a1c2
    """
    from adoptgate.pipeline import verify

    with ExitStack() as stack:
        if Path(target).is_dir():
            try:
                repository = stack.enter_context(options.host()).repository
            except Invalid:
                repository = None
            result = verify.verify_folder(Path(target), repository)
        else:
            result = verify.verify_trial(target, stack.enter_context(options.host()).repository)
    for word, lines in (
        ("Agrees", result.agreed),
        ("Not checked", result.unchecked),
        ("Note", result.notes),
        ("Differs", result.differences[:MOST_DIFFERENCES]),
    ):
        for line in lines:
            click.echo(f"{word}: {log_safe(line)}")
    if result.differences:
        click.secho("The evidence does not support the report.", fg="red", bold=True)
        raise SystemExit(1)
    click.secho(f"Verified: the verdict is {result.outcome}.", fg="green", bold=True)


@click.command("history")
@options.head
@options.criteria
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "markdown", "json"]),
    default="table",
    show_default=True,
    help="How to print it.",
)
@options.fetch
def history_command(head: str | None, criteria: Path | None, form: str, fetch: bool) -> None:
    """List every trial and amendment, and the chain of judge labels.

    \b
    Example:
      adoptgate history --format markdown > audit.md
    """
    from adoptgate.report import markdown, terminal
    from adoptgate.tools.history import history

    with options.host() as host:
        gate = options.gate_path(host, criteria)
        found = history(host, gate, host.repository.commit(head or "HEAD"), sync=fetch)
    if form == "json":
        blocks = [found.model_dump_json(indent=2)]
    elif form == "markdown":
        blocks = [
            f"## {t.title}\n\n{markdown.grid(t, len(t.rows)) or t.note}" for t in found.tables()
        ]
    else:
        blocks = [terminal.grid(table, len(table.rows)) for table in found.tables()]
    if found.gaps and form != "json":
        blocks.append(" ".join([*found.gaps, "`--fetch` gets what `origin` has."]))
    click.echo("\n\n".join(blocks))


@click.command("action")
@click.option(
    "--criteria",
    metavar="PATH",
    envvar="INPUT_CRITERIA",
    default=DEFAULT_CRITERIA,
    show_default=True,
    show_envvar=True,
    help="The gate's criteria file, from the workspace.",
)
@click.option(
    "--out",
    metavar="DIR",
    envvar="INPUT_OUT",
    default="adoptgate-report",
    show_default=True,
    show_envvar=True,
    help="A folder for the reports, from the workspace.",
)
def action_command(criteria: str, out: str) -> None:
    """Run the gate as a step of a GitHub Actions job.

    It reads the event, fetches what the checkout lacks, pushes the ledger, comments on the pull
    request and sets the outputs. The token comes from INPUT_TOKEN, or else GITHUB_TOKEN.

    \b
    Example:
      INPUT_TOKEN=... adoptgate action
    """
    from adoptgate.github.job import Job
    from adoptgate.github.step import Step

    # A container's first process ignores SIGTERM unless it has a handler.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        verdict = Step(Job(os.environ, sys.stdout), criteria.strip(), out.strip()).run()
    finally:
        signal.signal(signal.SIGTERM, before)
    raise SystemExit(EXIT_CODES[verdict])
