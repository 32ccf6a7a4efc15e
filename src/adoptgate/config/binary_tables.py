"""Workbooks and Parquet files. Both are compressed, so their size is checked as they unpack."""

import datetime
import io
import itertools
import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from adoptgate.config import limits
from adoptgate.config.documents import with_plain_line_ends
from adoptgate.errors import Invalid, Place

WORKBOOK_MARK, PARQUET_MARK = b"PK\x03\x04", b"PAR1"
_BATCH_BYTES = 200_000_000

Sheet = list[tuple[int, list[str]]]
"""The rows that hold something, with their numbers."""
Cell = tuple[str, int, int]
"""A sheet, a row and a column."""


def _check_size(path: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        cause = f"The file unpacks to over {limit:,} {unit}."
        raise Invalid(cause, "Keep only the rows and columns that the gate needs.", Place(path))


@contextmanager
def _reading(path: str, kind: str) -> Iterator[None]:
    """The libraries raise errors of many types for a damaged file, and those may quote it."""
    try:
        yield
    except (Invalid, MemoryError):
        raise
    except Exception as error:
        fix = "Save it again, or as CSV UTF-8."
        raise Invalid(f"This cannot be read as {kind}.", fix, Place(path)) from error


def workbook_sheets(path: str, content: bytes) -> dict[str, Sheet]:
    """The sheets that are visible, by name."""
    with _reading(path, "an `.xlsx` workbook"), warnings.catch_warnings(action="ignore"):
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        _check_size(path, sum(one.file_size for one in members), limits.WORKBOOK_BYTES, "bytes")
        sheets, formulas = _sheets(path, content, set())
        return _sheets(path, content, formulas)[0] if formulas else sheets


def _sheets(path: str, content: bytes, computed: set[Cell]) -> tuple[dict[str, Sheet], set[Cell]]:
    """Also gives the cells that have formulas. Given those, it reads their results instead."""
    import openpyxl

    book = openpyxl.load_workbook(
        io.BytesIO(content), read_only=True, data_only=bool(computed), keep_links=False
    )
    sheets: dict[str, Sheet] = {}
    formulas = set()
    cells = characters = 0
    sheet: Any
    for sheet in (one for one in book.worksheets if one.sheet_state == "visible"):
        sheet.reset_dimensions()  # some programs state a wrong size
        width = number = 1
        for number, row in enumerate(sheet.iter_rows(), 1):
            width = max(width, len(row))
            _check_size(path, cells + number * width, limits.CELLS, "cells")
            texts = [""] * len(row)
            for index, cell in enumerate(row):
                if cell.data_type == "f":
                    formulas.add((sheet.title, number, index))
                elif cell.value is not None:
                    texts[index] = _workbook_text(cell.value)
                    characters += len(texts[index])
                    _check_size(path, characters, limits.WORKBOOK_BYTES, "characters")
                elif (
                    computed and cell.data_type == "n" and (sheet.title, number, index) in computed
                ):
                    raise Invalid(
                        "A formula in this row has never been computed.",
                        "Open the workbook in a spreadsheet and save it, or make the cell text.",
                        Place(path, number),
                    )
            if any(texts):
                sheets.setdefault(sheet.title, []).append((number, texts))
        cells += number * width
    return sheets, formulas


def _workbook_text(value: object) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, str):
        whole = (
            unescape(value).encode("utf-16", "surrogatepass").decode("utf-16")
            if "_x" in value
            else value
        )
        return with_plain_line_ends(whole)
    if isinstance(value, float):
        return f"{value:.15g}"  # all the digits that a spreadsheet shows
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value).lower()


def parquet_rows(path: str, content: bytes) -> Iterator[dict[str, Any]]:
    """Each row as JSON values."""
    try:
        from pyarrow import BufferReader, parquet
    except ImportError as error:
        fix = "Install it with `pip install pyarrow`."
        raise Invalid("Reading Parquet needs `pyarrow`.", fix, Place(path)) from error

    with _reading(path, "Parquet"):
        file = parquet.ParquetFile(BufferReader(content))
        groups = [*map(file.metadata.row_group, range(file.num_row_groups))]
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        _check_size(path, sum(chunk.num_values for chunk in chunks), limits.CELLS, "cells")
        stored = sum(chunk.total_uncompressed_size for chunk in chunks)
        _check_size(path, stored, limits.PARQUET_BYTES, "bytes")
        # A value is stored once however many rows have it, so the rows are measured first.
        rows_at_once, size = min(1000, max(16, _BATCH_BYTES // (stored + 1))), 0
        for batch in file.iter_batches(rows_at_once, use_threads=False):
            for column in batch.columns:
                is_coded = hasattr(column, "dictionary_decode")
                size += (column.dictionary_decode() if is_coded else column).nbytes
            _check_size(path, size, limits.PARQUET_BYTES, "bytes")
        names = file.schema_arrow.names
        if len(set(names)) < len(names):
            raise Invalid("Two columns have the same name.", "Rename one.", Place(path))
        # pandas saves its row numbers under such a name.
        names = [name for name in names if not name.startswith("__index_level_")]
        # It stores an index of evenly spaced numbers, such as ids from 1, only as a range.
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        ranges = {
            one["name"]: itertools.count(one["start"], one["step"])
            for one in indexes
            if isinstance(one, dict)
            and one["name"] not in (None, *names)
            and len(range(one["start"], one["stop"], one["step"])) == file.metadata.num_rows
        }
        for batch in file.iter_batches(rows_at_once, use_threads=False):
            for row in _widened(batch.select(names)).to_pylist(maps_as_pydicts="strict"):
                yield _json_value(row | {name: next(numbers) for name, numbers in ranges.items()})


def _widened(batch: Any) -> Any:
    """By way of text: 0.7 in 32 bits would become 0.69999999, and miss a pass line of 0.7."""
    for index, column in enumerate(batch.columns):
        if column.type == "float32":
            wide = column.cast("string").cast("float64")
            batch = batch.set_column(index, batch.schema.names[index], wide)
    return batch


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _json_value(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_json_value, value)]
    if isinstance(value, Decimal):  # a database pads it with zeros
        return int(value) if value == int(value) else float(value)
    if isinstance(value, float):  # pandas makes floats of whole numbers when one is missing
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if value is None or isinstance(value, str | int) else str(value)
