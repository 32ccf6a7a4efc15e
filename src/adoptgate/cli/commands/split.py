from pathlib import Path

import click

from adoptgate.cli import pairs
from adoptgate.text import count, log_safe


@click.command("split")
@click.argument("sample", type=click.Path(path_type=Path))
@click.option(
    "--screening",
    metavar="PERCENT",
    type=click.IntRange(1, 99),
    default=50,
    show_default=True,
    help="The share of items to screen candidates on.",
)
@pairs.columns
def command(sample: Path, screening: int, columns: dict[str, str]) -> None:
    """Split a sample into a part to compare candidates on, and a part to confirm the winner on.

    Items that share a task or an input stay together. Both parts are written beside the sample.

    \b
    Example:
      adoptgate split .adoptgate/cases.jsonl --screening 40
    """
    from adoptgate.choose import splitting

    for path, size in splitting.split(sample, screening / 100, columns).items():
        click.echo(log_safe(f"Wrote {path}: {count(size, 'item')}"))
    click.echo(
        "Next: make the screening part the criteria's `sample`, run `adoptgate freeze` and merge "
        "that. Then run `adoptgate compare`."
    )
