"""`import` on a promptfoo config and its tests. What passes is as promptfoo's manual has it."""

import json

import pytest
import yaml

from adoptgate.config.checks import Check
from adoptgate.config.datasets import read_sample
from adoptgate.providers.messages import Reply
from adoptgate.scoring.assertions import applies, holds
from tests.files.saved import init, swap_to, workbook

CONFIG = """\
prompts: ['Say {{ userWord }} in {{ language | upper }}.', 'Another {{ userWord }}']
providers: [{id: 'openai:gpt-6', config: {apiKey: hush}}]
assertionTemplates:
  polite: {type: not-icontains, value: sorry}
defaultTest:
  vars: {language: French}
  assert: [{$ref: '#/assertionTemplates/polite'}]
tests:
  - vars: {userWord: [cat, kitten]}
    assert: [{type: contains, value: chat}, {type: llm-rubric, value: Is it French?}]
  - file://more/*.csv
  - file://make.py:tests
"""


def run_import(project, name):
    result = project.cli("import", name, "--out", "out")
    assert result.code == 0, result.output
    sample = read_sample("cases.jsonl", (project.root / "out/cases.jsonl").read_bytes(), {})
    checks = project.root / "out/checks.yaml"
    return result, sample, yaml.safe_load(checks.read_text())["checks"] if checks.exists() else []


def passes(checks, item, answer):
    own = [check for check in (Check(**one) for one in checks) if applies(check, item)]
    return all(holds(check, item, Reply(answer)) for check in own)


@pytest.fixture
def configured(project):
    project.write("evals/promptfooconfig.yaml", CONFIG)
    project.write("evals/more/a.csv", "userWord,__expected1,__expected2\ndog,chien,\n")
    return run_import(project, "evals/promptfooconfig.yaml")


def test_a_config_gets_a_verdict_and_what_was_left_out_is_listed(project, server, configured):
    result, sample, checks = configured
    inputs = [item.text("input") for item in sample.items]
    assert inputs == [f"Say {word} in FRENCH." for word in ("cat", "kitten", "dog")]
    for left_out in ("2 assertions of type `llm-rubric`", "1 prompt", "make.py"):
        assert left_out in result.output
    assert not any("hush" in file.read_text() for file in (project.root / "out").iterdir())

    def right(ask):
        return "chien" if "dog" in ask.prompt else "un chat"

    server.models.update(old=right, good=right, bad=lambda ask: "un chat")
    init(project, server, "model", "out/cases.jsonl")
    assert swap_to(project, "good", checks).verdict == "adopt"
    assert swap_to(project, "bad", checks).verdict == "reject"


def test_a_value_that_is_deleted_is_an_error_and_no_pass(project, server, configured):
    _, sample, checks = configured
    project.write("out/cases.jsonl", [item.cells | {"equals": ""} for item in sample.items])
    init(project, server, "model", "out/cases.jsonl")
    with pytest.raises(AssertionError, match="has no `equals`"):
        swap_to(project, "new", checks)


@pytest.mark.parametrize(
    ("expected", "good", "bad"),
    [
        ("Note: yes", "Note: yes", "yes"),
        ("contains: {{ q }}", "a word", "a Word"),
        ('contains:["a"]', 'is ["a"]', "a"),
        ("icontains: OSLO", "oslo", "Bergen"),
        ("contains-any: a,b", "b", "c"),
        ("contains-all: a, b", "b a", "a"),
        ("not-contains-any: a,b", "c", "b"),
        ("not-equals: a.", "a. b", "a."),
        ("starts-with: a.", "a. b", "ab a."),
        (r"regex: ^\d{2}$", "12", "123"),
        (r"not-regex: \d", "a\nb", "a\n1"),
        ("is-json", "[]", "["),
        ('is-json: {"required": ["a"]}', '{"a": 1}', "{}"),
        ("word-count: 2", "a b", "a"),
    ],
)
def test_an_assertion_keeps_its_meaning(project, expected, good, bad):
    project.write("tests.csv", [{"q": "word", "__expected": expected}])
    _, sample, checks = run_import(project, "tests.csv")
    assert [passes(checks, sample.items[0], answer) for answer in (good, bad)] == [True, False]


TEST = {"vars": {"q": "word"}, "assert": [{"type": "equals", "value": 4}]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tests.yaml", yaml.safe_dump([TEST])),
        ("tests.json", json.dumps([TEST])),
        ("tests.jsonl", json.dumps(TEST)),
        ("array.jsonl", json.dumps([TEST], indent=1)),
        ("promptfooconfig.json", json.dumps({"tests": [TEST]})),
        ("tests.xlsx", workbook(tests=[["q", "__expected"], ["word", 4]])),
    ],
    ids=["yaml", "json", "jsonl", "array", "config", "xlsx"],
)
def test_tests_in_any_format(project, name, content):
    project.write(name, content)
    _, sample, checks = run_import(project, name)
    assert checks == [{"name": "equals", "equals": "{{ equals }}"}]
    assert [sample.items[0].text(column) for column in ("input", "equals")] == ["word", "4"]


