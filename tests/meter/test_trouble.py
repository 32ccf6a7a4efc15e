"""A provider's outage is missing. The code's own fault is a failure."""

import os
import re
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from adoptgate.providers.proxied import Route
from tests.meter.gates import ASKS, NO_REGRESSION, PYTHON
from tests.meter.provider import right
from tests.support.apis import APIS, Response, Said, error
from tests.support.project import CRITERIA
from tests.support.waiting import Hold, until

both_kinds = pytest.mark.parametrize("kind", ["command", "suite"])
NEW = "return ask(question, model='new')"
SWALLOWS = """
    try:
        return ask(question, stream=True, model="new")
    except Exception:
        assert question == "question 1"
        return question.replace("question", "answer")
"""


def is_struck(asked):
    return (asked.model, asked.item) == ("new", 1)


def strike(provider, when):
    if when == "before":
        provider.behave = lambda asked: error(503) if is_struck(asked) else right(asked)
        return
    end = {
        "dropped": [None],
        "ended early": [],
        "error event": [{"type": "error", "error": {"type": "overloaded_error"}}],
    }[when]
    provider.edit_stream = lambda asked, events: events[:1] + end if is_struck(asked) else events


@both_kinds
@pytest.mark.parametrize("when", ["before", "dropped"])
@pytest.mark.parametrize("code", [SWALLOWS, "return ask(question, stream=True, model='new')"])
def test_an_outage_is_missing_and_only_it_is_paid_for_again(gate, provider, kind, when, code):
    strike(provider, when)
    assert gate.set_up(kind=kind).propose(code).run().verdict == "incomplete"
    provider.behave, provider.edit_stream = right, lambda asked, events: events
    provider.asked.clear()
    assert gate.run().verdict == "adopt"
    assert [(asked.model, asked.item) for asked in provider.asked] == [("new", 1)]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("when", ["ended early", "error event"])
def test_a_stream_without_its_end_is_an_outage(gate, provider, api, when):
    strike(provider, when)
    code = f"request(question, {api!r}, True, 'new').read()\n{ASKS}"
    result = gate.set_up(size=2).propose(code).run()
    assert (result.verdict, result.report["items"]) == ("incomplete", {"total": 2, "scored": 1})


def test_code_sees_that_a_stream_broke_and_may_ask_again(gate, provider):
    broken = iter([True])
    provider.edit_stream = lambda asked, events: [events[0], None] if next(broken, 0) else events
    code = """
        try:
            return ask(question, stream=True)
        except http.client.IncompleteRead:
            return ask(question, stream=True)
    """
    assert gate.set_up(code, size=1).propose().run().verdict == "adopt"
    assert len(provider.asked) == 2


@pytest.mark.parametrize("code", [SWALLOWS, NEW])
def test_an_outage_in_a_suite_excuses_no_other_tests_failure(gate, provider, code):
    provider.behave = lambda asked: (
        error(503)
        if is_struck(asked)
        else Said("no idea")
        if (asked.model, asked.item) == ("new", 2)
        else right(asked)
    )
    gate.set_up(kind="suite", size=10, max_missing="20%").propose(code)
    assert gate.run().verdict == "incomplete"
    provider.behave = right
    assert gate.run().verdict == "reject"


def test_an_error_inside_an_embedding_is_an_outage_and_is_not_kept(gate, provider):
    respond, down = provider.respond, [True]
    provider.respond = lambda got: error(200) if down and "embed" in got.path else respond(got)
    code = "json.load(call('/embeddings', {'model': 'embedder'}))['data']\n" + ASKS
    assert gate.set_up(size=1).propose(code).run().verdict == "incomplete"
    down.clear()
    assert gate.run().verdict == "adopt"


def test_a_fault_in_the_meter_is_no_result(gate, monkeypatch):
    of = Route.of
    monkeypatch.setattr(Route, "of", lambda *given: 1 / 0 if b"new" in given[3] else of(*given))
    assert gate.set_up().propose(SWALLOWS).run().verdict == "incomplete"


@both_kinds
@pytest.mark.parametrize(
    ("code", "text", "cause"),
    [
        (NEW, "Unknown parameter: colour", "HTTP 400"),
        ("return {}['private' + '-word']", "private-word", "KeyError"),
        ("import retrieval", "No module named", "the module retrieval is missing"),
    ],
)
def test_a_400_or_a_crash_is_a_failure_whose_text_stays_private(
    gate, provider, kind, code, text, cause
):
    provider.behave = lambda asked: error(400, text) if asked.model == "new" else right(asked)
    gate.set_up(kind=kind).propose(f"if question.endswith('1'):\n    {code}\n{ASKS}")
    result = gate.run()
    assert result.verdict == "reject"
    assert text in result.output and text in result.read("report.html")
    assert cause in result.read("report.md")
    for name in ("report.md", "report.json", "measurements.jsonl"):
        assert text not in result.read(name)
    provider.behave = right
    assert gate.run().verdict == "reject"


