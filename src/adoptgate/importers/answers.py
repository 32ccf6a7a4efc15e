"""What every importer reads: answers, each with the scores that a tool gave it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, JsonValue
from pydantic.alias_generators import to_camel


class Foreign(BaseModel):
    """A part of another tool's file. Keys that we have no use for are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


@dataclass(frozen=True, slots=True)
class Bill:
    """What grading one answer took. None is unknown."""

    cost_usd: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    thinking_tokens: float | None = None


def total(bills: Iterable[Bill]) -> Bill:
    """A figure is known only if it is known in every bill."""
    columns = zip(
        *([getattr(bill, name) for name in Bill.__slots__] for bill in bills), strict=True
    )
    return Bill(*(None if None in column else sum(column) for column in columns))


@dataclass(frozen=True, slots=True)
class Score:
    metric: str
    """The tool's name for what was measured."""
    value: float | None
    """None where the grader failed, whatever number the tool put there."""
    grader: str = ""
    """The model that graded, where the file says."""
    bill: Bill = Bill()


@dataclass(frozen=True, slots=True)
class Answer:
    input: str
    output: str
    system: str = ""
    reference: str = ""
    task: JsonValue = None
    """What the answers to one case have in common, where that is not their input."""
    columns: Mapping[str, JsonValue] = field(default_factory=dict)
    scores: Sequence[Score] = ()


@dataclass(frozen=True)
class Run:
    tool: str
    answers: list[Answer]
    """In an order that does not depend on which call came back first."""
    unanswered: int = 0
    """Cases on which the model under test failed, so that there is nothing to judge."""
    warnings: tuple[str, ...] = ()


def as_text(value: JsonValue) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
