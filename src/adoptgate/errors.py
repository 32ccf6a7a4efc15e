"""The two ways a command can stop short. Each carries its cause and its fix."""

from dataclasses import dataclass
from typing import ClassVar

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