@pytest.mark.parametrize("name", ["file://chat.json", "my prompts/chat.yaml"])
def test_a_chat_prompt_gives_a_conversation(project, name):
    project.write(name.removeprefix("file://"), '[{"role": "user", "content": "Read {{ q }}"}]')
    project.write("page.txt", 'a "quote"\n')
    project.write("c.yaml", {"prompts": [name], "tests": [{"vars": {"q": "file://page.txt"}}]})
    _, sample, _ = run_import(project, "c.yaml")
    assert sample.items[0].cells["input"] == [{"role": "user", "content": 'Read a "quote"'}]


def test_variables_may_be_lists_objects_or_name_each_other(project):
    variables = {"q": "Hi {{ who }}, {{ x }}", "who": "Al", "any": ["a", "b"], "o": {"k": True}}
    test = {
        "vars": variables,
        "options": {"disableVarExpansion": True},
        "assert": [{"type": "contains-any", "value": "{{ any }}"}],
    }
    project.write("c.yaml", {"prompts": ["{{ q }} {{ any }} {{ o }}"], "tests": [test]})
    _, sample, checks = run_import(project, "c.yaml")
    assert sample.items[0].text("input") == 'Hi Al, {{ x }} a,b {"k":true}'
    assert [passes(checks, sample.items[0], answer) for answer in "bc"] == [True, False]


@pytest.mark.parametrize(
    "config",
    [
        *({"prompts": [name]} for name in ("make.py:ask", "exec:./ask", "langfuse://ask:3")),
        {"providers": [{"id": "echo", "transform": "output.text"}]},
        {"tests": [TEST, TEST | {"providerOutput": "4"}]},
        {"tests": [TEST, TEST | {"prompts": ["second"]}]},
        {"tests": [TEST, {"q": "word"}]},
    ],
)
def test_what_cannot_be_followed_is_listed_and_is_no_input(project, config):
    project.write("c.yaml", {"tests": [TEST]} | config)
    result, sample, _ = run_import(project, "c.yaml")
    assert "Left out: 1" in result.output
    assert [item.text("input") for item in sample.items] == ["word"]


@pytest.mark.parametrize(
    "change",
    [
        {"threshold": 0.5},
        {"assert": [{"type": "assert-set", "weight": 0, "assert": TEST["assert"]}]},
        {"options": {"transform": "output.trim()"}},
        {"assert": [{"type": "not-contains-all", "value": ["a", "b"]}]},
        {"assert": [{"type": "equals", "value": "file://answer.txt"}]},
        {"assert": [{"type": "regex", "value": "("}]},
        {"assert": [{"type": "contains", "value": "{{ absent }}"}]},
    ],
)
def test_a_case_with_no_check_left_is_kept_apart(project, change):
    project.write("tests.yaml", yaml.safe_dump([TEST, TEST | change]))
    result, sample, _ = run_import(project, "tests.yaml")
    assert "Left out: 1 assertion" in result.output
    assert len(sample) == len((project.root / "out/unchecked.jsonl").read_text().splitlines()) == 1


@pytest.mark.parametrize(
    "content", ["", "a: 1", "tests: 3", "tests: [{vars: [1]}]", "tests: c.yaml", "tests: no.csv"]
)
def test_a_file_with_no_tests_is_refused(project, content):
    project.write("c.yaml", content)
    assert project.cli("import", "c.yaml", "--out", "out").code == 2
    assert not (project.root / "out").exists()


def test_a_prompt_may_test_a_variable_that_a_case_lacks(project):
    prompt = "{% if hint %}{{ hint }} {% endif %}{% for n in notes %}{{ n }}{% endfor %}{{ q }}"
    tests = [{"vars": {"q": "Why?"}}, {"vars": {"q": "Why?", "hint": "Think."}}]
    project.write("a.yaml", json.dumps({"prompts": [prompt], "tests": tests}))
    _, sample, _ = run_import(project, "a.yaml")
    assert [item.text("input") for item in sample.items] == ["Why?", "Think. Why?"]


def test_a_value_whose_spaces_matter_is_left_out(project):
    tests = [{"vars": {"q": "Well?"}, "assert": [{"type": "contains", "value": " no "}]}]
    project.write("a.yaml", json.dumps(tests))
    result, _, checks = run_import(project, "a.yaml")
    assert not checks and "1 assertion" in result.output
