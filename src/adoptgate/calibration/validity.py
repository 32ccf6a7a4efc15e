"""What stored figures permit, under the criteria of the day."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from adoptgate import digests
from adoptgate.snapshot.resolved import Judge, panel_identity
from adoptgate.spec.calibration import Calibration
from adoptgate.stats.arrays import TOLERANCE
from adoptgate.text import code, codes, count
from adoptgate.trial.licence import Figures, Held, Licence
from adoptgate.verdicts import Status

GATE = "gate"
FEWEST_OF_A_CLASS = 20
FEWEST_LABELLED_TWICE = 20
CALIBRATE = "Run `adoptgate calibrate --push`."


class Obstacle(NamedTuple):
    why: str
    fix: str


class Filed(NamedTuple):
    licence: Licence
    grants: bool
    """False for figures that count only against the judges, as under criteria never merged."""


def limits_digest(section: Calibration) -> str:
    binding = [
        rule.model_dump(exclude_defaults=True) for rule in section.rules if not rule.advisory
    ]
    return digests.short(sorted(map(digests.of, binding))) if binding else ""


def rubric_digest(judges: Sequence[Judge]) -> str:
    rubrics = {digests.of(judge.rubric.model_dump(exclude_defaults=True)) for judge in judges}
    return digests.short(sorted(rubrics))


def short_of(value: float, mark: float) -> str:
    """With enough digits to read as a miss."""
    digits = next((n for n in range(3, 10) if round(value, n) < mark), 10)
    return f"{value:.{digits}f}"


def obstacle(figures: Figures, section: Calibration) -> Obstacle | None:
    """Why these labels can vouch for no judge at all."""
    if figures.annotators < 2:
        return Obstacle(
            "there is one annotator, so nothing shows that the labels are reliable",
            "Have a second person label the same items, on a sheet from `adoptgate sheet`.",
        )
    if figures.overlap < FEWEST_LABELLED_TWICE:
        return Obstacle(
            f"{count(figures.overlap, 'item')} had two annotators, too few to show that they agree",
            f"Have a second person label {FEWEST_LABELLED_TWICE - figures.overlap} more.",
        )
    needed = section.min_human_agreement
    if figures.human is not None and figures.human < needed - TOLERANCE:
        return Obstacle(
            f"the people disagree: their agreement is {short_of(figures.human, needed)}, and "
            f"`min_human_agreement` is {needed:g}",
            "Sharpen the labelling guide until people agree, then label again. No judge can be "
            "shown to be better than the labels.",
        )
    if (more := FEWEST_OF_A_CLASS - figures.rarer) > 0:
        rarer = code(figures.rarer_class)
        at_random = math.ceil(more * figures.items / figures.rarer) if figures.rarer else None
        return Obstacle(
            f"{rarer} is the consensus on {count(figures.rarer, 'item')}, and kappa cannot be "
            f"trusted on under {FEWEST_OF_A_CLASS}",
            f"Label {more} more that are {rarer}"
            + (f": about {count(at_random, 'more item')} at today's rate." if at_random else "."),
        )
    if figures.human is None:
        return Obstacle(
            "the items with two annotators all have one label, so their agreement is undefined",
            "Have two people label items of each class.",
        )
    return None


def status(licence: Licence, bench: str, section: Calibration, decision: str) -> Status:
    """What one sitting says, whatever its age. `bench` is the identity of some of its judges."""
    figures, mark = licence.figures, section.decisions[decision] - TOLERANCE
    assert figures
    kappa, limits = figures.kappas[bench], _limits(licence, section)
    if obstacle(figures, section) or limits == "fail" or kappa.best is None or kappa.best < mark:
        return "fail"
    sure = limits == "pass" and kappa.worst is not None and kappa.worst >= mark
    return "pass" if sure else "undecided"


@dataclass(frozen=True)
class Claim:
    """Some judges' claim to decide, as things stand today."""

    section: Calibration
    judges: Sequence[Judge]
    panel: str
    """The identity of the panel that they are, or are part of."""
    labelled: str
    """The digest of today's labelled set."""
    rows: dict[str, str]
    """Those of today's recorded judges."""
    lacking: Sequence[str]
    """The registered slices that the labelled set lacks."""
    today: datetime

    @property
    def bench(self) -> str:
        return panel_identity(judge.identity for judge in self.judges)

    def covers(self, licence: Licence) -> bool:
        """Whether it measured these very judges in this panel, on whichever labelled set."""
        same_panel = panel_identity(licence.sitting.judges) == self.panel
        return bool(same_panel and licence.figures and self.bench in licence.figures.kappas)

    def applies(self, licence: Licence) -> bool:
        sitting = licence.sitting
        same_rows = all(sitting.rows.get(judge) == rows for judge, rows in self.rows.items())
        return self.covers(licence) and sitting.labelled == self.labelled and same_rows

    def held(self, filed: Sequence[Filed]) -> Held:
        """`filed` is oldest first. A pass grants a decision, and any miss still in date ends it."""
        applying = [one for one in filed if self.applies(one.licence)]
        grants = {name: self._grant(applying, name, self.today) for name in self.section.decisions}
        decisions = [name for name, grant in grants.items() if grant and not self.lacking]
        deciding = GATE if GATE in grants else max(grants, key=self.section.decisions.__getitem__)
        misses = [*self._in_term(applying, deciding, "fail", self.today)]
        latest = [one.licence for one in applying if one.grants][-1:]
        granted = [grant for grant in grants.values() if grant]
        shown = grants[deciding] or next(iter([*misses[-1:], *granted, *latest]), None)
        found = None if GATE in decisions else self._obstacle(filed, [*misses[-1:], *latest])
        until = min((self._expiry(grant) for grant in granted), default=None)
        return Held(
            judges=sorted(judge.identity for judge in self.judges),
            names=[judge.name for judge in self.judges],
            decisions=decisions,
            lost=[name for name in grants if name not in decisions and self._ever(filed, name)],
            licence=shown,
            until=until if decisions else None,
            why=found.why if found else "",
            fix=found.fix if found else "",
            undecided=bool(latest)
            and not (grants[deciding] or misses or self.lacking)
            and self._expiry(latest[0]) > self.today,
        )

    def _expiry(self, licence: Licence) -> datetime:
        return licence.sitting.measured + timedelta(days=self.section.valid_days)

    def _in_term(
        self, filed: Sequence[Filed], decision: str, wanted: Status, day: datetime
    ) -> Iterator[Licence]:
        for licence, grants in filed:
            counts = (grants or wanted == "fail") and day < self._expiry(licence)
            if counts and status(licence, self.bench, self.section, decision) == wanted:
                yield licence

    def _grant(self, filed: Sequence[Filed], decision: str, day: datetime) -> Licence | None:
        if any(self._in_term(filed, decision, "fail", day)):
            return None
        passes = [*self._in_term(filed, decision, "pass", day)]
        return max(reversed(passes), key=self._expiry, default=None)

    def _ever(self, filed: Sequence[Filed], decision: str) -> bool:
        by_set: dict[str, list[Filed]] = {}
        for one in filed:
            if self.covers(one.licence):
                so_far = by_set.setdefault(one.licence.sitting.labelled, [])
                so_far.append(one)
                if self._grant(so_far, decision, one.licence.sitting.measured):
                    return True
        return False

    def _obstacle(self, filed: Sequence[Filed], telling: Sequence[Licence]) -> Obstacle:
        if not telling:
            return Obstacle(self._lapse(filed), CALIBRATE)
        licence, section = telling[0], self.section
        assert licence.figures
        if found := obstacle(licence.figures, section):
            return found
        if GATE not in section.decisions:
            return Obstacle(
                "`decisions` has no `gate`", "To let them gate, add one, like `gate: 0.7`."
            )
        if (expiry := self._expiry(licence)) <= self.today:
            days = count(section.valid_days, "day")
            return Obstacle(
                f"their calibration ran out on {expiry:%Y-%m-%d}, after {days}", CALIBRATE
            )
        if status(licence, self.bench, section, GATE) == "pass":
            return Obstacle(
                f"the labelled set has no item in the registered slice {codes(self.lacking, 5)}",
                f"Label items from each slice, with that column, and merge them. {CALIBRATE}",
            )
        return _shortfall(licence, self.bench, section)

    def _lapse(self, filed: Sequence[Filed]) -> str:
        if any(self.applies(one.licence) for one in filed):
            return "their calibration ran under criteria that this branch's history does not show"
        if not (granting := [one.licence for one in filed if one.grants]):
            return "they were never measured against people"
        if theirs := [licence for licence in granting if self.covers(licence)]:
            same_set = theirs[-1].sitting.labelled == self.labelled
            what = "their recorded scores" if same_set else "the labelled set or its pass line"
        else:
            same_rubric = granting[-1].sitting.rubric == rubric_digest(self.judges)
            what = "the judges" if same_rubric else "the rubric"
        return f"{what} changed after the last calibration"


