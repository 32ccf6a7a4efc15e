"""Data files as rows: CSV, TSV, JSON Lines or a JSON array."""

import re
from collections.abc import Iterator, Mapping, Sequence

from adoptgate.errors import Place
from adoptgate.spec import delimited, json_rows
from adoptgate.spec.columns import Row, no_column
from adoptgate.spec.decoding import text_of
from adoptgate.spec.numbers import number

__all__ = ["Row", "number", "rows"]

_OPENS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


def rows(
    path: str, content: bytes, required: Sequence[str], aliases: Mapping[str, str]
) -> Iterator[tuple[int, Row]]:
    """Each row with its line. `aliases` maps our column names to the file's."""
    text = text_of(path, content)
    wanted = [aliases.get(name, name) for name in required]
    if path.lower().endswith((".json", ".jsonl", ".ndjson")) or _OPENS_AS_JSON.match(text):
        found = json_rows.rows(path, text, wanted)
    else:
        found = delimited.rows(path, text, wanted)
    return _renamed(path, found, aliases) if aliases else found


def _renamed(
    path: str, found: Iterator[tuple[int, Row]], aliases: Mapping[str, str]
) -> Iterator[tuple[int, Row]]:
    replaced = {*aliases, *aliases.values()}
    seen: Row = {}
    for line, row in found:
        seen |= row
        kept = {name: cell for name, cell in row.items() if name not in replaced}
        yield line, kept | {ours: row[theirs] for ours, theirs in aliases.items() if theirs in row}
    for theirs in aliases.values():
        if seen and theirs not in seen:
            raise no_column(theirs, list(seen), Place(path))
