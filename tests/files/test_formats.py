"""Samples and labels in the shapes and formats that tools save them in."""

import datetime
import io
import json
import resource
import subprocess
import sys
import zipfile
from decimal import Decimal

import pandas
import pyarrow
import pytest

from adoptgate import digests
from adoptgate.config.conversations import turns_in
from adoptgate.config.datasets import read_answers, read_labels, read_sample
from adoptgate.errors import Invalid
from adoptgate.kinds.model_answers import conversation
from tests.files.saved import lines, parquet, workbook
from tests.support.project import CRITERIA, SOURCE

BARE = {"PYTHONPATH": str(SOURCE), "PATH": "/usr/local/bin:/usr/bin:/bin"}
ROWS = [{"input": "Café?\nYes", "reference": "7"}, {"input": "0.3", "reference": ""}]
FRAME = pandas.DataFrame([{"input": "Café?\nYes", "reference": 7}, {"input": "0.3"}])
TABLE = [["Input", "Reference"], ["Café?_x000D_\nYes", 7], [0.1 + 0.2]]


def read(name, content, reader=read_sample, **columns):
    return reader(name, content if isinstance(content, bytes) else content.encode(), columns)


def cells(sample, *columns):
    return [[item.cells.get(column) for column in columns] for item in sample.items]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("moved.jsonl", lines(reversed(ROWS))),
        ("title.csv", 'Input\n\nreference;input\n7;"Café?\nYes"\n;0.3'),
        ("wrapped.json", json.dumps({"canary": "x", "examples": ROWS})),
        ("pandas.json", pandas.DataFrame(ROWS).to_json()),
        ("indexed.json", pandas.DataFrame(ROWS, index=["x", "y"]).to_json()),
        ("split.json", pandas.DataFrame(ROWS).to_json(orient="split")),
        ("columns.json", json.dumps(pandas.DataFrame(ROWS).to_dict("list"))),
        ("pandas.parquet", FRAME.set_axis([5, 2]).to_parquet()),
        ("plain.xlsx", workbook(data=TABLE)),
        ("busy.xlsx", workbook(notes=[["Read me"]], empty=[], data=[["Cases"], [], *TABLE, []])),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 16 else "",
)
def test_rows_with_no_id_are_the_same_sample_however_they_are_kept(name, content):
    sample, clean = read(name, content), read("a.jsonl", lines(ROWS))
    assert (sample.digest, sorted(sample.ids)) == (clean.digest, sorted(clean.ids))


def test_an_id_from_content_shows_no_text_and_outlives_other_edits():
    before = read("a.csv", "input,reference\nsecret,1\n").ids
    assert read("a.csv", "topic,input,reference\nt,other,3\nt,secret,2\n").ids[1:] == before
    assert "secret" not in before[0]


def test_rows_with_the_same_text_keep_their_ids_when_they_move():
    rows = [{"input": "q", "context": context} for context in "abb"]
    one, other = (read("a.jsonl", lines(order)) for order in (rows, rows[::-1]))
    assert len(set(one.ids)) == 3
    assert sorted(cells(one, "id", "context")) == sorted(cells(other, "id", "context"))


def test_a_cell_that_says_id_is_not_the_header():
    assert cells(read("a.csv", "input,language\nhalo,id\n"), "input") == [["halo"]]


def test_an_object_keyed_by_id():
    keyed = read("a.json", json.dumps({"q1": {"input": "a"}, "q2": {"input": 2}}))
    assert keyed.digest == read("a.csv", "id,input\nq1,a\nq2,2").digest


NESTED = [{"Inputs": {"userText": "q", "n": [1, 2.5]}}, {"Inputs": {"userText": "r"}}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", lines(NESTED)),
        ("a.parquet", parquet(NESTED)),
        ("python.csv", pandas.DataFrame(NESTED).to_csv()),
        ("json.csv", pandas.DataFrame(NESTED).map(json.dumps).to_csv()),
    ],
    ids=["jsonl", "parquet", "python", "json"],
)
def test_a_path_leads_into_a_cell(name, content):
    sample = read(name, content, input="inputs.userText", reference="inputs.n[-1]")
    assert cells(sample, "input", "reference") == [["q", "2.5"], ["r", ""]]
    with pytest.raises(Invalid, match="No row has a value at"):
        read(name, content, input="inputs.text")


