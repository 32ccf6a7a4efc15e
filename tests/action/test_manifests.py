"""action.yml, the workflows and the Dockerfile, against their schemas and against the command."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from adoptgate.cli.commands.action import command

CHECKOUT = Path(__file__).parents[2]
ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())
WORKFLOWS = sorted((CHECKOUT / ".github/workflows").glob("*.yml"))


def check(program, *args):
    tool = Path(sys.executable).with_name(program)
    done = subprocess.run([tool, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_manifest_and_the_workflows_fit_githubs_schemas(tmp_path):
    page = (CHECKOUT / "docs/action.md").read_text()
    documented = tmp_path / "documented.yml"
    documented.write_text(re.search(r"```yaml\n(name: .*?)```", page, re.DOTALL)[1])
    check("check-jsonschema", "--builtin-schema=github-actions", CHECKOUT / "action.yml")
    check("check-jsonschema", "--builtin-schema=github-workflows", documented, *WORKFLOWS)


def test_zizmor_finds_nothing():
    check(
        "zizmor", "--offline", "--strict-collection", CHECKOUT / "action.yml", CHECKOUT / ".github"
    )


@pytest.mark.parametrize("option", command.params, ids=lambda option: option.name)
def test_an_input_has_the_default_that_the_command_has(option):
    assert option.envvar == f"INPUT_{option.name.upper()}"
    assert ACTION["inputs"][option.name]["default"] == option.default


def test_the_manifest_declares_the_outputs_that_are_set(forge):
    assert forge.on("push").act().outputs.keys() == ACTION["outputs"].keys()
