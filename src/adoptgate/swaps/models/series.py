"""Where a model swap's measurements stand in the table. Measuring and deciding both read this."""

from dataclasses import dataclass

from adoptgate import digests
from adoptgate.measure import comparing
from adoptgate.measurements import Series
from adoptgate.snapshot.resolved import Lineup, Model
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.checks import Check
from adoptgate.spec.model_swap import ModelSwap
from adoptgate.spec.rules import SwapSection
from adoptgate.swaps.models import needs
from adoptgate.trial.evidence import Evidence
from adoptgate.trial.record import Trial

NOT_APPLICABLE = "not applicable"
"""The label of a check's result on a case that its `when` leaves out."""
CONTROL = "control"
"""The subject of a suite's run with a model that does not exist."""


@dataclass(frozen=True)
class Side:
    """The incumbent, the candidate or the null answer."""

    name: str
    model: Model
    repeats: int = 1
    trial: str = ""
    """Set where the answers must be this trial's own, so that no other trial's fill in."""

    def answers(self, repeat: int) -> Series:
        return Series(self.model.identity, self.trial, repeat % self.repeats)

    def gave(self, answers: Series) -> bool:
        return answers == self.answers(answers.repeat)

    @property
    def subject(self) -> str:
        identity = self.model.identity
        return digests.short([identity, self.trial]) if self.trial else identity

    def scored_by(self, instrument: str, repeat: int) -> Series:
        return Series(instrument, self.subject, repeat % self.repeats)


def sides(trial: Trial, section: ModelSwap, *, timed: bool) -> tuple[Side, Side]:
    """Yesterday's timings, or the answers of yesterday's application, are no fair comparison."""

    def side(name: str, model: Model | None) -> Side:
        assert model
        if model.recorded:
            return Side(name, model)
        is_own = section.command or (timed and not section.suite)  # a suite's are never reused
        return Side(name, model, section.repeats, trial.id if is_own else "")

    return side("incumbent", trial.incumbent.model), side("candidate", trial.candidate.model)


def sides_in(evidence: Evidence) -> tuple[Side, Side]:
    trial, section = evidence.record.trial, evidence.criteria.model_swap
    assert section
    timed = sides(trial, section, timed=True)
    # An earlier rule on latency may have called for timing, which today's rules do not show.
    if any(side.trial and evidence.measurements.column(side.answers(0)) for side in timed):
        return timed
    return sides(trial, section, timed=needs.timing(section))


def null_side(answer: str) -> Side:
    return Side("null answer", Model(identity=digests.short(["null answer", answer])))


def comparison(instrument: str, first: Side, second: Side, repeat: int) -> Series:
    repeats = max(first.repeats, second.repeats)
    return Series(instrument, f"{first.subject}:{second.subject}", repeat % repeats)


def of_check(check: Check, section: ModelSwap, trial: Trial) -> str:
    """A check's identity. A function's source is not in the evidence, but is in the scorer."""
    source = check.python and (section.commit or trial.scorer)
    return digests.short([check.model_dump(exclude={"name"}, exclude_defaults=True), source])


def of_suite(section: ModelSwap) -> str:
    assert section.suite
    suite = section.suite.model_dump(exclude={"timeout_seconds", "reads"}, exclude_defaults=True)
    return digests.short([suite, section.commit])


def scorer(gate: Snapshot, lineup: Lineup) -> str:
    """All that shapes the measurements. Limits, `pass_line` among them, only read those."""
    section = gate.criteria.model_swap
    assert section
    judges = lineup.panel.judges if lineup.panel else []
    how, command = needs.comparisons(section), section.command
    checks = [check.model_dump(exclude={"name"}, exclude_defaults=True) for check in section.checks]
    return digests.short({
        "checks": sorted(map(digests.short, checks)),
        "files": {path: gate.files.version(gate.locate(path)) for path in section.files},
        "grades": sorted(judge.identity for judge in judges if needs.grades(section)),
        "comparisons": sorted(comparing.instrument(judge, how) for judge in judges if how),
        "command": command and command.model_dump(include={"run", "setup", "reply"}),
        "suite": section.suite and of_suite(section),
        "repeats": section.repeats,
        "null_answer": section.null_answer,
        "timed": needs.timing(section),
    })  # fmt: skip


def as_of(section: SwapSection, commit: str) -> SwapSection:
    return section.model_copy(update={"commit": commit})
