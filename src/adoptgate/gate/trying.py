"""A swap's way to a verdict: waived, ruled out by an earlier trial, replayed, or measured."""

from dataclasses import replace

from adoptgate import __version__
from adoptgate.decide import review
from adoptgate.errors import Incomplete, Invalid, Place, Problem
from adoptgate.gate import exemptions, service
from adoptgate.gate.early import Lookout
from adoptgate.gate.precedents import Precedents
from adoptgate.gate.proposal import Outcome, Swap
from adoptgate.gate.recording import Recorder
from adoptgate.host import Host
from adoptgate.ledger import entries, reuse, sides, spending
from adoptgate.ledger.branch import Ledger, Unwritable
from adoptgate.ledger.entries import Entry
from adoptgate.measure.jobs import Call
from adoptgate.measure.lab import Lab
from adoptgate.measurements import Measurements
from adoptgate.spec.criteria import Exemption
from adoptgate.swaps.kind import Setting, Work
from adoptgate.swaps.kinds import SWAP_KINDS
from adoptgate.text import code
from adoptgate.trial import evidence as stored
from adoptgate.trial import items
from adoptgate.trial.evidence import Evidence
from adoptgate.trial.record import (
    Record,
    Ruling,
    Run,
    Standing,
    Trial,
    swapped_part,
    swapped_parts,
)

FORK_FIX = (
    "A fork's pull request gets no keys and cannot write the ledger. A maintainer who has read the "
    "change can run `adoptgate run --base origin/BASE --head COMMIT --push`; this check then "
    "replays that result."
)


def try_swap(host: Host, swap: Swap) -> Outcome:
    if held := swap.proposal.hold(swap.base):
        raise held
    ledger = Ledger(host.repository, sync=swap.proposal.sync)
    try:
        ledger.publish()
        return Trying(host, swap, ledger).outcome()
    except Unwritable as problem:
        if swap.proposal.from_fork:
            problem.fix = FORK_FIX
        raise


def name_trial(swap: Swap) -> Trial:
    kind = swapped_parts(swap.incumbent, swap.candidate)[0]
    frozen = swap.base.lock.data.get(f"{kind}.sample")
    has_rules = swap.base.criteria.section(kind) and swapped_part(swap.incumbent, kind)
    return Trial(
        gate=swap.proposal.gate,
        kind=kind,
        sample=frozen.digest if frozen else "",
        scorer=SWAP_KINDS[kind].scorer(swap.base, swap.incumbent) if has_rules else "",
        incumbent=swap.incumbent,
        candidate=swap.candidate,
    )


