"""Overlap in word 13-grams. Only the cases are held in memory; a corpus streams past them."""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from adoptgate.choose import files
from adoptgate.errors import Invalid
from adoptgate.text import code

RUN = 13
# A shorter case is looked for whole. Under this many words, finding it would show nothing.
FEWEST_WORDS = 5
_CHUNK = 1 << 20
_CARRIED = 1 << 12  # characters, so that a run across two chunks is found

Gram = tuple[str, ...]

# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")
_JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|.)")


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def grams(tokens: Sequence[str], size: int) -> Iterator[Gram]:
    return zip(*(tokens[start:] for start in range(size)), strict=False)


def shares(cases: Sequence[str], texts: Iterable[str]) -> list[float | None]:
    """The share of each case's 13-grams that the texts hold. None where it is too short to say."""
    own = [
        {*grams(tokens, min(RUN, len(tokens)))} if len(tokens) >= FEWEST_WORDS else set()
        for tokens in map(words, cases)
    ]
    wanted = set[Gram]().union(*own)
    sizes: dict[Gram, set[int]] = {}
    for gram in wanted:
        sizes.setdefault(gram[:FEWEST_WORDS], set()).add(len(gram))
    found: set[Gram] = set()
    for tokens in map(words, texts):
        for start, opening in enumerate(grams(tokens, FEWEST_WORDS)):
            if opening in sizes:
                found |= wanted & {tuple(tokens[start : start + size]) for size in sizes[opening]}
    return [len(mine & found) / len(mine) if mine else None for mine in own]


def corpus_files(path: Path) -> list[Path]:
    """Each is opened, so that a corpus that cannot be read stops the run before any call."""
    inside = sorted(path.rglob("*")) if path.is_dir() else []
    visible = [f for f in inside if not any(p.startswith(".") for p in f.relative_to(path).parts)]
    found = [file for file in visible if file.is_file()] or [path]
    for file in found:
        next(chunks(file), None)
    return found


def chunks(path: Path) -> Iterator[str]:
    name = path.name.lower()
    is_json = name.removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    opener, tail = gzip.open if name.endswith(".gz") else open, ""
    try:
        with opener(path, "rt", encoding="utf-8", errors="replace") as file:
            while chunk := file.read(_CHUNK):
                if not tail and "\0" in chunk[:_CARRIED]:
                    raise Invalid(
                        f"{code(path)} is not UTF-8 text, so no overlap would ever be found in it.",
                        "Save it as UTF-8, plain or gzipped.",
                    )
                text, tail = tail + chunk, chunk[-_CARRIED:]
                yield _JSON_ESCAPE.sub(_unescape, text) if is_json else text
    except (OSError, EOFError, zlib.error) as error:
        raise files.unreadable(path, error) from error


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " "
