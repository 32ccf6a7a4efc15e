"""The two ways a command can stop short. Each carries its cause and its fix."""

from dataclasses import dataclass
from typing import ClassVar, TextIO

from adoptgate.text import log_safe
from adoptgate.verdicts import Verdict


@dataclass(frozen=True)
class Place:
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}, line {self.line}"


class Problem(Exception):
    verdict: ClassVar[Verdict]

    def __init__(self, cause: str, fix: str, place: Place | None = None) -> None:
        self.reason = f"{place}: {cause}" if place else cause
        self.fix = fix
        self.place = place
        super().__init__(f"{self.reason} {fix}")


class Invalid(Problem):
    """The files or the usage are wrong. Running again will not help."""

    verdict = "invalid"


class Incomplete(Problem):
    """Something outside the files got in the way. Running again may help."""

    verdict = "incomplete"


def log_traceback(error: Exception, log: TextIO) -> None:
    """For any other error, which is a fault of ours."""
    import traceback

    for line in "".join(traceback.format_exception(error)).splitlines():
        print(log_safe(line), file=log)
