"""CSV and TSV, as spreadsheets and scripts write them."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from adoptgate.errors import Invalid, Place
from adoptgate.spec import columns
from adoptgate.spec.columns import Record, Wanted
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


def records(path: str, text: str, wanted: Wanted) -> Iterator[Record]:
    if not text or text.isspace():
        return
    above, delimiter, padded = _find_header(text, wanted.theirs)
    lines = islice(chain.from_iterable(_blocks(text)), above, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = above + 1
    try:
        header = next(reader)
        layout, names = wanted.layout(header, Place(path, line)), [*map(columns.column, header)]
        columns.require(wanted.aliases.values(), names, Place(path, line))
        width, key = len(names), layout[wanted.ours[0]]
        # A row's first wanted cell tells at a glance that it is neither empty nor the header.
        unusual = {"", header[key].strip(), "\ufeff" + header[key].strip()}
        # pandas and R number the rows in a first column with no name.
        unnamed = [index for index, name in enumerate(names) if index and not name]
        line = above + reader.line_num + 1
        for cells in reader:
            fits = len(cells) == width and not (unnamed and any(cells[i].strip() for i in unnamed))
            if (fits and cells[key].strip() not in unusual) or _holds_data(cells, names):
                if not fits:
                    raise _misfit(cells, names, delimiter, Place(path, line))
                yield line, layout, cells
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
    return any(map(str.strip, cells)) and [*map(columns.column, cells)] != names


def _misfit(cells: Sequence[str], names: Sequence[str], delimiter: str, place: Place) -> Invalid:
    cause = f"This row has {count(len(cells), 'cell')}, and the header has {len(names):,}."
    if len(cells) == len(names):
        cause = "This row has a value in a column with no name."
    fix = f"Give each column a name and one cell. Quote a cell that holds {_DELIMITERS[delimiter]}."
    return Invalid(cause, fix, place)


def _find_header(text: str, wanted: Sequence[str]) -> _Header:
    """The first row that names the wanted columns under any delimiter, or else the likeliest."""
    likeliest, most = _Header(0, ",", padded=False), 0
    top = islice(io.StringIO(text[:_BLOCK], newline=None), HEADER_WITHIN)
    for above, line in enumerate(top):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = _Header(above, delimiter, line.count(f"{delimiter} ") == len(cells) - 1 > 0)
            named = set(wanted).intersection(map(columns.column, cells))
            if named == set(wanted):
                return header
            if (likeness := 2 * len(named) + (above == 0 and len(cells) > 1)) > most:
                likeliest, most = header, likeness
    return likeliest
