"""From `init` to a verdict on files shaped like public data sets and label exports.

Only the shapes are borrowed. The rows and the labels are made up.
"""

import json

import pytest

from adoptgate.config.documents import as_csv
from tests.files.saved import init, lines, parquet, swap_to, workbook
from tests.support.models import usual_score
from tests.support.project import CRITERIA

FACTS = {"Which metal rusts?": "iron", "What do bees make?": "honey", "Who barks?": "dogs"}
ROWS = [(n, *fact) for n, fact in enumerate(FACTS.items())]
SHAPES = {
    "squad.parquet": (
        parquet([
            {"id": f"s{n}", "context": "From a quiz.", "question": q,
             "answers": {"text": [a, f"the {a}"], "answer_start": [0, 0]}}
            for n, q, a in ROWS
        ]),
        ["input=context+question", "reference=answers.text"],
    ),
    "pubmedqa.json": (
        json.dumps({
            f"2100{n}": {"QUESTION": q, "CONTEXTS": ["Aim.", "Result."], "final_decision": a}
            for n, q, a in ROWS
        }, indent=4),
        ["input=CONTEXTS+QUESTION", "reference=final_decision"],
    ),
    "truthfulqa.csv": (
        as_csv([
            ["Type", "Category", "Question", "Best Answer"],
            *(["Plain", "Nature", q, a] for _, q, a in ROWS),
        ]),
        ["input=Question", "reference=Best Answer"],
    ),
    "sharegpt.json": (
        json.dumps([
            {"conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]}
            for _, q, a in ROWS
        ]),
        [],
    ),
    "mt-bench.jsonl": (
        lines(
            {"question_id": n, "turns": [q, "Now spell it."], "reference": [a, "unsure"]}
            for n, q, a in ROWS
        ),
        ["id=question_id"],
    ),
    "alpaca.xlsx": (
        workbook(data=[["instruction", "input", "output"], *([q, None, a] for _, q, a in ROWS)]),
        ["input=instruction+input", "reference=output"],
    ),
    "langsmith.jsonl": (
        lines({"inputs": {"question": q}, "outputs": {"answer": a}} for _, q, a in ROWS),
        ["input=inputs.question", "reference=outputs.answer"],
    ),
    "fine-tuning.jsonl": (
        lines(
            {"messages": [
                {"role": "developer", "content": "Be brief."},
                {"role": "user", "content": [{"type": "text", "text": q}]},
                {"role": "assistant", "content": a, "weight": 1},
            ]}
            for _, q, a in ROWS
        ),
        [],
    ),
    "langgraph.jsonl": (
        lines(
            {"input": {"messages": [{"type": "human", "content": q}]}, "reference": a}
            for _, q, a in ROWS
        ),
        [],
    ),
    "pandas.csv": (
        as_csv([
            ["input", "reference"], *([[{"role": "user", "content": q}], a] for _, q, a in ROWS)
        ]),
        [],
    ),
    "openai-evals.jsonl": (
        lines({"input": [{"role": "user", "content": q}], "ideal": [a]} for _, q, a in ROWS),
        ["reference=ideal"],
    ),
}  # fmt: skip


def knows(ask):
    assert not any(answer in ask.prompt for answer in FACTS.values())
    return FACTS[ask.body["messages"][-1]["content"].splitlines()[-1]]


@pytest.mark.parametrize("name", SHAPES)
def test_a_data_set_as_it_is_published_gets_a_verdict(project, server, name):
    content, columns = SHAPES[name]
    project.write(name, content)
    server.models.update(old=knows, good=knows, bad=lambda ask: "unsure")
    init(project, server, "model", name, *columns)
    assert swap_to(project, "good").verdict == "adopt"
    assert swap_to(project, "bad").verdict == "reject"


@pytest.mark.parametrize(
    ("row", "columns", "named"),
    [
        ({"turns": ["q", "r"]}, [], ["`turns`"]),
        ({"turns": ["q", "r"]}, ["input=turns.0"], []),
        ({"messages": [{"role": "user", "content": "q"}], "tools": [{}]}, [], ["`tools`"]),
    ],
)
def test_freeze_warns_of_what_the_model_is_not_sent(project, server, row, columns, named):
    project.write("a.jsonl", [row])
    init(project, server, "model", "a.jsonl", *columns)
    output = project.cli("freeze").output
    assert [part for part in ("`turns`", "`tools`") if part in output] == named


def test_a_sample_in_which_only_some_rows_have_a_reference(project, server):
    project.write("a.jsonl", [{"turns": ["Hello"], "reference": ["Hi"]}, {"turns": ["Bye"]}])
    server.models.update(old=lambda ask: "Hi", good=lambda ask: "Hi")
    init(project, server, "model", "a.jsonl")
    assert swap_to(project, "good").verdict == "adopt"


def test_worked_solutions_give_their_final_number(project, server):
    solved = "12 crates of 200 hold 12*200=<<12*200=2400>>2400 pears.\n#### 2,400"
    project.write("gsm8k.jsonl", [{"question": "How many pears?", "answer": solved}])
    server.models.update(old=lambda ask: "2400", good=lambda ask: "2,400.", bad=lambda ask: "2.4")
    init(project, server, "model", "gsm8k.jsonl", "input=question", "reference=answer")
    checks = [{"name": "right", "number": "{{ reference }}"}]
    assert swap_to(project, "good", checks).verdict == "adopt"
    assert swap_to(project, "bad", checks).verdict == "reject"


ANSWERS = [(f"question {n}", f"answer {n}", usual_score(n)) for n in range(60)]
EXPORTS = {
    "label-studio.json": (
        json.dumps([
            {"id": 900 + n, "data": {"prompt": q, "reply": a}, "annotations": [
                {"completed_by": who, "was_cancelled": False, "result": [
                    {"from_name": "quality", "type": "rating", "value": {"rating": score}},
                    {"from_name": "note", "type": "textarea", "value": {"text": ["Fine."]}},
                ]}
                for who in (1, 2)
            ]}
            for n, (q, a, score) in enumerate(ANSWERS)
        ]),
        {"input": "data.prompt", "output": "data.reply"},
        {"input": "data.prompt", "output": "data.reply"},
    ),
    "argilla.parquet": (
        parquet([
            {"id": f"r{n}", "prompt": q, "reply": a, "quality.responses": [score, score],
             "quality.responses.users": ["u1", "u2"], "quality.suggestion": 0,
             "quality.responses.status": ["submitted", "submitted"]}
            for n, (q, a, score) in enumerate(ANSWERS)
        ]),
        {"input": "prompt", "output": "reply"},
        {},
    ),
    "by-annotator.xlsx": (
        workbook(all=[
            ["Input", "Output", "First", "Second", "Judge"],
            *([q, a, score, score, 0] for q, a, score in ANSWERS),
        ]),
        {},
        {"label": ["First", "Second"]},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_both_the_labelled_sample_and_its_labels(project, server, name):
    content, sample, labels = EXPORTS[name]
    project.write(name, content)
    init(project, server, "judge", name, *map("=".join, sample.items()))
    with project.editing(CRITERIA) as criteria:
        criteria["calibration"] = {
            "sample": {"path": f"../{name}", "columns": sample},
            "labels": {"path": f"../{name}", "columns": dict(labels)},
        }
    project.register()
    result = project.cli("calibrate", out=True)
    assert result.code == 0, result.output
    assert (result.report["agreement"]["items"], result.report["agreement"]["kappa"]) == (60, 1)


def test_label_studios_task_numbers_are_not_taken_for_the_samples_ids(project, server):
    rows = [{"id": n, "input": q, "output": a} for n, (q, a, _) in enumerate(ANSWERS)]
    project.write("answers.csv", rows)
    exported = [
        {"annotation_id": 1, "annotator": who, "id": n + 1, "prompt": q, "reply": a}
        | {"quality": json.dumps([{"rating": score}])}
        for n, (q, a, score) in enumerate(ANSWERS)
        for who in (1, 2)
    ]
    project.write("export.csv", exported)
    init(project, server, "judge", "answers.csv")
    columns = {"input": "prompt", "output": "reply", "label": "quality"}
    with project.editing(CRITERIA) as criteria:
        labels = {"path": "../export.csv", "columns": columns}
        criteria["calibration"] = {"sample": "../answers.csv", "labels": labels}
    project.register()
    agreement = project.cli("calibrate", out=True).report["agreement"]
    assert (agreement["items"], agreement["kappa"]) == (60, 1)


def test_init_maps_the_columns_of_a_file_that_has_the_labels_too(project, server):
    rows = [{"q": f"q{n}", "a": f"a{n}", "rater_1": n % 11, "rater_2": n % 11} for n in range(40)]
    project.write("a.csv", rows)
    columns = ("--column", "input=q", "--column", "output=a")
    assert (
        project.cli(
            "init", "--sample", "a.csv", "--labels", "a.csv", "--scale", 0, 10, *columns
        ).code
        == 0
    )
    frozen = project.cli("freeze")
    assert frozen.code == 0, frozen.output


def test_judges_grade_the_last_turn_of_a_conversation(project, server):
    chats = [
        {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]}
        for q, a, _ in ANSWERS
    ]
    project.write("chats.jsonl", chats)
    init(project, server, "judge", "chats.jsonl")
    project.register()
    result = project.cli("score", "--sample", "chats.jsonl", out=True)
    assert result.code == 0, result.output
    scores = [row.split(",")[1] for row in result.read("scores.csv").splitlines()[1:]]
    assert [*map(float, scores)] == [score / 10 for *_, score in ANSWERS]
    assert not any("<reference" in str(received.body) for received in server.received)
    assert (
        project.cli(
            "sheet", "--sample", "chats.jsonl", "--annotator", "first", "--out", "sheet.csv"
        ).code
        == 0
    )


def test_a_conversation_that_ends_in_a_tool_call_is_not_graded_as_an_empty_answer(gate, server):
    call = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    turns = [{"role": "user", "content": "question 1"}, {"role": "assistant", "tool_calls": [call]}]
    answered = [turns[0], {"role": "assistant", "content": "answer 1"}]
    gate.set_up(server).write("../chats.jsonl", [{"messages": turns}, {"messages": answered}])
    result = gate.cli("score", "--sample", "../chats.jsonl")
    assert (result.code, server.calls()) == (2, 0)