class Trying:
    def __init__(self, host: Host, swap: Swap, ledger: Ledger) -> None:
        self._host, self._swap, self._ledger = host, swap, ledger
        self._criteria, self._trial = swap.base.criteria, name_trial(swap)
        self._past = service.history_at(host, swap.proposal, swap.proposal.base)
        self._run = self._new_run()
        gate, name = self._trial.gate, self._trial.id
        account = spending.account(
            ledger.entries, gate, self._criteria, name, self._run.id, host.now()
        )
        account = replace(account, ceilings={**account.ceilings, **swap.proposal.ceilings})
        self._lab = Lab(
            self._criteria,
            account,
            env=host.env,
            git_dir=host.repository.git_dir,
            progress=host.log,
        )
        self._recorder = Recorder(host, ledger, self._lab)

    def outcome(self) -> Outcome:
        if waiver := self._restore():
            return self._recorder.waive(self._evidence(waiver))
        if len(swapped_parts(self._swap.incumbent, self._swap.candidate)) > 1:
            raise Invalid(
                "The judges and the model change at once, so neither can be measured.",
                "Swap them in two pull requests.",
                Place(self._swap.head.lineup_document.path),
            )
        if waiver := self._exempted():
            return self._recorder.waive(self._evidence(waiver))
        self._check_can_be_tried()
        work, standing = self._prepare()
        source = entries.verdicts(self._ledger.entries).get(self._trial.id)
        if source and not self._may_go_on(source):
            return self._replay(work, standing, source)
        if standing.ruling:
            return self._recorder.show(self._evidence(standing))
        if outcome := self._measure(work, standing, source):
            return outcome
        work, standing = self._prepare()  # another run of this trial finished first
        return self._replay(work, standing, entries.verdicts(self._ledger.entries)[self._trial.id])

    @property
    def _entries(self) -> list[Entry]:
        return [entry for entry in self._ledger.entries if entry.gate == self._trial.gate]

    def _restore(self) -> Standing | None:
        earlier = [s for s in service.spells(self._past, self._entries)[:-1] if s.admitted]
        if not earlier or self._swap.candidate.identity not in earlier[-1].identities:
            return None
        until = code(earlier[-1].states[-1].until[:7])
        reason = (
            f"This restores the lineup that was last in service, at {until}. It was not measured."
        )
        return Standing(ruling=Ruling(verdict="waived", reason=reason))

    def _exempted(self) -> Standing | None:
        trial, criteria = self._trial, self._criteria
        exemption: Exemption | None = exemptions.admitting(criteria, trial, self._entries)
        if swapped_part(trial.candidate, trial.kind) is None:
            exemption = exemption or next(iter(criteria.allowed("removal")), None)
        candidate = sides.side(trial.candidate, trial.kind)
        rejected = any(
            entry.state == "reject"
            and (entry.candidate.essence, entry.candidate.recorded)
            == (candidate.essence, candidate.recorded)
            and entry.incumbent.identity == sides.side(trial.incumbent, trial.kind).identity
            and not exemptions.retry_of(criteria, entry.trial)
            for entry in entries.verdicts(self._entries).values()
        )
        if exemption is None or rejected:
            return None
        reason = "A registered exception admits this candidate. It was not measured."
        return Standing(ruling=Ruling(verdict="waived", reason=reason), exceptions=[exemption])

    def _check_can_be_tried(self) -> None:
        trial, section = self._trial, self._criteria.section(self._trial.kind)
        what = trial.kind.replace("_", " ")
        if section is None:
            raise Invalid(
                f"The base has no rules for a {what}.",
                f"Register a {code(trial.kind)} section first, in a pull request of its own.",
                Place(trial.gate),
            )
        if not all(swapped_part(side, trial.kind) for side in (trial.incumbent, trial.candidate)):
            raise Invalid(
                f"One side of this {what} is empty, so there is nothing to compare.",
                f"First merge {code(exemptions.unmeasured(trial))} under `exceptions`.",
                Place(self._swap.head.lineup_document.path),
            )
        review.check_rules(trial.kind, section, self._swap.base.criteria_document)
        SWAP_KINDS[trial.kind].review(self._swap.base, trial.incumbent)

    def _prepare(self) -> tuple[Work, Standing]:
        swap, trial, host = self._swap, self._trial, self._host
        kind, section = SWAP_KINDS[trial.kind], self._criteria.section(trial.kind)
        setting = Setting(
            trial, swap.base, swap.head, swap.proposal.base, host.repository, host.env,
            swap.proposal.from_fork,
        )  # fmt: skip
        work = kind.work(setting)
        precedents = Precedents(
            self._ledger, trial, swap.base, work.items, Measurements(work.recorded)
        )
        standing = precedents.standing()
        if section and standing.earlier_rules:
            sections = [type(section).model_validate(old.section) for old in standing.earlier_rules]
            work = kind.work(replace(setting, earlier_sections=sections))
        relied_on = [*standing.exceptions, *work.exceptions]
        return work, standing.model_copy(update={"exceptions": relied_on})

    def _may_go_on(self, source: Entry) -> bool:
        """A trial that stopped early has items left to measure, once its rejection is lifted."""
        lifted = exemptions.retry_of(self._criteria, source.trial)
        return bool(lifted) and source.stopped_early and source.terms != self._run.terms

    def _replay(self, work: Work, standing: Standing, source: Entry) -> Outcome:
        self._ledger.prefetch((source, name) for name in stored.FILES)
        then = Record.model_validate_json(self._ledger.read(source, stored.RECORD)).run
        table = Measurements(reuse.of_run(self._ledger, source))
        work.items = work.items or items.parse(self._ledger.read(source, stored.ITEMS))
        moved = [name for name, url in self._run.urls.items() if then.urls.get(name, url) != url]
        if moved and source.state == "adopt" and not self._criteria.allowed("moved"):
            raise Invalid(
                f"The endpoint {code(moved[0])} has moved since this candidate was measured.",
                f"If it is the same model, merge {code(exemptions.moved(moved[0]))} under "
                "`exceptions`. If not, give the endpoint a new name.",
            )
        rates = then.rates if source.terms == self._run.terms else self._reprice(work, table)
        kept = {"stopped_early": then.stopped_early, "notes": then.notes, "rates": rates}
        run = self._run.model_copy(update={"replays": source.run, **kept})
        return self._recorder.replay(self._evidence(standing, work, table, run), work, source)

    def _measure(self, work: Work, standing: Standing, source: Entry | None) -> Outcome | None:
        """None if another run of this trial reached its verdict first."""
        lab, recorder = self._lab, self._recorder
        table = Measurements(work.recorded)
        table.extend(reuse.for_trial(self._ledger, self._trial, work.reusable, work.items))
        table.extend(work.baseline)
        run = self._run.model_copy(
            update={"rates": self._reprice(work, table), "replays": source and source.run}
        )
        evidence = self._evidence(standing, work, table, run)
        try:
            work.check(table, lab)
        except Incomplete as problem:
            return recorder.show(self._halted(evidence, problem))

        section = self._criteria.section(self._trial.kind)
        watched = section and section.stop_early and any(isinstance(j, Call) for j in work.jobs)
        lookout = Lookout(evidence, section) if section and watched else None

        def save() -> None:
            recorder.checkpoint(replace(evidence, items=work.items))

        if work.costs_anything:
            recorder.open(evidence)
        halt = work.measure(table, lab, save, lookout.horizon if lookout else None)
        stopped, notes = bool(lookout and lookout.stop), []
        if work.optional_jobs and not (halt or stopped):
            skipped = self._measure_extras(work, table)
            notes = [f"The retest was skipped or cut short. {skipped.reason}"] if skipped else []
        run = run.model_copy(update={"stopped_early": stopped, "notes": notes})
        evidence = self._evidence(standing, work, table, run)
        return recorder.close(self._halted(evidence, halt) if halt else evidence, work, source)

    def _measure_extras(self, work: Work, table: Measurements) -> Problem | None:
        try:
            self._lab.check(work.order, work.optional_jobs, table)
        except Problem as problem:
            return problem
        return self._lab.measure(work.order, work.optional_jobs, table)

    def _reprice(self, work: Work, table: Measurements) -> dict[str, object]:
        for job in work.calls:
            for measurement in table.column(job.series).values():
                self._lab.reprice(job.callee, measurement)
        return {**self._lab.rates(job.callee for job in work.calls)}

    def _halted(self, evidence: Evidence, problem: Problem) -> Evidence:
        fix = FORK_FIX if self._swap.proposal.from_fork else problem.fix
        trial = self._trial
        incumbents = [m for m in trial.incumbent.members if m not in trial.candidate.members]
        if not self._swap.proposal.from_fork and any(
            member.callee and member.callee.model in problem.reason for member in incumbents
        ):
            fix += (
                " If the incumbent is retired for good, merge "
                f"{code(exemptions.unmeasured(trial))} under `exceptions`."
            )
        halt = Ruling(verdict=problem.verdict, reason=problem.reason, fix=fix)
        run = evidence.record.run.model_copy(update={"halt": halt})
        return replace(evidence, record=evidence.record.model_copy(update={"run": run}))

    def _new_run(self) -> Run:
        proposal, repository, base = self._swap.proposal, self._host.repository, self._swap.base
        registered = repository.last_change(proposal.base, base.registered_paths)
        members = [*self._swap.incumbent.members, *self._swap.candidate.members]
        endpoints = sorted({member.callee.endpoint for member in members if member.callee})
        return Run(
            id=self._host.new_run_id(),
            started=self._host.now(),
            tool=__version__,
            base=proposal.base,
            head=proposal.head,
            terms=base.terms,
            registered=None if registered and repository.cut_at(registered) else registered,
            urls={name: self._criteria.endpoints[name].url for name in endpoints},
        )

    def _evidence(
        self,
        standing: Standing,
        work: Work | None = None,
        table: Measurements | None = None,
        run: Run | None = None,
    ) -> Evidence:
        base, lab = self._swap.base, self._lab
        paid = {"spend": lab.spend, "spent_before": lab.spent_before}
        run = (run or self._run).model_copy(update=paid)
        return Evidence(
            record=Record(version=1, trial=self._trial, run=run, standing=standing),
            criteria_document=base.criteria_document,
            criteria=base.criteria,
            lock=base.lock_document.text,
            items=work.items if work else [],
            measurements=table or Measurements(),
        )
