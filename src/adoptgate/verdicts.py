"""The six verdicts and their exit codes."""

from typing import Literal

Verdict = Literal["adopt", "no-swap", "waived", "reject", "invalid", "incomplete"]
Status = Literal["pass", "fail", "undecided"]

EXIT_CODES: dict[Verdict, int] = {
    "adopt": 0,
    "no-swap": 0,
    "waived": 0,
    "reject": 1,
    "invalid": 2,
    "incomplete": 3,
}
