"""The JSON object that gives a verdict, found among prose and code fences."""

import json
import re
from collections.abc import Iterator
from typing import Any

from adoptgate.judging.doubt import Doubt, is_quoted, tokens

MOST_OBJECTS = 200

_OPENS = re.compile(r'\{\s*+(?:"|//|/\*)')
_STRING = r'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)'
_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_BRACES = re.compile(rf"{_STRING}|{_COMMENT}|[{{}}]", re.DOTALL)
_COMMENTS = re.compile(rf"({_STRING})|{_COMMENT}", re.DOTALL)
_LAST_COMMAS = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])", re.DOTALL)
_BACKSLASHES = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')
_FENCES = re.compile(r"\A```\w*|```\Z")


def find(text: str, key: str, answer: str) -> dict[str, Any]:
    """The one object that gives `key`, leaving aside any that is quoted from the answer."""
    found: list[dict[str, Any]] = []
    whole = _FENCES.sub("", text.strip()).strip()
    names_key = re.compile(rf"""[{{,]\s*+['\u201c]?{key}['\u201d]?\s*+:|"{key}"\s*+:""", re.I)
    for part, is_object in _parts(text):
        value = _parsed(part, key) if is_object else None
        if value is not None and key in value:
            if part == whole or not is_quoted(tokens(part), answer):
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
        return bool(names_key.search(part)) and not is_quoted(tokens(part), answer)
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
    """Without the slips that leave no doubt: comments, a last comma, LaTeX's backslashes."""
    written = _LAST_COMMAS.sub(r"\1", _COMMENTS.sub(r"\1 ", written))
    return _BACKSLASHES.sub(lambda found: found[1] or r"\\", written)


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs) and any(value[key] != given for key, given in pairs):
        raise ValueError("one key, two values")
    return value


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_conflicts)