def test_a_split_sample_reads_back_under_the_same_columns(project):
    project.write("a.jsonl", NESTED)
    assert project.cli("split", "a.jsonl", "--column", "input=inputs.userText").code == 0
    parts = [read("a", p.read_bytes(), input="inputs.userText") for p in project.root.glob("a.*.*")]
    assert sorted(part.items[0].text("input") for part in parts) == ["q", "r"]


USER, ASSISTANT = {"role": "user", "content": "It's 'a' 'b'"}, {"role": "assistant", "content": "a"}


def test_the_last_turn_is_the_reference_and_the_digest_is_of_the_row_as_written():
    row = {"id": "1", "messages": [USER, ASSISTANT]}
    sample = read("a.jsonl", lines([row]))
    assert cells(sample, "input", "reference") == [[[USER], "a"]]
    assert sample.items[0].digest == digests.of(row)
    judged = read("a.jsonl", lines([row]), output="messages.-1.content")
    assert cells(judged, "input", "output", "reference") == [[[USER], "a", None]]


@pytest.mark.parametrize(
    ("row", "columns", "unsent"),
    [
        ({"turns": ["q", "r"]}, {}, {"turns": 1}),
        ({"prompt": ["q", "r"]}, {"input": "prompt.0"}, {}),
        ({"turns": ["q"]}, {}, {}),
        ({"messages": [USER, ASSISTANT], "tools": [{"type": "function"}]}, {}, {"tools": 1}),
        ({"body": {"system": "s", "messages": [USER]}}, {"input": "body"}, {"system": 1}),
        ({"messages": [USER], "output": "a", "system": "bot"}, {}, {}),
        ({"input": "q", "tools": ["search"]}, {}, {}),
    ],
)
def test_what_a_model_is_not_sent_is_counted(row, columns, unsent):
    assert read("a.jsonl", lines([row]), **columns).unsent == unsent


def test_a_stored_answer_keeps_its_cells():
    row = {"id": "1", "input": [USER, ASSISTANT], "output": "a"}
    assert read("a.jsonl", lines([row])).items[0].cells == row


@pytest.mark.parametrize(
    "cell",
    [
        {"messages": [USER, ASSISTANT]},
        json.dumps({"messages": [USER, ASSISTANT]}),
        repr([USER, ASSISTANT]),
        json.dumps([{"type": "human", "content": USER["content"]}, {"type": "ai", "content": "a"}]),
        json.dumps([{"type": "human", "data": USER}, {"type": "ai", "data": {"content": "a"}}]),
        json.dumps([USER, {"lc": 1, "id": ["schema", "AIMessage"], "kwargs": {"content": "a"}}]),
        repr([("human", USER["content"]), ("ai", "a")]),
        {"model": "m", "input": [USER, {"role": "Chatbot", "content": "a"}]},
        {"contents": [USER, {"role": "model", "parts": ["a"]}]},
        str(pandas.Series([USER, ASSISTANT]).to_numpy()),
        [USER | {"tool_calls": None, "name": "x"}, {"type": "ai", "content": "a"}],
        [
            USER,
            {"type": "reasoning"},
            ASSISTANT | {"content": [{"type": "output_text", "text": "a"}]},
        ],
    ],
)
def test_a_conversation_in_any_notation(cell):
    assert turns_in(cell) == [USER, ASSISTANT]


def test_older_and_newer_forms_of_a_tool_call_keep_the_result_with_its_call():
    call = {"name": "f", "arguments": "{}"}
    older = [{"role": "assistant", "function_call": call}, {"role": "function", "content": "1"}]
    newer = [
        {"type": "function_call", "call_id": "c", **call},
        {"type": "function_call_output", "call_id": "c", "output": "1"},
    ]
    for asked, answered in map(turns_in, (older, newer)):
        assert answered == {
            "role": "tool",
            "content": "1",
            "tool_call_id": asked["tool_calls"][0]["id"],
        }


def said(role, *parts, key="content"):
    return {"role": role, key: [*parts]}


