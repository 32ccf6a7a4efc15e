"""Ordinary ways to lay out and test an application, in which it could go unmeasured."""

import pytest

from tests.meter.gates import APP, ASKS, MAIN, PYTHON
from tests.support.project import CRITERIA

PYTEST = f'{PYTHON} -m pytest evals --junitxml="$ADOPTGATE_JUNIT"'
CACHED = """
file = os.environ["NOTES"] + question
if not os.path.exists(file):
    answer = ask({})
    print(answer, end="", file=open(file, "w"))
return open(file).read()
"""
TESTS = """
import pytest
from app import agent

@pytest.mark.parametrize("n", [0, 1])
def test_answers(n):
    assert agent.answer(f"question {n}") == f"answer {n}"
"""


def with_pytest(gate, more, code=ASKS):
    gate.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    gate.write("evals/test_agent.py", TESTS + more)
    return gate.set_up(code, kind="suite", program={"run": PYTEST})


def test_answers_from_the_applications_own_cache_adopt_nothing(gate):
    gate.set_up(CACHED.format("question"), kind="suite")
    result = gate.propose(CACHED.format("'question 99'")).run()
    assert result.reason == ("invalid", "no_model_called")
    assert gate.cli("verify", result.out).code == 0


@pytest.mark.parametrize("source", ["app/bot", "app/bot/src"])
def test_a_monorepos_package_is_imported_from_each_sides_own_copy(gate, tmp_path, source):
    module = "from small_sdk import *\ndef answer(question): {}"
    gate.write("app/bot/pyproject.toml", "")
    gate.write(f"{source}/bot.py", module.format(ASKS))
    editable = f"import sys; sys.path.append({str(gate.root / source)!r})\n"
    gate.write_code = lambda _: gate.write(APP, f"{editable}from bot import answer")
    gate.set_up().branch()
    gate.write(f"{source}/bot.py", module.format("return ask(question.replace('2', '9'))"))
    gate.commit()
    assert gate.run().verdict == "reject"


@pytest.mark.parametrize("strict", [False, True])
def test_a_test_that_only_the_candidate_runs_and_passes_is_left_out(gate, strict):
    more = f"""
@pytest.mark.xfail(strict={strict})
def test_known_fault():
    assert agent.answer("QUESTION 2!") == "answer 2"

@pytest.mark.parametrize("name", [name for name in vars(agent) if name.startswith("answer")])
def test_each_function(name):
    assert getattr(agent, name)("question 3") == "answer 3"
"""
    with_pytest(gate, more, f"assert question.islower()\n{ASKS}").branch()
    fixed = "def answer(question): return ask(question.lower().strip('!'))\nanswer_again = answer"
    gate.write(APP, f"from small_sdk import *\n{fixed}")
    gate.commit()
    result = gate.run()
    assert (result.verdict, result.report["items"]["scored"]) == ("adopt", 3)
    assert gate.cli("verify", result.out).code == 0


def test_the_applications_folder_can_be_moved_as_the_error_says(gate):
    def move():
        gate.branch()
        gate.write("bots/__init__.py", "")
        (gate.root / "app").rename(gate.root / "bots/app")
        gate.write("main.py", MAIN.replace("from app", "from bots.app"))
        gate.commit()
        return gate.run()

    gate.set_up()
    refused = move()
    assert refused.verdict == "invalid" and "`paths`" in refused.report["fix"]
    gate.git("switch", "main")
    with gate.editing(CRITERIA) as criteria:
        criteria["model_swap"]["paths"] = [".."]
    gate.commit()
    assert move().verdict == "adopt"


def test_a_swap_warns_of_a_file_that_it_starts_to_use_outside_paths(gate):
    gate.set_up().branch()
    gate.write_code("return ask(open('prompts/start.txt').read() + question)")
    gate.commit()
    assert gate.run().verdict == "reject"
    gate.write("prompts/start.txt", "")
    gate.write("docs/guide.md", "")
    gate.commit()
    warnings = " ".join(gate.run().report["warnings"])
    assert "`prompts/start.txt`" in warnings and "guide" not in warnings


def test_plan_gives_the_bill_of_a_dearer_model_once_it_is_adopted(gate):
    gate.criteria["prices"]["openai/new"] = {"input": 10, "output": 20}
    gate.set_up().propose("return ask(question, model='new')").run()
    gate.merge()
    planned = gate.cli("plan", "--base", "main").output
    assert "round takes 3 calls and $0.0042" in " ".join(planned.split())


def test_tests_that_only_the_candidate_passes_dilute_no_regression(gate):
    more = """
@pytest.mark.parametrize("n", range(getattr(agent, "EXTRA", 0)))
def test_made_from_the_code(n):
    assert agent.answer("question 0") == "answer 0"
"""
    with_pytest(gate, more)
    with gate.editing(CRITERIA) as criteria:
        criteria["model_swap"]["rules"] = [{"metric": "regression_rate", "max": "10%"}]
    gate.register()
    gate.branch()
    broken = "def answer(question): return ask(question.replace('1', '9'))"
    gate.write(APP, f"from small_sdk import *\nEXTRA = 30\n{broken}")
    gate.commit()
    result = gate.run()
    assert (result.verdict, result.rule("regression_rate")["value"]) == ("reject", 0.5)


@pytest.mark.parametrize(
    ("hides", "verdict"),
    [
        ("__import__('pytest').xfail()", "incomplete"),
        ("__import__('pytest').fail('[XPASS(strict)] fixed', pytrace=False)", "reject"),
    ],
)
def test_the_application_cannot_pass_a_failure_off_as_expected(gate, hides, verdict):
    with_pytest(gate, "").propose(f"if '1' in question: {hides}\n{ASKS}")
    assert gate.run().verdict == verdict
