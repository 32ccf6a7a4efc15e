"""`init`: writes the first criteria, lineup, schemas and workflow."""

import json
import posixpath
import random
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any, Literal
from urllib.parse import urlsplit

import jinja2
from pydantic import BaseModel

from adoptgate.config.criteria import Criteria, Lock
from adoptgate.config.datasets import Sample, read_sample, read_scores
from adoptgate.config.documents import as_csv, yaml_scalar
from adoptgate.config.endpoints import BUILT_IN, Endpoint
from adoptgate.config.lineup import LineupFile
from adoptgate.config.snapshot import Include, Snapshot
from adoptgate.decide.metrics import METRICS
from adoptgate.errors import Invalid
from adoptgate.host import Host
from adoptgate.pipeline.freeze import lock_for, validate_gate
from adoptgate.providers.messages import LLMConfig
from adoptgate.providers.prices import Pricing
from adoptgate.providers.proxied import VENDORS
from adoptgate.text import code, codes
from adoptgate.tools.init_application import Application
from adoptgate.trees import WorkTree
from adoptgate.trial.lineups import resolve

PLACEHOLDER = "<owner>/adoptgate@<commit>"
"""No account can have `<` in its name, so nobody can make this resolve."""


def action_reference() -> str:
    """The GitHub repository and commit that this copy was installed from, as PEP 610 records it."""
    try:
        origin = json.loads(metadata.distribution("adoptgate").read_text("direct_url.json") or "")
        url, commit = urlsplit(origin["url"]), origin["vcs_info"]["commit_id"]
        name = url.path.strip("/").removesuffix(".git") + f"@{commit}"
    except (metadata.PackageNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return PLACEHOLDER
    # `uses` names a repository on GitHub, where another host's owner and name may be unclaimed.
    is_action = url.hostname == "github.com" and not origin.get("subdirectory")
    return name if is_action and re.fullmatch(r"[\w-]+/[\w.-]+@[0-9a-f]{40}", name) else PLACEHOLDER


def schema_files() -> dict[str, str]:
    """By file name."""
    criteria, lineup = _schema(Criteria), _schema(LineupFile)
    criteria["$defs"]["Rule"]["properties"]["metric"]["enum"] = list(METRICS)
    # An entry for a built-in endpoint gives only what it changes.
    criteria["$defs"]["Endpoint"].pop("required")
    for model in lineup["$defs"].values():
        for name, key in model.get("properties", {}).items():
            forms = [key, {"$ref": "#/$defs/Include"}]
            described = {part: key.pop(part) for part in ("description", "default") if part in key}
            model["properties"][name] = {**described, "anyOf": forms}
    lineup["$defs"]["Include"] = Include.model_json_schema()
    for schema in (criteria, lineup):
        path = {"type": "string", "description": "The path alone."}
        schema["$defs"]["DataFile"] = {"anyOf": [schema["$defs"]["DataFile"], path]}
    schemas = {"criteria": criteria, "lineup": lineup, "lock": _schema(Lock)}
    return {f"{name}.schema.json": render_schema(schema) for name, schema in schemas.items()}


def render_schema(schema: dict[str, Any]) -> str:
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"


def _schema(model: type[BaseModel]) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}


SIZE, PRACTICE_SIZE = 40, 200
# By judge: how often its grade is one point off, and what a call costs.
PRACTICE_JUDGES = {"large": (0.0, 0.0100), "medium": (0.1, 0.0040), "tiny": (0.9, 0.0005)}


def example_answers(size: int) -> str:
    rows = [
        [name, question, f"It is {product + wrong_by}.", f"bot-{'abcd'[number % 4]}"]
        for number, (name, question, product) in enumerate(_questions(size))
        for wrong_by in [10 * (number % 3 == 0)]
    ]
    return as_csv([["id", "input", "output", "system"], *rows])


def example_cases() -> str:
    return as_csv([["id", "input", "reference"], *_questions(SIZE)])


def practice_scores() -> str:
    """Simulated grades for `example_answers(PRACTICE_SIZE)`."""
    uniform = random.Random(1).random
    rows: list[list[object]] = []
    for number, (name, _, _) in enumerate(_questions(PRACTICE_SIZE)):
        grade = (2 if number % 3 == 0 else 5) + int(uniform() * (2 + number % 4))
        for judge, (slips, cost) in PRACTICE_JUDGES.items():
            slip = (uniform() < slips) * (1 if uniform() < 0.5 else -1)
            rows.append([name, judge, grade + slip, cost])
    return as_csv([["id", "judge", "score", "cost_usd"], *rows])


