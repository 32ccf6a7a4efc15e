"""What both ways of reading a reply share: giving up, and knowing a quotation."""

import re

_TOKEN = re.compile(r"[^\W_]+|[^\s\w*`\\\"'\u201c\u201d\u2018\u2019]")
_LAYOUT = r"[\s*_`\\\"'\u201c\u201d\u2018\u2019\u200b-\u200f\u2060\ufeff]*+"
_ENOUGH_TOKENS = 40


class Doubt(Exception):
    """The reply has no verdict that is beyond doubt. The message never quotes the reply."""


def tokens(text: str) -> list[str]:
    """Words and punctuation, without spacing, quotation marks or Markdown emphasis."""
    return _TOKEN.findall(text)


def is_quoted(words: list[str], answer: str) -> bool:
    """Whether the answer holds these tokens, in any layout and letter case."""
    if not (words and answer):
        return False
    folded = answer.casefold()
    words = [word.casefold() for word in words]
    if not all(word in folded for word in words):
        return False
    wanted = _LAYOUT.join(map(re.escape, words[-_ENOUGH_TOKENS:]))
    # `Score: 1` is no quotation of `Score: 10`.
    return bool(re.search(wanted + (r"(?!\d)" if words[-1].isdigit() else ""), folded))