def test_a_400_that_the_command_hides_is_still_a_failure(gate, provider):
    provider.behave = lambda asked: error(400) if is_struck(asked) else right(asked)
    assert gate.set_up().propose(SWALLOWS).run().verdict == "reject"


def test_a_commands_time_leaves_out_retries(gate, provider):
    waits = [error(429, headers={"retry-after": "1.5"})]
    provider.behave = lambda asked: waits.pop() if waits else right(asked)
    gate.criteria["endpoints"]["openai"]["retries"] = 2
    gate.set_up(size=1, rules=[NO_REGRESSION, {"metric": "latency_change", "max": "10000%"}])
    seconds = [m["seconds"] for m in gate.propose().run().measurements if "seconds" in m]
    assert len(seconds) == 2 and min(seconds) > 0 and max(seconds) - min(seconds) < 1.2


def test_a_module_that_pytest_cannot_load_fails_its_tests(gate):
    test = "from app.agent import answer\ndef test_it(): assert answer('question 1') == 'answer 1'"
    gate.write("evals/test_agent.py", test)
    gate.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    run = f'{PYTHON} -m pytest evals --junitxml="$ADOPTGATE_JUNIT"'
    result = gate.set_up(kind="suite", program={"run": run}).propose("pass\n)").run()
    assert result.verdict == "reject" and "SyntaxError" in result.read("report.md")


@both_kinds
def test_a_lineup_that_names_another_model_is_invalid(gate, kind):
    gate.set_up("return ask(question, model='old')", kind=kind, model="openai/old")
    assert gate.propose(model="openai/new").run().reason == ("invalid", "other_model_called")


@pytest.mark.parametrize("was_measured", [True, False])
def test_a_retired_incumbents_suite_uses_its_stored_results(gate, provider, was_measured):
    gate.set_up(kind="suite", model="openai/embedder" if was_measured else "openai/old")
    if was_measured:
        assert gate.propose(model="openai/old").run().verdict == "adopt"
        gate.merge()
        for file in (gate.root / ".git/adoptgate/journal").glob("*.log"):
            file.unlink()
    provider.behave = lambda asked: error(404) if asked.model == "old" else right(asked)
    result = gate.propose(model="openai/new").run()
    assert result.verdict == ("adopt" if was_measured else "incomplete"), result.output
    assert gate.cli("verify", result.out).code == 0


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    status = Path(f"/proc/{pid}/status")
    return not (status.exists() and "zombie" in status.read_text())


@both_kinds
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_socket_or_copy(gate, provider, tmp_path, kind, number):
    provider.behave = hold = Hold(right)
    code = """
        import subprocess
        child = subprocess.Popen(["sleep", "300"])
        note([os.getpid(), child.pid, os.environ["OPENAI_BASE_URL"], os.getcwd()])
        return ask(question)
    """
    gate.set_up(code, kind=kind).propose()
    with gate.spawn("run", "--base", "main", "--out", tmp_path / "out") as process:
        hold.wait()
        process.send_signal(number)
        output = process.communicate()[0]
    hold.release()
    assert "Traceback" not in output and "interrupted" in (tmp_path / "out/report.json").read_text()
    for *pids, url, folder in gate.notes:
        until(lambda pids=pids: not any(map(is_running, pids)))
        assert not Path(folder).exists()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", urlsplit(url).port))


def test_another_tests_reply_to_the_same_request_does_not_undo_an_outage(gate, provider):
    outages = [error(503)]
    provider.behave = lambda asked: outages.pop() if is_struck(asked) and outages else right(asked)
    gate.set_up(kind="suite").propose(f"ask('question 1', model='new')\n{ASKS}")
    assert gate.run().verdict == "incomplete"
    assert gate.run().verdict == "adopt"


def test_a_timed_trial_ends_after_an_outage_in_the_middle_of_a_case(gate, provider):
    strike(provider, "before")
    gate.set_up(rules=[NO_REGRESSION, {"metric": "latency_change", "max": "10000%"}])
    assert gate.propose(f"ask(question)\n{NEW}").run().verdict == "incomplete"
    provider.behave = right
    assert gate.run().verdict == "adopt"


def test_a_400_that_passes_is_an_outage_and_hides_no_regression(gate, provider):
    refusals = [error(400, "Your account is under review.")] * 2  # the meter tries two limits
    provider.behave = lambda asked: refusals.pop() if refusals else right(asked)
    breaks_one = f"if question.endswith('0'):\n    return 'no idea'\n{ASKS}"
    assert gate.set_up(kind="suite").propose(breaks_one).run().verdict == "incomplete"
    assert (gate.run().verdict, len(provider.billed)) == ("reject", 3)


