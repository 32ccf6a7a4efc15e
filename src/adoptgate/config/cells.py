"""Single cells of a data file: column names, numbers, and what may be made public.

The ledger cannot be rewritten, and a data file may be private. So a value is copied to the ledger
or a comment only if it has an allowed form. Everything else is hashed or left out.
"""

import math
import re
import unicodedata
from functools import lru_cache

from adoptgate import digests
from adoptgate.config import limits
from adoptgate.text import code

HASHED = "hash:"
MOST_WORDS = 4
MOST_BYTES = 64
MOST_WIDE_CHARACTERS = 12
"""Chinese and Japanese have no spaces, so their length stands in for a count of words."""

_NAME = re.compile(r"[\w(<>][\w ./:+&,()'\u2019・<>=%-]*")
_SENTENCE = re.compile(r"[.:] |[.:]$|://")
_LONG_NUMBER = re.compile(r"(?:\d[ ./()+_-]{0,2}){7}")
_DATE = re.compile(r"(?<!\d)20\d\d-?[01]\d-?[0-3]\d(?!\d)|(?<!\d)[01]\d-20\d\d(?!\d)")
_ID = re.compile(r"[\w.:/#+|=~-]{1,128}|[A-Za-z]{1,16} \d{1,6}", re.ASCII)
_SHORT_ID = re.compile(r"[\w.-]{1,12}")
_PHONE_OR_ACCOUNT = re.compile(r"\+\d+|(?=(?:\D*\d){9})\+?\d+(?:[.-]\d+)+")
_SHORT_NUMBER = re.compile(r"[-+$]?[\d.,/]{1,7}%?")


def is_name(value: str) -> bool:
    """Whether it is shaped like a category or a model: a few words, and no long number."""
    letters = "".join(c for c in value[: MOST_BYTES + 1] if unicodedata.category(c)[0] != "M")
    return (
        len(value.encode(errors="replace")) <= MOST_BYTES
        and len(value.split()) <= MOST_WORDS
        and sum(unicodedata.east_asian_width(c) == "W" for c in value) <= MOST_WIDE_CHARACTERS
        and bool(_NAME.fullmatch(letters))
        and not _SENTENCE.search(value)
        and not _LONG_NUMBER.search(_DATE.sub("date", value))
    )


def public_item_id(written: str) -> str:
    """An id as it is, if it is shaped like an identifier, and otherwise its hash.

    The hash has no key, because an id must match across files and across versions of a sample.
    """
    is_plain = _ID.fullmatch(written) or _SHORT_ID.fullmatch(written)
    if is_plain and "://" not in written and not _PHONE_OR_ACCOUNT.fullmatch(written):
        return written
    return HASHED + digests.short(written)


def id_digest(public_id: str) -> str:
    """The digest of an id as it was written, whether or not `item_id` hashed it."""
    is_hashed = re.fullmatch(rf"{HASHED}[0-9a-f]{{16}}", public_id)
    return public_id.removeprefix(HASHED) if is_hashed else digests.short(public_id)


def quoted_cell(cell: str) -> str:
    """The subject of an error about a cell. The error's file and line lead to the rest."""
    return code(cell) if _SHORT_NUMBER.fullmatch(cell) else "The value"


def folded(name: str) -> str:
    """Normalises a name's case, spacing and Unicode form, so that equal names compare equal."""
    visible = unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(visible.casefold().split())


@lru_cache(maxsize=1024)  # cached, since it runs for every placeholder of every prompt
def column_key(name: str) -> str:
    """`Cost USD` is `cost_usd`."""
    return folded(name).replace(" ", "_")


