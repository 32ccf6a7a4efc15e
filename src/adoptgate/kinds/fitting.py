"""The search for a `rescale` and an `escalate` that meet a judge swap's rules. Pure.

A map is always judged on tasks that it was not fitted to. Dimensions are searched one by one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Literal, NamedTuple

import numpy as np

from adoptgate.config.criteria import Rule, line_in
from adoptgate.decide.calibration_metrics import CALIBRATION_METRIC_NAMES
from adoptgate.decide.chance import Check, Outlook, chance_of_all, outlooks
from adoptgate.decide.frame import Frame, passes
from adoptgate.decide.rules import least_margin
from adoptgate.kinds.dimensions import is_about
from adoptgate.kinds.judge_swap import grades_in, paired_frame, panels
from adoptgate.stats import score_maps
from adoptgate.stats.bootstrap import TOLERANCE, Floats, Interval, Mask, renumbered
from adoptgate.stats.score_maps import Method, Points
from adoptgate.trial.lineups import Escalation, Judge, Panel, by_dimension, replacements
from adoptgate.trial.record import Evidence
from adoptgate.trial.verdict import Verdict

FOLDS = 5
"""Also the fewest tasks that can be fitted to."""
CHANCE_WANTED = 0.9
"""The best of many options is partly lucky, so this is above the four in five that is promised."""
_LEAST_ROOM = 1.0
"""In standard deviations. With less, an option is not worth resampling."""
_MOST_ESCALATED = 0.5  # where costs are unknown
_METHODS: Sequence[Method] = (
    score_maps.unchanged,
    score_maps.by_mean,
    score_maps.by_rank,
    score_maps.by_line,
)
_ITEMS_FOR_A_HINT = 2000

Ranges = tuple[Interval | None, ...]
"""What each new judge escalates, on its own scale."""


class Option(NamedTuple):
    method: Method
    ranges: Ranges


@dataclass(frozen=True)
class Setting:
    """What was fitted for one judge of the candidate's panel."""

    judge: Judge
    rescale: Points
    escalate: Escalation | None
    escalated: float
    """The share of items."""


class TradeOff(NamedTuple):
    cost: float
    """Over the incumbent's. Where costs are unknown, the share of items that are escalated."""
    crossing: float
    """Without a pass line, the mean distance from the incumbent's score."""


@dataclass(frozen=True)
class Fit:
    """The cheapest option with room for sampling error, or else the nearest. For one dimension."""

    dimension: str
    settings: list[Setting]
    has_room: bool
    chance: float
    """That a fresh sample meets every rule."""
    chances: list[tuple[Rule, float]]
    room: float
    """Its worst margin, in standard deviations."""
    cost_before: float
    cost_after: float
    """For an item, in USD. NaN is unknown."""
    trade_offs: list[TradeOff]
    """Cheapest first: each option that crosses less than every cheaper one."""


def can_forecast(rule: Rule) -> bool:
    """Rules on people's labels and on probes are measured on other items."""
    return not rule.advisory and rule.metric not in CALIBRATION_METRIC_NAMES


def fit(evidence: Evidence, size: int) -> list[Fit] | None:
    """For a fresh sample of `size` items. None if too few tasks were scored."""
    searches = _searches(evidence)
    if not all(search.is_possible for search in searches):
        return None
    wanted = 1 - (1 - CHANCE_WANTED) / max(1, len(searches))
    return [search.best(size, wanted) for search in searches]


def what_may_help(evidence: Evidence, verdict: Verdict) -> Literal["rescale", "escalate"] | None:
    """For a rejected judge swap: the least with which these scores would have met the rules."""
    missed = [result.rule for result in verdict.rules if result.binding and result.status == "fail"]
    if evidence.trial.kind != "judge_swap" or not any(map(can_forecast, missed)):
        return None
    seen = evidence.first(min(verdict.stopped_after or len(evidence.items), _ITEMS_FOR_A_HINT))
    found = [search.first_to_pass() if search.is_possible else None for search in _searches(seen)]
    options = [option for option in found if option]
    if len(options) < len(found):
        return None
    if any(any(option.ranges) for option in options):
        return "escalate"
    return "rescale" if any(o.method is not score_maps.unchanged for o in options) else None


def _searches(evidence: Evidence) -> list["_Search"]:
    """One for each dimension. A dimension with no new judge has one option: to stay as it is."""
    old, new = (by_dimension(panel.judges) for panel in panels(evidence))
    return [_Search(evidence, name, old[name], judges) for name, judges in new.items()]


def _plain(judge: Judge) -> Judge:
    return judge.model_copy(update={"rescale": [], "escalate": None})


