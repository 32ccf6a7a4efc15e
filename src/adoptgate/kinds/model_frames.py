"""Two models' measurements as the frames that rules are decided on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from adoptgate.config.checks import Check
from adoptgate.config.criteria import ModelSwap, Rule, SwapSection, line_in
from adoptgate.config.lineup import Pairwise
from adoptgate.decide import rules
from adoptgate.decide.dimensions import joined, parts_of
from adoptgate.decide.frame import Frame, passes, values
from adoptgate.decide.metrics import IN_ROUNDS
from adoptgate.decide.noise import bound_reach, could_be_chance
from adoptgate.kinds.base import Frames
from adoptgate.kinds.dimensions import scope
from adoptgate.kinds.grading import series_at
from adoptgate.kinds.judge_swap import grades_in
from adoptgate.kinds.model_answers import eligible_judges
from adoptgate.kinds.model_series import (
    CONTROL,
    NOT_APPLICABLE,
    Arm,
    Basis,
    arms_in,
    check_instruments,
    compared_tests,
    comparison_series,
    is_about_quality,
    needed_comparisons,
    needs_grades,
    pairings,
    rests_on_judges,
    rule_basis,
    suite_instrument,
)
from adoptgate.reasons import because
from adoptgate.runner.jobs import comparison_instrument
from adoptgate.stats.bootstrap import TOLERANCE, Floats, Mask
from adoptgate.trial.lineups import Judge, by_dimension
from adoptgate.trial.measurements import Measurement, Series
from adoptgate.trial.record import Evidence
from adoptgate.trial.verdict import RuleResult


@dataclass(frozen=True)
class ArmResults:
    """One arm's results, with a row for each repeat and a column for each case. NaN is missing."""

    evidence: Evidence
    section: ModelSwap
    side: Arm

    def _field(self, columns: Iterable[Series], name: str) -> Floats:
        table, items = self.evidence.measurements, self.evidence.items
        return np.array([values(table.column(column), items, name) for column in columns])

    def _where(self, columns: Iterable[Series], holds: Callable[[Measurement], bool]) -> Mask:
        result, items = self.evidence.measurements.result, self.evidence.items
        found = [[result(column, item.id) for item in items] for column in columns]
        return np.array([[bool(m and holds(m)) for m in row] for row in found], dtype=bool)

    def _columns(self, instrument: str) -> list[Series]:
        return [self.side.scored_by(instrument, repeat) for repeat in range(self.side.repeats)]

    @cached_property
    def series(self) -> list[Series]:
        """Of its answers, or of its runs of a suite."""
        if self.section.suite:
            return self._columns(suite_instrument(self.section))
        return [*map(self.side.answers, range(self.side.repeats))]

    @cached_property
    def measurements(self) -> list[Measurement]:
        table = self.evidence.measurements
        return [held for series in self.series for held in table.column(series).values()]

    @cached_property
    def models(self) -> list[str]:
        """Those that the meter saw it call."""
        return sorted({model for held in self.measurements for model in held.models})

    @cached_property
    def unfinished(self) -> Mask:
        """The answers that were cut off or refused, or on which the team's code went wrong."""
        return self._where(self.series, lambda answer: bool(answer.label or answer.error))

    @cached_property
    def answered(self) -> Mask:
        return self._where(self.series, lambda answer: True)

    def field(self, name: str) -> Floats:
        return self._field(self.series, name)

    @cached_property
    def checks(self) -> dict[str, Floats]:
        """By name. A check that does not apply to a case does not fail it."""
        return {
            check.name: np.where(self.exempt(check), 1, self._field(self.of(check), "score"))
            for check in self.section.checks
        }

    def of(self, check: Check) -> list[Series]:
        """The check's series, under the scoring version that the evidence was measured with."""
        names = check_instruments(check, self.section, self.evidence.trial)
        column = self.evidence.measurements.column
        stored = (name for name in names if any(map(column, self._columns(name))))
        return self._columns(next(stored, names[0]))

    def exempt(self, check: Check) -> Mask:
        if not check.when:
            return np.zeros_like(self.answered)
        return self._where(self.of(check), lambda result: result.label == NOT_APPLICABLE)

    @cached_property
    def share_of_checks(self) -> Floats:
        if not self.section.checks:
            return np.full(self.answered.shape, np.nan)
        applying = sum((~self.exempt(check)).astype(float) for check in self.section.checks)
        failed = sum(1 - results for results in self.checks.values())
        return np.asarray(1 - failed / np.maximum(applying, 1))

    def score(self, panel: Sequence[Judge], question: str | None = None) -> Floats:
        """That of the lowest dimension. An answer that was cut off or refused scores 0."""
        repeats = [grades_in(self.evidence, series_at(*one[1:])) for one in self._columns("")]
        scores = [
            [grades.mean(judges, question) for grades in repeats]
            for judges in by_dimension(panel).values()
        ]
        return np.where(self.unfinished, 0, np.min(scores, axis=0) if panel else np.nan)

    def passed(self, panel: Sequence[Judge]) -> Floats:
        results = [*self.checks.values()]
        if self.section.pass_line is not None:
            for name, judges in (by_dimension(panel) or {"": []}).items():
                line = line_in(self.section.pass_line, name)
                results.append(np.array([passes(row, line) for row in self.score(judges)]))
        if not results:
            return np.full(self.answered.shape, np.nan)
        return np.where(self.unfinished, 0, np.min(results, axis=0))

    def against(self, other: "ArmResults", judge: Judge, how: Pairwise) -> dict[str, Floats]:
        """Each comparison as one of `wins`, `losses`, `ties` or `inconsistent`, for this side."""
        instrument = comparison_instrument(judge, how)
        repeats = pairings(self.side, other.side)
        as_first, as_second = (
            self._field((comparison_series(instrument, *order, r) for r in repeats), "score")
            for order in ((self.side, other.side), (other.side, self.side))
        )
        one, two = (np.where(self.unfinished, 0, merit) for merit in (as_first, 1 - as_second))
        outcomes = {
            "wins": (one == 1) & (two == 1),
            "losses": (one == 0) & (two == 0),
            "ties": (one == 0.5) & (two == 0.5),
            "inconsistent": one != two,
        }
        return {name: np.where(np.isnan(one + two), np.nan, met) for name, met in outcomes.items()}


