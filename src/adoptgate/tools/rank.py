"""`rank`: gets the scores, from a file or by calling the lineup's judges."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from adoptgate import digests
from adoptgate.config.datasets import Ratings, Sample
from adoptgate.config.lineup import Graded
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide.frame import Slicing, values
from adoptgate.errors import Invalid, Place, Problem
from adoptgate.git import Repository
from adoptgate.host import Host
from adoptgate.kinds.base import Workload
from adoptgate.kinds.grading import Grades, grading_jobs, series_at
from adoptgate.kinds.judge_validation import duplicate_judges, recorded_scores
from adoptgate.kinds.model_answers import answer_grading_job, answer_job, check_inputs, transcript
from adoptgate.ledger.branch import Ledger
from adoptgate.pipeline.changes import RunResult
from adoptgate.pipeline.run import PreparedRun, run
from adoptgate.pipeline.session import Session
from adoptgate.policy.licences import licence_status
from adoptgate.policy.reading import read_state
from adoptgate.report.agreement import licence_summary
from adoptgate.report.listings import ELSEWHERE
from adoptgate.report.model import TONES, Report, spend_sentence
from adoptgate.runner import jobs
from adoptgate.runner.engine import StartLimit
from adoptgate.runner.jobs import Call
from adoptgate.runner.runner import Runner
from adoptgate.scoring import prompts
from adoptgate.scoring.normalization import without_thinking
from adoptgate.text import code, codes, log_safe, suggest
from adoptgate.tools.files import named_llm, naming_the_file, with_lineup
from adoptgate.tools.rank_report import rank_report
from adoptgate.tools.rank_scores import (
    Choices,
    Layout,
    Scoresheet,
    are_linked,
    lay_out,
    stored_answers,
)
from adoptgate.trees import Committed, WorkTree
from adoptgate.trial import items
from adoptgate.trial.licences import LicenceStatus
from adoptgate.trial.lineups import (
    Judge,
    Lineup,
    Model,
    Panel,
    by_dimension,
    graders_of,
    judge_vendors,
    resolve,
    vendor_of,
)
from adoptgate.trial.measurements import Measurements, Series, recorded_measurements
from adoptgate.trial.record import Evidence, Record, Trial
from adoptgate.trial.verdict import Verdict


def resolve_all(
    gate: Snapshot, lineup: Lineup, named: Sequence[str], repository: Repository
) -> dict[str, Model]:
    """By name. Each is a lineup file, or an `ENDPOINT/MODEL`."""
    models: dict[str, Model] = {}
    for name in named:
        is_file = name.lower().endswith((".yaml", ".yml"))
        model = _in_file(gate, Path(name), repository) if is_file else _by_use(gate, lineup, name)
        if same := [other for other in models if models[other].identity == model.identity]:
            raise Invalid(
                f"{code(name)} is the same model as {code(same[0])}.", "Keep one of them."
            )
        models[name] = model
    return models


def _in_file(gate: Snapshot, path: Path, repository: Repository) -> Model:
    with naming_the_file(path, gate):
        model = resolve(with_lineup(gate, path, repository), gate).model
        if not (model and model.llm):
            raise Invalid("This lineup has no model to call.", "Give it a `model` with a `use`.")
    return model


def _by_use(gate: Snapshot, lineup: Lineup, use: str) -> Model:
    """It gets the system prompt, tools and output limit of the model in service, but no params."""
    serving = lineup.model or Model(identity="")
    if serving.llm and serving.llm.use == use:
        return serving
    limit = serving.llm.max_output_tokens if serving.llm else None
    llm = named_llm(use, gate.criteria).model_copy(update={"max_output_tokens": limit})
    return Model(
        identity=digests.short([llm.digest, serving.identity]),
        llm=llm,
        system_prompt=serving.system_prompt,
        tools=serving.tools,
    )


def recorded_scoresheet(
    sample: Sample, ratings: Ratings, scale: tuple[float, float], choices: Choices
) -> Scoresheet:
    if not (scale[0] < scale[1] and math.isfinite(scale[1] - scale[0])):
        raise Invalid("The scale must rise.", "Give its worst score first, like `--scale 1 5`.")
    answers, rubric = stored_answers(sample), Graded(kind="graded", scale=scale)
    ids = sample.ids
    judges = sorted(
        name for name, rows in ratings.by_rater.items() if any(rows.field("value", ids))
    )
    if not judges:
        raise Invalid(
            "No score is for an id in the sample.",
            f"Use the sample's ids, such as {code(ids[0])}.",
            Place(ratings.path),
        )
    layout, stored = lay_out(sample, answers, judges, {}, choices), items.store(sample, ())
    table = Measurements(
        *(recorded_measurements(ratings, name, rubric, ids, Series(name)) for name in judges)
    )
    silent = sorted(ratings.by_rater.keys() - {*judges})
    return Scoresheet(
        layout=layout,
        sample=sample,
        scores=np.array([values(table.column(Series(name)), stored, "score") for name in judges]),
        lengths=np.array([item.length for item in stored], dtype=np.float64),
        measurements=table,
        notes=["The scores were recorded elsewhere."],
        warnings=[f"Left out, for scoring no item of the sample: {codes(silent)}."] * bool(silent),
    )


_ANOTHER_VENDOR = "Add a judge from another vendor, or pass `--keep-own-vendor`."


@dataclass(kw_only=True)
class RankWorkload(Workload):
    """Models answer first, so that no judge is paid to grade an answer that did not finish."""

    grading: Sequence[tuple[Judge, Call]] = ()
    """Each judge, with each model's job whose answers it may grade."""

    def check(self, table: Measurements, runner: Runner) -> None:
        runner.check(self.order, [*self.jobs, *self._calls(lambda job: None)], table)

    def _calls(self, only: Callable[[Call], set[str] | None]) -> list[Call]:
        return jobs.merged(
            call
            for judge, job in self.grading
            for call in grading_jobs(
                [judge],
                series_at(job.series.instrument),
                partial(answer_grading_job, answering=job),
                only(job),
            )
        )

    def measure(
        self, table: Measurements, runner: Runner, start_limit: StartLimit | None
    ) -> Problem | None:
        def finished(job: Call) -> set[str]:
            return {m.id for m in table.column(job.series).values() if not (m.failure or m.label)}

        if halt := super().measure(table, runner, start_limit):
            return halt
        return runner.measure(self.order, self._calls(finished), table)