def _questions(size: int) -> Iterator[tuple[str, str, int]]:
    for number in range(size):
        left, right = 12 + number // 7, 13 + number % 7
        yield f"made-up-{number + 1}", f"What is {left} times {right}?", left * right


@dataclass(frozen=True)
class InitChoices:
    gate: str
    """The criteria file, from the repository's root."""
    kind: Literal["judge", "model"]
    use: str
    budget: float
    branch: str
    url: str | None = None
    key_env: str | None = None
    price: tuple[float, float] | None = None
    sample: Sample | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    practice: bool = False
    application: Application | None = None
    has_committed_cases: bool = True
    scores: str | None = None
    """Like `labels` and `prompt`, a path from the repository's root."""
    judge: str = "first"
    is_recorded: bool = False
    """The judge is known only by its scores."""
    labels: str | None = None
    scale: tuple[float, float] = (0, 10)
    prompt: str | None = None
    pattern: str | None = None


def render_files(choices: InitChoices) -> dict[str, str]:
    """By path from the repository's root."""
    folder, name = posixpath.split(choices.gate)
    stem = posixpath.splitext(name)[0]
    # A second gate in one folder gets files of its own.
    prefix = "" if stem == "criteria" else f"{stem}-"
    data = {prefix + file: text for file, text in _made_up_data(choices).items()}
    application = choices.application
    toolchain = application and (application.python or application.node)

    def from_gate(path: str | None) -> str | None:
        return path and posixpath.relpath(path, folder or ".")

    sample = from_gate(choices.sample.path) if choices.sample else next(iter(data), None)
    words = re.findall(r"[a-z0-9]+", f"{folder} {prefix}".lower())
    job = "-".join(dict.fromkeys(["adoptgate", *words]))
    references = [item.text("reference") for item in choices.sample.items] if choices.sample else []
    sample_path = choices.sample.path if choices.sample else ""
    systems = {item.text("system") for item in choices.sample.items} if choices.sample else "ab"
    values = {
        **vars(choices),
        **_endpoint(choices),
        "action": (action := action_reference()),
        "is_placeholder": action == PLACEHOLDER,
        "job": job,
        "prefix": prefix,
        "sample": sample,
        **{key: from_gate(getattr(choices, key)) for key in ("scores", "labels", "prompt")},
        "label_columns": choices.columns if choices.labels == sample_path else {},
        "paths": [*map(from_gate, application.paths if application else ())],
        "tests": [*map(from_gate, application.tests if application else ())],
        "installs": toolchain.install if toolchain else [],
        "made_up": choices.sample is None,
        "has_systems": len(systems) > 1 and "" not in systems,
        "has_reference": all(map(str.strip, references)),
    }
    files = {name: _TEMPLATES.get_template("criteria.yaml.j2").render(values)}
    if not application:
        files[f"{prefix}lineup.yaml"] = _TEMPLATES.get_template("lineup.yaml.j2").render(values)
    files |= data
    workflow = _TEMPLATES.get_template("workflow.yml.j2").render(values)
    beside = {posixpath.join(folder, file): text for file, text in files.items()}
    return beside | {f".github/workflows/{job}.yml": workflow}


def editor_schemas(gate: str) -> dict[str, str]:
    folder = posixpath.join(posixpath.dirname(gate), "schemas")
    generated = schema_files()
    return {f"{folder}/{name}": text for name, text in generated.items() if "lock" not in name}


def _made_up_data(choices: InitChoices) -> dict[str, str]:
    if choices.practice:
        sample = example_answers(PRACTICE_SIZE)
        return {"answers.csv": sample, "scores.csv": practice_scores()}
    if choices.sample or choices.application:
        return {}
    if choices.kind == "judge":
        return {"answers.csv": example_answers(SIZE)}
    return {"cases.csv": example_cases()}


