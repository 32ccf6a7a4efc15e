"""Paths between a gate's files, and the `{file: PATH}` values that pull one into another."""

import posixpath
from dataclasses import replace
from typing import Any

from adoptgate.errors import Invalid, Place
from adoptgate.git.files import Files, read_within
from adoptgate.spec import documents, limits, settings
from adoptgate.spec.documents import Document, Key
from adoptgate.spec.fields import Strict, Text
from adoptgate.spec.validation import validate
from adoptgate.text import code, one_line

_LONGEST_PATH = 1000


class Include(Strict):
    file: Text
    """A file to read in place of this value, relative to the lineup."""
    key: Text | None = None
    """In a YAML, JSON or TOML file, the keys that lead to the value, joined by dots."""
    prefix: Text = ""
    """Put before the value, such as `openai/` before the name of a model."""


def beside(document: Document, written: str, *key: str | int) -> str:
    """A path written in a document, as a path from the repository's root."""
    joined = posixpath.join(posixpath.dirname(document.path), written.replace("\\", "/"))
    path = posixpath.normpath(joined)
    steps = path.lower().split("/")
    if not written.strip() or path == "." or one_line(path, _LONGEST_PATH) != path:
        cause = f"{code(written)} is not the path of a file."
    elif steps[0] in ("", "..") or ".git" in steps or written[1:3] in (":\\", ":/"):
        cause = f"{code(written)} is outside the repository's files."
    else:
        return path
    fix = "Give a path relative to this file, inside the repository."
    raise Invalid(cause, fix, document.place(*key))


def not_found(path: str, place: Place | None = None) -> Invalid:
    return Invalid(
        f"There is no file {code(path)} in the repository.",
        "Check the path, and commit the file. A link must lead to a file inside the repository.",
        place,
    )


def expand(document: Document, files: Files) -> tuple[Document, list[str]]:
    """The document with each `{file: PATH}` replaced by what it names, and those paths."""
    includer = _Includer(document, files)
    return replace(document, data=includer.walk(document.data, ())), list(includer.texts)


class _Includer:
    def __init__(self, document: Document, files: Files) -> None:
        self._document, self._files = document, files
        self._settings: dict[str, Any] = {}
        self._characters = 0
        self.texts: dict[str, str] = {}

    def walk(self, value: Any, key: Key) -> Any:
        if isinstance(value, list):
            return [self.walk(inner, (*key, index)) for index, inner in enumerate(value)]
        if not isinstance(value, dict):
            return value
        # A JSON Schema or an API's own parameters may have a key named `file` too.
        is_free_form = "params" in key or "parameters" in key
        fits = value.keys() <= Include.model_fields.keys() and isinstance(value.get("file"), str)
        if fits or ("file" in value and not is_free_form and _wants_a_value(key)):
            return self._included(value, key)
        return {name: self.walk(inner, (*key, name)) for name, inner in value.items()}

    def _included(self, written: dict[str, Any], key: Key) -> Any:
        place = self._document.place(*key)
        if "recorded" in key:
            fix = "Write its path alone, like `recorded: scores.csv`."
            raise Invalid("`recorded` names a file, and does not include it.", fix, place)
        include = validate(Include, Document(place.file, "", written, {(): place.line or 1}))
        path = beside(self._document, include.file, *key)
        value: Any = self._text(path, place)
        if include.key is not None:
            if path not in self._settings:
                self._settings[path] = settings.parse(path, value)
            value = settings.value(self._settings[path], include.key, path, place)
        elif not value.strip():
            raise Invalid(f"{code(path)} is empty.", "Write the text in it.", place)
        elif key[-1:] in (("use",), ("name",), ("label",)):
            value = value.strip()  # the line end that editors add is no part of a name
        if include.prefix:
            if not isinstance(value, str):
                raise Invalid("`prefix` goes before text only.", "Remove it.", place)
            value = include.prefix + value
        self._characters += len(str(value))
        if self._characters > limits.CHARACTERS:
            cause = f"The included values come to over {limits.CHARACTERS:,} characters."
            raise Invalid(cause, "Include less.", place)
        return value

    def _text(self, path: str, place: Place) -> str:
        if path not in self.texts:
            if (content := read_within(self._files, path, limits.DOCUMENT_BYTES)) is None:
                raise not_found(path, place)
            self.texts[path] = documents.text(path, content)
        return self.texts[path]


def _wants_a_value(key: Key) -> bool:
    """False where the user names the keys, so that one of them may be `file`."""
    return bool(key) and key[-1] not in ("questions", "labels", "columns")
