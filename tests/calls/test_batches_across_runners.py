"""A batch outlives the runner that sent it, and is paid for once."""

import signal
import threading
from collections import Counter
from datetime import timedelta
from itertools import count

import pytest
from pytest import approx

from adoptgate.errors import EXIT_CODES
from adoptgate.pipeline.session import Session
from adoptgate.runner import batcher
from tests.support.apis import Said, error, graded
from tests.support.batching import BatchServer
from tests.support.billing import PRICE
from tests.support.gates import MODELS, SAMPLE, JudgeGate
from tests.support.labelled_gates import LabelledJudges, labelled
from tests.support.model_gates import ModelGate, good
from tests.support.project import CRITERIA, LINEUP, ledger_index, refuse_pushes
from tests.support.waiting import PATIENCE

SIZE = 40
FAST_POLLS = "from adoptgate.runner import batcher\nbatcher.POLL_SECONDS = (0.001, 0.01)\n"


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr(batcher, "POLL_SECONDS", (0.001, 0.01))
    monkeypatch.setattr(batcher, "TIME_TO_APPEAR", timedelta(0))
    with BatchServer() as running:
        running.latency, running.models = 0, {}
        yield running


def lab(api, name="anthropic", **settings):
    endpoint = {"api": name, "url": api.url, "economy": "batch", **settings}
    return {
        "endpoints": {"lab": endpoint},
        "prices": {f"lab/{m}": PRICE for m in (*MODELS, "grader")},
    }


def fresh_clones(gate, tmp_path):
    gate.origin = gate.add_origin()
    for number in count():
        clone = type(gate)(tmp_path / f"runner{number}", clone_of=gate.origin, depth=1)
        clone.propose()
        yield clone


def assert_paid_once(api, gate, calls):
    api.run_batches()
    asks = Counter(str(asked.body) for asked in api.asked)
    assert (len(api.billed), set(asks.values())) == (calls, {1})
    index = ledger_index(gate.origin)
    assert sum(entry.get("usd", 0) for entry in index) == approx(api.bill())
    assert sum(entry.get("calls", 0) for entry in index) == calls
    assert not any(entry.get("may_spend") for entry in index)


@pytest.mark.parametrize("name", ["anthropic", "openai-chat"])
def test_a_waiting_trial_is_collected_by_another_runner(gate, api, tmp_path, name):
    gate.set_up(api, **lab(api, name, wait_minutes=0))
    clones, api.is_held = fresh_clones(gate, tmp_path), True
    for _ in range(2):
        waiting = next(clones).run("--push")
        assert (waiting.reason, len(api.batches)) == (("incomplete", "batch_pending"), 2)
        assert " UTC" in waiting.read("report.md")
        reserved = sum(entry.get("may_spend", 0) for entry in ledger_index(gate.origin))
        assert waiting.report["spend"]["unconfirmed_usd"] == approx(reserved)
        assert 2 * SIZE * 4096 * 2.5e-6 < reserved < 1
    api.is_held = False
    result = (last := next(clones)).run("--push")
    assert (result.verdict, result.report["spend"]["usd"]) == ("adopt", approx(api.bill()))
    assert last.cli("verify", result.out).code == 0
    assert_paid_once(api, gate, 2 * SIZE)
    assert "question" not in str(ledger_index(gate.origin))


def test_a_run_that_was_taken_over_does_not_later_overwrite_its_line(
    gate, api, tmp_path, monkeypatch, days_pass
):
    gate.set_up(api, **lab(api))
    clones, real_close, hooks = fresh_clones(gate, tmp_path), Session.close, []
    first = next(clones)

    def close_too_late(*arguments):
        hooks.append(refuse_pushes(gate.origin))
        return real_close(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Session, "close", close_too_late)
        assert first.run("--push").reason == ("incomplete", "not_recorded")
    hooks[0].unlink()
    days_pass(1)
    assert next(clones).run("--push").verdict == "adopt"
    first.propose("other")
    assert first.run("--push").verdict == "adopt"
    assert next(clones).run("--push").verdict == "adopt"
    assert_paid_once(api, gate, 3 * SIZE)


def test_a_waiting_batch_counts_against_the_30_day_cap(gate, api, tmp_path):
    gate.set_up(api, budget_usd_30_days=1, **lab(api, wait_minutes=0))
    api.is_held = True
    gate.propose()
    gate.run()
    gate.propose("other")
    gate.run()
    assert (
        sum(entry.get("usd", 0) + entry.get("may_spend", 0) for entry in ledger_index(gate.root))
        <= 1
    )
    assert len(api.batches) == 2


