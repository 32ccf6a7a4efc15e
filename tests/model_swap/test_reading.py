"""Checks read an answer as a person would, and scores from an earlier reading are not reused."""

import sys

import pytest

from adoptgate.config.checks import Check
from adoptgate.config.datasets import Item
from adoptgate.kinds import model_series
from adoptgate.providers.messages import Reply
from adoptgate.scoring import assertions
from tests.support.model_gates import CASES, cases, fenced, good

REFERENCE = "{{ reference }}"


def holds(answer, reference="", **check):
    case = Item("c", 1, {"reference": reference}, "")
    return assertions.holds(Check(name="it", **check), case, Reply(answer))


def thinks_aloud(ask):
    return f"{good(ask.item)} Or not?\n</think>\n\nNothing."


@pytest.mark.parametrize(
    ("plain", "typeset"),
    [
        ("I can't", "I can\u2019t"),
        ('"yes"', "\u201cyes\u201d"),
        ("POL-7", "POL\u20117"),
        ("POL-7", "\uff30\uff2f\uff2c\uff0d\uff17"),
        ("refund", "re\xadfu\u200bnd"),
        ("10 kg", "10\u202fkg"),
        ("caf\xe9", "cafe\u0301"),
        ("file", "\ufb01le"),
    ],
)
def test_text_that_reads_the_same_matches(plain, typeset):
    for wanted, answer in ((plain, typeset), (typeset, plain)):
        for assertion in ("equals", "contains", "matches"):
            assert holds(answer, wanted, **{assertion: REFERENCE})
        assert not holds(answer, lacks=wanted)
    assert holds(typeset, matches=f"^{plain}$")


@pytest.mark.parametrize(
    ("check", "passes", "fails"),
    [
        ({"contains": "New York"}, "New\n  York", "NewYork"),
        ({"contains": "102"}, "102", "10\xb2"),
        ({"lacks": "I can't"}, "I can", "I **can't**"),
        ({"contains": "POL-7"}, "POL\\-7", "POL 7"),
        ({"equals": "Oslo"}, "Oslo", "**Oslo**"),
        ({"equals": "izmir", "ignore_case": True}, "\u0130ZM\u0130R", "Ankara"),
        ({"words": {"min": 3}}, "one\u2014two\u2014three", "one-two-three"),
        ({"lacks": "\u2014"}, "well-known", "well\u2014no"),
        ({"lacks": "\u2019"}, "can't", "can\u2019t"),
        ({"lacks": "\u200b"}, "ab", "a\u200bb"),
        ({"lacks": "\n"}, "a b", "a\nb"),
        ({"matches": r"^[\x00-\x7f]*$"}, "can't", "can\u2019t"),
        ({"matches": "^(?!.*can't)"}, "I can", "I can\u2019t"),
        ({"matches": "^\uff08a\uff09$"}, "(a)", "a"),
        ({"words": {"max": 20}}, "字" * 20, "字" * 600),
        ({"words": {"min": 5}}, "これはペンです。", "はい。"),
        ({"words": {"max": 20}}, "สวัสดีครับ", "สวัสดีครับ" * 30),
        ({"words": {"max": 2}}, "- 안녕하세요 여러분", "use 中文"),
    ],
)
def test_text_that_reads_differently_is_told_apart(check, passes, fails):
    assert (holds(passes, **check), holds(fails, **check)) == (True, False)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        *[
            (answer, "14")
            for answer in ("答えは14です", "\uff11\uff14", "14 m^2", "14 m\xb2", "so\u201414")
        ],
        *[(answer, "-4") for answer in ("\u20134", "\u22124", "是-4", "$-4", "minus 4")],
        *[(answer, "1250.5") for answer in ("1.250,50 €", "1\u202f250,5", "1'250.50", "1{,}250.5")],
        *[(answer, "-4") for answer in ("-**4**", "-\\$4", "-4[^1]", "-4【3:0†source】")],
        ("1,\\!400", "1400"),
        ("3,5 €", "3.5"),
        ("0,125", "0.125"),
        ("Rs.1,23,456", "123456"),
        ("2400", "2,400"),
        ("1.2 million", "1200000"),
        ("It is .5, as of v1.2.3", "0.5"),
        ("10-3=7", "7"),
        ("The answer is [42]", "42"),
        ("As [1] says, it is 42", "42"),
        (r"-\,4", "-4"),
        ("负14", "-14"),
    ],
)
def test_a_whole_number_is_read(answer, expected):
    assert holds(answer, expected, number=REFERENCE)


