"""`import` of promptfoo's tests: a sample of cases, and the checks that they are held to."""

import glob
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
import yaml
from jinja2.meta import find_undeclared_variables
from jinja2.sandbox import ImmutableSandboxedEnvironment

from adoptgate.config import documents, limits, tables
from adoptgate.config.cells import column_key
from adoptgate.config.columns import as_cell, structure_in
from adoptgate.config.fields import plain
from adoptgate.config.snapshot import setting_at
from adoptgate.errors import Invalid, Place
from adoptgate.text import code, count
from adoptgate.tools.files import json_lines, read_file
from adoptgate.tools.import_assertions import CELL, CaseCheck, LeftOut, case_checks, from_cell

CASES, UNCHECKED, CHECKS = "cases.jsonl", "unchecked.jsonl", "checks.yaml"
MOST_CHECKS = 200
MOST_CASES = 100_000
_YAML, _TABLES = (".yaml", ".yml"), (".csv", ".tsv", ".xlsx")
_FILE = "file://"
_PROMPT_FILES = (*_YAML, ".txt", ".md", ".json", ".j2")
# A prompt that says where the text is: in a file, a program or a service.
_ELSEWHERE = re.compile(
    r"(exec:|(file|langfuse|portkey|helicone)://).*"
    r"|[^\n{]+\.(txt|md|jsonl?|j2|ya?ml|csv|py|rb|sh|[cm]?[jt]s)(:\S+)?"
)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")

Test = dict[str, Any]


@dataclass
class ImportedTests:
    cases: list[tuple[tables.Row, list[CaseCheck]]] = field(default_factory=list)
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many of each noun, by the words that follow it."""


def holds_tests(path: Path) -> bool:
    """Whether a file is a promptfoo config or its tests, as opposed to some tool's results."""
    if (suffix := path.suffix.lower()) in (*_YAML, ".xlsx"):
        return True
    if suffix not in (*_TABLES, ".json", ".jsonl") or not path.is_file():
        return False
    if path.stat().st_size > limits.DOCUMENT_BYTES and suffix not in _TABLES:
        return False
    text = documents.decode(read_file(path))
    if suffix in _TABLES:
        return "__expected" in text.lower()
    is_lines = suffix == ".jsonl" and not text.lstrip().startswith("[")
    match structure_in(text.lstrip().partition("\n")[0] if is_lines else text):
        case {"success": _} | {"results": _}:
            return False
        case {"tests": _} | {"vars": _} | {"assert": _} | [{"vars": _} | {"assert": _}, *_]:
            return True
    return False


def read_tests(paths: Sequence[Path]) -> ImportedTests:
    imported = ImportedTests()
    for path in paths:
        try:
            _Config(path, imported).read()
        except (TypeError, AttributeError, LookupError, ValueError, RecursionError) as error:
            cause = "This is not a promptfoo config or a list of its tests."
            fix = "Check it with `promptfoo validate`."
            raise Invalid(cause, fix, Place(str(path))) from error
    if not imported.cases:
        cause = " ".join(["No test could be imported.", *left_out_warnings(imported)])
        raise Invalid(
            cause, "Name a config whose `tests` are in it, or in CSV, YAML or JSON files."
        )
    return imported


def _load(path: Path) -> Any:
    content, suffix = read_file(path), path.suffix.lower()
    if suffix in (*_TABLES, ".jsonl"):
        rows = [row for _, row in tables.read_rows(str(path), content, [], {}, ["__expected"])]
        return rows if suffix == ".jsonl" else [*map(_from_row, rows)]
    if suffix == ".json":
        return json.loads(documents.text_of(str(path), content))
    return plain(documents.parse(str(path), content).data)


