"""A model swap's rules, cases and lineup checked against each other. No code is run for it."""

from collections.abc import Iterator, Sequence

from adoptgate.errors import Invalid, Place
from adoptgate.judging import pairwise, prompts
from adoptgate.snapshot import vendors
from adoptgate.snapshot.resolved import Judge, Lineup, Model
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.model_swap import ModelSwap
from adoptgate.swaps.kind import Setting
from adoptgate.swaps.models import answers, judges, needs, review_checks, review_rules
from adoptgate.text import code, codes


def review(gate: Snapshot, lineup: Lineup) -> list[str]:
    section, model = gate.criteria.model_swap, lineup.model
    assert section
    if model is None:
        raise Invalid(
            "There are rules for a model swap, but no model.",
            "Add `model` to the lineup, or remove `model_swap` from the criteria.",
            gate.lineup_document.place(),
        )
    if section.commit:
        place = gate.criteria_document.place("model_swap", "commit")
        raise Invalid("`commit` is for adoptgate to set.", "Remove it.", place)
    panel = _panel(gate, lineup) if needs.judges(section) else []
    review_rules.check(gate, panel)
    review_checks.check(gate)
    _check_source(gate, gate, model)
    return [
        *review_rules.warnings(section),
        *review_checks.warnings(gate, model),
        *_about_vendors(lineup, panel),
    ]


def check_candidate(setting: Setting, sections: Sequence[ModelSwap]) -> None:
    base, trial = setting.base, setting.trial
    old, new = trial.incumbent.model, trial.candidate.model
    assert old and new
    if old.callee and new.recorded:
        raise Invalid(
            "This would put recorded answers in the place of a called model.",
            "Give it a `use`, so that the gate measures it.",
            setting.head.lineup_document.place("model"),
        )
    _check_source(base, setting.head, new)
    if any(map(needs.judges, sections)):
        _check_declared_vendor(setting, new)
        review_rules.check(base, _panel(base, trial.incumbent, trial.candidate))


def _check_declared_vendor(setting: Setting, model: Model) -> None:
    """A pull request cannot be rid of a harsh judge by claiming that judge's vendor."""
    named = model.callee and vendors.of_name(model.callee.model)
    seated = judges.impartial(setting.trial.incumbent)
    unseated = [judge.name for judge in seated if vendors.of(judge) == vendors.of(model)]
    if named and named != vendors.of(model) and unseated:
        raise Invalid(
            f"`vendor` would make {codes(unseated)} sit out, but the model's name shows that it "
            f"is from {code(named)}.",
            "Remove `vendor`. It is for a model whose name does not say.",
            setting.head.lineup_document.place("model", "vendor"),
        )


def _check_source(gate: Snapshot, side: Snapshot, model: Model) -> None:
    """Whether this model's answers can be had, with all that the rules need of them."""
    section = gate.criteria.model_swap
    assert section
    if model.recorded and (section.command or section.suite):
        raise Invalid(
            "A `command` or a `suite` needs a model to call.",
            "Replace `recorded` with `use`.",
            side.lineup_document.place("model"),
        )
    unknown = {}
    if model.recorded:
        readings = answers.recorded(model, side, gate.sample("model_swap")).values()
        unknown["latency"] = "recorded answers were not timed side by side"
        if any(r.reply and r.measurement.cost_usd is None for r in readings):
            unknown["cost"] = "a recorded answer has no `cost_usd`"
    elif section.suite or (section.command and section.command.reply == "text"):
        unknown["cost"] = "adoptgate cannot see what the team's own command spends"
    elif not section.command:
        answers.check_inputs(gate.sample("model_swap"))
    for index, rule in enumerate(section.rules):
        if not rule.advisory and (why := unknown.get(needs.basis(rule))):
            raise Invalid(
                f"{code(rule.metric)} can never be decided: {why}.",
                "Remove the rule, or make it advisory.",
                gate.criteria_document.place("model_swap", "rules", index),
            )


def _panel(gate: Snapshot, *lineups: Lineup) -> list[Judge]:
    section, place = gate.criteria.model_swap, gate.lineup_document.place("judges")
    assert section
    if section.suite:
        raise Invalid(
            "A suite gives no answers for judges to read.",
            "Keep to rules on the pass rate and on regressions.",
            gate.criteria_document.place("model_swap", "rules"),
        )
    if lineups[0].panel is None:
        raise Invalid(
            "The rules rest on judges, but the lineup has none.",
            "Add `judges` to the lineup, or decide on `checks` alone.",
            place,
        )
    panel = judges.impartial(*lineups)
    if not panel:
        raise Invalid(
            "No judge is left: each shares a vendor with one of the models, and would favour it.",
            "First add a judge from another vendor to the panel, in a swap of its own.",
            place,
        )
    for judge in panel:
        _check_judge(judge, section, gate, place)
    return panel


def _check_judge(judge: Judge, section: ModelSwap, gate: Snapshot, place: Place) -> None:
    if judge.recorded:
        raise Invalid(
            f"{code(judge.name)} is a file of recorded scores, so it cannot grade new answers.",
            "Give it a `use`, or decide on `checks` alone.",
            place,
        )
    if needs.grades(section):
        prompts.check_has_scores(judge.rubric, place)
        prompts.check_sample(judge.rubric, gate.sample("model_swap"), has_answers=False)
    if how := needs.comparisons(section):
        pairwise.check_sample(how, judge.rubric, gate.sample("model_swap"))


def _about_vendors(lineup: Lineup, panel: Sequence[Judge]) -> Iterator[str]:
    if not (panel and lineup.panel and lineup.model):
        return
    if dropped := [judge.name for judge in lineup.panel.judges if judge not in panel]:
        yield f"{codes(dropped)} will not judge a model swap: the model is from the same vendor."
    if unknown := [one.source for one in (lineup.model, *panel) if vendors.of(one) is None]:
        yield (
            f"The vendor of {codes(unknown)} is not known, so a judge could be scoring its own "
            "vendor's model. Declare it with `vendor`."
        )
