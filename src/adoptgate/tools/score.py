"""`score`: grades a batch of new answers with the judges in service."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from threading import Event

import numpy as np

from adoptgate import digests
from adoptgate.config.criteria import Criteria, line_in
from adoptgate.config.datasets import Ratings, Sample, read_scores
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide.frame import Slicing, passes
from adoptgate.errors import Invalid, Place, Problem
from adoptgate.host import Host
from adoptgate.kinds.grading import Grades, grading_jobs, series_at
from adoptgate.ledger.branch import Ledger
from adoptgate.pipeline.grade import grade
from adoptgate.pipeline.session import Checkpoint, Session
from adoptgate.policy.licences import licence_status
from adoptgate.policy.lineage import EarlierLabel, Lineage
from adoptgate.policy.reading import read_state
from adoptgate.report.folder import MARKDOWN
from adoptgate.scoring import prompts
from adoptgate.stats.bootstrap import Codes, Floats, defined
from adoptgate.text import code, codes, count
from adoptgate.trees import Committed
from adoptgate.trial.items import seeded_order
from adoptgate.trial.licences import LicenceStatus
from adoptgate.trial.lineups import Judge, Panel, by_dimension, graders_of, resolve
from adoptgate.trial.measurements import Measurements, recorded_measurements
from adoptgate.trial.record import Spend

IN_A_BATCH = series_at("batch")
"""A series of its own, so that no trial has to read past the batches in its journal."""

Row = dict[str, str | float | bool | None]


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Graded answers, without their text."""

    gate: str
    commit: str
    criteria: Criteria
    panel: Panel
    licence: LicenceStatus
    earlier: Sequence[EarlierLabel]
    digest: str
    written_ids: Sequence[str]
    tasks: Codes
    grades: Grades
    spend: Spend
    halt: Problem | None
    warnings: Sequence[str]

    @property
    def dimensions(self) -> dict[str, list[Judge]]:
        return by_dimension(self.panel.judges)

    def scores(self, dimension: str) -> Floats:
        """NaN where a judge gave no score."""
        return self.grades.mean(self.dimensions[dimension])

    def pass_line(self, dimension: str) -> float | None:
        sections = (self.criteria.judge_swap, self.criteria.model_swap, self.criteria.calibration)
        lines = (line_in(section.pass_line, dimension) for section in sections if section)
        return next((line for line in lines if line is not None), None)

    def status(self, dimension: str) -> LicenceStatus:
        return self.licence.dimensions.get(dimension, self.licence)

    def licence_id(self, dimension: str) -> str | None:
        status = self.status(dimension)
        return status.licence.setup.id if status.licence and status.decisions else None

    def rows(self) -> Iterator[Row]:
        """In the order of the answers, with one row for each dimension."""
        for rows in zip(*map(self._rows_in, self.dimensions), strict=True):
            yield from rows

    def _rows_in(self, dimension: str) -> Iterator[Row]:
        scores, licence = self.scores(dimension), self.licence_id(dimension)
        passed = passes(scores, self.pass_line(dimension))
        for name, score, is_passed in zip(self.written_ids, scores.round(9), passed, strict=True):
            yield {
                "id": name,
                **({"dimension": dimension} if dimension else {}),
                "score": defined(score),
                "passed": None if np.isnan(is_passed) else bool(is_passed),
                "label": self.panel.label,
                "licence": licence,
            }


