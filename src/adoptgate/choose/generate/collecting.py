"""Asks for cases, round after round, until each combination has its share or has run dry."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from adoptgate.choose.generate import overlap, prompts, strata
from adoptgate.choose.generate.blueprint import Blueprint
from adoptgate.choose.generate.overlap import Gram
from adoptgate.choose.generate.prompts import Draft
from adoptgate.choose.generate.strata import Cell
from adoptgate.choose.generate.teaching import Staff

_CASES_A_CALL = 5
# A round sees the cases of the rounds before it, so more calls at once bring more repeats.
_CALLS_A_ROUND = 4
_REMINDERS = 10
_TRIES_A_CASE = 3
_NEAR_RUN, _NEAR_SHARE = 5, 0.8

DUPLICATE, OVERLAPPING = "duplicates", "overlapping"


@dataclass(frozen=True)
class Case:
    draft: Draft
    cell: Cell
    teacher: int


@dataclass
class Stratum:
    cell: Cell
    quota: int
    turn: int
    """Counts the calls. Strata start out of step, so that no value is one teacher's alone."""
    cases: list[Case] = field(default_factory=list)
    asked_for: int = 0
    inputs: list[str] = field(default_factory=list)
    """All that were written, dropped ones too."""

    @property
    def wanted(self) -> int:
        return min(self.quota - len(self.cases), _TRIES_A_CASE * self.quota - self.asked_for)


class Collection:
    def __init__(self, blueprint: Blueprint, staff: Staff) -> None:
        self._blueprint, self._staff = blueprint, staff
        quotas = strata.spread([*map(len, blueprint.attributes.values())], blueprint.size)
        self.strata = [Stratum(cell, quota, turn=sum(cell)) for cell, quota in quotas.items()]
        self.dropped = Counter({DUPLICATE: 0, OVERLAPPING: 0})
        self.unchecked = 0
        """How many of the cases are too short for the overlap check."""
        self._holders: dict[Gram, int] = {}
        self._written: set[Gram] = set()

    @property
    def cases(self) -> list[Case]:
        return [case for stratum in self.strata for case in stratum.cases]

    def values(self, cell: Cell) -> dict[str, str]:
        attributes = self._blueprint.attributes.items()
        return {name: values[at] for (name, values), at in zip(attributes, cell, strict=True)}

    def fill(self, earlier: Iterable[str], corpus: Callable[[], Iterable[str]]) -> None:
        """`earlier` inputs count as already written. The corpus is read once for each refill."""
        self._written.update(map(_whole, earlier))
        while any(stratum.wanted for stratum in self.strata):
            fresh: list[Case] = []
            while any(stratum.wanted for stratum in self.strata):
                fresh += self._round()
            shares = overlap.shares([case.draft.input for case in fresh], corpus() if fresh else ())
            most = self._blueprint.max_overlap
            copied = {
                case for case, share in zip(fresh, shares, strict=True) if (share or 0) > most
            }
            self.unchecked += shares.count(None)
            self.dropped[OVERLAPPING] += len(copied)
            for stratum in self.strata:
                stratum.cases = [case for case in stratum.cases if case not in copied]

    def _round(self) -> Iterator[Case]:
        asks, requests = [], []
        for stratum in self.strata:
            wanted = min(stratum.wanted, _CASES_A_CALL * _CALLS_A_ROUND)
            values, avoid = self.values(stratum.cell), stratum.inputs[-_REMINDERS:]
            calls = min(wanted, max(math.ceil(wanted / _CASES_A_CALL), len(self._staff.teachers)))
            for call in range(calls):
                number = len(range(call, wanted, calls))  # an even share
                teacher = stratum.turn % len(self._staff.teachers)
                stratum.turn, stratum.asked_for = stratum.turn + 1, stratum.asked_for + number
                request = prompts.write(self._blueprint, values, number, stratum.turn, avoid)
                asks.append((stratum, teacher))
                requests.append((teacher, request))
        read = partial(prompts.read_drafts, references=self._blueprint.references)
        replies = self._staff.ask(requests, read)
        if not any(replies) and not any(stratum.inputs for stratum in self.strata):
            raise self._staff.nothing_usable()
        for (stratum, teacher), drafts in zip(asks, replies, strict=True):
            for draft in drafts or ():
                if len(stratum.cases) == stratum.quota:
                    break
                stratum.inputs.append(draft.input)
                if self._is_new(draft.input):
                    stratum.cases.append(Case(draft, stratum.cell, teacher))
                    yield stratum.cases[-1]
                else:
                    self.dropped[DUPLICATE] += 1

    def _is_new(self, text: str) -> bool:
        """False for the same words as an earlier case, or nearly. A new text is remembered."""
        whole = _whole(text)
        runs = {*overlap.grams(whole, _NEAR_RUN)}
        holders = Counter(self._holders[run] for run in runs if run in self._holders)
        if whole in self._written or any(n >= _NEAR_SHARE * len(runs) for n in holders.values()):
            return False
        self._written.add(whole)
        for run in runs:
            self._holders.setdefault(run, len(self._written))
        return True


def _whole(text: str) -> Gram:
    return tuple(overlap.words(text) or text.split())
