import json
import shutil
import sys
import time

import pytest

from adoptgate.kinds import model_series
from adoptgate.scoring import junit
from tests.support.github import TOKEN, GitHub
from tests.support.jobs import Forge
from tests.support.model_gates import table

# A runner in a few lines, for speed. Each line of its file is `test model=outcome ...`.
RUNNER = """
import os

model, cases = os.environ["ADOPTGATE_MODEL"], []
print(model, file=open(os.environ["RUNS"], "a"))
for test, *outcomes in map(str.split, open("tests/plan.txt")):
    outcomes = dict(outcome.split("=") for outcome in outcomes)
    usual = outcomes.get("all", "failure" if "no-such" in model else "system-out")
    if (outcome := outcomes.get(model, usual)) != "absent":
        group, name = test.split(".")
        stated = f'classname="{group}" name="{name}" time="{len(model)}"'
        cases.append(f"<testcase {stated}><{outcome}/></testcase>")
print("<testsuite>", *cases, "</testsuite>", file=open(os.environ["ADOPTGATE_JUNIT"], "w"))
"""
PLAN = "tests/plan.txt"
READS = ["model", "system_prompt"]
SUITE = {"run": f"'{sys.executable}' -S runner.py", "tests": ["../tests"]}


@pytest.fixture
def suite(gate, server, tmp_path):
    def set_up(*plan, rules=None, max_missing=None, repeats=1, **settings):
        gate.env["RUNS"] = str(tmp_path / "runs")
        gate.write("runner.py", RUNNER)
        gate.write(PLAN, "\n".join(plan))
        rules = rules or [{"metric": "regression_rate", "max": "10%"}]
        return gate.set_up(
            server, sample=None, checks=None, suite=SUITE | settings, rules=rules,
            max_missing=max_missing, repeats=repeats,
        )  # fmt: skip

    return set_up


@pytest.fixture
def runs(tmp_path):
    return lambda: (tmp_path / "runs").read_text().split()


def test_tests_are_paired_rolled_up_and_replayed(suite, runs):
    rules = [{"metric": "pass_rate_change", "min": 0, "each": "concept"}]
    gate = suite("a.one old=failure", "a.two old=failure", "b.one new=failure", rules=rules)
    result = gate.propose().run()
    assert (result.verdict, "`b`" in result.report["reason"]) == ("reject", True)
    assert table(result, "Regressions") == [["b::one", "b"]]
    assert gate.cli("verify", result.out).code == 0

    gate.amend(max_attempts=9)
    replay = gate.propose().run()
    assert (replay.verdict, replay.report["rules"]) == ("reject", result.report["rules"])
    assert gate.cli("verify", replay.report["trial"]).code == 0
    assert runs() == ["adoptgate-no-such-model", "old", "new"]


@pytest.mark.parametrize(
    "gap", ["new=skipped", "new=absent", "old=absent", "new=error", "all=skipped"]
)
def test_a_test_that_did_not_run_is_missing(suite, gap):
    result = suite("a.one", f"a.two {gap}").propose().run()
    assert (result.verdict, result.report["items"]) == ("incomplete", {"total": 2, "scored": 1})


def test_running_again_fills_gaps_and_rolls_no_result_again(suite, runs, gate):
    mended = "usual if os.environ.get('MENDED') else outcomes.get(model, usual)"
    suite("a.one new=failure", "a.two new=error")
    gate.amend({"runner.py": RUNNER.replace("outcomes.get(model, usual)", f"({mended})")})
    assert gate.propose().run().verdict == "incomplete"
    gate.env["MENDED"] = "yes"
    assert gate.run().rule("regression_rate")["value"] == 0.5
    assert runs()[3:] == ["new"]


def test_only_the_side_with_gaps_runs_again_while_the_application_is_the_same(suite, runs):
    gate = suite("a.one", "a.two new=error")
    assert gate.propose().run().verdict == "incomplete"
    gate.amend(max_attempts=9)
    assert gate.propose().run().verdict == "incomplete"
    assert runs()[3:] == ["new"]


def test_a_mended_application_is_not_taken_for_a_better_model(suite):
    """Once mended, the incumbent passes both tests, and the candidate fails the second."""
    gate = suite("a.one", "a.two old=failure new=error")
    assert gate.propose().run().verdict == "incomplete"
    mended = "'failure' if (model, test) == ('new', 'a.two') else usual"
    gate.amend({"runner.py": RUNNER.replace("outcomes.get(model, usual)", f"({mended})")})
    result = gate.propose().run()
    assert (result.verdict, result.rule("regression_rate")["value"]) == ("reject", 0.5)
    assert gate.cli("verify", result.out).code == 0