def rank(
    host: Host, gate: str, sample: Sample, named: Sequence[str], choices: Choices, *, sync: bool
) -> RunResult[Report]:
    """The gate's files are read from the work tree, and need no lock: nothing is decided."""
    repository = host.repository
    config = Snapshot(WorkTree(repository.root), gate, frozen=False)
    lineup = resolve(config)
    judges = _judges(config, lineup, sample, choices.dimension, has_answers=not named)
    models = resolve_all(config, lineup, named, repository)
    given = [(name, item) for name in models for item in sample.items] or stored_answers(sample)
    members = {**{judge.name: judge for judge in judges}, **models}
    makers = {name: vendor_of(member) for name, member in members.items()}
    layout = lay_out(sample, given, [judge.name for judge in judges], makers, choices)
    for judge, sits_out in zip(judges, layout.sits_out, strict=True):
        if judge.escalate and not choices.keep_own_vendor:
            others = judge_vendors(judge.escalate.to)
            sits_out |= [layout.vendors[name] in others for name in layout.systems.names]
    _check_can_be_ranked(layout)
    layout = _with_public_names(layout, sample, host, has_systems=not models)
    arms = {name: Lineup(panel=lineup.panel, model=model) for name, model in models.items()}
    identities = sorted(member.identity for member in members.values())
    trial = Trial(
        id=digests.short([gate, "rank", [sample.digest, identities]]),
        gate=gate,
        kind="rank",
        sample=sample.digest,
        arms=arms or {"stored answers": Lineup(panel=lineup.panel)},
        scorers={grader.name: grader.identity for grader in graders_of(judges)},
    )
    work, ledger = _work(layout, sample, judges, models), Ledger(host.repository, sync=sync)

    def report(evidence: Evidence, verdict: Verdict, _: Workload | None, runner: Runner) -> Report:
        if halt := evidence.run.halt:
            worded = {"reason": halt.reason, "reason_code": halt.code, "fix": halt.fix}
            return Report(headline="Incomplete: no ranking yet", tone=TONES[halt.outcome], **worded)
        sheet, answers = _scoresheet(evidence, layout, sample, judges, models, runner)
        notes = [spend_sentence(sheet.spend, config.criteria.budget_usd)]
        if names := [grader.name for grader in graders_of(judges) if grader.recorded]:
            notes.append(f"The scores of {codes(names)} were recorded elsewhere.")
        if licence := _licence(host, gate, judges):
            notes += [
                *licence_summary([licence]),
                "That is for their plain mean, not these weights.",
            ]
        return rank_report(replace(sheet, notes=notes, licensed=licence is not None), answers)

    def prepare() -> PreparedRun:
        session = Session(host, ledger, gate, config.criteria, trial.id)
        record = Record(trial=trial, run=session.begin(config, "", ""))
        recorded = recorded_scores(judges, config, sample)
        evidence = Evidence.of(config, record, measurements=recorded)
        return PreparedRun(evidence=evidence, session=session, work=work, report=report)

    return run(prepare)


def _with_public_names(layout: Layout, sample: Sample, host: Host, *, has_systems: bool) -> Layout:
    """The report goes to the ledger, so free text is hashed. The log says which hash is which."""
    systems = items.slice_names(sample, "system") if has_systems else {}
    domains = items.slice_names(sample, layout.domain_column) if layout.domains else {}
    for written, public in (*systems.items(), *domains.items()):
        if public != written:
            print(log_safe(f"The report has {public} for {written}", 200), file=host.log)

    def renamed(slicing: Slicing, names: Mapping[str, str]) -> Slicing:
        return slicing._replace(names=[names.get(name, name) for name in slicing.names])

    return replace(
        layout,
        systems=renamed(layout.systems, systems),
        domains=layout.domains and renamed(layout.domains, domains),
        vendors={systems.get(name, name): vendor for name, vendor in layout.vendors.items()},
    )