def score(
    host: Host,
    gate: str,
    commit: str,
    read: Callable[[Mapping[str, str]], Sample],
    *,
    columns: Mapping[str, str],
    recorded: Ratings | None = None,
    sync: bool = False,
    stop: Event | None = None,
) -> Batch:
    """`read` is given the names of the columns. `recorded` stands in for the lineup's files."""
    config = Snapshot(Committed(host.repository, commit), gate)
    if (panel := resolve(config).panel) is None:
        place = config.lineup_document.place()
        raise Invalid("The lineup has no judges.", "Add `judges`, and merge that.", place)
    ledger = Ledger(host.repository, sync=sync)
    state, warnings = read_state(host, ledger, config, commit), []
    lineage = Lineage(state)
    if not state.history.whole:
        warnings.append(
            "This clone is shallow, so earlier labels may be missing, and these judges' adoption "
            "was not checked. `--push` fetches the history."
        )
    elif not lineage.is_admitted:
        raise Invalid(
            f"No adoption of the judges {code(panel.label)} is on record, so they are not in "
            "service.",
            "Name the commit that is in service with `--head`, or fetch the ledger with `--push`. "
            "`adoptgate release` says how to get these judges admitted.",
        )
    licence = licence_status(state, config, panel.judges, host.now())
    earlier = lineage.earlier_labels(ledger)

    sample = _read(read, columns, config.criteria)
    table = Measurements(*_recorded(panel, config, sample, recorded))
    for grader in graders_of(panel.judges):
        prompts.check_has_scores(grader.rubric, config.lineup_document.place("judges", "rubric"))
        if grader.llm:
            prompts.check_sample(grader.rubric, sample)
    account = digests.short([gate, "score", sample.digest, panel.identity])
    grading = grade(
        partial(Session, host, ledger, gate, config.criteria, account),
        _checkpoint(f"Scored {count(len(sample), 'answer')} with {code(panel.label)}"),
        seeded_order(sample.digest, sample.items),  # so that a halted run has a random part
        grading_jobs(panel.judges, IN_A_BATCH),
        table,
        stop,
    )
    tasks = [item.text("task").strip() or f"\0{item.id}" for item in sample.items]
    return Batch(
        gate=gate,
        commit=commit,
        criteria=config.criteria,
        panel=panel,
        licence=licence,
        earlier=earlier,
        digest=sample.digest,
        written_ids=[item.written_id for item in sample.items],
        tasks=Slicing.of(tasks).codes,
        grades=Grades(table, sample.ids, IN_A_BATCH),
        spend=grading.runner.account.spend,
        halt=grading.halt,
        warnings=[*warnings, *grading.warnings],
    )


def _checkpoint(what: str) -> Checkpoint:
    page = b"# Scored a batch\n\nThe ledger keeps only what it cost.\n"
    return {"kind": "score", "change": what}, {MARKDOWN: page}


def _read(
    read: Callable[[Mapping[str, str]], Sample], columns: Mapping[str, str], criteria: Criteria
) -> Sample:
    """A batch may name its columns as the gate's own answers do."""
    files = criteria.data_files
    usual = files.get("judge_swap.sample") or files.get("calibration.sample")
    if usual and usual.columns and not columns:
        with suppress(Invalid):
            return read(usual.columns)
    return read(columns)


def _recorded(
    panel: Panel, config: Snapshot, sample: Sample, given: Ratings | None
) -> Iterator[Measurements]:
    graders = graders_of(panel.judges)
    if given and not any(grader.recorded for grader in graders):
        raise Invalid("No judge in service is `recorded`.", "Leave out `--scores`.")
    first = {judge.grader.identity for judge in panel.judges}
    for grader in graders:
        if not grader.recorded:
            continue
        scores = given or config.recorded(grader.recorded, read_scores)
        if grader.identity in first and scores.of(grader.name).keys().isdisjoint(sample.ids):
            raise Invalid(
                f"{code(grader.name)} is recorded, and has no score for {codes(sample.ids, 3)}.",
                "Give its scores for these answers with `--scores`.",
                Place(scores.path),
            )
        if not given:
            _check_same_text(config, sample, scores)
        yield recorded_measurements(
            scores, grader.name, grader.rubric, sample.ids, IN_A_BATCH(grader)
        )


def _check_same_text(config: Snapshot, batch: Sample, scores: Ratings) -> None:
    """The score of one of the gate's own answers must not pass for that of a new one."""
    answers = {item.id: item.text("output") for item in batch.items}
    for key in ("judge_swap.sample", "judge_swap.dev_sample", "calibration.sample"):
        own = config.data(key) if key in config.criteria.data_files else None
        for item in own.items if isinstance(own, Sample) else ():
            if (old := item.text("output")) and (answers.get(item.id) or old) != old:
                raise Invalid(
                    f"The recorded score of {code(item.id)} is for another answer with that id.",
                    "Give the scores of these answers with `--scores`.",
                    Place(scores.path),
                )
