"""Providers that fail, stall, refuse or ramble."""

import itertools
import json
import random
import socket
import struct
import threading
import time
from collections import Counter
from email.utils import formatdate

import pytest

from adoptgate.errors import Incomplete
from adoptgate.runner.retry import Cancellation
from tests.support.apis import Said, error, graded
from tests.support.gates import JudgeGate
from tests.support.labs import items, read_nothing
from tests.support.server import Response
from tests.support.waiting import PATIENCE


def first(api, *replies):
    """These come first, and good replies after."""
    waiting = list(replies)
    api.behave = lambda asked: waiting.pop(0) if waiting else graded(asked)


def reset(asked):
    connection = asked.received.handler.connection
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


@pytest.fixture
def waits(monkeypatch):
    """The waits that were asked for, none of which is sat out."""
    asked_for = []

    async def sleep(self, seconds):
        asked_for.append(seconds)

    monkeypatch.setattr(Cancellation, "sleep", sleep)
    return asked_for


def test_a_fault_storm_changes_no_rule_value(tmp_path, api, stall):
    faults = [
        lambda _: error(429, headers={"Retry-After": "0"}),
        lambda _: error(500),
        lambda _: error(529),
        lambda _: error(200, code=429),
        lambda _: Response({"choices": []}),
        lambda _: Response(b"<html>Bad gateway</html>"),
        stall,
        reset,
    ]
    tries, hits = Counter(), Counter()

    def calm(asked):
        score = random.Random(asked.item).randint(2, 8) + (asked.model == "new" and asked.item % 2)
        return Said(json.dumps({"score": score}), output=20 + asked.item * len(asked.model))

    def stormy(asked):
        tries[asked.model, asked.item] += 1
        dice = random.Random(f"{asked.model} {asked.item} {tries[asked.model, asked.item]}")
        if dice.random() >= 0.2:
            return calm(asked)
        hits[fault := dice.choice(faults)] += 1
        return fault(asked)

    rules = [
        {"metric": "crossing_rate", "max": "20%"},
        {"metric": "correlation", "min": 0.9},
        {"metric": "cost_change", "max": "10%"},
    ]
    reports = []
    for api.behave in (calm, stormy):
        gate = JudgeGate(tmp_path / api.behave.__name__)
        gate.set_up(api, size=100, section={"rules": rules}).propose()
        reports.append(gate.run().report)
    assert len(hits) == len(faults)
    assert [report["verdict"] for report in reports] == ["adopt", "adopt"]
    assert reports[0]["rules"] == reports[1]["rules"]


DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}, {"retryDelay": "3s"}]


@pytest.mark.parametrize(
    "refusal",
    [
        error(401, "It is so."),
        error(402, "It is so.", type="billing_error"),
        error(429, "It is so.", code="insufficient_quota"),
        error(429, "It is so.", code="project_spend_limit_exceeded"),
        error(429, "It is so.", details={"error_code": "workspace_spend_limit_reached"}),
        Response([{"error": {"message": "It is so.", "details": DAILY}}], 429),
        error(429, "It is so.", {"Retry-After": "3600"}),
        error(200, "It is so.", code=401),
        Response(b"It is so.", 308, {"Location": "/elsewhere"}),
    ],
)
def test_what_no_retry_can_mend_stops_the_run_at_once(desk, api, refusal):
    desk.endpoint["concurrency"] = 4
    api.behave = lambda _: refusal
    problem = desk.measure(200)
    assert isinstance(problem, Incomplete)
    assert "`lab/old`" in problem.reason and "It is so" not in str(problem)
    assert "It is so" in desk.log.getvalue()
    assert len(api.asked) <= 4
    assert (desk.runner.account.committed, list(desk.table)) == (0, [])


def test_calls_in_flight_are_kept_when_the_run_halts(desk, api, monkeypatch):
    together, halted, pull = (
        threading.Barrier(4, timeout=PATIENCE),
        threading.Event(),
        Cancellation.cancel,
    )
    monkeypatch.setattr(Cancellation, "cancel", lambda *given: (pull(*given), halted.set()))

    def behave(asked):
        together.wait()
        if asked.item == 0:
            return error(401)
        halted.wait(PATIENCE)
        return graded(asked)

    api.behave = behave
    assert "cannot be called" in desk.measure(4).reason
    assert len(desk.results) == 3