def _from_row(row: tables.Row) -> Test:
    filled = {name: cell for name, cell in row.items() if cell.strip()}
    metadata = {
        name.removeprefix("__metadata:").removesuffix("[]"): cell
        for name, cell in filled.items()
        if name.startswith("__metadata:")
    }
    return {
        "vars": {name: cell for name, cell in row.items() if not name.startswith("__")},
        "assert": [from_cell(filled[name]) for name in filled if name.startswith("__expected")],
        "options": {
            name: row.get(f"__{name}") for name in ("prefix", "suffix") if f"__{name}" in filled
        },
        "description": filled.get("__description"),
        "threshold": filled.get("__threshold"),
        "metadata": metadata,
    }


class _Config:
    def __init__(self, path: Path, imported: ImportedTests) -> None:
        self._path, self._imported, self._left_out = path, imported, imported.left_out
        loaded = _load(path)
        is_config = isinstance(loaded, dict) and not loaded.keys() & {"vars", "assert"}
        self._config: dict[str, Any] = loaded if is_config else {"tests": loaded}

    def read(self) -> None:
        prompt = self._prompt()
        default = next(self._tests(self._config.get("defaultTest"), self._path.parent), {})
        self._left_out["scenario", "of the config"] += len(self._config.get("scenarios") or ())
        self._left_out["`transform`", "of a provider, so checks see the raw answer"] += sum(
            isinstance(one, dict) and "transform" in one
            for one in self._config.get("providers") or ()
        )
        for test in self._tests(self._config.get("tests"), self._path.parent):
            options = (default.get("options") or {}) | (test.get("options") or {})
            merged = default | test | {"options": options}
            shared = () if options.get("disableDefaultAsserts") else default.get("assert") or ()
            merged["assert"] = [*shared, *(test.get("assert") or ())]
            for variables in self._variables(default, test, options):
                self._add(merged, variables, prompt)

    def _tests(self, written: Any, folder: Path) -> Iterator[Test]:
        if isinstance(written, list):
            for one in written:
                yield from self._tests(one, folder)
        elif isinstance(written, dict) and "path" not in written:
            if "tests" in written:
                raise ValueError("a config stands where a test belongs")
            yield self._resolved(written)
        elif written:
            name = (written["path"] if isinstance(written, dict) else written).removeprefix(_FILE)
            if "://" in name or not name.lower().endswith((*_YAML, *_TABLES, ".json", ".jsonl")):
                self._left_out["source", f"of tests that is no local data file, {code(name)}"] += 1
                return
            for path in _matches(folder, name):
                yield from self._tests(_load(path), path.parent)

    def _resolved(self, written: Any) -> Any:
        """What a `$ref` within the config points to."""
        if not str(written.get("$ref")).startswith("#/"):
            return written
        dotted = written["$ref"].removeprefix("#/").replace("/", ".")
        return setting_at(self._config, dotted, str(self._path), Place(str(self._path)))

    def _prompt(self) -> Any:
        """The first prompt: text, or a list of messages."""
        written = self._config.get("prompts") or []
        prompts = [*written] if isinstance(written, list | dict) else [written]
        texts: list[Any] = []
        for one in prompts:
            name = one.get("raw") or one["id"] if isinstance(one, dict) else one
            if not _ELSEWHERE.fullmatch(name):
                texts.append(name)
            elif name.lower().endswith(_PROMPT_FILES) and not name.startswith("exec:"):
                for path in _matches(self._path.parent, name.removeprefix(_FILE)):
                    text = documents.document_text(str(path), read_file(path)).strip()
                    parts = text.split("\n---\n") if path.suffix == ".txt" else [text]
                    texts += [_load(path)] if path.suffix in _YAML else map(str.strip, parts)
            else:
                self._left_out["prompt", "from a program, a service or a table"] += 1
        self._left_out["prompt", "after the first"] += len(texts[1:])
        if not texts:
            return None
        return listed if isinstance(listed := structure_in(texts[0]), list) else texts[0]

    def _variables(
        self, default: Test, test: Test, options: dict[str, Any]
    ) -> Iterator[tables.Row]:
        """A list of texts gives a case for each entry, as in promptfoo."""
        written: dict[str, Any] = {}
        for given in (default.get("vars") or {}, test.get("vars") or {}):
            if isinstance(given, str):
                given = _load(self._path.parent / given.removeprefix(_FILE))
            written |= {column_key(name): value for name, value in given.items()}
        expands = not options.get("disableVarExpansion")
        choices = [
            value
            if expands and isinstance(value, list) and value and isinstance(value[0], str)
            else [value]
            for value in written.values()
        ]
        if len(self._imported.cases) + math.prod(map(len, choices)) > MOST_CASES:
            cause = f"The tests come to over {MOST_CASES:,} cases."
            raise Invalid(cause, "Import fewer.", Place(str(self._path)))
        for values in itertools.product(*choices):
            yield dict(zip(written, values, strict=True))

    def _value(self, value: Any) -> Any:
        if not (isinstance(value, str) and value.startswith(_FILE)):
            return value
        path = self._path.parent / value.removeprefix(_FILE)
        if path.suffix.lower() not in (*_YAML, ".txt", ".md", ".json", ".csv", ".html", ".xml"):
            raise LeftOut("with a variable from a program, or from a file that is not text")
        return documents.document_text(str(path), read_file(path)).strip()

    def _add(self, test: Test, variables: tables.Row, prompt: Any) -> None:
        options = test["options"]
        try:
            for key in filter((test | options).get, ("transformVars", "prompts", "providerOutput")):
                raise LeftOut(f"with `{key}`")
            variables = _nested({name: self._value(value) for name, value in variables.items()})
            row = {
                column_key(name): as_cell(cell)
                for name, cell in (test.get("metadata") or {}).items()
            }
            row |= {name: as_cell(cell) for name, cell in variables.items()}
            if prompt is not None:
                if isinstance(prompt, str):
                    prompt = options.get("prefix", "") + prompt + options.get("suffix", "")
                row["input"] = _rendered(variables, prompt)
            elif len(variables) == 1:
                row["input"] = as_cell(*variables.values())
            elif not variables:
                raise LeftOut("with no `vars` and no prompt")
        except LeftOut as why:
            self._left_out["test", str(why)] += 1
            return
        # These have a meaning of their own in a sample.
        row = {
            f"source_{n}" if n in ("id", "task", "system", "output") else n: c
            for n, c in row.items()
        }
        if test.get("description"):
            row["description"] = as_cell(test["description"])
        self._imported.cases.append((row, [*self._case_checks(test, test["assert"], variables)]))

    def _case_checks(
        self, within: Test, assertions: list[Any], variables: tables.Row
    ) -> Iterator[CaseCheck]:
        for assertion in map(self._resolved, assertions):
            try:
                if within.get("threshold") is not None:
                    raise LeftOut("under a `threshold`, which lets some fail")
                if within.get("options", {}).get("transform"):
                    raise LeftOut("with a `transform`")
                if assertion.get("type") == "assert-set" and assertion.get("weight") != 0:
                    yield from self._case_checks(assertion, assertion["assert"], variables)
                else:
                    yield from case_checks(assertion, partial(_rendered, variables))
            except LeftOut as why:
                self._left_out["assertion", str(why)] += 1


