"""What the two parts of a split sample are called."""

from pathlib import Path

_SCREENING, _CONFIRMING = ".screening.jsonl", ".confirming.jsonl"


def part_paths(sample: Path) -> tuple[Path, Path]:
    return sample.with_suffix(_SCREENING), sample.with_suffix(_CONFIRMING)


def confirming_part(screening: str) -> str | None:
    """None if this is not the path of a screening part."""
    stem = screening.removesuffix(_SCREENING)
    return stem + _CONFIRMING if stem != screening else None
