import subprocess

from tests.real import rig


def lint(program, *args):
    programs = rig.installed(f"forge/bin/{program}").parent
    env = {"PATH": str(programs)}  # so that actionlint finds shellcheck
    done = subprocess.run(
        [program, *args], cwd=rig.CHECKOUT, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_actionlint_finds_nothing():
    lint("actionlint")


def test_shellcheck_finds_nothing():
    lint("shellcheck", "tests/real/install.sh")