def test_two_runners_that_start_together_reserve_no_more_than_the_cap(
    gate, api, tmp_path, monkeypatch
):
    gate.set_up(api, budget_usd_30_days=1.3, **lab(api, wait_minutes=0))
    clones, api.is_held, real_open = fresh_clones(gate, tmp_path), True, Session.open
    first, second = next(clones), next(clones)
    second.propose("other")

    def open_and_be_overtaken(*arguments):
        opened = real_open(*arguments)
        with second.spawn("run", "--base", "main", "--push") as process:
            process.communicate()
        return opened

    monkeypatch.setattr(Session, "open", open_and_be_overtaken)
    assert first.run("--push").verdict == "incomplete"
    index = ledger_index(gate.origin)
    assert 0 < sum(entry.get("usd", 0) + entry.get("may_spend", 0) for entry in index) <= 1.3


@pytest.mark.parametrize("status", [404, 500, 501])
def test_turning_economy_off_gets_past_a_server_with_no_batch_api(gate, api, status):
    gate.set_up(api, size=30, **lab(api, wait_minutes=0, retries=0))
    api.before = lambda received: error(status)
    gate.propose()
    assert [gate.run().verdict for _ in range(2)] == ["incomplete"] * 2
    gate.amend(**lab(api, economy=False))
    gate.propose()
    assert gate.run().verdict == "adopt"


def test_requests_that_a_batch_never_answers_adopt_nothing(gate, api):
    gate.set_up(api, **lab(api, retries=0)).propose()
    api.behave = lambda asked: (
        error(400) if asked.model == "new" and asked.item < 6 else graded(asked)
    )
    assert (gate.run().verdict, bool(api.batches)) == ("incomplete", True)


def test_two_waiting_trials_share_the_incumbents_batch(gate, api):
    gate.set_up(api, **lab(api, wait_minutes=0))
    for is_held, verdict in ((True, "incomplete"), (False, "adopt")):
        api.is_held = is_held
        for model in ("new", "other") if is_held else ("other", "new"):
            gate.propose(model)
            assert gate.run().verdict == verdict
    gate.origin = gate.root
    assert_paid_once(api, gate, 3 * SIZE)


def model_gate(api, tmp_path, **endpoint):
    """Two models answer, and a judge grades both: four batches, in two turns."""
    gate = ModelGate(tmp_path / "models")
    gate.write_files(api, size=6, judges=["grader"], pass_line=0.1, repeats=1)
    with gate.editing(CRITERIA) as criteria:
        criteria |= lab(api, **endpoint)
    gate.register()
    draws = count()  # so that an answer that was asked for again would be graded again
    api.answer = lambda asked: (
        Said('{"score": 9}')
        if asked.model == "grader"
        else Said(f"{good(asked.item)} {next(draws)}")
    )
    return gate


def test_each_runner_may_get_only_one_step_further(api, tmp_path):
    gate = model_gate(api, tmp_path, wait_minutes=0)
    clones = fresh_clones(gate, tmp_path)
    assert [next(clones).run("--push").verdict for _ in range(3)] == ["incomplete"] * 2 + ["adopt"]
    assert_paid_once(api, gate, 24)


KILL_POINTS = [
    # The n-th request of a kind, before or after the provider has acted on it.
    ("anthropic", "before", "POST /v1/messages/batches", 1),
    ("anthropic", "after", "POST /v1/messages/batches", 1),
    ("anthropic", "after", "POST /v1/messages/batches", 2),
    ("anthropic", "after", "GET /v1/messages/batches/", 1),
    ("anthropic", "after", "/results", 2),
    ("anthropic", "after", "POST /v1/messages/batches", 3),
    ("anthropic", "after", "/results", 4),
    ("openai-chat", "after", "POST /v1/files", 1),
    ("openai-chat", "before", "POST /v1/batches", 2),
    ("openai-chat", "after", "POST /v1/batches", 1),
    ("openai-chat", "after", "POST /v1/batches", 4),
    ("openai-chat", "after", "/content", 3),
]


@pytest.mark.parametrize(
    ("name", "when", "request_line", "nth", "where"),
    [*((*point, "fresh clone") for point in KILL_POINTS), (*KILL_POINTS[6], "same clone")],
)
def test_killed_at_any_point_a_trial_pays_for_each_request_once(
    api, tmp_path, days_pass, name, when, request_line, nth, where
):
    gate = model_gate(api, tmp_path, name=name)
    clones, seen, started = fresh_clones(gate, tmp_path), count(1), threading.Event()

    def kill(received):
        if request_line in f"{received.method} {received.path}" and next(seen) == nth:
            started.wait(PATIENCE)
            process.kill()
            process.wait()
            return error(500)
        return None

    setattr(api, when, kill)
    (tmp_path / "sitecustomize.py").write_text(FAST_POLLS)
    first = next(clones)
    with first.spawn("run", "--base", "main", "--push", path=tmp_path) as process:
        started.set()
        process.communicate(timeout=PATIENCE)
    assert process.returncode == -signal.SIGKILL
    days_pass(1)  # the lease runs out
    assert (first if where == "same clone" else next(clones)).run("--push").verdict == "adopt"
    assert_paid_once(api, gate, 24)


