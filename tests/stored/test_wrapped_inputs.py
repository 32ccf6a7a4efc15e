"""Early releases sent some conversations as one turn of raw text."""

import json

import pytest

from adoptgate.kinds import model_answers
from adoptgate.trial import items
from tests.support.model_gates import CASES, ModelGate, cases

SIZE = 4


@pytest.mark.parametrize(
    ("written", "was_raw"),
    [(lambda turns: {"messages": turns}, True), (str, True), (json.dumps, False), (list, False)],
)
def test_an_answer_to_raw_text_is_not_reused(tmp_path, server, monkeypatch, written, was_raw):
    gate = ModelGate(tmp_path / "repo")
    rows = [r | {"input": written([{"role": "user", "content": r["input"]}])} for r in cases(SIZE)]
    gate.write(CASES, rows)
    gate.set_up(server, repeats=1)
    with monkeypatch.context() as early:
        for module in (model_answers, items) if was_raw else ():
            early.setattr(module, "turns_in", lambda cell: None)
        assert gate.propose("other").run().verdict == "adopt"
    for candidate in ("new", "gpt-new"):
        assert gate.propose(candidate).run().verdict == "adopt"
        assert server.calls("old") == SIZE * (2 if was_raw else 1)