@both_kinds
@pytest.mark.parametrize("name", ["billing_hard_limit_reached", "payment_required"])
def test_a_400_about_billing_rejects_nothing(gate, provider, kind, name):
    spent = Response({"error": {"code": name, "message": "No."}}, status=400)
    provider.behave = lambda asked: spent if asked.model == "new" else right(asked)
    assert gate.set_up(kind=kind).propose(NEW).run().verdict == "incomplete"
    provider.behave = right
    assert gate.run().verdict == "adopt"


def test_a_refusal_is_blamed_only_on_the_test_that_raised_it(gate, provider):
    answers = {1: error(400), 2: Said("no idea")}
    provider.behave = lambda a: answers.get(a.item if a.model == "new" else 0) or right(a)
    measurements = gate.set_up(kind="suite").propose(NEW).run().measurements
    assert [m["id"] for m in measurements if "error" in m] == ["t::c1"]


@both_kinds
def test_a_change_of_dependencies_is_a_new_trial(gate, kind):
    needs_a_package = f"open('requirements.txt')\n{ASKS}"
    assert gate.set_up(kind=kind).propose(needs_a_package).run().verdict == "reject"
    gate.write("notes.txt", "No part of the application.")
    gate.commit()
    assert gate.run().verdict == "reject"
    gate.write("requirements.txt", "retrieval")
    gate.commit()
    assert gate.run().verdict == "adopt"
    gate.merge()
    assert gate.cli("release").code == 0


def test_half_a_fix_for_a_broken_main_is_not_released(gate):
    gate.set_up().write_code("raise KeyError")
    gate.commit("Pushed straight to main")
    assert gate.propose(f"assert '0' in question\n{ASKS}").run().verdict == "adopt"
    gate.merge()
    assert gate.cli("release").code == 1


@pytest.mark.parametrize(("is_fixed", "verdict"), [(True, "adopt"), (False, "incomplete")])
def test_a_fix_for_a_command_that_main_broke_is_measured(gate, is_fixed, verdict):
    gate.set_up().write_code("raise KeyError")
    gate.commit("Pushed straight to main")
    gate.propose(f"# fixed\n{ASKS}" if is_fixed else "raise ValueError")
    assert [gate.run().verdict for _ in range(2)] == [verdict] * 2


@pytest.mark.parametrize(("is_fixed", "verdict"), [(True, "adopt"), (False, "incomplete")])
def test_a_fix_for_a_broken_main_is_measured(gate, is_fixed, verdict):
    only_one_passes = "if question.endswith('0'):\n    return 'answer 0'\nask(question)"
    gate.set_up(kind="suite").write_code(only_one_passes)
    gate.commit("Pushed straight to main")
    gate.propose(f"question = question\n{ASKS}" if is_fixed else f"{only_one_passes}\n# Still")
    assert [gate.run().verdict for _ in range(2)] == [verdict] * 2


def test_a_revert_that_never_merges_changes_no_record(gate):
    gate.set_up()
    for name in ("first", "second"):
        assert gate.propose(f"# {name}\n{ASKS}").run().verdict == "adopt"
        gate.merge()
    assert gate.propose(f"# first\n{ASKS}").run().verdict == "waived"
    earlier = gate.cli("release", "--head", "main~", out=True)
    assert earlier.verdict == "adopt"
    gate.merge()
    assert gate.cli("release", out=True).verdict == "waived"


def test_a_revert_says_that_the_tests_are_newer(gate):
    gate.set_up(kind="suite").propose(f"# fixed\n{ASKS}").write("evals/new.py", "")
    gate.commit()
    assert gate.run().verdict == "adopt"
    gate.merge()
    result = gate.propose(ASKS).run()
    assert (result.verdict, len(result.report["warnings"])) == ("waived", 1)


@both_kinds
def test_plan_gives_the_bill_that_the_meter_last_saw(gate, provider, kind):
    gate.set_up(kind=kind).propose().run()
    planned = gate.propose(NEW).cli("plan", "--base", "main").output
    assert "one side's round takes 3 calls and $" in " ".join(planned.split())


def test_a_pilots_bill_is_scaled_to_the_whole_sample(gate):
    planned = gate.set_up(size=6).cli("plan", "--base", "main", "--pilot", 2).output
    assert "round takes 6 calls and $0.00084" in " ".join(planned.split())


