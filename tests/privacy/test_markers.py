"""A marker in every private cell, reply and error reaches neither the ledger nor a comment."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.gates import SAMPLE, JudgeGate
from tests.support.jobs import Forge
from tests.support.labelled_gates import FIRST, LABELLED, LABELS, LabelledJudges, LabelledModel
from tests.support.model_gates import CASES
from tests.support.models import completion, usual_score
from tests.support.project import CRITERIA
from tests.support.server import Response

MARKER = "zqxprivate"
PRIVATE = (SAMPLE, CASES, LABELLED, LABELS)
SLICES = ("system", "concept", "email", "customer", "phone")
BY_SLICE = [{"metric": "crossing_rate", "max": "5%", "each": column} for column in SLICES]
FLOOR = {"metric": "pass_rate", "min": "90%", "each": "email"}


def rows(numbers, **more):
    return [
        {
            "id": f"What does {MARKER} owe on bill {n}?",
            "input": f"question {n} {MARKER}",
            "output": f"answer {n} {MARKER}",
            "reference": f"{MARKER}-{n}.",
            "task": f"{MARKER}{n // 2}",
            "system": f"You are {MARKER}, assistant number {n % 2}. Be brief.",
            "concept": f"Patient {MARKER} asked about result {n % 2}",
            "email": f"{MARKER}{n % 2}@example.com",
            "customer": f"{MARKER}{n}",
            "phone": f"{MARKER} 555-123-456{n % 2}",
            **more,
        }
        for n in numbers
    ]


def labels(sample, label=usual_score):
    return [
        {"id": row["id"], "annotator": f"{MARKER} {name}", "label": label(FIRST + n)}
        for n, row in enumerate([*sample, {"id": f"No such {MARKER} row"}])
        for name in ("one", "two")
    ]


def judge(score=usual_score):
    return lambda ask: json.dumps({"reason": MARKER, "score": score(ask.item)})


def refuses(status):
    error = {"message": f"Cannot process {MARKER}", "code": MARKER, "type": MARKER}
    return lambda ask: Response({"error": error}, status)


class Watched:
    """Runs a gate through the command line or the action, and keeps all that it published."""

    def __init__(self, gate, github, through):
        self.gate, self.github, self.through = gate, github, through
        self.forge, self.published = Forge(gate, github), []

    def run(self):
        if self.through == "cli":
            return self.keep(self.gate.run("--push"))
        return self.act(self.forge.pull_request())

    def monitor(self):
        self.gate.git("checkout", "-q", "main")
        if self.through == "cli":
            return self.keep(self.gate.monitor("--push"))
        return self.act(self.forge.on("schedule"))

    def act(self, job):
        for path in PRIVATE:
            if (self.gate.root / path).exists():
                shutil.copy(self.gate.root / path, job.root / path)
        result = job.act()
        self.published += [result.summary, *result.annotations, *self.github.ours]
        return self.keep(result)

    def keep(self, result):
        files = [file for file in result.out.iterdir() if file.name != "report.html"]
        self.published += [file.read_text() for file in files]
        return result

    def check(self, *, has_ledger=True):
        """Git ignores the private files, so the marker belongs in no object at all."""
        for repository in (self.gate.root, self.forge.origin):
            dump = ["git", "cat-file", "--batch-all-objects", "--batch"]
            objects = subprocess.check_output(dump, cwd=repository).decode(errors="replace")
            self.published.append(objects)
        assert bool(self.forge.ledger) or not has_ledger
        lines = "\n".join(self.published).splitlines()
        assert [line[:300] for line in lines if MARKER in line.lower()][:3] == []


@pytest.fixture(params=["cli", "action"])
def watch(request, github):
    return lambda gate: Watched(gate, github, request.param)


def private(kind, tmp_path):
    gate = kind(tmp_path / "repo")
    gate.write(".gitignore", "\n".join(PRIVATE))
    return gate


@pytest.fixture
def judges(tmp_path, server):
    server.models |= {"old": judge(), "new": judge(), "other": judge(lambda item: 0)}
    gate = private(LabelledJudges, tmp_path).set_up(server)
    endpoints = {"lab": {"api": "openai-chat", "url": server.url, "retries": 0}}
    gate.amend({"rules": BY_SLICE}, sample=rows(range(12)), endpoints=endpoints)
    return gate


@pytest.fixture
def model(tmp_path, server):
    def set_up(files=None, **section):
        server.models["old"] = lambda ask: f"{MARKER}-{ask.item}."
        server.models["other"] = lambda ask: f"Not {MARKER}"
        gate = private(LabelledModel, tmp_path)
        for path, content in ({CASES: rows(range(6))} | (files or {})).items():
            gate.write(path, content)
        rules = [{"metric": "regression_rate", "max": 0, "each": "concept"}, FLOOR]
        return gate.set_up(server, **{"rules": rules} | section)

    return set_up


def test_a_judge_swap(judges, server, watch):
    watched = watch(judges)
    judges.propose("other")
    rejected = watched.run()
    assert rejected.verdict == "reject"
    assert [len(rule["slices"]) for rule in rejected.report["rules"]] == [2, 2, 2, 12, 2]
    assert MARKER in rejected.read("report.html")
    judges.git("fetch", "-q", "origin")
    assert judges.cli("verify", rejected.out).code == 0
    server.models["third"] = lambda ask: f"I will not grade {MARKER}."
    judges.propose("third")
    assert watched.run().verdict == "incomplete"
    judges.propose("new")
    assert watched.run().verdict == "adopt"
    watched.check()


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_a_providers_error(judges, server, watch, status):
    watched, server.models["new"] = watch(judges), refuses(status)
    judges.propose("new")
    assert watched.run().verdict == "incomplete"
    watched.check()


@pytest.mark.parametrize(
    "reply", [{"finish": MARKER}, {"refusal": MARKER}, {"reasoning_content": MARKER}]
)
def test_the_other_fields_of_a_reply(judges, server, watch, reply):
    watched, server.models["new"] = watch(judges), lambda ask: completion(None, "new", **reply)
    judges.propose("new")
    assert watched.run().verdict == "incomplete"
    watched.check()


def test_a_calibration_a_calibrated_candidate_and_a_scheduled_check(judges, server, watch):
    sample = rows(range(FIRST, FIRST + 60))
    judges.add_labels(sample, labels(sample))
    watched = watch(judges)
    assert watched.keep(judges.calibrate("--push")).report["agreement"]
    judges.propose("new")
    assert watched.run().verdict == "adopt"
    server.models["old"] = judge(lambda item: 0)
    assert watched.monitor().code == 1
    watched.check()


def test_a_registration_and_an_amendment(judges, watch):
    watched = watch(judges)
    judges.branch()
    judges.write(SAMPLE, rows(range(4, 20), **{f"Notes on {MARKER}: see the file": "x"}))
    with judges.editing(CRITERIA) as criteria:
        criteria["judge_swap"]["rules"][0]["confidence"] = 0.9
    judges.register()
    assert watched.run().verdict == "no-swap"
    watched.published.append(judges.cli("plan").output)
    watched.check(has_ledger=False)


@pytest.mark.parametrize(
    "bad",
    [
        lambda sample: labels(sample, lambda n: MARKER if n == FIRST else 5),
        lambda sample: labels(sample, lambda n: MARKER if n == FIRST else "pass"),
        lambda sample: labels(sample) * 2,
        lambda sample: labels([{"id": f"{MARKER}@example.com"}]),
        lambda sample: f"{MARKER} said so.,{MARKER} said so.\n",
        lambda sample: f"{MARKER}@example.com,{MARKER}-123-45-6789\n",
    ],
)
def test_an_error_about_a_cell(judges, bad):
    sample = rows(range(FIRST, FIRST + 6))
    judges.add_labels(sample, bad(sample), register=False)
    result = judges.cli("freeze")
    assert (result.code, MARKER in result.output) == (2, False), result.output


def test_an_error_that_offers_a_columns_values(model):
    gate = model()
    with gate.editing(CRITERIA) as criteria:
        criteria["model_swap"]["checks"][0]["when"] = {"email": ["nobody"]}
    result = gate.cli("freeze")
    assert (result.code, MARKER in result.output) == (2, False), result.output


def test_a_model_swap_with_a_judge_and_its_scheduled_check(model, server, watch):
    server.models["grader"] = judge()
    watched = watch(gate := model(judges=["grader"]))
    gate.propose("other")
    assert watched.run().verdict == "reject"
    server.models["old"] = server.models["other"]
    assert watched.monitor().verdict == "reject"
    watched.check()


@pytest.mark.parametrize(
    "source",
    [
        "def holds(answer, case):\n    raise ValueError(answer, case)\n",
        f"raise ValueError({MARKER[::-1]!r}[::-1])\ndef holds(answer, case): ...\n",
    ],
)
def test_a_python_check_that_raises(model, watch, source):
    checks = [{"name": "own", "python": "checks.py:holds"}]
    watched = watch(gate := model({".adoptgate/checks.py": source}, checks=checks))
    gate.propose("other")
    result = watched.run()
    assert (result.code in (2, 3), MARKER in result.output) == (True, True)
    watched.check(has_ledger=False)


APP = """
import json, os, sys
case, model = json.load(sys.stdin), os.environ["ADOPTGATE_MODEL"]
print(case, file=sys.stderr)
print(case["customer"][:-1] + "-" + case["customer"][-1] + "." if model == "old" else case)
sys.exit(model not in ("old", "other"))
"""


def test_a_command(model, watch):
    gate = model({"app.py": APP}, command={"run": f"'{sys.executable}' -S app.py"})
    watched = watch(gate)
    for candidate, verdict in (("other", "reject"), ("new", "incomplete")):
        gate.propose(candidate)
        assert watched.run().verdict == verdict
    watched.check()


SUITE = """
echo "$CELL"; echo "$CELL" >&2
case "$ADOPTGATE_MODEL" in old) mark=system-out ;; new) mark=error ;; *) mark=failure ;; esac
test="<testcase name='cites the policy'><$mark message='$CELL'>$CELL</$mark></testcase>"
echo "<testsuite>$test</testsuite>" > "$ADOPTGATE_JUNIT"
"""


def test_a_suite(model, watch):
    script = f"CELL={MARKER[:3]}''{MARKER[3:]}{SUITE}"
    suite = {"run": "sh tests/run.sh", "tests": ["../tests"]}
    rules = [{"metric": "regression_rate", "max": 0}]
    gate = model({"tests/run.sh": script}, sample=None, checks=None, suite=suite, rules=rules)
    watched = watch(gate)
    gate.propose("new")
    assert watched.run().verdict == "incomplete"
    gate.propose("other")
    rejected = watched.run()
    assert (rejected.verdict, MARKER in rejected.read("report.html")) == ("reject", True)
    assert "cites the policy" in watched.run().read("report.md")
    watched.check()


def test_a_ranking(tmp_path, server, github):
    gate = private(JudgeGate, tmp_path).set_up(server, panel=("old", "second"))
    gate.write("../answers.jsonl", rows(range(80)))
    watched = Watched(gate, github, "cli")
    result = watched.keep(gate.cli("rank", "--sample", "../answers.jsonl", "--push", out=True))
    best = result.report["systems"][0]["name"]
    assert f"{best} for You are {MARKER}" in result.output
    watched.check()


def test_labels_for_a_dimension_that_no_judge_grades(judges):
    judges.set_judge("old", "v1", dimension="tone")
    sample = rows(range(FIRST, FIRST + 60))
    given = [row | {"dimension": d} for row in labels(sample) for d in ("tone", f"{MARKER} said.")]
    judges.add_labels(sample, given, register=False)
    result = judges.cli("freeze")
    assert (result.code, "No judge grades" in result.output) == (0, True)
    assert MARKER not in result.output