def test_a_failure_stands_even_where_the_incumbent_had_no_result(suite, gate):
    mended = "usual if os.environ.get('MENDED') else outcomes.get(model, usual)"
    suite("a.one", "a.two old=error new=failure")
    gate.amend({"runner.py": RUNNER.replace("outcomes.get(model, usual)", f"({mended})")})
    assert gate.propose().run().verdict == "incomplete"
    gate.env["MENDED"] = "yes"
    assert gate.run().rule("regression_rate")["value"] == 0.5


def test_latency_is_the_tests_own_times(suite):
    rules = [{"metric": "latency_change", "max": "50%"}]
    result = suite("a.one", "a.two", rules=rules).propose("other").run()
    assert result.rule("latency_change")["value"] == pytest.approx(len("other") / len("old") - 1)


def test_tests_that_need_no_model_do_not_dilute_the_rates(suite):
    plan = ["a.one", "a.two new=failure", "a.safe all=system-out new=failure", "u.t all=system-out"]
    result = suite(*plan).propose().run()
    assert result.rule("regression_rate")["value"] == pytest.approx(2 / 3)
    assert "Left out of the rates: 1 test" in result.read("report.md")


@pytest.mark.parametrize(
    ("plan", "verdict"),
    [
        (["a.one all=system-out"], "invalid"),
        (["a.one all=system-out", "a.broken all=failure"], "invalid"),
        (["a.one all=system-out", "a.two all=system-out", "a.fails_by_chance"], "invalid"),
        (["a.one all=failure"], "incomplete"),
        ([], "incomplete"),
    ],
)
def test_a_suite_that_the_model_makes_no_difference_to_adopts_nothing(suite, runs, plan, verdict):
    assert suite(*plan).propose().run().verdict == verdict
    assert "new" not in runs()


@pytest.mark.parametrize(
    ("run", "complaint"),
    [
        ("true", "no JUnit report"),
        (SUITE["run"] + "; exit 4", "status 4"),
        ("sleep 60", "out of time"),
    ],
)
def test_a_run_that_goes_wrong_is_incomplete(suite, run, complaint):
    result = suite("a.one", run=run, timeout_seconds=0.5 if "sleep" in run else 60).propose().run()
    assert (result.verdict, complaint in result.report["reason"]) == ("incomplete", True)


def test_a_committed_report_is_not_taken_for_a_run(suite, gate):
    gate.write("build/old.xml", '<testsuite><testcase name="stale"/></testsuite>')
    run = f"ADOPTGATE_JUNIT=build/new.xml {SUITE['run']}"
    result = suite("a.one", run=run, report="../build/*.xml", repeats=2).propose().run()
    assert (result.verdict, result.report["items"]["total"]) == ("adopt", 1)


@pytest.mark.parametrize(
    "amendment",
    [
        {"files": {PLAN: "a.one"}},
        {"files": {PLAN: "a.one\na.two"}},
        {"suite": SUITE | {"reads": READS, "run": f"echo a.one > {PLAN}; {SUITE['run']}"}},
    ],
    ids=["a test is deleted", "a test is weakened", "a test is deselected"],
)
def test_a_rejection_stands_whatever_becomes_of_the_tests(suite, amendment):
    gate = suite("a.one", "a.two new=failure", reads=READS)
    assert gate.propose().run().verdict == "reject"
    gate.amend(**amendment)
    assert gate.propose().run().report["reason_code"].startswith("rejection_")

    result = gate.propose(system_prompt="Try harder.").run()
    assert [rule["status"] for rule in result.report["rules"]] == ["pass", "fail"]
    assert gate.cli("verify", result.out).code == 0
    assert gate.propose("other").run().verdict == "adopt"


def test_an_adoption_does_not_outlive_the_tests_that_gave_it(suite):
    gate = suite("a.one")
    assert gate.propose().run().verdict == "adopt"
    gate.amend({PLAN: "a.one\na.two new=failure"})
    assert gate.propose().run().verdict == "reject"


def test_a_swap_is_decided_on_the_bases_tests_and_its_own_are_named(suite):
    gate = suite("a.one", "a.two new=failure").propose()
    gate.write(PLAN, "a.one\na.two\na.three new=failure\na.four")
    gate.commit()
    result = gate.run()
    assert (result.verdict, result.report["items"]["total"]) == ("reject", 2)
    new = json.loads(result.read("trial.json"))["run"]["new_cases"]
    assert (new["total"], new["failed"]) == (2, ["a::three"])


