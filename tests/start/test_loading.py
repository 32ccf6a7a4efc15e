"""Slow libraries are loaded only when they are needed, by the order in which Python lists them."""

import pytest

from tests.support.model_gates import ModelGate

NUMPY, JINJA, SPECIAL, CALLING = "numpy._core", "jinja2", "scipy.special._ufuncs", "httptools"


def loaded_by(gate, *args):
    gate.env["PYTHONPROFILEIMPORTTIME"] = "1"
    with gate.spawn(*args) as process:
        lines = process.communicate()[0].splitlines()
    assert process.returncode == 0, lines[-20:]
    modules = [line.rpartition("|")[2].strip() for line in lines]
    return [name for name in modules if name in (NUMPY, JINJA, SPECIAL, CALLING)]


def test_a_pull_request_with_no_swap_loads_none(gate, server):
    gate.set_up(server).branch()
    assert loaded_by(gate, "run", "--base", "main") == []


@pytest.mark.parametrize("section", [{}, {"stop_early": {}}])
def test_the_first_call_waits_for_none(gate, server, tmp_path, section):
    gate.set_up(server, section=section).propose()
    first, *rest = loaded_by(gate, "run", "--base", "main", "--out", tmp_path / "out")
    assert (first, set(rest)) == (CALLING, {NUMPY, JINJA, SPECIAL})


def test_calls_that_are_timed_are_not_held_up_by_any(server, tmp_path):
    rules = [{"metric": "pass_rate", "min": 1}, {"metric": "latency_change", "max": "9999%"}]
    gate = ModelGate(tmp_path / "timed").set_up(server, rules=rules).propose()
    assert loaded_by(gate, "run", "--base", "main") == [NUMPY, JINJA, SPECIAL, CALLING]
