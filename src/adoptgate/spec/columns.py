"""The names of a data file's columns, whatever its format."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from adoptgate.errors import Invalid, Place
from adoptgate.text import code, codes

Row = dict[str, Any]
"""By folded column name. A cell is text, or a list or mapping from a JSON file."""

_LOOKS_LIKE_A_NAME = re.compile(r"[\w .()/#-]{1,32}")


def folded(name: str) -> str:
    return name.replace("\ufeff", "").replace("\u200b", "").strip().casefold()


def names(header: Iterable[str], place: Place) -> list[str]:
    found = [*map(folded, header)]
    for name, times in Counter(found).items():
        if name and times > 1:
            raise Invalid(f"Two columns are named {code(name)}.", "Rename one.", place)
    return found


def no_column(name: str, found: Sequence[str], place: Place) -> Invalid:
    # A path to the wrong file must not copy that file's content into a pull request's comment.
    shown = [other for other in found if _LOOKS_LIKE_A_NAME.fullmatch(other)]
    return Invalid(
        f"There is no {code(name)} column" + (f", only {codes(shown)}." if shown else "."),
        "Add it, or map another name with `columns` beside `path`.",
        place,
    )
