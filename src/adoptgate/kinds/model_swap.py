"""A model swap: both sides answer the same cases, and each answer is scored."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile

from adoptgate.config.checks import Check
from adoptgate.config.criteria import ModelSwap, Rule, SwapSection
from adoptgate.config.datasets import Item, Sample
from adoptgate.errors import Incomplete, Invalid, Problem
from adoptgate.kinds import suite
from adoptgate.kinds.base import SwapKind, TrialInputs, Workload
from adoptgate.kinds.command import Application
from adoptgate.kinds.environment import check_settings_are_read
from adoptgate.kinds.functions import Function
from adoptgate.kinds.grading import grading_jobs, series_at
from adoptgate.kinds.model_answers import (
    answer_comparison_job,
    answer_grading_job,
    answer_job,
    eligible_judges,
    fixed_answer_job,
    is_retired,
    known_answer_job,
    recorded_answers,
)
from adoptgate.kinds.model_controls import run_controls
from adoptgate.kinds.model_frames import (
    ArmResults,
    is_steady,
    model_frames,
    noise_explains,
)
from adoptgate.kinds.model_series import (
    MOST_ROUNDS,
    NOT_APPLICABLE,
    Arm,
    arms_of,
    check_instruments,
    comparison_series,
    in_round,
    is_on_every_item,
    needed_comparisons,
    needs_grades,
    needs_timing,
    null_arm,
    pairings,
    rests_on_judges,
    scoring_hash,
    without_lucky_passes,
)
from adoptgate.kinds.model_validation import check_candidate, validate_model_swap
from adoptgate.kinds.sandbox import check_may_run
from adoptgate.providers.messages import Reply
from adoptgate.runner.engine import StartLimit
from adoptgate.runner.jobs import (
    Answers,
    Call,
    Computation,
    JobResult,
    Jobs,
    comparison_instrument,
    pending_jobs,
)
from adoptgate.runner.retry import Unavailable
from adoptgate.runner.runner import Runner
from adoptgate.scoring import assertions
from adoptgate.scoring.normalization import without_thinking
from adoptgate.text import code, log_safe
from adoptgate.trees import Committed
from adoptgate.trial import items
from adoptgate.trial.lineups import Judge, graders_of
from adoptgate.trial.measurements import Measurement, Measurements, Series
from adoptgate.trial.record import Evidence, NewCases


def check_job(
    check: Check, function: Function | None, answering: Call | Computation, series: Series
) -> Computation:
    async def compute(item: Item, answers: Answers) -> JobResult:
        if not assertions.applies(check, item):
            return JobResult(series.measurement(item.id, label=NOT_APPLICABLE))
        answer = replace(answers[0], text=without_thinking(answers[0].text))
        try:
            if answer.ending != "finished":
                passed = False  # otherwise a refusal would pass every `lacks` check
            elif function:
                passed = await asyncio.to_thread(function.holds, item, answer)
            else:
                passed = assertions.holds(check, item, answer)
        except assertions.Undecidable as why:
            return JobResult(series.measurement(item.id, failure=str(why)))
        return JobResult(series.measurement(item.id, score=float(passed)))

    return Computation(series=series, needs=[answering], compute=compute)


Job = Call | Computation


_NEARLY_ALL = 0.8


@dataclass(kw_only=True)
class CaseWorkload(Workload):
    inputs: TrialInputs
    sides: tuple[Arm, Arm]
    builder: "_Jobs"
    replies: dict[tuple[Series, str], Reply]
    """Recorded answers, which the journal does not keep, by series and case."""
    brought: list[Item]
    """The new cases that the swap brings along."""

    @property
    def application(self) -> Application | None:
        return self.builder.application

    @cached_property
    def _of_every_round(self) -> list[Job]:
        old, new = self.sides
        if self.has_rounds:
            old = replace(old, repeats=1 if old.model.recorded else 2 * MOST_ROUNDS, is_pooled=True)
            new = replace(new, repeats=1 if new.model.recorded else MOST_ROUNDS)
        return self.builder.build((old, new))

    @property
    def calls(self) -> list[Call]:
        return [job for job in self._of_every_round if isinstance(job, Call)]

    @property
    def reusable(self) -> Collection[Series]:
        return {job.series for job in self._of_every_round}

    @property
    def costs_anything(self) -> bool:
        return bool(self.calls or self.application)

    @property
    def can_stop_early(self) -> bool:
        return self.costs_anything

    def keep_only(self, ids: Collection[str]) -> None:
        super().keep_only(ids)
        if self.application:  # these may be the very cases that the incumbent fails
            self.application.needs_checking = False

    def resumed(self, earlier: Iterable[Measurement]) -> Iterable[Measurement]:
        earlier = (held for held in earlier if held.instrument not in self.builder.outdated)
        return without_lucky_passes(earlier, self.sides[1]) if self.application else earlier

    def known_rounds(self, table: Measurements) -> int:
        old = replace(self.sides[0], first=0, repeats=2 * MOST_ROUNDS)
        if old.trial or old.model.recorded:
            return 0
        always = (job.series for job in self.jobs if not job.triggers)
        scorers = {series.instrument for series in always if series.subject == old.subject}

        def is_known(repeat: int) -> bool:
            columns = [old.answers(repeat), *(old.scored_by(one, repeat) for one in scorers)]
            whole = sum(all(table.result(c, item.id) for c in columns) for item in self.order)
            return whole >= _NEARLY_ALL * len(self.order)

        return len([*takewhile(is_known, range(old.repeats))])

    def begin_round(self, evidence: Evidence) -> None:
        self.sides = in_round(self.sides, evidence)
        self.jobs = self.builder.build(self.sides)

    def stored_rounds(self, halt: Problem, table: Measurements) -> int:
        old, new = (side.model.source for side in self.sides)
        is_incumbents = isinstance(halt, Unavailable) and halt.use == old != new
        return self.known_rounds(table) if is_incumbents and is_retired(halt) else 0

    def check(self, table: Measurements, runner: Runner) -> None:
        if self.application:
            check_may_run(self.inputs, self.builder.sections[0])
        super().check(table, runner)
        for name, function in self.builder.functions.items():
            with closing(function):
                if error := function.load():
                    print(log_safe(f"{name}: {error}", 500), file=self.inputs.log)
                    raise Invalid(
                        f"The check {code(name)} cannot be loaded ({error.partition(':')[0]}).",
                        "The log has the error. Its file stands alone: it may import only the "
                        "standard library and what is installed beside adoptgate.",
                        self.inputs.base.criteria_document.place("model_swap", "checks"),
                    )

    def measure(
        self, table: Measurements, runner: Runner, start_limit: StartLimit | None
    ) -> Problem | None:
        self._forget_lone_timings(table)
        return self._measure(self.order, self.jobs, table, runner, start_limit)

    def measure_new_cases(self, evidence: Evidence, runner: Runner) -> NewCases:
        side, section = replace(self.sides[1], repeats=1), self.builder.sections[0]
        jobs, table = self.builder.of_one_side(side), Measurements(evidence.measurements)
        if halt := self._measure(self.brought, jobs, table, runner):
            raise halt
        stored = items.store(Sample("", self.brought), ())
        results = ArmResults(replace(evidence, items=stored, measurements=table), section, side)
        passed = results.passed(self.builder.panel)[0]
        failed = [item.id for item, result in zip(stored, passed, strict=True) if result != 1]
        return NewCases(digest=self.new_cases, total=len(stored), failed=failed)

    def close(self) -> None:
        for function in self.builder.functions.values():
            function.close()
        if self.application:
            self.application.sandbox.close()

    def _measure(
        self,
        cases: Sequence[Item],
        jobs: Jobs,
        table: Measurements,
        runner: Runner,
        start_limit: StartLimit | None = None,
    ) -> Problem | None:
        if not any(pending_jobs(jobs, case, table) for case in cases):
            return None
        if not self.application:
            return runner.measure(cases, jobs, table, start_limit=start_limit)
        try:
            self.application.prepare(runner, self.sides, self.order, table)
        except Problem as problem:
            return suite.Retired(problem.reason, problem.fix) if is_retired(problem) else problem
        attach = self.application.sandbox.attach
        return runner.measure(cases, jobs, table, start_limit=start_limit, on_start=attach)

    def _forget_lone_timings(self, table: Measurements) -> None:
        """Drops the timing of an answer whose other side is still to be timed, in this run."""
        for repeat in range(self.sides[1].repeats) if self.sides[1].trial else ():
            for item in self.order:
                pair = [table.result(side.answers(repeat), item.id) for side in self.sides]
                for held in filter(None, pair) if None in pair else ():
                    table.replace(replace(held, seconds=None))


@dataclass
class _Jobs:
    """Builds each series' job once, however many sections call for it."""

    inputs: TrialInputs
    sections: list[ModelSwap]
    panel: list[Judge]
    application: Application | None
    recorded: dict[str, dict[str, JobResult]]
    """By arm and case."""
    by_series: dict[Series, Job] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)

    def build(self, sides: tuple[Arm, Arm]) -> list[Job]:
        self.by_series = {}
        for side in sides:
            self.add_asked(side)
        for section in self.sections:
            for side in sides:
                self.add_scoring(section, side)
            self.add_comparing(section, *sides)
        if (answer := self.sections[0].null_answer) is not None:
            null = null_arm(answer)
            self.add(fixed_answer_job(null.answers(0), answer))
            self.add_scoring(self.sections[0], null)
            self.add_comparing(self.sections[0], sides[0], null)
        return [*self.by_series.values()]

    def of_one_side(self, side: Arm) -> list[Job]:
        self.by_series = {}
        self.add_asked(side)
        self.add_scoring(self.sections[0], side)
        return [*self.by_series.values()]

    def add(self, job: Job) -> None:
        self.by_series.setdefault(job.series, job)

    def add_asked(self, side: Arm) -> None:
        for repeat in range(side.repeats):
            if side.name in self.recorded:
                self.add(known_answer_job(side.answers(0), self.recorded[side.name].__getitem__))
            elif self.application:
                self.add(self.application.answering(side, repeat))
            else:
                job = answer_job(side.model, series=side.answers(repeat))
                self.add(replace(job, is_timed=any(map(needs_timing, self.sections))))

    def add_scoring(self, section: ModelSwap, side: Arm) -> None:
        for repeat in range(side.repeats):
            answering = self.by_series[side.answers(repeat)]
            for check in section.checks:
                current, *outdated = check_instruments(check, section, self.inputs.trial)
                self.outdated.update(outdated)
                column = side.scored_by(current, repeat)
                self.add(check_job(check, self._function(check, section), answering, column))
            locate = series_at(*side.scored_by("", repeat)[1:])
            grade = partial(answer_grading_job, answering=answering)
            for job in grading_jobs(self.panel if needs_grades(section) else (), locate, grade):
                self.add(job)

    def add_comparing(self, section: ModelSwap, one: Arm, other: Arm) -> None:
        if (how := needed_comparisons(section)) is None:
            return
        for judge in self.panel:
            instrument = comparison_instrument(judge, how)
            for repeat in pairings(one, other):
                for order in ((one, other), (other, one)):
                    first, second = (self.by_series[side.answers(repeat)] for side in order)
                    column = comparison_series(instrument, *order, repeat)
                    self.add(answer_comparison_job(judge, how, first, second, column))

    def _function(self, check: Check, section: ModelSwap) -> Function | None:
        if not (check.file and check.function):
            return None
        name = f"{check.python}" + (f" at {section.commit[:7]}" if section.commit else "")
        if name not in self.functions:
            files = Committed(self.inputs.repository, section.commit or self.inputs.base_commit)
            if (source := files.read(self.inputs.base.locate(check.file))) is None:
                raise Incomplete(
                    f"An earlier check, {code(name)}, still binds but is not in this clone.",
                    "Fetch the history with `git fetch --unshallow`, and run again.",
                )
            self.functions[name] = Function(source, check.function, self.inputs.log)
        return self.functions[name]


