"""A judge swap's rules, data and judges checked against each other, before any call."""

from adoptgate.calibration import review as calibration
from adoptgate.decide.metrics import people
from adoptgate.decide.metrics.registry import METRICS
from adoptgate.errors import Invalid, Place
from adoptgate.judging import prompts
from adoptgate.measurements import Measurement
from adoptgate.snapshot import recorded
from adoptgate.snapshot.resolved import Judge, Lineup, Panel
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.ratings import read_scores
from adoptgate.spec.rules import Rule
from adoptgate.spec.samples import Sample
from adoptgate.swaps.judges import panel_rules
from adoptgate.text import code


def review(gate: Snapshot, lineup: Lineup) -> list[str]:
    section, sample = gate.criteria.judge_swap, gate.sample("judge_swap")
    assert section
    if section.baseline:
        gate.baseline()
    if lineup.panel is None:
        raise Invalid(
            "There are rules for a judge swap, but no judges.",
            "Add `judges` to the lineup, or remove `judge_swap` from the criteria.",
            gate.lineup_document.place(),
        )
    for index, rule in enumerate(section.rules):
        place = gate.criteria_document.place("judge_swap", "rules", index)
        if "pass_line" in METRICS[rule.metric].needs and section.pass_line is None:
            raise Invalid(
                f"{code(rule.metric)} needs a pass line.", "Add `pass_line`, from 0 to 1.", place
            )
        _check_columns(rule, sample, place)
        check_scope(rule, lineup.panel, place)
        check_bias(rule, None, gate, place)
        panel_rules.check(rule, sample, None, place)
    check_judges(lineup.panel, gate, sample)
    recorded_scores(lineup.panel.judges, gate, sample)
    baseline_scores(lineup.panel, gate, sample)
    if section.baseline and not any(baseline_name(gate, judge) for judge in lineup.panel.judges):
        return ["The baseline holds the scores of no judge now in service, so it saves no calls."]
    return []


def _check_columns(rule: Rule, sample: Sample, place: Place) -> None:
    needs, needed_by = METRICS[rule.metric].needs, f"the rule on {code(rule.metric)}"
    if rule.each:
        sample.require([rule.each], needed_by, may_be_empty=True)
    if needs & {"system", "self_preference"}:
        sample.require(["system"], needed_by)
    if "two systems" in needs and (
        rule.each == "system" or len({item.text("system") for item in sample.items}) < 2
    ):
        raise Invalid(
            f"{code(rule.metric)} needs two systems or more to rank.", "Remove the rule.", place
        )


def check_scope(rule: Rule, panel: Panel, place: Place) -> None:
    """The judge or the question that a rule names must be in the panel."""
    if rule.check:
        raise Invalid("A judge swap has no checks.", "Remove `check`.", place)
    calibration.check_judge_named(rule, panel, place)
    for judge in panel.judges if rule.question else ():
        if not judge.rubric.asks(rule.question) or judge.recorded:
            raise Invalid(
                f"{code(judge.name)} gives no answers to the question {code(rule.question)}.",
                "Name a question of a `checklist` rubric whose judges are all called.",
                place,
            )


def check_bias(rule: Rule, candidate: Panel | None, gate: Snapshot, place: Place) -> None:
    """For rules on people and on bias. Only the candidate is probed, so only it must allow that."""
    if rule.metric not in people.NAMES:
        return
    if "labels" in METRICS[rule.metric].needs and gate.criteria.calibration is None:
        raise Invalid(
            f"{code(rule.metric)} needs people's labels.", "Add a `calibration` section.", place
        )
    if candidate:
        calibration.check_rule(rule, candidate, gate.sample("judge_swap"), place)


def check_judges(panel: Panel, side: Snapshot, sample: Sample) -> None:
    for judge in panel.judges:
        prompts.check_has_scores(
            judge.rubric, side.lineup_document.place("judges", "rubric", "labels")
        )
        if judge.callee and not baseline_name(side, judge):
            prompts.check_sample(judge.rubric, sample)


def recorded_scores(judges: list[Judge], side: Snapshot, sample: Sample) -> list[Measurement]:
    ids = [item.id for item in sample.items]
    found: list[Measurement] = []
    for judge in judges:
        if judge.recorded:
            scores = side.recorded(judge.recorded, read_scores)
            if scores.of(judge.name).keys().isdisjoint(ids):
                raise Invalid(
                    f"No row of {code(judge.name)} has an id from the sample.",
                    f"Use the sample's ids, such as {code(ids[0])}.",
                    Place(scores.path),
                )
            found += recorded.measurements(scores, judge.name, judge.rubric, ids, judge.identity)
    return found


def baseline_name(gate: Snapshot, judge: Judge) -> str | None:
    """The name under which the baseline holds a called judge's scores."""
    ties = gate.lock.baseline_judges if judge.callee else {}
    return next((name for name, tie in ties.items() if tie.identity == judge.identity), None)


def baseline_scores(panel: Panel, gate: Snapshot, sample: Sample) -> list[Measurement]:
    ids = [item.id for item in sample.items]
    return [
        measurement
        for judge in panel.judges
        if (name := baseline_name(gate, judge))
        for measurement in recorded.measurements(
            gate.baseline(), name, judge.rubric, ids, judge.identity, "baseline"
        )
        if not measurement.failure
    ]
