"""A panel's grades against the people's consensus, and its biases. Pure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from adoptgate.config.cells import id_digest
from adoptgate.config.criteria import Calibration, Rule
from adoptgate.config.fields import Strict
from adoptgate.decide import rules
from adoptgate.decide.calibration_metrics import at_the_extremes
from adoptgate.decide.dimensions import joined, parts_of
from adoptgate.decide.frame import Frame, passes
from adoptgate.decide.metrics import METRICS
from adoptgate.decide.rules import SHOWN_TAIL
from adoptgate.errors import Status
from adoptgate.kinds import probes
from adoptgate.kinds.dimensions import is_about, scope
from adoptgate.kinds.grading import OF_THE_SAMPLE, Grades, Locate
from adoptgate.kinds.labels import People, leaders
from adoptgate.kinds.probes import variant, variants
from adoptgate.reasons import because
from adoptgate.stats import agreement, means
from adoptgate.stats.bootstrap import Floats, Interval, Mask, defined
from adoptgate.trial.items import LabelledItem, StoredItem
from adoptgate.trial.licences import CalibrationSetup, Kappa, Licence, label_problem, weakest
from adoptgate.trial.lineups import (
    Judge,
    by_dimension,
    graders_of,
    judge_vendors,
    panel_identity,
    vendor_named,
    vendor_of,
)
from adoptgate.trial.measurements import Measurements, Series
from adoptgate.trial.record import Evidence
from adoptgate.trial.verdict import RuleResult


def first_grades(series: Series) -> Series:
    """The series that keeps each item's earliest grade, so that slow drift is seen to add up."""
    return variant(series, "first")._replace(repeat=0)


@dataclass(frozen=True)
class PanelGrades:
    """Some answers, and where a panel's grades of them are."""

    items: Sequence[StoredItem]
    sample: str
    table: Measurements
    panel: Sequence[Judge]
    series: Locate

    def grades(self, locate: Locate | None = None) -> Grades:
        return Grades(self.table, [item.id for item in self.items], locate or self.series)

    def scores(self, judges: Sequence[Judge], reworded: str | None = None) -> Floats:
        """The mean over these judges. It is missing if one of theirs is."""
        return self.grades(variants(self.series, reworded) if reworded else None).mean(judges)

    def frame(self, metric: str, name: str | None) -> Frame:
        """For the judge with that name, or else for the panel."""
        judges = [judge for judge in self.panel if name in (None, judge.name)]
        if not judges:  # an earlier rule may name a judge that has since left
            return self._frame({}).take(np.arange(0))
        match probes.probe_of(metric):
            case "position":
                shown = (probes.SHOWN_FIRST, probes.SHOWN_SECOND)
                comparers = [judge.comparer for judge in judges]
                columns = {order: self.scores(comparers, order) for order in shown}
            case "verbosity":
                columns = {
                    "before": self.scores(judges),
                    "after": self.scores(judges, probes.PADDED),
                }
            case "format":
                columns = self._restyled(judges)
            case "self_preference":
                columns = self._against_other_vendors(judges)
            case "drift":
                return self._drift(judges)
            case _:
                lengths = np.array([item.length or 0 for item in self.items], dtype=np.float64)
                columns = {"length": lengths, "after": self.scores(judges)}
        return self._frame(columns)

    def _frame(self, columns: dict[str, Floats]) -> Frame:
        scored = np.isfinite(sum(columns.values(), np.zeros(len(self.items))))
        return replace(self._no_columns, columns=columns, scored=scored)

    @cached_property
    def _no_columns(self) -> Frame:
        return Frame.of(self.items, self.sample, {}, np.ones(len(self.items), dtype=np.bool_))

    def _restyled(self, judges: Sequence[Judge]) -> dict[str, Floats]:
        """Plain text is `before` and Markdown `after`, whichever the answer was to begin with."""
        original = self.scores(judges)
        plain, marked = (self.scores(judges, style) for style in (probes.PLAIN, probes.MARKED_UP))
        return {
            "before": np.where(np.isfinite(marked), original, plain),
            "after": np.where(np.isfinite(plain), original, marked),
        }

    def _against_other_vendors(self, judges: Sequence[Judge]) -> dict[str, Floats]:
        columns: dict[str, Floats] = {}
        systems = [item.vendor or item.slices.get("system", "") for item in self.items]
        for number, found in enumerate(vendor_comparisons(judges, self.panel, systems)):
            judge, others, own, rest = found
            columns[f"gap_{number}"] = self.scores([judge]) - self.scores(others)
            columns[f"own_{number}"] = own.astype(np.float64)
            columns[f"rest_{number}"] = rest.astype(np.float64)
        return columns

    def _drift(self, judges: Sequence[Judge]) -> Frame:
        """On the items that were graded in an earlier epoch too."""

        def earliest(grader: Judge) -> Series:
            return first_grades(self.series(grader))

        judges = [judge for judge in judges if self.table.column(earliest(judge.grader))]
        if not judges:
            return self._frame({}).take(np.arange(0))
        then = [self.table.column(earliest(grader)) for grader in graders_of(judges)]
        now = [self.table.column(self.series(grader)) for grader in graders_of(judges)]
        before, after = self.grades(earliest).mean(judges), self.scores(judges)
        moved = [
            any(
                item.id in old
                and item.id in new
                and old[item.id].served_by != new[item.id].served_by
                for old, new in zip(then, now, strict=True)
            )
            for item in self.items
        ]
        columns = {
            "before": before,
            "after": after,
            "moved": np.where(np.isnan(after), np.nan, moved),
        }
        return self._frame(columns).take(np.isfinite(before))


