"""A listing cut down to what a browser opens at once, whatever the size of the sample."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace

from markupsafe import Markup

from adoptgate.report import layout
from adoptgate.report.model import Exhibit, Listing

PAGE_ROWS = 10
PAGE_ROWS_WITHOUT_PASSAGES = 15
LONGEST_CELL = 200
LONGEST_PASSAGE = 3_000
ROOM_FOR_PASSAGES = 8_000_000  # characters in one listing
_READS_AS_A_PASSAGE = 80


@dataclass(frozen=True)
class Paged:
    source: Listing
    cells: int
    """How many of the first columns are short. The rest are passages."""
    rows: list[list[str]]
    quoted: int
    """How many of the first rows kept their passages."""

    @property
    def page_rows(self) -> int:
        return PAGE_ROWS if self.cells < len(self.source.columns) else PAGE_ROWS_WITHOUT_PASSAGES

    @property
    def numeric(self) -> list[bool]:
        return layout.numeric_columns(replace(self.source, rows=self.source.rows[:1000]))

    @property
    def json(self) -> Markup:
        """Safe inside a script element, which only a `<` can end."""
        text = json.dumps(self.rows, ensure_ascii=False, separators=(",", ":"))
        return Markup(layout.log_safe_json(text).replace("<", "\\u003c"))


def paged(exhibits: Iterable[Exhibit]) -> list[Paged]:
    return [_paged(one) for one in exhibits if isinstance(one, Listing) and one.rows]


def _paged(listing: Listing) -> Paged:
    cells, room, quoted = _short_columns(listing), ROOM_FOR_PASSAGES, 0
    rows = []
    for row in listing.rows:
        kept = [_cut(cell, LONGEST_CELL) for cell in row[:cells]]
        if room > 0:
            passages = [_cut(cell, LONGEST_PASSAGE) for cell in row[cells:]]
            room, quoted = room - sum(map(len, passages)), quoted + 1
            kept += passages if any(passages) else []
        rows.append(kept)
    return Paged(listing, cells, rows, quoted)


def _short_columns(listing: Listing) -> int:
    width = len(listing.columns)
    if listing.passages is not None:
        return width - listing.passages
    long_columns = (
        column
        for column in range(1, width)
        if any(len(row[column]) > _READS_AS_A_PASSAGE for row in listing.rows)
    )
    return next(long_columns, width)


def _cut(text: str, limit: int) -> str:
    """Both ends are kept, since a judge's verdict is often its last line."""
    if len(text) <= limit:
        return text
    return f"{text[: limit * 2 // 3]} […] {text[-(limit // 3 - 5) :]}"
