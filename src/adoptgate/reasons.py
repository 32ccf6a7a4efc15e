"""Reason codes, and the sentences that explain them.

Decisions carry a code and a few facts. Only reports and error messages turn them into words, so
a sentence here can change without affecting any stored verdict.
"""

from dataclasses import dataclass, field
from string import Formatter
from typing import Any, NamedTuple

from adoptgate.text import code, codes, count


@dataclass(frozen=True)
class Reason:
    code: str
    facts: dict[str, Any] = field(default_factory=dict)
    """Numbers, ids and names, as JSON can hold them."""
    cause: "Reason | None" = None

    @property
    def cause_code(self) -> str:
        """That of the innermost cause, if there is one."""
        return (self.cause.cause_code or self.cause.code) if self.cause else ""


def because(code: str, /, cause: Reason | None = None, **facts: Any) -> Reason:
    assert code in WORDING, code
    return Reason(code, facts, cause)


class Wording(NamedTuple):
    text: str
    fix: str = ""
    headline: str = ""
    """Set where the outcome's usual headline would mislead."""


def explain(reason: Reason, **more: object) -> Wording:
    """`more` has facts that only the report knows, such as a rule's formatted result."""
    facts = reason.facts | more
    if reason.cause:
        cause = explain(reason.cause)
        facts |= {"cause": cause.text, "cause_fix": cause.fix}
    return Wording(*(_Formatter().format(part, **facts).strip() for part in WORDING[reason.code]))


class _Formatter(Formatter):
    """Adds the formats `{name:code}`, `{names:codes}` and `{number:count noun}`."""

    def format_field(self, value: Any, format_spec: str) -> Any:
        match format_spec.split(" ", 1):
            case ["code"]:
                return code(value)
            case ["codes"]:
                return codes(value)
            case ["count", noun]:
                return count(value, noun)
        return format(value, format_spec)


_EDIT_THE_JUDGES = "Edit the rubric and check it with `adoptgate try`, or swap the judges."
_RETRY = "`{{allow: retry, trial: {trial:.7}, reason: ...}}` under `exceptions`"
_TRY_ANOTHER = (
    "Push a fix or another candidate. Re-running or loosening a rule does not change this result. "
    f"If a rule was a mistake, first merge {_RETRY}."
)
_FILL_THE_GAPS = (
    "The report gives the causes. Run again to retry only the failed calls. Replies that stay "
    "unreadable, cut off or refused need a change to the lineup, and skipped tests must run."
)
_STANDS = "Not adopted: an earlier rejection stands"
_CALIBRATE = "Run `adoptgate calibrate --push`."
_SKIP_LICENCE = (
    "Or, to go ahead without one, merge `{{allow: unlicensed, reason: ...}}` under `exceptions`."
)
_REGISTER_THE_OLD = "Register the gate with the lineup that it last had, then propose the swap."
_NO_RULES = "The base has no rules for a {swap}."
_REGISTER_RULES = "Register a `{kind}` section first, in a pull request of its own."

