"""One gate's files at one commit, with their includes. Data is read only when it is needed."""

import copy
import json
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Self, TypeVar

from adoptgate import digests
from adoptgate.config import documents, limits
from adoptgate.config.criteria import KINDS, Criteria, Frozen, Lock
from adoptgate.config.datasets import (
    Ratings,
    Sample,
    read_answers,
    read_labels,
    read_sample,
    read_scores,
)
from adoptgate.config.dimension_labels import in_dimension, read_dimension_labels
from adoptgate.config.documents import Document, Key
from adoptgate.config.fields import DataFile, Numeral, Strict, Text, plain
from adoptgate.config.lineup import LineupFile, Source
from adoptgate.config.tables import check_value, explain_json_error, without_repeats
from adoptgate.config.validation import validate
from adoptgate.errors import Invalid, Place
from adoptgate.text import code, one_line, suggest
from adoptgate.trees import Committed, Files, read_within


def parse_settings(path: str, text: str) -> Any:
    language = path.rpartition(".")[2].upper()
    try:
        if language == "TOML":
            import tomllib

            return tomllib.loads(text, parse_float=Numeral)
        if language == "JSON":
            hook = without_repeats
            return json.loads(text, parse_float=Numeral, object_pairs_hook=hook)
    except (ValueError, RecursionError) as error:
        raise Invalid(
            f"This is not valid {language}: {explain_json_error(error)}.",
            "Correct it.",
            Place(path, getattr(error, "lineno", None)),
        ) from error
    return documents.parse(path, text.encode()).data


def setting_at(settings: Any, dotted: str, path: str, place: Place) -> Any:
    """`place` is where the value is asked for."""
    found, steps = settings, dotted.split(".")
    while steps:
        if isinstance(found, list):
            found = {str(index): inner for index, inner in enumerate(found)}
        names = found if isinstance(found, dict) else {}
        # A key may hold dots itself, as in `models.gpt-4.1.params`.
        taken = [n for n in range(1, len(steps) + 1) if ".".join(steps[:n]) in names]
        if not taken:
            hint = suggest(steps[0], names) if names else ""
            fix = f"Give the keys that lead to it, joined by dots. {hint}"
            raise Invalid(f"{code(path)} has no setting {code(dotted)}.", fix.strip(), place)
        found, steps = names[".".join(steps[: taken[-1]])], steps[taken[-1] :]
    try:
        check_value(found)
        json.dumps(found, default=_not_plain)
    except ValueError as error:
        raise Invalid(
            f"The setting {code(dotted)} of {code(path)} cannot be used: "
            f"{explain_json_error(error)}.",
            "Point `key` at plain text, numbers, lists or mappings.",
            place,
        ) from error
    return found


def _not_plain(value: object) -> None:
    if isinstance(value, documents.Tagged):
        # The tag's meaning could change without any change to this file, and so without a trial.
        raise ValueError(f"only the application knows what {code(value.tag)} stands for")
    raise ValueError("it holds a date or a time")


_LONGEST_PATH = 1000


class Include(Strict):
    file: Text
    """A file to read in place of this value, relative to the lineup."""
    key: Text | None = None
    """In a YAML, JSON or TOML file, the keys that lead to the value, joined by dots."""
    prefix: Text = ""
    """Put before the value, such as `openai/` before the name of a model."""


def path_beside(document: Document, written: str, *key: str | int) -> str:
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


def expand_includes(document: Document, files: Files) -> tuple[Document, dict[str, bool]]:
    """The document with each `{file: PATH}` filled in, and whether each file was taken whole."""
    includer = _Includer(document, files)
    expanded = replace(document, data=includer.walk(document.data, ()))
    return expanded, {path: path not in includer.settings for path in includer.texts}


class _Includer:
    def __init__(self, document: Document, files: Files) -> None:
        self._document, self._files = document, files
        self.settings: dict[str, Any] = {}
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
        path = path_beside(self._document, include.file, *key)
        value: Any = self._text(path, place)
        if include.key is not None:
            if path not in self.settings:
                self.settings[path] = parse_settings(path, value)
            value = setting_at(self.settings[path], include.key, path, place)
        elif not value.strip():
            raise Invalid(f"{code(path)} is empty.", "Write the text in it.", place)
        elif key[-1:] in (("use",), ("name",), ("label",)):
            value = value.strip()  # editors add a final newline, which is not part of the name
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
            self.texts[path] = documents.document_text(path, content)
        return self.texts[path]


