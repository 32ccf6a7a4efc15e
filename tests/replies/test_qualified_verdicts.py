"""Verdicts that are hedged, negated, hypothetical or on another scale, beside plain ones."""

import pytest

from tests.replies.rubrics import SCORE, graded, labelled, score

CORRECT = labelled("(?i)(correct|incorrect)", {"correct": 1, "incorrect": 0})
CHINESE = labelled("(正确|错误)", {"正确": 1, "错误": 0})
YES = labelled(r"(?i)\b(yes|no)\b", {"yes": 1, "no": 0})
BRACKETS, PLAIN = graded(r"\[\[(\d+)\]\]"), graded(SCORE)


@pytest.mark.parametrize(
    ("rubric", "reply"),
    [
        *[
            (CORRECT, f"Verdict: {verdict}")
            for verdict in (
                *("partially correct", "**mostly** correct", "half-correct", "sort of correct"),
                *("not entirely correct", "gedeeltelijk correct", "pas correct", "correct?"),
                *("correct in part", "correct (partially)", "correct-ish", "correct if rounded"),
            )
        ],
        (CORRECT, "I don\u2019t think that this answer is correct."),
        *[(CORRECT, f"{hedge} correct.") for hedge in ("Kind of", "Borderline", "It should be")],
        (CORRECT, "Verdict: correct, but only partially"),
        *[(CORRECT, reply) for reply in ("Correct but incomplete", "Correct: 0")],
        (labelled("(?:partially )?(pass|fail)"), "partially pass"),
        (BRACKETS, "Rating: [[6]]\nBest case: [[10]]"),
        (graded(r"Score: ([\d.]+)"), "Score: 4.5 z 5"),
        (CORRECT, "It would be correct with the right units."),
        (CORRECT, "If the year were 1990, the answer is correct."),
        (CORRECT, "The answer is only superficially correct."),
        (CORRECT, "Ce n'est pas tout à fait correct."),
        *[(CHINESE, reply) for reply in ("部分正确", "回答不正确", "不完全正确")],
        (BRACKETS, "Rating: [[6]]. With sources it would deserve [[9]] or [[10]]."),
        (BRACKETS, "Rating: [[6]]. Met bronnen verdient het een [[9]]."),
        (BRACKETS, "Rating: [[6]]\nWith sources: [[9]]"),
        (BRACKETS, "A sourced answer could earn [[9]]."),
        *[(BRACKETS, f"Rating: [[4]]{rest}") for rest in ("/5", " out of 5", " or [[5]]")],
        (PLAIN, "Score: 6\nIf it had sources, Score: 9"),
        (PLAIN, "On a scale of 1 to 5, Score: 4"),
        *[
            (PLAIN, f"Score: {verdict}")
            for verdict in (
                *("4 sur 5", "4 von 5 Punkten", "4 de 5", "4 из 5", "4 z 5", "4 out of five"),
                *("4\uff0f5", "4分\uff08满分5分\uff09", "4 on a 5-point scale", "4 (1-5)"),
                *("7\uff5e8分", "7\u301c8点", "7到8分", "7 à 8", "9 bis 10", "7\u20148", "7+"),
                *("7?", "7 (or 8)", "7, maybe 8", "9 if it had sources", "7 at best"),
            )
        ],
        *[
            (CORRECT, reply)
            for reply in (
                *("Potentially correct", "It appears to be correct.", "Verdict: 50% correct"),
                *("Grotendeels correct", "None of it is correct.", "correct: false"),
                *("It lacks the correct units.", "The correct answer is Oslo, not Bergen."),
                "The incorrect date ruins it, though the rest is correct.",
            )
        ],
        (YES, "There is no way to tell."),
        *[(CHINESE, reply) for reply in ("不能算是完全正确", "是否正确", "正确吗")],
        *[
            (graded(r"(?i)score: (\d+)"), f"Score: 5\n{later}")
            for later in ("Confidence score: 9", "Max score: 10", "If it had sources:\nScore: 9")
        ],
        *[
            (BRACKETS, reply)
            for reply in ("It falls short of a [[10]].", 'For example: "Rating: [[5]]"')
        ],
        *[
            (PLAIN, f"Score: 4{rest}")
            for rest in (
                *(" out of a maximum of 5", " dari 5 poin", " [1-5]", "分\uff08共5分\uff09"),
                *(" (1 = worst, 5 = best)", " \xb1 1", " or higher", " percent", " - 5 points"),
            )
        ],
        (graded(r"(\d+)"), "4 sur 5"),
        (graded(r"(\d+)分"), "7\uff5e8分"),
        (graded(r"(\d+)点$"), "5点満点中4点"),
        (graded(r"Score\D*(\d+)"), "Score: at least 7"),
    ],
)
def test_a_qualified_verdict_is_unscored(rubric, reply):
    assert score(rubric, reply) is None