@pytest.mark.parametrize(
    "row",
    [
        {"systemInstruction": {"parts": [{"text": "s"}]}, "contents": [
            said("user", {"text": "q"}, key="parts"),
            said("model", {"functionCall": {"name": "f", "args": {"n": 1}}}, key="parts"),
            said("user", {"functionResponse": {"name": "f", "response": {"v": 2}}}, key="parts"),
            said("model", {"text": "Hm.", "thought": True}, {"text": "a"}, key="parts"),
        ]},
        {"system": [{"text": "s"}], "messages": [
            said("user", {"text": "q"}),
            said("assistant", {"toolUse": {"toolUseId": "t", "name": "f", "input": {"n": 1}}}),
            said("user", {"toolResult": {"toolUseId": "t", "content": [{"json": {"v": 2}}]}}),
            said("assistant", {"reasoningContent": {"redactedContent": "x"}}, {"text": "a"}),
        ]},
        {"system": "s", "messages": [
            said("user", {"type": "text", "text": "q"}),
            said("assistant", {"type": "tool_use", "id": "t", "name": "f", "input": {"n": 1}}),
            said("user", {"type": "tool_result", "tool_use_id": "t", "content": '{"v": 2}'}),
            said("assistant", {"type": "thinking", "thinking": "Hm."},
                 {"type": "text", "text": "a"}),
        ]},
    ],
    ids=["gemini", "bedrock", "anthropic"],
)  # fmt: skip
@pytest.mark.parametrize("save", [lines, parquet])
def test_a_conversation_in_parts(row, save):
    sample = read("a.jsonl", save([row]))
    ((turns, reference),) = cells(sample, "input", "reference")
    asked, call, _ = conversation(sample.items[0])
    assert (asked.content, reference, sample.unsent) == ("q", "a", {"system": 1})
    assert [(one.name, one.arguments) for one in call.tool_calls] == [("f", {"n": 1})]
    assert turns[2] == {
        "role": "tool",
        "content": '{"v": 2}',
        "tool_call_id": call.tool_calls[0].id,
    }


def test_other_contents_are_no_conversation():
    assert cells(read("a.csv", "question,contents\nq,Chapter 1"), "input") == [[None]]


@pytest.mark.parametrize("reference", [None, "r"])
@pytest.mark.parametrize("column", ["messages", "input"])
def test_the_last_turn_is_the_answer_for_judges(column, reference):
    row = lines([{column: [USER, ASSISTANT]} | ({"reference": reference} if reference else {})])
    graded = read("a.jsonl", row, read_answers)
    assert cells(graded, "input", "output", "reference") == [[[USER], "a", reference]]
    assert graded.digest == read("a.jsonl", row).digest


def test_one_message_needs_no_list():
    assert turns_in(USER) == [USER]


@pytest.mark.parametrize(
    "cell",
    ["Hello", "[1, 2]", '{"a": 1}', "[{'a': 1}]", {"question": "q"}, '[{"type":"ai","value":1}]'],
)
def test_other_input_is_text(cell):
    assert turns_in(cell) is None


@pytest.mark.parametrize(
    "cell",
    [
        "[{'role': 'user', 'content': 'cut",
        [USER | {"content": [{"type": "image_url"}]}],
        [{"role": "user", "parts": [{"text": "q"}, {"inlineData": {"data": "AA=="}}]}],
    ],
)
def test_a_conversation_that_cannot_be_sent_is_never_taken_for_text(cell):
    with pytest.raises(ValueError, match=r"not text|neither whole"):
        turns_in(cell)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pyarrow.array([0.7, 3, None], "float32"), ["0.7", "3", ""]),
        (pyarrow.array([Decimal("0.7"), 0, None], pyarrow.decimal128(38, 18)), ["0.7", "0", ""]),
        (pyarrow.array(["a", None, "a"]).dictionary_encode(), ["a", "", "a"]),
        (pyarrow.array([2**63 + 1, 0, None], "uint64"), ["9223372036854775809", "0", ""]),
        ([True, False, None], ["true", "false", ""]),
        ([{"a": [1]}, {"a": []}, None], [{"a": [1]}, {"a": []}, ""]),
    ],
    ids=["float32", "decimal", "dictionary", "uint64", "bool", "struct"],
)
def test_a_parquet_column_reads_as_it_would_be_typed(column, expected):
    table = pyarrow.table({"id": [1, 2, 3], "x": column})
    pyarrow.parquet.write_table(table, saved := io.BytesIO(), row_group_size=2)
    assert cells(read("a", saved.getvalue()), "x") == [[cell] for cell in expected]


@pytest.mark.parametrize("ids", [[1, 2, 3], [30, 20, 10], [5, 9, 3]])
def test_ids_that_pandas_saved_as_its_index(ids):
    frame = pandas.DataFrame({"id": ids, "input": [*"abc"]}).set_index("id")
    assert read("a", frame.to_parquet()).ids == [*map(str, ids)]


