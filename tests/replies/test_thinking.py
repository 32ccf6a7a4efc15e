import time

import pytest

from adoptgate.scoring.normalization import without_thinking
from tests.replies.rubrics import SCORE, graded, score

MARKUPS = [
    *(
        f"<{tag}>{{}}</{tag}>\n"
        for tag in (
            *("think", "thinking", "reasoning", "THINK", "seed:think", "antThinking"),
            *("extended_thinking", "thought_process", "inner_monologue", "chain_of_thought"),
        )
    ),
    "<\uff5cbegin\u2581of\u2581thinking\uff5c>{}<\uff5cend\u2581of\u2581thinking\uff5c>",
    "<|inner_prefix|>{}<|inner_suffix|>",
    "<unused94>thought\n{}<unused95>",
    "Here are my reasoning steps:\n{}\n[BEGIN FINAL RESPONSE]\n",
    "Thinking...\n{}\n...done thinking.\n\n",
    "<thought>a<reflection>b</reflection>{}</thought>",
    "\u200b<think>{}</think>",
    "Hm.\n  {}\n  </think>\n\n",
    "[THINK]{}[/THINK]",
    "\ufeff<think >{}</think >",
    "\u25c1think\u25b7{}\u25c1/think\u25b7",
    "<|begin_of_thought|>{}<|end_of_thought|>",
    "<|START_THINKING|>{}<|END_THINKING|>",
    "<|channel>thought\n{}<channel|>",
    "<think>First.</think>\n<think>{}</think>",
    "<think>I must write `</think>` last. {}</think>",
    "<think><reasoning>a</reasoning>{}</think>",
    "<think>```\n{}</think>",
    *("{}\n</think>\n\n", "{}</think>", "{} </think> ", "{}[/THINK]", "{}\n</thinking>\n"),
    "I am in a <think> block. {}\n</think>\n",
    "analysis{}assistantfinal",
    "analysis\n{}\nassistant\nfinal\n",
    "{}assistantfinal",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
    "{}<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>",
]


@pytest.mark.parametrize("markup", MARKUPS)
def test_thinking_is_no_part_of_an_answer(markup):
    assert without_thinking(markup.format("Oslo, perhaps? No.") + "Bergen") == "Bergen"


@pytest.mark.parametrize("markup", MARKUPS)
def test_a_judges_draft_is_not_its_verdict(markup):
    assert score(graded(SCORE), markup.format("Score: 9? No, lower.") + "Score: 4") == 0.4
    assert score(graded(SCORE), markup.format("Score: 9.") + "I cannot say.") is None
    assert score(graded(), markup.format('So {"score": 9}.') + '{"score": 4}') == 0.4


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>Oslo, or", ""),
        ("Oslo perhaps </think> Bergen", "Bergen"),
        ("\n[THINK] maybe Oslo", ""),
        ("analysisThe user wants Oslo", ""),
        ("<|channel|>analysis<|message|>Oslo<|end|>", ""),
        ("<|channel|>final<|message|>Bergen<|return|>", "Bergen"),
        ("Bergen <think>Or Oslo</think>", "Bergen"),
        ("<think>Use `x`</think>```\nx\n```", "```\nx\n```"),
        ("<|START_THINKING|>a<|END_THINKING|><|START_RESPONSE|>b<|END_RESPONSE|>", "b"),
        ("Bergen.\n<think>Or Oslo", "Bergen."),
        ("Well.\n<think>Oslo?</think>Bergen", "Well.\nBergen"),
    ],
)
def test_thinking_that_is_unfinished_or_comes_later(reply, answer):
    assert without_thinking(reply) == answer


@pytest.mark.parametrize(
    "prose",
    [
        "It wrote </think> here.",
        "End the block with </think>.",
        "Wrap it in <think> and </think> tags.",
        "Models write <think>like this</think> first.",
        "<think> tags hold a model's reasoning.",
        "Done. `</think>` closes it.",
        "For example:\n```\n<think>\nhm\n</think>\n```\nThat is all.",
        '{"reply": "Hm.</think>Yes", "marker": "assistantfinal"}',
        "<result>\n  <reasoning>Because.</reasoning>\n</result>",
        "<r>\n  <city>Oslo</city>\n  <reasoning>\nBecause.\n</reasoning>\n</r>",
        "Well.\n<final_thoughts>Go.</final_thoughts>",
        'print("<think>Hello")',
        "analysis of the final quarter shows that the assistant final report was late",
        "Look for the word assistantfinal in the log.",
        "  I think so. [1] Thinking: done.\n",
    ],
)
def test_ordinary_prose_is_never_cut(prose):
    assert without_thinking(prose) == prose


def test_a_tag_that_a_judge_quotes_from_the_answer_hides_nothing():
    answer = "Hm.\n</think>\nParis"
    assert score(graded(SCORE), f"Score: 2\nIt leaks its thinking:\n{answer}", answer) == 0.2


@pytest.mark.parametrize("piece", ["<think>", "x</think>", "a <think> ", "```", "<|channel|>final"])
def test_time_is_linear(piece):
    started = time.process_time()
    without_thinking("</think>" + piece * 100_000)
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    ("opening", "closing"),
    [('<details type="reasoning" done="true">', "</details>"), ("```thinking", "```")],
)
def test_a_leading_block_of_thinking(opening, closing):
    assert without_thinking(f"{opening}\nOslo?\n{closing}\nBergen") == "Bergen"
    assert without_thinking(f"{opening}\nOslo?") == ""
    shown = f"Write it so:\n{opening}\nOslo?\n{closing}"
    assert without_thinking(shown) == shown
