"""`criteria.lock`: what the data held when it was frozen."""

from typing import Literal

import yaml

from adoptgate.spec.fields import Count, Strict, Text


class Tie(Strict):
    rows: Text
    """The digest of this judge's rows in the baseline."""
    identity: Text | None = None
    """The judge in service under that name when the rows were first frozen."""


class Frozen(Strict):
    digest: Text
    """SHA-256 over the parsed records."""
    size: Count
    """How many records there are."""


class Lock(Strict):
    version: Literal[1]
    """The format of this file."""
    data: dict[str, Frozen] = {}
    """Each data file, by its key in the criteria."""
    baseline_judges: dict[str, Tie] = {}
    """Whose scores the baseline holds, by the name in its `judge` column."""

    def render(self) -> str:
        body = yaml.dump(self.model_dump(exclude_defaults=True), Dumper=_Quoting, sort_keys=False)
        return f"# Written by `adoptgate freeze`. Commit it; do not edit it.\n{body}"


class _Quoting(yaml.SafeDumper):
    """Quotes digests, which YAML 1.2 can otherwise take for numbers."""

    def choose_scalar_style(self) -> str:
        is_text = isinstance(self.event, yaml.ScalarEvent) and str(self.event.tag).endswith("str")
        return '"' if is_text and not self.simple_key_context else super().choose_scalar_style()
