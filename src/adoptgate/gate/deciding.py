"""From evidence to a verdict. Pure, so that `verify` and a replay get the same answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from adoptgate.decide import rules
from adoptgate.decide.frame import Frame
from adoptgate.decide.results import RuleResult
from adoptgate.decide.stopping import Stop
from adoptgate.gate import early, exemptions
from adoptgate.spec.rules import SwapSection
from adoptgate.stats.arrays import TOLERANCE
from adoptgate.swaps.kind import Frames, Story
from adoptgate.swaps.kinds import swap_kind
from adoptgate.text import code, count
from adoptgate.trial.change import describe
from adoptgate.trial.evidence import Evidence
from adoptgate.trial.record import EarlierRules, Ruling

# These say how a trial is run, not how its measurements are judged.
_PROCEDURE = {"rules", "sample", "baseline", "retest", "stop_early", "max_attempts"}
_PARTIAL = "partial"
_FILL_THE_GAPS = (
    "Run again to repeat the calls that failed; no other is paid for twice. Replies that stay "
    "unreadable, cut off or refused need a change to the lineup, which is a new attempt and is "
    "measured afresh."
)


@dataclass(frozen=True)
class Decision:
    ruling: Ruling
    story: Story
    rules: Sequence[RuleResult] = ()
    scored: int = 0
    shift: float | None = None
    stop: Stop | None = None
    frames: Frames | None = None
    seen: Evidence | None = None
    """The evidence behind `frames`: all of it, unless the trial stopped early."""

    @property
    def missed(self) -> bool:
        """Whether anyone who reads the report sees a limit being passed, decided or not."""
        return any(
            result.status == "fail" or not rules.holds(result.rule, (result.value, result.value))
            for result in self.rules
            if result.binding and result.value is not None
        )


def decide(evidence: Evidence) -> Decision:
    record = evidence.record
    kind, section = swap_kind(record.trial.kind), evidence.criteria.section(record.trial.kind)
    imposed, halt = record.standing.ruling, record.run.halt
    if section is None or not evidence.items:
        nothing = Ruling(verdict="incomplete", reason="There were no items to measure.")
        return Decision(imposed or halt or nothing, Story(describe(record.trial)))

    stop, seen = early.stop_in(evidence, section) or (None, evidence)
    frames = kind.frames(seen, section)
    whole = frames(None)
    shortfall = None if stop else halt or _too_many_missing(whole, section)
    doubt = _PARTIAL if stop or shortfall else None
    unlicensed = dict.fromkeys(record.standing.unlicensed_rules, "its judges have no licence")
    results = [
        rules.evaluate(rule, frames(rule), unlicensed.get(index, doubt)).model_copy(
            update={
                "line": evidence.criteria_document.place(record.trial.kind, "rules", index).line
            }
        )
        for index, rule in enumerate(section.rules)
    ]
    if stop:
        results = [*_as_estimates(results, stop)]
    else:
        for earlier in record.standing.earlier_rules:
            results += _inherited(evidence, section, earlier, partial=bool(shortfall))
    story = kind.story(seen, frames, results)
    ruling = shortfall or story.ruling or _by_the_rules(results, record.trial.id, stop, evidence)
    if imposed and (ruling.verdict != imposed.verdict or imposed.verdict == "incomplete"):
        ruling = imposed
    scored = whole.take(whole.scored)
    shift = None
    if len(scored) and not (stop or shortfall) and record.trial.kind == "judge_swap":
        shift = float((scored["after"] - scored["before"]).mean())
    return Decision(ruling, story, results, len(scored), shift, stop, frames, seen)


def is_scored_enough(evidence: Evidence) -> bool:
    kind = evidence.record.trial.kind
    section = evidence.criteria.section(kind)
    assert section
    return not _too_many_missing(swap_kind(kind).frames(evidence, section)(None), section)


def _too_many_missing(frame: Frame, section: SwapSection) -> Ruling | None:
    missing = len(frame) - int(frame.scored.sum())
    if missing <= section.max_missing * len(frame) + TOLERANCE:
        return None
    return Ruling(
        verdict="incomplete",
        reason=f"{missing:,} of {count(len(frame), 'item')} went unscored, and `max_missing` "
        f"allows {section.max_missing * 100:g}%.",
        fix=f"{_FILL_THE_GAPS} Or register a higher `max_missing`.",
    )


def _as_estimates(results: Sequence[RuleResult], stop: Stop) -> Iterator[RuleResult]:
    for index, result in enumerate(results):
        failed = index == stop.rule
        worst = f"worst: {code(result.slices[0].name)}; " if result.slices else ""
        shown = {"detail": f"{worst}estimate from the first {stop.after:,}"}
        if failed:  # an interval for a fixed size does not hold at a stop that these data chose
            result = result.model_copy(update={"interval": None, "bounds": None})
            shown["interval"] = ""
        yield result.model_copy(
            update={
                "status": "fail" if failed else "undecided",
                "why": "" if failed else "the trial stopped early",
                "estimated_from": result.estimated_from or stop.after,
                "shown": result.shown.model_copy(update=shown),
            }
        )


def _inherited(
    evidence: Evidence,
    today: SwapSection,
    earlier: EarlierRules,
    *,
    partial: bool,
) -> list[RuleResult]:
    section = earlier.read(today)
    same_footing = earlier.items is None and (
        section.model_dump(exclude=_PROCEDURE) == today.model_dump(exclude=_PROCEDURE)
    )
    if earlier.items is not None:
        kept = set(earlier.items)
        evidence = replace(evidence, items=[item for item in evidence.items if item.id in kept])
    frames = swap_kind(evidence.record.trial.kind).frames(evidence, section)
    too_many = _too_many_missing(frames(None), section)
    doubt = "more is missing than those rules allowed" if too_many else None
    return [
        rules.evaluate(rule, frames(rule), _PARTIAL if partial else doubt).model_copy(
            update={"inherited_from": earlier.trial}
        )
        for rule in section.rules
        if not rule.advisory and not (same_footing and rule in today.rules)
    ]


def _by_the_rules(
    results: Sequence[RuleResult], trial: str, stop: Stop | None, evidence: Evidence
) -> Ruling:
    binding = [result for result in results if result.binding]
    if missed := [result for result in binding if result.status == "fail"]:
        first, size = missed[0], len(evidence.items)
        found = f"{first.shown.result}, and must be {first.shown.limit}"
        early_note = f", enough to show that all {size:,} items together miss it" if stop else ""
        earlier = " by an earlier rule that still binds" if first.inherited_from else ""
        more = f"; {count(len(missed) - 1, 'more rule')} missed too" if len(missed) > 1 else ""
        return Ruling(
            verdict="reject",
            reason=f"{code(first.metric)} is {found}{earlier}{early_note}{more}.",
            fix=exemptions.way_forward(trial),
        )
    if undecided := [result for result in binding if result.status == "undecided"]:
        first = undecided[0]
        escape = "amend it"
        if first.inherited_from:
            escape = f"merge {code(exemptions.retry(first.inherited_from))} under `exceptions`"
        gaps = f"{_FILL_THE_GAPS} " if first.estimated_from is not None else ""
        return Ruling(
            verdict="incomplete",
            reason=f"{code(first.metric)} cannot be decided: {first.why}.",
            fix=f"{gaps}If the rule cannot be decided on this sample, {escape}.",
        )
    return Ruling(verdict="adopt", reason=f"Every binding rule holds ({len(binding)} in all).")