def test_a_workbook_has_its_dates_and_truth_values_as_text():
    table = [["id", "day", "ok"], [1, datetime.date(2026, 3, 4), True]]
    assert cells(read("a.xlsx", workbook(a=table)), *table[0]) == [["1", "2026-03-04", "true"]]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (workbook(a=TABLE, b=TABLE), "Several sheets"),
        (workbook(a=[["input"], ["=1+1"]]), "line 2: A formula"),
        (workbook(a=TABLE)[:-40], "cannot be read as an `.xlsx`"),
        (workbook(a=[]), "no items"),
        (parquet(ROWS)[:-4], "cannot be read as Parquet"),
        (b"\xd0\xcf\x11\xe0\0", "`.xls` workbook"),
        (b"\x1f\x8b\x08\0", "gzip"),
        (pyarrow.schema([]).serialize().to_pybytes(), "Arrow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_in_doubt_is_refused(content, says):
    with pytest.raises(Invalid, match=says):
        read("a", content)


def test_plain_ascii_is_read_without_the_slow_import(typed):
    script = "import sys; from adoptgate.cli.main import main; sys.modules['bs4'] = None; main()"
    command = [sys.executable, "-c", script, "freeze"]
    subprocess.run(command, cwd=typed.root, env=BARE, check=True)


def test_parquet_names_the_extra_that_it_needs(monkeypatch):
    content = parquet(ROWS)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(Invalid, match=r"pip install pyarrow"):
        read("a.parquet", content)


def with_sheet(rows, times):
    """A workbook whose sheet is this XML, so many times over."""
    saved, name = io.BytesIO(), "xl/worksheets/sheet1.xml"
    with (
        zipfile.ZipFile(io.BytesIO(workbook(a=TABLE))) as small,
        zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as large,
    ):
        for other in set(small.namelist()) - {name}:
            large.writestr(other, small.read(other))
        with large.open(name, "w") as sheet:
            sheet.write(small.read(name).partition(b"<sheetData>")[0] + b"<sheetData>")
            for _ in range(times):
                sheet.write(rows)
            sheet.write(b"</sheetData></worksheet>")
    return saved.getvalue()


def one_value_in_every_row():
    column = pyarrow.DictionaryArray.from_arrays([0] * 3000, ["x" * 900_000])
    return parquet(pyarrow.table({"input": column}))


def freeze_in_a_gigabyte(gate):
    return subprocess.run(
        [sys.executable, "-m", "adoptgate", "freeze"],
        cwd=gate.root,
        env=BARE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)),
        capture_output=True,
        text=True,
        timeout=60,
    )


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


@on_linux
@pytest.mark.parametrize(
    "make",
    [
        lambda: with_sheet(b"<row/>" * 100_000, 350),
        lambda: with_sheet(b'<row><c r="XFD1"><v>1</v></c></row>', 5000),
        lambda: parquet(pyarrow.table({"input": pyarrow.nulls(11_000_000, pyarrow.string())})),
        one_value_in_every_row,
    ],
    ids=["long workbook", "wide workbook", "long parquet", "repetitive parquet"],
)
def test_a_small_file_that_unpacks_past_a_limit_is_refused(typed, make):
    typed.write(".adoptgate/packed", make())
    typed.replace(CRITERIA, "answers.csv", "packed")
    done = freeze_in_a_gigabyte(typed)
    assert (done.returncode, "unpacks to over" in done.stderr) == (2, True), done.stderr


@on_linux
def test_a_sample_that_does_not_fit_in_memory_is_a_clear_error(typed):
    with (typed.root / ".adoptgate/answers.csv").open("ab") as file:
        file.truncate(1_500_000_000)
    done = freeze_in_a_gigabyte(typed)
    assert (done.returncode, len(done.stderr.splitlines())) == (3, 2), done.stderr
    assert "not enough memory" in done.stderr


def choice(who, label, question="verdict", **more):
    result = {"from_name": question, "type": "choices", "value": {"choices": [label]}}
    return {"completed_by": who, "result": [result], **more}


def response(who, value, status="submitted"):
    return {"user_id": who, "value": value, "status": status}


STUDIO = {
    "id": 77,
    "data": {"id": "a"},
    "annotations": [
        choice(1.0, "pass"),
        choice({"id": 2}, "fail"),
        choice(3, "pass", was_cancelled=True),
    ],
    "predictions": [choice(4, "pass")],
}
RESPONSES = [response("1", "pass"), response("2", "fail"), response("3", "pass", "draft")]


