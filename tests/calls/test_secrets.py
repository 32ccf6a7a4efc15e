"""Keys, and the text of items, are written nowhere."""

import json
import subprocess

import pytest

from adoptgate.errors import Incomplete
from tests.support.apis import Said, body_of, error
from tests.support.labs import items
from tests.support.server import Response

KEY = "sk-test/0123456789abcdefGHIJ"


def everything_written(gate, result):
    """The output folder has a plain copy of each file that the ledger keeps packed."""
    files = [*result.out.iterdir(), *(gate.root / ".git" / "adoptgate").rglob("*.log")]
    ledger = subprocess.check_output(["git", "log", "-p", "adoptgate-ledger"], cwd=gate.root)
    written = b"\n".join([ledger, *(file.read_bytes() for file in files)])
    return result.output + written.decode(errors="replace")


@pytest.mark.parametrize(
    "echo",
    [
        error(401, f"Incorrect API key: {KEY}."),
        error(401, f"Incorrect API key: {KEY[:-3]}..."),
        Response(json.dumps({"error": KEY}).replace("/", "\\/").encode(), 403),
        Response(f"<html>{KEY}</html>".encode(), 500),
        Response(body_of("openai-chat", Said(f'{{"reason": "{KEY}", "score": 5}}'), model=KEY)),
    ],
)
def test_an_echoed_key_is_written_nowhere(gate, api, echo):
    endpoint = {"api": "openai-chat", "url": api.url, "key_env": "LAB_KEY", "retries": 0}
    gate.set_up(api, size=4, endpoints={"lab": endpoint}).propose()
    gate.env["LAB_KEY"] = f" {KEY}\r\n"
    api.behave = lambda _: echo
    written = everything_written(gate, gate.run())
    assert api.received[0].headers["authorization"] == f"Bearer {KEY}"
    assert "0123456789abcdef" not in written and "[key]" in written


@pytest.mark.parametrize("quote", [str, json.dumps, repr])
def test_an_error_that_quotes_an_item_is_passed_on_without_it(gate, api, quote):
    private = 'Ms Aðalsteinsdóttir said:\n"my card ends 4242"\nand 病歴は秘密です, question 1'
    gate.set_up(api, size=1)
    gate.amend(sample=[{"id": "a", "input": private, "output": "answer 1"}])
    gate.propose()
    api.behave = lambda _: error(400, f"Bad value {quote(private)} in messages")
    result = gate.run()
    assert "Bad value" in result.report["reason"] and "in messages" in result.report["reason"]
    shown = everything_written(gate, result)
    assert [word for word in ("alsteinsd", "card ends", "病歴", "u75c5") if word in shown] == []


@pytest.mark.parametrize("value", [None, "", " \n", "first\nsecret", "“secret”"])
def test_a_missing_or_mangled_key_is_found_before_any_call(desk, value):
    desk.endpoint["key_env"] = "LAB_KEY"
    desk.env = {} if value is None else {"LAB_KEY": value}
    with pytest.raises(Incomplete, match="LAB_KEY") as raised:
        desk.open().check(items(1), [desk.job()], desk.table)
    assert "secret" not in str(raised.value)


def test_a_placeholder_key_does_not_eat_words_of_a_reply(desk, api):
    desk.endpoint["key_env"], desk.env["K"] = "K", "anything"
    api.behave = lambda _: Said('{"reason": "anything goes", "score": 5}')
    taken = desk.one()
    assert "anything goes" in desk.lab.reply(taken).text
