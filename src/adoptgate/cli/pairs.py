"""Options that are given as NAME=VALUE."""

import json

import click


def parse(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for written in given:
        name, _equals, value = map(str.strip, written.rpartition("="))
        if not (name and value):
            raise click.BadParameter(f"write it as {option.metavar}")
        pairs[name] = value
    return pairs


def settings(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> object:
    """Each value as JSON where it is that, and otherwise as text."""
    typed: dict[str, object] = {}
    for name, value in parse(context, option, given).items():
        try:
            typed[name] = json.loads(value)
        except ValueError:
            typed[name] = value
    return typed


def _columns(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> object:
    return parse(context, option, tuple(pair.casefold() for pair in given))


columns = click.option(
    "--column",
    "columns",
    metavar="OURS=THEIRS",
    multiple=True,
    callback=_columns,
    help="Another name for a column, such as system=model. Repeatable.",
)
