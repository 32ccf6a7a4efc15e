"""Numbers as people and spreadsheets write them in a cell."""

import math
import re
from functools import lru_cache

from adoptgate.text import code

_DECIMAL = re.compile(r"[-+]?(\d{1,400}([.,]\d{0,400})?|[.,]\d{1,400})([eE][-+]?\d{1,4})?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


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


@lru_cache(maxsize=4096)
def canonical(written: str) -> float | str:
    """One value for every spelling: `7`, `7.0` and `7,0`; `$2` and `2`; `Pass` and `pass`."""
    try:
        return number(written.strip("$"), largest=0) if written else ""
    except ValueError:
        return " ".join(written.casefold().split())