def plan_model_swap(inputs: TrialInputs) -> Workload:
    base, trial = inputs.base, inputs.trial
    sections = [*_model_swaps(base.criteria.model_swap, *inputs.earlier_sections)]
    section = sections[0]
    check_candidate(inputs, sections)
    if section.suite:
        return suite.plan_suite(inputs, sections)

    sample = base.sample("model_swap")
    is_timed = any(map(needs_timing, sections))
    sides = arms_of(trial, section, timed=is_timed)
    if section.command:
        check_settings_are_read(inputs, section)
    application = Application(inputs, section, is_timed=is_timed) if section.command else None
    panel = eligible_judges(base.criteria, trial.incumbent, trial.candidate)
    readings = {
        side.name: recorded_answers(side.model, files, sample)
        for side, files in zip(sides, (base, inputs.head), strict=True)
        if side.model.recorded
    }
    recorded = [reading for side in readings.values() for reading in side.values()]
    builder = _Jobs(inputs, sections, panel, application, readings)
    brought = _new_cases(inputs)
    return CaseWorkload(
        inputs=inputs,
        sides=sides,
        builder=builder,
        has_rounds=section.repeats is None and len(readings) < len(sides),
        brought=brought,
        new_cases=Sample("", brought).digest if brought else "",
        replies={(r.measurement.series, r.measurement.id): r.reply for r in recorded if r.reply},
        order=items.seeded_order(sample.digest, sample.items),
        items=items.store(
            sample, ["concept", *(r.each for s in sections for r in s.rules if r.each)]
        ),
        jobs=builder.build(sides),
        recorded=Measurements(reading.measurement for reading in recorded),
        deciding_judges=panel if any(map(_judged_rules, sections)) else (),
        judged_rules=_judged_rules(section),
        scorers={
            **{one.name: one.identity for one in graders_of(panel) if needs_grades(section)},
            **{
                f"check {one.name}": check_instruments(one, section, trial)[0]
                for one in section.checks
            },
        },
    )


def _new_cases(inputs: TrialInputs) -> list[Item]:
    if inputs.head.lock.data == inputs.base.lock.data:
        return []
    known = set(inputs.base.sample("model_swap").ids)
    return [item for item in inputs.head.sample("model_swap").items if item.id not in known]


def _model_swaps(*sections: SwapSection | None) -> Iterator[ModelSwap]:
    return (section for section in sections if isinstance(section, ModelSwap))


def _judged_rules(section: ModelSwap) -> dict[int, Rule]:
    return {
        index: rule
        for index, rule in enumerate(section.rules)
        if not rule.advisory and rests_on_judges(rule, section)
    }


MODEL_SWAP = SwapKind(
    validate=validate_model_swap,
    scorer=scoring_hash,
    work=plan_model_swap,
    frames=model_frames,
    control=run_controls,
    noise_explains=noise_explains,
    is_steady=is_steady,
    is_on_every_item=is_on_every_item,
)
