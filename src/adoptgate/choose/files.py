"""Files that are named on the command line. None is ever overwritten."""

import json
import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from adoptgate.errors import Invalid
from adoptgate.git.files import LARGEST_FILE
from adoptgate.snapshot.snapshot import Data, Reader
from adoptgate.text import code


def read(path: Path) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise Invalid(f"{code(path)} is over {LARGEST_FILE:,} bytes.", "Use fewer rows.")
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error


def parsed(reader: Reader[Data], path: Path, columns: Mapping[str, str]) -> Data:
    """A sample or a score file. Here, other names for its columns come from `--column`."""
    try:
        return reader(str(path), read(path), columns)
    except Invalid as problem:
        problem.fix = problem.fix.replace("`columns` beside `path`", "`--column OURS=THEIRS`")
        raise


def unreadable(path: Path, error: Exception) -> Invalid:
    why = getattr(error, "strerror", None) or error
    return Invalid(f"{code(path)} cannot be read: {why}.", "Check the path and the file.")


def check_new(*paths: Path) -> None:
    """Call before anything is paid for."""
    for path in paths:
        if os.path.lexists(path):
            raise Invalid(
                f"{code(path)} already exists, and is never overwritten.",
                "Name another file, or move that one away.",
            )
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise Invalid(
                f"{code(path)} cannot be written.", "Name a folder that can be written to."
            )


def create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise Invalid(
            f"{code(path)} cannot be written: {error.strerror}.", "Name another file."
        ) from error


def json_lines(rows: Iterable[Mapping[str, object]]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def typed(path: Path) -> str:
    """The path as one would type it in a shell, in the current folder."""
    return shlex.quote(Path(os.path.relpath(path)).as_posix())
