"""What became of one rule. This is an entry of `rules` in `report.json`."""

from adoptgate.spec.fields import Strict
from adoptgate.spec.rules import Rule
from adoptgate.verdicts import Status


class SliceResult(Strict):
    name: str
    items: int
    value: float | None
    status: Status


class Shown(Strict):
    """The rule as a row of a table."""

    title: str
    limit: str
    value: str
    detail: str = ""
    interval: str = ""

    @property
    def result(self) -> str:
        return f"{self.value} ({self.detail})" if self.detail else self.value


class RuleResult(Strict):
    metric: str
    value: float | None
    """With `each`, that of the worst slice."""
    interval: tuple[float, float | None] | None
    """Two-sided, at 95%. An open upper end is null."""
    status: Status
    rule: Rule
    bounds: tuple[float, float | None] | None = None
    """The one-sided bounds that a rule with `confidence` was decided on."""
    estimated_from: int | None = None
    """How many items the value rests on, where that is not the whole sample."""
    why: str = ""
    """Why it is undecided."""
    slices: list[SliceResult] = []
    """Worst first."""
    line: int | None = None
    """Where the criteria file states it."""
    inherited_from: str | None = None
    """The earlier trial whose rule this is."""
    shown: Shown

    @property
    def binding(self) -> bool:
        return not self.rule.advisory
