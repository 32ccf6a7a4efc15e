"""Before a swap is tried: is it waived, and can it be tried at all?"""

from collections.abc import Iterator, Sequence

from adoptgate.decide import review
from adoptgate.errors import Invalid, Place
from adoptgate.gate import exemptions
from adoptgate.gate.proposal import Swap
from adoptgate.gate.service import Spell
from adoptgate.ledger import entries, sides
from adoptgate.ledger.entries import Entry
from adoptgate.snapshot.resolved import Panel
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.criteria import Kind
from adoptgate.swaps.kinds import swap_kind
from adoptgate.text import code
from adoptgate.trial.record import Ruling, Standing, Trial, swapped_part, swapped_parts


def name_trial(swap: Swap, kind: Kind | None = None) -> Trial:
    kind = kind or swapped_parts(swap.incumbent, swap.candidate)[0]
    frozen = swap.base.lock.data.get(f"{kind}.sample")
    has_rules = swap.base.criteria.section(kind) and swapped_part(swap.incumbent, kind)
    return Trial(
        gate=swap.proposal.gate,
        kind=kind,
        sample=frozen.digest if frozen else "",
        scorer=swap_kind(kind).scorer(swap.base, swap.incumbent) if has_rules else "",
        incumbent=swap.incumbent,
        candidate=swap.candidate,
    )


def waiver(
    swap: Swap, trial: Trial, spells: Sequence[Spell], ledger: Sequence[Entry]
) -> Standing | None:
    """A waiver, or None for a swap that is fit to be tried. Otherwise raises `Invalid`."""
    if restore := _restore(swap, spells):
        return restore
    if len(swapped_parts(swap.incumbent, swap.candidate)) > 1:
        raise Invalid(
            "The judges and the model change at once, so neither can be measured.",
            "Swap them in two pull requests.",
            Place(swap.head.lineup_document.path),
        )
    check_label(swap.incumbent.panel, swap.candidate.panel, swap.head, spells)
    if exempted := _exempted(swap, trial, ledger):
        return exempted
    _check_rules(swap, trial)
    return None


def cautions(spells: Sequence[Spell]) -> Iterator[str]:
    if any(spell.admitted for spell in spells) and not spells[-1].admitted:
        yield (
            "The incumbent was itself never adopted, so `release` fails whatever this verdict is. "
            "Run `adoptgate release` on the base to see how to put that right."
        )


def _restore(swap: Swap, spells: Sequence[Spell]) -> Standing | None:
    earlier = [spell for spell in spells[:-1] if spell.admitted]
    if not earlier or swap.candidate.identity not in earlier[-1].identities:
        return None
    then = earlier[-1].states[-1]
    if _has_moved(swap, then.snapshot):
        return None
    until = code(then.until[:7])
    reason = f"This restores the lineup that was last in service, at {until}. It was not measured."
    return Standing(ruling=Ruling(verdict="waived", reason=reason))


def _has_moved(swap: Swap, then: Snapshot) -> bool:
    """An endpoint moves freely while it is out of service, and may then serve another model."""
    returning = swap.candidate.endpoints - swap.incumbent.endpoints
    was, now = then.criteria.endpoints, swap.base.criteria.endpoints
    return any(name in was and was[name].url != now[name].url for name in returning)


def _exempted(swap: Swap, trial: Trial, ledger: Sequence[Entry]) -> Standing | None:
    criteria = swap.base.criteria
    exemption = exemptions.admitting(criteria, trial, ledger)
    if swapped_part(trial.candidate, trial.kind) is None:
        exemption = exemption or next(iter(criteria.allowed("removal")), None)
    old, new = (sides.side(side, trial.kind) for side in (trial.incumbent, trial.candidate))
    called = not new.recorded  # recorded results name no model
    rejected = any(
        entry.state == "reject"
        and entry.incumbent.is_like(old)
        and (entry.candidate.is_like(new) or (entry.candidate.models == new.models and called))
        and not exemptions.retry_of(criteria, entry.trial)
        for entry in entries.verdicts(ledger).values()
    )
    if exemption is None or rejected:
        return None
    reason = "A registered exception admits this candidate. It was not measured."
    return Standing(ruling=Ruling(verdict="waived", reason=reason), exceptions=[exemption])


def check_label(
    old: Panel | None, new: Panel | None, head: Snapshot, spells: Sequence[Spell]
) -> None:
    if not (old and new) or (old.identity, old.label) == (new.identity, new.label):
        return
    served = [s.lineup.panel for spell in spells if spell.admitted for s in spell.states]
    holders = [panel for panel in served if panel and panel.label == new.label]
    # A recorded judge's identity moves with the sample, so it may be the same judge after all.
    returning = any(
        panel.identity == new.identity or any(judge.recorded for judge in panel.judges)
        for panel in holders
    )
    if old.label == new.label or (holders and not returning):
        opening = "The" if old.identity == new.identity else "The judges changed, but the"
        raise Invalid(
            f"{opening} label {code(new.label)} already names other judges.",
            "Give `judges` a new `label`, so that old scores keep their own name.",
            head.lineup_document.place("judges", "label"),
        )


def _check_rules(swap: Swap, trial: Trial) -> None:
    section, what = swap.base.criteria.section(trial.kind), trial.kind.replace("_", " ")
    if section is None:
        raise Invalid(
            f"The base has no rules for a {what}.",
            _how_to_register(swap, trial),
            Place(trial.gate),
        )
    if not all(swapped_part(side, trial.kind) for side in (trial.incumbent, trial.candidate)):
        raise Invalid(
            f"One side of this {what} is empty, so there is nothing to compare.",
            f"First merge {code(exemptions.unmeasured(trial))} under `exceptions`.",
            Place(swap.head.lineup_document.path),
        )
    review.check_rules(trial.kind, section, swap.base.criteria_document)
    swap_kind(trial.kind).review(swap.base, trial.incumbent)


def _how_to_register(swap: Swap, trial: Trial) -> str:
    if swapped_part(swap.incumbent, trial.kind) is None:
        return (
            "Add it in the same pull request as the criteria that use it. That is a registration."
        )
    fix = f"Register a {code(trial.kind)} section first, in a pull request of its own."
    if trial.kind == "judge_swap" and swap.base.criteria.calibration:
        return (
            f"{fix} If the new judges are meant to score differently, as with a mended rubric, "
            "hold them to people and not to the old judges: make `human_kappa` the only rule."
        )
    return fix