_OF_A_TRIAL = {
    "rules_met": Wording("Every binding rule holds ({rules} in all)."),
    "rule_missed": Wording("{metric:code} is {found}.", _TRY_ANOTHER),
    "rule_undecided": Wording(
        "{metric:code} cannot be decided: {cause}.",
        "{cause_fix} If the rule cannot be decided on this sample, amend it.",
    ),
    "earlier_rule_undecided": Wording(
        "{metric:code} cannot be decided: {cause}.",
        f"{{cause_fix}} If the rule cannot be decided on this sample, merge {_RETRY}.",
    ),
    "too_many_missing": Wording(
        "{missing:,} of {total:count item} went unscored, and `max_missing` allows {percent:g}%.",
        f"{_FILL_THE_GAPS} Or register a higher `max_missing`.",
    ),
    "no_items": Wording("There were no items to measure."),
    "null_answer_passes": Wording(
        "The null answer also meets the rules, so they are too weak to test a candidate.",
        "Add a check or a rule that a useless answer fails, in a pull request of its own.",
    ),
    "null_answer_undecided": Wording(
        "Too many of the null answer's scores are missing to show that it fails.",
        "Run again: only the missing calls are made.",
    ),
    "nothing_passes": Wording(
        "Neither model passes any case, so the comparison means nothing.",
        "Look for a check that no answer can pass, and amend it.",
    ),
    "other_model_called": Wording(
        "The lineup names {named:code}, but the candidate called {called:codes}.",
        "Make the application and the lineup agree. With `paths`, you can leave the model out of "
        "the lineup.",
    ),
    "judged_by_own_vendor": Wording(
        "The application called {model:code}, from the same vendor as {judges:codes}.",
        "Use judges from another vendor, or merge `{{allow: own_vendor, reason: ...}}` under "
        "`exceptions`.",
    ),
    "no_model_called": Wording(
        "The candidate made no call through the meter, so its model was not measured.",
        "Turn off any cache or mock, and take the address from `OPENAI_BASE_URL` or the like, "
        "or `ADOPTGATE_URL`. If the code cannot, first merge `meter: false`.",
    ),
    "model_meets_rules": Wording(
        "{model:code} meets its absolute rules on {cases:count case}.",
        headline="The model in service meets its rules",
    ),
    "model_misses_rule": Wording(
        "For {model:code}, {metric:code} is {found}.",
        "Find out what changed at the provider, and propose a swap if it lasts. Running again "
        "today gives the same result; tomorrow's check makes new calls.",
        "The model in service misses a rule",
    ),
    "ranked": Wording("A ranking is for information only."),
    "format_1": Wording("Its reason was stored as text, by an earlier release."),
}

_OF_A_RUN = {
    "interrupted": Wording(
        "The run was interrupted.", "Run it again to resume. Everything measured so far is kept."
    ),
    "budget_ran_out": Wording(
        "The budget ran out: {cap} leaves {left}, and the next call to {model} could cost "
        "{worst}.{unknown} About {short} more is needed.",
        "Raise {cap} in a pull request of its own, then run again. Everything measured so far is "
        "kept.",
    ),
    "another_run_is_open": Wording(
        "An earlier run of this trial, {run:code}, has no result in the ledger. Either it is "
        "still measuring, or it ended without a record. Nothing was called, so that no call is "
        "paid for twice.",
        "Run again when it has finished, or after {until} UTC. The clone that ran it can resume "
        "at once.",
    ),
    "not_recorded": Wording(
        "Every rule holds, but the adoption could not be recorded in the ledger, so it does not "
        "count yet.",
        "The results are kept in this clone. Fix the cause below, and run again here.",
        "Incomplete: the rules hold, but that could not be recorded",
    ),
}

_OF_AN_UNDECIDED_RULE = {
    "partial": Wording("partial"),
    "stopped_early": Wording("the trial stopped early"),
    "rests_on_unlicensed_judges": Wording("its judges have no licence"),
    "more_missing_than_then": Wording(
        "more items are unscored than the earlier rules allow", _FILL_THE_GAPS
    ),
    "nothing_scored": Wording("no item was scored on both sides", _FILL_THE_GAPS),
    "scores_never_vary": Wording("one side gave every item the same score"),
    "one_side_of_the_line": Wording("both sides put every item on the same side of the pass line"),
    "systems_tied": Wording("one side gave every system the same mean"),
    "not_timed": Wording("the two models were not timed side by side"),
    "not_metered": Wording("the meter saw none of the calls"),
    "panel_never_varies": Wording(
        "the candidate panel has one judge, or its mean score never varies"
    ),
    "no_shared_task": Wording("no task has scores for two systems"),
    "one_class": Wording("the judges and the people put every item in one class"),
    "one_vendor": Wording("it needs answers from both the judge's own vendor and another vendor"),
    "cost_unknown": Wording("a cost is unknown, or a side made no paid call"),
    "missing_could_fail": Wording(
        "{missing:count missing item} could take it past the limit", _FILL_THE_GAPS
    ),
    "unscored": Wording("{missing:,} of {total:,} went unscored", _FILL_THE_GAPS),
    "no_such_column": Wording("the sample has no {columns:codes}"),
    "few_timed": Wording("under half of the cases were timed side by side"),
    "no_calibration_section": Wording("the criteria have no `calibration` section"),
    "no_earlier_scores": Wording("there are no earlier scores yet"),
}

