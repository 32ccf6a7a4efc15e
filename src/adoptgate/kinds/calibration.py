"""A calibration: what must hold before it, and the measuring that it takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from adoptgate import digests
from adoptgate.config.cells import canonical, folded, is_name
from adoptgate.config.criteria import Rule, line_in
from adoptgate.config.datasets import Item, Sample, read_scores
from adoptgate.config.dimension_labels import dimensions_in
from adoptgate.config.lineup import Graded, Judges, Labelled, Pairwise, Rubric
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide.calibration_metrics import IN_CALIBRATION
from adoptgate.decide.metrics import METRICS
from adoptgate.decide.rules import check_rule
from adoptgate.errors import Invalid, Place
from adoptgate.kinds import labels, probes
from adoptgate.kinds.calibration_results import dimension_key, series_of, vendor_comparisons
from adoptgate.kinds.dimensions import check_dimensions, scope
from adoptgate.kinds.grading import grading_jobs
from adoptgate.kinds.labels import LabelledSet, People
from adoptgate.reasons import explain
from adoptgate.runner import jobs
from adoptgate.runner.jobs import Call
from adoptgate.scoring import prompts
from adoptgate.scoring.prompts import check_pairwise_sample
from adoptgate.text import code, codes, suggest
from adoptgate.trial import items
from adoptgate.trial.items import LabelledItem
from adoptgate.trial.licences import (
    CalibrationSetup,
    Epoch,
    label_problem,
    limits_digest,
    rubric_digest,
)
from adoptgate.trial.lineups import Judge, Lineup, Panel, by_dimension, graders_of
from adoptgate.trial.measurements import Measurements, Series, recorded_measurements


@dataclass(frozen=True)
class PanelLabels(LabelledSet):
    """The labelled set of a whole panel. Its items have the labels of every dimension."""

    parts: Mapping[str, LabelledSet]
    """By dimension. With none, the one key is ""."""


def read_panel_labels(gate: Snapshot, judges: Judges) -> PanelLabels:
    return gate.once(_panel_labels, judges.rubrics)


def _panel_labels(gate: Snapshot, rubrics: Mapping[str, Rubric]) -> PanelLabels:
    if "" in rubrics:
        whole = labels.read_labelled_set(gate, rubrics[""])
        return PanelLabels(**vars(whole), parts={"": whole})
    written, place = dimensions_in(gate.labels()), Place(gate.labels().path)
    if lacking := [name for name in rubrics if folded(name) not in written]:
        fix = "Add rows with that in their `dimension` column."
        raise Invalid(f"Nobody has labelled {codes(lacking)}.", fix, place)
    parts = {
        name: labels.read_labelled_set(gate.in_dimension(name), rubric)
        for name, rubric in sorted(rubrics.items())
    }
    merged: dict[str, LabelledItem] = {}
    for name, part in parts.items():
        for item in part.items:
            held = merged.setdefault(item.id, replace(item, labels={}))
            held.labels |= {dimension_key(name, who): label for who, label in item.labels.items()}
    warnings = [*dict.fromkeys(warning for part in parts.values() for warning in part.warnings)]
    if unknown := written - {*map(folded, parts)}:
        names = codes(sorted(filter(is_name, unknown)), 3) or "a dimension of the labels"
        warnings.append(f"No judge grades {names}, so its labels are ignored.")
    first = next(iter(parts.values()))
    digest = digests.of({name: part.digest for name, part in parts.items()})
    return PanelLabels(first.sample, first.scheme, [*merged.values()], warnings, digest, parts)


def lacking_slices(gate: Snapshot, parts: Iterable[LabelledSet]) -> list[str]:
    return [*dict.fromkeys(name for part in parts for name in labels.lacking_slices(gate, part))]


@dataclass(frozen=True)
class PanelAt:
    """Some judges, and the commit whose lineup names them."""

    judges: Sequence[Judge]
    side: Snapshot

    def rows(self, sample: Sample) -> dict[str, str]:
        """A digest of each recorded judge's rows for this sample, which its identity may omit."""
        return {
            judge.identity: scores.digest_of_scores(judge.name, sample)[:16]
            for judge in graders_of(self.judges)
            if judge.recorded
            for scores in [self.side.recorded(judge.recorded, read_scores)]
        }


@dataclass(frozen=True)
class CalibrationWorkload:
    setup: CalibrationSetup
    items: list[LabelledItem]
    order: list[Item]
    jobs: list[Call] = field(default_factory=list)
    known: Measurements = field(default_factory=Measurements)
    """Recorded scores, and those that the ledger already holds."""


