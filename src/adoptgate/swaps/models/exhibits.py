"""The regressed cases with both answers, and bars by concept, for the HTML report."""

from collections.abc import Iterator

import numpy as np

from adoptgate.decide.frame import Frame
from adoptgate.measure.lab import Lab
from adoptgate.measurements import Series
from adoptgate.providers.messages import Reply
from adoptgate.report.model import Bar, Bars, Exhibit, Listing
from adoptgate.stats.arrays import Floats
from adoptgate.swaps.kind import Frames, Work
from adoptgate.swaps.models import environment, needs, tables
from adoptgate.swaps.models.answers import transcript
from adoptgate.swaps.models.frames import Contest
from adoptgate.swaps.models.scoring import Scoring
from adoptgate.swaps.models.suite import SuiteWork
from adoptgate.swaps.models.work import CaseWork
from adoptgate.trial.evidence import Evidence

_ELSEWHERE = "(Given in an earlier run. The ledger keeps no text.)"


def exhibits(evidence: Evidence, frames: Frames, work: Work, lab: Lab) -> list[Exhibit]:
    assert isinstance(frames, Contest)
    contest, frame = frames, frames(None)
    scored = frame.take(frame.scored)
    if not len(scored):
        return []
    found: list[Exhibit] = [*_by_concept(scored)]
    if regressed := tables.regressed(contest, scored):
        if isinstance(work, SuiteWork):
            found.append(_tests(evidence, regressed, work))
        elif isinstance(work, CaseWork):
            found.append(_Cases(contest, work, lab).listing(regressed))
    return found


def _by_concept(scored: Frame) -> Iterator[Bars]:
    bars = []
    for name, part in scored.split("concept") if "concept" in scored.slices else ():
        before, after = tables.rates(part)
        if len(before):
            shown = f"{before.mean():.0%} → {after.mean():.0%}"
            bars.append(Bar(name or "(none)", float((after - before).mean()), shown))
    if bars:
        yield Bars("Change by concept", sorted(bars, key=lambda bar: bar.value))


def _tests(evidence: Evidence, regressed: dict[int, str], work: SuiteWork) -> Listing:
    rows = []
    for row in regressed:
        test = evidence.items[row]
        message = environment.without_secrets(work.messages.get(test.id, ""), work.setting)
        rows.append([test.id, test.slices["concept"], message])
    return Listing("Regressed tests", ["Test", "Concept", "The candidate's failure"], rows)


class _Cases:
    def __init__(self, contest: Contest, work: CaseWork, lab: Lab) -> None:
        self._contest, self._work, self._lab = contest, work, lab

    def listing(self, regressed: dict[int, str]) -> Listing:
        contest, cases = self._contest, {item.id: item for item in self._work.order}
        is_graded, rows = needs.grades(contest.section), []
        # With repeats, the incumbent's best answer stands beside the candidate's worst.
        best = self._merit(contest.before).argmax(axis=0)
        worst = self._merit(contest.after).argmin(axis=0)
        for row, why in regressed.items():
            case = cases[contest.evidence.items[row].id]
            shown = [(contest.before, int(best[row])), (contest.after, int(worst[row]))]
            texts = [self._answer(scoring.side.answers(at), case.id) for scoring, at in shown]
            reasons = [self._reasons(scoring, at, case.id) for scoring, at in shown if is_graded]
            stated = [case.text("input"), case.text("reference")]
            rows.append([case.id, case.text("concept"), why, *stated, *texts, *reasons])
        columns = [
            "Case",
            "Concept",
            "What got worse",
            "Input",
            "Reference",
            "Incumbent",
            "Candidate",
        ]
        columns += ["Judges, on the incumbent", "Judges, on the candidate"] * is_graded
        return Listing("Regressed cases", columns, rows, passages=len(columns) - 3)

    def _merit(self, scoring: Scoring) -> Floats:
        panel = self._contest.panel
        return 2 * np.nan_to_num(scoring.passed(panel)) + np.nan_to_num(scoring.score(panel))

    def _reply(self, column: Series, case: str) -> Reply | None:
        measurement = self._contest.evidence.measurements.result(column, case)
        journalled = self._lab.reply(measurement) if measurement else None
        return journalled or self._work.replies.get((column, case))

    def _answer(self, column: Series, case: str) -> str:
        reply = self._reply(column, case)
        if reply is None:
            return _ELSEWHERE
        return environment.without_secrets(transcript(reply), self._work.setting)

    def _reasons(self, scoring: Scoring, repeat: int, case: str) -> str:
        reasons = []
        for judge in self._contest.panel:
            column = scoring.side.scored_by(judge.identity, repeat)
            result = self._contest.evidence.measurements.result(column, case)
            if reason := self._lab.reason(judge, result, ""):
                reasons.append(f"{judge.name}: {reason}")
        return "\n".join(reasons) or "(No reason is at hand. The ledger keeps no text.)"
