"""Registered exceptions: which one applies, how it is shown, and how to write one."""

from collections.abc import Collection, Sequence

from adoptgate import digests
from adoptgate.ledger.entries import Entry
from adoptgate.spec.criteria import Criteria, Exemption
from adoptgate.text import code
from adoptgate.trial.record import Trial, swapped_members, swapped_part

REJECTION_STANDS = "Not adopted: an earlier rejection stands"
_EFFECTS = {
    "retry": "rules changed after results were seen",
    "unmeasured": "the candidate was not measured",
    "moved": "an endpoint moved to a new address",
    "unlicensed": "judges that were never checked against people may decide",
    "removal": "the gate may be removed",
}


def stated(entry: Exemption) -> str:
    trial = f", trial {code(entry.trial)}" if entry.trial else ""
    return (
        f"Exception `allow: {entry.allow}`{trial}: {_EFFECTS[entry.allow]}. Reason: {entry.reason}"
    )


def digest(entry: Exemption) -> str:
    return digests.short(entry.model_dump(exclude_none=True))


def retry(trial: str) -> str:
    return f"{{allow: retry, trial: {trial[:7]}, reason: ...}}"


def way_forward(trial: str) -> str:
    return (
        "Propose another candidate. Re-running or loosening a rule does not lift this; if a rule "
        f"was a mistake, first merge {code(retry(trial))} under `exceptions`."
    )


def moved(endpoint: str) -> str:
    return f"{{allow: moved, endpoint: {endpoint}, reason: ...}}"


def unmeasured(trial: Trial) -> str:
    return f"{{allow: unmeasured, trial: {trial.id[:7]}, reason: ...}}"


def retry_of(criteria: Criteria, trial: str) -> Exemption | None:
    return next((e for e in criteria.allowed("retry") if trial.startswith(e.trial or "-")), None)


def for_move(
    criteria: Criteria, name: str, past: Sequence[Criteria], addresses: Collection[tuple[str, str]]
) -> Exemption | None:
    """The `allow: moved` for an endpoint. One that saw it at any other API and URL is spent."""
    for entry in criteria.allowed("moved"):
        seen = filter(None, (then.endpoints.get(name) for then in past if entry in then.exceptions))
        if entry.endpoint in (None, name) and all((at.api, at.url) in addresses for at in seen):
            return entry
    return None


def admitting(criteria: Criteria, trial: Trial, ledger: Sequence[Entry]) -> Exemption | None:
    """The `allow: unmeasured` for this candidate. A label can be reused, so each admits one."""
    part = swapped_part(trial.candidate, trial.kind)
    identity = part.identity if part else ""
    old = {member.identity for member in swapped_members(trial.incumbent, trial.kind)}
    new = [m for m in swapped_members(trial.candidate, trial.kind) if m.identity not in old]
    names = {getattr(part, "label", None), *(member.source for member in new)}
    for entry in criteria.allowed("unmeasured"):
        spent = any(
            digest(entry) in earlier.exceptions and earlier.candidate.identity != identity
            for earlier in ledger
        )
        named = entry.candidate or "-"
        by_id = trial.id.startswith(entry.trial or "-")
        by_identity = len(named) >= 7 and (identity.startswith(named) or trial.id.startswith(named))
        if not spent and (by_id or by_identity or named in names):
            return entry
    return None
