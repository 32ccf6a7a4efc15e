"""The package as users install it, away from the checkout."""

import os
import sys

import pytest

from tests.real import rig
from tests.support.programs import output_of


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return output_of(*command, cwd=cwd, env=env)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_once_installed(tmp_path, source):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    programs = tmp_path / "venv/bin"
    package = f"git+{rig.CHECKOUT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=rig.CHECKOUT)}"
    if source == "wheel":
        run(programs / "pip", "wheel", "--no-deps", rig.CHECKOUT, cwd=tmp_path)
        [package] = tmp_path.glob("adoptgate-*.whl")
    run(programs / "pip", "install", "--no-compile", package, cwd=tmp_path)

    printed = run(programs / "adoptgate", "demo", "--out", "reports", cwd=tmp_path)

    assert "63 of 960" in printed
    assert (tmp_path / "reports/report.json").is_file()
