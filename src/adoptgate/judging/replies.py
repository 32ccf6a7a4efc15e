"""A judge's reply read as a grade. Whatever is in doubt is unscored, never guessed."""

import json
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import regex

from adoptgate.spec.rubrics import Checklist, Graded, Labelled, Rubric

PATTERN_SECONDS = 1.0
_MOST_BRACES = 200
_THINKING = re.compile(r"\s*<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL)
_CONTINUES = re.compile(r"[.,]?\d|\s*(?:/|out of)\s*(\d+(?:\.\d+)?)|\s?%")


@dataclass(frozen=True, slots=True)
class Grade:
    score: float | None
    """From 0 to 1. None where a reply is wanted for its text alone."""
    label: str | None = None
    parts: dict[str, float] | None = None
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Unscored:
    cause: str
    """Goes to the ledger, so it never quotes the reply."""


def read(rubric: Rubric, reply: str, answer: str) -> Grade | Unscored:
    """`answer` is what was graded: a verdict quoted from it is not the judge's."""
    if rubric.pattern is not None:
        written = by_pattern(rubric.pattern, reply, answer, rubric)
        return written if isinstance(written, Unscored) else _grade(rubric, written, reply)
    key = {"graded": "score", "checklist": "checks", "label": "label"}[rubric.kind]
    found = json_object(reply, key, answer)
    if isinstance(found, Unscored):
        return found
    return _grade(rubric, found[key], str(found.get("reason", "")))


def _grade(rubric: Rubric, verdict: object, reason: str) -> Grade | Unscored:
    if isinstance(rubric, Checklist):
        answers = verdict if isinstance(verdict, dict) else {}
        if not all(isinstance(answers.get(name), bool) for name in rubric.questions):
            return Unscored("unreadable: a question has no true or false")
        parts = {name: float(answers[name]) for name in rubric.questions}
        return Grade(sum(parts.values()) / len(parts), parts=parts, reason=reason)
    try:
        label = rubric.label(str(verdict)) if isinstance(rubric, Labelled) else None
        return Grade(rubric.score(str(verdict)), label, reason=reason)
    except ValueError:
        wanted = "a number on the scale" if isinstance(rubric, Graded) else "one of the labels"
        return Unscored(f"unreadable: the verdict is not {wanted}")


def final_text(reply: str) -> str:
    """Without the thinking that local models put inline."""
    return reply[thought.end() :] if (thought := _THINKING.match(reply)) else reply


def json_object(reply: str, key: str, quoted_from: str = "") -> dict[str, Any] | Unscored:
    """The one JSON object in a reply that gives `key`, among any prose or code fences."""
    text = final_text(reply).strip()
    found: list[dict[str, Any]] = []
    position = 0
    for _ in range(_MOST_BRACES):
        if (start := text.find("{", position)) < 0:
            break
        try:
            value, position = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            if re.match(r'\{\s*"', text[start : start + 100]):
                # Whatever else was found may be a draft, or a part of this object.
                return Unscored("unreadable: the JSON is broken")
            position = start + 1
            continue
        alone = not text[:start].strip("`json\n ") and not text[position:].strip("`\n ")
        if key in value and (alone or text[start:position] not in quoted_from):
            found.append(value)
    else:
        return Unscored("unreadable: too many braces")
    if not found:
        return Unscored(f"unreadable: no {key} in the reply")
    if any(value[key] != found[-1][key] for value in found):
        return Unscored("unreadable: the reply gives two verdicts")
    return found[-1]


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs) and any(value[key] != given for key, given in pairs):
        raise ValueError("one key, two values")
    return value


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_conflicts)


def by_pattern(
    pattern: str, reply: str, answer: str, rubric: Rubric | None = None
) -> str | Unscored:
    """The pattern's last match. If that one is in doubt, no earlier match stands in for it."""
    text = final_text(reply)
    if not text.isascii():
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    try:
        matches = [
            match
            for match in regex.finditer(pattern, text, timeout=PATTERN_SECONDS)
            if not _inside_a_word(text, match.start())
        ]
        if not matches or _starts_again(pattern, text[matches[-1].end() :]):
            return Unscored("unreadable: the pattern finds no final verdict")
    except TimeoutError:
        return Unscored("unreadable: the pattern is too slow on this reply")
    last = matches[-1]
    group = 1 if last.re.groups else 0
    written = last[group] or ""
    if last[0] != written and last[0].strip() in answer:
        line = text[text.rfind("\n", 0, last.start()) + 1 :].strip("*_#. \n")
        if line != last[0].strip() or any(match[group] != written for match in matches):
            return Unscored("unreadable: the verdict may be quoted from the answer")
    if _is_a_fragment(text, *last.span(group), rubric):
        return Unscored("unreadable: the pattern caught only part of the verdict")
    return written


def _inside_a_word(text: str, position: int) -> bool:
    return 0 < position < len(text) and text[position - 1 : position + 1].isalpha()


def _starts_again(pattern: str, rest: str) -> bool:
    """Whether the words that lead up to a verdict return, as in `Score: 9 … Score: N/A`."""
    lead = regex.split(r"(?<!\\)\((?!\?[^P])", pattern)[0]
    try:
        return any(
            sum(map(str.isalpha, match[0])) > 1 and not _inside_a_word(rest, match.start())
            for match in regex.finditer(lead, rest, timeout=PATTERN_SECONDS)
        )
    except regex.error:
        return False


def _is_a_fragment(text: str, start: int, end: int, rubric: Rubric | None) -> bool:
    """The 7 of `7.5`, the 1 of `-1`, the 4 of `4/5` on a scale to 10, the pass of `not pass`."""
    before = text[max(0, start - 8) : start]
    if not isinstance(rubric, Graded):
        return _inside_a_word(text, end) or before.lower().endswith("not ")
    if re.search(r"(\d[.,/]?|[-\u2212.])$", before):
        return True
    more = _CONTINUES.match(text, end)
    out_of = more and (100.0 if more[0].endswith("%") else float(more[1] or "nan"))
    return more is not None and out_of != rubric.scale[1]
