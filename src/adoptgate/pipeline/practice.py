"""`try`: a swap tested on the `dev_sample`, without using an attempt."""

import copy
import json
from dataclasses import replace

import numpy as np

from adoptgate import digests
from adoptgate.config.criteria import KINDS, SwapSection
from adoptgate.config.datasets import Sample
from adoptgate.config.snapshot import Snapshot
from adoptgate.errors import Incomplete, Invalid, Place
from adoptgate.git import Repository
from adoptgate.host import Host
from adoptgate.kinds.base import swap_kind
from adoptgate.pipeline.changes import Proposal, RunResult, classify
from adoptgate.pipeline.swap import Swap, try_swap
from adoptgate.pipeline.tuning import is_on_labels, try_on_tuning_part
from adoptgate.report.model import GateReport
from adoptgate.report.trials import combined
from adoptgate.text import code, codes, count
from adoptgate.trial.lineups import resolve
from adoptgate.trial.record import MEASUREMENTS, Evidence, swapped_parts

PRACTICE_NOTE = (
    "This was practice. It used no attempt, and a real trial will not reuse its replies."
)


class DevSnapshot(Snapshot):
    """The gate with each `dev_sample` in the place of its section's `sample`."""

    def __init__(self, gate: Snapshot) -> None:
        vars(self).update(vars(gate))
        self._gate, data = gate, gate.lock.data
        dev = {f"{kind}.sample": data.get(f"{kind}.dev_sample") for kind in KINDS}
        frozen = {key: held for key, held in dev.items() if held}
        self.lock = gate.lock.model_copy(update={"data": data | frozen})

    def sample(self, section: str) -> Sample:
        return self._gate.dev_sample(section) or self._gate.sample(section)


def with_sections(gate: Snapshot, **sections: SwapSection | None) -> Snapshot:
    """A copy of the gate, with these sections of its criteria replaced."""
    changed = copy.copy(gate)
    changed.criteria = gate.criteria.model_copy(update=sections)
    return changed


def in_practice(swap: Swap) -> Swap:
    """Judges need a `dev_sample`, since scores seen on the sample could be fitted to it."""
    kind = swapped_parts(swap.incumbent, swap.candidate)[0]
    if kind == "judge_swap" and swap.base.dev_sample(kind) is None:
        raise Invalid(
            "`judge_swap` has no `dev_sample`. Judges are tried on one, so that the gate's "
            "`sample` stays unseen.",
            "Make one with `adoptgate split`, and register it. With a `calibration` section, `try` "
            "needs none.",
            Place(swap.base.path),
        )
    base: Snapshot = DevSnapshot(swap.base)
    head = DevSnapshot(swap.head)
    if kind == "judge_swap":
        base = without_labels(base)
    proposal = replace(swap.proposal, is_practice=True, notes=[*swap.proposal.notes, PRACTICE_NOTE])
    return Swap(proposal, base, head, resolve(base), resolve(head, base), swap.prices)


def without_labels(gate: Snapshot) -> Snapshot:
    """Practice on a `dev_sample` must not grade the labelled set, most of which is held out."""
    section = gate.criteria.judge_swap
    if not (section and gate.criteria.calibration):
        return gate
    rules = [rule for rule in section.rules if not is_on_labels(rule)]
    if all(rule.advisory for rule in rules):
        raise Invalid(
            "Every binding rule is on people's labels, so none can be tried on the `dev_sample`.",
            "Put each candidate in the lineup and run `adoptgate try`, which uses the tuning part "
            "of the labelled set.",
            Place(gate.path),
        )
    kept = section.model_copy(update={"rules": rules})
    return with_sections(gate, judge_swap=kept, calibration=None)


def untried_warnings(gate: Snapshot) -> list[str]:
    """Names the rules that `without_labels` leaves out."""
    rules = gate.criteria.judge_swap.rules if gate.criteria.judge_swap else []
    if not (metrics := dict.fromkeys(rule.metric for rule in rules if is_on_labels(rule))):
        return []
    return [
        f"The rules on {codes(metrics)} were not tried, since they need the labelled set. The pull "
        "request's trial applies them. `adoptgate try` measures them on the tuning part."
    ]


def finished(result: RunResult[GateReport]) -> Evidence:
    """The run's evidence. If the run halted, this raises the cause."""
    assert result.evidence
    if halt := result.evidence.run.halt:
        raise (Invalid if halt.outcome == "invalid" else Incomplete)(halt.reason, halt.fix)
    return result.evidence


