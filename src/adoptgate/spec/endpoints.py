"""Where models are called, and what they charge."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from adoptgate.spec.fields import Count, Dollars, Strict

Api = Literal["openai-chat", "openai-responses", "anthropic", "gemini"]


def _url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("This is not a web address. Write it like `https://example.com/v1`.")
    if parts.username or parts.password:
        raise ValueError("The address holds a secret. Name a variable in `key_env` instead.")
    return url.rstrip("/")


class Endpoint(Strict):
    api: Api
    """The API that the server speaks."""
    url: Annotated[str, AfterValidator(_url)]
    """Its address, ending with the version, such as `/v1`."""
    key_env: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    """The name of the environment variable that holds the key."""
    concurrency: Annotated[Count, Field(le=1024)] = 16
    """The most calls at once."""


class Price(Strict):
    input: Dollars
    """USD per million input tokens."""
    output: Dollars
    """USD per million output tokens, thinking included."""
    cached_input: Dollars | None = None
    """USD per million input tokens read from the provider's cache. Defaults to `input`."""


BUILT_IN: dict[str, dict[str, str]] = {
    "openai": {
        "api": "openai-chat",
        "url": "https://api.openai.com/v1",
        "key_env": "OPENAI_API_KEY",
    },
    "openrouter": {
        "api": "openai-chat",
        "url": "https://openrouter.ai/api/v1",
        "key_env": "OPENROUTER_API_KEY",
    },
    "ollama": {"api": "openai-chat", "url": "http://127.0.0.1:11434/v1"},
}
