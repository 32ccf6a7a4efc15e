"""Each slip in the criteria or the lineup is refused with its file, its line and its fix."""

import pytest

from tests.files.typed import CRITERIA_TEXT, LOCK, SAMPLE
from tests.support.project import CRITERIA, LINEUP

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
LONG_ALIASES = f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 200}]\n"
GRADED, ASKS = "kind: graded, scale: [0, 10]", "instructions: Rate it."
OWN = "prompt: '{{ output }}', "

IN_CRITERIA = [
    ("max: 5%", "mx: 5%", 12, "Unknown key `judge_swap.rules[0].mx`. Did you mean `max`?"),
    ("pass_line: 0.6", "budget_usd: 3", 10, "It belongs at the top level"),
    ("budget_usd: 10", "pass_line: 0.5", 2, "It belongs under `judge_swap`"),
    ("usd: 10", "usd: 10\nbudget_usd: 99", 3, "given twice; the first is on line 2"),
    (", max: 5%", "", 12, "Give `min`, `max` or `within`"),
    ("max: 5%", "max: 5", 12, "`5` would mean 500%"),
    ("max: 5%", "max: 1.5", 12, "outside the range"),
    ("max: 5%", "max: 0,05", 12, "a comma ends the value"),
    *[("5%", limit, 12, "is not a number") for limit in (".nan", "1e999", "true", "five")],
    ("version: 1", "version: 2\nnew_key: 1", 1, "Upgrade adoptgate"),
    ("version: 1", "version: true", 1, "Write `version: 1`"),
    ("version: 1\n", "", 1, "`version` is missing"),
    ("usd: 10", "usd: $10", 2, "Give it a plain number"),
    ("usd: 10", "usd: -1", 2, "It must be at least 0"),
    ("usd: 10", "usd: 1" + "0" * 5000, 2, "too large"),
    ("usd: 10", "usd: !env BUDGET", 2, "has the YAML tag `!env`"),
    ("0.6", "0.6\n  retest: 2.5", 11, "Give it a whole number"),
    ("0.6", "0.6\n  stop_early: true", 11, "Give it keys and values: `risk`"),
    ("- {metric: crossing_rate, max: 5%}", "[]", 11, "`judge_swap.rules` is empty"),
    ("- {metric: crossing_rate, max: 5%}", "", 11, "`judge_swap.rules` has no value"),
    ("- {metric", "{metric", 11, "Give it a list"),
    ("openai-chat", "openai", 4, "Did you mean `openai-chat`?"),
    ("  pass_line", "\tpass_line", 10, "Indent evenly with spaces"),
    ("answers.csv}", "answers.csv", 9, "close each bracket"),
    ("version", "```yaml\nversion", 1, "Remove the Markdown fence"),
    ("version: ", "version:\xa0", 2, "no-break spaces"),
    ("budget", "---\nbudget", 2, "several documents"),
    ("budget", "<<<<<<< HEAD\nbudget", 2, "merge conflict"),
    ("budget", "title: a\x07b\nbudget", 2, "control characters"),
    ("budget", "title: a\0b\nbudget", 2, "NUL byte"),
    ("budget", 'title: "\\ud800"\nbudget', 2, "invalid Unicode"),
    ("budget", ALIASES + "budget", 2, "expands to over"),
    ("budget", LONG_ALIASES + "budget", 2, "expands to over"),
    ("budget", "x: &x [*x]\nbudget", 2, "50 levels"),
    ("budget", f"x: {'[' * 100_000}\nbudget", 2, "50 levels"),
    ("budget", "lineup: gone.yaml\nbudget", 2, "no file `.adoptgate/gone.yaml`"),
    *[
        ("answers.csv", path, 9, "outside the repository")
        for path in ("../../x.csv", "/x.csv", "../.git/config", r"C:\x.csv")
    ],
    *[("answers.csv", path, 9, "There is no file") for path in (".", "x" * 300)],
    ("answers.csv", r'"a\0b"', 9, "not the path of a file"),
]
IN_LINEUP = [
    ("graded", "grade", 4, "Did you mean `graded`?"),
    ("kind: graded, ", "", 4, "`judges.rubric.kind` is missing"),
    ("graded", "label", 4, "`judges.rubric.scale` does not go with the keys beside it"),
    ("[0, 10]", "[0]", 4, "too few entries"),
    ("[0, 10]", "[10, 0]", 4, "The scale must rise"),
    ("[0, 10]", "[-1e308, 1e308]", 4, "too large"),
    (GRADED, "kind: label, labels: {a: 1, b: 7}", 4, "In `judges.rubric.labels.b`"),
    (GRADED, "kind: label, labels: [a, [b]]", 4, "`judges.rubric.labels[1]` cannot be a list"),
    ("Rate it.", "{{ output }}", 4, "Put the value in quotes"),
    (ASKS, "prompt: '{{ input }}'", 4, "never shows the judge the answer"),
    (ASKS, "prompt: '{{ output | trim }}'", 4, "would reach the judge unfilled"),
    (ASKS, OWN + "pattern: '(a'", 4, "not a regular expression"),
    (ASKS, OWN + r'pattern: "(\d)"', 4, "single quotes"),
    (ASKS, OWN + "pattern: '^(a|a|aa)+$'", 4, "takes over 1 s"),
    (ASKS, OWN + "pattern: '((a{999}){999}){999}'", 4, "repeats come to over"),
    ("Rate it.", "{file: gone.md}", 4, "no file `.adoptgate/gone.md`"),
    ("Rate it.", "{file: a.yaml, keys: b}", 4, "Did you mean `key`?"),
    ("scores.csv", "{file: scores.csv}", 7, "Write its path alone"),
    ("scores.csv", "gone.csv", 7, "no file `.adoptgate/gone.csv`"),
    ("scores.csv", "../../gone.csv", 7, "outside the repository"),
    ("lab/big", "big", 6, "is not `ENDPOINT/MODEL`"),
    ("lab/big", "lob/big", 6, "Did you mean `lab`?"),
    ("temperature: 0", "temperature: 1e999", 6, "too large"),
    ("temperature: 0", "max_tokens: 5", 6, "Set `max_output_tokens`"),
    ("temperature: 0", "extra_body: {model: other}", 6, "could change what is called"),
    ("params:", "temperature: 0, params:", 6, "put it under `params`"),
    ("name: second", "name: First", 5, "Two judges are named"),
]