def test_the_action_runs_the_suite_on_the_runner_but_never_for_a_fork(suite, gate, tmp_path):
    run = f"env > '{tmp_path}/env'; echo ::error::forged; {SUITE['run']}"
    suite("a.one", "a.two new=failure", run=run, reads=READS)
    with GitHub() as github:
        forge = Forge(gate, github)
        gate.propose()
        assert forge.pull_request(fork=True).act(**gate.env).verdict == "incomplete"
        assert not (tmp_path / "env").exists()

        result = forge.pull_request().act(**gate.env)
        assert (result.code, forge.ledger) == (1, ["reject"])
        assert "Regressions (1)" in github.ours[-1]
        assert not any("forged" in line for line in result.annotations)
        assert TOKEN not in (tmp_path / "env").read_text()

        # A checkout of one commit fetches the tests that the rejection was decided on.
        gate.amend({PLAN: "a.one"})
        gate.propose(system_prompt="Try harder.")
        assert forge.pull_request().act(**gate.env).verdict == "reject"


NODE_TESTS = """
import assert from "node:assert";
import { describe, it } from "node:test";

const model = process.env.ADOPTGATE_MODEL;
it("starts", () => assert(["old", "new"].includes(model)));
describe("refunds", () => {
  it("is right", () => assert.equal(model, "old"));
});
describe("shipping", () => {
  it("is right", () => assert(["old", "new"].includes(model)));
  it("is fast", { skip: model === "new" }, () => assert.equal(model, "old"));
});
"""


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_nodes_own_runner(suite, gate):
    gate.write("tests/scenarios.mjs", NODE_TESTS)
    run = 'node --test --test-reporter=junit tests/scenarios.mjs > "$ADOPTGATE_JUNIT"'
    result = suite(run=run, max_missing="25%").propose().run()
    assert (result.verdict, result.report["items"]) == ("reject", {"total": 4, "scored": 3})
    assert table(result, "Regressions") == [["refunds::is right", "refunds"]]


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_tests_of_one_name_in_two_files_are_two_cases(suite, gate):
    for file, model in (("a", "old"), ("b", "new")):
        gate.write(
            f"tests/{file}.mjs",
            'import test from "node:test";\n'
            'test("cites the policy", () => {\n'
            f'  if (process.env.ADOPTGATE_MODEL !== "{model}")\n'
            '    throw Error("\\x1b[31mno\\x1b[0m");\n'
            "});",
        )
    run = 'node --test --test-reporter=junit tests/a.mjs tests/b.mjs > "$ADOPTGATE_JUNIT"'
    result = suite(run=run).propose().run()
    assert (result.verdict, result.report["items"]["total"]) == ("reject", 2)
    assert [row[0] for row in table(result, "Regressions")] == ["cites the policy"]


def outcomes(*reports):
    return {
        test: one.outcome for test, one in junit.read(map(str.encode, reports), "class").items()
    }


def test_namesakes_keep_their_ids_whichever_file_finishes_first():
    file = (
        '<testsuite name="undefined"><testcase classname="c" name="t">{}</testcase>{}</testsuite>'
    )
    one = file.format("<failure/>", '<testcase classname="c" name="t #2"/>')
    other = file.format("", '<testcase classname="c" name="u"/>')
    found = outcomes(f"<testsuites>{one}{other}</testsuites>")
    assert found == outcomes(f"<testsuites>{other}{one}</testsuites>")
    assert sorted(found.values()) == ["failure", "passed", "passed", "passed"]
    assert len(outcomes(other, other)) == 4


@pytest.mark.parametrize("suite", ['name="pytest"', 'name="renamed" tests="3"'])
def test_a_pass_after_reruns_is_a_failure(suite):
    """As pytest 9.2 writes it with pytest-rerunfailures 16.7: an element for each attempt."""
    attempts = ['name="flaky"/>'] * 3 + ['name="ok"/>', 'name="bad"/>']
    attempts.append('name="bad"><failure message="assert 0"/></testcase>')
    tests = "".join(f'<testcase classname="t" {attempt}' for attempt in attempts)
    found = outcomes(f"<testsuite {suite}>{tests}</testsuite>")
    assert found == {"t::flaky": "failure", "t::ok": "passed", "t::bad": "failure"}


@pytest.mark.parametrize(
    ("outcome", "verdict", "runs_again"), [("failure", "reject", 0), ("error", "incomplete", 3)]
)
def test_an_earlier_scoring_version_is_replayed_but_not_resumed(
    suite, runs, monkeypatch, outcome, verdict, runs_again
):
    gate = suite("a.one", f"a.two new={outcome}")
    with monkeypatch.context() as patch:
        patch.setattr(model_series, "SCORING_VERSION", 1)
        before = gate.propose().run()
    after = gate.run()
    assert (after.verdict, after.report["rules"]) == (verdict, before.report["rules"])
    assert (len(runs()) - 3, gate.cli("verify", after.out).code) == (runs_again, 0)


