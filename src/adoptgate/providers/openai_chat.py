"""The OpenAI chat API, which most gateways and local servers speak too."""

from typing import Any

from adoptgate.providers.messages import Callee, Reply, Request
from adoptgate.spec.usage import Usage


def body(callee: Callee, request: Request) -> dict[str, Any]:
    sent: dict[str, Any] = {
        "model": callee.model,
        "messages": [{"role": turn.role, "content": turn.content} for turn in request.messages],
    }
    if callee.max_output_tokens:
        sent["max_tokens"] = callee.max_output_tokens
    if request.schema:
        schema = {"name": "verdict", "schema": request.schema, "strict": True}
        sent["response_format"] = {"type": "json_schema", "json_schema": schema}
    return sent | callee.params


def reply(received: Any) -> Reply:
    choice, used = received["choices"][0], received.get("usage")
    usage = used and Usage(
        input=used["prompt_tokens"],
        output=used["completion_tokens"],
        cache_read=(used.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        thinking=(used.get("completion_tokens_details") or {}).get("reasoning_tokens"),
    )
    text, served_by = choice["message"].get("content") or "", received.get("model")
    if choice.get("finish_reason") == "length":
        return Reply(text, "cut off", usage=usage, served_by=served_by)
    if choice["message"].get("refusal") or choice.get("finish_reason") == "content_filter":
        return Reply(text, "refused", usage=usage, served_by=served_by)
    return Reply(text, usage=usage, served_by=served_by)