def _wants_a_value(key: Key) -> bool:
    """Whether an include may stand here. Not where the user names the keys: one may be `file`."""
    return bool(key) and key[-1] not in ("questions", "labels", "columns")


Data = TypeVar("Data", Sample, Ratings)
Result = TypeVar("Result")
Reader = Callable[[str, bytes, Mapping[str, str]], Data]


def lock_path(criteria_path: str) -> str:
    return posixpath.splitext(criteria_path)[0] + ".lock"


class Snapshot:
    def __init__(
        self, files: Files, path: str, *, sharing: "Snapshot | None" = None, frozen: bool = True
    ) -> None:
        """`sharing` saves parsing the same data twice. `frozen` checks data against the lock."""
        self.files, self.path, self._frozen = files, path, frozen
        self._parsed: dict[object, Any] = sharing._parsed if sharing else {}
        self._derived: dict[object, Any] = {}
        self._dimension = ""
        self._version = cache(files.version)
        self.criteria_document = self._document(path)
        self.criteria = validate(Criteria, self.criteria_document)
        lineup_path = self.locate(self.criteria.lineup, "lineup")
        names_none = "lineup" not in self.criteria.model_fields_set
        if self.application and names_none and files.version(lineup_path) is None:
            written = documents.parse(lineup_path, b"version: 1")
        else:
            written = self._document(lineup_path, self.criteria_document.place("lineup"))
        self.lineup_document, self._included = expand_includes(written, files)
        self.lineup = validate(LineupFile, self.lineup_document)
        if not (self.lineup.judges or self.lineup.model or self.application):
            raise Invalid("Nothing is in service.", "Add `judges` or `model`.", written.place())

    def locate(self, written: str, *key: str) -> str:
        """A path written in the criteria, from the repository's root."""
        return path_beside(self.criteria_document, written, *key)

    def locate_recorded(self, file: DataFile) -> DataFile:
        key = next((key for key, named in self._recorded.items() if named == file), ())
        path = path_beside(self.lineup_document, file.path, *key)
        return file.model_copy(update={"path": path})

    @cached_property
    def lock_document(self) -> Document:
        path = lock_path(self.path)
        if (content := read_within(self.files, path, limits.DOCUMENT_BYTES)) is None:
            raise Invalid(
                "The gate has no lock.",
                "Run `adoptgate freeze`, and merge the lock before any swap.",
                Place(path),
            )
        return documents.parse(path, content)

    @cached_property
    def lock(self) -> Lock:
        return validate(Lock, self.lock_document)

    def check_frozen(self) -> None:
        """Raises `Invalid` if there is no lock that can be read."""
        _ = self.lock

    @cached_property
    def config_hash(self) -> str:
        """A hash of the criteria, the lock and the check files, ignoring comments and layout."""
        scripts = [*map(self._version, self.rule_files)]
        return digests.short([plain(self.criteria_document.data), self.lock.model_dump(), scripts])

    @property
    def registered_paths(self) -> list[str]:
        """The files that only a pull request of their own may change."""
        files = self.criteria.data_files.items()
        data = [self.locate(file.path, *key.split(".")) for key, file in files]
        return [self.path, lock_path(self.path), *data, *self.rule_files]

    @property
    def lineup_paths(self) -> list[str]:
        """The lineup, the files that it includes, and its recorded results."""
        recorded = [self.locate_recorded(file).path for file in self._recorded.values()]
        return [self.lineup_document.path, *self._included, *recorded]

    @property
    def paths(self) -> list[str]:
        """The gate's own files."""
        return list(dict.fromkeys([*self.registered_paths, *self.lineup_paths]))

    @cached_property
    def application(self) -> list[str]:
        """What the criteria list under `paths`. `.` is the whole repository."""
        section, folder = self.criteria.model_swap, posixpath.dirname(self.path)
        return [
            "."
            if posixpath.normpath(posixpath.join(folder, written.replace("\\", "/"))) == "."
            else self.locate(written, "model_swap", "paths")
            for written in (section.paths if section else ())
        ]

    @property
    def watched_paths(self) -> list[str]:
        """Every file and folder in which a change may be a swap or an amendment."""
        files, application = self.files, self.application
        if isinstance(files, Committed):
            application = files.repository.with_link_targets(files.tree, application)
        return [*self.paths, *application]

    def code_digest(self, files: Files) -> str:
        """Of the team's code: what `paths` holds, or else the whole tree, without the gate."""
        if not isinstance(files, Committed):
            return "uncommitted"
        gate = [*self.registered_paths, self.lineup_document.path]
        if not self.application:  # the lineup's identity covers a file that it includes whole
            gate += [path for path, is_whole in self._included.items() if is_whole]
        return digests.short(sorted(files.versions(self.application or ["."], gate)))

    def differs_in(self, other: Files, paths: list[str] | None = None) -> list[str]:
        paths = self.paths if paths is None else paths
        return [path for path in paths if self._version(path) != other.version(path)]

    def sample(self, section: str) -> Sample:
        return self._sample(f"{section}.sample")

    def dev_sample(self, section: str) -> Sample | None:
        key = f"{section}.dev_sample"
        return self._sample(key) if key in self.criteria.data_files else None

    def _sample(self, key: str) -> Sample:
        return self._registered(key, read_sample if key.startswith("model_swap.") else read_answers)

    def baseline(self) -> Ratings:
        return self._registered("judge_swap.baseline", read_scores)

    def labels(self) -> Ratings:
        if self.lineup.judges is None or "" in self.lineup.judges.rubrics:
            return self._registered("calibration.labels", read_labels)
        labels = self._registered("calibration.labels", read_dimension_labels)
        return in_dimension(labels, self._dimension) if self._dimension else labels

    def in_dimension(self, dimension: str) -> Self:
        """The gate with only that dimension's labels and pass lines."""
        view = copy.copy(self)
        view._dimension, view.criteria = dimension, self.criteria.in_dimension(dimension)
        return view

    def once(self, derive: Callable[..., Result], *settings: object) -> Result:
        """`derive(self, *settings)`, kept for the next caller. It must depend on nothing else."""
        key = (derive, self._dimension, repr((self.criteria, settings)))  # views share the cache
        if key not in self._derived:
            self._derived[key] = derive(self, *settings)
        result: Result = self._derived[key]
        return result

    def data(self, key: str) -> Sample | Ratings:
        """Any of the criteria's `data_files`."""
        role = key.partition(".")[2]
        if role in ("sample", "dev_sample"):
            return self._sample(key)
        return self.baseline() if role == "baseline" else self.labels()

    def recorded(self, file: DataFile, reader: Reader[Data]) -> Data:
        """Reads a file of recorded results. The lock does not cover it, so it must be committed."""
        keys = [key for key, named in self._recorded.items() if self.locate_recorded(named) == file]
        place = self.lineup_document.place(*(keys[0] if keys else ()))
        return self._parse(file, reader, self.files.read, place)

    @cached_property
    def _recorded(self) -> dict[Key, DataFile]:
        sources: dict[Key, Source | None] = {("model",): self.lineup.model}
        for index, judge in enumerate(self.lineup.judges.panel if self.lineup.judges else ()):
            sources.update(judge.chain("judges", "panel", index))
        return {(*key, "recorded"): s.recorded for key, s in sources.items() if s and s.recorded}

    def _registered(self, key: str, reader: Reader[Data]) -> Data:
        written, where = self.criteria.data_files[key], key.split(".")
        file = written.model_copy(update={"path": self.locate(written.path, *where)})
        place = self.criteria_document.place(*where)
        data = self._parse(file, reader, self.files.read_locked, place)
        if self._frozen and self.lock.data.get(key) != Frozen(digest=data.digest, size=len(data)):
            raise Invalid(
                "This is not the data that the lock holds.",
                "Undo the change, or run `adoptgate freeze` and merge that on its own.",
                Place(file.path),
            )
        return data

    def _parse(
        self, file: DataFile, reader: Reader[Data], read: Callable[[str], bytes | None], at: Place
    ) -> Data:
        def content() -> bytes:
            if (found := read(file.path)) is None:
                raise not_found(file.path, at)
            return found

        version = self._version(file.path)
        # A file that git does not hold has no version. It is cached by how it is read, since only
        # locked data may come from the work tree.
        key = (file.path, version or read.__name__, reader, *file.columns.items())
        if key not in self._parsed:
            # The bytes are not kept in a variable, so that the reader can free them early.
            self._parsed[key] = reader(file.path, content(), file.columns)
        data: Data = self._parsed[key]
        return data

    @property
    def rule_files(self) -> list[str]:
        sections = filter(None, map(self.criteria.section, KINDS))
        return [self.locate(path) for section in sections for path in section.files]

    def _document(self, path: str, named_at: Place | None = None) -> Document:
        if (content := read_within(self.files, path, limits.DOCUMENT_BYTES)) is None:
            raise not_found(path, named_at)
        return documents.parse(path, content)
