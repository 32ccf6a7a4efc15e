"""Data files as rows: CSV, TSV, JSON Lines or a JSON array."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from adoptgate.errors import Invalid, Place
from adoptgate.spec.decoding import decode
from adoptgate.text import code, codes

MAX_BYTES = 2_000_000_000
HEADER_WITHIN = 20  # rows; a title may stand above the header

# A cell is text, or a list or mapping from a JSON file. Keys are in lower case.
Row = dict[str, Any]

_DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

csv.field_size_limit(MAX_BYTES)


def number(written: str) -> float:
    """A finite number, with a decimal point or a decimal comma."""
    written = written.strip()
    if _MAYBE_THOUSANDS.fullmatch(written):
        raise ValueError(f"{code(written)} could have a decimal comma or a thousands comma")
    if _DECIMAL.fullmatch(written) and math.isfinite(value := float(written.replace(",", "."))):
        return value
    raise ValueError(f"{code(written)} is not a number")


def rows(
    path: str, content: bytes, required: Sequence[str], aliases: Mapping[str, str]
) -> Iterator[tuple[int, Row]]:
    """Each row with its line. `aliases` maps our column names to the file's."""
    if len(content) > MAX_BYTES:
        raise Invalid(f"The file is over {MAX_BYTES:,} bytes.", "Use fewer rows.", Place(path))
    text = decode(content)
    wanted = [aliases.get(name, name) for name in required]
    is_json = path.lower().endswith((".json", ".jsonl", ".ndjson"))
    for line, row in _json_rows(path, text) if is_json else _delimited_rows(path, text, wanted):
        if absent := [name for name in (*wanted, *aliases.values()) if name not in row]:
            raise _no_column(absent[0], list(row), Place(path, line))
        if aliases:
            renamed = {ours: row[theirs] for ours, theirs in aliases.items()}
            row = {name: row[name] for name in row if name not in aliases.values()} | renamed
        yield line, row


def _no_column(name: str, found: Sequence[str], place: Place) -> Invalid:
    return Invalid(
        f"There is no {code(name)} column, only {codes(found) or 'none'}.",
        "Add it, or map another name with `columns` beside `path`.",
        place,
    )


def _names(header: Sequence[str], place: Place) -> list[str]:
    names = [name.strip().casefold() for name in header]
    if len(set(named := [name for name in names if name])) < len(named):
        repeated = next(name for name in named if named.count(name) > 1)
        raise Invalid(f"Two columns are named {code(repeated)}.", "Rename one.", place)
    return names


def _delimited_rows(path: str, text: str, wanted: Sequence[str]) -> Iterator[tuple[int, Row]]:
    delimiter, header_row = _layout(path, text, wanted)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True)
    line = 1
    try:
        names = _names(next(islice(reader, header_row, None)), Place(path, reader.line_num))
        line = reader.line_num + 1
        for cells in reader:
            if "".join(cells).strip():
                row = dict(zip(names, cells, strict=False))
                if len(cells) != len(names) or row.pop("", "").strip():
                    raise Invalid(
                        f"This row has {len(cells)} cells, "
                        f"and the header names {sum(map(bool, names))}.",
                        f"Give each column one cell, and quote cells that hold {code(delimiter)}.",
                        Place(path, line),
                    )
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise Invalid(
            f"The quotes in this row do not pair up ({error}).",
            "Put the cell in double quotes, and double each quote inside it.",
            Place(path, line),
        ) from error


def _layout(path: str, text: str, wanted: Sequence[str]) -> tuple[str, int]:
    """The delimiter and the row under which the wanted columns appear."""
    top = text[:100_000]
    nearest: list[str] = []
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(top), delimiter=delimiter)
        for index, cells in enumerate(islice(reader, HEADER_WITHIN)):
            names = [cell.strip().casefold() for cell in cells]
            if set(wanted) <= set(names):
                return delimiter, index
            nearest = max(nearest, names, key=lambda row: (len(set(wanted) & set(row)), len(row)))
    raise _no_column(next(name for name in wanted if name not in nearest), nearest, Place(path, 1))


def _json_rows(path: str, text: str) -> Iterator[tuple[int, Row]]:
    """Objects one after another, whether in an array or on lines of their own."""
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_without_repeats
    )
    between = re.compile(r"[\s,]*")
    is_array = re.match(r"\s*\[", text)
    position, end = (is_array.end(), len(text.rstrip()) - 1) if is_array else (0, len(text))
    if is_array and text[end] != "]":
        raise Invalid("The JSON array is never closed.", "Save the whole file.", Place(path))
    line, counted = 1, 0
    while (gap := between.match(text, position)) and (position := gap.end()) < end:
        line, counted = line + text.count("\n", counted, position), position
        try:
            record, position = decoder.raw_decode(text, position)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            raise Invalid(
                f"This record cannot be read: {getattr(error, 'msg', error)}.",
                "Write one JSON object for each row.",
                Place(path, line),
            ) from error
        if any(isinstance(cell, dict | list) for cell in record.values()):
            # Only a cell's own number is text; numbers inside a structure stay numbers.
            typed = json.loads(text[counted:position])
            record |= {key: cell for key, cell in typed.items() if isinstance(cell, dict | list)}
        names = _names(list(record), Place(path, line))
        yield line, dict(zip(names, map(_cell, record.values()), strict=True))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("it gives one key twice")
    return record


def _cell(value: object) -> object:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else value
