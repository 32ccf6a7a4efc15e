"""Conversations as data sets keep them, rewritten as plain messages in OpenAI's chat format."""

import json
import re
from contextlib import suppress
from typing import Any

from adoptgate.config.cells import folded
from adoptgate.config.columns import structure_in

Turn = dict[str, Any]

COLUMNS = ("messages", "conversations", "conversation", "turns")
"""Where a row with no `input` may have its conversation."""
_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "human": "user",
    "function": "tool",
    **dict.fromkeys(("gpt", "chatgpt", "ai", "model", "bot", "chatbot"), "assistant"),
}
_SETTINGS = {
    **dict.fromkeys(("system", "systeminstruction", "system_instruction"), "system"),
    **dict.fromkeys(("tools", "toolconfig"), "tools"),
    "functions": "functions",
}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_OPENS_AS_MESSAGES = re.compile(
    r"""\s*(\{\s*['"]messages['"]:\s*(array\()?)?\[\s*\{\s*['"](role|content)['"]:"""
)


def turns_in(cell: Any) -> list[Turn] | None:
    """The messages in a cell, or None if it is plain text. Raises `ValueError`."""
    value = structure_in(cell)
    if isinstance(value, str) and _OPENS_AS_MESSAGES.match(value):
        raise ValueError("it opens like a list of messages, but is neither whole JSON nor Python")
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        value = value["messages"]
    elif isinstance(value, dict) and _lists_messages(
        listed := value.get("contents") or value.get("input")  # a Gemini or a Responses request
    ):
        value = listed
    elif isinstance(value, dict) and value.keys() == {"role", "content"} and _role(value):
        value = [value]
    elif not (isinstance(cell, list) or _lists_messages(value)):
        return None
    turns: list[Turn] = []
    for written in map(_unwrapped, value):
        if not isinstance(written, dict):
            raise ValueError("a message has no `role`")
        if written.get("type") == "reasoning":
            continue
        results, written = _without_tool_parts(written, len(turns))
        turns += results
        if results and not written["content"]:
            continue
        turn = _turn(written, len(turns))
        if turn["role"] == "tool" and written.get("role") == "function":
            turn["tool_call_id"] = f"call_{len(turns) - 1}"
        # The Responses API lists the calls of one turn one by one.
        if written.get("type") == "function_call" and turns and turns[-1]["role"] == "assistant":
            turns[-1]["tool_calls"] = [*turns[-1].get("tool_calls", ()), *turn["tool_calls"]]
        else:
            turns.append(turn)
    return turns


def _unwrapped(turn: Any) -> Any:
    """LangChain has three more ways to write a message."""
    match turn:
        case {"type": str(kind), "data": {"content": _} as fields}:
            return {**fields, "type": kind}
        case {"lc": 1, "id": [*_, str(name)], "kwargs": dict(fields)}:
            return fields | {"type": name.removesuffix("Message")}
        case [str(role), str(content)] if role in _ROLES:
            return {"role": role, "content": content}
    return turn


def _lists_messages(value: Any) -> bool:
    if not (isinstance(value, list) and value):
        return False
    return any(map(_is_message, value)) or all(_is_message(_unwrapped(one)) for one in value)


def _without_tool_parts(written: Turn, index: int) -> tuple[list[Turn], Turn]:
    """Anthropic, Bedrock and Gemini have calls and results among a message's parts.

    Gives the results, and the message with its calls where OpenAI has them. Thinking is dropped.
    """
    parts = written.get("content") or written.get("parts")
    if not isinstance(parts, list):
        return [], written
    calls: list[Turn] = []
    results: list[Turn] = []
    rest = []
    for part in parts:
        if call := _block(part, "tool_use", "toolUse", "functionCall", "function_call"):
            arguments = call.get("input") or call.get("args") or {}
            call_id = call.get("id") or call.get("toolUseId") or f"call_{index}_{len(calls)}"
            calls.append({"id": call_id, "name": call.get("name"), "arguments": arguments})
        elif result := _block(
            part, "tool_result", "toolResult", "functionResponse", "function_response"
        ):
            # Gemini's have no id, and come in the order of the calls.
            given = map(result.get, ("tool_use_id", "toolUseId", "id"))
            call_id = next(filter(None, given), f"call_{index - 1}_{len(results)}")
            said = result.get("content") or [{"json": result.get("response") or {}}]
            results.append({"role": "tool", "content": _text(said), "tool_call_id": call_id})
        elif not _is_thinking(part):
            rest.append(part)
    return results, written | {"content": rest, "tool_calls": written.get("tool_calls") or calls}


