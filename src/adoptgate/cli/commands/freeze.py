from pathlib import Path

import click

from adoptgate.cli import options
from adoptgate.text import count, log_safe


@click.command("freeze")
@options.criteria
def command(criteria: Path | None) -> None:
    """Check the gate's files and write their lock.

    Commit the lock with the criteria and the data, in a pull request of its own.

    \b
    Example:
      adoptgate freeze
    """
    from adoptgate.gate import freezing
    from adoptgate.snapshot.snapshot import lock_path

    with options.host() as host:
        gate = options.gate_path(host, criteria)
        lock, warnings = freezing.freeze(host, gate)
    for key, frozen in lock.data.items():
        click.echo(f"{key}: {count(frozen.size, 'row')}, digest {frozen.digest[:12]}")
    for warning in warnings:
        click.echo(f"Warning: {log_safe(warning)}", err=True)
    click.echo(f"Wrote {log_safe(lock_path(gate))}. Commit it with the criteria.")
