"""Real providers' habits: odd items, limits by the minute, extra headers and models' own routes."""

import itertools
import json
import time
from types import SimpleNamespace

import pytest
from pytest import approx

from adoptgate.config.endpoints import Endpoint
from adoptgate.errors import Incomplete
from adoptgate.runner import retry
from tests.calls.test_adapters import CONVERSATION, send_by_sdk
from tests.calls.test_secrets import everything_written
from tests.support.apis import APIS, Said, body_of, error, graded
from tests.support.labs import items, read_nothing
from tests.support.project import CRITERIA
from tests.support.server import Response

REAL_BACKOFF = dict(retry.BACKOFF)
LOOSE = {"metric": "crossing_rate", "max": "25%"}


def refusing(is_odd, status=400):
    refusal = error(status, "The marmot declines.")
    return lambda asked: refusal if is_odd(asked.item) else graded(asked)


@pytest.mark.parametrize("status", [400, 402, 404])
def test_a_provider_that_refuses_2_percent_of_items_gives_a_verdict(gate, api, status):
    gate.set_up(api, size=100, section={"max_missing": "5%"}).propose()
    api.behave = refusing(lambda item: item % 50 == 0, status)
    assert gate.run().verdict == "adopt"
    assert len(api.asked) == 200


@pytest.mark.parametrize("status", [400, 402, 404])
def test_refused_items_cannot_hide_a_miss(gate, api, status):
    section = {"max_missing": "5%", "rules": [{"metric": "crossing_rate", "max": "3%"}]}
    gate.set_up(api, size=100, section=section).propose()
    refuse = refusing(lambda item: item % 25 == 0, status)
    api.behave = lambda asked: refuse(asked) if asked.model == "new" else graded(asked)
    assert gate.run().reason == ("incomplete", "rule_undecided")


def test_credit_that_runs_out_near_the_end_is_named(gate, api):
    gate.set_up(api, size=100).propose()
    api.behave = lambda asked: error(402) if len(api.asked) > 120 else graded(asked)
    assert "Add credit" in gate.run().output


def test_a_file_that_opens_with_a_refused_topic_gives_a_verdict(gate, api):
    gate.set_up(api, size=120, section={"max_missing": "20%", "rules": [LOOSE]}).propose()
    api.behave = refusing(lambda item: item < 20)
    assert gate.run().verdict == "adopt"
    assert len(api.asked) == 240


def test_an_error_that_quotes_an_item_about_credit_is_that_items(desk, api):
    refusal = error(400, "Cannot process: 'Help, my credit balance is too low'")
    api.behave = lambda asked: refusal if asked.item == 3 else graded(asked)
    assert desk.measure(10) is None
    assert list(desk.failures) == ["a3"]


@pytest.mark.parametrize("concurrency", [1, 16])
@pytest.mark.parametrize("status", [400, 403, 404, 422, 451])
def test_odd_items_may_come_first(desk, api, status, concurrency):
    desk.endpoint["concurrency"] = concurrency
    api.behave = refusing(lambda item: item < 5, status)
    assert desk.measure(30) is None
    assert desk.failures == {f"a{n}": f"the call failed: HTTP {status}" for n in range(5)}
    assert "marmot" in desk.log.getvalue() and len(api.asked) == 30


def test_quick_refusals_wait_for_slow_replies(desk, api):
    def behave(asked):
        if asked.item < 12:
            return error(400)
        time.sleep(0.2)
        return graded(asked)

    api.behave = behave
    assert desk.measure(16) is None
    assert len(desk.results) == 4


@pytest.mark.parametrize("by_journal", [False, True])
def test_a_resumed_run_with_only_refused_items_left_does_not_halt(desk, api, by_journal):
    desk.endpoint["concurrency"] = 2
    api.behave = refusing(lambda item: item % 8 == 0)
    assert desk.measure(400) is None
    if by_journal:
        desk.forget()
    assert desk.measure(400) is None
    assert (len(desk.results), len(desk.failures), len(api.asked)) == (350, 50, 450)


@pytest.mark.parametrize(
    ("size", "concurrency", "most"), [(1, 16, 1), (5, 1, 5), (500, 1, 8), (500, 16, 16)]
)
@pytest.mark.parametrize("status", [400, 402, 404])
def test_a_bad_request_halts_after_a_few_calls(desk, api, size, concurrency, most, status):
    desk.endpoint["concurrency"] = concurrency
    api.behave = refusing(lambda _: True, status)
    for runs in (1, 2):
        assert isinstance(desk.measure(size), retry.Unavailable)
        assert len(api.asked) <= runs * most
    assert desk.runner.account.committed == 0


def test_one_sides_replies_do_not_excuse_the_others_bad_request(desk, api):
    api.behave = lambda asked: error(400) if asked.model == "new" else graded(asked)
    assert desk.measure(500, desk.job("old"), desk.job("new")).use == "lab/new"
    assert len(api.asked) < 80


