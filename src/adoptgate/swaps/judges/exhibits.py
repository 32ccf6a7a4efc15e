"""The plots and the list of moved items, for the HTML report of a judge swap."""

from adoptgate.measure.lab import Lab
from adoptgate.report.model import Exhibit, Scatter
from adoptgate.swaps.kind import Frames, Work
from adoptgate.trial.evidence import Evidence


def exhibits(evidence: Evidence, frames: Frames, work: Work, lab: Lab) -> list[Exhibit]:
    section, frame = evidence.criteria.judge_swap, frames(None)
    assert section
    scored = frame.take(frame.scored)
    before, after = scored["before"].tolist(), scored["after"].tolist()
    title = "Incumbent against candidate"
    return [Scatter(title, "Incumbent", "Candidate", before, after, section.pass_line)]