OUTCOMES = ("wins", "losses", "ties", "inconsistent")
_FEWEST_TIMED = 0.5
# The columns that an item must have to count as scored, for a rule on each basis.
_REQUIRED: dict[Basis, tuple[str, ...]] = {
    "pass_line": ("passed_before", "passed_after"),
    "grades": ("before", "after"),
    "scores": ("before", "after"),
    "comparisons": ("wins",),
    "cost": (),  # an unknown cost makes the change unknown; it does not drop the item
    "calls": (),
    "latency": ("seconds_before", "seconds_after"),
}


def model_frames(evidence: Evidence, section: SwapSection) -> Frames:
    assert isinstance(section, ModelSwap)
    return PairedResults(evidence, section, arms_in(evidence))


class PairedResults:
    """The incumbent against the candidate, or against the null answer, as `Frames`.

    Besides the columns that metrics read, each frame has `row`: the item's place in the evidence.
    """

    def __init__(self, evidence: Evidence, section: ModelSwap, sides: tuple[Arm, Arm]) -> None:
        self.evidence, self.section, self.sides = evidence, section, sides
        trial = evidence.trial
        self.panel = eligible_judges(evidence.criteria, trial.incumbent, trial.candidate)
        self.before, self.after = (ArmResults(evidence, section, side) for side in sides)
        self.scoped, self.draws = cache(self._scoped), cache(self._draws)

    def __call__(self, rule: Rule | None) -> Frame:
        if rule is None:
            binding = [rule for rule in self.section.rules if not rule.advisory]
            bases = {rule_basis(rule) for rule in binding if is_about_quality(rule)}
            if any(rule.question for rule in binding):
                bases.add("grades")
            if not (
                self.section.checks or self.section.suite or self.section.pass_line is not None
            ):
                bases.discard("pass_line")
            return _requiring(self.scoped(None, None, None), *bases)
        if rests_on_judges(rule, self.section) and (names := scope(rule, self.panel)):
            parts = {d: self.scoped(None, rule.question, rule.judge, d) for d in names}
            return joined({d: _requiring(part, rule_basis(rule)) for d, part in parts.items()})
        frame = _requiring(
            self.scoped(rule.check, rule.question, rule.judge, rule.dimension), rule_basis(rule)
        )
        if rule_basis(rule) == "latency" and frame.scored.sum() < _FEWEST_TIMED * len(frame):
            return replace(frame, doubt=because("few_timed"))
        return frame

    def _scoped(
        self,
        name: str | None,
        question: str | None,
        judge: str | None,
        dimension: str | None = None,
    ) -> Frame:
        evidence = self.evidence
        columns = {
            key: rows.mean(axis=0)
            for key, rows in self.draws(name, question, judge, dimension).items()
        }
        columns["row"] = np.arange(len(evidence.items), dtype=np.float64)
        if evidence.round > 1:
            columns[IN_ROUNDS] = np.ones(len(evidence.items))
        if self.section.suite:
            scored, counted = (
                np.isfinite(columns["before"] + columns["after"]),
                self._tests(columns),
            )
        else:
            scored = np.asarray(np.all([*self.before.answered, *self.after.answered], axis=0))
            counted = np.ones_like(scored)
        for check in self.section.checks:
            if check.name == name:
                counted = ~np.any([*self.before.exempt(check), *self.after.exempt(check)], axis=0)
        frame = Frame.of(evidence.items, evidence.trial.sample, columns, scored)
        return frame if counted.all() else frame.take(np.flatnonzero(counted))

    def _draws(
        self, name: str | None, question: str | None, judge: str | None, dimension: str | None
    ) -> dict[str, Floats]:
        """The frame's columns before they are averaged, with a row for each repeat."""
        panel = [
            one
            for one in self.panel
            if judge in (None, one.name) and dimension in (None, one.dimension)
        ]
        columns = {**self._spent, **self._outcomes(panel)}
        for key, side in (("before", self.before), ("after", self.after)):
            if self.section.suite:
                score = passed = side.field("score")
            elif name:
                score = passed = side.checks[name]
            elif question:
                score = passed = side.score(panel, question)
            else:
                passed = side.passed(panel)
                score = side.score(panel) if needs_grades(self.section) else side.share_of_checks
            columns |= {key: score, f"passed_{key}": passed}
        return columns

    @cached_property
    def _spent(self) -> dict[str, Floats]:
        """An answer that was cut off or refused is not counted as cheaper or faster."""
        columns: dict[str, Floats] = {}
        for key, field in (("cost", "cost_usd"), ("calls", "calls"), ("seconds", "seconds")):
            before, after = self.before.field(field), self.after.field(field)
            if not self.section.suite:
                after = np.where(
                    self.after.unfinished, np.maximum(before.mean(axis=0), after), after
                )
            columns |= {f"{key}_before": before, f"{key}_after": after}
        if self.before.models and not self.after.models:  # it may be going round the meter
            for key in ("cost_after", "calls_after"):
                columns[key] = np.full_like(columns[key], np.nan)
        if not (self.section.suite or all(side.trial for side in self.sides)):
            columns["seconds_before"] = np.full_like(columns["seconds_before"], np.nan)
        return columns

    def _outcomes(self, panel: Sequence[Judge]) -> dict[str, Floats]:
        how = needed_comparisons(self.section)
        if not (how and panel):
            return dict.fromkeys(OUTCOMES, np.full((1, len(self.evidence.items)), np.nan))
        found = [self.after.against(self.before, judge, how) for judge in panel]
        return {name: np.mean([one[name] for one in found], axis=0) for name in OUTCOMES}

    def _tests(self, columns: Mapping[str, Floats]) -> Mask:
        """The suite's own tests, less those that pass with no model and so dilute the rates."""
        table, items = self.evidence.measurements, self.evidence.items
        ran = compared_tests(self.section, self.before.measurements, self.after.measurements)
        controls = table.column(Series(suite_instrument(self.section), CONTROL))
        always = np.min([values(controls, items, "score"), columns["before"], columns["after"]], 0)
        return np.asarray(np.array([item.id in ran for item in items], dtype=bool) & (always != 1))