@pytest.mark.parametrize("status", [400, 402, 404])
def test_refusals_that_begin_midway_halt(desk, api, status):
    api.behave = refusing(lambda item: item >= 40, status)
    assert isinstance(desk.measure(1000), retry.Unavailable)
    assert len(desk.results) == 40 and len(api.asked) < 100


@pytest.fixture
def clock(monkeypatch):
    """Seconds since the test began, with the real waits sat out a hundred times as fast."""
    began, sleep = time.monotonic(), retry.Cancellation.sleep

    def now():
        return (time.monotonic() - began) * 100

    monkeypatch.setattr(retry, "BACKOFF", REAL_BACKOFF)
    monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=now))
    monkeypatch.setattr(retry.Cancellation, "sleep", lambda self, wait: sleep(self, wait / 100))
    return now


@pytest.mark.parametrize("concurrency", [1, 16, 64])
def test_a_limit_by_the_minute_with_no_retry_after_is_ridden_out(desk, api, clock, concurrency):
    desk.endpoint["concurrency"], turns, spent_at = concurrency, itertools.count(), []

    def behave(asked):
        if next(turns) < 20:
            return graded(asked)
        spent_at.append(clock())
        return error(429, "Tokens per min.") if clock() < spent_at[0] + 60 else graded(asked)

    api.behave = behave
    assert desk.measure(100) is None
    assert len(desk.results) == 100


@pytest.mark.parametrize("size", [1, 60])
@pytest.mark.parametrize("status", [529, 503, 502, 409])
def test_20_seconds_of_outage_are_ridden_out(desk, api, clock, status, size):
    seen = []

    def behave(asked):
        seen.append(clock())
        return error(status) if clock() < seen[0] + 20 else graded(asked)

    api.behave = behave
    assert desk.measure(size) is None
    assert len(desk.results) == size


def test_an_overload_that_lasts_halts_after_two_minutes(desk, api, clock):
    api.behave = lambda _: error(529)
    assert "HTTP 529" in desk.measure(100).reason
    assert clock() >= 120 and len(api.asked) < 100
    assert desk.runner.account.committed == 0


@pytest.mark.parametrize("concurrency", [1, 16])
@pytest.mark.parametrize("words", ["Request too large for old on tokens per min.", "Slow down."])
def test_an_item_larger_than_a_minutes_tokens_is_left_unscored(desk, api, words, concurrency):
    desk.endpoint["concurrency"] = concurrency
    api.behave = lambda asked: error(429, words) if asked.item % 2 else graded(asked)
    for _ in range(2):
        assert desk.measure(10) is None
        assert (sorted(desk.failures), len(desk.results)) == (["a1", "a3", "a5", "a7", "a9"], 5)


@pytest.mark.parametrize(
    "refusal",
    [
        error(429, "Your prepayment credits are depleted."),
        error(429, "Your project has exceeded its monthly spending cap."),
        error(400, "Your credit balance is too low to access the Anthropic API."),
    ],
)
def test_spent_credit_halts_at_once(desk, api, refusal):
    desk.endpoint["concurrency"] = 1
    api.behave = lambda _: refusal
    assert desk.measure(50).fix.startswith("Add credit")
    assert len(api.asked) == 1


IN_FLIGHT = {"reason": "in_flight_budget_exhausted"}


@pytest.mark.parametrize(
    "refusal",
    [
        error(402, headers={"Retry-After": "30"}, metadata=IN_FLIGHT),
        error(402, metadata=IN_FLIGHT | {"headers": {"Retry-After": "30"}}),
    ],
)
def test_openrouters_402_for_calls_in_flight_is_waited_out(desk, api, clock, refusal):
    api.behave = lambda asked: refusal if len(api.asked) == 1 else graded(asked)
    assert desk.one().failure is None
    assert clock() >= 30


@pytest.mark.parametrize("raw", ['{"error": "No such voice."}', {"error": "No such voice."}])
def test_openrouters_upstream_reason_is_logged(desk, api, raw):
    api.behave = lambda _: error(400, "Provider returned error", metadata={"raw": raw})
    assert "No such voice" not in str(desk.measure(1))
    assert "No such voice" in desk.log.getvalue()


def charging(desk, api, **usage):
    desk.name, desk.criteria = "openrouter", {"budget_usd": 1}
    used = {"prompt_tokens": 100, "completion_tokens": 20, **usage}
    api.behave = lambda asked: Response(body_of(asked.api, graded(asked)) | {"usage": used})
    return desk.job("newcomer/unlisted-1")


@pytest.mark.parametrize("charge", [0.002, 0])
def test_an_unlisted_openrouter_model_runs_on_its_reported_charge(desk, api, charge):
    assert desk.measure(20, charging(desk, api, cost=charge)) is None
    assert {taken.cost_usd for taken in desk.results} == {charge}
    assert desk.runner.account.spend.usd == approx(20 * charge)


