"""Rows from CSV, TSV, JSON Lines, JSON, workbooks and Parquet, as people and tools save them."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from adoptgate.config import binary_tables, limits
from adoptgate.config.cells import column_key
from adoptgate.config.columns import (
    Layout,
    Record,
    Wanted,
    as_cell,
    is_shown,
    require_columns,
    with_derived,
)
from adoptgate.config.documents import blocks, open_text, with_plain_line_ends
from adoptgate.errors import Invalid, Place
from adoptgate.text import code, codes, count

HEADER_WITHIN = 50  # rows; a title may stand above the header
_DELIMITERS = {",": "a comma", ";": "a semicolon", "\t": "a tab", "|": "a bar"}

csv.field_size_limit(2**31 - 1)  # a cell may be as long as its file


class _Header(NamedTuple):
    lines_above: int
    cells: Sequence[str]
    delimiter: str = ","
    padded: bool = False
    """Typed with a space after each delimiter."""


def delimited_records(path: str, file: io.TextIOWrapper, wanted: Wanted) -> Iterator[Record]:
    file.reconfigure(newline=None)
    header = _find_header(_ways_to_split(file), wanted)
    file.seek(0)
    return _table_records(path, _split(path, file, header), wanted, header.delimiter)


def _split(path: str, file: Iterable[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    above, _, delimiter, padded = header
    lines = islice(file, above, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise Invalid(
            "The quotes in this row do not pair up.",
            "Put the cell in double quotes, and double each quote inside it.",
            Place(path, line),
        ) from error


def _table_records(
    path: str, rows: Iterator[tuple[int, list[str]]], wanted: Wanted, delimiter: str = ","
) -> Iterator[Record]:
    """The first of `rows` is the header."""
    line, header = next(rows)
    layout, names = wanted.layout(header, Place(path, line)), [*map(column_key, header)]
    require_columns(wanted.aliases.values(), names, Place(path, line))
    if not layout:
        raise Invalid("There is no header.", "Name each column in the first row.", Place(path))
    width, key = len(names), next(index for index, name in enumerate(names) if name)
    # Fast path: if the first named cell has data, the row is neither empty nor a header.
    unusual = {"", header[key].strip(), "\ufeff" + header[key].strip()}
    # pandas and R number the rows in a first column with no name.
    unnamed = [index for index, name in enumerate(names) if index and not name]
    for line, cells in rows:
        fits = len(cells) == width and not (unnamed and any(cells[i].strip() for i in unnamed))
        if (fits and cells[key].strip() not in unusual) or _holds_data(cells, names):
            if not fits:
                raise _misfit(cells, names, delimiter, Place(path, line))
            yield line, layout, cells


def workbook_records(path: str, content: bytes, wanted: Wanted) -> Iterator[Record]:
    """Of the one sheet that has data or, among several, the one with the wanted columns."""
    sheets = binary_tables.workbook_sheets(path, content)
    headers = {
        name: _find_header(
            (_Header(n, row[1]) for n, row in enumerate(rows[:HEADER_WITHIN])), wanted
        )
        for name, rows in sheets.items()
    }
    fitting = [name for name in sheets if _named(headers[name], wanted)] or [*sheets]
    if len(fitting) > 1:
        shown = codes(name for name in fitting if is_shown(column_key(name)))
        cause = f"Several sheets could hold the data: {shown}."
        raise Invalid(cause, "Hide or delete all but one.", Place(path))
    for name in fitting:
        rows = sheets[name][headers[name].lines_above :]
        width = max(len(cells) for _, cells in rows)
        padded = ((line, cells + [""] * (width - len(cells))) for line, cells in rows)
        yield from _table_records(path, padded, wanted)


def _holds_data(cells: Sequence[str], names: Sequence[str]) -> bool:
    """False for an empty row, and for a repeated header where two files were joined."""
    return any(map(str.strip, cells)) and [*map(column_key, cells)] != names


def _misfit(cells: Sequence[str], names: Sequence[str], delimiter: str, place: Place) -> Invalid:
    cause = f"This row has {count(len(cells), 'cell')}, and the header has {len(names):,}."
    if len(cells) == len(names):
        cause = "This row has a value in a column with no name."
    fix = f"Give each column a name and one cell. Quote a cell that holds {_DELIMITERS[delimiter]}."
    return Invalid(cause, fix, place)


def _ways_to_split(lines: Iterable[str]) -> Iterator[_Header]:
    for above, line in enumerate(islice(lines, HEADER_WITHIN)):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            yield _Header(
                above, cells, delimiter, line.count(f"{delimiter} ") == len(cells) - 1 > 0
            )


def _named(header: _Header, wanted: Wanted) -> set[str]:
    return wanted.known.intersection(map(column_key, header.cells))


def _find_header(rows: Iterable[_Header], wanted: Wanted) -> _Header:
    """The first row that names the required columns, or else the one that names most known ones."""
    likeliest, most = _Header(0, []), (0, 0)
    required = set(wanted.theirs)
    for header in rows:
        named, filled = _named(header, wanted), sum(map(bool, header.cells))
        if required and required <= named:
            return header
        likeness = len(named), filled if named else int(header.lines_above == 0 and filled > 1)
        if likeness > most:
            likeliest, most = header, likeness
        if not required and wanted.aliases.get("id", "id") in named:
            break
    return likeliest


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


Row = dict[str, Any]
"""By column name, in lower case. A cell is text, or a list or mapping from a JSON file."""


def _object_records(path: str, rows: Iterable[tuple[int, Row]], wanted: Wanted) -> Iterator[Record]:
    layouts: dict[tuple[str, ...], Layout] = {}
    for line, row in rows:
        if all(cell == "" for cell in row.values()):
            continue
        if (keys := tuple(row)) not in layouts:
            layouts[keys] = wanted.layout(keys, Place(path, line))
        yield line, layouts[keys], [*row.values()]
    if layouts:  # a column that is not required may be absent from some rows, but not from all
        seen = {column_key(key): None for keys in layouts for key in keys}
        require_columns(wanted.aliases.values(), seen, Place(path))


def _json_rows(path: str, file: io.TextIOWrapper, wanted: Wanted) -> Iterator[tuple[int, Row]]:
    above = 0  # the lines before this block
    for text in blocks(file):
        array = None if above else _ARRAY_OPENS.match(text)
        may_hold_rows = not (array or above) and not path.lower().endswith((".jsonl", ".ndjson"))
        text += file.read() if array else ""  # only JSON Lines comes in blocks
        position = array.end() if array else 0
        line_end = "\n" if above or "\n" in text else "\r"
        line, start = above + 1, 0
        while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
            line, start = line + text.count(line_end, start, gap.end()), gap.end()
            if array and _ARRAY_CLOSES.match(text, start):
                return
            try:
                record, position = _record(text, start)
            except (ValueError, RecursionError) as error:
                if rest := file.read():  # a record of several lines may go on past its block
                    text += rest
                    continue
                if isinstance(error, json.JSONDecodeError):
                    error.lineno += above
                raise _unreadable(error, Place(path, line)) from error
            if may_hold_rows and not text[position:].strip():
                text += file.read()  # to see whether it is the only record
            if may_hold_rows and not text[position:].strip() and (rows := _rows_in(record, wanted)):
                yield from _numbered(path, rows)
            else:
                yield line, record
            may_hold_rows = False
        if array:
            raise Invalid("The JSON array is never closed.", "Save all of it.", Place(path, line))
        above += text.count("\n")


def _rows_in(whole: Row, wanted: Wanted) -> list[Row]:
    """The rows of a file that is one object, or none if that object is itself a row."""
    if whole.keys() - {"index"} == {"columns", "data"}:  # pandas' `orient="split"`
        with suppress(TypeError, ValueError):
            return [
                dict(zip(map(str, whole["columns"]), row, strict=True)) for row in whole["data"]
            ]
    values = [*whole.values()]
    are_objects = all(isinstance(value, dict) for value in values)
    names_columns = bool(wanted.known.intersection(map(column_key, whole)))
    # Column by column: pandas keys each cell by its row's index, and others write lists.
    columns = [dict(enumerate(one)) if isinstance(one, list) else one for one in values]
    if all(isinstance(one, dict) for one in columns):
        index = dict.fromkeys(key for one in columns for key in one)
        is_table = names_columns and values[1:] and all(len(one) == len(index) for one in columns)
        if is_table or (are_objects and all(str(key).isdecimal() for key in index)):
            return [dict(zip(whole, (one.get(n) for one in columns), strict=True)) for n in index]
    if names_columns:
        return []
    if are_objects:  # keyed by id
        return [
            row if "id" in map(column_key, row) else {"id": key, **row}
            for key, row in whole.items()
        ]
    lists = [one for one in values if isinstance(one, list) and {*map(type, one)} == {dict}]
    return lists[0] if len(lists) == 1 else []  # such as `{"examples": [...]}`


def _numbered(path: str, rows: Iterable[Row]) -> Iterator[tuple[int, Row]]:
    """For rows that have no line of their own: a row's number stands for it."""
    for number, row in enumerate(rows, 1):
        try:
            check_value(row)
        except ValueError as error:
            raise _unreadable(error, Place(path, number)) from error
        yield (
            number,
            {
                key: with_plain_line_ends(cell) if isinstance(cell, str) else as_cell(cell)
                for key, cell in row.items()
            },
        )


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
            record[key] = as_cell(cell)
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