def _requiring(frame: Frame, *bases: Basis) -> Frame:
    known = [np.isfinite(frame[column]) for basis in bases for column in _REQUIRED[basis]]
    return replace(frame, scored=np.logical_and.reduce([frame.scored, *known]))


# The two columns that a rule on each basis compares. A win is the other side's loss.
_COMPARED: dict[Basis, tuple[str, str]] = {
    **dict.fromkeys(("grades", "scores"), ("before", "after")),
    "pass_line": ("passed_before", "passed_after"),
    "comparisons": ("losses", "wins"),
    "cost": ("cost_before", "cost_after"),
    "calls": ("calls_before", "calls_after"),
    "latency": ("seconds_before", "seconds_after"),
}


def noise_explains(frames: Frames, missed: RuleResult) -> bool:
    assert isinstance(frames, PairedResults)
    rule, names = missed.rule, _COMPARED[rule_basis(missed.rule)]

    def explains(dimension: str, frame: Frame) -> bool:
        result = rules.evaluate(rule, frame) if dimension else missed
        frame = frame.take(frame.scored)
        draws = frames.draws(rule.check, rule.question, rule.judge, dimension or None)
        columns = (draws[name][:, frame["row"].astype(int)] for name in names)
        return result.status == "pass" or could_be_chance(
            rule, bound_reach(result), frame, names, *columns
        )

    return all(explains(*part) for part in parts_of(frames(rule)).items())


def flaky(paired: PairedResults) -> tuple[Mask, Mask]:
    """For each side, the cases whose pass or score differs between its rounds."""
    parts = [paired.draws(None, None, None, name) for name in by_dimension(paired.panel) or [""]]
    before, after = (
        np.logical_or.reduce(
            [
                np.ptp(draws[name], axis=0) > TOLERANCE
                for draws in parts
                for name in (key, f"passed_{key}")
            ]
        )
        for key in ("before", "after")
    )
    return before, after


def is_steady(frames: Frames) -> bool:
    assert isinstance(frames, PairedResults)
    return frames.sides[1].repeats > 1 and not np.any(flaky(frames))