@pytest.mark.parametrize(
    ("path", "old", "new", "line", "says"),
    [*((CRITERIA, *slip) for slip in IN_CRITERIA), *((LINEUP, *slip) for slip in IN_LINEUP)],
    ids=lambda value: ascii(value)[:24],
)
def test_a_slip_is_named(typed, path, old, new, line, says):
    typed.replace(path, old, new)
    refusal = typed.refusal()
    assert refusal.startswith(f"{path.rpartition('/')[2]}, line {line}: ")
    assert says in refusal


@pytest.mark.parametrize("content", ["", "\ufeff", "# soon\n", "- a list\n"])
def test_a_file_with_no_keys_is_refused(typed, content):
    typed.write(CRITERIA, content)
    assert "holds no keys" in typed.refusal()


def test_a_pasted_key_is_not_repeated(typed):
    typed.replace(CRITERIA, '/v1"', '/v1", key_env: sk-not-a-real-key')
    refusal = typed.refusal()
    assert "`endpoints.lab.key_env`" in refusal
    assert "sk-not" not in refusal


@pytest.mark.parametrize(
    ("prompt", "says"),
    [
        ("{{ output }} {{inptu}}", "no `inptu` column, which the judges' prompt needs"),
        ("{{ output }} {input}", "Write it as `{{ input }}`"),
        ("{{ output }} {{ note }}", "answers.csv, line 3: Item `a1` has no `note`"),
    ],
)
def test_a_placeholder_must_be_filled_in_every_row(typed, prompt, says):
    typed.write(SAMPLE, "id,input,output,note\na0,q,a,n\na1,q,a,\n")
    typed.replace(LINEUP, ASKS, f"prompt: '{prompt}'")
    assert says in typed.refusal()


def test_run_refuses_a_slip_before_any_call(gate, server):
    gate.set_up(server)
    gate.propose(temprature=0)
    result = gate.run()
    assert (result.code, result.verdict, server.calls()) == (2, "invalid", 0)
    assert "lineup.yaml, line 13: Unknown key" in result.report["reason"]


def test_an_oversized_file_is_refused_in_the_work_tree_and_in_git(typed):
    typed.register()
    typed.branch()
    typed.write(CRITERIA, CRITERIA_TEXT + "#" * 2_000_000)
    typed.commit()
    assert "the limit is 2,000,000" in typed.refusal()
    assert "the limit is 2,000,000" in typed.run().report["reason"]


def test_freeze_says_how_to_begin(project):
    assert "adoptgate init" in project.cli("freeze").output


def test_the_lock_overwrites_nothing_else(typed, tmp_path):
    outside = tmp_path / "kept.txt"
    outside.write_text("kept")
    (typed.root / LOCK).symlink_to(outside)
    typed.freeze()
    assert outside.read_text() == "kept"
    typed.write(".adoptgate/rules.lock", CRITERIA_TEXT)
    assert typed.cli("freeze", "--criteria", ".adoptgate/rules.lock").code == 2
    assert (typed.root / ".adoptgate/rules.lock").read_text() == CRITERIA_TEXT
