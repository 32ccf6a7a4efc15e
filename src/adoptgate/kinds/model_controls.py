"""Checks that a model swap measured what it claims to, and could have told good from bad."""

from collections.abc import Sequence

from adoptgate.decide import rules
from adoptgate.decide.frame import Frame
from adoptgate.kinds.base import Control, Frames
from adoptgate.kinds.model_frames import PairedResults
from adoptgate.kinds.model_series import (
    is_about_quality,
    needs_judges,
    null_arm,
)
from adoptgate.providers import model_names
from adoptgate.reasons import Reason, because
from adoptgate.trial.lineups import judge_vendors, vendor_in_name
from adoptgate.trial.verdict import Decision, RuleResult


def run_controls(frames: Frames, results: Sequence[RuleResult]) -> Control:
    """The null answer takes the candidate's place, and must miss a rule on quality."""
    assert isinstance(frames, PairedResults)
    section, null_results, failure = frames.section, [], None
    would_adopt = all(result.status == "pass" for result in results if result.binding)
    if section.null_answer is not None:
        null = PairedResults(
            frames.evidence, section, (frames.sides[0], null_arm(section.null_answer))
        )
        on_quality = [r for r in section.rules if not r.advisory and is_about_quality(r)]
        null_results = [rules.evaluate(rule, null(rule)) for rule in on_quality]
        statuses = {result.status for result in null_results}
        if statuses <= {"pass"}:
            failure = Decision(outcome="invalid", reason=because("null_answer_passes"))
        elif would_adopt and "fail" not in statuses:
            failure = Decision(outcome="incomplete", reason=because("null_answer_undecided"))
    reason = _other_model(frames, would_adopt=would_adopt) or _own_vendor(frames)
    if reason and not failure:
        failure = Decision(outcome="invalid", reason=reason)
    if would_adopt and not failure and _nothing_passes(frames(None)):
        failure = Decision(outcome="invalid", reason=because("nothing_passes"))
    return Control(failure, null_results)


def _other_model(paired: PairedResults, *, would_adopt: bool) -> Reason | None:
    """Why the meter shows that the candidate was not the model that its lineup names."""
    section, old, new = paired.section, paired.sides[0].model.llm, paired.sides[1].model.llm
    called, has_crashed = paired.after.models, any(held.error for held in paired.after.measurements)
    if would_adopt and paired.before.models and not called:  # such as from a cache or a mock
        return because("no_model_called")
    if not (new and section.program and section.meter):
        return None
    if has_crashed and not would_adopt:  # it may not have got as far as that model
        return None
    for endpoint, _, model in (use.partition("/") for use in called):
        if endpoint == new.endpoint and model_names.matches(new.model, model):
            return None
    if called:
        return because("other_model_called", named=new.use, called=called)
    is_unread = old and old.endpoint != new.endpoint and "endpoint" not in section.program.reads
    return because("no_model_called") if paired.before.models or is_unread else None


def _own_vendor(paired: PairedResults) -> Reason | None:
    """An application may name its own models, so only the meter shows their vendors."""
    if not needs_judges(paired.section) or paired.evidence.criteria.allowed("own_vendor"):
        return None
    for use in (*paired.after.models, *paired.before.models):
        vendor = None if "embed" in use else vendor_in_name(use.partition("/")[2])
        if judges := [judge.name for judge in paired.panel if vendor in judge_vendors(judge)]:
            return because("judged_by_own_vendor", judges=judges, model=use)
    return None


def _nothing_passes(frame: Frame) -> bool:
    scored = frame.take(frame.scored)
    return bool(len(scored)) and bool((scored["passed_before"] + scored["passed_after"] == 0).all())
