"""What is a swap and what is not, whichever file it comes through."""

import pytest

from tests.files.typed import SCORES, scores
from tests.support.project import LINEUP

SETTINGS = {
    "app.yaml": "port: 80\nllm:\n  gpt-4.1: {model: big, params: {temperature: 0, top_p: 1}}\n",
    "app.json": '{\n\t"port": 80, "icon": "\\ud83d\\ude00",\n\t"llm": {"gpt-4.1": '
    '{"model": "big", "params": {"temperature": 0, "top_p": 1}}}}',
    "app.toml": 'port = 80\nday = 2026-01-01\n[llm."gpt-4.1"]\nmodel = "big"\n'
    "params = {temperature = 0, top_p = 1}\n",
}
OWN_RUBRIC = "rubric: {kind: graded, scale: [0, 10], prompt: 'Rate {{ output }}'}"


@pytest.mark.parametrize(
    ("path", "old", "new", "is_swap"),
    [
        (LINEUP, "name: first", "name: renamed", False),
        (LINEUP, "name: first", "vendor: acme, name: first", False),
        (LINEUP, "  panel:", "  # two judges\n\n  panel:", False),
        (LINEUP, "temperature: 0, top_p: 1", "top_p: 1, temperature: 0", False),
        (LINEUP, "[0, 10]", "[0.0, 1e1]", False),
        (LINEUP, "label: v1", "label: v2", False),
        (SCORES, "a1,second,7", "a1,second,7.0\na1,other,3\nelsewhere,second,1", False),
        (LINEUP, "lab/big", "lab/small", True),
        (LINEUP, "lab/big", "ollama/big", True),
        (LINEUP, "top_p: 1", "top_p: 0.9", True),
        (LINEUP, "name: first", "max_output_tokens: 99, name: first", True),
        (LINEUP, "name: first", f"{OWN_RUBRIC}, name: first", True),
        (LINEUP, "Rate it.", "Rate it kindly.", True),
        (LINEUP, "[0, 10]", "[1, 10]", True),
        (SCORES, "a1,second,7", "a1,second,8", True),
        (SCORES, "a1,second,7", "a1,second,", True),
    ],
)
def test_only_what_shapes_a_score_makes_a_swap(typed, path, old, new, is_swap):
    typed.register()
    typed.replace(path, old, new)
    assert typed.is_swap() == is_swap


def test_recorded_scores_may_move_and_be_renamed(typed):
    typed.register()
    typed.write("moved.jsonl", scores("renamed", [2, 7, 4, 9])[::-1])
    typed.replace(LINEUP, "second, recorded: scores.csv", "renamed, recorded: ../moved.jsonl")
    assert not typed.is_swap()


def test_a_prompt_file_is_part_of_the_lineup(typed):
    typed.replace(LINEUP, "Rate it.", r'"Rate it.\n"')
    typed.register()
    typed.write("prompts/judge.md", "Rate it.\r\n".encode("utf-16"))
    typed.replace(LINEUP, r'"Rate it.\n"', r"{file: ..\prompts\judge.md}")
    assert not typed.is_swap()
    typed.merge("change")
    typed.write("prompts/judge.md", "Rate it kindly.\n")
    assert typed.is_swap()


@pytest.mark.parametrize("name", SETTINGS)
def test_only_the_named_setting_makes_a_swap(typed, name):
    typed.register()
    typed.write(name, SETTINGS[name])
    into = f"file: ../{name}, key: llm.gpt-4.1"
    typed.replace(LINEUP, "lab/big", f"{{{into}.model, prefix: lab/}}")
    typed.replace(LINEUP, "{temperature: 0, top_p: 1}", f"{{{into}.params}}")
    assert not typed.is_swap()
    typed.merge("change")
    typed.replace(name, "80", "8080")
    assert not typed.is_swap()
    typed.replace(name, "big", "small")
    assert typed.is_swap()


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.yaml", "txet: a", "has no setting `text`"),
        ("a.yaml", "text: !include other.md", "what `!include` stands for"),
        ("a.yaml", "text: a\ntext: b", "given twice"),
        ("a.json", '{"text": "a", "text": "b"}', "gives one key twice"),
        ("a.json", '{\n"text": }', "a.json, line 2: This is not valid JSON"),
        ("a.json", r'{"text": "\ud83d"}', "half of a character"),
        ("a.json", "[" * 100_000, "nests over"),
        ("a.toml", "text = ", "not valid TOML"),
        ("a.toml", "text = 2026-01-01", "a date"),
        ("a.toml", "text = nan", "not finite"),
        ("a.toml", "text = " + "[" * 100_000, "not valid TOML"),
    ],
    ids=lambda value: value[:24],
)
def test_a_setting_in_doubt_is_refused(typed, name, content, says):
    typed.write(f".adoptgate/{name}", content)
    typed.replace(LINEUP, "Rate it.", f"{{file: {name}, key: text}}")
    assert says in typed.refusal()


def test_values_are_sent_as_they_were_written(gate, server):
    gate.set_up(server, size=1)
    gate.propose(params="PARAMS")
    params = "{a: no, b: 3e-2, c: 10, d: '4.10', e: {file: {type: string}}}"
    gate.write(LINEUP, (gate.root / LINEUP).read_text().replace("PARAMS", params))
    gate.commit()
    gate.run()
    body = next(received.body for received in server.received if received.body["model"] == "new")
    assert repr([body[key] for key in "abcde"]) == repr(
        ["no", 0.03, 10, "4.10", {"file": {"type": "string"}}]
    )