@pytest.mark.parametrize(
    "report",
    [
        *(
            b"<testsuite><testcase name='t'><failure>no%b</failure></testcase></testsuite>" % odd
            for odd in (b"\xef\xbf\xbf\0", b"&#xFFFF;&#0;&#xD83D;", b"\xe9", b"&#27;[31m")
        ),
        *(
            top + b"<testsuite><testcase name='t'><failure message='no'/></testcase></testsuite>"
            for top in (
                b"\n> shop@1.0.0 test\n\n<?xml version='1.0'?>",
                b"\xef\xbb\xbf<?xml version='1.0' encoding='utf-16'?>",
                b"<?xml version='1.0' encoding='Shift_JIS'?>",
            )
        ),
    ],
)
def test_a_report_that_is_not_quite_xml(report):
    found = junit.read([report], "class")["t"]
    assert (found.outcome, found.message[:2]) == ("failure", "no")


def test_a_go_test_that_is_run_again_is_one_case():
    """As gotestsum 1.8.2 writes it with `--rerun-fails`."""
    report = """<testsuite tests="2" name="example.com/shop">
      <properties><property name="go.version" value="go1.19.8 linux/amd64"/></properties>
      <testcase classname="example.com/shop" name="TestFlaky"><failure message="Failed"/></testcase>
      <testcase classname="example.com/shop" name="TestFlaky"/>
    </testsuite>"""
    assert outcomes(report) == {"example.com/shop::TestFlaky": "failure"}


def test_a_full_path_is_the_same_in_every_run(suite, gate):
    """Mocha gives each test's file so, and Node names a file that does not load so."""
    gate.write(
        "tests/run.sh",
        """[ "$ADOPTGATE_MODEL" = old ] || mark='<failure/>'
        file="$(pwd -P)/tests/run.sh"
        echo "<testsuite><testcase name='$file' file='$file'>$mark</testcase></testsuite>"
        """,
    )
    result = suite(run='sh tests/run.sh > "$ADOPTGATE_JUNIT"', concept="file").propose().run()
    assert table(result, "Regressions") == [["tests/run.sh"]]


def test_a_large_report_is_read_in_linear_time():
    started = time.process_time()
    assert len(outcomes("<testsuite>" + '<testcase name="t"/>' * 50_000 + "</testsuite>")) == 50_000
    assert time.process_time() - started < 10


REPORT = b"""<testsuites><testsuite name="pytest">
  <testcase classname="tests.test_a.TestOne" name="t" time="0.5">
    <properties><property name="topic" value="refunds"/></properties>
  </testcase>
  <testcase classname="tests.test_b" name="twice" file="b.py"><failure message="no"/></testcase>
  <testcase classname="tests.test_b" name="twice"/>
  <testcase classname="Java" name="flaky" time="1,000.1"><flakyFailure/></testcase>
  <testcase classname="Cpp" name="off" status="notrun"/>
</testsuite></testsuites>"""


@pytest.mark.parametrize(
    ("concept", "expected"),
    [
        ("class", ["tests.test_a.TestOne", "tests.test_b"]),
        ("file", ["tests.test_a", "b.py"]),
        ("property:topic", ["refunds", "tests.test_b"]),
    ],
)
def test_junit_as_runners_write_it(concept, expected):
    results = [*junit.read([REPORT], concept).values()]
    assert [result.concept for result in results[:2]] == expected
    assert [result.outcome for result in results] == ["passed", "failure", "failure", "skipped"]


@pytest.mark.parametrize(
    ("skips", "verdict"),
    [
        ("all", "reject"),
        ("old", "reject"),
        ("new", "incomplete"),
        ("new=failure old", "incomplete"),
    ],
)
def test_an_applications_suite_may_have_tests_that_are_always_skipped(suite, runs, skips, verdict):
    gate = suite("a.one new=failure", "a.two", f"a.three {skips}=skipped")
    gate.amend(paths=["../runner.py"], repeats=None)
    assert gate.propose().run().verdict == verdict
    assert runs().count("old") == (3 if verdict == "reject" else 1)


def test_the_whole_repository_may_be_the_application(suite, runs):
    gate = suite("a.one")
    gate.amend(paths=[".."])
    assert gate.run(base="main~").reason == ("no-swap", "amendment")
    gate.amend({PLAN: "a.one\na.two"}, max_missing="1%")
    assert (gate.run(base="main~").verdict, gate.cli("release").code) == ("no-swap", 0)

    gate.branch()
    gate.write("deep/in/notes.txt", "Any file counts.")
    gate.commit()
    assert gate.run().verdict == "adopt"
    gate.merge()
    assert gate.cli("release").code == 0
    gate.write("deep/in/notes.txt", "Pushed directly.")
    gate.commit()
    assert gate.cli("release").code == 1
