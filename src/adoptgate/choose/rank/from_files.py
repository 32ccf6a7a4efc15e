"""A scoresheet from recorded scores. It needs no gate, no repository and no key."""

import math

import numpy as np

from adoptgate.choose.rank.scoresheet import Choices, Scoresheet, lay_out, stored_answers
from adoptgate.decide.frame import values
from adoptgate.errors import Invalid, Place
from adoptgate.measurements import Measurements, Series
from adoptgate.snapshot import recorded
from adoptgate.spec.ratings import Ratings
from adoptgate.spec.rubrics import Graded
from adoptgate.spec.samples import Sample
from adoptgate.text import code, codes
from adoptgate.trial import items


def scoresheet(
    sample: Sample, ratings: Ratings, scale: tuple[float, float], choices: Choices
) -> Scoresheet:
    if not (scale[0] < scale[1] and math.isfinite(scale[1] - scale[0])):
        raise Invalid("The scale must rise.", "Give its worst score first, like `--scale 1 5`.")
    answers, rubric = stored_answers(sample), Graded(kind="graded", scale=scale)
    ids = sample.ids
    judges = sorted(
        name
        for name, rows in ratings.by_rater.items()
        if any(rows[item].value for item in ids if item in rows)
    )
    if not judges:
        raise Invalid(
            "No score is for an id in the sample.",
            f"Use the sample's ids, such as {code(ids[0])}.",
            Place(ratings.path),
        )
    layout, stored = lay_out(sample, answers, judges, {}, choices), items.store(sample, ())
    table = Measurements(
        measurement
        for name in judges
        for measurement in recorded.measurements(ratings, name, rubric, ids, name)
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