_DECIMAL = re.compile(r"[-+]?(\d{1,400}([.,]\d{0,400})?|[.,]\d{1,400})([eE][-+]?\d{1,4})?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3}){0,3}")
# Digits with all that joins them to more digits, so that no piece of a number is read alone.
_JOINER = (
    r" / |\*\*?|[.,'_/:~\u2044\u066b\u066c-]|[eE][-+]?|\^[{(]?-?|\}\{"
    r"|分[之の]|[十百千万萬億亿만천억]+"
)
_IN_TEXT = re.compile(
    r"(?P<sign>(?:(?<![\d)%])[-\u2014]|(?i:minus|negative) |[负負]|マイナス)[$€£¥₹]?)?"
    rf"(?P<digits>(?:(?<![\w.])\.)?(?:\d{{1,3}}(?: \d{{3}}(?!\d))++|\d++)(?:(?:{_JOINER})\d++)*+)"
    r"(?:[ -](?P<unit>(?i:hundred|thousand|million|billion|trillion))\b)?"
    r"(?P<more>[\xb2\xb3\xb9\u2070-\u207b]| ?[\xbc-\xbe\u2150-\u215e]| ?[十百万萬億亿만억]"
    r"|千(?![克米瓦])|(?:[kKMBT]| ?bn)\b| and a half| ?(?:π|\\pi\b)"
    r"| (?i:dozen|thousand|mill?i[aoó]\w+|mio|mrd|lakh|crore|тыс|млн|млрд)\b)?"
)
_LATEX = {"{,}": ",", "-\\,": "-", "\\,": " ", "\\sqrt{": "√"}
_UNITS = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_WITH_THOUSANDS = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[,.'_ ])(?:\d{2,3}(?P=mark))*\d{3})"
    r"(?:(?!(?P=mark))[.,](?P<fraction>\d+))?"
)


def parse_number(written: str, largest: float = math.inf) -> float:
    """Parses a finite number, with a decimal point or a decimal comma.

    `6,667` is ambiguous and is refused, unless `largest` (the most that the value could be) rules
    out a thousands separator.
    """
    plain = written.strip().replace("\N{MINUS SIGN}", "-")
    if _MAYBE_THOUSANDS.fullmatch(plain) and abs(int(plain.replace(",", ""))) <= largest:
        raise ValueError(f"{quoted_cell(written)} could have a decimal comma or a thousands comma")
    if _DECIMAL.fullmatch(plain) and math.isfinite(value := float(plain.replace(",", "."))):
        return value + 0.0  # -0.0 is 0.0, in a digest too
    raise ValueError(f"{quoted_cell(written)} is not a number")


def last_in(text: str) -> float | None:
    """The last number in normalized text. None if it is no one number, like `3/4` or `1.2.3`."""
    for latex, plain in _LATEX.items():
        text = text.replace(latex, plain)
    for found in reversed([*_IN_TEXT.finditer(text)]):
        before, sign = text[max(0, found.start() - 2) : found.start()], found["sign"] or ""
        letter = before.removesuffix("^")[-1:]
        if letter.islower() or letter.isupper() or letter == "_":
            if sign in ("", "-"):
                continue  # part of a name, such as `A12`, `POL-12` or `m^2`
            sign = ""  # a dash between words
        try:
            value = with_thousands(found["digits"]) * _UNITS.get((found["unit"] or "").lower(), 1)
        except ValueError:
            return None
        return None if found["more"] or before.endswith("√") else -value if sign else value
    return None


def with_thousands(written: str) -> float:
    """As `number`, but with thousands separators. `1,250` is 1250, and `1.250` is 1.25."""
    plain = written.replace("\u066b", ".").replace("\u066c", ",")
    digits = plain.removeprefix("-")
    grouped = _WITH_THOUSANDS.fullmatch(digits)
    if grouped and not re.fullmatch(r"\d+\.\d+", digits):
        whole = grouped["whole"].replace(grouped["mark"], "")
        plain = f"{plain.removesuffix(digits)}{whole}.{grouped['fraction'] or 0}"
    return parse_number(plain, largest=0)


def whole_number(written: str) -> int:
    """A count. It has no fraction, so `1,200` and `1.200` can only have thousands separators."""
    if grouped := _GROUPED.fullmatch(written):
        if re.fullmatch(r"\d+[.,]000", written):
            raise ValueError(
                f"{quoted_cell(written)} could have a decimal mark or a thousands separator"
            )
        written = written.replace(grouped[1], "")
    value = parse_number(written)
    if not (value.is_integer() and 0 <= value <= limits.NUMBER):
        raise ValueError(f"{quoted_cell(written)} is not a count")
    return int(value)


@lru_cache(maxsize=2**16)
def canonical(written: str) -> float | str:
    """Normalises a cell, so that `7`, `7.0` and `7,0` are equal, as are `Pass` and `pass`."""
    try:
        return parse_number(written.strip("$"), largest=0) if written else ""
    except ValueError:
        return folded(written)
