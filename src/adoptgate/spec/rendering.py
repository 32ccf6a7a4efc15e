"""YAML and CSV for people to edit, written so that they read back as they were meant."""

import csv
import io
import json
import re
from collections.abc import Iterable

_NOT_TEXT = ("null", "true", "false", "yes", "no", "on", "off")


def scalar(text: str) -> str:
    """Bare where no YAML reader could take it for anything but this text."""
    is_plain = re.fullmatch(r"(\.{0,2}/|\.?[A-Za-z_])[\w ./@-]*(?<! )", text, re.ASCII)
    if is_plain and text.lower() not in (*_NOT_TEXT, ".inf", ".nan"):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
