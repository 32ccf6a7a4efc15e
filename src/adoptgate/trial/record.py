"""`trial.json`: what was tried, by which run, and what had gone before."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from adoptgate import digests
from adoptgate.errors import Problem
from adoptgate.snapshot.resolved import Lineup, Member, Model, Panel
from adoptgate.spec.criteria import KINDS, Exemption, Kind
from adoptgate.spec.fields import Json, Strict
from adoptgate.spec.rules import SwapSection
from adoptgate.spec.usage import known_total
from adoptgate.text import count, dollars
from adoptgate.trial.licence import Held, Sitting
from adoptgate.verdicts import Verdict


def swapped_part(lineup: Lineup, kind: Kind) -> Panel | Model | None:
    return lineup.panel if kind == "judge_swap" else lineup.model


def swapped_parts(old: Lineup, new: Lineup, *, amended: bool = False) -> list[Kind]:
    """A part that first arrives together with an amendment is being registered, not swapped."""
    return [
        kind
        for kind in KINDS
        for before, after in [(swapped_part(old, kind), swapped_part(new, kind))]
        if (before and before.identity) != (after and after.identity) and (before or not amended)
    ]


def swapped_members(lineup: Lineup, kind: Kind) -> list[Member]:
    part = swapped_part(lineup, kind)
    return [*part.judges] if isinstance(part, Panel) else [part] if part else []


class Trial(Strict):
    gate: str
    """The path of the criteria file."""
    kind: Kind
    sample: str
    """Its digest."""
    scorer: str = ""
    """For a model swap, the digest of what scores the answers."""
    incumbent: Lineup
    candidate: Lineup

    @property
    def id(self) -> str:
        """The rules are no part of it: new rules do not make a new trial."""
        parts = [swapped_part(side, self.kind) for side in (self.incumbent, self.candidate)]
        identities = [part and part.identity for part in parts]
        return digests.short([self.gate, self.kind, self.sample, self.scorer, identities])


class Spend(Strict):
    calls: int = 0
    usd: float | None = 0
    """None is unknown."""
    unconfirmed_usd: float = Field(0, exclude_if=lambda usd: not usd)
    """The most that attempts whose cost never became known may have added."""

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        return cls(
            calls=sum(part.calls for part in parts),
            usd=known_total(part.usd for part in parts),
            unconfirmed_usd=sum(part.unconfirmed_usd for part in parts),
        )

    def stated(self, budget: float | None, before: float = 0) -> str:
        sentences = []
        if self.calls:
            amount = "an unknown amount" if self.usd is None else dollars(self.usd)
            of_budget = "" if budget is None else f" of {dollars(budget)}"
            earlier = f", after {dollars(before)} in earlier runs" if before else ""
            sentences.append(f"Spent {amount}{of_budget} on {count(self.calls, 'call')}{earlier}.")
        if self.unconfirmed_usd:
            most = dollars(self.unconfirmed_usd)
            sentences.append(f"Calls whose outcome is unknown may add up to {most}.")
        return " ".join(sentences) or "No calls were made."


class Ruling(Strict):
    """A verdict that does not come from the rules."""

    verdict: Verdict
    reason: str
    fix: str = ""
    headline: str | None = None
    """Where the verdict's usual one would mislead."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(verdict=problem.verdict, reason=problem.reason, fix=problem.fix)


class Run(Strict):
    id: str
    started: datetime
    tool: str
    """The version of adoptgate."""
    base: str
    head: str
    terms: str
    """The digest of the base's criteria and lock."""
    registered: str | None = None
    """The commit that last changed them, where the history was at hand."""
    urls: dict[str, str] = {}
    """By endpoint."""
    rates: dict[str, Json] = {}
    """The prices that costs were worked out from, by `ENDPOINT/MODEL`."""
    spend: Spend = Spend()
    spent_before: float = 0
    """By earlier runs of this trial."""
    replays: str | None = None
    """The run whose measurements these are, if not this one."""
    stopped_early: bool = False
    halt: Ruling | None = None
    """Why measuring ended before it was done."""
    notes: list[str] = []


class Attempt(Strict):
    trial: str
    change: str
    state: str
    at: datetime


class EarlierRules(Strict):
    """Rules that a candidate was seen to miss, and that still bind on those items."""

    trial: str
    section: Json
    items: list[str] | None = None
    """None where they are the whole of today's sample."""

    def read(self, like: SwapSection) -> SwapSection:
        """`like` is today's section of the same kind."""
        return type(like).model_validate(self.section)


class Standing(Strict):
    attempts: list[Attempt] = []
    """Other candidates tried on these items against this incumbent."""
    earlier_rules: list[EarlierRules] = []
    amendments: list[str] = []
    """What changed in the criteria since the first attempt."""
    exceptions: list[Exemption] = []
    """Those that this trial relies on."""
    licences: list[Held] = []
    """What the ledger holds on the judges' agreement with people."""
    unlicensed_rules: list[int] = []
    """The indices of the rules that rest on judges who may not gate."""
    calibration: Sitting | None = None
    """How a candidate panel is measured against people."""
    ruling: Ruling | None = None


class Record(Strict):
    version: Literal[1]
    trial: Trial
    run: Run
    standing: Standing
