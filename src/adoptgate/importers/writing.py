"""The sample and the scores, as the files that a gate reads."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import astuple, fields
from pathlib import Path

from adoptgate import digests
from adoptgate.errors import Invalid
from adoptgate.importers.answers import Answer, Bill, as_text
from adoptgate.importers.merging import Merged
from adoptgate.spec.columns import column
from adoptgate.spec.rendering import as_csv
from adoptgate.text import code

SAMPLE = "sample.jsonl"
SCORES = "scores.csv"
MOST_EXTRA_COLUMNS = 50
_OUR_COLUMNS = ("id", "task", "system", "input", "output", "reference")


def check_free(folder: Path) -> None:
    for path in (folder / SAMPLE, folder / SCORES):
        if path.exists() or path.is_symlink():
            raise Invalid(
                f"{code(path)} is already there, and is never overwritten.",
                "Name another folder. To pair several runs, import them in one command.",
            )


def write(folder: Path, merged: Merged) -> None:
    """Both files or neither."""
    files = {SAMPLE: _sample(merged.answers)} | ({SCORES: _scores(merged)} if merged.judges else {})
    begun = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            with (folder / name).open("xb") as file:
                begun.append(folder / name)
                file.write(text.encode(errors="replace"))
    except OSError as error:
        for path in begun:
            path.unlink()
        raise Invalid(
            f"Nothing can be written to {code(folder)}: {error.strerror}.",
            "Name a folder that can be written to.",
        ) from error


def _sample(answers: Mapping[str, Answer]) -> str:
    rows = [dict(_cells(item, answer)) for item, answer in answers.items()]
    filled = Counter(name for row in rows for name, cell in row.items() if cell)
    extra = [name for name, _ in filled.most_common() if name not in _OUR_COLUMNS]
    ours = [name for name in _OUR_COLUMNS if name in filled or name in ("input", "output")]
    columns = [*ours, *extra[:MOST_EXTRA_COLUMNS]]
    return "".join(
        json.dumps({name: row.get(name, "") for name in columns}, ensure_ascii=False) + "\n"
        for row in rows
    )


def _cells(item: str, answer: Answer) -> Iterator[tuple[str, str]]:
    task = "t" + digests.short(answer.input if answer.task is None else answer.task)
    ours = (item, task, answer.system, answer.input, answer.output, answer.reference)
    yield from zip(_OUR_COLUMNS, ours, strict=True)
    for written, cell in answer.columns.items():
        if name := column(written):
            yield f"source_{name}" if name in _OUR_COLUMNS else name, as_text(cell)


def _scores(merged: Merged) -> str:
    """Only ids, names and numbers, so nothing in it is a formula to a spreadsheet."""
    rows = [["id", "judge", "score", *(field.name for field in fields(Bill))]]
    for name, judge in merged.judges.items():
        for item, score in judge.scores.items():
            value = "" if score.value is None else f"{score.value:.12g}"
            rows.append([item, name, value, *map(_amount, astuple(score.bill))])
    return as_csv(rows)


def _amount(amount: float | None) -> str:
    return f"{amount:.12g}" if amount is not None and 0 <= amount < math.inf else ""
