"""The built-in assertions, as pure functions of a check, a case and an answer."""

import json
import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import regex

from adoptgate.providers.messages import Reply
from adoptgate.spec import numbers, templates
from adoptgate.spec.checks import Check, steps
from adoptgate.spec.limits import PATTERN_SECONDS
from adoptgate.spec.samples import Item

# Not the 12 of `POL-12` or of `A12`, which are names.
_NUMBER = re.compile(
    r"(?<![\w.])(?<![^\W\d]-)((?<!\w)[-\u2212])?[$€£]?((?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
    r"(?:[eE][-+]?\d+)?|\.\d+)"
)
_NOTHING = object()


class Undecidable(Exception):
    """The check could not be made, which is neither a pass nor a failure. It quotes no answer."""


def applies(check: Check, item: Item) -> bool:
    """A column that has left the sample excuses no case from an earlier check."""
    return all(
        column not in item.cells
        or item.text(column).strip().casefold() in [value.casefold() for value in values]
        for column, values in check.when.items()
    )


def holds(check: Check, item: Item, reply: Reply) -> bool:
    if not all(item.text(column).strip() for column in check.columns):
        raise Undecidable("the case has no value for a placeholder")
    if check.calls_tool or check.never_calls:
        return _about_tools(check, item, reply)
    value: Any = reply.text
    if check.at or check.valid_json or check.json_schema:
        value = _value_at(_json(reply.text), check.at)
    if value is _NOTHING:
        return False
    try:
        return _about_a_value(check, item, value)
    except TimeoutError as error:
        raise Undecidable("the pattern is too slow on this answer") from error


def _about_a_value(check: Check, item: Item, value: Any) -> bool:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    fold: Callable[[str], str] = str.casefold if check.ignore_case else str
    if check.equals:
        wanted = _filled(check.equals, item)
        is_text = isinstance(value, str)
        return fold(text.strip()) == fold(wanted.strip()) if is_text else _same(wanted, value)
    if check.contains:
        return fold(_filled(check.contains, item)) in fold(text)
    if check.lacks:
        return fold(_filled(check.lacks, item)) not in fold(text)
    if check.matches:
        flags = regex.IGNORECASE if check.ignore_case else 0
        return bool(regex.search(pattern(check, item), text, flags, timeout=PATTERN_SECONDS))
    if check.number:
        found, target = _last_number(text), wanted_number(check, item)
        return abs(found - target) <= check.tolerance + 4 * math.ulp(abs(target) + check.tolerance)
    if check.words:
        most = math.inf if check.words.max is None else check.words.max
        return check.words.min <= len(text.split()) <= most
    return not check.json_schema or _fits(json.dumps(check.json_schema), value)


def _about_tools(check: Check, item: Item, reply: Reply) -> bool:
    name = _filled(check.calls_tool or check.never_calls or "", item)
    calls = [call for call in reply.tool_calls if call.name == name]
    if check.never_calls:
        return not calls
    wanted = _filled_throughout(check.arguments, item)
    return any(
        isinstance(call.arguments, dict)
        and all(_same(wanted[key], call.arguments.get(key, _NOTHING)) for key in wanted)
        for call in calls
    )


def pattern(check: Check, item: Item) -> str:
    def literally(column: str) -> str:
        return f"(?:{regex.escape(item.text(column).strip())})"

    return templates.fill(check.matches or "", literally)


def wanted_number(check: Check, item: Item) -> float:
    try:
        return numbers.number(_filled(check.number or "", item))
    except ValueError as error:
        raise Undecidable("the wanted value is not a plain number") from error


def _filled(template: str, item: Item) -> str:
    return templates.fill(template, lambda column: item.text(column).strip())


def _filled_throughout(value: Any, item: Item) -> Any:
    if isinstance(value, dict):
        return {key: _filled_throughout(inner, item) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled_throughout(inner, item) for inner in value]
    return _filled(value, item) if isinstance(value, str) else value


def _same(wanted: Any, found: Any) -> bool:
    """As JSON values. A case's cells are text, so wanted text may spell a number or a list."""
    if isinstance(wanted, str) and not isinstance(found, str):
        wanted = _json(wanted)
    if isinstance(wanted, dict) and isinstance(found, dict):
        return wanted.keys() == found.keys() and all(_same(wanted[k], found[k]) for k in wanted)
    if isinstance(wanted, list) and isinstance(found, list):
        return len(wanted) == len(found) and all(map(_same, wanted, found))
    same_kind = isinstance(wanted, bool) == isinstance(found, bool)
    return found is not _NOTHING and same_kind and bool(wanted == found)


def _last_number(text: str) -> float:
    for sign, digits in _NUMBER.findall(text)[-1:]:
        return float(digits.replace(",", "")) * (-1 if sign else 1)
    return math.nan


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=_not_json)
    except (ValueError, RecursionError):
        return _NOTHING


def _not_json(constant: str) -> None:
    raise ValueError(constant)


def _value_at(value: Any, path: str | None) -> Any:
    for step in steps(path) if path else ():
        if isinstance(value, list):
            value = {str(index): inner for index, inner in enumerate(value)}
        value = value.get(step, _NOTHING) if isinstance(value, dict) else _NOTHING
    return value


def _fits(schema: str, value: Any) -> bool:
    from referencing.exceptions import Unresolvable

    try:
        return bool(_validator(schema).is_valid(value))
    except (Unresolvable, RecursionError, ArithmeticError, regex.error) as error:
        raise Undecidable("the schema cannot be applied to this answer") from error


@cache
def _validator(schema: str) -> Any:
    import jsonschema
    from referencing import Registry

    def timed_pattern(_: Any, wanted: str, value: Any, __: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not regex.search(wanted, value, timeout=PATTERN_SECONDS):
            yield jsonschema.ValidationError("no match")

    extend: Any = jsonschema.validators.extend
    timed = extend(jsonschema.Draft202012Validator, {"pattern": timed_pattern})
    return timed(json.loads(schema), registry=Registry())  # an empty registry fetches nothing
