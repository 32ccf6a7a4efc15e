"""What the runner tells a step, and what a step can tell the runner."""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TextIO

from adoptgate.errors import Place
from adoptgate.text import log_safe

Level = Literal["error", "warning", "notice"]

_ESCAPES = str.maketrans({"%": "%25"})
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


@dataclass(frozen=True)
class Job:
    env: Mapping[str, str] = field(repr=False)
    log: TextIO

    @property
    def workspace(self) -> Path:
        return Path(self.env.get("GITHUB_WORKSPACE") or ".").resolve()

    @property
    def token(self) -> str:
        return (self.env.get("INPUT_TOKEN") or self.env.get("GITHUB_TOKEN", "")).strip()

    @property
    def repository(self) -> str:
        """As `OWNER/NAME`."""
        return self.env.get("GITHUB_REPOSITORY", "")

    @property
    def server(self) -> str:
        return self.env.get("GITHUB_SERVER_URL", "").rstrip("/")

    @property
    def url(self) -> str | None:
        run = self.env.get("GITHUB_RUN_ID")
        return (
            f"{self.server}/{self.repository}/actions/runs/{run}" if self.server and run else None
        )

    @property
    def commit(self) -> str | None:
        sha = self.env.get("GITHUB_SHA", "")
        return sha if re.fullmatch(r"[0-9a-f]{40,64}", sha) else None

    def summarise(self, markdown: str) -> None:
        self._append("GITHUB_STEP_SUMMARY", markdown)

    def set_outputs(self, outputs: Mapping[str, str]) -> None:
        lines = []
        for name, value in outputs.items():
            end = secrets.token_hex(16)
            lines += [f"{name}={value}"] if value.isprintable() else [f"{name}<<{end}", value, end]
        self._append("GITHUB_OUTPUT", "\n".join(lines) + "\n")

    def annotate(self, level: Level, title: str, message: str, place: Place | None = None) -> None:
        given = {"file": place and place.file, "line": place and place.line, "title": title}
        properties = ",".join(
            f"{name}={log_safe(value).translate(_PROPERTY_ESCAPES)}"
            for name, value in given.items()
            if value
        )
        print(f"::{level} {properties}::{log_safe(message).translate(_ESCAPES)}", file=self.log)
        self.log.flush()

    def _append(self, variable: str, text: str) -> None:
        if not (path := self.env.get(variable)):
            return
        try:
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            self.annotate("warning", f"{variable} was not written", f"{error.strerror}: {path}")