def _matches(folder: Path, pattern: str) -> list[Path]:
    """If there are none, the pattern itself, so that reading it says what is missing."""
    found = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    return [folder / name for name in found or [pattern]]


def _printed(value: Any) -> str:
    """Nunjucks joins a list with commas."""
    if isinstance(value, list):
        return ",".join(map(_printed, value))
    return _dump(value) if isinstance(value, dict) else str(as_cell(value))


def _nested(variables: tables.Row) -> tables.Row:
    """A variable may name another. Other braces in it are data."""

    def named(found: re.Match[str]) -> str:
        return _printed(variables.get(column_key(found[1]), found[0]))

    return {n: _VARIABLE.sub(named, v) if isinstance(v, str) else v for n, v in variables.items()}


class _Unset(jinja2.StrictUndefined):
    """A template may test a variable that is not set, or loop over it, but not print it."""

    __bool__ = jinja2.Undefined.__bool__  # type: ignore[assignment]
    __iter__ = jinja2.Undefined.__iter__  # type: ignore[assignment]


_NUNJUCKS = ImmutableSandboxedEnvironment(
    undefined=_Unset, keep_trailing_newline=True, finalize=_printed
)
_NUNJUCKS.filters["dump"] = _dump = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


@cache
def _compiled(template: str) -> tuple[jinja2.Template, set[str]]:
    return _NUNJUCKS.from_string(template), find_undeclared_variables(_NUNJUCKS.parse(template))


