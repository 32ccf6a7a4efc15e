"""One value from an application's own YAML, JSON or TOML settings."""

import json
from typing import Any

from adoptgate.errors import Invalid, Place
from adoptgate.spec import documents, json_rows
from adoptgate.spec.fields import Numeral
from adoptgate.text import code, suggest


def parse(path: str, text: str) -> Any:
    language = path.rpartition(".")[2].upper()
    try:
        if language == "TOML":
            import tomllib

            return tomllib.loads(text, parse_float=Numeral)
        if language == "JSON":
            hook = json_rows.without_repeats
            return json.loads(text, parse_float=Numeral, object_pairs_hook=hook)
    except (ValueError, RecursionError) as error:
        raise Invalid(
            f"This is not valid {language}: {json_rows.explain(error)}.",
            "Correct it.",
            Place(path, getattr(error, "lineno", None)),
        ) from error
    return documents.parse(path, text.encode()).data


def value(settings: Any, dotted: str, path: str, place: Place) -> Any:
    """`place` is where the value is asked for."""
    found, steps = settings, dotted.split(".")
    while steps:
        if isinstance(found, list):
            found = {str(index): inner for index, inner in enumerate(found)}
        names = found if isinstance(found, dict) else {}
        # A key may hold dots itself, as in `models.gpt-4.1.params`.
        taken = [n for n in range(1, len(steps) + 1) if ".".join(steps[:n]) in names]
        if not taken:
            hint = suggest(steps[0], names) if names else ""
            fix = f"Give the keys that lead to it, joined by dots. {hint}"
            raise Invalid(f"{code(path)} has no setting {code(dotted)}.", fix.strip(), place)
        found, steps = names[".".join(steps[: taken[-1]])], steps[taken[-1] :]
    try:
        json_rows.check_value(found)
        json.dumps(found, default=_not_plain)
    except ValueError as error:
        raise Invalid(
            f"The setting {code(dotted)} of {code(path)} cannot be used: "
            f"{json_rows.explain(error)}.",
            "Point `key` at plain text, numbers, lists or mappings.",
            place,
        ) from error
    return found


def _not_plain(value: object) -> None:
    if isinstance(value, documents.Tagged):
        # What the tag stands for could change with no sign of it in this file.
        raise ValueError(f"only the application knows what {code(value.tag)} stands for")
    raise ValueError("it holds a date or a time")