def _block(part: Any, *kinds: str) -> Turn | None:
    """A part names its kind in `type`, or holds its fields under that name."""
    if not isinstance(part, dict):
        return None
    inner = next(filter(None, map(part.get, kinds)), None)
    return part if part.get("type") in kinds else inner if isinstance(inner, dict) else None


def _is_thinking(part: Any) -> bool:
    is_flagged = isinstance(part, dict) and part.get("thought") is True
    return is_flagged or bool(_block(part, "thinking", "redacted_thinking", "reasoningContent"))


def _is_message(turn: Any) -> bool:
    return isinstance(turn, dict) and (
        "role" in turn or bool(_role(turn) and ("content" in turn or {"from", "value"} <= {*turn}))
    )


def _role(turn: Turn) -> str | None:
    """ShareGPT has `from` and `value`, and LangChain has `type`."""
    return _ROLES.get(folded(str(turn.get("role") or turn.get("from") or turn.get("type"))))


def _turn(written: Turn, index: int) -> Turn:
    kind, call_id = written.get("type"), written.get("call_id")
    if kind == "function_call":
        call = {"id": call_id, **{key: written.get(key) for key in ("name", "arguments")}}
        return {"role": "assistant", "content": "", "tool_calls": [call]}
    if kind == "function_call_output":
        return {"role": "tool", "content": _text(written.get("output")), "tool_call_id": call_id}
    if (role := _role(written)) is None:
        raise ValueError("a message has no `role` of `system`, `user`, `assistant` or `tool`")
    turn: Turn = {"role": role}
    if calls := written.get("tool_calls"):
        turn["tool_calls"] = calls
    elif function := written.get("function_call"):
        turn["tool_calls"] = [{"id": f"call_{index}", "function": function}]
    if written.get("tool_call_id"):
        turn["tool_call_id"] = written["tool_call_id"]
    content = written.get("content", written.get("value"))
    if content is None:
        content = written.get("refusal") or ("" if "tool_calls" in turn else None)
    return turn | {"content": _text(content)}


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(map(_part_text, content))
    raise ValueError("a message's `content` is not text")


def _part_text(part: Any) -> str:
    if isinstance(part, dict):
        if part.get("type") in _TEXT_PARTS:
            part = part.get("text") or part.get("refusal") or part.get("content") or ""
        elif part.get("type") is None:  # Gemini's and Bedrock's have none
            held = part.get("json")
            part = part.get("text") if held is None else json.dumps(held, ensure_ascii=False)
    return _text(part if isinstance(part, str) else None)


def _column_of(row: dict[str, Any]) -> str | None:
    if "input" in row:
        return "input"
    is_gemini = _lists_messages(structure_in(row.get("contents")))
    return next(filter(row.get, COLUMNS), "contents" if is_gemini else None)


def take_answer(row: dict[str, Any]) -> None:
    """Makes a conversation's last turn the `output` of a row that has none, if it is an answer."""
    if "output" not in row and (column := _column_of(row)):
        with suppress(ValueError):
            *earlier, last = turns_in(row[column]) or []
            if last["role"] == "assistant" and "tool_calls" not in last:
                row["input"], row["output"] = earlier, last["content"]


def as_case(row: dict[str, Any], input_column: str | None) -> list[str]:
    """Gives a row that holds a whole conversation its `input` and its `reference`.

    `input_column` is what `columns` maps `input` to. A stored answer's row is left as it is.
    Returns the names of the row's parts that a model will not be sent in full.
    """
    column = _column_of(row)
    if column is None or (column == "input" and "output" in row):
        return []
    cell, whole = row[column], structure_in(row[column])
    if "turns" in (column, input_column) and _first_of(whole):
        # MT-Bench lists the user's turns alone. Only the first can be put with no earlier reply.
        if "output" in row:
            return []
        row["input"] = whole[0]
        if isinstance(references := structure_in(row.get("reference")), list):
            row["reference"] = _first_of(references)
        return ["turns"] if whole[1:] else []
    turns = None
    with suppress(ValueError):  # it is reported if the row is ever sent to a model
        turns = turns_in(cell)
    answer = turns[-1] if turns and turns[-1]["role"] == "assistant" else None
    if "output" in row and not (answer and answer["content"] == row["output"]):
        return []
    if turns and answer and not row.get("reference"):
        row["input"] = turns[:-1]
        if "output" not in row:
            row["reference"] = answer["content"]
    elif column != "input":
        row["input"] = turns or cell
    beside = row | whole if isinstance(whole, dict) else row
    named = (_SETTINGS.get(name.lower()) for name, value in beside.items() if value)
    return [*dict.fromkeys(filter(None, named))] if turns and "output" not in row else []


def _first_of(listed: Any) -> str:
    return listed[0] if isinstance(listed, list) and listed and isinstance(listed[0], str) else ""
