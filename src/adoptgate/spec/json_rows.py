"""JSON Lines and JSON arrays: objects one after another, each with the line that it starts on."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from adoptgate.errors import Invalid, Place
from adoptgate.spec import columns, limits
from adoptgate.spec.columns import Layout, Record, Wanted
from adoptgate.spec.decoding import with_plain_line_ends
from adoptgate.text import code

_BETWEEN = re.compile(r"[\s,\ufeff]*")
_ARRAY_OPENS, _ARRAY_CLOSES = re.compile(r"\s*\["), re.compile(r"\]\s*\Z")
_TOO_DEEP = f"it nests over {limits.DEPTH} levels"


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("it gives one key twice")
    return record


# A cell's own number stays as it was written, so that it is the same cell in a CSV file.
_DECODER = json.JSONDecoder(
    parse_int=str,
    parse_float=str,
    parse_constant=str,
    object_pairs_hook=without_repeats,
    strict=False,
)


def records(path: str, text: str, wanted: Wanted) -> Iterator[Record]:
    array = _ARRAY_OPENS.match(text)
    position = array.end() if array else 0
    line_end = "\n" if "\n" in text else "\r"
    line, start = 1, 0
    layouts: dict[tuple[str, ...], Layout] = {}
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        line, start = line + text.count(line_end, start, gap.end()), gap.end()
        if array and _ARRAY_CLOSES.match(text, start):
            break
        try:
            record, position = _record(text, start)
        except (ValueError, RecursionError) as error:
            raise _unreadable(error, Place(path, line)) from error
        if all(cell == "" for cell in record.values()):
            continue
        if (keys := tuple(record)) not in layouts:
            layouts[keys] = wanted.layout(keys, Place(path, line))
        yield line, layouts[keys], [*record.values()]
    else:
        if array:
            raise Invalid("The JSON array is never closed.", "Save all of it.", Place(path, line))
    if layouts:  # a column that is not required may be absent from some rows, but not from all
        seen = {columns.column(key): None for keys in layouts for key in keys}
        columns.require(wanted.aliases.values(), seen, Place(path))


def _record(text: str, start: int) -> tuple[dict[str, Any], int]:
    record, end = _DECODER.raw_decode(text, start)
    if not isinstance(record, dict):
        raise ValueError("it is not an object")
    typed: dict[str, Any] = {}
    for key, cell in record.items():
        if isinstance(cell, str) and cell.isascii() and key.isascii() and "\r" not in cell:
            continue  # nearly every cell
        check_value(key)
        if isinstance(cell, str):
            record[key] = with_plain_line_ends(cell)
        elif isinstance(cell, dict | list):
            typed = typed or json.loads(text[start:end], strict=False)
            record[key] = typed[key]  # numbers inside a structure stay numbers
        else:
            record[key] = "" if cell is None else json.dumps(cell)
        check_value(record[key])
    return record, end


def check_value(value: object, depth: int = 0) -> None:
    """Raises `ValueError` for what Python's JSON reader takes, but no request could carry."""
    if isinstance(value, str):
        if not value.isascii():
            value.encode()
    elif depth > limits.DEPTH:
        raise ValueError(_TOO_DEEP)
    elif isinstance(value, dict | list):
        for inner in (*value, *value.values()) if isinstance(value, dict) else value:
            check_value(inner, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("it holds a number that is not finite")


def explain(error: Exception) -> str:
    """Why some JSON or TOML cannot be read, to follow a colon."""
    if isinstance(error, UnicodeEncodeError):
        return f"{code(ascii(error.object[error.start])[1:-1])} is only half of a character"
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        problem = error.msg.removesuffix(" at")
        return f"{problem[0].lower()}{problem[1:]} at line {error.lineno}, column {error.colno}"
    return str(error).partition(";")[0]


def _unreadable(error: Exception, place: Place) -> Invalid:
    is_half = isinstance(error, UnicodeEncodeError)
    fix = "Remove it." if is_half else "Write one plain JSON object for each row."
    return Invalid(f"This record cannot be read: {explain(error)}.", fix, place)