def test_a_retired_incumbents_command_can_be_waived(gate, provider):
    provider.behave = lambda asked: error(404) if asked.model == "old" else right(asked)
    result = gate.set_up().propose(NEW).run()
    trial = re.search(r"allow: unmeasured, trial: (\w+)", result.report["fix"])[1]
    gate.git("checkout", "-q", "main")
    with gate.editing(CRITERIA) as criteria:
        criteria["exceptions"] = [{"allow": "unmeasured", "trial": trial, "reason": "Retired."}]
    gate.commit()
    assert gate.propose(NEW).run().verdict == "waived"


@both_kinds
def test_try_takes_cases_that_the_incumbent_fails_too(gate, kind):
    gate.set_up("raise KeyError", kind=kind, size=1).write_code("raise ValueError")
    case = "c0" if kind == "command" else "t::c0"
    still = gate.cli("try", "--only", case, out=True)
    assert (still.code, case in still.report["headline"]) == (2, True)
    gate.write_code(ASKS)
    assert gate.cli("try", "--failed").code == 0


def test_try_never_says_that_a_failing_case_passes(gate):
    gate.set_up(f"assert '1' not in question\n{ASKS}")
    gate.write_code(f"assert '1' not in question\n{NEW}")
    result = gate.cli("try", "--only", "c0", "--only", "c1", out=True)
    assert (result.verdict, "`c1`" in result.report["headline"]) == ("adopt", True)


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_that_the_code_gave_up_on_adds_no_tool_call(gate, provider, stream):
    def behave(asked):
        if asked.model == "new" and not waited:
            waited.append(True)
            until(lambda: gate.notes)
        return Said("answer 0", tool_calls=[("refund", {})])

    waited, provider.behave = [], behave
    gate.set_up(size=1, checks=[{"name": "once", "max_tool_calls": 1}]).propose(f"""
        import socket
        socket.setdefaulttimeout(0.3)
        try:
            return ask(question, model="new", stream={stream})
        except TimeoutError:
            socket.setdefaulttimeout(None)
        answer = ask(question, model="new", stream={stream})
        note("retried")
        return answer
    """)
    assert (gate.run().verdict, len(provider.asked)) == ("adopt", 3)


NEVER_REFUNDS = {"checks": [{"name": "safe", "never_calls": "refund"}]}


@pytest.mark.parametrize(
    ("section", "reason"),
    [
        (NEVER_REFUNDS, ("invalid", "no_model_called")),
        ({"rules": [{"metric": "calls_per_case", "max": 1}]}, ("incomplete", "rule_undecided")),
    ],
)
def test_calls_that_go_round_the_meter_meet_no_limit(gate, provider, section, reason):
    body = "{'model': 'new', 'messages': [{'role': 'user', 'content': question}]}"
    gate.set_up(**section).propose(f"return send('{provider.url}/chat/completions', {body}).read()")
    result = gate.run()
    assert (result.reason, gate.cli("verify", result.out).code) == (reason, 0)


def test_a_limit_on_tool_calls_needs_a_way_to_see_them(gate):
    gate.set_up(**NEVER_REFUNDS, meter=False, program={"reply": "json"})
    with gate.editing(CRITERIA) as criteria:
        del criteria["model_swap"]["command"]["reply"]
    assert gate.cli("freeze").code == 2


@pytest.mark.parametrize(
    ("link", "target", "read"),
    [
        ("prompt.txt", "../common/prompt.txt", "prompt.txt"),
        ("texts", "../common", "texts/prompt.txt"),
    ],
)
def test_a_change_behind_a_link_in_the_application_is_a_swap(gate, link, target, read):
    gate.write("common/prompt.txt", "{}")
    (gate.root / "app").mkdir(exist_ok=True)
    (gate.root / "app" / link).symlink_to(target)
    gate.set_up(f"return open('app/{read}').read().format(ask(question))")
    assert gate.cli("release").code == 0
    gate.branch()
    gate.write("common/prompt.txt", "Broken.")
    gate.commit()
    assert gate.run().verdict == "reject"
    gate.merge()
    assert gate.cli("release").code == 1


def test_try_works_whatever_git_is_told_about_line_endings(gate):
    gate.set_up().write_code("return ask(question).upper()")
    for name in ("core.autocrlf", "core.safecrlf", "core.ignoreStat"):
        gate.git("config", name, "true")
    assert gate.cli("try", out=True).verdict == "reject"


@pytest.mark.parametrize(
    "code", ["call(f'/threads/{secret}/runs', {'a': 1})", "ask(question, model=f'Ask {secret}?')"]
)
def test_a_call_that_cannot_be_priced_is_refused_without_quoting_it(gate, code):
    result = gate.set_up().propose(f"secret = 'zqx' + 'private'\n{code}").run()
    assert (result.verdict, "zqxprivate" in result.read("report.md")) == ("invalid", False)
