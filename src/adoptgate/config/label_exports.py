"""Labels as they are exported: a row each, a column for each annotator, Label Studio, Argilla."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from adoptgate.config import tables
from adoptgate.config.cells import column_key
from adoptgate.config.columns import Record, as_cell, is_shown, parts_of, structure_in
from adoptgate.config.tables import Row
from adoptgate.errors import Invalid, Place
from adoptgate.text import code, codes

Answer = tuple[str, Any, Any]
"""A question, who answered it, and with what."""

_NUMBERED = re.compile(r"(annotator|rater|labell?er|reviewer|coder|human|label)([_#-]*\d+|_[a-z])")
_EXPORT_AGAIN = (
    "From Label Studio, export JSON. From Argilla 2, save `records.to_datasets()` as Parquet, or "
    "`records.to_list(flatten=True)` as JSON."
)
_PLAIN = ("id", "annotator", "label")
_USUAL = (*_PLAIN, "input", "output")


def plain_labels(path: str, content: bytes, aliases: Mapping[str, str]) -> Iterator[Record]:
    """For a file whose every row has an id, an annotator and a label. It holds no row back."""
    for line, layout, cells in tables.read_records(path, content, _PLAIN, aliases):
        cells[layout["label"]] = _one(cells[layout["label"]])
        yield line, layout, cells


def label_rows(path: str, content: bytes, aliases: Mapping[str, str]) -> Iterator[tuple[int, Row]]:
    """A row for each label, with `annotator`, `label`, and the item's `id` or text."""
    named = column_key(aliases.get("label", ""))
    # `label` may name a question or several columns, and an export's fields are one level down.
    own = {ours: theirs for ours, theirs in aliases.items() if ours != "label"}
    usual = [*_USUAL, named or "label"]
    found = [*tables.read_rows(path, content, [], {}, [*usual, *map(column_key, own.values())])]
    columns = [*dict.fromkeys(column for _, row in found for column in row)]
    try:
        exported = [] if own.get("annotator", "annotator") in columns else found
        _check_no_drafts(path, [row for _, row in exported])
        answers = [[*_label_studio(row), *_argilla(row)] for _, row in exported]
        if any(answers):
            found = [(line, _fields(row, keeps_id="id" in own)) for line, row in found]
    except (TypeError, AttributeError, LookupError, ValueError) as error:
        cause = "The annotations are not as Label Studio or Argilla writes them."
        raise Invalid(cause, _EXPORT_AGAIN, Place(path)) from error
    if not found:
        return
    if any(answers):
        question = _question(path, {one[0] for listed in answers for one in listed}, named)
        for (line, row), listed in zip(tables.mapped(path, found, own), answers, strict=True):
            for asked, annotator, value in listed:
                if asked == question:
                    yield line, row | {"annotator": as_cell(annotator), "label": _one(value)}
    elif "annotator" in own or "annotator" in columns:
        # In Label Studio's flat exports, `id` is its own count of tasks.
        by_text = (
            "annotation_id" in columns and "id" not in own and own.keys() & {"input", "output"}
        )
        for line, row in tables.mapped(path, found, {**own, "label": named or "label"}):
            if by_text:
                row.pop("id", None)
            # Label Studio lists a task that nobody labelled, with no annotator.
            if row.get("annotator") or row.get("label"):
                yield line, row | {"label": _one(row.get("label"))}
    elif {"annotations", "data"} <= {*columns} or any(c.endswith(".responses") for c in columns):
        cause = "Nobody has submitted a choice, a rating or a number."
        raise Invalid(cause, "Submit the drafts, and export again.", Place(path))
    else:
        names = _annotators(path, columns, named)
        places = {f"label_{number}": name for number, name in enumerate(names)}
        for line, row in tables.mapped(path, found, own | places):
            for column, name in places.items():
                yield line, row | {"annotator": name, "label": _one(row.get(column))}


def _annotators(path: str, columns: list[str], named: str) -> list[str]:
    """Other columns are never guessed: a consensus or a judge would pass for a person."""
    if named:
        return [named] if named in columns else [*dict.fromkeys(parts_of(named))]
    numbered = [*filter(None, map(_NUMBERED.fullmatch, columns))]
    if len({one[1] for one in numbered}) == 1:  # beside `label_1`, `rater_1` may say who gave it
        return [one[0] for one in numbered]
    if "label" in columns and not numbered:
        return ["label"]
    others = [name for name in columns if is_shown(name) and name not in _USUAL]
    raise Invalid(
        "There is no `annotator` column" + (f", only {codes(others)}." if others else "."),
        "If each annotator has a column, list those beside `path`, like `columns: {label: "
        "[first, second]}`. If each label has a row, map `annotator` and `label` there.",
        Place(path),
    )


