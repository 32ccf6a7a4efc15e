"""The labelled set: people's labels checked against the rubric, and how far the people agree."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from itertools import combinations

import numpy as np

from adoptgate import digests
from adoptgate.config.cells import canonical, id_digest, quoted_cell
from adoptgate.config.criteria import KINDS, Criteria
from adoptgate.config.datasets import Rating, Sample
from adoptgate.config.lineup import Graded, Labelled, Rubric
from adoptgate.config.snapshot import Snapshot
from adoptgate.decide.frame import passes
from adoptgate.errors import Invalid, Place
from adoptgate.kinds import sheet
from adoptgate.stats import agreement
from adoptgate.stats.agreement import Agreement
from adoptgate.stats.bootstrap import Floats, Mask, defined
from adoptgate.text import code, codes, count
from adoptgate.trial import items
from adoptgate.trial.items import LabelledItem
from adoptgate.trial.licences import AgreementFigures, LabelScheme

ONE_TUNING_ITEM_IN = 3
MOST_NOMINAL_LABELS = 101
_PASS_AND_FAIL = ["fail", "pass"]
_VERDICTS = {"pass": 1, "yes": 1, "true": 1, "fail": 0, "no": 0, "false": 0}


@dataclass(frozen=True)
class LabelledSet:
    sample: Sample
    scheme: LabelScheme
    items: list[LabelledItem]
    """The items that have a label. The others are not graded."""
    warnings: list[str]
    digest: str


def read_labelled_set(gate: Snapshot, rubric: Rubric) -> LabelledSet:
    sample, ratings = gate.sample("calibration"), gate.labels()
    written, strangers = sheet.by_item(sample, ratings)
    if not written:
        raise Invalid(
            "No label belongs to an item of the calibration sample.",
            f"Fill in `label`, beside the sample's ids, such as {code(sample.items[0].id)}.",
            Place(ratings.path),
        )
    scheme, values = _interpret(gate, rubric, written, ratings.path)
    del written  # a row for each label, which would otherwise be held beside the items
    labelled = _stored(sample, slice_columns(gate.criteria), values)
    digest = digests.of([{item.digest: values[item.id] for item in labelled}, scheme.model_dump()])
    warnings = []
    if strangers:
        ids = f"{count(len(strangers), 'id')} that the calibration sample lacks"
        warnings.append(f"The labels of {ids} are ignored: {codes(strangers, 3)}.")
    return LabelledSet(sample, scheme, labelled, warnings, digest)


def _stored(
    sample: Sample, columns: list[str], values: dict[str, dict[str, float]]
) -> list[LabelledItem]:
    names = sorted({name for labels in values.values() for name in labels})
    width = len(str(len(names)))  # so that the numbers sort as the names do
    numbered = {name: f"annotator {n:0{width}}" for n, name in enumerate(names, 1)}
    interned: Callable[..., dict[str, float]] = cache(dict)  # for items with equal labels
    labelled = []
    for row, stored in zip(sample.items, items.store(sample, columns), strict=True):
        if row.id in values:
            task = row.text("task").strip()
            item = LabelledItem(
                **{field.name: getattr(stored, field.name) for field in fields(stored)},
                labels=interned(tuple((numbered[n], label) for n, label in values[row.id].items())),
                task_digest=digests.short(task) if task else None,
            )
            item.tuning = int(tuning_key(item)[:8], 16) % ONE_TUNING_ITEM_IN == 0
            labelled.append(item)
    return labelled


def tuning_key(item: LabelledItem) -> str:
    """The key that assigns an item to the tuning part. It does not depend on other rows."""
    written = item.slices.get("task") or item.text  # early releases stored the task as written
    return item.task_digest or (digests.short(written) if written else id_digest(item.id))


def slice_columns(criteria: Criteria) -> list[str]:
    sections = filter(None, [*map(criteria.section, KINDS), criteria.calibration])
    return sorted({rule.each for section in sections for rule in section.rules if rule.each})


def lacking_slices(gate: Snapshot, labelled: LabelledSet) -> Iterator[str]:
    """The registered slices of the gated samples that nobody labelled an item of."""
    ids = {item.id for item in labelled.items}
    rows = [row for row in labelled.sample.items if row.id in ids]
    for kind in KINDS:
        section = gate.criteria.section(kind)
        if section and f"{kind}.sample" in gate.criteria.data_files:
            for column in sorted({rule.each for rule in section.rules if rule.each}):
                gated = items.slice_names(gate.sample(kind), column)
                has_column = column in labelled.sample.columns
                covered = {row.text(column).strip() for row in rows if has_column}
                yield from (f"{column}: {gated[one]}" for one in sorted(gated.keys() - covered))


def _interpret(
    gate: Snapshot, rubric: Rubric, written: sheet.Labels, path: str
) -> tuple[LabelScheme, dict[str, dict[str, float]]]:
    section = gate.criteria.calibration
    assert section
    if isinstance(rubric, Labelled) and (not rubric.has_scores or section.pass_line is None):
        label, classes = rubric.label, sorted(sorted(rubric.labels), key=rubric.score)
        scheme = LabelScheme(kind="labels", classes=classes, level=section.level or "nominal")
        return scheme, _values(written, lambda text: classes.index(label(text)), path)

    spellings = [rating.value for ratings in written.values() for rating in ratings.values()]
    scale = Graded(kind="graded", scale=section.scale) if section.scale else rubric
    if not section.scale:
        _check_not_binary(rubric, set(spellings), path)
    named = scale.labels if isinstance(scale, Labelled) else ()
    own_words = {name.casefold() for name in named} - _VERDICTS.keys()
    in_verdicts = sum(text.casefold() in _VERDICTS for text in spellings) > len(spellings) / 2
    values = _values(written, _verdict if in_verdicts and not own_words else scale.score, path)
    distinct = {value for labels in values.values() for value in labels.values()}
    two_valued = distinct <= {0, 1}
    scheme = LabelScheme(
        kind="verdicts" if two_valued else "scores",
        classes=_PASS_AND_FAIL,
        level="nominal" if two_valued else section.level or ("nominal" if named else "interval"),
        pass_line=_pass_line(gate),
    )
    if scheme.level == "nominal" and len(distinct) > MOST_NOMINAL_LABELS:
        raise Invalid(
            f"{len(distinct):,} different labels are too many to be names.",
            "Remove `level`, so that they are read as numbers.",
            gate.criteria_document.place("calibration", "level"),
        )
    return scheme, values


def _values(
    written: sheet.Labels, value_of: Callable[[str], float], path: str
) -> dict[str, dict[str, float]]:
    remembered = cache(value_of)

    def value(rating: Rating) -> float:
        try:
            return float(remembered(rating.value))
        except ValueError as error:
            raise Invalid(
                f"{error}.",
                "Correct the label, or leave it empty. If people used another scale than the "
                "rubric's, give it as `scale` under `calibration`.",
                Place(path, rating.line),
            ) from error

    interned: Callable[..., dict[str, float]] = cache(dict)  # for items with equal labels
    return {
        item: interned(tuple((who, value(rating)) for who, rating in sorted(ratings.items())))
        for item, ratings in written.items()
    }


def _verdict(written: str) -> float:
    if written.casefold() not in _VERDICTS:
        raise ValueError(f"{quoted_cell(written)} is not `pass` or `fail`, as most labels are")
    return _VERDICTS[written.casefold()]


def _check_not_binary(rubric: Rubric, spellings: Collection[str], path: str) -> None:
    only_0_and_1 = set(map(canonical, spellings)) == {0, 1}
    if only_0_and_1 and isinstance(rubric, Graded) and rubric.scale != (0, 1):
        raise Invalid(
            f"Every label is 0 or 1, on a scale to {rubric.scale[1]:g}.",
            "If they mean fail and pass, add `scale: [0, 1]` under `calibration`.",
            Place(path),
        )


def _pass_line(gate: Snapshot) -> float:
    criteria = gate.criteria
    for section in (criteria.calibration, criteria.model_swap, criteria.judge_swap):
        line: float | None = getattr(section, "pass_line", None)
        if line is not None:
            return line
    raise Invalid(
        "Kappa needs a pass line, to turn the judges' scores into pass and fail.",
        "Add `pass_line`, from 0 to 1.",
        gate.criteria_document.place("calibration"),
    )


MOST_COMPARED_IN_PAIRS = 8


class People:
    def __init__(self, scheme: LabelScheme, items: Sequence[LabelledItem]) -> None:
        self.scheme, self.items = scheme, items
        self.annotators = sorted({name for item in items for name in item.labels})
        # Row N holds each item's Nth label, whoever gave it, so memory does not grow with the
        # number of annotators.
        self._ratings = np.full((max(len(item.labels) for item in items), len(items)), np.nan)
        for column, item in enumerate(items):
            given = [item.labels[name] for name in sorted(item.labels)]
            self._ratings[: len(given), column] = given
        self.overlap: Mask = np.isfinite(self._ratings).sum(axis=0) > 1

    @cached_property
    def alpha(self) -> Agreement:
        return agreement.alpha(self._ratings[:, self.overlap], self.scheme.level)

    @property
    def are_a_pair(self) -> bool:
        """Two annotators and no gaps: the case that Cohen's kappa is for."""
        return len(self.annotators) == 2 and bool(self.overlap.all())

    @property
    def agreement(self) -> Agreement:
        return self._kappa(self._ratings) if self.are_a_pair else self.alpha

    def pairs(self) -> Iterator[tuple[str, str, Mask, Agreement]]:
        """Cohen's kappa for each two of the busiest annotators, on the items that both labelled."""
        labelled = Counter(name for item in self.items for name in item.labels)
        busiest = sorted(self.annotators, key=lambda name: -labelled[name])
        rows = {
            name: np.array([item.labels.get(name, np.nan) for item in self.items])
            for name in sorted(busiest[:MOST_COMPARED_IN_PAIRS])
        }
        for one, other in combinations(rows, 2):
            if (both := np.isfinite(rows[one] + rows[other])).any():
                yield one, other, both, self._kappa(np.array([rows[one], rows[other]])[:, both])

    @cached_property
    def means(self) -> Floats:
        return np.asarray(np.nanmean(self._ratings, axis=0))

    @cached_property
    def consensus(self) -> Floats:
        """Each item's class: by the mean score, or else by the most votes. A tie gives NaN."""
        if self.scheme.kind == "scores":
            return passes(self.means, self.scheme.pass_line)
        first = leaders(self._ratings, len(self.scheme.classes))
        return np.where(first.sum(axis=0) == 1, first.argmax(axis=0), np.nan)

    @cached_property
    def counted(self) -> Mask:
        """The items that judges are measured on."""
        seen: Mask = np.array([item.seen for item in self.items])
        return np.isfinite(self.consensus) & ~seen

    @cached_property
    def figures(self) -> AgreementFigures:
        """Without the judges' kappas."""
        classes = self.scheme.classes
        sizes = np.bincount(self.consensus[self.counted].astype(np.intp), minlength=len(classes))
        # Ignore classes that are never the consensus, unless fewer than two would be left.
        used = np.flatnonzero(sizes) if np.count_nonzero(sizes) > 1 else np.arange(len(classes))
        rarest = used[sizes[used].argmin()]
        return AgreementFigures(
            annotators=len(self.annotators),
            overlap=int(self.overlap.sum()),
            human=defined(self.agreement.value),
            items=int(self.counted.sum()),
            rarer=int(sizes[rarest]),
            rarer_class=classes[rarest],
            kappas={},
        )

    def _kappa(self, two: Floats) -> Agreement:
        if self.scheme.level == "nominal":
            return agreement.kappa(*two)
        if self.scheme.level == "ordinal":
            two = np.unique(two, return_inverse=True)[1].reshape(two.shape).astype(np.float64)
        return agreement.weighted_kappa(*two)


def leaders(votes: Floats, classes: int) -> Mask:
    """For each class (rows) and item, whether no other class has more votes."""
    tally = np.array([(votes == one).sum(axis=0) for one in range(classes)])
    return np.asarray(tally == tally.max(axis=0))