_OF_A_GUARD = {
    "restored": Wording(
        "This restores the lineup that was last in service, at `{commit:.7}`. It was not measured."
    ),
    "both_parts_change": Wording(
        "The judges and the model change at once, so neither can be measured.",
        "Swap them in two pull requests.",
    ),
    "label_kept": Wording(
        "The judges changed, but the label {label:code} already names other judges.",
        "Give `judges` a new `label`, so that their scores are not confused with the old ones.",
    ),
    "label_taken": Wording(
        "The label {label:code} already names other judges.",
        "Give `judges` a new `label`, so that their scores are not confused with the old ones.",
    ),
    "admitted_unmeasured": Wording(
        "A registered exception admits this candidate. It was not measured."
    ),
    "no_rules": Wording(_NO_RULES, _REGISTER_RULES),
    "no_rules_for_new_part": Wording(
        _NO_RULES,
        "Add it in the same pull request as the criteria that use it.",
    ),
    "no_rules_but_labels": Wording(
        _NO_RULES,
        f"{_REGISTER_RULES} If the new judges are meant to score differently, as with a corrected "
        "rubric, compare them with human labels instead of the old judges: make `human_kappa` the "
        "only rule.",
    ),
    "one_side_empty": Wording(
        "One side of this {swap} is empty, so there is nothing to compare.",
        "First merge `{{allow: unmeasured, trial: {trial:.7}, reason: ...}}` under `exceptions`.",
    ),
    "endpoint_moved": Wording(
        "The endpoint {endpoint:code} has moved since this candidate was measured.",
        "If it is the same model, merge `{{allow: moved, endpoint: {endpoint}, reason: ...}}` "
        "under `exceptions`. If not, give the endpoint a new name.",
    ),
    "rejection_stands": Wording(
        "This candidate was rejected in trial `{trial:.7}`, and that rejection stands.",
        _TRY_ANOTHER,
        _STANDS,
    ),
    "rejection_of_like_candidate_stands": Wording(
        "A candidate that differs only trivially was rejected in trial `{trial:.7}`, and that "
        "rejection stands.",
        _TRY_ANOTHER,
        _STANDS,
    ),
    "miss_on_edited_sample_stands": Wording(
        "The same models missed a rule in trial `{trial:.7}`, and an amendment has since edited "
        "or dropped {changed:count item} of its sample, so that result stands.",
        _TRY_ANOTHER,
        _STANDS,
    ),
    "eligible_judges_changed": Wording(
        "A `vendor` has changed since this model was measured in trial `{trial:.7}`, and that "
        "affects whether {judges:codes} may score it.",
        f"Restore the earlier `vendor`. If that was wrong, first merge {_RETRY}.",
    ),
    "no_attempts_left": Wording(
        "`max_attempts` allows {tried:count rejection} on this sample, and that many are on "
        "record, so this candidate was not measured.",
        f"Freeze a fresh sample that shares no item with this one, or merge {_RETRY} to free an "
        "attempt.",
        "Not adopted: no attempt is left on this sample",
    ),
    "no_licence": Wording(
        "There is no licence for {judges:codes} to gate: {cause}.", f"{{cause_fix}} {_SKIP_LICENCE}"
    ),
}