@pytest.mark.parametrize(
    "refusal",
    [
        error(429, headers={"Retry-After": "20"}),
        error(503, headers={"Retry-After": "20.0"}),
        error(429, headers={"retry-after-ms": "20000", "Retry-After": "1"}),
        error(429, details=[{"retryDelay": "20s"}]),
    ],
)
def test_retry_after_is_honoured_in_every_form(desk, api, waits, refusal):
    first(api, refusal)
    assert desk.one().failure is None
    assert waits == [pytest.approx(20, abs=0.1)]


def test_retry_after_may_be_a_date(desk, api, waits):
    began = int(time.time())
    first(api, error(429, headers={"Retry-After": formatdate(began + 100, usegmt=True)}))
    assert desk.one().failure is None
    (wait,) = waits
    assert began + 100 - time.time() <= wait <= 100.1


@pytest.mark.parametrize("written", ["soon", "nan", "-5", "inf", ""])
def test_a_senseless_retry_after_is_ignored(desk, api, waits, written):
    first(api, error(429, headers={"Retry-After": written}))
    assert desk.one().failure is None and 0 < waits[0] < 1


def test_concurrency_backs_off_under_429s_and_recovers(desk, api):
    together, turns = threading.Barrier(8, timeout=PATIENCE), itertools.count()

    def behave(asked):
        if next(turns) < 8:  # so that the rate limit is sure to be passed
            together.wait()
        if len(api.billed) < 100 and api.at_once > 3:
            return error(429, headers={"retry-after-ms": "20"})
        time.sleep(0.01)
        if 250 <= asked.item < 258:  # none of these is answered until all eight are in flight
            together.wait()
            all_met.set()
        return graded(asked)

    api.behave, all_met, desk.endpoint["concurrency"] = behave, threading.Event(), 8
    assert desk.measure(300) is None
    assert len(desk.results) == 300
    assert 300 < len(api.asked) < 350
    assert all_met.is_set() and api.most_at_once == 8


@pytest.mark.parametrize("status", [429, 503])
def test_an_outage_halts_early(desk, api, status):
    desk.endpoint |= {"concurrency": 4, "retries": 2}
    api.behave = lambda asked: graded(asked) if asked.item < 10 else error(status, "Down for now.")
    problem = desk.measure(1000)
    assert isinstance(problem, Incomplete) and f"HTTP {status}" in problem.reason
    assert len(api.asked) < 250
    assert len(desk.results) == 10


def test_a_wrong_address_that_answers_200_does_not_use_up_the_budget(desk, api):
    api.behave = lambda _: Response(b"<html>Please sign in</html>")
    assert "not in the openai-chat format" in desk.measure(1000).reason
    assert len(api.asked) < 50


def test_an_error_that_quotes_a_prompt_is_not_taken_for_a_refusal(desk, api):
    api.behave = lambda _: error(400, "Bad value: 'my post was flagged by the content_filter'")
    assert "cannot be called" in desk.measure(1, desk.job(takes_unfinished=True)).reason


def test_a_model_that_refuses_more_room_leaves_that_item_cut_off(desk, api):
    api.behave = lambda asked: error(400) if asked.limit > 5000 else Said("Well,", "cut off")
    assert desk.one().failure.startswith("cut off")


def test_a_server_that_is_not_there_costs_nothing(desk):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        desk.endpoint["url"] = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        assert "could not connect" in desk.measure(1000).reason
    assert desk.runner.account.committed == 0


def test_a_failed_call_is_tried_again_by_the_next_run_and_no_other_is(desk, api):
    api.behave = lambda asked: error(503) if asked.item == 7 else graded(asked)
    assert desk.measure(20) is None
    assert (desk.failures, len(api.asked)) == ({"a7": "the call failed: HTTP 503"}, 19 + 9)
    assert "Retrying lab/old (HTTP 503)" in desk.log.getvalue()
    api.behave, api.asked = graded, []
    assert desk.measure(20) is None
    assert (len(desk.results), len(api.asked)) == (20, 1)


