"""What each judge or model cost, and why items went unscored."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from adoptgate.measurements import Measurement, Series
from adoptgate.report.model import Table, table
from adoptgate.snapshot.resolved import Member
from adoptgate.text import dollars
from adoptgate.trial.evidence import Evidence


class Seat(NamedTuple):
    """A judge or a model on one side of a trial, or on both."""

    name: str
    side: str
    member: Member
    series: Sequence[Series]

    def measurements(self, evidence: Evidence) -> list[Measurement]:
        return [m for one in self.series for m in evidence.measurements.column(one).values()]

    def results(self, evidence: Evidence) -> list[Measurement]:
        return [m for m in self.measurements(evidence) if not m.failure]


def mean_cost(results: Sequence[Measurement]) -> float | None:
    costs = [m.cost_usd for m in results if m.cost_usd is not None]
    return fmean(costs) if costs and len(costs) == len(results) else None


def cost_table(title: str, evidence: Evidence, seats: Sequence[Seat]) -> Table:
    rows = []
    for seat in seats:
        results = seat.results(evidence)
        used = [m.usage for m in results if m.usage]
        cost = mean_cost(results)
        served = sorted({m.served_by for m in results if m.served_by})
        asked = seat.member.callee and seat.member.callee.model
        answered = f" (answered as {', '.join(served)})" if served and served != [asked] else ""
        rows.append([
            seat.name,
            seat.side,
            seat.member.source + answered,
            f"{len(results):,}",
            _mean(usage.input for usage in used),
            _mean(usage.output for usage in used),
            _mean(usage.thinking for usage in used if usage.thinking is not None),
            dollars(cost and cost * 1000),
        ])  # fmt: skip
    columns = ["Name", "Side", "Model", "Results", "Input", "Output", "Thinking", "Per 1,000 items"]
    note = "Tokens are means for one item, and output includes thinking."
    return table(title, columns, rows, " ".join([note, *_list_price_change(evidence, seats)]))


def _list_price_change(evidence: Evidence, seats: Sequence[Seat]) -> list[str]:
    """What the price lists promise, beside what was billed."""
    totals: dict[str, list[float]] = {"incumbent": [0, 0, 0], "candidate": [0, 0, 0]}
    tokens = [
        m.usage for s in seats if s.side != "candidate" for m in s.results(evidence) if m.usage
    ]
    for seat in seats:
        rates = seat.member.callee and evidence.record.run.rates.get(seat.member.callee.use)
        cost = mean_cost(seat.results(evidence))
        if not isinstance(rates, dict) or cost is None or not tokens:
            return []
        for side in totals if seat.side == "both" else [seat.side]:
            for index, amount in enumerate((rates["input"], rates["output"], cost)):
                totals[side][index] += float(str(amount))
    mix = fmean(usage.input for usage in tokens), fmean(usage.output for usage in tokens)
    old, new = (mix[0] * side[0] + mix[1] * side[1] for side in totals.values())
    if not (old and totals["incumbent"][2]):
        return []
    bill = totals["candidate"][2] / totals["incumbent"][2] - 1
    return [
        f"List prices change by {new / old - 1:+.1%} at the incumbent's token counts; "
        f"the bill changes by {bill:+.1%}."
    ]


def unscored_table(evidence: Evidence, seats: Sequence[Seat]) -> list[Table]:
    rows = []
    for seat in seats:
        failed: dict[str, list[str]] = {}
        for measurement in seat.measurements(evidence):
            if measurement.failure:
                failed.setdefault(measurement.failure, []).append(measurement.id)
        for cause, ids in sorted(failed.items()):
            examples = ", ".join(sorted(ids)[:3]) + (", …" if len(ids) > 3 else "")
            rows.append([seat.name, seat.side, cause, f"{len(ids):,}", examples])
    columns = ["Name", "Side", "Cause", "Items", "For example"]
    return [table("Unscored items", columns, rows, folded=False)] if rows else []


def _mean(counts: Iterable[int]) -> str:
    known = list(counts)
    return f"{fmean(known):,.0f}" if known else ""