def _work(
    layout: Layout, sample: Sample, judges: Sequence[Judge], models: Mapping[str, Model]
) -> Workload:
    stored, order = items.store(sample, ()), items.seeded_order(sample.digest, sample.items)
    if not models:
        calls = jobs.merged(
            call
            for judge, allowed in zip(judges, layout.allowed, strict=True)
            for call in grading_jobs([judge], only={layout.ids[n] for n in np.flatnonzero(allowed)})
        )
        return Workload(order=order, items=stored, jobs=calls)
    check_inputs(sample)
    answering = {name: answer_job(model) for name, model in models.items()}
    pairs = [
        (judge, answering[name])
        for judge, sits_out in zip(judges, layout.sits_out, strict=True)
        for name, is_barred in zip(layout.systems.names, sits_out, strict=True)
        if not is_barred
    ]
    return RankWorkload(order=order, items=stored, jobs=[*answering.values()], grading=pairs)


def _scoresheet(
    evidence: Evidence,
    layout: Layout,
    sample: Sample,
    judges: Sequence[Judge],
    models: Mapping[str, Model],
    runner: Runner,
) -> tuple[Scoresheet, list[str]]:
    """With the text of each called model's answer."""
    table, stored = evidence.measurements, evidence.items
    subjects = [model.identity for model in models.values()]
    given = [table.result(Series(subject), item.id) for subject in subjects for item in stored]
    replies = [answer and runner.reply(answer) for answer in given]
    lengths = [reply and len(without_thinking(reply.text)) for reply in replies]
    grades = [Grades(table, [item.id for item in stored], series_at(s)) for s in subjects or [""]]
    scores = [[each.scores(judge) for each in grades] for judge in judges]
    sheet = Scoresheet(
        layout=layout,
        sample=sample,
        scores=np.array([*map(np.hstack, scores)]),
        lengths=np.array(lengths or [item.length for item in stored], dtype=np.float64),
        measurements=table,
        forfeits=[index for index, answer in enumerate(given) if answer and answer.label],
        spend=evidence.run.spend,
    )
    return sheet, [transcript(reply) if reply else ELSEWHERE for reply in replies]


def _licence(host: Host, gate: str, judges: Sequence[Judge]) -> LicenceStatus | None:
    """The judges' current licence under the committed criteria. Recorded judges have none."""
    head = host.repository.find("HEAD")
    if head is None or any(grader.recorded for grader in graders_of(judges)):
        return None
    try:
        config = Snapshot(Committed(host.repository, head), gate)
        state = read_state(host, Ledger(host.repository), config, head)
        held = licence_status(state, config, judges, host.now())
    except Problem:  # no gate is committed yet, or it cannot be read
        return None
    return held if held.decisions else None


def _judges(
    gate: Snapshot, lineup: Lineup, sample: Sample, dimension: str | None, *, has_answers: bool
) -> list[Judge]:
    place = gate.lineup_document.place("judges", "panel")
    if lineup.panel is None:
        raise Invalid("The lineup has no judges.", "Add `judges`, or pass `--scores`.", place)
    groups = by_dimension(lineup.panel.judges)
    if dimension is None and len(groups) > 1:
        cause = f"The judges grade {codes(groups)}, which are never averaged together."
        raise Invalid(cause, "Choose one with `--dimension`.", place)
    if dimension is not None and dimension not in groups:
        fix = suggest(dimension, groups) if "" not in groups else "Leave out `--dimension`."
        raise Invalid(f"The judges have no dimension {code(dimension)}.", fix, place)
    judges = lineup.panel.judges if dimension is None else groups[dimension]
    if pair := duplicate_judges(Panel(label=lineup.panel.label, judges=judges)):
        raise Invalid(f"{pair} are one judge, who would agree with itself.", "Remove one.", place)
    for judge in graders_of(judges):
        prompts.check_has_scores(judge.rubric, place)
        if judge.llm:
            prompts.check_sample(judge.rubric, sample, has_answers=has_answers)
        elif not has_answers:
            raise Invalid(
                f"{code(judge.name)} is recorded, so it cannot score new answers.",
                "Give it a `use`, or rank stored answers.",
                place,
            )
    return judges


def _check_can_be_ranked(layout: Layout) -> None:
    for name, sit_out in zip(layout.systems.names, layout.sits_out.T, strict=True):
        if sit_out.all():
            raise Invalid(f"Every judge shares a vendor with {code(name)}.", _ANOTHER_VENDOR)
    if not are_linked(~layout.sits_out):
        raise Invalid(
            "The judges would score no system in common, so a harsh judge could not be told from "
            "a weak system.",
            _ANOTHER_VENDOR,
        )
