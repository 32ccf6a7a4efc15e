"""`init --test`, on projects as teams keep them."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.real import rig
from tests.support.programs import check_schema, output_of
from tests.support.project import CRITERIA, LINEUP, Project

WORKFLOW = ".github/workflows/adoptgate.yml"
JUNIT = '"$ADOPTGATE_JUNIT"'
PIP = {"requirements.txt": "anthropic\n", "requirements-dev.txt": "pytest\n"}
UV = {"pyproject.toml": "[project]\n", "uv.lock": "", ".python-version": "3.12"}


def npm(script):
    return {"package.json": json.dumps({"scripts": {"test": script}}), "package-lock.json": "{}"}


def init(project, command, files, *flags):
    for path, text in ({"app/main.txt": "right", "evals/cases.txt": ""} | files).items():
        project.write(path, text)
    return project.cli("init", "--test", command, "--app", "app", *flags)


def section(project):
    return yaml.safe_load((project.root / CRITERIA).read_text())["model_swap"]


def steps(project):
    return yaml.safe_load((project.root / WORKFLOW).read_text())["jobs"]["adoptgate"]["steps"]


@pytest.mark.parametrize(
    ("command", "files", "run"),
    [
        ("pytest -k 'a: b'", PIP, f"pytest -k 'a: b' --junitxml={JUNIT}"),
        ("make data && uv run pytest", UV, f"make data && uv run pytest --junitxml={JUNIT}"),
        (f"pytest --junit-xml {JUNIT}", PIP, f"pytest --junit-xml {JUNIT}"),
        (
            "npm test",
            npm("vitest run"),
            f"npm test -- --reporter=default --reporter=junit --outputFile.junit={JUNIT}",
        ),
        (
            "yarn test",
            npm("jest"),
            f"JEST_JUNIT_OUTPUT_FILE={JUNIT} yarn test --reporters=default --reporters=jest-junit",
        ),
        (
            "node --test evals",
            npm(""),
            f"node --test --test-reporter=junit --test-reporter-destination={JUNIT} evals",
        ),
    ],
)
def test_a_known_runner_gets_its_junit_option(project, command, files, run):
    assert init(project, command, files).code == 0
    written = section(project)
    assert (written["paths"], written["suite"]["tests"]) == (["../app"], ["../evals"])
    assert (written["suite"]["run"], written["quote"]) == (run, True)
    assert not (project.root / LINEUP).exists()
    assert project.cli("freeze").code == 0


@pytest.mark.parametrize("command", ["make check", "pytest | tee log", "npm test"])
def test_for_another_runner_it_says_what_to_add(project, command):
    result = init(project, command, npm("node --test evals"))
    assert (result.code, "JUnit XML" in result.output) == (0, True)
    assert section(project)["suite"]["run"] == command


@pytest.mark.parametrize(
    ("files", "install"),
    [
        (PIP, "python -m pip install -r requirements.txt -r requirements-dev.txt"),
        ({"requirements.txt": "openai"}, "python -m pip install -r requirements.txt pytest"),
        (
            {"pyproject.toml": "[project.optional-dependencies]\ntest = ['pytest']\ngpu = []"},
            "python -m pip install -e '.[test]'",
        ),
        (UV, "uv sync --locked --all-extras"),
        ({"poetry.lock": ""}, "poetry install --no-root"),
    ],
)
def test_the_workflow_installs_the_toolchain_and_runs_on_the_runner(project, files, install):
    init(project, "pytest", files)
    lines = [step.get("run") for step in steps(project)]
    assert lines.index(install) < lines.index("adoptgate action")


def test_the_workflow_has_the_key_of_the_sdk_in_use_on_every_event(project):
    init(project, "pytest", PIP)
    restore, _, gate, save = steps(project)[-4:]
    assert (set(gate), set(gate["env"])) == ({"run", "env"}, {"INPUT_TOKEN", "ANTHROPIC_API_KEY"})
    assert restore["with"]["path"] == save["with"]["path"] == ".git/adoptgate/journal"
    assert save["with"]["key"].startswith(restore["with"]["restore-keys"])
    assert save["if"].startswith("always()")


def test_the_runners_settings_count_as_tests(project):
    init(project, "pytest evals", dict.fromkeys(["conftest.py", "evals/conftest.py"], ""))
    assert section(project)["suite"]["tests"] == ["../evals", "../conftest.py"]


def test_it_names_what_the_code_uses_outside_the_gate(project):
    used = ["settings.py", ".env", "prompts/a.txt", "golden.csv", "libs/search/__init__.py"]
    files = dict.fromkeys([*used, "docs/a.md", "web/user/a.js", "app/tools.py"], "") | {
        "app/bot.py": "import dotenv\nimport settings\nfrom search import find\n"
        "from app import tools\nrole, prompt = 'user', open('prompts/a.txt')",
        "evals/test_bot.py": 'cases = ROOT / "golden.csv"',
    }
    said = " ".join(init(project, "pytest evals", PIP | files).output.split())
    named = re.findall("`(.*?)`", said.partition("seem to use")[2].partition("where")[0])
    assert named == [".env", "golden.csv", "libs/search", "prompts", "settings.py"]


def test_the_application_may_be_the_whole_repository(project):
    assert init(project, "pytest", PIP, "--app", ".").code == 0
    assert (section(project)["paths"], project.cli("freeze").code) == (["../app", ".."], 0)


def test_a_project_in_a_subfolder(project):
    files = {f"web/{name}": text for name, text in npm("vitest").items()} | {"web/test/a.js": ""}
    assert init(project, "cd web && npm test", files).code == 0
    suite = section(project)["suite"]
    assert (suite["setup"], suite["tests"]) == ("(cd web && npm ci)", ["../web/test"])


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--test pytest", "--app"),
        ("--test pytest --app app", "--tests"),
        ("--test pytest --app absent --tests checks", "absent"),
        ("--test pytest --app app --tests app", "would count as tests"),
        ("--test pytest' --app app", "quotes"),
        ("--test pytest --app app --tests checks --kind judge", "--kind"),
        ("--test pytest --app app --tests checks --use ollama/llama3", "--url"),
    ],
)
def test_choices_that_cannot_work_write_nothing(project, flags, advice):
    for path in ("app/main.py", "checks/one.py"):
        project.write(path, "")
    result = project.cli("init", *flags.split())
    assert (result.code, advice in result.output) == (2, True), result.output
    assert not (project.root / ".adoptgate").exists()


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_suite_is_gated_as_written(project):
    test = """
        const text = require("fs").readFileSync("app/main.txt", "utf8");
        require("node:test")("is right", () => require("assert").equal(text, "right"));
    """
    init(project, "node --test evals/main.test.js", {"evals/main.test.js": test})
    project.register()
    project.branch()
    project.write("app/main.txt", "wrong")
    project.commit()
    assert project.run().verdict == "reject"
    assert "| unknown |" in project.cli("history", "--format", "markdown").output


@pytest.fixture
def workflows(tmp_path):
    """One of each shape, with the placeholders filled in."""
    projects = [Project(tmp_path / str(number)) for number in range(7)]
    projects[0].cli("init")
    projects[1].cli("init", "--practice", "--criteria", "gate/criteria.yaml")
    pnpm = npm("jest") | {"pnpm-lock.yaml": "", ".nvmrc": "22"}
    shapes = [("pytest", PIP), ("pytest", UV), ("npm test", npm("jest")), ("pnpm test", pnpm)]
    for project, (command, files) in zip(projects[2:], [*shapes, ("make", {})], strict=True):
        init(project, command, files)
    found = [*tmp_path.glob("*/.github/workflows/*.yml")]
    for file in found:
        file.write_text(file.read_text().replace("<owner>", "acme").replace("<commit>", "a" * 40))
    assert len(found) == len(projects)
    return found


def test_the_workflows_fit_githubs_schema_and_pass_zizmor(workflows):
    check_schema("github-workflows", *workflows)
    output_of(Path(sys.executable).with_name("zizmor"), "--offline", *workflows)


@pytest.mark.real
def test_the_workflows_pass_actionlint(workflows):
    actionlint = rig.installed("forge/bin/actionlint")
    output_of(actionlint, *workflows, env={"PATH": str(actionlint.parent)})
