"""What a model swap must measure for its rules, and which series of the table holds each part."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from adoptgate import digests
from adoptgate.config.checks import Check
from adoptgate.config.criteria import ModelSwap, Rule, SwapSection
from adoptgate.config.lineup import Pairwise
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide.metrics import METRICS
from adoptgate.runner.jobs import comparison_instrument
from adoptgate.trial.lineups import Lineup, Model
from adoptgate.trial.measurements import Measurement, Measurements, Series
from adoptgate.trial.record import Evidence, Trial

Basis = Literal["pass_line", "grades", "comparisons", "cost", "calls", "latency", "scores"]
_STATED: tuple[Basis, ...] = ("pass_line", "grades", "comparisons", "cost", "calls", "latency")


def rule_basis(rule: Rule) -> Basis:
    """`pass_line` is pass or fail. `scores` are the judges', or else the share of checks passed."""
    needs = METRICS[rule.metric].needs if rule.metric in METRICS else frozenset()
    return next((one for one in _STATED if one in needs), "scores")


def is_about_quality(rule: Rule) -> bool:
    return rule_basis(rule) not in ("cost", "calls", "latency")


def needs_grades(section: ModelSwap) -> bool:
    """Whether judges grade each answer."""
    return section.pass_line is not None or any(
        rule_basis(rule) == "grades" or rule.question for rule in section.rules
    )


def needed_comparisons(section: ModelSwap) -> Pairwise | None:
    """How judges compare the two answers, if they do."""
    wanted = any(rule_basis(rule) == "comparisons" for rule in section.rules)
    return (section.pairwise or Pairwise()) if wanted else None


def needs_judges(section: ModelSwap) -> bool:
    return needs_grades(section) or needed_comparisons(section) is not None


def needs_timing(section: ModelSwap) -> bool:
    return any(rule_basis(rule) == "latency" for rule in section.rules)


def rests_on_judges(rule: Rule, section: ModelSwap) -> bool:
    if rule.check or not is_about_quality(rule):
        return False
    if rule_basis(rule) == "pass_line":
        return bool(rule.question) or section.pass_line is not None
    return rule_basis(rule) == "comparisons" or needs_grades(section)


def named_check(rule: Rule, section: ModelSwap) -> Check | None:
    return next((check for check in section.checks if check.name == rule.check), None)


def is_on_every_item(section: SwapSection, rule: Rule) -> bool:
    assert isinstance(section, ModelSwap)
    check = named_check(rule, section)
    return not (check and check.when)


NOT_APPLICABLE = "not applicable"
"""The label of a check's result on a case that its `when` leaves out."""
SKIPPED, ABSENT = "the test was skipped", "the test was absent"
CONTROL = "control"
"""The subject of a suite's run with a model that does not exist."""
SCORING_VERSION = 2
"""Raise it when a check or a JUnit report is read differently, so that old scores are not reused.

It is part of the names of series, and not of a trial's id, so verdicts in the ledger stand.
"""


def versioned_names(identity: str) -> list[str]:
    """The name that results have under each scoring version, newest first."""
    return [*(digests.short([identity, v]) for v in range(SCORING_VERSION, 1, -1)), identity]


@dataclass(frozen=True)
class Arm:
    """The incumbent, the candidate or the null answer."""

    name: str
    model: Model
    repeats: int = 1
    trial: str = ""
    """Set when answers from other trials must not be reused. It is part of the series' name."""
    suite_subject: str = ""
    """For a suite, the model's identity under a scoring version."""

    first: int = 0
    """The number of its first round that counts."""
    is_pooled: bool = False
    """It may have more rounds than the other side, and those are not compared pairwise."""

    def answers(self, repeat: int) -> Series:
        return Series(self.model.identity, self.trial, self.first + repeat % self.repeats)

    @property
    def subject(self) -> str:
        identity = self.model.identity
        if self.trial:
            return digests.short([identity, self.trial])
        return self.suite_subject or identity

    def scored_by(self, instrument: str, repeat: int) -> Series:
        return Series(instrument, self.subject, self.first + repeat % self.repeats)


MOST_ROUNDS = 8


def arms_of(trial: Trial, section: ModelSwap, *, timed: bool) -> tuple[Arm, Arm]:
    """The two arms. Timed answers and a command's answers are never reused from another trial."""

    def side(name: str, model: Model | None) -> Arm:
        assert model
        if model.recorded:
            return Arm(name, model)
        repeats, is_own = section.repeats or 1, section.command or timed
        if not section.suite:
            return Arm(name, model, repeats, trial.inputs_hash if is_own else "")
        return Arm(name, model, repeats, suite_subject=versioned_names(model.identity)[0])

    return side("incumbent", trial.incumbent.model), side("candidate", trial.candidate.model)


def in_round(sides: tuple[Arm, Arm], evidence: Evidence) -> tuple[Arm, Arm]:
    """The arms with the rounds that count by the evidence's round.

    The incumbent's rounds from earlier trials are pooled. Those that got it adopted may have been
    lucky, so they serve in the first round alone, and only if there are no others.
    """
    (old, new), plan, number = sides, evidence.context.rounds, evidence.round
    if plan:
        first = plan.adopted_on if number > 1 or plan.known > plan.adopted_on else 0
        new = replace(new, repeats=1 if new.model.recorded else number)
        if not old.model.recorded:
            old = replace(old, first=first, repeats=max(number, plan.known - first), is_pooled=True)
    if stored := evidence.run.stored_rounds:
        old = replace(old, first=0, repeats=stored, is_pooled=True)
    return old, new


