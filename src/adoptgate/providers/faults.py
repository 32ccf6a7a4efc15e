"""Why an attempt brought no reply, sorted by what should happen next."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from adoptgate.config.endpoints import Usage
from adoptgate.providers.messages import amount, dig

Kind = Literal["transient", "rate_limited", "item", "fatal"]
"""What to do next: retry; slow down and retry; give up on this item; stop the run."""

OVERLOADED = "HTTP 529"
TIMED_OUT = "no reply in time"
FILTERED = "stopped by a content filter"
TOO_LONG = "too long for the model"
OTHER_MODEL = "another model answered"
TRUNCATED = (
    "the server dropped part of the prompt: raise its context length "
    "(for Ollama, OLLAMA_CONTEXT_LENGTH)"
)

_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|"
    r'usage_limit_exceeded|"quotaId": "[^"]*PerDay|'
    r'"(code|type|status|reason)": "\w*(?i:billing|payment|balance|budget_exceeded)\w*"|'
    # Gemini and Anthropic give these no code.
    r"prepayment credits are depleted|exceeded its monthly spending cap|"
    r"credit balance is too low to access|reached your specified (workspace )?API usage limits"
)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|(prompt|input) is too long|input token count", re.IGNORECASE
)
_STATUS_OF_NAME = {
    "rate_limit": 429,
    "authentication": 401,
    "invalid_api_key": 401,
    "permission": 403,
    "not_found": 404,
    "invalid_request": 400,
}
# Statuses that say nothing of a request's content. Any other 4xx may be due to one item.
_ABOUT_THE_ENDPOINT = (401, 405, 407, 410)
_KEY_FIX = "Check the key and what it may use, then run again."
_REQUEST_FIX = "Check the model's name, `params` and `max_output_tokens`, then run again."
_FIXES = {
    401: _KEY_FIX,
    402: "Add credit or raise the provider's limit, then run again.",
    403: _KEY_FIX,
    404: "Check the model's name, and the endpoint's `url` and `api`.",
}


@dataclass(frozen=True, slots=True)
class Fault:
    kind: Kind
    cause: str
    """In our own words, so that it can go in a measurement."""
    reason: str = ""
    """In the provider's, or the network's. It may quote an item, so it is for the log only."""
    fix: str = ""
    wait: float | None = None
    """The seconds that the provider asked for."""
    maybe_billed: bool = False
    """The model may have done the work, and nobody said what it cost."""
    usage: Usage | None = None
    may_be_item: bool = False
    """A fatal fault that is only this item's, if the model answers others."""


def of_status(status: int, headers: Mapping[str, str], received: Any) -> Fault:
    """`received` is the body, parsed where it was JSON."""
    error = _error_in(received)
    written, reason = json.dumps(error), _message(error)
    cause, inside = f"HTTP {status}", status == 200
    if inside:
        cause, status = "an error inside the reply", _status_meant(error)
    wait, advice = retry_after(headers, error), headers.get("x-should-retry")
    # OpenRouter sets credit aside for calls in flight, and answers 402 until they settle.
    if status == 402 and (wait is not None or "in_flight_budget" in written):
        return Fault("rate_limited", cause, reason, wait=wait)
    is_spent = status in (400, 402, 403, 429) and bool(_SPENT.search(written))
    if is_spent or status == 402:  # the credit that is left may cover all but a long item
        return Fault(
            "fatal", f"{cause}, out of quota", reason, _FIXES[402], may_be_item=not is_spent
        )
    if status in (400, 403) and _is_filtered(error, reason):
        return Fault("item", FILTERED, reason)
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(written)):
        return Fault("item", TOO_LONG, reason)
    if status == 429 and reason.startswith("Request too large"):  # for a whole minute's tokens
        return Fault("item", TOO_LONG, reason)
    if status in (429, 529) and advice != "false":
        return Fault("rate_limited", cause, reason, wait=wait, maybe_billed=inside)
    if advice == "true" or status in (408, 409) or status >= 500:
        kind: Kind = "item" if advice == "false" else "transient"
        # A gateway can send any of the others after its upstream has done the work.
        maybe_billed = inside or status not in (409, 429, 529)
        return Fault(kind, cause, reason, wait=wait, maybe_billed=maybe_billed)
    fix = _FIXES.get(404 if status < 400 else status, _REQUEST_FIX)
    may_be_item = status >= 400 and status not in (*_ABOUT_THE_ENDPOINT, 429)
    return Fault("fatal", cause, reason, fix, may_be_item=may_be_item)


def retry_after(headers: Mapping[str, str], error: Any) -> float | None:
    """In seconds: from a header in milliseconds, in seconds or as a date, or from the error."""
    relayed = dig(error, "metadata", "headers", "Retry-After")  # OpenRouter
    written = headers.get("retry-after") or str(relayed or "")
    details = dig(error, "details")
    delays = [dig(one, "retryDelay") for one in details] if isinstance(details, list) else []
    for text, unit in [
        (headers.get("retry-after-ms"), 0.001),
        (written, 1),
        *((str(delay).removesuffix("s"), 1) for delay in delays),
    ]:
        with suppress(ValueError):
            if (number := amount(float(text or ""))) is not None:
                return number * unit
    with suppress(ValueError):
        until = parsedate_to_datetime(written)
        until = until.replace(tzinfo=until.tzinfo or UTC)
        return max(0.0, (until - datetime.now(UTC)).total_seconds())
    return None


def _error_in(received: Any) -> Any:
    if isinstance(received, list) and received:  # Google sometimes wraps it
        received = received[0]
    return dig(received, "error") or received


def _message(error: Any) -> str:
    message = dig(error, "message") or dig(error, "detail") or error or ""
    # OpenRouter's own message may say no more than "Provider returned error".
    parts = filter(None, [message, dig(error, "metadata", "raw")])
    return ": ".join(p if isinstance(p, str) else json.dumps(p, ensure_ascii=False) for p in parts)


def _is_filtered(error: Any, message: str) -> bool:
    """Read from the error's own fields where it can be, since its message may quote the prompt."""
    name = dig(error, "code")
    return (
        name in ("content_filter", "content_policy_violation")
        or (name == "invalid_prompt" and "flagged" in message)
        or dig(error, "metadata", "flagged_input") is not None
        or "litellm.ContentPolicyViolationError" in message[:100]
    )


def _status_meant(error: Any) -> int:
    """The status that an error inside a 200 would have had on its own."""
    named = f"{dig(error, 'code')} {dig(error, 'type')} {dig(error, 'status')}"
    if number := re.search(r"\b[45]\d\d\b", named):
        return int(number[0])
    if _SPENT.search(named):
        return 402
    return next((status for name, status in _STATUS_OF_NAME.items() if name in named), 500)