def test_a_signal_ends_the_wait_and_keeps_the_batch(gate, api, tmp_path):
    gate.set_up(api, **lab(api))
    clones, api.is_held = fresh_clones(gate, tmp_path), True
    with next(clones).spawn("run", "--base", "main", "--push") as process:
        assert any("Waiting up to 30 minutes" in line for line in process.stdout)
        process.terminate()
        process.communicate(timeout=PATIENCE)
    api.is_held = False
    assert (process.returncode, next(clones).run("--push").verdict) == (3, "adopt")
    assert_paid_once(api, gate, 2 * SIZE)


def test_a_batch_that_the_key_cannot_see_is_not_sent_again_until_it_is_old(gate, api, monkeypatch):
    gate.set_up(api, **lab(api, wait_minutes=0)).propose()
    reserved = gate.run().report["spend"]["unconfirmed_usd"]
    api.before = lambda received: received.method == "GET" and error(404)
    assert (gate.run().reason, len(api.batches)) == (("incomplete", "halted"), 2)
    monkeypatch.setattr(batcher, "TIME_TO_END", timedelta(0))
    assert gate.run().report["spend"]["unconfirmed_usd"] == approx(2 * reserved)
    assert len(api.batches) == 4


@pytest.mark.parametrize(("is_bad", "verdict"), [(True, "reject"), (False, "adopt")])
def test_with_stop_early_a_first_part_goes_directly(tmp_path, api, is_bad, verdict):
    gate = JudgeGate(tmp_path / "repo")
    gate.set_up(api, size=300, section={"stop_early": {}}, **lab(api)).propose()
    api.answer = lambda a: Said('{"score": 0}') if is_bad and a.model == "new" else graded(a)
    assert gate.run().verdict == verdict
    assert [len(batch.bodies) for batch in api.batches.values()] == ([] if is_bad else [240, 240])
    assert sum(not said.tier for said in api.billed) <= 120


def test_a_timed_trial_sends_no_answer_in_a_batch(api, tmp_path):
    gate = model_gate(api, tmp_path)
    gate.amend(
        rules=[{"metric": "latency_change", "max": "100000%"}, {"metric": "pass_rate", "min": 1}]
    )
    assert (gate.propose().run().verdict, api.batches) == ("adopt", {})


def test_a_retest_in_a_batch_is_waited_for_and_the_saving_is_shown(gate, api):
    criteria = lab(api, wait_minutes=0)
    gate.set_up(api, section={"retest": 20}, **criteria).propose()
    api.answer = lambda asked: graded(asked, output=1000)
    assert [gate.run().reason[1] for _ in range(2)] == ["batch_pending"] * 2
    result = gate.run()
    assert result.verdict == "adopt" and "saved $0.05" in result.read("report.md")


COMMANDS = {
    "score": ("score", "--sample", SAMPLE, "--out", "../scores"),
    "calibrate": ("calibrate",),
    "monitor": ("monitor",),
    "rank": ("rank", "--sample", ".adoptgate/dev.jsonl", "--out", "../ranks"),
    "try": ("try",),
    "compare": ("compare", "--base", "main", "../other.yaml", "--out", "../compared"),
    "fit": ("fit", "--base", "main", "../other.yaml", "--out", "../fitted"),
    "pilot": ("plan", "--base", "main", "--pilot", "20"),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_waits_for_its_batch_and_then_collects_it(api, tmp_path, command):
    gate = LabelledJudges(tmp_path / "repo")
    dev = labelled(SIZE, system=lambda n: f"s{n % 2}", task=lambda n: f"t{n // 2}")
    gate.write(".adoptgate/dev.jsonl", [item | {"id": "dev" + item["id"]} for item in dev])
    gate.set_up(api, section={"dev_sample": "dev.jsonl"}, **lab(api, wait_minutes=0))
    if command in ("calibrate", "monitor"):
        gate.add_labels()
    gate.set_judge("new")
    gate.write("../other.yaml", (gate.root / LINEUP).read_text())
    if command != "try":
        gate.git("checkout", LINEUP)
    api.is_held = True
    waiting = gate.cli(*COMMANDS[command])
    assert (waiting.code, api.billed) == (EXIT_CODES["incomplete"], []), waiting.output
    sent, api.is_held = len(api.batches), False
    if command == "pilot":  # which sends its items a second time
        sent += 1
        gate.cli(*COMMANDS[command])
    done = gate.cli(*COMMANDS[command])
    assert done.code in (0, 1), done.output
    assert len(api.batches) == sent and {said.tier for said in api.billed} == {"batch"}
