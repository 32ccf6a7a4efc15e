"""The tokens that a call was billed for, counted the same way for every API."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    input: int
    """All input, cached or not."""
    output: int
    """All output, thinking included."""
    cache_read: int = 0
    thinking: int | None = None
