"""What a ranking is made from: every judge's score for every answer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from adoptgate.decide.frame import Slicing
from adoptgate.errors import Invalid, Place
from adoptgate.measurements import Measurements
from adoptgate.snapshot import vendors
from adoptgate.spec import columns
from adoptgate.spec.samples import Item, Sample
from adoptgate.stats.arrays import Floats, Mask
from adoptgate.text import code, count, suggest
from adoptgate.trial.record import Spend

MOST_JUDGES = 50
MOST_SYSTEMS = 200
MOST_DOMAINS = 100
MOST_CELLS = 10_000_000  # systems times tasks
DEFAULT_DOMAIN = "domain"


@dataclass(frozen=True)
class Choices:
    """What the command line asks for."""

    by: str | None = None
    """The column of domains."""
    vendors: Mapping[str, str] = field(default_factory=dict)
    """As declared, by the name of a judge or a system."""
    keep_own_vendor: bool = False


@dataclass(frozen=True)
class Layout:
    """Which system gave each answer, to which task, and who may score it."""

    ids: list[str]
    systems: Slicing
    tasks: Slicing
    domains: Slicing | None
    domain_column: str
    judges: list[str]
    vendors: Mapping[str, str | None]
    """By the name of a judge or a system."""
    sits_out: Mask
    """For each judge and system, whether the judge does not score it."""

    @property
    def allowed(self) -> Mask:
        """For each judge and answer."""
        return ~self.sits_out[:, self.systems.codes]


@dataclass(frozen=True)
class Scoresheet:
    layout: Layout
    sample: Sample
    scores: Floats
    """One row a judge and one column an answer, from 0 to 1. NaN is a missing score."""
    lengths: Floats
    measurements: Measurements
    forfeits: Sequence[int] = ()
    """The answers that were cut off or refused, which count as 0 without being judged."""
    licensed: bool = False
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    spend: Spend = field(default_factory=Spend)


def lay_out(
    sample: Sample,
    answers: Sequence[tuple[str, Item]],
    judges: Sequence[str],
    known_vendors: Mapping[str, str | None],
    choices: Choices,
) -> Layout:
    """`answers` pairs each system with each item that it answered."""
    systems = Slicing.of([system for system, _ in answers])
    tasks = Slicing.of([_task(item) for _, item in answers])
    column = columns.column(choices.by or DEFAULT_DOMAIN)
    domains = None
    if choices.by or column in sample.columns:
        if column not in sample.columns:
            sample.require([column], "`--by`")
        domains = Slicing.of([item.text(column).strip() or "(empty)" for _, item in answers])
    _check_size(sample, len(judges), systems, tasks, domains)
    makers = _vendors([*judges, *systems.names], known_vendors, choices.vendors)
    kin = np.array([[makers[j] and makers[j] == makers[s] for s in systems.names] for j in judges])
    return Layout(
        ids=[item.id for _, item in answers],
        systems=systems,
        tasks=tasks,
        domains=domains,
        domain_column=column,
        judges=[*judges],
        vendors=makers,
        sits_out=kin.astype(np.bool_) & (not choices.keep_own_vendor),
    )


def stored_answers(sample: Sample) -> list[tuple[str, Item]]:
    sample.require(["system"], "a ranking of stored answers")
    return [(item.text("system").strip(), item) for item in sample.items]


def _task(item: Item) -> str:
    """Without a `task`, answers to the same `input` are taken to share one."""
    asked = " ".join(item.text("input").split())
    return item.text("task").strip() or (f"\0input {asked}" if asked else f"\0id {item.id}")


def _vendors(
    names: Collection[str], known: Mapping[str, str | None], declared: Mapping[str, str]
) -> dict[str, str | None]:
    found = {name: known.get(name) or vendors.of_name(name) for name in names}
    for name, vendor in declared.items():
        if name not in found:
            raise Invalid(f"No judge or system is named {code(name)}.", suggest(name, found))
        found[name] = vendors.of_word(vendor)
    return found


def _check_size(
    sample: Sample, judges: int, systems: Slicing, tasks: Slicing, domains: Slicing | None
) -> None:
    place = Place(sample.path)
    if len(systems.names) < 2:
        raise Invalid(
            f"There is only one system, {code(systems.names[0])}.",
            "Give two or more to rank.",
            place,
        )
    for noun, size, most in (
        ("judge", judges, MOST_JUDGES),
        ("system", len(systems.names), MOST_SYSTEMS),
        ("domain", len(domains.names) if domains else 0, MOST_DOMAINS),
    ):
        if size > most:
            raise Invalid(f"There are {count(size, noun)}.", f"Rank with at most {most}.")
    answered = np.unique(tasks.codes * len(systems.names) + systems.codes)
    if len(answered) == len(tasks.names):
        raise Invalid(
            "No task was answered by two systems.",
            "Give the answers to one question the same `task`.",
            place,
        )
    if len(systems.names) * len(tasks.names) > MOST_CELLS:
        raise Invalid(f"Systems times tasks is over {MOST_CELLS:,}.", "Use fewer tasks.", place)