@pytest.mark.parametrize(
    "answer",
    [
        *("3/4", "12:30", "3-5", "2024-01-05", "1.2.3", "1,2,3", "2^10", "10\xb2", "1\xbd"),
        *("3万5000", "3万", "$5k", r"\frac{1}{2}", "2 and a half", "7 or 3/4", "2 Millionen"),
        *("3 / 4", "10**3", "14 万", "14 млн", "√2", "3分之1", "2 bn"),
        *("2π", r"2\pi", r"3\sqrt{2}", "3 dozen", "It is 42 [1].", "It is 42.[1][2]"),
    ],
)
def test_a_piece_of_a_number_is_never_read(answer):
    assert not holds(answer, number="0", tolerance=1e9)


@pytest.mark.parametrize("names", [["Oslo", "Christiania"], '["Oslo", "Christiania"]'])
def test_any_entry_of_a_list_will_do(names):
    for assertion in ("equals", "contains", "matches", "lacks"):
        found = [
            holds(a, names, **{assertion: REFERENCE}) for a in ("Oslo", "Christiania", "Bergen")
        ]
        assert found == ([False, False, True] if assertion == "lacks" else [True, True, False])


def test_lists_of_numbers_and_json_values():
    assert holds("It is 4.", ["3", "4"], number=REFERENCE)
    assert holds('["x", "y"]', ["x", "y"], equals=REFERENCE)
    assert not holds("1", "[1, 2]", contains=REFERENCE)
    assert holds('{"a": ["x", "y"]}', ["x", "y"], equals=REFERENCE, at="a")
    assert not holds('{"a": ["x"]}', ["x", "y"], equals=REFERENCE, at="a")
    assert holds('{"a": {"b": 1}}', {"b": "1"}, equals=REFERENCE, at="a")


@pytest.mark.parametrize("reference", [{"answer": "Oslo"}, [], ["Oslo", ""], [["Oslo"]]])
def test_a_reference_that_is_no_text_is_refused_at_freeze(gate, server, reference):
    gate.write(CASES, [*cases(3), {"id": "odd", "input": "Capital?", "reference": reference}])
    gate.write_files(server)
    result = gate.cli("freeze")
    assert (result.code != 0, "`odd`" in result.output) == (True, True)


def test_neither_checks_nor_judges_see_a_models_thinking(gate, server):
    server.models["new"], seen = thinks_aloud, set()
    server.models["grader"] = lambda ask: seen.add(fenced(ask, "answer")) or 9
    result = gate.set_up(server, size=1, judges=["grader"], pass_line=0.5).propose().run()
    assert (result.verdict, seen) == ("reject", {good(0), "Nothing."})


def test_a_commands_thinking_is_no_part_of_its_answer(gate, server):
    gate.write(
        "app.py",
        "import os\n"
        "print({'old': '$0.50', 'new': '<think>$0.50</think>No'}[os.environ['ADOPTGATE_MODEL']])",
    )
    gate.set_up(server, size=1, command={"run": f"'{sys.executable}' -S app.py"})
    assert gate.propose().run().verdict == "reject"


@pytest.fixture
def first_version(monkeypatch):
    """Scores as the first scoring version did, which left this thinking in, until `undo`."""
    with monkeypatch.context() as patch:
        patch.setattr(model_series, "SCORING_VERSION", 1)
        patch.setattr("adoptgate.kinds.model_swap.without_thinking", str)
        yield patch


def test_a_verdict_stands_but_a_new_trial_scores_the_journal_again(gate, server, first_version):
    server.models["old"] = thinks_aloud
    rules = [{"metric": "pass_rate_change", "min": 0}]
    before = gate.set_up(server, rules=rules).propose().run()
    first_version.undo()

    replay = gate.run()
    assert (replay.verdict, replay.report["rules"]) == ("adopt", before.report["rules"])
    assert (gate.cli("verify", replay.out).code, server.calls()) == (0, 40)

    result = gate.propose("other").run()
    assert (result.rule("pass_rate_change")["value"], server.calls("old")) == (1, 20)
    assert gate.cli("verify", result.out).code == 0


def test_an_unfinished_trial_is_scored_again_from_the_journal(gate, server, first_version):
    server.models["new"] = thinks_aloud
    gate.write(
        ".adoptgate/checks.py",
        "def has_amount(answer, case):\n"
        "    assert case['id'] != 'c0' or '</think>' not in answer\n"
        "    return '$' in answer\n",
    )
    gate.set_up(server, checks=[{"name": "amount", "python": "checks.py:has_amount"}])
    assert gate.propose().run().verdict == "incomplete"
    first_version.undo()
    assert (gate.run().rule("regression_rate")["value"], server.calls()) == (1, 40)
