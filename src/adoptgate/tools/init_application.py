"""For `init`: works out how an existing project is installed and tested, from its files."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adoptgate.errors import Invalid
from adoptgate.git import Repository, is_under
from adoptgate.kinds.unlisted import used_but_unlisted
from adoptgate.text import code, codes
from adoptgate.trees import WorkTree

JUNIT = '"$ADOPTGATE_JUNIT"'
# By a pattern that finds the runner in a command: the options that make it write JUnit XML.
_JUNIT_OPTIONS = {
    r"py\.?test": f"--junitxml={JUNIT}",
    r"vitest": f"--reporter=default --reporter=junit --outputFile.junit={JUNIT}",
    r"jest": "--reporters=default --reporters=jest-junit",
    r"mocha": f"--reporter=xunit --reporter-option output={JUNIT}",
    r"gotestsum": f"--junitfile={JUNIT}",
    r"(?:node|tsx)(?: \S+)*? --test": f"--test-reporter=junit --test-reporter-destination={JUNIT}",
}
_OPTIONS_GO_FIRST = ("gotestsum", "--test")
_SCRIPT = re.compile(r"(npm|pnpm|yarn) (?:run )?([\w:.-]+)( .*)?")
_USUAL_TESTS = ("evals", "tests", "test", "__tests__", "spec")
# By lock file. The copy that each side runs in has no `node_modules`, so this is its `setup`.
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "package.json": "npm install",
}
_RUNNER_SETTINGS = re.compile(r"conftest\.py|pytest\.ini|(jest|vitest)\.config\.\w+|\.mocharc\.\w+")
_SDKS = {"openai": "openai", "anthropic": "anthropic", "gemini": "google.gen(erative.?)?ai"}
_FOR_TESTS = re.compile(r"dev|tests?|testing|evals?")


@dataclass(frozen=True)
class Toolchain:
    version_file: str | None
    install: list[str]
    """Shell commands, for the workflow."""


@dataclass(frozen=True)
class Application:
    paths: list[str]
    tests: list[str]
    run: str
    setup: str | None
    python: Toolchain | None
    node: Toolchain | None
    endpoints: list[str]
    """Those whose SDKs it depends on."""
    advice: list[str]
    """What the user has still to do."""


def find_tests(repository: Repository, command: str, paths: Sequence[str]) -> list[str]:
    """What the command names, or else the usual folders."""
    files, folder = _listing(repository), _folder_of(command)
    try:
        words = shlex.split(command)[1:]
    except ValueError as error:
        raise Invalid(f"The test command cannot be read: {error}.", "Check its quotes.") from error
    named = [posixpath.normpath(posixpath.join(folder, word.partition("::")[0])) for word in words]
    named = [path for path in named if re.search("test|eval|spec", posixpath.basename(path))]
    usual = [posixpath.normpath(f"{at}/{name}") for at in (folder, *paths) for name in _USUAL_TESTS]
    for choices in (named, usual):
        if found := [path for path in choices if any(is_under(file, [path]) for file in files)]:
            return [*dict.fromkeys(found)]
    return []


def inspect(
    repository: Repository, command: str, paths: Sequence[str], tests: Sequence[str]
) -> Application:
    """`paths` and `tests` are from the repository's root, where `command` runs."""
    files, tree, folder = _listing(repository), WorkTree(repository.root), _folder_of(command)
    for path in (*paths, *tests):
        if not any(is_under(file, [path]) for file in files):
            fix = "Name a file or folder of the repository that git does not ignore."
            raise Invalid(f"{code(path)} was not found.", fix)
    if covered := [path for path in paths if is_under(path, tests)]:
        raise Invalid(
            f"{code(covered[0])} would count as tests, so no change to it could be tried.",
            "Give `--tests` only the test files, or their own folder.",
        )
    # The manifests are where the command runs, or else at the root.
    texts = {
        name: (tree.read(path) or b"").decode("utf-8-sig", "replace")
        for path in files
        for name in [posixpath.relpath(path, folder)]
        if re.fullmatch(r"requirements[\w.-]*\.txt|pyproject\.toml|package\.json", name)
    }
    names = {posixpath.relpath(path, folder) for path in files}
    package = _parsed(texts, "package.json")
    run, advice = _with_junit(command, package)
    python = _python(names, texts, folder) if "pytest" in command or not package else None
    node = _node(names, folder) if package and "pytest" not in command else None
    if not (python or node):
        advice.append("Add the steps that install your toolchain to the workflow.")
    setup = next(line for name, line in _NODE_INSTALLS.items() if name in names) if node else None
    listed = "\n".join(texts.values())
    # These can change what passes, so they must come from the base as the tests do.
    around = {at.as_posix() for path in tests for at in Path(path).parents}
    settings = [
        path
        for path in files
        for at, name in [posixpath.split(path)]
        if (at or ".") in around and _RUNNER_SETTINGS.fullmatch(name)
    ]
    tests = [*tests, *(path for path in settings if not is_under(path, tests))]
    if outside := used_but_unlisted(files, tree.read, [*paths, *tests]):
        advice.append(
            f"The application or its tests seem to use {codes(outside)}, where a change would not "
            "be measured. In the criteria, add what shapes an answer to `paths`, and what holds "
            "cases to `tests`."
        )
    return Application(
        paths=[*paths],
        tests=tests,
        run=run,
        setup=setup and _inside(folder, setup),
        python=python,
        node=node,
        endpoints=[name for name, sdk in _SDKS.items() if re.search(sdk, listed)] or ["openai"],
        advice=advice,
    )


