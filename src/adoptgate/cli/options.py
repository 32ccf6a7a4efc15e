"""What the commands share: options, the host, and printing a report."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from adoptgate import DEFAULT_CRITERIA
from adoptgate.content import Content
from adoptgate.errors import Invalid
from adoptgate.git import Repository
from adoptgate.host import Host
from adoptgate.text import code, codes
from adoptgate.trees import Committed

if TYPE_CHECKING:
    from adoptgate.report.model import Report

PATH = click.Path(path_type=Path)


def _prepared(_: click.Context, __: click.Parameter, out: Path | None) -> Path | None:
    """A folder that cannot take the reports is refused before anything is paid for."""
    if out:
        from adoptgate.report import folder

        folder.prepare(out)
    return out


criteria = click.option(
    "--criteria",
    metavar="PATH",
    type=PATH,
    help=f"The gate's criteria file.  [default: {DEFAULT_CRITERIA}]",
)
base = click.option(
    "--base", metavar="REF", required=True, help="The commit with the rules and the incumbent."
)
head = click.option("--head", metavar="REF", help="The commit to judge.  [default: HEAD]")
out = click.option(
    "--out",
    metavar="DIR",
    type=PATH,
    callback=_prepared,
    help="A folder for the reports.",
)
fetch = click.option(
    "--fetch", is_flag=True, help="First fetch the ledger and any missing history."
)
push = click.option("--push", is_flag=True, help="Fetch and push the ledger, through `origin`.")


@contextmanager
def host() -> Iterator[Host]:
    with Repository(Path.cwd(), os.environ) as repository:
        yield Host(repository, os.environ, sys.stderr)


def gate_path(host: Host, given: Path | None) -> str:
    """The criteria file from the repository's root, which is also the gate's name."""
    if given is None:
        return DEFAULT_CRITERIA
    path = Path(os.path.normpath(Path.cwd() / given))
    if not path.is_relative_to(host.repository.root):
        raise Invalid(f"{code(given)} is outside the repository.", "Name a file that git holds.")
    return path.relative_to(host.repository.root).as_posix()


def head_commit(host: Host, gate: str, head: str | None) -> str:
    """With no `--head` this is HEAD, which must then hold what the user sees in the work tree."""
    from adoptgate.config.snapshot import Snapshot

    commit = host.repository.commit(head or "HEAD")
    if head is None:
        paths = [gate]
        with suppress(Invalid):  # the command itself reports files that are broken
            paths = Snapshot(Committed(host.repository, commit), gate).watched_paths
        # A file that Git LFS holds is checked against its pointer when it is read.
        files = Committed(host.repository, commit)
        if changed := [p for p in host.repository.uncommitted(paths) if not files.is_lfs(p)]:
            raise Invalid(
                f"The work tree has uncommitted changes to {codes(changed)}, and only commits "
                "are measured.",
                "Commit them, or measure them with `adoptgate try`. `--head HEAD` uses the last "
                "commit without them.",
            )
    return commit


def show(report: "Report", out: Path | None, evidence: Mapping[str, Content] | None = None) -> None:
    from adoptgate.report import folder, terminal

    click.echo(terminal.render(report, min(100, shutil.get_terminal_size((100, 24)).columns)))
    if out:
        folder.write(out, report, evidence or {})
        click.echo(f"\nReports are in {click.format_filename(out)}")


def parse_pairs(
    _: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    pairs = {}
    for written in given:
        name, _equals, value = map(str.strip, written.rpartition("="))
        if not (name and value):
            raise click.BadParameter(f"write it as {option.metavar}")
        pairs[name] = value
    return pairs


def parse_typed_pairs(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> object:
    """Each value as JSON where it is that, and otherwise as text."""
    typed: dict[str, object] = {}
    for name, value in parse_pairs(context, option, given).items():
        try:
            typed[name] = json.loads(value)
        except ValueError:
            typed[name] = value
    return typed


def _columns(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> object:
    return parse_pairs(context, option, tuple(pair.casefold() for pair in given))


columns = click.option(
    "--column",
    "columns",
    metavar="OURS=THEIRS",
    multiple=True,
    callback=_columns,
    help="Another name for a column, such as system=model. Repeatable.",
)


def pop_score_columns(columns: dict[str, str]) -> dict[str, str]:
    """Removes and returns the `--column` pairs that are for the score file, not the sample."""
    return {name: columns.pop(name) for name in columns.keys() & {"judge", "score"}}
