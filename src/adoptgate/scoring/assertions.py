"""The built-in assertions, as pure functions of a check, a case and an answer."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import regex

from adoptgate.config.cells import last_in, with_thousands
from adoptgate.config.checks import Check
from adoptgate.config.columns import path_steps
from adoptgate.config.datasets import Item
from adoptgate.config.limits import PATTERN_SECONDS
from adoptgate.config.lineup import fill_template, placeholders
from adoptgate.providers.messages import Reply
from adoptgate.scoring.normalization import normalized, without_emphasis
from adoptgate.text import code, codes, count

MOST_ALTERNATIVES = 10_000

# Scripts without spaces: a Chinese or Japanese character is a word, as word processors count it.
# Thai and its neighbours are alphabetic, so four characters are taken for a word.
_UNSPACED_WORD = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc]|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]{1,4}"
)
_NOT_ASCII = re.compile(r"\\[\0-\x7f]|\\?([^\0-\x7f])")
_CHARACTER_CODE = re.compile(r"\\[uUxN]")
# A worked solution in GSM8K's form ends with `#### 72`.
_WORKING = re.compile(r"\A.*^#### ", re.DOTALL | re.MULTILINE)
_ESCAPE = re.compile(r"\\([-$%.#_()\[\]])|\\!")  # Markdown's and LaTeX's
_FOOTNOTE = re.compile(r"\[\^\d+\]|【[\d:]+†[^】]{0,80}】")
_CITATION = re.compile(r"(?:\[\d{1,2}(?:, ?\d{1,2})*\])+")
_NOTHING = object()


class Undecidable(Exception):
    """The check could not be made, which is neither a pass nor a failure. It quotes no answer."""


def applies(check: Check, item: Item) -> bool:
    """Whether a check applies to a case. If a `when` column is gone from the sample, it does."""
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
    if check.calls_in_order:
        called = (call.name for call in reply.tool_calls)
        return all(name in called for name in _tools_in_order(check, item))  # `in` moves on
    if check.max_tool_calls is not None:
        return len(reply.tool_calls) <= check.max_tool_calls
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
    if check.equals and any(isinstance(item.cells[name], dict) for name in check.columns):
        return _same(_json(_filled(check.equals, item)), value)
    if check.equals and not isinstance(value, str):
        if isinstance(value, list | dict):
            return _same(_filled(check.equals, item), value)
        return any(_same(wanted, value) for wanted in _alternatives(check.equals, item))
    if written := check.equals or check.contains or check.lacks:
        wanted = {*_alternatives(written, item), _filled(written, item)}  # or the list as a whole
        return _has_text(check, wanted, text) != bool(check.lacks)
    if check.matches:
        flags = regex.IGNORECASE if check.ignore_case else 0
        text = text if _is_exact(check.matches) else normalized(text)
        return bool(regex.search(pattern(check, item), text, flags, timeout=PATTERN_SECONDS))
    if check.number:
        targets, found = wanted_numbers(check, item), _last_number(text)
        return found is not None and any(
            abs(found - target) <= check.tolerance + 4 * math.ulp(abs(target) + check.tolerance)
            for target in targets
        )
    if check.words:
        most = math.inf if check.words.max is None else check.words.max
        return check.words.min <= _count_words(normalized(text)) <= most
    return not check.json_schema or _fits(json.dumps(check.json_schema), value)


def _has_text(check: Check, alternatives: set[str], answer: str) -> bool:
    def folded(text: str) -> str:
        text = re.sub(r"\s+", " ", normalized(text))
        return text.casefold().replace("i\u0307", "i") if check.ignore_case else text

    text = folded(answer)
    rendered = "" if check.equals else _as_rendered(text)
    for wanted in alternatives:
        if check.equals:
            is_found = folded(wanted).strip() == text.strip()
        elif any(map(str.isalnum, wanted)) or (wanted.isascii() and not re.search(r"\s", wanted)):
            is_found = folded(wanted) in text or folded(wanted) in rendered
        else:  # the check is about the characters themselves, such as a curly quote or a line break
            is_found = wanted in answer
        if is_found:
            return True
    return False


def _as_rendered(text: str) -> str:
    return without_emphasis(_ESCAPE.sub(r"\1", _FOOTNOTE.sub("", text)))


def _last_number(answer: str) -> float | None:
    """None if it is in brackets after another number, since it may then be a citation."""
    text = _as_rendered(normalized(answer))
    found, outside = last_in(text), last_in(_CITATION.sub(" ", text))
    return found if outside in (None, found) else None


def _count_words(text: str) -> int:
    spaced, unspaced = _UNSPACED_WORD.subn(" ", text.replace("\u2014", " "))
    return unspaced + sum(any(map(str.isalnum, word)) for word in spaced.split())


def _about_tools(check: Check, item: Item, reply: Reply) -> bool:
    names = _alternatives(check.calls_tool or check.never_calls or "", item)
    calls = [call for call in reply.tool_calls if call.name in names]
    if check.never_calls:
        return not calls
    wanted = _filled_throughout(check.arguments, item)
    return any(
        isinstance(call.arguments, dict)
        and all(_same(wanted[key], call.arguments.get(key, _NOTHING)) for key in wanted)
        for call in calls
    )


def _tools_in_order(check: Check, item: Item) -> list[str]:
    """A placeholder whose cell is a list stands for each of its tools in turn."""
    return [name for one in check.calls_in_order or () for name in _alternatives(one, item)]


_VERBS = {
    "equals": "equals",
    "contains": "contains",
    "lacks": "does not contain",
    "calls_tool": "calls",
    "never_calls": "never calls",
}


def expectation(check: Check, item: Item) -> str:
    """What a check wants of an answer to this case, such as "contains `Oslo` or `Bergen`".

    Backticks mark values. It may quote the case, so it is as private as the sample.
    """
    try:
        wanted = _expectation(check, item)
    except Undecidable as error:
        return f"cannot be checked: {error}"
    at, case = f"{code(check.at)} " if check.at else "", ", in any case" * check.ignore_case
    return f"{at}{wanted}{case}"


def _expectation(check: Check, item: Item) -> str:
    if verb := _VERBS.get(check.assertion):
        written = getattr(check, check.assertion)
        is_json = check.equals and check.at
        values = [_filled(written, item)] if is_json else _alternatives(written, item)
        listed = " or ".join(map(code, values)) if len(values) < 4 else f"any of {codes(values, 3)}"
        arguments = json.dumps(_filled_throughout(check.arguments, item), ensure_ascii=False)
        return f"{verb} {listed}" + (f" with {code(arguments)}" if check.arguments else "")
    if check.matches:
        return f"matches {code(_filled(check.matches, item))}"
    if check.number:
        numbers = " or ".join(f"{one:.15g}" for one in wanted_numbers(check, item)[:3])
        within = f", within {check.tolerance:g}" if check.tolerance else ""
        return f"has {numbers} as its last number{within}"
    if check.words:
        if check.words.max is None:
            return f"has at least {count(check.words.min, 'word')}"
        fewest = f"{check.words.min:,} to" if check.words.min else "at most"
        return f"has {fewest} {count(check.words.max, 'word')}"
    if check.calls_in_order:
        return f"calls {codes(_tools_in_order(check, item))} in this order"
    if check.max_tool_calls is not None:
        return f"makes at most {count(check.max_tool_calls, 'tool call')}"
    if check.python:
        return f"passes {code(check.python)}"
    return "is JSON that fits the schema" if check.json_schema else "is JSON"


def pattern(check: Check, item: Item) -> str:
    """The check's pattern for this case, with its characters normalized as the answer's are."""
    written = check.matches or ""
    spelled = str if _is_exact(written) else normalized

    def literally(column: str) -> str:
        return f"(?:{'|'.join(regex.escape(spelled(one)) for one in _values(item, column))})"

    filled = fill_template(written, literally)
    if _is_exact(written):
        return filled
    return _NOT_ASCII.sub(
        lambda found: regex.escape(normalized(found[1])) if found[1] else found[0],
        unicodedata.normalize("NFC", filled),
    )


@cache
def _is_exact(written: str) -> bool:
    """A pattern with a character code or an invisible character is run on the answer as it is."""
    return bool(_CHARACTER_CODE.search(written)) or not all(map(normalized, written))


def wanted_numbers(check: Check, item: Item) -> list[float]:
    written = _alternatives(check.number or "", item)
    try:
        return [with_thousands(_WORKING.sub("", normalized(one)).strip()) for one in written]
    except ValueError as error:
        raise Undecidable("the wanted value is not a plain number") from error


def check_values(check: Check, item: Item) -> None:
    """Raises `Undecidable` if a value that the check needs from this case is unusable."""
    written = getattr(check, check.assertion)
    if check.number:
        wanted_numbers(check, item)
    elif check.calls_in_order:
        _tools_in_order(check, item)
    elif isinstance(written, str) and not (check.equals and check.at):  # that compares JSON values
        _alternatives(written, item)


def _values(item: Item, column: str) -> list[str]:
    """The cell's text, or each entry if it is a list, which a CSV cell holds as JSON."""
    cell, text = item.cells.get(column), item.text(column).strip()
    listed = _json(text) if text.startswith("[") else None
    is_list = isinstance(listed, list) and listed and all(isinstance(one, str) for one in listed)
    values = [one.strip() for one in listed or ()] if is_list else [text]
    if isinstance(cell, dict | list) and not is_list:
        raise Undecidable("a placeholder's value is neither text nor a list of texts")
    if not all(normalized(one).strip() for one in values):
        raise Undecidable("a placeholder's value is blank")
    return values


def _alternatives(template: str, item: Item) -> list[str]:
    """The template filled in once for each entry of a list. Any of them counts as a match."""
    values = {column: _values(item, column) for column in placeholders(template)}
    if math.prod(map(len, values.values())) > MOST_ALTERNATIVES:
        raise Undecidable(f"its lists give over {MOST_ALTERNATIVES:,} alternatives")
    return [
        fill_template(template, dict(zip(values, chosen, strict=True)).__getitem__)
        for chosen in product(*values.values())
    ]


def _filled(template: str, item: Item) -> str:
    return fill_template(template, lambda column: item.text(column).strip())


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


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=_not_json)
    except (ValueError, RecursionError):
        return _NOTHING


def _not_json(constant: str) -> None:
    raise ValueError(constant)


def _value_at(value: Any, path: str | None) -> Any:
    for step in path_steps(path) if path else ():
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
