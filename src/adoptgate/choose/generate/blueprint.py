"""The file between the two steps of `generate`: what cases to write, and who writes them."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from adoptgate.spec.fields import Count, Name, Strict, Text, UnitShare
from adoptgate.spec.lineup import Source
from adoptgate.spec.rubrics import Checklist
from adoptgate.text import code

MOST_CASES = 20_000
MOST_ATTRIBUTES = 12
MOST_VALUES = 50
# Columns that the sample has anyway, or that the gate gives a meaning to.
RESERVED = frozenset({
    "id", "input", "output", "output_length", "reference", "system", "task", "origin", "teacher",
})  # fmt: skip


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("This is empty. Fill it in, or remove it.")
    return text.strip()


def _distinct(values: list[str]) -> list[str]:
    folded = [value.casefold() for value in values]
    if repeated := [value for value in values if folded.count(value.casefold()) > 1]:
        raise ValueError(f"{code(repeated[0])} is listed twice. Keep one.")
    return values


Value = Annotated[Name, AfterValidator(_filled)]
Values = Annotated[
    list[Value], Field(min_length=1, max_length=MOST_VALUES), AfterValidator(_distinct)
]


class Teacher(Source):
    recorded: None = None
    """A teacher is always called."""


class Blueprint(Strict):
    version: Literal[1]
    """The format of this file."""
    task: Annotated[Text, Field(max_length=20_000), AfterValidator(_filled)]
    """What the system under test is for."""
    teachers: Annotated[list[Teacher], Field(min_length=1, max_length=20)]
    """The models that write the cases, in turn."""
    size: Annotated[Count, Field(le=MOST_CASES)]
    """How many cases to write."""
    attributes: Annotated[dict[Value, Values], Field(min_length=1, max_length=MOST_ATTRIBUTES)]
    """The ways in which cases differ, each with its values. Each becomes a column."""
    rubric: Checklist | None = None
    """For the lineup's judges. It does not shape the cases."""
    sample: Annotated[Text, AfterValidator(_filled)] = "cases.jsonl"
    """The JSON Lines file to write, relative to this one."""
    references: bool = True
    """Whether the teacher also writes a `reference` answer to each case."""
    corpora: list[Value] = []
    """Text files or folders, plain or gzipped, that no case may overlap with."""
    earlier_samples: list[Value] = []
    """Samples that no case may overlap with, besides the criteria's own."""
    max_overlap: UnitShare = 0
    """The share of a case's word 13-grams that those may hold."""
    candidates: list[Value] = []
    """Models or vendors that will be tried on these cases, besides the lineup's."""

    @field_validator("corpora", "earlier_samples", "candidates", mode="before")
    @classmethod
    def _none_or_one(cls, written: object) -> object:
        return [written] if isinstance(written, str) else written or []

    @field_validator("attributes")
    @classmethod
    def _are_columns(cls, attributes: dict[str, list[str]]) -> dict[str, list[str]]:
        _distinct([*attributes])
        if taken := [name for name in attributes if name.casefold() in RESERVED]:
            raise ValueError(f"{code(taken[0])} is a column with a meaning of its own. Rename it.")
        return {name.casefold(): values for name, values in attributes.items()}

    @field_validator("sample")
    @classmethod
    def _is_json_lines(cls, path: str) -> str:
        if not path.lower().endswith(".jsonl"):
            raise ValueError("The sample is written as JSON Lines. End its name with `.jsonl`.")
        return path
