"""Base models and the scalar types that the files share."""

import json
import math
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    WithJsonSchema,
)

from adoptgate.text import code

# A larger bare number is far more often a percentage that lost its sign.
LARGEST_BARE_SHARE = 2


class Strict(BaseModel):
    """Immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Numeral(float):
    """An unquoted YAML number that remembers its spelling, for fields that want text: `4.10`."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        numeral = super().__new__(cls, spelling)
        numeral.spelling = spelling
        return numeral

    def plain(self) -> int | float:
        return int(self.spelling) if self.spelling.lstrip("+-").isdigit() else float(self)


def plain(value: Any) -> Any:
    """Parsed YAML as ordinary JSON values."""
    if isinstance(value, Numeral):
        return value.plain()
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    return [plain(inner) for inner in value] if isinstance(value, list) else value


def _text(value: object) -> object:
    if isinstance(value, Numeral):
        return value.spelling
    return json.dumps(value) if isinstance(value, int | float) else value


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("This must be a number. Replace `true` or `false` with one.")
    return plain(value)


def _share(value: object) -> object:
    written = str(_text(value)).strip()
    try:
        number = Decimal(written.removesuffix("%").replace("\N{MINUS SIGN}", "-"))
    except InvalidOperation:
        number = Decimal("nan")
    if not number.is_finite() or not math.isfinite(number):
        raise ValueError(f"{code(written)} is not a number. Write it like `0.05` or `5%`.")
    if written.endswith("%"):
        return float(number / 100)
    if abs(number) > LARGEST_BARE_SHARE and isinstance(value, Numeral | str):
        raise ValueError(
            f"{code(written)} would mean {number * 100:f}%, outside the usual range. "
            f"Write {code(written + '%')} if that is what you mean."
        )
    return float(number)


def _regular_expression(pattern: str) -> str:
    import regex

    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(
            f"This is not a regular expression ({error}). Correct it, inside single quotes."
        ) from error
    return pattern


Text = Annotated[str, BeforeValidator(_text), WithJsonSchema({"type": ["string", "number"]})]
Name = Annotated[Text, Field(min_length=1, max_length=200)]
Column = Annotated[Name, AfterValidator(lambda name: name.strip().casefold())]
Pattern = Annotated[Text, Field(min_length=1, max_length=2000), AfterValidator(_regular_expression)]
Number = Annotated[float, BeforeValidator(_number)]
Dollars = Annotated[Number, Field(ge=0)]
Count = Annotated[int, BeforeValidator(_number), Field(ge=1)]
Share = Annotated[
    float,
    BeforeValidator(_share),
    WithJsonSchema({"type": ["number", "string"], "pattern": r"^[-+]?[0-9.]+ ?%$"}),
]
UnitShare = Annotated[Share, Field(ge=0, le=1)]
Json = Annotated[JsonValue, BeforeValidator(plain)]
