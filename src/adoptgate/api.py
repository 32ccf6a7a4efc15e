"""What `adoptgate.score` does. It is imported on first use, so that `import adoptgate` is quick."""

import io
import json
import math
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any

from adoptgate.cli import options
from adoptgate.config.datasets import read_answers, read_scores
from adoptgate.errors import Invalid
from adoptgate.tools import score as scoring
from adoptgate.tools.score_report import score_report


class Scores(list[scoring.Row]):
    """The rows of `scores.csv`, with the contents of `report.json` as `report`."""

    report: dict[str, Any]


def score(
    rows: Any, scores: Any, criteria: str | Path | None, head: str | None, push: bool
) -> Scores:
    recorded = None if scores is None else read_scores("scores", _as_json(scores, "scores"), {})
    answers, stop = _as_json(rows, "rows"), Event()

    def work() -> scoring.Batch:
        with options.host() as host:
            gate = options.gate_path(host, Path(criteria) if criteria else None)
            return scoring.score(
                host,
                gate,
                options.head_commit(host, gate, head),
                lambda columns: read_answers("rows", answers, columns),
                columns={},
                recorded=recorded,
                sync=push,
                stop=stop,
            )

    # The runner needs an event loop of its own, and a notebook's thread already has one running.
    with ThreadPoolExecutor(1) as thread:
        try:
            batch = thread.submit(work).result()
        finally:
            stop.set()  # after an interrupt, no further call is paid for
    if batch.halt:
        raise batch.halt
    found = Scores(batch.rows())
    found.report = score_report(batch).model_dump(mode="json")
    return found


def _as_json(rows: Any, name: str) -> bytes:
    """As JSON Lines, so that rows are checked and read exactly as a file's are."""
    if hasattr(rows, "to_dict"):  # a pandas DataFrame
        rows = rows.to_dict("records")
    fix = 'Pass a list of dicts, like `[{"id": "a1", ...}]`, or a DataFrame.'
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise Invalid(f"`{name}` is a {type(rows).__name__}, not a list of rows.", fix)
    lines = io.BytesIO()
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise Invalid(f"Row {number:,} of `{name}` is a {type(row).__name__}.", fix)
        cells = {str(key): None if _is_nan(cell) else cell for key, cell in row.items()}
        line = json.dumps(cells, default=_plain, ensure_ascii=False)
        lines.write(line.encode(errors="backslashreplace") + b"\n")
    return lines.getvalue()


def _is_nan(cell: object) -> bool:
    return isinstance(cell, float) and math.isnan(cell)


def _plain(value: Any) -> object:
    """NumPy's numbers and arrays become Python's, and anything else, such as a date, text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
