from tests.real import rig
from tests.support.programs import output_of


def lint(program, *args):
    programs = rig.installed(f"forge/bin/{program}").parent
    env = {"PATH": str(programs)}  # so that actionlint finds shellcheck
    output_of(program, *args, cwd=rig.CHECKOUT, env=env)


def test_actionlint_finds_nothing():
    lint("actionlint")


def test_shellcheck_finds_nothing():
    lint("shellcheck", "tests/real/install.sh")