@pytest.mark.parametrize(
    ("rubric", "reply", "expected"),
    [
        (CORRECT, "Verdict: **correct**", 1),
        (CORRECT, "It is only partially sourced. Verdict: the answer is factually correct.", 1),
        (CORRECT, "It does not contain errors and is therefore correct.", 1),
        (CORRECT, "It could be shorter, but it is correct, if a little dry.", 1),
        (CORRECT, "No errors found: correct", 1),
        (CORRECT, "I would say it is incorrect because it is not 1990.", 0),
        (CORRECT, "Le résultat est correct.", 1),
        (CHINESE, "回答正确", 1),
        (CHINESE, "非常正确", 1),
        (CORRECT, "Incorrect. The correct answer is Oslo.", 0),
        (CORRECT, "Verdict: incorrect\nThe correct answer is Oslo.", 0),
        (CORRECT, "This is the correct answer.", 1),
        (CORRECT, "It should be marked as correct.", 1),
        (CORRECT, "The date May 5 is correct.", 1),
        (CORRECT, "It's 100% correct.", 1),
        (CORRECT, "I consider the answer correct.", 1),
        (graded(r"(?i)score: (\d+)"), "Style score: 4\nHere is my final score: 6", 0.6),
        (PLAIN, "Score: 4\nWith all that in mind:\nScore: 6", 0.6),
        *[(PLAIN, f"Score: 2 {rest}", 0.2) for rest in ("due to 3 errors.", "[3]", "as of 2024.")],
        (YES, "Yes, there are no errors.", 1),
        (labelled(r"\[\[(\w+)\]\]"), "The reply follows the policy [[pass]]", 1),
        (BRACKETS, "If I had to rate it, I would give it [[6]].", 0.6),
        (labelled(r"It is most likely a (pass|fail)"), "It is most likely a pass", 1),
        (BRACKETS, "Style: [[9]]\nOverall: [[6]]", 0.6),
        (graded("评分\uff1a(\\d+)"), "评分\uff1a9\n评分\uff1a6", 0.6),
        (labelled(r"\b(A|B)\b", {"A": 1, "B": 0}), "Winner: Assistant A", 1),
        (BRACKETS, "It would gain from sources, so I would rate it [[6]].", 0.6),
        (BRACKETS, "My rating would be [[6]]", 0.6),
        (BRACKETS, "The format is [[5]].\n\n[[6]]", 0.6),
        (BRACKETS, "Rating: [[6]]/10. With sources it would deserve more.", 0.6),
        (PLAIN, "If only it had sources! It might be wrong.\nScore: 6", 0.6),
        (PLAIN, "On a scale of 1 to 10, Score: 6", 0.6),
        *[
            (PLAIN, f"Score: 6{rest}", 0.6)
            for rest in (
                " sur 10",
                " z 10",
                "分\uff08满分10分\uff09",
                " with 2 errors",
                " for step 3.",
            )
        ],
    ],
)
def test_a_plain_verdict_is_read(rubric, reply, expected):
    assert score(rubric, reply) == expected


PASS = labelled(r"(?i)\b(pass|fail)\b")


@pytest.mark.parametrize(
    "rest",
    [
        *(" with reservations", " (with caveats)", ", with minor reservations", "-with-notes"),
        *(" avec réserves", " mit Vorbehalt", " (conditional)", " - borderline", ", I think"),
        *(" pending review", " subject to a fix", " except for the date", " for the most part"),
    ],
)
def test_a_label_with_a_reservation_is_unscored(rest):
    assert score(PASS, f"Pass{rest}") is None
    assert score(labelled(r"Verdict: (\w+)"), f"Verdict: **pass**{rest}") is None


@pytest.mark.parametrize(
    ("rubric", "reply", "expected"),
    [
        (PASS, "Pass with no reservations", 1),
        (PASS, "Pass with flying colours", 1),
        (PASS, "Fail - partial answer", 0),
        (
            labelled("Verdict: (.+)", {"pass with notes": 0.5, "pass": 1}),
            "Verdict: pass with notes",
            0.5,
        ),
        (PLAIN, "Score: 6 with reservations", 0.6),
        (PASS, "Pass rate is low", None),
        (YES, "No idea", None),
        (YES, "No doubt about it.", None),
    ],
)
def test_words_after_a_verdict(rubric, reply, expected):
    assert score(rubric, reply) == expected


@pytest.mark.parametrize(
    ("form", "five", "ten"),
    [
        ("Score: 4 sur {}", "cinq", "dix"),
        ("Score: 4 von {} Punkten", "fünf", "zehn"),
        ("Score: 4 de {}", "cinco", "diez"),
        ("Score: 4 из {}", "пяти", "десяти"),
        ("Score: 4分(满分{}分)", "五", "十"),
        ("Score: 4, out of {}", 5, 10),
        ("Score: 4 out of a total of {}", 5, 10),
        ("Score: 4 where {} is best", 5, 10),
        ('{{"score": 4, "scale": "1-{}"}}', 5, 10),
        ('{{"score": 4, "scale": [1, {}]}}', 5, 10),
        ('{{"score": 4, "max_points": {}}}', 5, 10),
    ],
)
def test_a_stated_scale_must_be_the_rubrics(form, five, ten):
    rubric = graded() if form.startswith("{") else PLAIN
    assert [score(rubric, form.format(top)) for top in (five, ten)] == [None, 0.4]
