"""Keeps keys, and the text of items, out of what a server sends back."""

import json
import re

from adoptgate.providers.messages import Request
from adoptgate.text import one_line

_LONGEST_REASON = 400
_KEY_FRAGMENT = 8
_ITEM_FRAGMENT = 16


def without_key(content: bytes, key: str) -> bytes:
    """For a reply. A placeholder such as `ollama` is no secret, and may be a word of the answer."""
    if len(key) < (16 if key.isalpha() else 6):
        return content
    escaped = json.dumps(key)[1:-1]
    for spelling in (escaped, escaped.replace("/", "\\/")):
        content = content.replace(spelling.encode(), b"[key]")
    return content


def quotable(reason: str, key: str, request: Request) -> str:
    """A provider's error message, fit for a log, a comment and the ledger."""
    said = [turn.content for turn in request.messages]
    said += [json.dumps(call.arguments) for turn in request.messages for call in turn.tool_calls]
    spellings = [form for text in said for form in (text, json.dumps(text), repr(text))]
    # Cut generously first: a fragment left at the edge must still be long enough to be found.
    text = _flat(reason[: 4 * _LONGEST_REASON])
    if key:
        text = _without(text, [key], _KEY_FRAGMENT, "[key]")
    text = _without(text, [*map(_flat, spellings)], _ITEM_FRAGMENT, "[…]")
    return one_line(text.replace("`", "'"), _LONGEST_REASON)


def _flat(text: str) -> str:
    return " ".join(text.split())


def _without(text: str, sources: list[str], fragment: int, mark: str) -> str:
    """Replaces each stretch that a source shares, if it is `fragment` long or the whole source."""
    hidden = list(text)
    for source in sources:
        size = min(fragment, len(source))
        for start in range(len(text) - size + 1) if size > 3 else ():
            if text[start : start + size] in source:
                hidden[start : start + size] = "\0" * size
    return re.sub("\0+", mark, "".join(hidden))