def usual_base(repository: Repository) -> str:
    """The default branch, here or on origin, whichever is further on."""
    tips = repository.default_branch_tips()
    behind = {
        one for one in tips for tip in tips if one != tip and repository.is_ancestor(one, tip)
    }
    return next((tip for tip in tips if tip not in behind), repository.commit("HEAD"))


def practise(host: Host, proposal: Proposal, *, only_failed: bool = False) -> RunResult[GateReport]:
    memory = host.repository.git_dir / "adoptgate" / f"failed-{digests.short(proposal.gate)}.json"
    if only_failed:
        if not (last := json.loads(memory.read_text()) if memory.exists() else []):
            raise Invalid("No case failed in the last `try`.", "Run it without `--failed`.")
        proposal = replace(proposal, only=[*last, *(proposal.only or ())])
    if isinstance(found := classify(host, proposal), RunResult):
        return found
    is_labelled = (
        found.base.criteria.calibration and found.incumbent.panel and found.candidate.panel
    )
    if is_labelled and swapped_parts(found.incumbent, found.candidate) == ["judge_swap"]:
        result, failed = _with_labels(host, found)
    else:
        result, failed = _on_the_sample(host, found)
    if proposal.only is not None:
        result = replace(result, report=_of_a_selection(result.report, failed))
    if failed is not None:
        memory.parent.mkdir(exist_ok=True)
        memory.write_text(json.dumps(failed))
    return result


def _of_a_selection(report: GateReport, failed: list[str] | None) -> GateReport:
    """The rules can hold on cases that fail, where the incumbent fails them too."""
    if report.fails and report.reason_code not in ("nothing_passes", "no_model_called"):
        return report
    headline = "These cases pass. Run `try` on all of them before you open the pull request"
    if failed:
        headline = f"Still failing: {count(len(failed), 'case')}, such as {code(failed[0])}"
    return report.model_copy(update={"headline": headline, "fix": _AGAIN if failed else ""})


Practised = tuple[RunResult[GateReport], list[str] | None]
"""With the ids that failed, if anything was measured."""


def _on_the_sample(host: Host, swap: Swap) -> Practised:
    result, failed = try_swap(host, in_practice(swap)), None
    if result.evidence and result.verdict and result.verdict.scored:
        failed = _failed(result.evidence.at_round(result.verdict.rounds))
    return without_evidence(result), failed


def _with_labels(host: Host, swap: Swap) -> Practised:
    """The rules on labels are held on the tuning part, and the others on any `dev_sample`."""
    section = swap.base.criteria.judge_swap
    rules = section.rules if section else []
    binding = [rule for rule in rules if not (rule.advisory or is_on_labels(rule))]
    if not (section and section.dev_sample and binding):
        return try_on_tuning_part(host, swap, untried=binding)
    result, failed = _on_the_sample(host, swap)
    if swap.proposal.only is not None or result.report.verdict not in _HEADLINES:
        return result, failed
    tuned, _ = try_on_tuning_part(host, swap, untried=[])
    parts = [result.report, tuned.report]
    worst = min(parts, key=lambda part: ("reject", "incomplete", "adopt").index(part.verdict))
    files = {MEASUREMENTS: b"".join(bytes(one.files[MEASUREMENTS]) for one in (result, tuned))}
    return replace(result, report=combined(worst, parts), files=files), failed


def without_evidence(result: RunResult[GateReport]) -> RunResult[GateReport]:
    """Removes the trial's id and evidence, so that `verify` cannot take practice for a trial."""
    report = result.report
    shown = {name: fact for name, fact in report.provenance.items() if name in ("Rules", "Tool")}
    changes = {
        "headline": _HEADLINES.get(report.verdict, "") + report.headline.partition(":")[2],
        "fix": _AGAIN if report.verdict == "reject" else report.fix,
    }
    update = {"evidence": {}, "provenance": shown, "trial": None}
    report = report.model_copy(update=update | (changes if report.verdict in _HEADLINES else {}))
    return replace(result, report=report, files={MEASUREMENTS: result.files[MEASUREMENTS]})


_AGAIN = "Edit it and try again."
_HEADLINES = {"adopt": "Would be adopted:", "reject": "Would not be adopted:"}


def _failed(evidence: Evidence) -> list[str]:
    """The cases that the candidate failed, or the answers that its judges passed differently."""
    assert evidence.section
    frame = swap_kind(evidence.trial.swap_kind).frames(evidence, evidence.section)(None)
    before, after = frame["passed_before"], frame["passed_after"]
    if evidence.trial.kind == "judge_swap":
        return [evidence.items[row].id for row in np.flatnonzero(np.abs(after - before) > 0)]
    return [evidence.items[int(row)].id for row in frame["row"][~(after >= 1)]]
