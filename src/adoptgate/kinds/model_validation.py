"""Checks a model swap's rules, checks, cases and lineup against each other. No code is run."""

import ast
from collections.abc import Iterator, Sequence

import regex

from adoptgate.config.checks import Check, Suite
from adoptgate.config.criteria import ABSOLUTE, ModelSwap, Rule
from adoptgate.config.datasets import Sample
from adoptgate.config.lineup import in_single_braces, placeholders
from adoptgate.config.snapshot import Snapshot, not_found
from adoptgate.errors import Invalid, Place
from adoptgate.git import is_under
from adoptgate.kinds.base import TrialInputs
from adoptgate.kinds.dimensions import check_dimensions, is_about
from adoptgate.kinds.model_answers import check_inputs, eligible_judges, recorded_answers
from adoptgate.kinds.model_series import (
    is_about_quality,
    named_check,
    needed_comparisons,
    needs_grades,
    needs_judges,
    rests_on_judges,
    rule_basis,
)
from adoptgate.providers.messages import Reply
from adoptgate.scoring import assertions, prompts
from adoptgate.scoring.prompts import check_pairwise_sample
from adoptgate.text import code, codes, count, suggest
from adoptgate.trees import WorkTree
from adoptgate.trial import items
from adoptgate.trial.lineups import (
    Judge,
    Lineup,
    Model,
    by_dimension,
    graders_of,
    vendor_in_name,
    vendor_of,
)


def _validate_rules(gate: Snapshot, panel: Sequence[Judge]) -> None:
    """`panel` has the judges that may score these models."""
    section = gate.criteria.model_swap
    assert section
    for index, rule in enumerate(section.rules):
        place = gate.criteria_document.place("model_swap", "rules", index)
        _check_scope(rule, section, place)
        _check_judges(rule, panel, place)
        if rule.each and section.sample:
            needed_by = f"the rule on {code(rule.metric)}"
            gate.sample("model_swap").require([rule.each], needed_by, may_be_empty=True)
        elif rule.each not in (None, "concept"):
            raise Invalid("A suite has no columns but `concept`.", "Write `each: concept`.", place)
    if all(rule_basis(rule) == "comparisons" for rule in section.rules if not rule.advisory):
        raise Invalid(
            "Every binding rule is pairwise, and the better of two answers may still be a bad one.",
            "Add a rule on `pass_rate` or `score`.",
            gate.criteria_document.place("model_swap", "rules"),
        )


def _check_scope(rule: Rule, section: ModelSwap, place: Place) -> None:
    basis, metric = rule_basis(rule), code(rule.metric)
    fitting = {
        "check": basis in ("pass_line", "scores") and not rule.question,
        "question": basis in ("pass_line", "scores", "grades"),
        "judge": rests_on_judges(rule, section),
        "dimension": rests_on_judges(rule, section),
    }
    for key, fits in fitting.items():
        if getattr(rule, key) and not fits:
            raise Invalid(
                f"{code(key)} does not go with this rule on {metric}.", "Remove it.", place
            )
    if section.suite and basis in ("cost", "calls") and (rule.each or rule.confidence):
        raise Invalid(
            f"A suite's calls cannot be traced to its tests, so {metric} has only a total.",
            "Remove `each` and `confidence` from this rule.",
            place,
        )
    if rule.check and not named_check(rule, section):
        names = [check.name for check in section.checks]
        raise Invalid(f"There is no check {code(rule.check)}.", suggest(rule.check, names), place)
    has_verdicts = section.checks or section.suite or rests_on_judges(rule, section)
    if basis in ("pass_line", "scores") and not has_verdicts:
        raise Invalid(
            f"{metric} needs something that an answer can pass or fail.",
            "Add `checks`, or a `pass_line` for the judges' score.",
            place,
        )


def _check_judges(rule: Rule, panel: Sequence[Judge], place: Place) -> None:
    names = [judge.name for judge in panel]
    if rule.judge and rule.judge not in names:
        raise Invalid(
            f"{code(rule.judge)} is not among the judges that may score these models.",
            f"A judge of either model's vendor may not. {suggest(rule.judge, names)}",
            place,
        )
    for judge in graders_of(j for j in panel if rule.question and is_about(rule, j)):
        if not judge.rubric.asks(rule.question):
            raise Invalid(
                f"{code(judge.name)} is not asked the question {code(rule.question)}.",
                "Name a question of the judges' `checklist` rubric.",
                place,
            )