def _rendered(variables: tables.Row, template: Any) -> Any:
    """promptfoo's templates are Nunjucks, which is a port of Jinja."""
    if isinstance(template, list):
        return [_rendered(variables, inner) for inner in template]
    if isinstance(template, dict):
        return {key: _rendered(variables, inner) for key, inner in template.items()}
    if not isinstance(template, str) or "{" not in template:
        return template
    try:
        compiled, names = _compiled(template)
        return compiled.render(
            {n: variables[column_key(n)] for n in names if column_key(n) in variables}
        )
    except (jinja2.TemplateError, TypeError, ArithmeticError) as error:
        raise LeftOut("whose template cannot be filled in") from error


def as_files(imported: ImportedTests) -> dict[str, str]:
    """By name. Cases share a check where they can, and have its value in a column.

    A check that is not for every case has a `when` on a column of its own, so that a value which
    is later deleted by mistake is an error, and not a pass.
    """
    taken = {column for row, _ in imported.cases for column in row}
    users: dict[tuple[str, int], list[tuple[tables.Row, CaseCheck]]] = {}
    for row, listed in imported.cases:
        uses: Counter[str] = Counter()
        for own in listed:
            uses[form := json.dumps(own.check)] += 1
            users.setdefault((form, uses[form]), []).append((row, own))
    kept, past_the_limit = [*users.values()][:MOST_CHECKS], [*users.values()][MOST_CHECKS:]
    imported.left_out["assertion", f"past {MOST_CHECKS} checks"] += sum(map(len, past_the_limit))
    checked = {id(row) for cases in kept for row, _ in cases}
    checks = []
    for cases in kept:
        stem = cases[0][1].stem
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        name = next(name for name in names if taken.isdisjoint([name, f"has_{name}"]))
        taken.add(name)
        check = {"name": name} | {
            key: value.replace(CELL, f"{{{{ {name} }}}}") if isinstance(value, str) else value
            for key, value in cases[0][1].check.items()
        }
        if is_for_some := len(cases) < len(checked):
            check["when"] = {f"has_{name}": "yes"}
        for row, own in cases:
            if own.cell:
                # Text that starts with `[` stays inside a list, or it would be read as one.
                is_text = len(own.cell) == 1 and not own.cell[0].lstrip().startswith("[")
                row[name] = own.cell[0] if is_text else own.cell
            row |= {f"has_{name}": "yes"} if is_for_some else {}
        checks.append(check)
    columns = [*dict.fromkeys(column for row, _ in imported.cases for column in row)]
    parts: dict[str, list[tables.Row]] = {}
    for row, _ in imported.cases:
        part = CASES if id(row) in checked or not checks else UNCHECKED
        parts.setdefault(part, []).append({column: row.get(column, "") for column in columns})
    files = {name: json_lines(rows) for name, rows in parts.items()}
    rendered = yaml.safe_dump({"checks": checks}, sort_keys=False, allow_unicode=True)
    return files | ({CHECKS: rendered} if checks else {})


def left_out_warnings(imported: ImportedTests) -> list[str]:
    return [
        f"Left out: {count(number, noun)} {why}."
        for (noun, why), number in imported.left_out.items()
        if number
    ]
