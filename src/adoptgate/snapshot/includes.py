"""Paths between a gate's files, and the `{file: PATH}` values that pull one into another."""

import posixpath
import tomllib
from dataclasses import replace
from typing import Any

from adoptgate.errors import Invalid, Place
from adoptgate.git.files import Files
from adoptgate.spec import documents
from adoptgate.spec.decoding import decode
from adoptgate.spec.documents import Document, Key
from adoptgate.text import code, one_line


def beside(document: Document, written: str, *key: str | int) -> str:
    """A path written in a document, as a path from the repository's root."""
    joined = posixpath.join(posixpath.dirname(document.path), written.replace("\\", "/"))
    path = posixpath.normpath(joined)
    top = path.split("/")[0]
    if top.lower() in ("", "..", ".git") or one_line(path) != path:
        raise Invalid(
            f"{code(written)} is outside the repository's files.",
            "Give a path relative to this file, inside the repository.",
            document.place(*key),
        )
    return path


def not_found(path: str, place: Place | None = None) -> Invalid:
    return Invalid(f"{code(path)} was not found.", "Check the path, and commit the file.", place)


def expand(document: Document, files: Files) -> tuple[Document, list[str]]:
    """The document with each `{file: PATH}` replaced by what it names, and those paths."""
    included: dict[str, None] = {}

    def walk(value: Any, key: Key) -> Any:
        if isinstance(value, list):
            return [walk(inner, (*key, index)) for index, inner in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if isinstance(value.get("file"), str) and value.keys() <= {"file", "key"}:
            path = beside(document, value["file"], *key)
            included[path] = None
            if (content := files.read(path)) is None:
                raise not_found(path, document.place(*key))
            if "key" not in value:
                return decode(content)
            return _setting(path, content, str(value["key"]), document.place(*key))
        return {name: walk(inner, (*key, name)) for name, inner in value.items()}

    return replace(document, data=walk(document.data, ())), list(included)


def _setting(path: str, content: bytes, dotted: str, place: Place) -> Any:
    value: Any
    if path.lower().endswith(".toml"):
        try:
            value = tomllib.loads(decode(content))
        except tomllib.TOMLDecodeError as error:
            raise Invalid(
                f"This is not valid TOML: {error}.", "Correct it.", Place(path)
            ) from error
    else:
        value = documents.parse(path, content).data  # JSON is YAML too
    for step in dotted.split("."):
        if isinstance(value, list):
            value = {str(index): inner for index, inner in enumerate(value)}
        if not isinstance(value, dict) or step not in value:
            raise Invalid(
                f"{code(path)} has no setting {code(dotted)}.",
                "Give the keys that lead to it, joined by dots.",
                place,
            )
        value = value[step]
    return value
