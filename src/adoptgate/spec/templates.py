"""`{{ column }}` placeholders. Values go in once, and are never read as a template."""

import re
from collections.abc import Callable

from adoptgate.spec.columns import column

_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][\w .-]{0,200}?)\s*\}\}")
# Jinja's filters, indexes and blocks, and Handlebars' blocks.
_LOGIC = re.compile(
    r"\{\{\s*[^\W\d][\w.]{0,200} ?[|\[(][^{}]{0,200}\}\}|\{%-?\s*(if|for|set)\b|\{\{#(if|each)\b"
)
_SINGLE_BRACES = re.compile(r"(?<!\{)\{([^\W\d]\w{0,200})\}")


def columns(template: str) -> list[str]:
    return list(dict.fromkeys(map(column, _PLACEHOLDER.findall(template))))


def logic(template: str) -> str | None:
    """A piece of some template language, which would reach the model unfilled."""
    return found[0] if (found := _LOGIC.search(template)) else None


def in_single_braces(template: str) -> list[str]:
    """Names written as `{name}`, which is plain text here but a placeholder elsewhere."""
    return [*map(column, _SINGLE_BRACES.findall(template))]


def fill(template: str, value: Callable[[str], str]) -> str:
    return _PLACEHOLDER.sub(lambda found: value(column(found[1])), template)