def _endpoint(choices: InitChoices) -> dict[str, object]:
    name = choices.use.partition("/")[0]
    if choices.practice:
        return {"endpoint": None, "keys": []}
    if choices.application and name not in VENDORS.values():
        raise Invalid(
            f"An application's calls go to the endpoint of its SDK, and {code(name)} is not one.",
            "For an OpenAI-style server, give `--use openai/MODEL` with `--url`.",
        )
    if not choices.url and name not in BUILT_IN:
        raise Invalid(
            f"{code(name)} is not a built-in endpoint.",
            f"Use one of {codes(BUILT_IN)}, or give your own server's address with `--url`.",
        )
    preset = {} if choices.url else BUILT_IN[name]
    api = BUILT_IN.get(name, {}).get("api", "openai-chat")
    # A server with no key is taken to be free, unless it serves a model that has a listed price.
    is_free = choices.url and not (choices.key_env or _is_listed(choices.use, api, choices.url))
    key_env = choices.key_env or preset.get("key_env")
    called = choices.application.endpoints if choices.application else [name]
    keys = [key_env if one == name else BUILT_IN[one].get("key_env") for one in called]
    return {
        "keys": [*filter(None, dict.fromkeys([*keys, choices.key_env]))],
        "endpoint": name if choices.url or choices.key_env else None,
        "api": api,
        "key_env": key_env,
        "price": choices.price or ((0, 0) if is_free else None),
    }


def _is_listed(use: str, api: str, url: str) -> bool:
    name, _, model = use.partition("/")
    with suppress(ValueError):  # a bad address is reported when the criteria are checked
        endpoint = Endpoint.model_validate({"api": api, "url": url})
        llm = LLMConfig(endpoint=name, api=endpoint.api, model=model)
        return Pricing(llm, endpoint, None).costs_money
    return False


def _yaml(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:.12g}"
    # A shell command is easier to read and to edit without escapes.
    is_command = re.fullmatch(
        r"""[a-zA-Z][\w./=-]* [\w ./=@$"&+'<>-]*[\w"]""", str(value), re.ASCII
    )
    return str(value) if is_command else yaml_scalar(str(value))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    # Both YAML files and workflows have `{{ }}` of their own.
    variable_start_string="<<",
    variable_end_string=">>",
    finalize=_yaml,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True)
class _Draft(WorkTree):
    """The work tree as it would be."""

    new: Mapping[str, str]

    def read(self, path: str) -> bytes | None:
        return self.new[path].encode() if path in self.new else super().read(path)

    def version(self, path: str) -> str | None:
        return "new" if path in self.new else super().version(path)


def write_files(host: Host, choices: InitChoices) -> list[str]:
    """Returns the paths that it wrote."""
    root, new = host.repository.root, render_files(choices)

    def is_taken(path: str) -> bool:
        return (root / path).exists() or (root / path).is_symlink()

    lineup = posixpath.join(posixpath.dirname(choices.gate), "lineup.yaml")
    if choices.application and is_taken(lineup) and not is_taken(choices.gate):
        raise Invalid(
            f"Nothing was written, since the new gate would take {code(lineup)} for its own.",
            "Give it a folder of its own, as in `--criteria evals-gate/criteria.yaml`.",
        )
    if taken := [*filter(is_taken, new)]:
        raise Invalid(
            f"Nothing was written, since it would overwrite {codes(taken)}.",
            "Edit the gate that is there, or name a second one with `--criteria`.",
        )
    try:
        draft = Snapshot(_Draft(root, new), choices.gate, frozen=False)
        draft.lock = lock_for(draft, resolve(draft))
        validate_gate(host, draft)
    except Invalid as problem:
        raise Invalid(
            f"Nothing was written, since such a gate could not run. {problem.reason}",
            f"{problem.fix} Here, `--column` maps a column and `--price` gives a price.",
        ) from problem
    new |= {path: text for path, text in editor_schemas(choices.gate).items() if not is_taken(path)}
    for path, text in new.items():
        try:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text, "utf-8", newline="\n")
        except OSError as error:
            cause = f"{code(path)} cannot be written: {error.strerror}."
            raise Invalid(cause, "Make its folder writable.") from error
    return list(new)


def sample_at(host: Host, path: str, columns: Mapping[str, str]) -> Sample:
    return read_sample(path, _content(host, path), columns)


def only_judge(host: Host, scores: str) -> str:
    names = [*read_scores(scores, _content(host, scores), {}).by_rater]
    if len(names) > 1:
        cause = f"{code(scores)} has the scores of {codes(names)}."
        raise Invalid(cause, "Name the one in service with `--judge`.")
    return names[0]


def is_committed(host: Host, path: str) -> bool:
    """Whether git has the file, or would add it."""
    return bool(host.repository.text("ls-files", "-co", "--exclude-standard", "--", path))


def _content(host: Host, path: str) -> bytes:
    if (content := WorkTree(host.repository.root).read(path)) is None:
        raise Invalid(f"{code(path)} was not found.", "Give the path of a file in the repository.")
    return content
