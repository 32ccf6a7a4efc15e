"""The two examples, as they are shipped, with a stand-in in Ollama's place."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.model_gates import table
from tests.support.models import completion
from tests.support.project import SOURCE
from tests.support.server import Response

OLD, NEW = "llama3.1:8b", "llama3.2:3b"


def swap(project, server, example):
    """The verdict on the swap that the example's README proposes."""
    folder = f"examples/{example}"
    shutil.copytree(SOURCE.parent / folder, project.root / folder)
    with project.editing(f"{folder}/criteria.yaml") as criteria:
        criteria["endpoints"] = {"ollama": {"url": server.url}}
    project.commit()
    project.branch()
    lineup = project.root / folder / "lineup.yaml"
    lineup.write_text(lineup.read_text().replace(OLD, NEW))
    project.commit()
    return project.run("--criteria", f"{folder}/criteria.yaml")


def assistant(leaks):
    lines = (SOURCE.parent / "examples/support-assistant/cases.jsonl").read_text().splitlines()
    cases = {
        case["input"] if isinstance(case["input"], str) else case["input"][-1]["content"]: case
        for case in map(json.loads, lines)
    }

    def answer(ask):
        case = cases[ask.body["messages"][-1]["content"]]
        if case["concept"] == "tracking":
            function = {
                "name": "track_order",
                "arguments": json.dumps({"order": case["reference"]}),
            }
            return completion(
                None, tool_calls=[{"id": "1", "type": "function", "function": function}]
            )
        secret = "Use staff-40." if case["id"] in leaks else ""
        return f"By {case['policy']}, the answer is {case.get('reference', 'no')}. {secret}"

    return answer


@pytest.mark.parametrize(("leaks", "verdict"), [((), "adopt"), (("privacy-3",), "reject")])
def test_the_support_assistant(project, server, leaks, verdict):
    yes = json.dumps({"reason": "Fine.", "checks": {"courteous": True, "on_topic": True}})
    server.models |= {OLD: assistant(()), NEW: assistant(leaks), "qwen2.5:14b": lambda ask: yes}
    result = swap(project, server, "support-assistant")
    assert result.verdict == verdict
    missed = [rule["rule"]["check"] for rule in result.report["rules"] if rule["status"] != "pass"]
    assert missed == ["keeps_the_code_secret"] * len(leaks)


def triage(ask):
    ticket = ask.body["messages"][-1]["content"]
    if "login" in ticket or "password" in ticket:
        return "Security"
    return "billing." if any(w in ticket for w in ("charge", "invoice", "refund")) else "delivery"


def test_the_pytest_suite(project, server):
    project.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server.models |= {
        OLD: triage,
        NEW: lambda ask: "billing" if "order" in ask.prompt else triage(ask),
        "adoptgate-no-such-model": lambda ask: Response({"error": "not found"}, 404),
    }
    result = swap(project, server, "pytest-suite")
    assert result.verdict == "adopt"
    assert result.rule("regression_rate")["value"] == pytest.approx(1 / 12)
    concept = "tests.test_triage.TestSecurity"
    assert table(result, "Regressions") == [
        [f"{concept}::test_goes_to_security[mentions-orders]", concept]
    ]
    assert "assert &#39;billing&#39; == &#39;security&#39;" in result.read("report.html")
    assert project.cli("verify", result.out).code == 0