def _rule_warnings(section: ModelSwap) -> Iterator[str]:
    binding = [rule for rule in section.rules if not rule.advisory]
    if not any(map(is_about_quality, binding)):
        yield "No binding rule looks at the answers, so any model that is cheap or fast will pass."
    elif not any(rule.metric in ABSOLUTE and rule.low > 0 for rule in binding):
        yield (
            "Every binding rule is relative to the incumbent, so small losses can compound from "
            "swap to swap. Add a floor, such as `{metric: pass_rate, min: 90%}`."
        )
    if section.pairwise and not needed_comparisons(section):
        yield "`pairwise` is not used: no rule is on `win_rate` or `loss_rate`."
    if needs_judges(section) and not section.checks:
        yield "Every verdict rests on judges. Whatever `checks` can assert is exact, and free."
    if section.program and not section.meter:
        yield "With `meter: false`, the budget cannot see or cap what the team's own code spends."


def _validate_checks(gate: Snapshot) -> None:
    section = gate.criteria.model_swap
    assert section
    if section.suite:
        return _check_suite(section.suite, gate)
    sample = gate.sample("model_swap")
    for index, one in enumerate(section.checks):
        place = gate.criteria_document.place("model_swap", "checks", index)
        _check_values(one, sample, place)
        _check_function(one, gate, place)
        limits_tools = one.never_calls or one.max_tool_calls is not None
        prints_text = section.command and section.command.reply == "text"
        if limits_tools and prints_text and not section.meter:
            raise Invalid(
                f"Without the meter no tool call is seen, so {code(one.name)} would always pass.",
                "Give `command` `reply: json`, and have it print `tool_calls`.",
                place,
            )
    for item in sample.items if section.checks and section.pass_line is None else ():
        if not any(assertions.applies(one, item) for one in section.checks):
            raise Invalid(
                f"No check applies to {code(item.id)}, so any answer to it would pass.",
                "Add a check for it, or widen a `when`.",
                Place(sample.path, item.line),
            )
    return None


def _check_values(check: Check, sample: Sample, place: Place) -> None:
    needed_by = f"the check {code(check.name)}"
    for name in set(in_single_braces(check.template)) & set(sample.columns):
        cause = f"In {needed_by}, {code('{' + name + '}')} would not be filled in from the case."
        raise Invalid(cause, f"Write it as {code('{{ ' + name + ' }}')}.", place)
    sample.require(check.when, needed_by, may_be_empty=True)
    for column, values in check.when.items():
        found = sorted({item.text(column).strip().casefold() for item in sample.items})
        for value in values:
            if value.casefold() not in found:
                cause = f"No case has the {code(column)} {code(value)}."
                names = items.slice_names(sample, column)
                shown = {name.casefold() for name in names if name and names[name] == name}
                fix = suggest(value, sorted(shown)) if shown else "Use a value that a case has."
                raise Invalid(cause, fix, place)
    cases = Sample(sample.path, [item for item in sample.items if assertions.applies(check, item)])
    if not cases.items:
        raise Invalid(f"No case meets the `when` of {needed_by}.", "Widen it.", place)
    cases.require(check.columns, needed_by)
    for item in cases.items if check.columns else cases.items[:1]:
        try:
            assertions.check_values(check, item)
            if check.matches:
                regex.compile(assertions.pattern(check, item))
        except (assertions.Undecidable, regex.error) as error:
            raise Invalid(
                f"On {code(item.id)}, {needed_by} cannot be made: {error}.",
                "Correct the check or the case. Write text, a number like `1250.5`, or a list "
                "of accepted values. Give a field of an object a column of its own.",
                Place(sample.path, item.line) if check.columns else place,
            ) from error


