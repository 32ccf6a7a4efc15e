"""`index.jsonl`: one line a run, with enough in it that most folders need never be read."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import ValidationError

from adoptgate.errors import Incomplete
from adoptgate.spec.fields import Strict
from adoptgate.trial.licence import Licence

OPENED = "opened"
SUPERSEDED = "superseded"
"""Another run of the same trial reached its verdict first."""


class Side(Strict):
    lineup: str = ""
    """The identity of the whole lineup."""
    identity: str = ""
    """That of the part being swapped."""
    label: str | None = None
    essence: str = ""
    """The same for called judges or models that differ only trivially."""
    models: str = ""
    """The same for those that call the same models."""
    recorded: list[str] = []
    """The identities of its recorded members."""

    def is_like(self, other: "Side") -> bool:
        """The same but for trivia. Recorded members compare only on one sample."""
        return (self.essence, self.recorded) == (other.essence, other.recorded)


class Entry(Strict):
    version: Literal[1]
    run: str
    revision: int = 0
    """A run rewrites its own line, and no other."""
    at: datetime
    gate: str
    kind: str
    """A kind of swap, or another event, such as `registration`."""
    trial: str
    state: str
    """A verdict, `opened` or `superseded`."""
    change: str = ""
    reason: str = ""
    base: str = ""
    terms: str = ""
    sample: str = ""
    incumbent: Side = Side()
    candidate: Side = Side()
    shift: float | None = None
    """The measured change in mean score."""
    results: dict[str, int] = {}
    """How many results it holds that calls once paid for, by `INSTRUMENT/SUBJECT`."""
    measured: bool = False
    """It has results for the candidate, or may have."""
    missed: bool = False
    """A binding rule's value was seen to be past its limit."""
    stopped_early: bool = False
    replays: str | None = None
    exceptions: list[str] = []
    """The digests of those that it relied on."""
    licence: Licence | None = None
    """Where the run measured judges against people."""
    calls: int = 0
    usd: float = 0
    may_spend: float = 0
    """While opened: what its budget still allows."""

    @property
    def folder(self) -> str:
        return f"trials/{self.trial}/{self.run}"


def parse(content: bytes) -> list[Entry]:
    try:
        return [Entry.model_validate_json(line) for line in content.splitlines()]
    except ValidationError as error:
        raise Incomplete(
            "The ledger's `index.jsonl` has a line that this version cannot read.",
            "Upgrade adoptgate, or revert any edit that was made to the ledger by hand.",
        ) from error


def render(entries: Iterable[Entry]) -> bytes:
    return "".join(
        f"{entry.model_dump_json(exclude_defaults=True)}\n" for entry in entries
    ).encode()


def verdicts(entries: Iterable[Entry]) -> dict[str, Entry]:
    """The verdict that stands for each trial.

    Of two independent measurings, the first to land counts. A later entry counts only if it was
    decided on the measurements of the one that stood, as after `allow: retry`.
    """
    standing: dict[str, Entry] = {}
    for entry in entries:
        held = standing.get(entry.trial)
        if entry.state in ("adopt", "reject") and (held is None or entry.replays == held.run):
            standing[entry.trial] = entry
    return standing
