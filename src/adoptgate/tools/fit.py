"""`fit`: grades the `dev_sample` with each candidate, and fits `rescale` and `escalate` to it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from adoptgate.config.datasets import read_scores
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide.calibration_metrics import CALIBRATION_METRIC_NAMES
from adoptgate.errors import Incomplete, Invalid, Place, Problem
from adoptgate.host import Host
from adoptgate.kinds import fitting
from adoptgate.kinds.fitting import Fit, Setting
from adoptgate.kinds.judge_swap import judge_frames
from adoptgate.ledger.branch import Ledger
from adoptgate.pipeline.changes import Proposal, RunResult, SharedCap
from adoptgate.pipeline.decide import too_many_missing
from adoptgate.pipeline.practice import DevSnapshot, finished, with_sections, without_labels
from adoptgate.pipeline.run import PreparedRun, run
from adoptgate.pipeline.swap import Swap, SwapPreparation
from adoptgate.policy.reading import read_state
from adoptgate.report import folder
from adoptgate.report.model import GateReport
from adoptgate.runner.engine import interruption
from adoptgate.text import code, count, log_safe
from adoptgate.tools import files
from adoptgate.tools.fit_lineup import fitted_lineup, unused_label
from adoptgate.trees import Committed
from adoptgate.trial.lineups import Escalation, Judge, graders_of, resolve
from adoptgate.trial.record import Spend, swapped_parts

LINEUP = "lineup.yaml"
_SHARED_BUDGET = "the candidates' shared `budget_usd`"


@dataclass(frozen=True)
class Candidate:
    file: Path
    fits: Sequence[Fit] = ()
    """One for each dimension."""
    lineup: str = ""
    """The text of the fitted lineup."""
    problem: Problem | None = None
    """Why it could not be fitted."""

    @property
    def has_room(self) -> bool:
        return bool(self.fits) and all(fit.has_room for fit in self.fits)

    @property
    def chance(self) -> float:
        return math.prod(fit.chance for fit in self.fits) if self.fits else 0

    @property
    def settings(self) -> list[Setting]:
        return [setting for fit in self.fits for setting in fit.settings]

    @property
    def cost_change(self) -> float:
        before = sum(fit.cost_before for fit in self.fits)
        return sum(fit.cost_after for fit in self.fits) / before - 1 if before > 0 else math.nan

    @property
    def merit(self) -> tuple[bool, float, float, float]:
        """Lower is better: the cheapest of those with room, and then the nearest."""
        cost = math.inf if math.isnan(self.cost_change) else round(self.cost_change, 9)
        if self.has_room:
            return False, cost, sum(one.escalated for one in self.settings), -self.chance
        room = min((fit.room for fit in self.fits), default=-math.inf)
        return True, -round(self.chance, 2), -room, cost


@dataclass(frozen=True)
class Fitting:
    base: Snapshot
    candidates: list[Candidate]
    """The offered candidate comes first or, if there is none, the closest to passing."""
    practice: RunResult[GateReport] | None
    """The first one's fitted lineup, through the gate on the `dev_sample`."""
    is_offered: bool
    spend: Spend
    warnings: list[str]


def fit(host: Host, proposal: Proposal, paths: Sequence[Path]) -> Fitting:
    fitter = _Fitter(host, proposal)
    swaps = {path: fitter.checked(path) for path in paths}
    candidates = []
    for number, (path, swap) in enumerate(swaps.items(), 1):
        print(log_safe(f"Candidate {number} of {len(swaps)}: {path}"), file=host.log)
        try:
            candidates.append(fitter.fitted(path, swap))
        except Problem as problem:
            if problem.code == "interrupted":
                raise
            candidates.append(Candidate(path, problem=problem))
    return fitter.choose(sorted(candidates, key=lambda candidate: candidate.merit))