def _check_function(check: Check, gate: Snapshot, place: Place) -> None:
    if not (check.file and check.function):
        return
    path = gate.locate(check.file)
    if (source := gate.files.read(path)) is None:
        raise not_found(path, place)
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None)
        raise Invalid("This is not valid Python.", "Correct it.", Place(path, line)) from error
    names = [node.name for node in module.body if isinstance(node, ast.FunctionDef)]
    if check.function not in names:
        cause = f"{code(path)} has no plain `def` named {code(check.function)}."
        raise Invalid(cause, suggest(check.function, names), place)


def _check_suite(suite: Suite, gate: Snapshot) -> None:
    place = gate.criteria_document.place("model_swap", "suite", "tests")
    if suite.report:
        gate.locate(suite.report, "model_swap", "suite", "report")
    for path in map(gate.locate, suite.tests):
        if any(is_under(inner, [path]) for inner in (gate.lineup_document.path, *gate.application)):
            raise Invalid(
                f"{code(path)} holds the lineup or the application, so a swap would count as a "
                "change to the tests.",
                "Name only the files and folders of the tests.",
                place,
            )
        if not _exists(gate, path):
            raise not_found(path, place)


def _check_paths(gate: Snapshot) -> None:
    """A path that names nothing would let every change to the application through."""
    for path in gate.application:
        if not _exists(gate, path):
            problem = not_found(path, gate.criteria_document.place("model_swap", "paths"))
            problem.fix += (
                " To move or delete it, first merge `paths` that name a folder above it instead."
            )
            raise problem


def _exists(gate: Snapshot, path: str) -> bool:
    is_folder = isinstance(gate.files, WorkTree) and (gate.files.root / path).is_dir()
    return is_folder or bool(gate.files.version(path))


def _check_warnings(gate: Snapshot, model: Model) -> Iterator[str]:
    section = gate.criteria.model_swap
    assert section
    if not section.checks:
        return
    if model.llm and not section.program:
        tools = {tool.name for tool in model.tools}
        named = [one.calls_tool or one.never_calls for one in section.checks if not one.columns]
        if unknown := sorted(set(filter(None, named)) - tools):
            yield f"A check names {codes(unknown)}, which is not among the model's `tools`."
    first = gate.sample("model_swap").items[0]
    if section.pass_line is None and all(
        not (one.python or one.when or one.matches) and assertions.holds(one, first, Reply(""))
        for one in section.checks
    ):
        yield "An empty answer passes every check. Add one that says what a good answer has."


def _unsent(gate: Snapshot, model: Model) -> Iterator[str]:
    assert gate.criteria.model_swap
    if gate.criteria.model_swap.program or not model.llm:
        return
    for part, number in gate.sample("model_swap").unsent.items():
        where, key = f"In {count(number, 'case')}", "system_prompt" if part == "system" else "tools"
        if part == "turns":
            yield f"{where}, only the first of `turns` is asked. To accept that, map `turns.0`."
        elif not getattr(model, key):
            yield f"{where}, {code(part)} is not sent. Put it in the lineup's {code(key)}."


def validate_model_swap(gate: Snapshot, lineup: Lineup) -> list[str]:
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
    panel = _panel(gate, lineup) if needs_judges(section) else []
    check_dimensions(gate, "model_swap", lineup.panel)
    _validate_rules(gate, panel)
    _validate_checks(gate)
    _check_paths(gate)
    _check_source(gate, gate, model)
    return [
        *_rule_warnings(section),
        *_check_warnings(gate, model),
        *_unsent(gate, model),
        *_about_vendors(lineup, panel),
    ]


def check_candidate(inputs: TrialInputs, sections: Sequence[ModelSwap]) -> None:
    base, trial = inputs.base, inputs.trial
    old, new = trial.incumbent.model, trial.candidate.model
    assert old and new
    if old.llm and new.recorded:
        raise Invalid(
            "This would put recorded answers in the place of a called model.",
            "Give it a `use`, so that the gate measures it.",
            inputs.head.lineup_document.place("model"),
        )
    _check_source(base, inputs.head, new)
    _check_paths(inputs.head)
    if any(map(needs_judges, sections)):
        _check_declared_vendor(inputs, new)
        _validate_rules(base, _panel(base, trial.incumbent, trial.candidate))


