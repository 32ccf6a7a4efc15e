"""The plots and the list of moved items, for the HTML report of a judge swap."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from adoptgate.decide.frame import Frame
from adoptgate.measure.lab import Lab
from adoptgate.measurements import Series
from adoptgate.report.model import Bar, Bars, Exhibit, Listing, Scatter
from adoptgate.snapshot.resolved import Judge
from adoptgate.spec.judge_swap import JudgeSwap
from adoptgate.spec.samples import Item
from adoptgate.stats.arrays import Codes
from adoptgate.swaps import costs
from adoptgate.swaps.costs import Seat
from adoptgate.swaps.judges.frames import panels
from adoptgate.swaps.judges.story import seats
from adoptgate.swaps.kind import Frames, Work
from adoptgate.text import dollars
from adoptgate.trial.evidence import Evidence

MOST_QUOTED = 2_000  # items whose replies are read back from the journal
_DIRECTIONS = {-1: "fell", 1: "rose"}


def exhibits(evidence: Evidence, frames: Frames, work: Work, lab: Lab) -> list[Exhibit]:
    section, frame = evidence.criteria.judge_swap, frames(None)
    assert section
    scored = frame.take(frame.scored)
    before, after = scored["before"].tolist(), scored["after"].tolist()
    title, panel_seats = "Incumbent against candidate", seats(*panels(evidence))
    return [
        Scatter(title, "Incumbent", "Candidate", before, after, section.pass_line),
        *_shifts(scored, section),
        *_costs(evidence, panel_seats),
        *_tokens(evidence, panel_seats),
        _moved(evidence, frame, work, lab),
    ]


def _shifts(scored: Frame, section: JudgeSwap) -> Iterator[Bars]:
    if "system" not in scored.slices:
        return
    shifts = [
        (name, round(float((part["after"] - part["before"]).mean()), 9))
        for name, part in scored.split("system")
    ]
    bars = [
        Bar(name, shift, f"{shift:+z.3f}")
        for name, shift in sorted(shifts, key=lambda found: -abs(found[1]))
    ]
    limits = [
        rule.high
        for rule in section.rules
        if rule.metric == "largest_system_shift"
        and math.isfinite(rule.high)
        and not (rule.judge or rule.question or rule.each or rule.advisory)
    ]
    note = "The candidate's mean score minus the incumbent's, largest first."
    if limits:
        note += f" The dashed lines are the limit, ±{min(limits):g}."
    yield Bars("Shift by system", bars, note, (-min(limits), min(limits)) if limits else ())


def _label(seat: Seat) -> str:
    return f"{seat.name} ({seat.side})"


def _costs(evidence: Evidence, panel_seats: Sequence[Seat]) -> Iterator[Bars]:
    means = [costs.mean_cost(seat.results(evidence)) for seat in panel_seats]
    bars = [
        Bar(_label(seat), math.nan if cost is None else cost, dollars(cost and cost * 1000))
        for seat, cost in zip(panel_seats, means, strict=True)
    ]
    if any(means):
        yield Bars("Cost by judge", bars, "For 1,000 items.")


def _tokens(evidence: Evidence, panel_seats: Sequence[Seat]) -> Iterator[Bars]:
    bars = []
    for seat in panel_seats:
        if used := [m.usage for m in seat.results(evidence) if m.usage]:
            output = fmean(usage.output for usage in used)
            thinking = fmean(usage.thinking or 0 for usage in used)
            shown = f"{output:,.0f}" + (f" ({thinking:,.0f} thinking)" if thinking else "")
            bars.append(Bar(_label(seat), output, shown, part=thinking))
    note = "The mean for one item."
    if any(bar.part for bar in bars):
        note += " The first part of a bar is thinking, which is billed as output."
    if bars:
        yield Bars("Output tokens by judge", bars, note)


def _moved(evidence: Evidence, frame: Frame, work: Work, lab: Lab) -> Listing:
    rows = _moved_rows(frame)
    before, after = frame["before"].tolist(), frame["after"].tolist()
    crossed = np.nan_to_num(frame["passed_after"] - frame["passed_before"]).tolist()
    columns = {
        "Item": [evidence.items[row].id for row in rows],
        "System": [evidence.items[row].slices.get("system", "") for row in rows],
        "Crossing": [_DIRECTIONS.get(int(crossed[row]), "") for row in rows],
        "Incumbent": [f"{before[row]:.3f}" for row in rows],
        "Candidate": [f"{after[row]:.3f}" for row in rows],
        "Shift": [f"{after[row] - before[row]:+z.3f}" for row in rows],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    by_id = {item.id: item for item in work.order}
    quoted = [by_id[evidence.items[row].id] for row in rows[:MOST_QUOTED]]
    passages = _passages(evidence, quoted, lab)
    unquoted = [""] * (len(rows) - len(quoted))
    columns |= {name: texts + unquoted for name, texts in passages.items()}

    note = "Those that crossed the pass line come first, then those that moved furthest."
    if "Crossing" not in columns:
        note = "Those that moved furthest come first."
    if passages and unquoted:
        note += f" The first {MOST_QUOTED:,} are quoted."
    if "Incumbent's reason" not in passages and any(j.callee for j in _changed(evidence)):
        note += " No reasons are at hand: only the clone that made a call keeps its reply."
    cells = [[*row] for row in zip(*columns.values(), strict=True)]
    return Listing(f"Items that moved ({len(rows):,})", [*columns], cells, note, len(passages))


def _changed(evidence: Evidence) -> list[Judge]:
    old, new = panels(evidence)
    return [*old.without(new), *new.without(old)]


def _moved_rows(frame: Frame) -> Codes:
    distance = np.abs(frame["after"] - frame["before"]).round(9)
    crossed = np.abs(frame["passed_after"] - frame["passed_before"]) > 0
    rows = np.flatnonzero(frame.scored & ((distance > 0) | crossed))
    return rows[np.lexsort((-distance[rows], ~crossed[rows]))]


def _passages(evidence: Evidence, items: Sequence[Item], lab: Lab) -> dict[str, list[str]]:
    """Pairs of columns to read side by side, each pair only if it has any text."""
    old, new = panels(evidence)

    def reasons(judges: Sequence[Judge]) -> list[str]:
        return [_reasons(evidence, judges, item, lab) for item in items]

    texts = {
        column.title(): [item.text(column) for item in items] for column in ("input", "output")
    }
    said = {
        "Incumbent's reason": reasons(old.without(new)),
        "Candidate's reason": reasons(new.without(old)),
    }
    pairs = [pair for pair in (texts, said) if any(map(any, pair.values()))]
    return {name: cells for pair in pairs for name, cells in pair.items()}


def _reasons(evidence: Evidence, judges: Sequence[Judge], item: Item, lab: Lab) -> str:
    """Only judges that changed are quoted, since the others said the same on both sides."""
    found = []
    for judge in judges:
        result = evidence.measurements.result(Series(judge.identity), item.id)
        if reason := lab.reason(judge, result, item.text("output")):
            found.append(f"{judge.name}: {reason}" if judges[1:] else reason)
    return "\n\n".join(found)