def by_to_json(name, status, *labels):
    responses = [{"value": label, "user_id": str(who)} for who, label in enumerate(labels, 1)]
    return {"id": name, "status": status, "fields": {}, "responses": {"verdict": responses}}


COMPLETED = by_to_json("a", "completed", "pass", "fail")
FLAT = {
    "id": "a",
    "verdict.responses": ["pass", "fail", "pass"],
    "verdict.responses.users": ["1", "2", "3"],
    "verdict.responses.status": ["submitted", "submitted", "discarded"],
    "verdict.suggestion": "pass",
}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("id,1,2,agreed\na,pass,fail,pass", {"label": "1+2"}),
        (json.dumps([STUDIO]), {}),
        (
            'id,annotator,verdict\na,1,pass\na,2,"[{""rating"": ""fail""}]"\nb,,',
            {"label": "verdict"},
        ),
        (json.dumps([{"id": "a", "fields": {}, "responses": {"verdict": RESPONSES}}]), {}),
        (
            lines([{"external_id": "a", "verdict": RESPONSES, "why": RESPONSES}]),
            {"label": "verdict"},
        ),
        (json.dumps([COMPLETED, by_to_json("b", "pending", "pass")]), {}),
        (lines([FLAT]), {}),
        (json.dumps({column: [cell] for column, cell in FLAT.items()}), {}),
        (pandas.read_parquet(io.BytesIO(parquet([FLAT]))).to_csv(), {}),
    ],
    ids=["wide", "studio", "studio csv", "argilla", "argilla 1", "json", "hub", "dict", "hub csv"],
)
def test_labels_are_the_same_however_they_were_exported(content, columns):
    plain = read("a.csv", "id,annotator,label\na,1,pass\na,2,fail", read_labels)
    assert read("a", content, read_labels, **columns).digest == plain.digest


def test_negative_labels_in_an_array_that_numpy_printed():
    row = FLAT | {"verdict.responses": [1.0, -1.0, 0.0]}
    labels = read("a.csv", pandas.read_parquet(io.BytesIO(parquet([row]))).to_csv(), read_labels)
    assert [float(rows["a"].value) for rows in labels.by_rater.values()] == [1, -1]


@pytest.mark.parametrize(("mark", "key"), [(" ", "_"), ("-", "-"), (" #", "_#")])
def test_numbered_annotators_need_no_mapping_and_their_consensus_is_not_one(mark, key):
    labels = read("a.csv", f"id,Rater{mark}1,Rater{mark}2,label\na,1,0,1", read_labels)
    assert [*labels.by_rater] == [f"rater{key}1", f"rater{key}2"]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("id,first,second,judge\na,1,1,1", r"label: \[first, second\]"),
        (lines([STUDIO | {"data": {"text": "x"}}]), "no `id` column"),
        (lines([STUDIO | {"annotations": [choice(1, "a"), choice(1, "b", "tone")]}]), "several"),
        (lines([STUDIO | {"annotations": [{"result": [3]}]}]), "not as Label Studio"),
        (lines([FLAT | {"verdict.responses.users": ["1"]}]), "not as Label Studio"),
        # Argilla 2's `to_json` writes drafts and discarded responses like any other.
        (lines([{"id": "a", "responses": {"q": [{"value": 1, "user_id": "u"}]}}]), "drafts"),
        (lines([COMPLETED, by_to_json("b", "completed", "pass", "pass", "fail")]), "drafts"),
        (lines([{k: v for k, v in FLAT.items() if "status" not in k}]), "flatten=True"),
        (lines([FLAT | {"label": "pass", "verdict.responses.status": ["draft"] * 3}]), "Nobody"),
        (lines([STUDIO | {"annotations": []}]), "Nobody"),
        ("id,annotator_1,label_1\na,7,1", "no `annotator` column"),
        ("id,rater,label\na,x,1\na,y,0", "in the `annotator` column"),
    ],
    ids=lambda value: value[:14],
)
def test_labels_in_doubt_are_refused(content, says):
    with pytest.raises(Invalid, match=says):
        read("a", content, read_labels)


def test_pairs_are_messages_only_if_each_names_a_role():
    assert turns_in('[["ai", "artificial intelligence"], ["ml", "machine learning"]]') is None
