"""promptfoo's assertions as checks, where a check asserts the same thing."""

import csv
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from adoptgate.config.checks import Check
from adoptgate.config.columns import as_cell, structure_in

CELL = "{{ cell }}"
"""Stands for the column that will hold each case's value."""

# In a CSV cell, any other text before a colon is part of an answer that is expected exactly.
_IN_A_CELL = re.compile(
    r"(?P<type>(not-)?(i?contains(-[a-z]+)?|is-[a-z-]+|equals|regex|starts-with|word-count|cost"
    r"|latency|similar(:(cosine|dot|euclidean))?|levenshtein|rouge-[nls]|bleu|gleu|meteor|webhook"
    r"|perplexity(-score)?|javascript|python|ruby|fn|eval|grade|llm-rubric|g-eval|factuality|pi"
    r"|model-graded-[a-z]+|answer-relevance|(context|conversation|trace|tool-call)-[a-z0-9-]+"
    r"|trajectory:[a-z-]+|classifier|moderation|guardrails|finish-reason|search-rubric|skill-used"
    r"|select-best|max-score))(\([\d.]+\))?(:(?P<value>.*))?",
    re.DOTALL,
)
_TEXT = re.compile(r"(?P<not>not-)?(?P<any_case>i)?contains(-(?P<of>any|all))?")


class LeftOut(Exception):
    """Why an assertion has no check. It completes the words "1 assertion ..."."""


@dataclass(frozen=True)
class CaseCheck:
    """A check without its name, and the value that one case has for it."""

    stem: str
    check: dict[str, Any]
    cell: list[str] | None = None


def from_cell(cell: str) -> dict[str, Any]:
    """The assertion in a CSV file's `__expected` column."""
    if not (found := _IN_A_CELL.fullmatch(cell.strip())):
        return {"type": "equals", "value": cell.strip()}
    value = (found["value"] or "").strip()
    return {"type": found["type"], "value": value or None}


def case_checks(assertion: dict[str, Any], render: Callable[[str], str]) -> list[CaseCheck]:
    kind = str(assertion.get("type"))
    if assertion.get("transform"):
        raise LeftOut("with a `transform`")
    if assertion.get("weight") == 0:
        raise LeftOut("of weight 0")
    value = assertion.get("value")
    if "file://" in json.dumps(value):
        raise LeftOut("whose value is in a file")
    found = _case_checks(kind, value, render)
    if not found:
        raise LeftOut(f"of type `{kind}`")
    for own in found:
        try:
            Check.model_validate({"name": own.stem, **own.check})
        except ValidationError as error:
            raise LeftOut(f"of type `{kind}` whose value no check takes") from error
    return found


def _case_checks(kind: str, value: Any, render: Callable[[str], str]) -> list[CaseCheck]:
    def text(one: Any) -> str:
        written = as_cell(one)
        if not (isinstance(written, str) and (filled := render(written)).strip()):
            raise LeftOut(f"of type `{kind}` whose value is not text")
        # A check trims its value, and would find " no " in "know".
        if "contains" in kind and filled != filled.strip(" "):
            raise LeftOut(f"of type `{kind}` whose value has a space at an end")
        return filled

    if (form := _TEXT.fullmatch(kind)) and not (form["not"] and form["of"] == "all"):
        name = "lacks" if form["not"] else "contains"
        check = {name: CELL, **({"ignore_case": True} if form["any_case"] else {})}
        stem = name + "_any_case" * bool(form["any_case"])
        if not form["of"]:
            return [CaseCheck(stem, check, [text(value)])]
        listed = value if isinstance(value, list) else _split(text(value))
        if form["of"] == "all":
            return [CaseCheck(stem, check, [text(one)]) for one in listed]
        return [CaseCheck(stem, check, [*map(text, listed)])] if listed else []
    match kind, structure_in(value):
        case "equals", _:
            return [CaseCheck("equals", {"equals": CELL}, [text(value)])]
        case "not-equals", _:
            return [CaseCheck("differs", {"matches": rf"\A(?!\s*{CELL}\s*\Z)"}, [text(value)])]
        case "starts-with", _:
            return [CaseCheck("starts_with", {"matches": rf"\A\s*{CELL}"}, [text(value)])]
        case "regex", _:
            return [CaseCheck("matches", {"matches": text(value)})]
        case "not-regex", _:
            return [CaseCheck("never_matches", {"matches": rf"\A(?![\s\S]*?(?:{text(value)}))"})]
        case "is-json", None:
            return [CaseCheck("valid_json", {"valid_json": True})]
        case "is-json", dict(schema):
            return [CaseCheck("json_schema", {"json_schema": schema})]
        case "word-count", size if size is not None:
            limits = size if isinstance(size, dict) else {"min": size, "max": size}
            return [CaseCheck("words", {"words": limits})]
    return []


def _split(values: str) -> list[str]:
    row = next(csv.reader([values.replace("\n", " ")], skipinitialspace=True))
    return [one.strip() for one in row]
