"""Numbers as people and spreadsheets write them in a cell."""

import math
import re
from functools import lru_cache

from adoptgate.spec import limits
from adoptgate.spec.columns import folded
from adoptgate.text import code

_DECIMAL = re.compile(r"[-+]?(\d{1,400}([.,]\d{0,400})?|[.,]\d{1,400})([eE][-+]?\d{1,4})?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3}){0,3}")


def number(written: str, largest: float = math.inf) -> float:
    """A finite number, with a decimal point or a decimal comma.

    `6,667` is in doubt unless `largest`, the most that the value could be, rules out thousands.
    """
    plain = written.strip().replace("\N{MINUS SIGN}", "-")
    if _MAYBE_THOUSANDS.fullmatch(plain) and abs(int(plain.replace(",", ""))) <= largest:
        raise ValueError(f"{code(written)} could have a decimal comma or a thousands comma")
    if _DECIMAL.fullmatch(plain) and math.isfinite(value := float(plain.replace(",", "."))):
        return value + 0.0  # -0.0 is 0.0, in a digest too
    raise ValueError(f"{code(written)} is not a number")


def whole_number(written: str) -> int:
    """A count. It has no fraction, so `1,200` and `1.200` can only have thousands separators."""
    if grouped := _GROUPED.fullmatch(written):
        if re.fullmatch(r"\d+[.,]000", written):
            raise ValueError(f"{code(written)} could have a decimal mark or a thousands separator")
        written = written.replace(grouped[1], "")
    value = number(written)
    if not (value.is_integer() and 0 <= value <= limits.NUMBER):
        raise ValueError(f"{code(written)} is not a count")
    return int(value)


@lru_cache(maxsize=2**16)
def canonical(written: str) -> float | str:
    """One value for every spelling: `7`, `7.0` and `7,0`; `$2` and `2`; `Pass` and `pass`."""
    try:
        return number(written.strip("$"), largest=0) if written else ""
    except ValueError:
        return folded(written)
