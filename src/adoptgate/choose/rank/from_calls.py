"""A scoresheet from calls: the lineup's judges grade stored answers, or those of given models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adoptgate.calibration import citing
from adoptgate.choose.paying import Errand
from adoptgate.choose.rank import contenders
from adoptgate.choose.rank.scoresheet import Choices, Layout, Scoresheet, lay_out, stored_answers
from adoptgate.decide.frame import values
from adoptgate.errors import Invalid, Problem
from adoptgate.gate import licensing
from adoptgate.git.files import Committed, WorkTree
from adoptgate.host import Host
from adoptgate.judging import prompts
from adoptgate.measure import jobs
from adoptgate.measure.jobs import Call
from adoptgate.measurements import Measurement, Measurements, Series
from adoptgate.panels import ranking
from adoptgate.snapshot import vendors
from adoptgate.snapshot.identities import resolve
from adoptgate.snapshot.resolved import Judge, Lineup, Model
from adoptgate.snapshot.snapshot import Snapshot
from adoptgate.spec.samples import Sample
from adoptgate.swaps.judges import panel_rules, review
from adoptgate.swaps.models import answers
from adoptgate.swaps.models.judges import grading
from adoptgate.text import code, codes, count
from adoptgate.trial import items
from adoptgate.trial.licence import Held

_ANOTHER_VENDOR = "Add a judge from another vendor, or pass `--keep-own-vendor`."


def scoresheet(
    host: Host, gate: str, sample: Sample, named: Sequence[str], choices: Choices, *, sync: bool
) -> Scoresheet:
    """The gate's files are read from the work tree, and need no lock: nothing is decided."""
    root = host.repository.root
    snapshot = Snapshot(WorkTree(root), gate, frozen=False)
    lineup = resolve(snapshot)
    judges = _judges(snapshot, lineup, sample, has_answers=not named)
    models = contenders.resolve_all(snapshot, lineup, named, root)
    given = [(name, item) for name in models for item in sample.items] or stored_answers(sample)
    members = {**{judge.name: judge for judge in judges}, **models}
    makers = {name: vendors.of(member) for name, member in members.items()}
    layout = lay_out(sample, given, [judge.name for judge in judges], makers, choices)
    _check_can_be_ranked(layout)

    subject = [sample.digest, sorted(member.identity for member in members.values())]
    errand = Errand(host, gate, snapshot.criteria, "rank", subject, sync=sync)
    with errand.recorded(f"Ranked {count(len(layout.systems.names), 'system')}"):
        if models:
            sheet = _of_models(errand, layout, sample, judges, models)
        else:
            recorded = Measurements(review.recorded_scores(judges, snapshot, sample))
            sheet = _of_stored_answers(errand, layout, sample, judges, recorded)
    notes = [*sheet.notes, errand.bill]
    if names := [judge.name for judge in judges if judge.recorded]:
        notes.append(f"The scores of {codes(names)} were recorded elsewhere.")
    licence = _licence(host, gate, judges)
    if licence:
        notes += [*citing.summary([licence]), "That is for their plain mean, not these weights."]
    return replace(sheet, notes=notes, spend=errand.lab.spend, licensed=licence is not None)


def _licence(host: Host, gate: str, judges: Sequence[Judge]) -> Held | None:
    """A live one, under the committed criteria. None vouches for scores from elsewhere."""
    head = host.repository.find("HEAD")
    if head is None or any(judge.recorded for judge in judges):
        return None
    try:
        held = licensing.held(host, Snapshot(Committed(host.repository, head), gate), head, judges)
    except Problem:  # no gate is committed yet, or it cannot be read
        return None
    return held if held.decisions else None


def _judges(gate: Snapshot, lineup: Lineup, sample: Sample, *, has_answers: bool) -> list[Judge]:
    place = gate.lineup_document.place("judges", "panel")
    if lineup.panel is None:
        raise Invalid("The lineup has no judges.", "Add `judges`, or pass `--scores`.", place)
    if pair := panel_rules.twins(lineup.panel):
        raise Invalid(f"{pair} are one judge, who would agree with itself.", "Remove one.", place)
    for judge in lineup.panel.judges:
        prompts.check_has_scores(judge.rubric, place)
        if judge.callee:
            prompts.check_sample(judge.rubric, sample, has_answers=has_answers)
        elif not has_answers:
            raise Invalid(
                f"{code(judge.name)} is recorded, so it cannot score new answers.",
                "Give it a `use`, or rank stored answers.",
                place,
            )
    return lineup.panel.judges


def _check_can_be_ranked(layout: Layout) -> None:
    for name, sit_out in zip(layout.systems.names, layout.sits_out.T, strict=True):
        if sit_out.all():
            raise Invalid(f"Every judge shares a vendor with {code(name)}.", _ANOTHER_VENDOR)
    if not ranking.are_linked(~layout.sits_out):
        raise Invalid(
            "The judges would score no system in common, so a harsh judge could not be told from "
            "a weak system.",
            _ANOTHER_VENDOR,
        )


def _of_stored_answers(
    errand: Errand, layout: Layout, sample: Sample, judges: Sequence[Judge], table: Measurements
) -> Scoresheet:
    calls = [
        jobs.grading(judge, only={layout.ids[answer] for answer in np.flatnonzero(allowed)})
        for judge, allowed in zip(judges, layout.allowed, strict=True)
        if judge.callee
    ]
    errand.measure(sample.items, calls, table)
    stored = items.store(sample, ())
    return Scoresheet(
        layout=layout,
        sample=sample,
        scores=np.array(
            [values(table.column(Series(j.identity)), stored, "score") for j in judges]
        ),
        lengths=np.array([item.length for item in stored], dtype=np.float64),
        measurements=table,
    )


def _of_models(
    errand: Errand,
    layout: Layout,
    sample: Sample,
    judges: Sequence[Judge],
    models: dict[str, Model],
) -> Scoresheet:
    """Answers come first, so that no judge is paid to grade one that was cut off or refused."""
    answers.check_inputs(sample)
    table, stored = Measurements(), items.store(sample, ())
    answering = {name: answers.answering(model) for name, model in models.items()}
    seats = [
        (judge, answering[name])
        for judge, sits_out in zip(judges, layout.sits_out, strict=True)
        for name, barred in zip(layout.systems.names, sits_out, strict=True)
        if not barred
    ]
    errand.lab.check(sample.items, [grading(*seat) for seat in seats], table)
    errand.measure(sample.items, [*answering.values()], table)

    def finished(job: Call) -> set[str]:
        return {m.id for m in table.column(job.series).values() if not (m.failure or m.label)}

    def length(answer: Measurement | None) -> int | None:
        reply = answer and errand.lab.reply(answer)
        return len(reply.text) if reply else None

    calls = [replace(grading(judge, job), only=finished(job)) for judge, job in seats]
    errand.measure(sample.items, calls, table)
    given = [table.result(job.series, item.id) for job in answering.values() for item in stored]
    columns = [[Series(j.identity, model.identity) for model in models.values()] for j in judges]
    return Scoresheet(
        layout=layout,
        sample=sample,
        scores=np.array(
            [np.hstack([values(table.column(s), stored, "score") for s in row]) for row in columns]
        ),
        lengths=np.array([*map(length, given)], dtype=np.float64),
        measurements=table,
        forfeits=[index for index, answer in enumerate(given) if answer and answer.label],
    )
