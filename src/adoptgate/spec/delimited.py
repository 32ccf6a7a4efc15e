"""CSV and TSV, as spreadsheets and scripts write them."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from adoptgate.errors import Invalid, Place
from adoptgate.spec import columns
from adoptgate.spec.columns import Row
from adoptgate.text import count

HEADER_WITHIN = 50  # rows; a title may stand above the header
_DELIMITERS = {",": "a comma", ";": "a semicolon", "\t": "a tab", "|": "a bar"}
_BLOCK = 1_000_000  # characters

csv.field_size_limit(2**31 - 1)  # a cell may be as long as its file


class _Header(NamedTuple):
    lines_above: int
    delimiter: str
    padded: bool
    """Typed with a space after each delimiter."""


def rows(path: str, text: str, wanted: Sequence[str]) -> Iterator[tuple[int, Row]]:
    if not text or text.isspace():
        return
    above, delimiter, padded = _find_header(path, text, wanted)
    lines = islice(chain.from_iterable(_blocks(text)), above, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = above + 1
    try:
        names = columns.names(next(reader), Place(path, line))
        width, key = len(names), names.index(wanted[0])
        # pandas and R number the rows in a first column with no name.
        unnamed = [index for index, name in enumerate(names) if index and not name]
        line = above + reader.line_num + 1
        for cells in reader:
            fits = len(cells) == width and not (unnamed and any(cells[i].strip() for i in unnamed))
            is_usual = fits and cells[key].strip() and wanted[0] not in cells[key].casefold()
            if is_usual or _holds_data(cells, names):
                if not fits:
                    raise _misfit(cells, names, delimiter, Place(path, line))
                row = dict(zip(names, cells, strict=False))
                row.pop("", None)
                yield line, row
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise Invalid(
            "The quotes in this row do not pair up.",
            "Put the cell in double quotes, and double each quote inside it.",
            Place(path, line),
        ) from error


def _blocks(text: str) -> Iterator[io.StringIO]:
    """StringIO takes four bytes a character, so it gets a large file a block at a time."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield io.StringIO(text[start:end], newline=None)
        start = end


def _holds_data(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Not an empty row, nor the header again where two files were joined."""
    return any(map(str.strip, cells)) and [*map(columns.folded, cells)] != names


def _misfit(cells: Sequence[str], names: Sequence[str], delimiter: str, place: Place) -> Invalid:
    cause = f"This row has {count(len(cells), 'cell')}, and the header has {len(names):,}."
    if len(cells) == len(names):
        cause = "This row has a value in a column with no name."
    fix = f"Give each column a name and one cell. Quote a cell that holds {_DELIMITERS[delimiter]}."
    return Invalid(cause, fix, place)


def _find_header(path: str, text: str, wanted: Sequence[str]) -> _Header:
    """The first row that names the wanted columns, under any delimiter."""
    top = text[:_BLOCK]
    headers: list[_Header] = []
    nearest: tuple[int, list[str], int] = (-1, [], 1)
    for delimiter in _DELIMITERS:
        lines = islice(io.StringIO(top, newline=None), HEADER_WITHIN)
        for above, line in enumerate(lines):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [*map(columns.folded, cells)]
            if set(wanted) <= set(names):
                padded = line.count(f"{delimiter} ") == len(cells) - 1 > 0
                headers.append(_Header(above, delimiter, padded))
                break
            likeness = 2 * len(set(wanted) & set(names)) + (above == 0 and len(names) > 1)
            if likeness > nearest[0]:
                nearest = likeness, names, above + 1
    if headers:
        return min(headers, key=lambda header: header.lines_above)
    _, names, line_number = nearest
    absent = next(name for name in wanted if name not in names)
    raise columns.no_column(absent, names, Place(path, line_number))
