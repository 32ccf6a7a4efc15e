"""`{{ column }}` placeholders. Values go in once, and are never read as a template."""

import re
from collections.abc import Callable

_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][\w .-]{0,200}?)\s*\}\}")


def columns(template: str) -> list[str]:
    return list(dict.fromkeys(name.casefold() for name in _PLACEHOLDER.findall(template)))


def fill(template: str, value: Callable[[str], str]) -> str:
    return _PLACEHOLDER.sub(lambda found: value(found[1].casefold()), template)