def candidate_grades(evidence: Evidence) -> PanelGrades:
    """A candidate panel's grades of the swap's own sample."""
    trial = evidence.trial
    assert trial.candidate.panel
    judges, table = trial.candidate.panel.judges, evidence.measurements
    return PanelGrades(evidence.items, trial.sample, table, judges, OF_THE_SAMPLE)


def vendor_comparisons(
    judges: Iterable[Judge], panel: Sequence[Judge], systems: Sequence[str]
) -> Iterator[tuple[Judge, list[Judge], Mask, Mask]]:
    """Yields a judge, another vendor's judges, and masks of own-vendor and neutral answers.

    The other vendor's answers are not neutral, since its judges may favour them. They are used only
    if there are no others.
    """
    known = {system: vendor_named(system) for system in set(systems)}
    makers = np.array([known[system] for system in systems])
    groups = by_vendor(panel)
    for judge in judges:
        vendor = vendor_of(judge)
        own = makers == vendor
        if vendor and own.any() and not own.all():
            for other in sorted(groups.keys() - {vendor}):
                neutral = ~own & (makers != other)
                yield judge, groups[other], own, neutral if neutral.any() else ~own


def by_vendor(judges: Iterable[Judge]) -> dict[str, list[Judge]]:
    """Groups judges by vendor. One whose vendor is unknown is a group of its own."""
    groups: dict[str, list[Judge]] = {}
    for judge in judges:
        groups.setdefault(vendor_of(judge) or judge.identity, []).append(judge)
    return groups


LABELLED_SUBJECT = "labelled-"


def series_of(setup: CalibrationSetup, judge: str) -> Series:
    """The series of a judge's grades of the labelled set, distinct from its grades of a sample."""
    return Series(judge, LABELLED_SUBJECT + setup.sample[:12], setup.epochs[judge].number)


def dimension_key(dimension: str, annotator: str = "") -> str:
    """What `LabelledItem.labels` calls an annotator of one dimension."""
    return f"{dimension}\n{annotator}"


def people_in(setup: CalibrationSetup, items: Sequence[LabelledItem], dimension: str) -> People:
    """The items that were labelled in one dimension, with only those labels."""
    if dimension not in setup.schemes:
        return People(setup.scheme, items)
    prefix = dimension_key(dimension)
    theirs = (
        {name.removeprefix(prefix): n for name, n in item.labels.items() if name.startswith(prefix)}
        for item in items
    )
    labelled = zip(items, theirs, strict=True)
    return People(setup.schemes[dimension], [replace(i, labels=own) for i, own in labelled if own])


