"""The team's own code that a model swap may run: its application, or its test suite."""

from typing import Annotated, Literal

from pydantic import Field

from adoptgate.spec.fields import Count, Number, Strict, Text

ModelSetting = Literal["model", "endpoint", "system_prompt", "params", "max_output_tokens", "tools"]
Script = Annotated[Text, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Seconds = Annotated[Number, Field(gt=0, le=86_400)]


class Program(Strict):
    run: Script
    """A shell command, run at the root of a fresh copy of the base commit."""
    setup: Script | None = None
    """Run once in that copy beforehand, such as `npm ci`."""
    reads: list[ModelSetting] = ["model"]
    """The settings that the code takes from the environment. A swap may change no others."""


class Command(Program):
    reply: Literal["text", "json"] = "text"
    """What it prints: the answer, or an object with `output`, `tool_calls` and `cost_usd`."""
    timeout_seconds: Seconds = 120
    """The longest that one case may take."""
    concurrency: Annotated[Count, Field(le=8)] = 4
    """The most cases at once."""


class Suite(Program):
    tests: Annotated[list[Text], Field(min_length=1)]
    """The files and folders that hold the tests, relative to this file. They count as rules."""
    report: Text | None = None
    """Where it writes JUnit XML, if not to `$ADOPTGATE_JUNIT`. `*` matches several files."""
    concept: Annotated[Text, Field(pattern=r"^(class|file|property:.+)$")] = "class"
    """What tests are rolled up by: `class`, `file` or `property:NAME`."""
    timeout_seconds: Seconds = 3600
    """The longest that one run of the suite may take."""
