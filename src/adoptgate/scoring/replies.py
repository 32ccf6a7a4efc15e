"""Reads a judge's reply as a grade. A reply that is not clear is unscored, never guessed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from adoptgate.config import limits
from adoptgate.config.cells import canonical
from adoptgate.config.lineup import Checklist, Graded, Rubric
from adoptgate.scoring.matching import Doubt, find_verdict, is_quoted, verdict_tokens
from adoptgate.scoring.normalization import without_thinking
from adoptgate.scoring.qualifiers import without_scale

MOST_OBJECTS = 200

_OPENS = re.compile(r'\{\s*+(?:"|//|/\*)')
_STRING = r'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)'
_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_BRACES = re.compile(rf"{_STRING}|{_COMMENT}|[{{}}]", re.DOTALL)
_COMMENTS = re.compile(rf"({_STRING})|{_COMMENT}", re.DOTALL)
_LAST_COMMAS = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])", re.DOTALL)
_BACKSLASHES = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')
_FENCES = re.compile(r"\A```\w*|```\Z")


def find_object(text: str, key: str, answer: str) -> dict[str, Any]:
    """The one object that gives `key`, leaving aside any that is quoted from the answer."""
    found: list[dict[str, Any]] = []
    whole = _FENCES.sub("", text.strip()).strip()
    names_key = re.compile(rf"""[{{,]\s*+['\u201c]?{key}['\u201d]?\s*+:|"{key}"\s*+:""", re.I)
    for part, is_object in _parts(text):
        value = _parsed(part, key) if is_object else None
        if value is not None and key in value:
            if part == whole or not is_quoted(verdict_tokens(part), answer):
                found.append(value)
        elif value is None and _has_broken_verdict(part, is_object, names_key, answer):
            # Whatever else was found may be a draft, or a piece of this object.
            raise Doubt("the JSON is broken")
    if not found:
        raise Doubt(f"no {key} in the reply")
    if any(value[key] != found[-1][key] for value in found):
        raise Doubt("the reply gives two verdicts")
    return found[-1]


def _has_broken_verdict(
    part: str, is_object: bool, names_key: re.Pattern[str], answer: str
) -> bool:
    if is_object:
        return bool(names_key.search(part)) and not is_quoted(verdict_tokens(part), answer)
    # In prose, `, score: 7` is a remark; inside braces or quotation marks, it was meant as JSON.
    return any(
        named[0][0] != "," or 0 <= part.find("{") < named.start()
        for named in names_key.finditer(part)
    )


def _parts(text: str) -> Iterator[tuple[str, bool]]:
    """The text in order, and for each part whether it looks like an object."""
    position = 0
    for _ in range(MOST_OBJECTS + 1):
        if not (opening := _OPENS.search(text, position)):
            yield text[position:], False
            return
        yield text[position : opening.start()], False
        position = _end_of_object(text, opening.start())
        yield text[opening.start() : position], True
    raise Doubt(f"over {MOST_OBJECTS} JSON objects")


def _end_of_object(text: str, start: int) -> int:
    depth = 0
    for piece in _BRACES.finditer(text, start):
        depth += (piece[0] == "{") - (piece[0] == "}")
        if depth == 0:
            return piece.end()
    raise Doubt("the JSON is broken")


def _parsed(written: str, key: str) -> dict[str, Any] | None:
    for repair in (str, _mended):
        try:
            pairs = _DECODER.decode(repair(written)).items()
            return _without_conflicts([(key if k.lower() == key else k, v) for k, v in pairs])
        except (ValueError, RecursionError):
            continue
    return None


def _mended(written: str) -> str:
    """Repairs unambiguous slips in JSON: comments, a trailing comma, LaTeX's backslashes."""
    written = _LAST_COMMAS.sub(r"\1", _COMMENTS.sub(r"\1 ", written))
    return _BACKSLASHES.sub(lambda found: found[1] or r"\\", written)


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs) and any(value[key] != given for key, given in pairs):
        raise ValueError("one key, two values")
    return value


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_conflicts)


_KEYS = {"graded": "score", "checklist": "checks", "label": "label"}
_NAMES_THE_TOP = re.compile(r"max(imum)?(_?(score|points))?|out_?of", re.IGNORECASE)
_SCALE = re.compile(r"\[?(?:\d+ ?(?:-|to|,) ?)?(\d+)\]?")  # `5`, `1-5` or `[1, 5]`
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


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
    key = _KEYS[rubric.kind]
    found = json_object(reply, key, answer)
    if isinstance(found, Unscored):
        return found
    tops = [str(value) for name, value in found.items() if _NAMES_THE_TOP.fullmatch(name)]
    if scale := _SCALE.fullmatch(str(found.get("scale"))):
        tops.append(scale[1])
    if isinstance(rubric, Graded) and any(canonical(top) != rubric.scale[1] for top in tops):
        return Unscored("unreadable: the verdict is on another scale")
    reason = found.get("reason")
    return _grade(rubric, found[key], reason if isinstance(reason, str) else "")


def json_object(reply: str, key: str, quoted_from: str = "") -> dict[str, Any] | Unscored:
    """The one JSON object in a reply that gives `key`, among any prose or code fences."""
    try:
        return find_object(_to_read(reply, quoted_from), key, quoted_from)
    except Doubt as doubt:
        return Unscored(f"unreadable: {doubt}")


def by_pattern(
    pattern: str, reply: str, answer: str, rubric: Rubric | None = None
) -> str | Unscored:
    """The first group of the pattern's last match, if that is beyond doubt."""
    try:
        return find_verdict(pattern, _to_read(reply, answer), answer, rubric)
    except Doubt as doubt:
        return Unscored(f"unreadable: {doubt}")


def _to_read(reply: str, answer: str) -> str:
    if len(reply) > limits.REPLY_CHARACTERS:
        raise Doubt(f"the reply is over {limits.REPLY_CHARACTERS:,} characters long")
    return without_thinking(reply, answer)


def _grade(rubric: Rubric, verdict: object, reason: str) -> Grade | Unscored:
    reason = reason.encode(errors="replace").decode()  # JSON can spell half a character
    if isinstance(rubric, Checklist):
        answers = verdict if isinstance(verdict, dict) else {}
        said = {name: _text(answers.get(name)).casefold() for name in rubric.questions}
        if not all(word in _TRUTHS for word in said.values()):
            return Unscored("unreadable: a question has no true or false")
        parts = {name: _TRUTHS[word] for name, word in said.items()}
        return Grade(sum(parts.values()) / len(parts), parts=parts, reason=reason)
    written = _text(verdict)
    try:
        if isinstance(rubric, Graded):
            return Grade(rubric.score(without_scale(written, rubric)), reason=reason)
        return Grade(rubric.score(written), rubric.label(written), reason=reason)
    except ValueError:
        wanted = "a number on the scale" if isinstance(rubric, Graded) else "one of the labels"
        return Unscored(f"unreadable: the verdict is not {wanted}")


def _text(verdict: object) -> str:
    """`null` is no verdict, even where one of the labels is `none`."""
    return str(verdict).strip() if isinstance(verdict, str | int | float) else ""