_OF_ANOTHER_CHANGE = {
    "unchanged": Wording("The lineup is unchanged, so nothing was called.", headline="No swap"),
    "already_merged": Wording(
        "This pull request is merged, so nothing was checked. Any verdict on it stands.",
        headline="Already merged",
    ),
    "closed_unmerged": Wording(
        "This pull request is closed, so nothing was checked. Any verdict on it stands.",
        "No action is needed. To have it checked again, reopen it.",
        "Incomplete: the pull request is closed",
    ),
    "same_meaning": Wording(
        "These edits do not affect the lineup or the rules, so nothing was called.",
        headline="No swap",
    ),
    "registration": Wording(
        "The gate is new and its files are valid, so nothing was called.",
        headline="Registration: these rules apply once this is merged",
    ),
    "registers_unadopted_lineup": Wording(
        "This lineup was never adopted, so `release` will fail.", _REGISTER_THE_OLD
    ),
    "registers_rejected_lineup": Wording(
        "This lineup was rejected in trial `{trial:.7}`.", _REGISTER_THE_OLD, _STANDS
    ),
    "amendment": Wording(
        "The lineup is unchanged, so nothing was called. The new criteria apply once this is "
        "merged. Earlier rejections still stand, unless an exception lifts them.",
        headline="Amendment: {changes:count change} ({tally})",
    ),
    "removal": Wording("Nothing was measured.", headline="Waived: the gate is removed"),
}

_OF_A_RELEASE = {
    "cleared": Wording(
        "The lineup at `{commit:.7}` may be released: {cause}.", headline="Cleared for release"
    ),
    "never_adopted": Wording(
        "The lineup came into service in `{since:.7}`, {cause}.",
        "{cause_fix}",
        "Not cleared for release: this lineup was never adopted",
    ),
    "release_without_licence": Wording(
        "{cause}",
        "If this clone lacks the ledger, add `--fetch`. {cause_fix}",
        "Not cleared for release: the judges have no licence",
    ),
    "first_registered": Wording("it is the first one registered"),
    "adopted": Wording("it was adopted in trial `{trial:.7}`"),
    "waived": Wording("it was waived, not measured, in trial `{trial:.7}`"),
    "served_before": Wording("it was in service before"),
    "rejected": Wording(
        "although trial `{trial:.7}` rejected it",
        "Open a pull request that puts the last adopted lineup back, as it was at `{base:.12}`. "
        "That needs no new trial.",
    ),
    "not_tried": Wording(
        "but no trial under merged rules has adopted it in place of an adopted lineup",
        "If this clone may lack the ledger or the default branch, first run this again with "
        "`--fetch`. Try it against the last adopted lineup with "
        "`adoptgate run --base {base:.12} --head {head:.12} --push`. Or open a pull request that "
        "restores that lineup, which needs no new trial, and then propose the swap again.",
    ),
}

_OF_A_CALIBRATION = {
    "licensed": Wording(
        "The judges' kappa with people is {kappa:z.3f}, and `gate` needs {mark:g}."
    ),
    "licensed_to": Wording(
        "The judges' kappa with people is {kappa:z.3f}, and {decision:code} needs {mark:g}."
    ),
    "not_licensed_to": Wording(
        "The judges are not licensed for {decision:code}: {cause}.", "{cause_fix}"
    ),
    "not_licensed": Wording("The judges may not gate: {cause}.", "{cause_fix}"),
    "licence_not_renewed": Wording(
        "Too many items went unscored to renew or revoke the licence, so it is unchanged.",
        "Fix the cause and run again: only the missing calls are made.",
    ),
    "licence_needed": Wording(
        "The judges may not gate: {cause}.", f"{{cause_fix}} {_SKIP_LICENCE}"
    ),
    "licence_not_needed": Wording("The judges may not gate: {cause}."),
    "higher_mark_lost": Wording(
        "The judges may still gate, but their kappa is below a higher threshold in `decisions`.",
        "Improve the rubric, swap the judges, or remove that decision.",
    ),
    "judges_miss_rule": Wording(
        "The judges in service miss a rule of the `calibration` section.",
        "Find out what changed at the provider, then improve the rubric or swap the judges. If the "
        f"cause was temporary, merge {_RETRY}.",
        "The judges in service miss a rule",
    ),
    "judges_rule_undecided": Wording(
        "A rule of the `calibration` section cannot be decided.",
        "Supply what is missing and run again, or make the rule advisory.",
        "Incomplete: the judges in service were not fully checked",
    ),
    "nothing_to_check": Wording(
        "The criteria have no `calibration` section, and no absolute rule on a called model, so "
        "nothing was measured.",
        headline="Nothing to check",
    ),
}