def plan_calibration(
    gate: Snapshot,
    labelled: PanelLabels,
    panel: PanelAt,
    incumbent: PanelAt | None,
    epochs: Mapping[str, Epoch],
) -> CalibrationWorkload:
    """The incumbent's judges only grade. The panel's are probed too."""
    section = gate.criteria.calibration
    assert section
    sides = [panel, *([incumbent] if incumbent else [])]
    identities = sorted(judge.identity for judge in panel.judges)
    graders = sorted(grader.identity for grader in graders_of(panel.judges))
    setup = CalibrationSetup(
        judges=identities,
        graders=graders if set(graders) != set(identities) else [],
        schemes={name: part.scheme for name, part in labelled.parts.items() if name},
        rubric=rubric_digest(panel.judges),
        sample=labelled.sample.digest,
        labelled=labelled.digest,
        scheme=labelled.scheme,
        epochs=dict(epochs),
        rows={k: v for side in reversed(sides) for k, v in side.rows(labelled.sample).items()},
        limits=limits_digest(section),
        lacking=lacking_slices(gate, labelled.parts.values())[:5],
    )
    by_id = {item.id: item for item in labelled.sample.items}
    order = items.seeded_order(setup.sample, (by_id[item.id] for item in labelled.items))

    def locate(grader: Judge) -> Series:
        return series_of(setup, grader.identity)

    calls: list[Call] = []
    known = Measurements()
    for members in sides:
        for judge in members.judges:
            ids = {item.id for item in labelled.parts[judge.dimension].items}
            theirs = [item for item in order if item.id in ids]
            for grader in graders_of([judge]):
                known.extend(_recorded(grader, members.side, theirs, locate(grader)))
            calls += grading_jobs([judge], locate, only=ids)
            if judge.llm and members is panel:
                asked = {*section.probes, *probes.asked_of(judge, section.rules)}
                calls += probes.calls(judge, locate, theirs, asked)
    return CalibrationWorkload(setup, labelled.items, order, jobs.merged(calls), known)


def _recorded(
    grader: Judge, side: Snapshot, graded: Iterable[Item | LabelledItem], series: Series
) -> Measurements:
    """Raises `Invalid` for a score that is off the scale."""
    if not grader.recorded:
        return Measurements()
    scores, ids = side.recorded(grader.recorded, read_scores), [item.id for item in graded]
    return recorded_measurements(scores, grader.name, grader.rubric, ids, series)


def validate_calibration(gate: Snapshot, lineup: Lineup) -> list[str]:
    """Raises `Invalid`, or returns warnings."""
    section = gate.criteria.calibration
    if section is None:
        return []
    labelled = checked_labels(gate, gate, lineup.panel)
    warnings = [*labelled.warnings]
    for name, part in labelled.parts.items():
        of = f" of {code(name)}" if name else ""
        if problem := label_problem(People(part.scheme, part.items).figures, section):
            why, fix, _ = explain(problem)
            warnings.append(f"These labels{of} can license no judge: {why}. {fix}")
        gated_at = gate.criteria.model_swap and line_in(gate.criteria.model_swap.pass_line, name)
        if gated_at is not None and part.scheme.pass_line not in (None, gated_at):
            warnings.append(
                f"The judges{of} are licensed at a pass line of {part.scheme.pass_line:g}, but a "
                f"model swap uses them at {gated_at:g}."
            )
    if lacking := lacking_slices(gate, labelled.parts.values()):
        warnings.append(
            f"No licence will hold until the labelled set has items in {codes(lacking, 5)}."
        )
    return warnings


def checked_labels(gate: Snapshot, side: Snapshot, panel: Panel | None) -> PanelLabels:
    """Reads the labelled set of `gate`, and checks that the panel of `side` can grade it."""
    section, document = gate.criteria.calibration, gate.criteria_document
    assert section
    if panel is None or side.lineup.judges is None:
        raise Invalid(
            "There is a `calibration` section, but no judges.",
            "Add `judges` to the lineup, or remove `calibration` from the criteria.",
            side.lineup_document.place(),
        )
    check_dimensions(gate, "calibration", panel)
    labelled = read_panel_labels(gate, side.lineup.judges)
    for judge in panel.judges:
        part = labelled.parts[judge.dimension]
        for step in judge.chain:
            _check_rubric(step, part, side)
            _recorded(step, side, part.items, Series(step.identity))
            if step.llm:
                prompts.check_sample(step.rubric, labelled.sample)
    for index, rule in enumerate(section.rules):
        place = document.place("calibration", "rules", index)
        check_rule(rule, IN_CALIBRATION, "calibration", place)
        if rule.each:
            labelled.sample.require([rule.each], "a calibration rule", may_be_empty=True)
        check_calibration_rule(rule, panel, labelled.sample, place)
    for probe in section.probes:
        place = document.place("calibration", "probes")
        for judges in by_dimension(panel.judges).values():
            _check_probe(probe, judges, panel, labelled.sample, place)
    return labelled