def _question(path: str, questions: set[str], named: str) -> str:
    if (named or "label") in questions:
        return named or "label"
    if len(questions) == 1 and not named:
        return min(questions)
    raise Invalid(
        f"No question is named {code(named)}." if named else "People answered several questions.",
        f"Choose among {codes(sorted(filter(is_shown, questions)))} with "
        "`columns: {label: NAME}` beside `path`.",
        Place(path),
    )


def _records(cell: Any) -> list[dict[str, Any]]:
    listed = structure_in(cell)
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def _label_studio(row: Row) -> Iterator[Answer]:
    """A model's `predictions`, drafts and skipped tasks are not labels."""
    for annotation in _records(row.get("annotations")):
        if annotation.get("was_cancelled"):
            continue
        for result in annotation.get("result") or ():
            if (kind := result["type"]) in ("choices", "rating", "number", "taxonomy"):
                who = annotation["completed_by"]
                who = who.get("id") or who["email"] if isinstance(who, dict) else who
                who = int(who) if isinstance(who, float) else who  # 1.0 is not a second person
                yield column_key(result["from_name"]), who, result["value"][kind]


def _argilla(row: Row) -> Iterator[Answer]:
    """A model's suggestions, drafts and discarded responses are not labels."""
    responses: list[tuple[str, Any]] = []
    for column, cell in row.items():
        if column.endswith(".responses") and cell:  # flattened, as on the Hugging Face Hub
            lists = [structure_in(row[column + part]) for part in ("", ".users", ".status")]
            if not all(isinstance(one, list) for one in lists):
                raise ValueError(column)
            responses += [
                (column.removesuffix(".responses"), {"value": v, "user_id": u, "status": s})
                for v, u, s in zip(*lists, strict=True)
            ]
        elif column == "responses" and isinstance(nested := structure_in(cell), dict):
            responses += [(name, one) for name in nested for one in _records(nested[name])]
            if _unmarked(row) and row.get("status") != "completed":
                return
        else:  # Argilla 1 has a column for each question, or one list of responses
            for one in _records(cell):
                by_question = one.get("values") if "user_id" in one else None
                responses += [(q, one | v) for q, v in (by_question or {column: {}}).items()]
    for question, one in responses:
        if {"user_id", "value"} <= one.keys() and one.get("status") in (None, "submitted"):
            yield column_key(question), one["user_id"] or "unnamed", one["value"]


def _unmarked(row: Row) -> set[str]:
    """Who responded, where the responses have no status, as in Argilla 2's `to_json`."""
    nested = structure_in(row.get("responses"))
    listed = chain(*map(_records, nested.values())) if isinstance(nested, dict) else ()
    return {one["user_id"] for one in listed if "user_id" in one and "status" not in one}


def _check_no_drafts(path: str, rows: list[Row]) -> None:
    """A set number of submissions completes a record, so one with more people may hold a draft."""
    people = [(row.get("status"), len(who)) for row in rows if (who := _unmarked(row))]
    if people and len({number for status, number in people if status == "completed"}) != 1:
        cause = "This export does not say which responses are drafts, or were discarded."
        raise Invalid(cause, _EXPORT_AGAIN, Place(path))


def _fields(row: Row, *, keeps_id: bool) -> Row:
    """An exported row with the fields that were uploaded beside its own."""
    flat = dict(row)
    if "annotations" in row and not keeps_id:
        flat.pop("id", None)  # Label Studio's own count of tasks, which could match a sample's ids
    if row.get("external_id") and not keeps_id:
        flat["id"] = row["external_id"]
    for column in ("metadata", "fields", "data"):
        if isinstance(inner := structure_in(row.get(column)), dict):
            flat = {column_key(key): as_cell(value) for key, value in inner.items()} | flat
    return flat


def _one(value: Any) -> Any:
    """The one value in Label Studio's `["pass"]` or `[{"rating": 4}]`."""
    if isinstance(value, str) and not value.startswith('[{"'):
        return value
    value = structure_in(value)
    while isinstance(value, list | dict) and len(value) == 1:
        (value,) = value.values() if isinstance(value, dict) else value
    return "" if value == [] else as_cell(value)