def _listing(repository: Repository) -> list[str]:
    listed = repository.text("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return sorted(filter(None, listed.split("\0")))


def _folder_of(command: str) -> str:
    return (
        posixpath.normpath(found[1]) if (found := re.match(r"cd ([\w./-]+) *&&", command)) else "."
    )


def _inside(folder: str, command: str) -> str:
    return command if folder == "." else f"(cd {folder} && {command})"


def _parsed(texts: dict[str, str], name: str) -> dict[str, Any]:
    with suppress(KeyError, ValueError):
        found = (json.loads if name.endswith(".json") else tomllib.loads)(texts[name])
        return found if isinstance(found, dict) else {}
    return {}


def _with_junit(command: str, package: dict[str, Any]) -> tuple[str, list[str]]:
    """The command with its runner's JUnit options, and advice where that is not enough."""
    if "ADOPTGATE_JUNIT" in command:
        return command, []
    first, joint, last = command.strip().rpartition("&& ")
    script = _SCRIPT.fullmatch(last)
    called = str(package.get("scripts", {}).get(script[2], "")) if script else ""
    runs = (called or last).rpartition("&& ")[2]
    for runner, options in _JUNIT_OPTIONS.items():
        found = re.search(rf"(?<![^\s/]){runner}(?!\S)", runs)
        if not found or re.search(r"[|;<>#\n]", runs):
            continue
        if found[0].endswith(_OPTIONS_GO_FIRST):
            if called:  # a script's options can only be added at its end
                break
            last = f"{last[: found.end()]} {options}{last[found.end() :]}"
        else:
            needs_dashes = script and called and script[1] == "npm" and " -- " not in f"{last} "
            last = f"{last}{' --' if needs_dashes else ''} {options}"
        if runner != "jest":
            return first + joint + last, []
        has_reporter = "jest-junit" in json.dumps(package)
        advice = [] if has_reporter else ["Add `jest-junit` to the project's devDependencies."]
        return f"{first}{joint}JEST_JUNIT_OUTPUT_FILE={JUNIT} {last}", advice
    return command, [
        f"In the criteria, add your test runner's option for writing JUnit XML to {JUNIT} to "
        "`run`. If it writes such files elsewhere, name them in `report`."
    ]


def _python(names: set[str], texts: dict[str, str], folder: str) -> Toolchain | None:
    project = _parsed(texts, "pyproject.toml")
    requirements = [name for name in texts if name.startswith("requirements")]
    if "uv.lock" in names:
        on_path = 'echo "$PWD/.venv/bin" >> "$GITHUB_PATH"'
        install = ["pipx install uv", "uv sync --locked --all-extras", on_path]
    elif "poetry.lock" in names:
        install = ["pipx install poetry", "poetry config virtualenvs.create false"]
        install.append("poetry install --no-root")
    elif requirements:
        wanted = [name for name in requirements if _FOR_TESTS.search(name.split("ments")[1])]
        wanted = [*({"requirements.txt"} & names), *wanted] or requirements
        install = ["python -m pip install" + "".join(f" -r {name}" for name in wanted)]
    elif "project" in project or "setup.py" in names:
        extras = project.get("project", {}).get("optional-dependencies", {})
        groups = filter(_FOR_TESTS.fullmatch, project.get("dependency-groups", {}))
        chosen = ",".join(filter(_FOR_TESTS.fullmatch, extras))
        target = f"'.[{chosen}]'" if chosen else "."
        install = [f"python -m pip install -e {target}" + "".join(f" --group {g}" for g in groups)]
    else:
        return None
    if install[0].startswith("python") and "pytest" not in "".join(texts.values()):
        install[0] += " pytest"
    version = _version_file(names, folder, ".python-version")
    return Toolchain(version, [_inside(folder, line) for line in install])


def _node(names: set[str], folder: str) -> Toolchain:
    install = ["corepack enable"] if names & {"pnpm-lock.yaml", "yarn.lock"} else []
    return Toolchain(_version_file(names, folder, ".nvmrc", ".node-version"), install)


def _version_file(names: set[str], folder: str, *choices: str) -> str | None:
    return next((posixpath.normpath(f"{folder}/{one}") for one in choices if one in names), None)