def check_judge_named(rule: Rule, panel: Panel, place: Place) -> None:
    names = [judge.name for judge in panel.judges]
    if rule.judge and rule.judge not in names:
        raise Invalid(
            f"The panel {code(panel.label)} has no judge {code(rule.judge)}.",
            suggest(rule.judge, names),
            place,
        )


def check_calibration_rule(rule: Rule, panel: Panel, sample: Sample, place: Place) -> None:
    """For the metrics of people and bias, in whichever section the rule stands."""
    check_judge_named(rule, panel, place)
    if rule.check or rule.question:
        raise Invalid(
            f"{code(rule.metric)} is about a judge's whole score.",
            "Remove `check` and `question`.",
            place,
        )
    if "length" in METRICS[rule.metric].needs and "output_length" not in sample.columns:
        sample.require(["output"], code(rule.metric), may_be_empty=True)
    if probe := probes.probe_of(rule.metric):
        for judges in scope(rule, panel.judges).values():
            _check_probe(probe, judges, panel, sample, place)


def _check_probe(
    probe: str, judges: Sequence[Judge], panel: Panel, sample: Sample, place: Place
) -> None:
    named = f"the {code(probe)} probe"
    for judge in [j.comparer for j in judges] if probe == "position" else graders_of(judges):
        if judge.recorded and probe != "self_preference":
            raise Invalid(
                f"{code(judge.name)} is recorded, so {named} cannot ask it anything.",
                "Give it a `use`, or write a rule that names a called judge with `judge`.",
                place,
            )
        if not judge.rubric.has_scores and probe != "position":
            raise Invalid(
                f"A plain list of labels has no higher or lower, which {named} needs.",
                "Give `labels` their scores, like `{pass: 1, fail: 0}`.",
                place,
            )
        if probe == "position":
            check_pairwise_sample(Pairwise(), judge.rubric, sample)
        if probe in ("position", "verbosity", "format"):
            sample.require(["output"], named, may_be_empty=True)
    if probe == "self_preference":
        sample.require(["system"], named)
        systems = [item.text("system").strip() for item in sample.items]
        peers = by_dimension(panel.judges)[judges[0].dimension]
        if not any(vendor_comparisons(judges, peers, systems)):
            raise Invalid(
                f"There is nothing for {named} to compare.",
                "It needs judges from two vendors, and a `system` column that names a model from "
                "the judge's vendor and one from another. Declare `vendor` where a name hides it.",
                place,
            )


def _check_rubric(judge: Judge, labelled: LabelledSet, side: Snapshot) -> None:
    offered = judge.rubric.labels if isinstance(judge.rubric, Labelled) else None
    if labelled.scheme.kind == "labels":
        if judge.rescale:
            raise Invalid(
                f"{code(judge.name)} is compared with people by label, so `rescale` would go "
                "unmeasured.",
                "Set `pass_line` under `calibration`, or remove `rescale`.",
                side.lineup_document.place("judges", "panel"),
            )
        fits = set(offered or ()) == set(labelled.scheme.classes)
    else:
        fits = judge.rubric.has_scores
    if not fits:
        raise Invalid(
            f"The rubric of {code(judge.name)} has other labels than people used.",
            "Give it the panel's labels; or give every label a score, and set `pass_line`.",
            side.lineup_document.place("judges", "panel"),
        )


def check_scale_is_kept(base: Snapshot, head: Snapshot) -> None:
    """Refuses a change of the judges' scale that would change what numeric labels mean."""
    section, old, new = (
        base.criteria.calibration,
        base.lineup.judges,
        head.lineup.judges,
    )
    assert section and old and new
    for name, before in old.rubrics.items():
        if not section.scale and isinstance(before, Graded):
            _check_scale(before, new.rubrics.get(name), base.in_dimension(name), head)


def _check_scale(before: Graded, after: object, base: Snapshot, head: Snapshot) -> None:
    if getattr(after, "scale", None) != before.scale and any(
        isinstance(canonical(r.value), float)
        for rows in base.labels().by_rater.values()
        for r in rows.values()
    ):
        scale = "scale: [{:g}, {:g}]".format(*before.scale)
        raise Invalid(
            "The judges' scale changes, and the people's labels are on the old one.",
            f"First merge {code(scale)} under `calibration`.",
            head.lineup_document.place("judges", "rubric"),
        )


def check_recorded_scores(panel: Panel, work: CalibrationWorkload) -> None:
    scored = {series.instrument for series in work.known.series_with_results}
    for judge in graders_of(panel.judges):
        if judge.recorded and judge.identity not in scored:
            raise Invalid(
                f"{code(judge.name)} has no score for any labelled item.",
                f"Record its scores under ids such as {code(work.items[0].id)}.",
                Place(judge.recorded.path),
            )