_OF_A_MISSING_LICENCE = {
    "no_labels": Wording(
        "they were never measured against people",
        "Have two people label some answers (`adoptgate sheet`), and register a `calibration` "
        f"section. {_CALIBRATE}",
    ),
    "never_calibrated": Wording("they were never measured against people", _CALIBRATE),
    "one_annotator": Wording(
        "there is one annotator, so nothing shows that the labels are reliable",
        "Have a second person label the same items, on a sheet from `adoptgate sheet`. Or merge "
        "`{{allow: one_annotator, reason: ...}}` under `exceptions`.",
    ),
    "few_labelled_twice": Wording(
        "{overlap:count item} had two annotators, too few to show that they agree",
        "Have a second person label {more} more.",
    ),
    "people_disagree": Wording(
        "the people disagree: their agreement is {agreement:.{digits}f}, and "
        "`min_human_agreement` is {needed:g}",
        "Clarify the labelling guide until people agree, then label again. Unreliable labels "
        "cannot show that a judge is accurate.",
    ),
    "class_too_rare": Wording(
        "{label:code} is the consensus on {items:count item}, and kappa needs at least {fewest}",
        "Label {more} more that are {label:code}: about {at_random:count more item} at today's "
        "rate.",
    ),
    "class_absent": Wording(
        "{label:code} is the consensus on 0 items, and kappa needs at least {fewest}",
        "Label {more} more that are {label:code}.",
    ),
    "agreement_undefined": Wording(
        "the items with two annotators all have one label, so their agreement is undefined",
        "Have two people label items of each class.",
    ),
    "no_gate_decision": Wording(
        "`decisions` has no `gate`", "To let them gate, add one, like `gate: 0.7`."
    ),
    "licence_expired": Wording(
        "their calibration ran out on {date}, after {days:count day}", _CALIBRATE
    ),
    "slice_unlabelled": Wording(
        "the labelled set has no item in the registered slice {slices:codes}",
        f"Label items from each slice, with that column, and merge them. {_CALIBRATE}",
    ),
    "criteria_not_merged": Wording(
        "their calibration ran under criteria that this branch's history does not show", _CALIBRATE
    ),
    "scores_changed": Wording(
        "their recorded scores changed after the last calibration", _CALIBRATE
    ),
    "labels_changed": Wording(
        "the labelled set or its pass line changed after the last calibration", _CALIBRATE
    ),
    "judges_changed": Wording("the judges changed after the last calibration", _CALIBRATE),
    "rubric_changed": Wording("the rubric changed after the last calibration", _CALIBRATE),
    "calibration_rules_changed": Wording(
        "the rules of the `calibration` section changed after it ran", _CALIBRATE
    ),
    "kappa_too_low": Wording(
        "their kappa with people is {kappa:.{digits}f}, and `gate` needs {mark:g}",
        f"{_EDIT_THE_JUDGES} Re-running gives the same result. If the cause was temporary, merge "
        f"{_RETRY}.",
    ),
    "mark_missed": Wording(
        "their kappa with people is {kappa:.{digits}f}, and {decision:code} needs {mark:g}",
        f"{_EDIT_THE_JUDGES} If the cause was temporary, merge {_RETRY}.",
    ),
    "in_dimension": Wording("in {dimension:code}, {cause}", "{cause_fix}"),
    "calibration_rule_missed": Wording(
        "they miss a rule of the `calibration` section",
        f"{_EDIT_THE_JUDGES} Re-running gives the same result. If the cause was temporary, merge "
        f"{_RETRY}.",
    ),
    "calibration_undecided": Wording(
        "the calibration has unscored items, or a rule that cannot be decided",
        f"Supply what is missing; only those calls are made. {_CALIBRATE} To have every item "
        f"graded again, first merge {_RETRY}.",
    ),
}

WORDING = {
    **_OF_A_TRIAL,
    **_OF_A_RUN,
    **_OF_AN_UNDECIDED_RULE,
    **_OF_A_GUARD,
    **_OF_ANOTHER_CHANGE,
    **_OF_A_RELEASE,
    **_OF_A_CALIBRATION,
    **_OF_A_MISSING_LICENCE,
}
