"""Regular expressions that users write: checked when they are read, and taken apart."""

import re
from collections.abc import Iterator

from adoptgate.spec import limits

# An escape, a class, the opening of a group, a counted repeat, or any one character.
_PIECE = re.compile(
    r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\((?:\?P?<\w+>|\?)?|\{(\d+)(?:,\d*)?\}|.", re.DOTALL
)
_PROBE_LENGTH = 60


def checked(pattern: str) -> str:
    """Raises `ValueError` now, and not once the replies have been paid for."""
    import regex

    if _written_out(pattern) > limits.PATTERN_SIZE:
        raise ValueError(
            f"The pattern's repeats come to over {limits.PATTERN_SIZE:,} characters. "
            "Use `+` or `*` in place of large counts."
        )
    try:
        compiled = regex.compile(pattern)
        # Runaway backtracking shows on a short run of one character that ends in a mismatch.
        for character in {*pattern, " ", "a", "1"}:
            compiled.search(character * _PROBE_LENGTH + "\0", timeout=limits.PATTERN_SECONDS)
    except TimeoutError as error:
        raise ValueError(
            f"The pattern takes over {limits.PATTERN_SECONDS:g} s on {_PROBE_LENGTH} characters. "
            "Remove a repeat of something that can itself match in several ways."
        ) from error
    except (regex.error, ValueError, LookupError, RecursionError, MemoryError) as error:
        raise ValueError(
            f"This is not a regular expression ({error}). Correct it, inside single quotes."
        ) from error
    return pattern


def around_first_group(pattern: str) -> tuple[str, str] | None:
    """What stands before the first capturing group, and what stands after it."""
    start, depth = None, 0
    for piece in _pieces(pattern):
        if start is None and piece[0].startswith("(") and piece[0] != "(?":
            start = piece.start()
        if start is not None:
            depth += piece[0].startswith("(") - (piece[0] == ")")
            if depth == 0:
                return pattern[:start], pattern[piece.end() :]
    return None


def _written_out(pattern: str) -> int:
    """The size that the library compiles it to, which nested counts multiply."""
    sizes, last = [0], 0
    for piece in _pieces(pattern):
        if piece[0].startswith("("):
            sizes.append(0)
            continue
        if piece[1]:
            sizes[-1] -= last
            last *= max(1, int(piece[1]))
        else:
            last = sizes.pop() if piece[0] == ")" and len(sizes) > 1 else 1
        sizes[-1] += last
    return sum(sizes)


def _pieces(pattern: str) -> Iterator[re.Match[str]]:
    return _PIECE.finditer(pattern)