def arms_in(evidence: Evidence) -> tuple[Arm, Arm]:
    trial, section = evidence.trial, evidence.section
    assert isinstance(section, ModelSwap)
    sides = arms_of(trial, section, timed=True)
    if section.suite:
        sides = _as_stored(sides[0], section, evidence), _as_stored(sides[1], section, evidence)
    # An earlier rule on latency may have called for timing, which today's rules do not show.
    elif not any(side.trial and evidence.measurements.column(side.answers(0)) for side in sides):
        sides = arms_of(trial, section, timed=needs_timing(section))
    return in_round(sides, evidence)


def _as_stored(side: Arm, section: ModelSwap, evidence: Evidence) -> Arm:
    """The side of a suite, under the scoring version that the evidence was measured with."""
    stored = (
        replace(side, suite_subject=subject)
        for subject in versioned_names(side.model.identity)
        if evidence.measurements.column(Series(suite_instrument(section), subject))
    )
    return next(stored, side)


def null_arm(answer: str) -> Arm:
    return Arm("null answer", Model(identity=digests.short(["null answer", answer])))


def pairings(one: Arm, other: Arm) -> range:
    """The repeats in which judges compare the two arms' answers."""
    return range(max(side.repeats for side in (one, other) if not side.is_pooled))


def comparison_series(instrument: str, first: Arm, second: Arm, repeat: int) -> Series:
    return Series(instrument, f"{first.subject}:{second.subject}", repeat)


def check_instruments(check: Check, section: ModelSwap, trial: Trial) -> list[str]:
    """A check's identity under each scoring version that changed its meaning, newest first."""
    # A Python check's source is not in the evidence, so the trial's scoring hash stands for it.
    source = check.python and (section.commit or trial.scoring)
    identity = digests.short([check.model_dump(exclude={"name"}, exclude_defaults=True), source])
    reads_no_text = (check.calls_tool or check.never_calls) and not check.columns
    return [identity] if reads_no_text else versioned_names(identity)


def suite_instrument(section: ModelSwap) -> str:
    assert section.suite
    suite = section.suite.model_dump(exclude={"timeout_seconds", "reads"}, exclude_defaults=True)
    return digests.short([suite, section.commit])


def compared_tests(
    section: ModelSwap, before: Sequence[Measurement], after: Sequence[Measurement]
) -> set[str]:
    """The tests that need a result on both sides.

    An application's own suite has tests that are skipped, expected to fail, or made from its code.
    One that the incumbent does not run is left out, unless the candidate may have failed it.
    """
    if not section.paths:
        return {held.id for held in (*before, *after)}
    doubtful = (held for held in after if held.score != 1)
    return {held.id for held in (*before, *doubtful) if held.failure not in (SKIPPED, ABSENT)}


def scoring_hash(gate: Snapshot, lineup: Lineup) -> str:
    """A hash of everything that affects the measurements. Limits such as `pass_line` do not."""
    section = gate.criteria.model_swap
    assert section
    judges = lineup.panel.judges if lineup.panel else []
    how, command = needed_comparisons(section), section.command
    checks = [check.model_dump(exclude={"name"}, exclude_defaults=True) for check in section.checks]
    return digests.short({
        "checks": sorted(map(digests.short, checks)),
        "files": {path: gate.files.version(gate.locate(path)) for path in section.files},
        "grades": sorted(judge.identity for judge in judges if needs_grades(section)),
        "comparisons": sorted(comparison_instrument(judge, how) for judge in judges if how),
        "command": command and command.model_dump(include={"run", "setup", "reply"}),
        "suite": section.suite and suite_instrument(section),
        "repeats": section.repeats or 1,
        "null_answer": section.null_answer,
        "timed": needs_timing(section),
    })  # fmt: skip


CRASHED = "crashed"
"""Begins the failure of a case on which the team's code went wrong where no meter saw its calls."""


def without_lucky_passes(earlier: Iterable[Measurement], candidate: Arm) -> Iterator[Measurement]:
    """For a run that goes on after crashes that may have been an outage.

    If only the crashed cases ran again, code that crashes at random would pass in the end. So the
    candidate keeps its failures in such a round, and runs all of the other cases again.
    """
    table = Measurements(earlier)

    def is_own(held: Measurement) -> bool:
        return candidate.subject in held.subject.split(":") or (
            (held.instrument, held.subject) == candidate.answers(0)[:2]
        )

    own = [held for held in table if is_own(held)]
    rounds = {held.repeat for held in own if (held.failure or "").startswith(CRASHED)}
    failed = {(held.repeat, held.id) for held in own if held.score == 0}
    for held in table:
        if not (is_own(held) and held.repeat in rounds) or (held.repeat, held.id) in failed:
            yield held
        else:  # marked as failed and not dropped, since a suite's items come from its measurements
            yield held.series.measurement(held.id, label=held.label, failure="to be run again")
