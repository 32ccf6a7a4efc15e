"""Who made a model. A gateway's name says nothing about that, so only the model's is read."""

import re

from adoptgate.snapshot.resolved import Member

_FAMILIES = {
    "openai": r"openai|chatgpt|gpt|o[1-9]|davinci|codex",
    "anthropic": r"anthropic|claude",
    "google": r"google|gemini|gemma|palm",
    "meta": r"meta|llama",
    "mistral": r"mistral(ai)?|mixtral|ministral|magistral|codestral|devstral|pixtral",
    "xai": r"x-?ai|grok",
    "deepseek": r"deepseek",
    "alibaba": r"alibaba|qwen|qwq",
    "cohere": r"cohere|command",
    "amazon": r"amazon|nova|titan",
    "microsoft": r"microsoft|phi",
    "moonshot": r"moonshot(ai)?|kimi",
    "zhipu": r"zhipu|z-ai|(chat)?glm",
    "nvidia": r"nvidia|nemotron",
    "huggingface": r"huggingfacetb|smollm",
}


def of_name(model: str) -> str | None:
    """The family named first in the last part of a model's id, or else earlier in it."""
    for part in reversed(model.casefold().split("/")):
        found = [
            (match.start(), vendor)
            for vendor, family in _FAMILIES.items()
            if (match := re.search(rf"(?<![a-z0-9])({family})(?![a-z])", part))
        ]
        if found:
            return min(found)[1]
    return None


def of_word(written: str) -> str:
    """For a vendor that is named outright, and may be one that is not listed here."""
    return of_name(written) or written.strip().casefold()


def of(member: Member) -> str | None:
    """As declared, or else as the model's name shows. None is unknown."""
    if member.vendor:
        return of_word(member.vendor)
    return of_name(member.callee.model if member.callee else getattr(member, "name", ""))
