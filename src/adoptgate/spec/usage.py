"""The tokens that a call was billed for, counted the same way for every API."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    input: int
    """All input, cached or not."""
    output: int
    """All output, thinking included."""
    cache_read: int = 0
    thinking: int | None = None
    cache_write: int = 0
    cache_write_long: int = 0
    """The part of `cache_write` that is kept for an hour or more, at a higher price."""
    tier: str | None = None
    """The service tier, where it was not the standard one."""
    reported_usd: float | None = None
    """What the provider says that it charged."""


def known_total(amounts: Iterable[float | None]) -> float | None:
    """One unknown amount makes the total unknown: it is never counted as 0."""
    listed = list(amounts)
    return None if None in listed else sum(amount or 0.0 for amount in listed)