class _NewJudge:
    """A judge that the candidate brings in. Scores are on its own scale, unless it says 0 to 1."""

    def __init__(self, judge: Judge, own: Floats, target: Floats, to: Judge | None) -> None:
        """`own` and `target` run from 0 to 1."""
        self.judge, self.to, self.digits = judge, to, score_maps.decimals(judge.rubric.ends)
        self._low, self._span = judge.rubric.ends[0], judge.rubric.ends[1] - judge.rubric.ends[0]
        self.own, self._target = self._on_scale(own), self._on_scale(target.clip(0, 1))

    def points(self, method: Method, rows: Mask, line: float | None) -> Points:
        line = None if line is None else self._low + line * self._span
        return method(self.own[rows], self._target[rows], line, self.digits)

    def held_out(self, method: Method, folds: Sequence[Mask], line: float | None) -> Floats:
        """From 0 to 1: each fold's scores, under the map that the other folds give."""
        scores, scored = self.own.copy(), np.logical_or.reduce(folds)
        for fold in folds:
            points = self.points(method, scored & ~fold, line)
            scores[fold] = score_maps.mapped(points, self.own[fold])
        return (scores - self._low) / self._span

    def escalates(self, between: Interval | None) -> Mask:
        low, high = between or (math.inf, -math.inf)
        return (self.own >= low - TOLERANCE) & (self.own <= high + TOLERANCE)

    def ranges(self, scored: Mask, most: int) -> list[Interval]:
        cuts = score_maps.levels(self.own[scored], self.digits, most).tolist() if self.to else []
        return [*combinations_with_replacement(cuts, 2)]

    def like(self, other: "_NewJudge", between: Interval, scored: Mask) -> Interval | None:
        """The range that holds the same ranks of its scores as `between` does of the other's."""
        theirs = other.own[scored]
        shares = [(theirs < between[0] - TOLERANCE).mean(), (theirs <= between[1]).mean()]
        low, high = np.quantile(self.own[scored], shares, method="nearest").round(self.digits)
        return (float(low), float(high)) if self.to else None

    def _on_scale(self, scores: Floats) -> Floats:
        return self._low + scores * self._span


class _Scope(NamedTuple):
    """The judges and the question that some rules are about."""

    frame: Frame
    """With no map and no escalation."""
    positions: dict[int, int]
    """For each new judge, by its index: its place among the frame's judges."""
    judges: int
    escalated: dict[int, Floats]
    is_rescaled: bool