def _limits(licence: Licence, section: Calibration) -> Status:
    assert licence.figures
    if not (today := limits_digest(section)):
        return "pass"
    return licence.figures.limits if licence.sitting.limits == today else "undecided"


def _shortfall(licence: Licence, bench: str, section: Calibration) -> Obstacle:
    assert licence.figures
    kappa, mark = licence.figures.kappas[bench], section.decisions[GATE]
    retry = code(f"{{allow: retry, trial: {licence.sitting.id[:7]}, reason: ...}}")
    if status(licence, bench, section, GATE) == "fail":
        why = "they miss a rule of the `calibration` section"
        if (kappa.best or 0) < mark - TOLERANCE:
            found = short_of(min(kappa.value or 0, kappa.best or 0), mark)
            why = f"their kappa with people is {found}, and `gate` needs {mark:g}"
        return Obstacle(
            why,
            "Mend the rubric, or swap the judges. Running again changes nothing. If the cause has "
            f"passed, merge {retry} under `exceptions`.",
        )
    if licence.sitting.limits != limits_digest(section) != "":
        return Obstacle("the rules of the `calibration` section changed after it ran", CALIBRATE)
    return Obstacle(
        "unscored items, or a rule that cannot be decided, leave the answer open",
        f"Supply what is missing; only those calls are made. {CALIBRATE} To have every item graded "
        f"afresh, first merge {retry} under `exceptions`.",
    )
