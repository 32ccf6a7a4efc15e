"""Prepares a swap's trial: waived, ruled out by an earlier trial, replayed, or to be measured."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from pydantic import JsonValue

from adoptgate import digests
from adoptgate.config.criteria import Exemption, Kind, Lock
from adoptgate.config.endpoints import Price
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide.rules import check_rules
from adoptgate.errors import Invalid, Place, Problem
from adoptgate.host import Host
from adoptgate.kinds.base import TrialInputs, Workload, swap_kind
from adoptgate.kinds.calibration import (
    CalibrationWorkload,
    PanelAt,
    check_scale_is_kept,
    checked_labels,
)
from adoptgate.kinds.dimensions import is_about
from adoptgate.kinds.grading import Grades, grading_jobs
from adoptgate.kinds.judge_swap import JudgeWorkload
from adoptgate.kinds.model_series import MOST_ROUNDS
from adoptgate.kinds.suite import Retired
from adoptgate.kinds.unlisted import unlisted_changes
from adoptgate.ledger import formats, reuse
from adoptgate.ledger.branch import Ledger, Unwritable
from adoptgate.ledger.entries import MOST_FILES, Entry
from adoptgate.pipeline.changes import Proposal, RunResult
from adoptgate.pipeline.decide import decide
from adoptgate.pipeline.run import PreparedRun, run
from adoptgate.pipeline.session import Session
from adoptgate.policy.guards import GUARDS, Guard, apply_guards
from adoptgate.policy.licences import CalibrationPlanner, calibration_exceptions, licence_status
from adoptgate.policy.reading import (
    as_first_recorded,
    both_trees,
    read_priors,
    read_state,
    stored_file,
)
from adoptgate.policy.state import GateState
from adoptgate.report.changes import amendments_between
from adoptgate.report.model import GateReport
from adoptgate.runner.executor import discard_other_models
from adoptgate.runner.retry import Unavailable
from adoptgate.text import code, codes
from adoptgate.trees import Committed
from adoptgate.trial import items
from adoptgate.trial.lineups import Lineup, fallback_warnings
from adoptgate.trial.measurements import Measurements
from adoptgate.trial.record import (
    FILES,
    ITEMS,
    LOCK,
    VERDICT,
    Attempt,
    Context,
    EarlierRules,
    Evidence,
    Record,
    RoundPlan,
    Trial,
    swapped_part,
    swapped_parts,
)
from adoptgate.trial.verdict import Decision

FORK_FIX = (
    "A pull request from a fork or Dependabot gets no keys and cannot write the ledger. A "
    "maintainer who has read the change can run `adoptgate run --base origin/BASE --head COMMIT "
    "--push`; this check then replays that result."
)


@dataclass(frozen=True)
class Swap:
    """A proposal that changes what is in service, and nothing else."""

    proposal: Proposal
    base: Snapshot
    head: Snapshot
    incumbent: Lineup
    candidate: Lineup
    prices: Mapping[str, Price] = field(default_factory=dict)
    """Those that the swap brings along, for models that had none."""

    def trial(self, kind: Kind | None = None) -> Trial:
        """`kind` is for two sides that may be the same, as in a forecast."""
        kind = kind or swapped_parts(self.incumbent, self.candidate)[0]
        frozen = self.base.lock.data.get(f"{kind}.sample")
        has_rules = self.base.criteria.section(kind) and swapped_part(self.incumbent, kind)
        trial = Trial(
            id="",
            gate=self.proposal.gate,
            kind=kind,
            sample=frozen.digest if frozen else "",
            arms={"incumbent": self.incumbent, "candidate": self.candidate},
            scoring=swap_kind(kind).scorer(self.base, self.incumbent) if has_rules else "",
            code=both_trees(self.base, self.base.files, self.head.files)
            if kind == "model_swap"
            else "",
        )
        name = trial.inputs_hash
        name = digests.short(["try", name]) if self.proposal.is_practice else name
        return trial.model_copy(update={"id": name})


def try_swap(host: Host, swap: Swap) -> RunResult[GateReport]:
    if held := swap.proposal.hold(swap.base):
        raise held
    ledger = Ledger(host.repository, sync=swap.proposal.sync)
    try:
        ledger.publish()
        return run(lambda: SwapPreparation(host, swap, ledger).prepare())
    except Unwritable as problem:
        problem.fix = FORK_FIX if swap.proposal.from_fork else problem.fix
        raise


class SwapPreparation:
    """Works out what there is to do. It calls nothing and writes nothing."""

    def __init__(self, host: Host, swap: Swap, ledger: Ledger, kind: Kind | None = None) -> None:
        self._host, self._swap, self._ledger = host, swap, ledger
        self._base, self._trial, proposal = swap.base, swap.trial(kind), swap.proposal
        self.state = read_state(host, ledger, swap.base, proposal.base)
        if not proposal.is_practice:
            self._trial = as_first_recorded(ledger, self._trial, swap.base)
        criteria = swap.base.criteria
        priced = criteria.model_copy(update={"prices": {**criteria.prices, **swap.prices}})
        self._session = Session(
            host,
            ledger,
            proposal.gate,
            priced,
            self._trial.id,
            proposal.shared_cap,
            is_practice=proposal.is_practice,
        )

    def prepare(self) -> PreparedRun:
        # The guards that need no sample go first, so that a waiver works without the data.
        decision, exceptions = apply_guards(self.state, self._trial)
        if decision:
            self._raise_if_invalid(decision)
            context = Context(imposed=decision, exceptions=exceptions)
            if measured := self._shift_of_a_waiver(context):
                return measured
            notes = [*self._notes_on_a_restore()] if decision.reason.code == "restored" else []
            return self._prepared(self._evidence(context).with_run(notes=notes), is_settled=True)
        work = self._plan_work()
        context = self._context(work)
        self._raise_if_invalid(context.imposed)
        source = self.state.verdicts.get(self._trial.id)
        if source and not self._may_go_on(source, work):
            replay = self._replay(work, context, source)
            # Rules that have changed since may call for more rounds than were measured.
            is_short = work.has_rounds and not (context.imposed or replay.stored)
            if not (is_short and decide(replay.evidence).reason.code == "too_many_missing"):
                return replay
        if context.imposed:
            evidence = self._evidence(context)
            shown = replace(evidence, items=work.items) if context.unlicensed_rules else evidence
            return self._prepared(shown, is_settled=True)
        return self._to_measure(work, context, source)

    def prepare_without_guards(self) -> PreparedRun:
        """The work as it would be, whatever earlier trials might rule out."""
        work = self._plan_work()
        return self._to_measure(work, self._context(work), None)

    def _shift_of_a_waiver(self, context: Context) -> PreparedRun | None:
        """New judges still grade the items that the old ones did, to give the shift in scores."""
        trial, is_waiver = self._trial, context.imposed and context.imposed.outcome == "waived"
        is_new = not any((e.trial, e.state) == (trial.id, "waived") for e in self.state.entries)
        old, new = trial.incumbent.panel, trial.candidate.panel
        if not (is_waiver and is_new and context.exceptions and trial.kind == "judge_swap"):
            return None
        with suppress(Problem):  # the waiver holds whatever can be measured
            if not (old and new and self._base.criteria.judge_swap):
                return None
            work = self._plan_work()
            work.optional_jobs, work.calibration = (), None
            prepared = self._to_measure(work, context, None)
            table, ids = prepared.evidence.measurements, [item.id for item in work.items]
            graded = set(compress(ids, np.isfinite(Grades(table, ids).mean(old.judges))))
            work.jobs = grading_jobs(new.judges, only=graded)
            work.check(table, self._session.runner)
            return replace(prepared, context=lambda _: context) if graded else None
        return None

    def _plan_work(self) -> Workload:
        swap, trial, host = self._swap, self._trial, self._host
        kind, section = swap_kind(trial.swap_kind), self._base.criteria.section(trial.swap_kind)
        assert section
        check_rules(trial.swap_kind, section, self._base.criteria_document)
        kind.validate(self._base, trial.incumbent)
        proposal = swap.proposal
        inputs = TrialInputs(
            trial,
            swap.base,
            swap.head,
            proposal.base,
            host.repository,
            host.env,
            proposal.from_fork,
            log=host.log,
            may_be_broken=self.state.is_incumbent_unadopted,
        )
        work = kind.work(inputs)
        if proposal.only is not None:
            work.keep_only(proposal.only)
        self._read_priors(work)
        if earlier := [old.read(section) for old in self._earlier_rules(work)]:
            work = kind.work(replace(inputs, earlier_sections=earlier))
        if isinstance(work, JudgeWorkload) and self._base.criteria.calibration:
            work.calibration = self._calibration(work)
        self._trial = trial.model_copy(update={"scorers": dict(work.scorers)})
        return work

    def _calibration(self, work: JudgeWorkload) -> CalibrationWorkload:
        swap, old, new = self._swap, self._trial.incumbent.panel, self._trial.candidate.panel
        assert old and new
        check_scale_is_kept(swap.base, swap.head)
        own = [e.licence for e in self.state.entries if e.trial == self._trial.id and e.licence]
        return CalibrationPlanner(self._ledger, swap.base, self._host.now()).plan(
            checked_labels(swap.base, swap.head, new),
            PanelAt(new.judges, swap.head),
            PanelAt(old.judges, swap.base) if work.needs("incumbent") else None,
            pinned=own[-1].setup.epochs if own else None,
        )

    def _read_priors(self, work: Workload) -> None:
        trial, ledger = self._trial, self._ledger
        if self._swap.proposal.is_practice:
            return
        priors = read_priors(ledger, trial, self._base, work.items, work.recorded)
        self.state = replace(self.state, entries=ledger.of(trial.gate), priors=priors)
        if (source := self.state.verdicts.get(trial.id)) and source.state == "adopt":
            self.state = replace(self.state, moved=reuse.moved_since(ledger, source, self._urls))

    def _context(self, work: Workload) -> Context:
        state, trial, now = self.state, self._trial, self._host.now()
        context = licence_context(state, self._base, trial, work, now, GUARDS)
        lifted: list[Exemption | None] = []
        for entry in (prior.entry for prior in state.priors):
            if entry.state == "adopt" and entry.candidate.lineup == trial.incumbent.identity:
                lifted = []  # what was lifted on the way to the incumbent has no bearing now
            elif entry.missed:
                lifted.append(state.retry_of(entry.trial))
        exceptions = [*filter(None, lifted), *context.exceptions]
        changes: dict[str, object] = {
            "attempts": [
                Attempt(trial=entry.trial, change=entry.change, state=entry.state, at=entry.at)
                for entry in (prior.entry for prior in state.attempts)
                if entry.trial != trial.id
            ],
            "earlier_rules": [*self._earlier_rules(work)],
            "amendments": self._amendments(),
        }
        if work.calibration and trial.incumbent.panel and trial.candidate.panel:
            incumbents = licence_status(state, self._base, trial.incumbent.panel.judges, now)
            changes |= {"calibration": work.calibration.setup, "licences": [incumbents]}
            exceptions += calibration_exceptions(state, self._base, trial.candidate.panel.judges)
        exceptions += state.criteria.allowed("own_vendor")[:1] if work.deciding_judges else []
        return context.model_copy(update={**changes, "exceptions": [*dict.fromkeys(exceptions)]})

    def _earlier_rules(self, work: Workload) -> Iterator[EarlierRules]:
        base, key = self._base, self._trial.swap_kind
        for prior in self.state.binding_priors(self._trial):
            entry, section, today = (
                prior.entry,
                prior.criteria.section(key),
                base.criteria.section(key),
            )
            assert section and today
            if (
                entry.state != "reject"
            ):  # raising `max_missing` is how an unfinished trial gets done
                section = section.model_copy(update={"max_missing": today.max_missing})
            then = Committed(self._host.repository, entry.base)
            if base.differs_in(then, [*map(base.locate, section.files)]):
                # Its check files have changed since, so they are read from that run's base.
                section = section.model_copy(update={"commit": entry.base})
            ids = sorted(set(prior.shared_items))
            yield EarlierRules(
                trial=entry.trial,
                section=section.model_dump(mode="json", exclude_defaults=True, by_alias=True),
                items=ids if len(ids) < len(work.items) else None,
            )

    def _amendments(self) -> list[str]:
        first = next((prior for prior in self.state.priors if prior.same_incumbent), None)
        if first is None or first.entry.config_hash == self._base.config_hash:
            return []
        lock = stored_file(self._ledger, first.entry, LOCK, Lock)
        return [
            *map(
                str, amendments_between(first.criteria, lock, self._base.criteria, self._base.lock)
            )
        ]

    def _raise_if_invalid(self, decision: Decision | None) -> None:
        if decision and decision.outcome == "invalid":
            code, lineup = decision.reason.code, self._swap.head.lineup_document
            place = lineup.place("judges", "label") if "label" in code else Place(lineup.path)
            is_in_criteria = code.startswith(("no_rules", "endpoint"))
            raise Invalid.because(
                decision.reason, Place(self._trial.gate) if is_in_criteria else place
            )

    def _may_go_on(self, source: Entry, work: Workload) -> bool:
        """Whether a trial that has a verdict needs more measuring under today's criteria."""
        is_lifted = bool(self.state.retry_of(source.trial))
        lacks_calibration = (
            work.calibration and (source.licence and source.licence.setup) != work.calibration.setup
        )
        run = reuse.record_of(self._ledger, source).run if work.new_cases else None
        lacks_cases = run and work.new_cases != (run.new_cases and run.new_cases.digest)
        lacks_grades = isinstance(work, JudgeWorkload) and work.lacks_grades_in(source.results)
        lacks = lacks_calibration or lacks_cases or lacks_grades
        if lacks and (is_lifted or source.state == "adopt"):
            return True
        return is_lifted and source.stopped_early and source.config_hash != self._base.config_hash

    def _to_measure(self, work: Workload, context: Context, source: Entry | None) -> PreparedRun:
        ledger, trial, table = self._ledger, self._trial, work.recorded
        is_practice = self._swap.proposal.is_practice
        own_runs = [] if is_practice else [*reuse.of_earlier_runs(ledger, trial, self._urls)]
        sources = [work.resumed(earlier) for _, earlier in own_runs]
        work.stored = partial(reuse.of_the_incumbent, ledger, trial)
        sources.append(reuse.of_other_trials(ledger, trial, work.reusable, work.items, self._urls))
        jobs = [
            *work.jobs,
            *work.calls,
            *work.optional_jobs,
            *(work.calibration.jobs if work.calibration else ()),
        ]
        sources += [work.baseline, work.calibration.known if work.calibration else ()]
        for known in map(Measurements, sources):
            discard_other_models(jobs, known)
            table.extend(known)
        last = reuse.record_of(ledger, own_runs[-1][0]) if own_runs and work.has_rounds else None
        plan = (last and last.context.rounds) or self._plan_rounds(work, table)
        evidence = self._evidence(context.model_copy(update={"rounds": plan}), work, table)
        evidence = evidence.with_run(
            rates=self._reprice(work, table),
            replays=source and source.run,
            stored_rounds=last.run.stored_rounds if last else 0,
        )
        work.begin_round(evidence)

        def context_at_the_end(_: Evidence) -> Context:
            self._read_priors(work)
            return self._context(work).model_copy(update={"rounds": plan})

        return self._prepared(evidence, work=work, replays=source, context=context_at_the_end)

    def _plan_rounds(self, work: Workload, table: Measurements) -> RoundPlan | None:
        if not work.has_rounds:
            return None
        known, adopted_on = work.known_rounds(table), self.state.rounds_adopted_on(self._trial)
        return RoundPlan(
            least=2 if self.state.needs_confirming(self._trial) else 1,
            most=MOST_ROUNDS,
            known=known,
            adopted_on=min(known, adopted_on),
        )

    def _replay(self, work: Workload, context: Context, source: Entry) -> PreparedRun:
        ledger = self._ledger
        ledger.prefetch((source, name) for name in (*FILES, VERDICT))
        then, table = reuse.record_of(ledger, source), reuse.of_run(ledger, source)
        work.items = work.items or items.parse_items(ledger.read(source, ITEMS))
        # Keep the exceptions that the verdict relied on, even if they have since been removed.
        used = [entry for entry in then.context.exceptions if entry.allow in ("retry", "moved")]
        exceptions = [*dict.fromkeys([*context.exceptions, *used])]
        kept = {"exceptions": exceptions, "rounds": then.context.rounds}
        evidence = self._evidence(context.model_copy(update=kept), work, table)
        same_rules = source.config_hash == self._base.config_hash
        evidence = evidence.with_run(
            replays=source.run,
            stopped_early=then.run.stopped_early,
            stored_rounds=then.run.stored_rounds,
            new_cases=then.run.new_cases if work.new_cases else None,
            rates=then.run.rates if same_rules else self._reprice(work, table),
            notes=[*dict.fromkeys([*evidence.run.notes, *then.run.notes])],
        )
        stored = formats.read_verdict(partial(ledger.find, source)) if same_rules else None
        return self._prepared(evidence, work=work, is_settled=True, replays=source, stored=stored)

    def _reprice(self, work: Workload, table: Measurements) -> dict[str, JsonValue]:
        runner = self._session.runner
        for job in work.calls:
            runner.reprice(job, table)
        return runner.rates(job.llm for job in work.calls)

    def _advise(self, problem: Problem) -> str:
        trial = self._trial
        old, new = ({member.source for member in side.members} for side in trial.arms.values())
        if self._swap.proposal.from_fork:
            return FORK_FIX
        if isinstance(problem, Retired) or (
            isinstance(problem, Unavailable) and problem.use in old - new
        ):
            line = f"`{{allow: unmeasured, trial: {trial.id[:7]}, reason: ...}}`"
            waive = f"If the incumbent is retired for good, merge {line} under `exceptions`."
            return f"{problem.fix} {waive}"
        return problem.fix

    @property
    def _urls(self) -> dict[str, str]:
        used = self._swap.incumbent.endpoints | self._swap.candidate.endpoints
        return {name: at.url for name, at in self._base.criteria.endpoints.items() if name in used}

    def _notes(self) -> Iterator[str]:
        yield from self._swap.proposal.notes
        if self.state.is_incumbent_unadopted:
            yield (
                "The incumbent was itself never adopted, so this verdict alone does not clear a "
                "release. After the merge, the push tries it against the last adopted state."
            )
        for use, price in self._swap.prices.items():
            yield (
                f"This swap brings its own price for {code(use)}: {price.input:g} in and "
                f"{price.output:g} out, in USD per million tokens. Check it."
            )
        if unlisted := unlisted_changes(
            self._base, self._swap.proposal.base, self._swap.head.files
        ):
            yield (
                f"This also changes {codes(unlisted)}, which the application or its tests seem to "
                "use. A change there starts no trial, even a later one in this pull request. Add "
                "it to `paths` or `tests`."
            )
        yield from fallback_warnings(self._swap.incumbent, self._swap.candidate)

    def _notes_on_a_restore(self) -> Iterator[str]:
        restored = [one for one in self.state.deployments[:-1] if one.is_admitted][-1]
        if restored.revisions[-1].config_hash != self._base.config_hash:
            yield (
                "The rules, cases or tests have changed since this was in service. It has not been "
                "measured on them, and may fail the new ones."
            )

    def _evidence(
        self, context: Context, work: Workload | None = None, table: Measurements | None = None
    ) -> Evidence:
        proposal, repository, base = self._swap.proposal, self._host.repository, self._base
        registered = repository.last_change(proposal.base, base.registered_paths)
        began = self._session.begin(
            base,
            proposal.base,
            proposal.head,
            registered=None if registered and repository.cut_at(registered) else registered,
            urls=self._urls,
            notes=[*self._notes()],
        )
        return Evidence.of(
            base,
            Record(trial=self._trial, run=began, context=context),
            items=work.items if work else [],
            labelled=work.calibration.items if work and work.calibration else (),
            measurements=table or Measurements(),
        )

    def _prepared(self, evidence: Evidence, **fields: Any) -> PreparedRun:
        proposal = self._swap.proposal
        # The commit that was tried is often a test merge, which no clone will have.
        files = self._host.repository.changed_files(proposal.base, proposal.head)
        fields["entry"] = {
            "pull_request": proposal.pull_request,
            "author": proposal.author,
            "files": files[:MOST_FILES],
        }
        return PreparedRun(evidence=evidence, session=self._session, advise=self._advise, **fields)


def licence_context(
    state: GateState,
    config: Snapshot,
    trial: Trial,
    work: Workload,
    now: datetime,
    guards: Sequence[Guard],
) -> Context:
    """Applies the guards, with the licences of the judges that the rules rest on."""
    by_judges: dict[tuple[str, ...], list[int]] = {}
    for index, rule in work.judged_rules.items():
        names = tuple(judge.name for judge in work.deciding_judges if is_about(rule, judge))
        by_judges.setdefault(names, []).append(index)
    if work.deciding_judges and not by_judges:  # only an earlier rule rests on them
        by_judges[()] = []
    licences, unlicensed, retries = [], [], []
    for names, indices in by_judges.items():
        judges = [j for j in work.deciding_judges if j.name in names] or work.deciding_judges
        licences.append(licence_status(state, config, judges, now))
        retries += calibration_exceptions(state, config, judges)
        if not (licences[-1].may_gate or state.criteria.allowed("unlicensed")):
            unlicensed += indices
    imposed, exceptions = apply_guards(replace(state, licences=licences), trial, guards)
    return Context(
        imposed=imposed,
        exceptions=[*dict.fromkeys([*exceptions, *retries])],
        licences=licences,
        unlicensed_rules=unlicensed,
    )