def clear_folder(out: Path, candidates: Sequence[Path]) -> None:
    """Removes an earlier offer, so that it cannot pass for this run's. Other lineups are safe."""
    lineup = out / LINEUP
    is_ours = lineup.is_file() and (out / folder.JSON).is_file()
    is_ours = is_ours and b'"has_room"' in files.read_file(out / folder.JSON)
    if not is_ours or lineup.resolve() in map(Path.resolve, candidates):
        files.check_new(lineup)
    folder.prepare(out)
    lineup.unlink(missing_ok=True)


class _Fitter:
    def __init__(self, host: Host, proposal: Proposal) -> None:
        self._host, self._ledger = host, Ledger(host.repository, sync=proposal.sync)
        self._base = base = Snapshot(Committed(host.repository, proposal.base), proposal.gate)
        _check_dev_sample(base)
        self._trials: set[str] = set()
        budget = base.criteria.budget_usd
        cap = None if budget is None else SharedCap(_SHARED_BUDGET, budget, self._trials)
        self._proposal = replace(proposal, is_practice=True, shared_cap=cap)
        self._spends: list[Spend] = []
        self._warnings: list[str] = []
        self._checked: dict[Path, tuple[Snapshot, str, PreparedRun]] = {}
        line = read_state(host, self._ledger, base, proposal.base).history.line
        panels = [base.lineup.judges, *(revision.lineup.panel for revision in line)]
        self._labels = {panel.label for panel in panels if panel}

    def checked(self, path: Path) -> Swap:
        """The swap that grades the candidate. Raises, before any call, if it could not."""
        with files.naming_the_file(path, self._base):
            swap = self._swap(path)
            head, old, new = swap.head, swap.incumbent.panel, swap.candidate.panel
            assert old and new
            label = unused_label(new.label, self._labels)
            everything = [*map(_escalating_all, new.without(old))]
            if label != new.label or any(judge.escalate for judge in new.without(old)):
                swap = self._swap(fitted_lineup(self._base, head, label, everything))
            prepared = self._prepare(swap)
            assert prepared.work
            prepared.work.check(prepared.evidence.measurements, prepared.session.runner)
        self._warnings += _unrecorded(path, swap, new.without(old))
        self._checked[path] = head, label, prepared
        return swap

    def fitted(self, path: Path, swap: Swap) -> Candidate:
        head, label, prepared = self._checked.pop(path)
        evidence = prepared.evidence
        if prepared.work and prepared.work.calls:
            evidence = finished(self._run(swap))
        assert evidence.section
        whole = judge_frames(evidence, evidence.section)(None)
        if shortfall := too_many_missing(whole, evidence.section):
            raise Incomplete.because(shortfall.reason)
        if not (fits := fitting.fit(evidence, self._base.lock.data["judge_swap.sample"].size)):
            raise Incomplete(
                f"Fewer than {fitting.FOLDS} tasks were scored.", "Fix the judge, and run again."
            )
        settings = [setting for fit in fits for setting in fit.settings]
        lineup = fitted_lineup(self._base, head, label, settings)
        self._swap(lineup)  # what fits best may be the lineup in service
        return Candidate(path, fits, lineup)

    def choose(self, candidates: list[Candidate]) -> Fitting:
        """The exact text that is offered must pass the gate on the `dev_sample`."""
        tried = []
        for candidate in [one for one in candidates if one.has_room] or candidates[:1]:
            if not candidate.fits:
                break
            with files.naming_the_file(candidate.file, self._base):
                swap = self._swap(candidate.lineup, with_probes=candidate.has_room)
                tried.append(self._run(swap))
            if candidate.has_room and not tried[-1].report.fails:
                ordered = [candidate, *(one for one in candidates if one is not candidate)]
                return self._result(ordered, tried[-1], is_offered=True)
        return self._result(candidates, tried[0] if tried else None, is_offered=False)

    def _result(
        self, ordered: list[Candidate], practice: RunResult[GateReport] | None, *, is_offered: bool
    ) -> Fitting:
        spend = Spend.total(self._spends)
        return Fitting(self._base, ordered, practice, is_offered, spend, self._warnings)

    def _swap(self, lineup: Path | str, *, with_probes: bool = False) -> Swap:
        base = _for_fitting(self._base, with_probes=with_probes)
        head = DevSnapshot(files.with_lineup(self._base, lineup, self._host.repository))
        head.criteria = base.criteria
        old, new = resolve(base), resolve(head, base)
        if not (old.panel and new.panel) or swapped_parts(old, new) != ["judge_swap"]:
            raise Invalid(
                "`fit` needs a lineup that changes the judges, and nothing else.",
                "Name a copy of the lineup in service, with a new judge in it.",
            )
        return Swap(self._proposal, base, head, old, new)

    def _prepare(self, swap: Swap) -> PreparedRun:
        """A lineup that the gate would waive is measured all the same."""
        self._trials.add(swap.trial().id)
        preparation = SwapPreparation(self._host, swap, self._ledger)
        prepared = preparation.prepare()
        return preparation.prepare_without_guards() if prepared.is_settled else prepared

    def _run(self, swap: Swap) -> RunResult[GateReport]:
        self._ledger.publish()
        result: RunResult[GateReport] = run(lambda: self._prepare(swap))
        self._spends.append(result.report.spend)
        if result.report.reason_code == "interrupted":
            raise interruption()
        return result