@pytest.mark.parametrize("usage", [{"cost": 0.01}, {}])
def test_the_cap_holds_for_an_unlisted_model(desk, api, usage):
    assert isinstance(desk.measure(500, charging(desk, api, **usage)), Incomplete)
    assert desk.results and desk.runner.account.committed <= 1 and len(api.asked) <= 100


def test_a_discounted_charge_with_no_rates_cannot_pass_a_cost_rule(desk, api):
    job = charging(desk, api, cost=0.002, prompt_tokens_details={"cached_tokens": 90})
    assert (desk.one(job).cost_usd, desk.runner.account.spend.usd) == (None, 0.002)


NO_TOOLS = error(
    400,
    "Function tools with reasoning_effort are not supported for gpt-6-luna in "
    "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to "
    "'none'.",
    param="reasoning_effort",
)


@pytest.mark.parametrize(
    ("params", "sent"),
    [
        ({}, {}),
        ({"reasoning_effort": "low", "seed": 1}, {"reasoning": {"effort": "low"}}),
        (
            {"tool_choice": {"type": "function", "function": {"name": "weather"}}},
            {"tool_choice": {"type": "function", "name": "weather"}},
        ),
        ({"verbosity": "low", "response_format": {"type": "json_object"}}, {}),
    ],
)
def test_tools_move_to_the_responses_api_where_chat_refuses_them(desk, api, params, sent):
    desk.name, desk.criteria = "openai", {"budget_usd": 10}
    said = Said("", tool_calls=[("weather", {"city": "Oslo"})])
    api.behave = lambda asked: NO_TOOLS if asked.api == "openai-chat" else said
    job = desk.job("gpt-6-luna", params=params, request=lambda *_: CONVERSATION, read=read_nothing)
    assert desk.measure(40, job) is None
    assert len(desk.results) == len(api.billed) == 40 and len(api.asked) <= 40 + 16
    assert desk.runner.reply(desk.results[0]).tool_calls[0].arguments == {"city": "Oslo"}
    assert {taken.request for taken in desk.results} == {CONVERSATION.digest}
    body = next(asked.body for asked in api.asked if asked.api == "openai-responses")
    assert sent.items() <= body.items() and body["store"] is False
    send_by_sdk("openai-responses", api, body)


WORKSPACE = "wrkspc_01AbCdEfGhIjKlMnOp"


@pytest.mark.parametrize("name", APIS)
def test_headers_come_from_the_environment(desk, api, name):
    headers = {"anthropic-workspace-id": "$WORKSPACE", "user-agent": "${AGENT}"}
    desk.endpoint |= {"api": name, "headers": headers}
    desk.env = {"WORKSPACE": f"{WORKSPACE}\n", "AGENT": "score"}
    assert desk.one().failure is None
    sent = api.received[0].handler.headers
    assert (sent["anthropic-workspace-id"], sent.get_all("user-agent")) == (WORKSPACE, ["score"])
    endpoint = Endpoint(**desk.endpoint, key_env="KEY")
    assert endpoint.variables == ["KEY", "WORKSPACE", "AGENT"]


@pytest.mark.parametrize("value", ["", "one\r\nX-Other: two"])
def test_an_unusable_header_value_stops_the_run_before_any_call(desk, api, value):
    desk.endpoint["headers"], desk.env = {"x-team": "$TEAM"}, {"TEAM": value}
    with pytest.raises(Incomplete, match="TEAM"):
        desk.open().check(items(1), [desk.job()], desk.table)


@pytest.mark.parametrize(
    "echo",
    [
        error(403, f"No workspace {WORKSPACE[:-2]}..."),
        Response(body_of("openai-chat", Said(json.dumps({"reason": WORKSPACE, "score": 5})))),
        Response(body_of("openai-chat", Said('{"score": 5}'), model=WORKSPACE)),
    ],
)
def test_an_echoed_header_value_is_written_nowhere(gate, api, echo):
    endpoint = {"api": "openai-chat", "url": api.url, "headers": {"x-workspace": "$WORKSPACE"}}
    gate.set_up(api, size=4, endpoints={"lab": endpoint}).propose()
    gate.env["WORKSPACE"], api.behave = WORKSPACE, lambda _: echo
    written = everything_written(gate, gate.run())
    assert "AbCdEfGh" not in written and "[key]" in written


@pytest.mark.parametrize(
    "headers",
    [{"x-workspace": WORKSPACE}, {"x-workspace": f"$A {WORKSPACE}"}, {"Host": "$A"}, {"a b": "$A"}],
)
def test_a_header_that_is_not_from_the_environment_is_refused(gate, api, headers):
    gate.set_up(api, size=2)
    with gate.editing(CRITERIA) as criteria:
        criteria["endpoints"]["lab"]["headers"] = headers
    result = gate.cli("freeze")
    assert result.code and "headers" in result.output and WORKSPACE not in result.output