@dataclass(frozen=True)
class CalibrationResults:
    """For a panel with dimensions, only `frame`, `results` and `licence` apply to the whole."""

    section: Calibration
    setup: CalibrationSetup
    panel: Sequence[Judge]
    items: Sequence[LabelledItem]
    table: Measurements

    @cached_property
    def dimensions(self) -> "dict[str, CalibrationResults]":
        """Each dimension as a calibration of its own. With none, this one is under ""."""
        if not self.setup.schemes:
            return {self.panel[0].dimension: self}
        found = {}
        for name, judges in by_dimension(self.panel).items():
            people = people_in(self.setup, self.items, name)
            setup = self.setup.model_copy(update={"scheme": people.scheme, "schemes": {}})
            found[name] = replace(self, setup=setup, panel=judges, items=people.items)
        return found

    @cached_property
    def people(self) -> People:
        return People(self.setup.scheme, self.items)

    @cached_property
    def graded(self) -> PanelGrades:
        return PanelGrades(self.items, self.setup.sample, self.table, self.panel, self.series)

    def series(self, grader: Judge) -> Series:
        return series_of(self.setup, grader.identity)

    def classes(self, judges: Sequence[Judge]) -> Floats:
        """Each item's class according to these judges. It is missing if one of them has none."""
        scheme = self.setup.scheme
        if not judges or any(one.identity not in self.setup.epochs for one in graders_of(judges)):
            return np.full(len(self.items), np.nan)
        if scheme.kind != "labels":
            return passes(self.graded.scores(judges), scheme.pass_line)
        position = {name: index for index, name in enumerate(scheme.classes)}
        given = map(self.graded.grades().results, judges)
        votes = np.array(
            [[position.get((m and m.label) or "") for _, m in results] for results in given],
            dtype=np.float64,
        )
        # If the panel's vote is tied, a seeded draw picks one of the leading labels.
        first = leaders(votes, len(position))
        drawn = self._lots % first.sum(axis=0)
        winners = (first.cumsum(axis=0) > drawn).argmax(axis=0)
        return np.where(np.isnan(votes).any(axis=0), np.nan, winners)

    def against_people(self, judges: Sequence[Judge], incumbent: Sequence[Judge] = ()) -> Frame:
        columns = {"people": self.people.consensus, "after": self.classes(judges)}
        if incumbent:
            columns["before"] = self.classes(incumbent)
        scored = np.isfinite(np.sum([*columns.values()], axis=0))
        return Frame.of(self.items, self.setup.sample, columns, scored).take(self.people.counted)

    def frame(self, rule: Rule, incumbent: Sequence[Judge] = ()) -> Frame:
        needs = METRICS[rule.metric].needs
        if self.setup.schemes:
            parts, old = self.dimensions, by_dimension(incumbent)
            names = scope(rule, self.panel)
            return joined({name: parts[name].frame(rule, old.get(name, ())) for name in names})
        if "labels" not in needs:
            return self.graded.frame(rule.metric, rule.judge)
        new, rivals = ([j for j in side if is_about(rule, j)] for side in (self.panel, incumbent))
        frame = self.against_people(new, rivals if "incumbent" in needs else ())
        if "incumbent" in needs and not rivals:
            return frame.take(np.arange(0))
        return replace(frame, doubt=label_problem(self.people.figures, self.section))

    @cached_property
    def results(self) -> list[RuleResult]:
        """The section's rules. Drift has no value, and decides nothing, until a second epoch."""
        found = []
        for rule in self.section.rules:
            if not scope(rule, self.panel):  # it is about another dimension
                continue
            frame = self.frame(rule)
            if probes.probe_of(rule.metric) == "drift":
                frame = joined({n: part for n, part in parts_of(frame).items() if len(part)})
            if probes.probe_of(rule.metric) == "drift" and not len(frame):
                waiting = rule.model_copy(update={"advisory": True})
                found.append(rules.evaluate(waiting, frame, because("no_earlier_scores")))
            else:
                found.append(rules.evaluate(rule, frame))
        return found

    def licence(self, results: Sequence[RuleResult]) -> Licence:
        """`results` are those of the section's rules."""
        if self.setup.schemes:
            parts = {
                name: one.licence(one.results).figures for name, one in self.dimensions.items()
            }
            whole = weakest(self.panel, {n: f for n, f in parts.items() if f})
            return Licence(setup=self.setup, figures=whole)
        kappas = {
            panel_identity(judge.identity for judge in judges): self._kappa(judges)
            for judges in self.subpanels()
        }
        figures = self.people.figures.model_copy(
            update={"kappas": kappas, "limits": self._limits(results)}
        )
        return Licence(setup=self.setup, figures=figures)

    def subpanels(self) -> Iterator[Sequence[Judge]]:
        """The panel, each judge, and what is left when up to two vendors' judges are excluded."""
        makers = [judge_vendors(judge) or {judge.identity} for judge in self.panel]
        vendors = dict.fromkeys(vendor for own in makers for vendor in sorted(own))
        subpanels = [self.panel, *([judge] for judge in self.panel)]
        for aside in (*combinations(vendors, 1), *combinations(vendors, 2)):
            left = zip(self.panel, makers, strict=True)
            subpanels.append([judge for judge, own in left if own.isdisjoint(aside)])
        return iter(
            {
                tuple(j.name for j in subpanel): subpanel for subpanel in subpanels if subpanel
            }.values()
        )

    @cached_property
    def _lots(self) -> Floats:
        return np.array([int(id_digest(item.id)[:8], 16) for item in self.items], dtype=float)

    def _kappa(self, judges: Sequence[Judge]) -> Kappa:
        counted = self.people.counted
        truth, given = self.people.consensus[counted], self.classes(judges)[counted]
        scored = np.isfinite(given)
        worst, best = (agreement.kappa(truth, end).value for end in at_the_extremes(truth, given))
        value = agreement.kappa(truth[scored], given[scored]).value
        return Kappa(value=defined(value), worst=defined(worst), best=defined(best))

    def _limits(self, results: Sequence[RuleResult]) -> Status:
        binding = [result for result in results if result.binding]
        if any(result.status == "fail" and not self._could_pass(result) for result in binding):
            return "fail"
        return "pass" if all(result.status == "pass" for result in binding) else "undecided"

    def _could_pass(self, result: RuleResult) -> bool:
        """Whether the rule might pass once the missing scores are in."""
        frame = self.frame(result.rule)
        if frame.scored.all():
            return False
        extremes = METRICS[result.metric].estimator.extremes(frame)
        whole = [replace(end, scored=np.ones(len(end), dtype=np.bool_)) for end in extremes]
        values = [rules.evaluate(result.rule, end).value for end in whole]
        known = [value for value in values if value is not None]
        return not known or (min(known) <= result.rule.high and max(known) >= result.rule.low)