def _check_dev_sample(base: Snapshot) -> None:
    if (dev := base.dev_sample("judge_swap")) is None:
        raise Invalid(
            "The base's `judge_swap` has no `dev_sample`. `fit` needs one, so that the gate's "
            "`sample` stays unseen.",
            "Register one, freeze, and merge that. `adoptgate split` makes one from a sample.",
            Place(base.path),
        )
    if (tasks := len({item.text("task").strip() or item.id for item in dev.items})) < fitting.FOLDS:
        raise Invalid(
            f"The `dev_sample` has {count(tasks, 'task')}, and `fit` needs {fitting.FOLDS} to "
            "tell how much they vary.",
            "Add answers to other tasks, and freeze again.",
            Place(dev.path),
        )


def _for_fitting(gate: Snapshot, *, with_probes: bool) -> Snapshot:
    """Every item is graded once. Bias probes are paid for only if a binding rule needs them."""
    section = gate.criteria.judge_swap
    assert section
    rules = [r for r in section.rules if r.metric not in CALIBRATION_METRIC_NAMES]
    if not any(map(fitting.can_forecast, rules)):
        raise Invalid(
            "No binding rule compares the candidate's scores with the incumbent's, so there is "
            "nothing to fit them to.",
            "Register one, such as `{metric: crossing_rate, max: 5%}`.",
        )
    dev = without_labels(DevSnapshot(gate))
    tried = dev.criteria.judge_swap.rules if dev.criteria.judge_swap else []
    if with_probes and any(rule not in rules and not rule.advisory for rule in tried):
        rules = tried
    once = section.model_copy(update={"stop_early": None, "retest": None, "rules": rules})
    return with_sections(dev, judge_swap=once)


def _escalating_all(judge: Judge) -> Setting:
    """If the candidate names a judge to escalate to, that one must grade every item too."""
    always = judge.escalate and Escalation(between=judge.rubric.ends, to=judge.escalate.to)
    return Setting(judge, judge.rescale, always, escalated=1)


def _unrecorded(path: Path, swap: Swap, judges: Sequence[Judge]) -> Iterator[str]:
    dev = {*swap.base.sample("judge_swap").ids}
    for grader in graders_of(judges):
        scores = grader.recorded and swap.head.recorded(grader.recorded, read_scores)
        if scores and scores.of(grader.name).keys() <= dev:
            yield (
                f"{code(path)}: {code(grader.name)} has recorded scores for the `dev_sample` "
                "only. Record its scores for `sample` too before you propose it."
            )
