"""Data files as rows: CSV, TSV, JSON Lines or a JSON array."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from adoptgate.spec import delimited, json_rows
from adoptgate.spec.columns import Record, Wanted, column
from adoptgate.spec.decoding import text_of

Row = dict[str, Any]
"""By column name, in lower case. A cell is text, or a list or mapping from a JSON file."""

_OPENS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


def rows(
    path: str, content: bytes, required: Sequence[str], aliases: Mapping[str, str]
) -> Iterator[tuple[int, Row]]:
    """Each row with its line. `aliases` maps our column names to the file's."""
    return (
        (line, {name: cells[index] for name, index in layout.items()})
        for line, layout, cells in records(path, content, required, aliases)
    )


def records(
    path: str, content: bytes, required: Sequence[str], aliases: Mapping[str, str]
) -> Iterator[Record]:
    """The same without a mapping for each row, for files that have very many."""
    text = text_of(path, content)
    is_json = path.lower().endswith((".json", ".jsonl", ".ndjson")) or _OPENS_AS_JSON.match(text)
    read = json_rows.records if is_json else delimited.records
    named = {column(ours): column(theirs) for ours, theirs in aliases.items()}
    return read(path, text, Wanted(required, named))
