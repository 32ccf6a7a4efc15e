"""One report model for every command.

All text is plain, with backticks around code; each format escapes it. Table cells are plain
throughout.
"""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from adoptgate.decide.results import RuleResult
from adoptgate.errors import Place, Problem
from adoptgate.spec.criteria import Exemption, Kind
from adoptgate.spec.fields import Strict
from adoptgate.trial.record import Spend
from adoptgate.verdicts import EXIT_CODES, Verdict

Tone = Literal["good", "bad", "warning", "neutral"]

TONES: dict[Verdict, Tone] = {
    "adopt": "good",
    "no-swap": "neutral",
    "waived": "neutral",
    "reject": "bad",
    "invalid": "bad",
    "incomplete": "warning",
}
MOST_ROWS = 200


class Table(Strict):
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    omitted: int = 0
    """Rows that were left out for length."""
    folded: bool = True
    """Shown only when the reader asks."""


def table(
    title: str, columns: list[str], rows: list[list[str]], note: str = "", *, folded: bool = True
) -> Table:
    """A table of bounded length. Put the rows that matter most first."""
    omitted = max(0, len(rows) - MOST_ROWS)
    return Table(
        title=title,
        columns=columns,
        rows=rows[:MOST_ROWS],
        note=note,
        omitted=omitted,
        folded=folded,
    )


@dataclass(frozen=True)
class Scatter:
    """Points on the 0 to 1 scale, with the pass line drawn on both axes."""

    title: str
    x_label: str
    y_label: str
    x: list[float]
    y: list[float]
    line: float | None = None


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    shown: str
    interval: tuple[float, float] | None = None
    part: float | None = None
    """How much of the value to draw in a second colour, such as thinking within output."""


@dataclass(frozen=True)
class Bars:
    """Put the bars that matter most first: a long chart is cut."""

    title: str
    bars: list[Bar]
    note: str = ""
    limits: tuple[float, ...] = ()
    """Values to mark with a line across every bar."""


@dataclass(frozen=True)
class Listing:
    """A searchable list of any length. It may quote items and replies.

    Put the rows that matter most first: in a very long list, later rows lose their passages.
    """

    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    passages: int | None = None
    """How many of the last columns hold long text, set in pairs under the row's other cells.
    By default, those from the first column with a long cell."""


Exhibit = Scatter | Bars | Listing


class Report(Strict):
    version: Literal[1] = 1
    headline: str
    tone: Tone
    reason: str
    """One sentence."""
    reason_is_in_table: bool = Field(False, exclude=True)
    """The table of rules says the same, so a page that shows it need not repeat the reason."""
    fix: str = ""
    """What to do next."""
    title: str | None = None
    lead: str = ""
    """What was compared, in one line."""
    rules: list[RuleResult] = []
    summary: list[str] = []
    """Sentences that everyone should read."""
    warnings: list[str] = []
    tables: list[Table] = []
    provenance: dict[str, str] = {}
    spend: Spend = Spend()
    exhibits: list[Exhibit] = Field([], exclude=True)
    """For `report.html` alone, which never goes to the ledger or a comment."""

    @property
    def fails(self) -> bool:
        """Whether the command exits with an error."""
        return self.tone in ("bad", "warning")


class ItemCount(Strict):
    total: int = 0
    scored: int = 0


class GateReport(Report):
    verdict: Verdict
    gate: str
    trial: str | None = None
    kind: Kind | None = None
    base: str | None = None
    head: str | None = None
    items: ItemCount = ItemCount()
    exceptions: list[Exemption] = []
    place: Place | None = None
    """Where an invalid file is wrong."""
    evidence: dict[str, str] = {}
    """The SHA-256 of each file that the verdict rests on."""

    @property
    def fails(self) -> bool:
        return EXIT_CODES[self.verdict] != 0


def of_problem(problem: Problem, gate: str) -> GateReport:
    return GateReport(
        verdict=problem.verdict,
        headline="Invalid: nothing was measured" if problem.verdict == "invalid" else "Incomplete",
        tone=TONES[problem.verdict],
        reason=problem.reason,
        fix=problem.fix,
        gate=gate,
        place=problem.place,
    )