class _Search:
    def __init__(self, evidence: Evidence, name: str, old: list[Judge], new: list[Judge]) -> None:
        section = evidence.criteria.judge_swap
        assert section
        self._evidence, self._name, self._old = evidence, name, old
        self._grades, self._line = grades_in(evidence), line_in(section.pass_line, name)
        staying = {judge.identity for judge in old}
        if staying > {judge.identity for judge in new}:
            staying = set()  # those that are left must make up for those that were dropped
        self._panel = [judge if judge.identity in staying else _plain(judge) for judge in new]
        whole = paired_frame(evidence, old, self._panel, self._line)
        self._new = [*self._new_judges(new, staying, whole)]
        self._rules = [
            rule
            for rule in section.rules
            if can_forecast(rule) and any(is_about(rule, judge) for judge in new)
        ]
        self._scored, self._tightest = whole.scored.copy(), 0
        self._surcharges: list[Floats] = []
        for one in self._new:
            self._scored &= np.isfinite(self._grades.scores(one.to)) if one.to else True
            self._surcharges.append(self._surcharge(one) - whole["cost_after"])
        tasks = np.full(len(whole), -1)
        tasks[self._scored] = renumbered(whole.tasks[self._scored])
        self.is_possible = tasks.max(initial=-1) + 1 >= FOLDS
        if not self.is_possible:
            return
        fold = np.random.default_rng(whole.seed).permutation(tasks.max() + 1)[tasks] % FOLDS
        folds = [self._scored & (fold == number) for number in range(FOLDS)]
        # Only a judge that grades alone can tell which side of the line an item falls on.
        self._own_line = self._line if len(new) == 1 else None
        self._held_out = {
            method: [one.held_out(method, folds, self._own_line) for one in self._new]
            for method in _METHODS
            if self._own_line is not None or method is not score_maps.by_line
        }
        keys = {(None, None), *((rule.judge, rule.question) for rule in self._rules)}
        self._scopes = {key: self._scope(*key) for key in keys}
        self._cost_before = float(whole["cost_before"][self._scored].mean())

    def best(self, size: int, wanted: float) -> Fit:
        ranges = self._ranges()
        plain = Option(score_maps.by_mean, ranges[0])
        # An option's room is its worst margin, in standard deviations. Those of the plain judge
        # serve to find the front, and those of its best option to pick which to resample.
        front = self._front(ranges, self._outlooks(plain, size, resamples=30))
        found = {front[-1]: self._outlooks(front[-1], size)}
        for option in front[:-1]:
            if self._room(option, found[front[-1]]) >= _LEAST_ROOM:
                found[option] = self._outlooks(option, size)
                if chance_of_all(found[option]) >= wanted:
                    break
        chances = {
            option: chance_of_all(found[option]) for option in front[::-1] if option in found
        }
        enough = [option for option, chance in chances.items() if chance >= wanted]
        chosen = enough[-1] if enough else max(chances, key=chances.__getitem__)
        return Fit(
            dimension=self._name,
            settings=[*self._settings(chosen)],
            has_room=bool(enough),
            chance=chances[chosen],
            chances=[
                (rule, float(outlook.met.mean()))
                for rule, outlook in zip(self._rules, found[chosen], strict=True)
            ],
            room=self._room(chosen, found[chosen]),
            cost_before=self._cost_before,
            cost_after=self._cost_after(chosen.ranges),
            trade_offs=[*self._trade_offs(ranges)],
        )

    def first_to_pass(self) -> Option | None:
        options = (Option(method, ranges) for ranges in self._ranges() for method in self._held_out)
        for option in options:
            if all(least_margin(*check) >= -TOLERANCE for check in self._scored_checks(option)):
                return option
        return None

    def _new_judges(self, new: list[Judge], staying: set[str], whole: Frame) -> Iterator[_NewJudge]:
        """Each takes the place of an outgoing judge: its namesake, or else the next in order."""
        in_panel = {judge.identity for judge in new}
        come = [judge for judge in new if judge.identity not in staying]
        gone = [judge for judge in self._old if judge.identity not in in_panel]
        pairs = replacements(Panel(label="", judges=self._old), Panel(label="", judges=new))
        replaced = {after.name: before for before, after in pairs if after}
        kept = sum(self._grades.scores(judge) for judge in new if judge.identity in staying)
        for judge in come:
            if len(new) == len(self._old):
                to = replaced[judge.name]
                assert to
                target = self._grades.scores(to)
            else:  # together they must make up the incumbent's mean
                target = (whole["before"] * len(new) - kept) / len(come)
                to = self._closest(gone, target)
            if judge.escalate and self._has_graded_all(judge.escalate.to):
                to = judge.escalate.to
            yield _NewJudge(judge, self._grades.scores(_plain(judge)), target, to)

    def _closest(self, judges: Sequence[Judge], target: Floats) -> Judge | None:
        return min(
            judges, key=lambda j: np.nansum((self._grades.scores(j) - target) ** 2), default=None
        )

    def _has_graded_all(self, judge: Judge) -> bool:
        """But for a few failures. In a trial, it grades only what was escalated to it."""
        return bool(np.isfinite(self._grades.scores(judge)).mean() > 0.9)

    def _surcharge(self, one: _NewJudge) -> Floats:
        """The panel's costs if this judge escalated every item."""
        always = one.to and Escalation(between=one.judge.rubric.ends, to=one.to)
        return self._grades.costs(
            [
                judge.model_copy(update={"escalate": always})
                if judge.name == one.judge.name
                else judge
                for judge in self._panel
            ]
        )

    def _scope(self, name: str | None, question: str | None) -> _Scope:
        before, after = (
            [j for j in js if name in (None, j.name)] for js in (self._old, self._panel)
        )
        frame = paired_frame(self._evidence, before, after, self._line, question)
        names = [judge.name for judge in after]
        members = {index: one for index, one in enumerate(self._new) if one.judge.name in names}
        return _Scope(
            replace(frame, scored=self._scored),
            {index: names.index(one.judge.name) for index, one in members.items()},
            len(after),
            {i: self._grades.scores(one.to, question) for i, one in members.items() if one.to},
            is_rescaled=question is None,
        )

    def _frame(
        self, option: Option, judge: str | None = None, question: str | None = None
    ) -> Frame:
        scope = self._scopes[judge, question]
        columns = dict(scope.frame.columns)
        for index, position in scope.positions.items():
            name = f"after_judge_{position}"
            if scope.is_rescaled:
                columns[name] = self._held_out[option.method][index]
            if between := option.ranges[index]:
                asked = self._new[index].escalates(between)
                columns[name] = np.where(asked, scope.escalated[index], columns[name])
                extra = np.where(asked, self._surcharges[index], 0)
                columns["cost_after"] = columns["cost_after"] + extra
        scores = [columns[f"after_judge_{position}"] for position in range(scope.judges)]
        columns["after"] = sum(scores[1:], scores[0]) / scope.judges
        columns["passed_after"] = passes(columns["after"], self._line)
        return replace(scope.frame, columns=columns)

    def _checks(self, option: Option) -> list[Check]:
        frames = {key: self._frame(option, *key) for key in self._scopes}
        return [(rule, frames[rule.judge, rule.question]) for rule in self._rules]

    def _scored_checks(self, option: Option) -> list[Check]:
        checks = self._checks(option)
        if self._scored.all():
            return checks
        frames = {id(frame): frame for _, frame in checks}
        scored = {key: frame.take(self._scored) for key, frame in frames.items()}
        return [(rule, scored[id(frame)]) for rule, frame in checks]

    def _outlooks(self, option: Option, size: int, **options: int) -> list[Outlook]:
        return outlooks(self._checks(option), size, **options) if self._rules else []

    def _room(self, option: Option, scales: Sequence[Outlook], to_beat: float = -math.inf) -> float:
        """It gives up once it is down to `to_beat`, and starts with that rule the next time."""
        room, checks = math.inf, self._scored_checks(option)
        for index in sorted(range(len(checks)), key=lambda index: index != self._tightest):
            margin = least_margin(*checks[index]) - scales[index].reach + TOLERANCE
            if (room := min(room, margin / max(scales[index].spread, TOLERANCE**2))) <= to_beat:
                self._tightest = index
                break
        return room

    def _front(self, ranges: Sequence[Ranges], scales: Sequence[Outlook]) -> list[Option]:
        """Cheapest first: each range that has more room than all before, with its best map."""
        front, most = {ranges[0]: Option(score_maps.by_mean, ranges[0])}, -math.inf
        for option in (Option(method, one) for one in ranges for method in self._held_out):
            if (room := self._room(option, scales, most)) > most:
                front[option.ranges], most = option, room
        return [*front.values()]

    def _ranges(self) -> list[Ranges]:
        """Cheapest first, from none. One judge escalates or all do, and never at a loss."""
        none: Ranges = (None,) * len(self._new)
        found = [none]
        for index, one in enumerate(self._new):
            most = score_maps.MOST_LEVELS // min(2, len(self._new))
            for between in one.ranges(self._scored, most):
                found.append((*none[:index], between, *none[index + 1 :]))
                if index == 0:
                    others = (other.like(one, between, self._scored) for other in self._new[1:])
                    found.append((between, *others))
        costs = {ranges: self._cost(ranges) for ranges in dict.fromkeys(found)}
        limit = 1 if math.isfinite(self._relative_cost(none)) else _MOST_ESCALATED
        saving = (ranges for ranges, cost in costs.items() if cost < limit or ranges == none)
        return sorted(saving, key=costs.__getitem__)

    def _asked(self, ranges: Ranges) -> list[Mask]:
        return [one.escalates(between) for one, between in zip(self._new, ranges, strict=True)]

    def _cost_after(self, ranges: Ranges) -> float:
        pairs = zip(self._asked(ranges), self._surcharges, strict=True)
        extra = sum(np.where(asked, surcharge, 0) for asked, surcharge in pairs)
        return float((self._scopes[None, None].frame["cost_after"] + extra)[self._scored].mean())

    def _relative_cost(self, ranges: Ranges) -> float:
        return self._cost_after(ranges) / self._cost_before if self._cost_before > 0 else math.nan

    def _cost(self, ranges: Ranges) -> float:
        if math.isfinite(cost := self._relative_cost(ranges)):
            return cost
        return float(np.mean([asked[self._scored].mean() for asked in self._asked(ranges)] or [0]))

    def _settings(self, option: Option) -> Iterator[Setting]:
        for one, between in zip(self._new, option.ranges, strict=True):
            yield Setting(
                one.judge,
                one.points(option.method, self._scored, self._own_line),
                Escalation(between=between, to=one.to) if between and one.to else None,
                float(one.escalates(between)[self._scored].mean()),
            )

    def _trade_offs(self, ranges: Sequence[Ranges]) -> Iterator[TradeOff]:
        prefix, least = "" if self._line is None else "passed_", math.inf
        for one in ranges:
            frames = (self._frame(Option(method, one)) for method in self._held_out)
            moves = (np.abs(frame[f"{prefix}after"] - frame[f"{prefix}before"]) for frame in frames)
            if (crossing := min(float(m[self._scored].mean()) for m in moves)) < least - TOLERANCE:
                yield TradeOff(self._cost(one), least := crossing)