def _check_declared_vendor(inputs: TrialInputs, model: Model) -> None:
    """Refuses a `vendor` that contradicts the model's name and would exclude a judge."""
    named = model.llm and vendor_in_name(model.llm.model)
    members = eligible_judges(inputs.base.criteria, inputs.trial.incumbent)
    excluded = [judge.name for judge in members if vendor_of(judge) == vendor_of(model)]
    if named and named != vendor_of(model) and excluded:
        raise Invalid(
            f"`vendor` would make {codes(excluded)} sit out, but the model's name shows that it "
            f"is from {code(named)}.",
            "Remove `vendor`. It is for a model whose name does not say.",
            inputs.head.lineup_document.place("model", "vendor"),
        )


def _check_source(gate: Snapshot, side: Snapshot, model: Model) -> None:
    """Checks that this model's answers can be had, with any costs or timings needed."""
    section = gate.criteria.model_swap
    assert section
    if model.recorded and (section.command or section.suite):
        raise Invalid(
            "A `command` or a `suite` needs a model to call.",
            "Replace `recorded` with `use`.",
            side.lineup_document.place("model"),
        )
    if model.prompt and (section.program or model.recorded):
        raise Invalid(
            "`prompt` is for a model that adoptgate calls itself, so it would not be used.",
            "Remove it. An application's own prompts belong under `paths`.",
            side.lineup_document.place("model", "prompt"),
        )
    if "reference" in placeholders(model.prompt or ""):
        raise Invalid(
            "`prompt` would show the model each case's `reference`, which is the right answer.",
            "Remove it. If that column is something else, give it another name.",
            side.lineup_document.place("model", "prompt"),
        )
    unknown = {}
    if model.recorded:
        readings = recorded_answers(model, side, gate.sample("model_swap")).values()
        unknown["latency"] = "recorded answers were not timed side by side"
        if any(r.reply and r.measurement.cost_usd is None for r in readings):
            unknown["cost"] = "a recorded answer has no `cost_usd`"
    elif not section.program:
        check_inputs(gate.sample("model_swap"), model.prompt)
    elif not (section.meter or (section.command and section.command.reply == "json")):
        unknown["cost"] = "without the meter, what the team's own code spends is unknown"
    if not (section.program and section.meter):
        unknown["calls"] = "only the meter counts calls, for a `command` or a `suite`"
    for index, rule in enumerate(section.rules):
        if not rule.advisory and (why := unknown.get(rule_basis(rule))):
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
    panel = eligible_judges(gate.criteria, *lineups)
    if by_dimension(panel).keys() != by_dimension(lineups[0].panel.judges).keys():
        raise Invalid(
            "No judge is left: each shares a vendor with one of the models, and would favour it.",
            "First add a judge from another vendor to the panel, in a swap of its own. Or merge "
            "`{allow: own_vendor, reason: ...}` under `exceptions`.",
            place,
        )
    for judge in graders_of(panel):
        _check_judge(judge, section, gate, place)
    return panel


def _check_judge(judge: Judge, section: ModelSwap, gate: Snapshot, place: Place) -> None:
    if judge.recorded:
        raise Invalid(
            f"{code(judge.name)} is a file of recorded scores, so it cannot grade new answers.",
            "Give it a `use`, or decide on `checks` alone.",
            place,
        )
    if needs_grades(section):
        prompts.check_has_scores(judge.rubric, place)
        prompts.check_sample(judge.rubric, gate.sample("model_swap"), has_answers=False)
    if how := needed_comparisons(section):
        check_pairwise_sample(how, judge.rubric, gate.sample("model_swap"))


def _about_vendors(lineup: Lineup, panel: Sequence[Judge]) -> Iterator[str]:
    if not (panel and lineup.panel and lineup.model):
        return
    if dropped := [judge.name for judge in lineup.panel.judges if judge not in panel]:
        yield f"{codes(dropped)} will not judge a model swap: the model is from the same vendor."
    if not (lineup.model.llm or lineup.model.recorded):
        yield "A swap is invalid if the application calls a model from a judge's own vendor."
    elif unknown := [one.source for one in (lineup.model, *panel) if vendor_of(one) is None]:
        yield (
            f"The vendor of {codes(unknown)} is not known, so a judge could be scoring its own "
            "vendor's model. Declare it with `vendor`."
        )