def test_a_trickle_meets_the_deadline(desk, api):
    def trickle(asked):
        handler = asked.received.handler
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
        while True:
            handler.wfile.write(b" ")
            time.sleep(0.02)

    api.behave = trickle
    desk.endpoint |= {"timeout_seconds": 0.2, "retries": 0}
    assert desk.one().failure == "the call failed: no reply in time"
    assert desk.runner.account.committed > 0


@pytest.mark.parametrize(
    ("refusal", "failure"),
    [
        (error(400, code="content_filter"), "refused"),
        (error(400, code="context_length_exceeded"), "the call failed: too long for the model"),
        (error(500, headers={"x-should-retry": "false"}), "the call failed: HTTP 500"),
    ],
)
def test_trouble_with_one_item_leaves_the_others_alone(desk, api, refusal, failure):
    api.behave = lambda asked: refusal if asked.item == 2 else graded(asked)
    assert desk.measure(6) is None
    assert (desk.failures, len(desk.results)) == ({"a2": failure}, 5)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (Said("Unable to assess."), "unreadable"),
        (Said('{"score": 1}', "cut off"), "cut off before its end: raise max_output_tokens"),
        (Said("No.", "refused"), "refused"),
    ],
)
def test_further_asks_are_bounded_for_the_whole_trial(desk, api, tmp_path, said, cause):
    api.behave = lambda _: said
    taken = desk.one()
    assert taken.score is None and taken.failure.startswith(cause)
    assert desk.runner.account.spend.usd == pytest.approx(3 * 140e-6)
    desk.forget()
    assert desk.one() == taken  # by the journal
    desk.git_dir = tmp_path / "another runner"
    assert desk.one() == taken  # by the ledger
    assert len(api.asked) == 3


def test_asks_add_up_over_runners(desk, api, tmp_path):
    first(api, Said("Hm."), Said("Hm."), error(401), Said("Hm."))
    assert desk.measure(1)
    desk.git_dir = tmp_path / "another runner"
    taken = desk.one()
    assert (taken.asks, taken.score, len(api.asked)) == (3, None, 4)


def test_another_trial_asks_afresh(desk, api):
    first(api, *[Said("Hm.")] * 3)
    assert desk.one().failure
    desk.forget()
    desk.open("another").measure(items(1), [desk.job()], desk.table)
    assert len(desk.results) == 1


def test_our_own_limit_neither_fails_a_model_nor_adds_to_its_cost(desk, api):
    api.behave = lambda asked: Said(
        "Done.", "finished" if asked.limit > 5000 else "cut off", output=min(5000, asked.limit)
    )
    taken = desk.one(desk.job(read=read_nothing, takes_unfinished=True))
    assert desk.runner.reply(taken).ending == "finished"
    assert taken.cost_usd == pytest.approx(0.0101)
    assert desk.runner.account.spend.usd == pytest.approx(api.bill())


def test_an_answer_cut_off_by_the_users_limit_can_be_a_result(desk, api):
    api.behave = lambda _: Said("Well,", "cut off")
    assert desk.one(desk.job(limit=20, read=read_nothing, takes_unfinished=True)).failure is None
    assert len(api.asked) == 1


def test_a_judge_that_is_never_readable_is_not_paid_for_the_whole_sample(desk, api):
    api.behave = lambda _: Said("Unable to assess.")
    assert "unreadable" in desk.measure(1000).reason
    paid = len(api.asked)
    assert paid < 300
    assert "unreadable" in desk.measure(1000).reason
    assert len(api.asked) == paid


def test_the_limit_is_renamed_for_a_server_that_refuses_its_old_name(desk, api):
    refusal = error(400, "Unsupported parameter: 'max_tokens' is not supported with this model.")
    api.behave = lambda asked: refusal if "max_tokens" in asked.body else graded(asked)
    assert desk.measure(40) is None
    assert len(desk.results) == 40
    assert api.asked[-1].body["max_completion_tokens"] == 4096
