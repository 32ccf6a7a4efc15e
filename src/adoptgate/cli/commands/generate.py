import os
from pathlib import Path

import click

from adoptgate.cli import options, pairs

_BLUEPRINT = "blueprint.yaml"

_blueprint = click.option(
    "--blueprint",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help=f"The file between the two steps.  [default: {_BLUEPRINT}, beside the criteria]",
)


@click.group("generate")
def command() -> None:
    """Have teacher models write a fresh sample, in two steps with a file to edit between them.

    \b
    Example:
      adoptgate generate attributes "Answer billing questions" --teacher lab/big
      adoptgate generate cases
    """


@command.command("attributes")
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
    callback=pairs.settings,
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
    from adoptgate.choose import files
    from adoptgate.choose.generate import proposing

    settings = {"max_output_tokens": max_output_tokens, "params": params}
    staff = [{"use": use, **settings} for use in dict.fromkeys(teachers)]
    wanted = {"task": task, "teachers": staff, "size": size, "candidates": [*candidates]}
    given = {"blueprint": blueprint, "criteria": criteria}
    flags = "".join(f" --{name} {files.typed(path)}" for name, path in given.items() if path)
    with options.host() as host:
        gate = options.gate_path(host, criteria)
        path = blueprint or _beside(host.repository.root / gate)
        next_step = f"adoptgate generate cases{flags}"
        options.show(proposing.propose(host, gate, wanted, path, next_step, sync=push), None)


@command.command("cases")
@_blueprint
@options.criteria
@options.push
def cases(blueprint: Path | None, criteria: Path | None, push: bool) -> None:
    """Write the cases that a blueprint asks for. A run that stops goes on where it left off.

    \b
    Example:
      adoptgate generate cases
    """
    from adoptgate.choose.generate import writing

    with options.host() as host:
        gate = options.gate_path(host, criteria)
        path = blueprint or _beside(host.repository.root / gate)
        options.show(writing.write(host, gate, path, sync=push), None)


def _beside(criteria: Path) -> Path:
    return Path(os.path.relpath(criteria.with_name(_BLUEPRINT)))