def calibration_in(evidence: Evidence) -> CalibrationResults | None:
    """Of the judges in service, or of a judge swap's candidate. None if they were not measured."""
    section, setup = evidence.criteria.calibration, evidence.context.calibration
    panel = evidence.trial.candidate.panel
    if not (section and setup and panel and evidence.labelled):
        return None
    return CalibrationResults(
        section, setup, panel.judges, evidence.labelled, evidence.measurements
    )


class Measures(Strict):
    """On the items that have a consensus and a score. Null is undefined."""

    items: int = 0
    kappa: float | None = None
    weighted_kappa: float | None = None
    """With quadratic weights, on the scores themselves. Names without an order have none."""
    alpha: float | None = None
    raw: float | None = None
    baseline: float | None = None
    """The raw agreement of a judge that always gives the commonest class."""
    true_positive_rate: float | None = None
    true_negative_rate: float | None = None
    intervals: dict[str, Interval] = {}
    """Two-sided, at 95%, by the name of the figure."""
    confusion: list[list[int]] = []
    """Rows are the people's classes, and columns the judges'."""


def measure_agreement(calibration: CalibrationResults, judges: Sequence[Judge]) -> Measures:
    whole, scheme = calibration.against_people(judges), calibration.setup.scheme
    frame = whole.take(whole.scored)
    if not len(frame):
        return Measures()
    truth, given = frame["people"], frame["after"]
    pair = np.array([truth, given])
    if scheme.kind == "scores" and scheme.level != "nominal":
        scores = np.array([calibration.people.means, calibration.graded.scores(judges)])
        pair = scores[:, calibration.people.counted][:, whole.scored]
    statistics = {
        "kappa": agreement.kappa(truth, given),
        "alpha": agreement.alpha(pair, scheme.level),
    }
    if scheme.level != "nominal":
        statistics["weighted_kappa"] = agreement.weighted_kappa(*pair)
    found = {name: defined(statistic.value) for name, statistic in statistics.items()}
    intervals = {
        name: statistic.interval(frame.tasks, SHOWN_TAIL, frame.seed)
        for name, statistic in statistics.items()
        if found[name] is not None
    }
    size = len(scheme.classes)
    for name, of_class in (
        (("true_negative_rate", 0), ("true_positive_rate", 1)) if size == 2 else ()
    ):
        if len(part := frame.take(truth == of_class)):
            found[name] = float(_right(part).mean())
            intervals[name] = means.rate(_right(part), part.tasks, SHOWN_TAIL)
    cells = np.bincount((truth * size + given).astype(np.intp), minlength=size * size)
    confusion = cells.reshape(size, size)
    return Measures(
        items=len(frame),
        raw=float(_right(frame).mean()),
        baseline=float(confusion.sum(axis=1).max() / len(frame)),
        intervals=intervals,
        confusion=confusion.tolist(),
        **found,
    )


def _right(frame: Frame) -> Floats:
    return np.asarray(frame["people"] == frame["after"], dtype=np.float64)