def explain_json_error(error: Exception) -> str:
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
    return Invalid(f"This record cannot be read: {explain_json_error(error)}.", fix, place)


_OPENS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_OTHER_FORMATS = {
    b"\x1f\x8b": "compressed with gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"ARROW1\0": "an Arrow file",
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"\xd0\xcf\x11\xe0": "an `.xls` workbook, or one with a password",
}


def read_rows(
    path: str,
    content: bytes,
    required: Sequence[str],
    aliases: Mapping[str, str],
    usual: Sequence[str] = (),
) -> Iterator[tuple[int, Row]]:
    """Each row with its line. `aliases` maps our column names to the file's."""
    return _as_rows(read_records(path, content, required, aliases, usual))


def mapped(
    path: str, rows: Iterable[tuple[int, Row]], aliases: Mapping[str, str]
) -> Iterator[tuple[int, Row]]:
    """Rows that were read with no aliases, under our column names."""
    wanted = _wanted([], aliases)
    return _as_rows(with_derived(path, _object_records(path, rows, wanted), wanted))


def read_records(
    path: str,
    content: bytes,
    required: Sequence[str],
    aliases: Mapping[str, str],
    usual: Sequence[str] = (),
) -> Iterator[Record]:
    """As `read_rows`, but without building a mapping for each row, for very large files."""
    wanted = _wanted(required, aliases, usual)
    for mark, kind in _OTHER_FORMATS.items():
        if content.startswith(mark):
            raise Invalid(f"This is {kind}.", "Save it as plain CSV, JSON or `.xlsx`.", Place(path))
    if content.startswith(binary_tables.WORKBOOK_MARK):
        records = workbook_records(path, content, wanted)
    elif content.startswith(binary_tables.PARQUET_MARK) and b"\0" in content:
        rows = _numbered(path, binary_tables.parquet_rows(path, content))
        records = _object_records(path, rows, wanted)
    else:
        file = open_text(path, content)
        top = next((block for block in blocks(file) if not block.isspace()), "")
        file.seek(0)
        if path.lower().endswith((".json", ".jsonl", ".ndjson")) or _OPENS_AS_JSON.match(top):
            records = _object_records(path, _json_rows(path, file, wanted), wanted)
        else:
            records = delimited_records(path, file, wanted) if top else iter(())
    return with_derived(path, records, wanted) if aliases else records


def _wanted(
    required: Sequence[str], aliases: Mapping[str, str], usual: Sequence[str] = ()
) -> Wanted:
    named = {column_key(ours): column_key(theirs) for ours, theirs in aliases.items()}
    return Wanted(required, named, usual)


def _as_rows(records: Iterable[Record]) -> Iterator[tuple[int, Row]]:
    for line, layout, cells in records:
        yield line, {name: cells[index] for name, index in layout.items()}
